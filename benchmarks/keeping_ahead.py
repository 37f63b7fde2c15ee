"""One local voice over benchmarks/peers/replies.jsonl at the paced LLM's rate: added wait, stalls and where they fall.

    uv run benchmarks/keeping_ahead.py kokoro --reference     # beside kokoro-onnx, fed a sentence at a time
    uv run benchmarks/keeping_ahead.py piper --busy 2         # with two processes that never rest
    uv run benchmarks/keeping_ahead.py piper --busy 2 --speaker    # the same, in real time on the default device

A gap is inside a word if the audio runs out over 30 ms from both of its ends, or if the device drops sound.
"""

import argparse
import gc
import json
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import anyio
import numpy as np

from firstword.agent import Agent
from firstword.pipeline.audio import DeviceSink, SimulatedSink
from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.contracts import Message, Phrase, Samples, Speech, Voice, WordTime
from firstword.pipeline.inference.cache import download
from firstword.tts import choose_voice
from firstword.tts.kokoro import files

HERE = Path(__file__).parent
REFERENCE = shlex.join(["uv", "run", "--no-project", str(HERE / "quality" / "reference_voices.py")])
FIRST_TOKEN_S, TOKEN_S = 0.2, 0.02
TOKEN = re.compile(r"\s*\w+(?:'\w+)*|\s*[^\w\s]")
NEAR_S = 0.03


def observe(voice: Voice, gaps: list[float], words: list[WordTime]) -> None:
    """Note the second of the reply at which the listener was found with nothing left, and when each word sounds."""
    speak = voice.speak

    async def observed(phrases: AsyncIterable[Phrase], speech: Speech) -> None:
        play, place = speech.play, speech.place

        async def note_gap(samples: Samples) -> None:
            if len(samples) and speech.duration and speech.deadline <= anyio.current_time():
                gaps.append(speech.duration)
            await play(samples)

        def note_words(times: Sequence[WordTime]) -> None:
            words.extend(times)
            place(times)

        speech.play, speech.place = note_gap, note_words
        await speak(phrases, speech)

    voice.speak = observed


async def ours(options: argparse.Namespace, replies: list[str]) -> dict[str, float]:
    async def llm(messages: list[Message]) -> AsyncIterator[str]:
        began = anyio.current_time()
        for count, token in enumerate(TOKEN.findall(replies[int(messages[-1]["content"])])):
            await anyio.sleep_until(began + FIRST_TOKEN_S + count * TOKEN_S)
            yield token

    voice, gaps, words, turns, inside = choose_voice(options.voice), [], [], [], 0
    sink = DeviceSink() if options.speaker else SimulatedSink()
    observe(voice, gaps, words)
    with ExitStack() as others:
        async with Agent(llm, voice, sink=sink, precision=options.precision) as agent:
            gc.freeze()
            for _ in range(options.busy):  # only now, so that the voice has not seen it coming
                process = others.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))  # noqa: ASYNC220
                others.callback(process.kill)
            for number in range(len(replies)):
                gaps.clear(), words.clear()
                await anyio.sleep(0.3)
                turns.append(await agent.reply(str(number)))
                assert turns[-1].heard == replies[number], turns[-1]
                cut = [at for at in gaps if any(time.start + NEAR_S < at < time.end - NEAR_S for time in words)]
                dropouts = sink._playout.dropouts
                inside += len(cut) + dropouts
                if options.verbose:
                    print(turns[-1].waits, turns[-1].stall_ms, np.round(gaps, 2), dropouts, file=sys.stderr)
    return percentiles([turn.ttfaw_ms - 1000 * FIRST_TOKEN_S for turn in turns]) | {
        "replies": len(turns),
        "stalled": sum(turn.stall_ms > 0 for turn in turns),
        "most_stall_ms": round(max(turn.stall_ms for turn in turns)),
        "gaps_inside_words": inside,
        "peak_mb": round(
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 977)
        ),
    }


def theirs(options: argparse.Namespace, replies: list[str]) -> dict[str, float]:
    """kokoro-onnx gets each first sentence at the moment that its last mark would arrive."""
    name = options.voice.partition(":")[2] or "af_heart"
    texts = ["Warm up first.", *(re.match(r".*?[.!?](?= |$)", reply)[0] for reply in replies)]
    with tempfile.TemporaryDirectory() as folder:
        job = {"kind": "kokoro", "texts": texts, "out": str(Path(folder, "theirs.npz"))}
        job |= {"styles": files.styles(name).tolist(), "language": files.language_of(name)}
        job["model"] = str(download(files.HUB_REPO, "onnx/model.onnx"))
        subprocess.run(shlex.split(options.reference), input=json.dumps(job), text=True, check=True)
        waits = []
        with np.load(job["out"]) as takes:
            for index, text in list(enumerate(texts))[1:]:
                onset = OnsetDetector(int(takes["rate"]))
                onset.feed(takes[f"arr_{index}"])
                writing_s = (len(TOKEN.findall(text)) - 1) * TOKEN_S
                waits.append(1000 * (writing_s + takes["seconds"][index] + onset.index / takes["rate"]))
    return percentiles(waits)


def percentiles(waits: list[float]) -> dict[str, float]:
    return {f"added_wait_ms_p{share}": round(float(np.percentile(waits, share)), 1) for share in (50, 95)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("voice", metavar="SPEC")
    parser.add_argument("--replies", type=int, default=20)
    parser.add_argument("--sentences", type=int, default=99, help="say only this many of each reply")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--busy", type=int, default=0, help="how many other processes keep a core busy")
    parser.add_argument("--speaker", action="store_true")
    parser.add_argument("--reference", nargs="?", const=REFERENCE, help="the command that runs reference_voices.py")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    lines = (HERE / "peers" / "replies.jsonl").read_text(encoding="utf-8").splitlines()[: options.replies]
    replies = [" ".join(re.split(r"(?<=[.!?]) ", json.loads(line)["reply"])[: options.sentences]) for line in lines]
    figures = anyio.run(ours, options, replies)
    print("firstword", json.dumps(figures), flush=True)
    if options.reference:
        others = theirs(options, replies)
        print("kokoro-onnx", json.dumps(others))
        print(f"ratio at p50: {figures['added_wait_ms_p50'] / others['added_wait_ms_p50']:.2f}")


if __name__ == "__main__":
    main()
