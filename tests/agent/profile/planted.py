"""Backends with known delays, and turns with known times."""

import json
import sys
from dataclasses import replace

import anyio
import numpy as np
import trio.testing

from firstword.agent.cli import main
from firstword.agent.profile.results import Results
from firstword.agent.profile.runner import Runner
from firstword.agent.profile.sound import Sound
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.trace import Record, Span, Turn
from firstword.pipeline.trace.storage import TraceWriter
from firstword.tts import FunctionVoice

RATE = 8000
REPLY = "The tide rises twice a day, because the moon pulls on the sea. The sun adds a smaller pull of its own."
OURS = {"voice": "piper:en_US-ljspeech-medium", "chunking": "early", "stream_audio": True}


def llm(first_s=0.05, token_s=0.005):
    async def answer(messages):
        await anyio.sleep(first_s)
        for word in REPLY.split():
            yield f"{word} "
            await anyio.sleep(token_s)

    return answer


def voice(first_s=0.02, word_s=0.0, rate=RATE):
    async def synthesize(text):
        await anyio.sleep(first_s)
        for _ in text.split():
            await anyio.sleep(word_s)
            yield np.full(rate * 3 // 10, 0.2, np.float32)

    return FunctionVoice(synthesize, rate)


class LateSound(Sound):
    """Its sink is heard `delay_s` late, as through a large buffer."""

    def __init__(self, delay_s):
        super().__init__()
        self.delay_s = delay_s

    def sink(self, settings):
        delay_s = self.delay_s

        class Late(SimulatedSink):
            def position(self):
                position = super().position()
                onset = position.onset and replace(position.onset, heard_at=position.onset.heard_at + delay_s)
                return replace(position, onset=onset)

        return Late()


def run(variants, prompts=("one", "two", "three"), *, sound=None, order="interleaved"):
    """The results and the records of a run on a virtual clock."""
    results, records = Results("simulated"), []

    def on_turn(_, record, clip):
        results.add(record, clip)
        records.append(record)

    runner = Runner(prompts, sound or Sound(), on_turn)
    clock = trio.testing.MockClock(autojump_threshold=0)
    anyio.run(getattr(runner, order), variants, backend="trio", backend_options={"clock": clock})
    return results, records


def record(waits=None, *, variant="", round="", settings=OURS, **fields):
    waits = {"llm_first_token": 200.0, "tts": 50.0} if waits is None else waits
    spans = [Span(name, 0, ms) for name, ms in waits.items()]
    turn = Turn(ttfaw_ms=sum(waits.values()) or None, waits=waits, spans=spans, **fields)
    turn.started = 1_700_000_000.0
    return Record(turn, settings, variant, round)


def results_of(records):
    results = Results("trace")
    for each in records:
        results.add(each)
    return results


def save(path, records):
    with TraceWriter(path) as trace:
        for each in records:
            trace.write(each)
    return path


class Command:
    """`firstword profile`, in this process."""

    def __init__(self, monkeypatch, capsys):
        self.monkeypatch, self.capsys = monkeypatch, capsys

    def __call__(self, *arguments):
        self.monkeypatch.setattr(sys, "argv", ["firstword", "profile", *map(str, arguments)])
        # Another test's thread would make a failing command end the whole process.
        self.monkeypatch.setattr("firstword.agent.cli.app._threads_linger", lambda: False)
        try:
            main()
        except SystemExit as end:
            self.out, self.err = self.capsys.readouterr()
            return end.code

    @property
    def json(self):
        assert self.out.count("\n") == 1
        return json.loads(self.out)


# For the command line, as module:attribute.
quick_llm = llm(0, 0)
quick_voice = voice(0)
finer_voice = voice(0, rate=RATE * 2)
QUICK = ("--llm", f"{__name__}:quick_llm", "--voice", f"{__name__}:quick_voice")


async def broken_llm(messages):
    print("a plug-in's chatter")
    raise RuntimeError("out of order")
    yield
