import errno
import json

import numpy as np
import pytest
import soundfile

from firstword.agent import Agent
from firstword.agent.testing import Caller, ScriptedLLM, calls, virtual_clock
from firstword.pipeline.audio.wav_writer import WavWriter
from tests.surface import RELEASED

LONG = "One two three four five six seven eight nine ten eleven twelve."


def stretches(samples):
    """The start and the end of each sound, in seconds."""
    loud = np.abs(samples[: len(samples) // 160 * 160]).reshape(-1, 160).max(axis=1) > 0.05
    return (np.flatnonzero(np.diff(loud, prepend=False, append=False)) / 100).reshape(-1, 2)


def opened(folder):
    [wav], [transcript] = folder.glob("*.wav"), folder.glob("*.jsonl")
    return soundfile.read(wav)[0], [json.loads(line) for line in transcript.read_text().splitlines()]


def keys_of(lines):
    return {(line.get("type"), key) for line in lines for key in line}


async def look() -> str:
    return "free"


@virtual_clock
async def test_the_recording_has_what_each_side_heard_when_they_did(calling, tmp_path):
    llm = ScriptedLLM(calls("look"), LONG, "Fine.")
    async with calling(Agent(greeting="Good evening.", tools=[look]), llm, record=tmp_path) as caller:
        await caller.says("a table please", wait=False)
        await caller.interrupts("stop", after_s=2)
        await caller.stays_silent(2)
        growing, _ = opened(tmp_path)  # as after a kill
    audio, (header, *lines) = opened(tmp_path)
    assert np.array_equal(growing, audio[: len(growing)]) and len(audio) - len(growing) < 2 * 16_000
    user, agent = stretches(audio[:, 0]), stretches(audio[:, 1])
    assert np.diff(user).ravel() == pytest.approx([0.9, 0.3], abs=0.03)
    assert np.diff(agent).ravel() == pytest.approx([0.6, 2.05, 0.3], abs=0.08)
    assert (agent[1:, 0] - user[:, 1]) * 1000 == pytest.approx([turn.ttfaw_ms for turn in caller.turns[1:]], abs=20)
    assert (header["firstword_record"], header["session"]) == (1, caller.session.id)
    assert [(line["type"], line.get("text")) for line in lines] == [
        *(("agent", "Good evening."), ("caller", "a table please"), ("tool", None)),
        *(("agent", "One two three four five six seven"), ("caller", "stop"), ("agent", "Fine.")),
    ]
    assert [line["at_s"] for line in lines if line["type"] == "agent"] == pytest.approx(agent[:, 0], abs=0.03)
    released = map(json.loads, (RELEASED / "record-1.jsonl").read_text().splitlines())
    assert keys_of(released) <= keys_of([header, *lines])


@virtual_clock
async def test_a_full_disk_ends_the_recording_with_one_warning_and_the_call_goes_on(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    async with Caller(Agent(), ScriptedLLM("One.", "Two."), record=tmp_path, number="../../x") as caller:
        await caller.says("hello there")
        monkeypatch.setattr(WavWriter, "write", full)
        await caller.says("hello again")
    assert (caller.heard, caplog.text.count("No space left")) == (["One.", "Two."], 1)
    assert len(opened(tmp_path)[0]) > 8000
