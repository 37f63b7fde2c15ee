"""Compares the demo page's TTFAW with a recording of the browser's output.

    python benchmarks/serving/browser.py [--turns N] [--webrtc]

Chromium plays into one PulseAudio null sink, and has another as its microphone. Both are recorded. A typed turn's
true time starts just before Enter is sent to the browser, and a spoken one's at the end of the recorded speech.
Needs Debian's chromium, pulseaudio and pulseaudio-utils.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT), str(ROOT / "benchmarks/peers")]
import ear  # noqa: E402

from tests.agent.server.browser import chromium, expect  # noqa: E402
from tests.speaking import RATE, silence, spoken  # noqa: E402
from tests.system import COMMAND  # noqa: E402

PROMPTS = (ROOT / "benchmarks/utterances.txt").read_text(encoding="utf-8").splitlines()
TARGET_MS = 25
WINDOW_S = ear.WINDOW / ear.RATE
LISTEN_MS = 2500  # to each reply, for stalls


def recorded(stack, env, sink):
    capture = f"parec -d {sink}.monitor --raw --format=float32le --rate={ear.RATE} --channels=1 --latency-msec=5"
    recorder = stack.enter_context(ear.running(capture.split(), env=env, stdout=subprocess.PIPE))
    windows = []
    threading.Thread(target=ear.record, args=(recorder.stdout, windows), daemon=True).start()
    return windows


def since(windows, start):
    """Times, RMS and peaks. A window is read late or on time, never early, so a later one can correct its time."""
    times, rms, peaks = np.array([window for window in windows if window[0] > start]).T
    steps = np.arange(len(times)) * WINDOW_S
    times = np.minimum.accumulate((times - steps)[::-1])[::-1] + steps
    return times, rms, peaks


class Bench:
    def __init__(self, stack, webrtc):
        self.env = stack.enter_context(ear.sound_card())
        for command in (
            f"load-module module-null-sink sink_name=mouth rate={ear.RATE} channels=1 norewinds=1",
            "load-module module-remap-source master=mouth.monitor source_name=microphone",  # Chromium hides monitors
            "set-default-source microphone",
            "set-default-sink ear",
        ):
            subprocess.run(["pactl", *command.split()], env=self.env, check=True, capture_output=True)
        self.ear, self.mouth = (recorded(stack, self.env, sink) for sink in ("ear", "mouth"))
        serve = [*COMMAND, "serve", "--llm", "paced", "--port", "0"]
        serve += ["--agent", f"{ROOT}/benchmarks/serving/webrtc_agents.py:paced"] * webrtc
        url = stack.enter_context(ear.running(serve, stdout=subprocess.PIPE, text=True)).stdout.readline().split()[-1]
        options = {"env": self.env, "ignore_default_args": ["--mute-audio"]}
        self.page = stack.enter_context(chromium("--use-fake-ui-for-media-stream", **options)).new_page()
        self.page.goto(url + "/?transport=webrtc" * webrtc)
        expect(self.page.locator("#state")).to_have_text("Ready")

    def typed(self, prompt):
        self.page.fill("#prompt", prompt)
        time.sleep(0.5)
        asked = time.monotonic()
        self.page.keyboard.press("Enter")
        return self.judged(asked, lambda: asked)

    def said(self, prompt):
        speech = np.concatenate([spoken(prompt), silence(0.1)])
        play = f"pacat -d mouth --raw --format=float32le --rate={RATE} --channels=1 --latency-msec=50"
        began = time.monotonic()
        subprocess.run(play.split(), input=speech.tobytes(), env=self.env, check=True)

        def end_of_speech():
            times, _, peaks = since(self.mouth, began)
            return times[peaks > 0.001][-1] + WINDOW_S  # digital silence follows it

        return self.judged(began, end_of_speech)

    def judged(self, began, origin):
        page = self.page
        time.sleep(1.5)  # watching the page would take a core from it
        expect(page.locator("#state")).to_have_text("Speaking")
        page.wait_for_timeout(LISTEN_MS)
        page.keyboard.press("Escape")
        expect(page.locator(".agent").last).to_contain_text("first word after")
        waits = {
            row.split()[0]: float(row.split()[-1].replace(",", ""))
            for row in page.locator("#waterfall tbody tr").all_inner_texts()
        }
        time.sleep(0.3)
        times, rms, _ = since(self.ear, began)
        if not (rms > ear.AUDIBLE).any():
            sys.exit("nothing audible reached the sound card")
        heard_ms = (times[rms > ear.AUDIBLE][0] - origin()) * 1000
        stall_ms = float(page.inner_text("#stall").split()[0].replace(",", ""))
        page_ms = waits["first"]
        turn = {"page_ms": page_ms, "recorded_ms": heard_ms, "error_ms": page_ms - heard_ms, "stall_ms": stall_ms}
        turn |= {f"{wait}_ms": waits.get(wait, 0.0) for wait in ("playback", "network")}
        print({name: round(float(ms), 1) for name, ms in turn.items()}, file=sys.stderr)
        return turn


def summary(kind, turns):
    errors = np.abs([turn["error_ms"] for turn in turns])
    medians = {f"{name}_p50": np.median([turn[name] for turn in turns]) for name in turns[0]}
    worst = {"worst_error_ms": errors.max(), "worst_stall_ms": max(turn["stall_ms"] for turn in turns)}
    counts = {"kind": kind, "turns": len(turns), "within_target": int((errors <= TARGET_MS).sum())}
    return counts | {name: round(float(ms), 1) for name, ms in (medians | worst).items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=10, help="of each kind")
    parser.add_argument("--webrtc", action="store_true", help="where the page shows the server's estimate")
    options = parser.parse_args()
    prompts = PROMPTS[: options.turns]
    for prompt in prompts:
        spoken(prompt)  # now, while nothing is being timed
    with contextlib.ExitStack() as stack:
        bench = Bench(stack, options.webrtc)
        print(json.dumps(summary("typed", [bench.typed(prompt) for prompt in prompts])), flush=True)
        bench.page.click("#talk")
        expect(bench.page.locator("#state")).to_have_text("Listening")
        time.sleep(1)
        print(json.dumps(summary("spoken", [bench.said(prompt) for prompt in prompts])))
