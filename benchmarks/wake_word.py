"""How often a wake word wakes the agent, and how often the request behind it is then heard word for word.

    uv run --extra wake-word benchmarks/wake_word.py [--recordings FOLDER]

Two Piper voices say each wake word before each request, with a comma between them and without. The ceiling is Whisper
on the same audio, cut where the voice says that the wake word ends. Speech in FOLDER should wake nothing.
"""

import argparse
import re
import time
from pathlib import Path

import anyio
import numpy as np
import soxr

from firstword.agent.hearing.decoding import decoded
from firstword.agent.hearing.transcribers import SAMPLE_RATE, Whisper
from firstword.agent.hearing.wake_word import AFTER_S, BEFORE_S, DELAYS_S, WakeWord
from firstword.tts.conformance import phrase, speak
from firstword.tts.piper import PiperVoice

VOICES = ("en_US-john-medium", "en_US-ljspeech-medium")
REQUESTS = (
    *("how are you today?", "play some jazz.", "close the garage door.", "will it snow tomorrow?"),
    *("add milk to the list.", "dim the lights.", "read my messages.", "who is at the door?"),
)
ROOM = 0.001


def words(text):
    return re.findall(r"\w+", text.lower())


async def clips(voice, name):
    """With the sample at which the wake word ends."""
    for request in REQUESTS:
        for mark in (",", ""):
            speech = await speak(voice, [phrase(f"{name.replace('_', ' ').title()}{mark} {request}")])
            samples = np.pad(soxr.resample(speech.audio, voice.sample_rate, SAMPLE_RATE), SAMPLE_RATE)
            samples += np.random.default_rng(0).normal(0, ROOM, len(samples))
            yield request, mark, samples, round((1 + speech.words[name.count("_")].end) * SAMPLE_RATE)


async def main(recordings):
    outcomes = {",": [], "": []}
    async with Whisper() as whisper:
        for model in VOICES:
            async with PiperVoice(model, noise=False) as voice:
                for name in DELAYS_S:
                    async for request, mark, samples, end in clips(voice, name):
                        detector = WakeWord(name)
                        if (found := detector.find(samples)) is None:
                            outcomes[mark].append(None)
                            continue
                        first = max(0, found - round(BEFORE_S * SAMPLE_RATE))
                        cut = first + detector.end(samples[first : found + round(AFTER_S * SAMPLE_RATE)], found - first)
                        ours, best = [words(await whisper(samples[at : -SAMPLE_RATE * 9 // 10])) for at in (cut, end)]
                        wanted = words(request)
                        outcomes[mark].append((ours == wanted, ours[-len(wanted) :] == wanted, best == wanted))
                        if ours != wanted:
                            print(f"{name}{mark} {request} -> {' '.join(ours)} ({(cut - end) // 16:+} ms)", flush=True)
    for mark, title in ((",", "with a comma"), ("", "without a pause")):
        woken = [each for each in outcomes[mark] if each]
        exact, kept, ceiling = np.sum(woken, axis=0)
        print(f"{title}: woke {len(woken)} of {len(outcomes[mark])}; {exact} exact, {kept} whole; ceiling {ceiling}")
    for name in DELAYS_S if recordings else ():
        detector, seconds, alarms, began = WakeWord(name), 0.0, 0, time.process_time()
        for path in sorted(path for path in recordings.rglob("*") if path.suffix in (".wav", ".flac")):
            with path.open("rb") as file, decoded(file, path.name) as blocks:
                for block in blocks:
                    seconds, alarms = seconds + len(block) / SAMPLE_RATE, alarms + (detector.find(block) is not None)
        share = (time.process_time() - began) / seconds
        print(f"{name}: {alarms} false wakes in {seconds / 60:.0f} minutes, with {share:.1%} of a core")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--recordings", type=Path)
    anyio.run(main, parser.parse_args().recordings)
