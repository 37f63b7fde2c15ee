"""The wake word, with the real detector on Piper's speech. On the virtual clock, other words are levels of sound."""

import importlib.util
import itertools
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from firstword.agent.cli.screen import Screen
from firstword.agent.hearing import PushToTalk, Status, silero
from firstword.agent.hearing.wake_word import WakeWord
from firstword.pipeline.errors import FirstwordError
from tests.agent.cli.test_talk import talk
from tests.agent.hearing.fakes import Talk, audio_of, frames_of, transcriber
from tests.fakes import on_virtual_clock, scripted
from tests.llm_server import LLMServer
from tests.speaking import RATE, silence, spoken
from tests.system import require

WAKE = object()
MICRO = {"probability_cutoff": 0.9, "sliding_window_size": 5}


@pytest.fixture(autouse=True)
def _with_the_extra(monkeypatch):
    require(importlib.util.find_spec("pymicro_wakeword"), "needs the extra wake-word")
    monkeypatch.setattr(silero, "speech_probability", lambda: lambda chunk: float(np.abs(chunk).mean() > 0.005))


def user(*script):
    return frames_of(np.concatenate([spoken("Hey Jarvis.") if step is WAKE else audio_of(step) for step in script]))


async def conversation(*script, llm=None, **settings):
    read = transcriber()

    async def transcribe(samples):
        """Any of Piper's speech is the wake word: the other words have no sample below zero."""
        transcribe.calls += 1
        return ("Jarvis " if samples.min() < -0.02 else "") + await read(samples)

    transcribe.calls = 0
    held = await Talk(llm, transcriber=transcribe, wake_word="Hey Jarvis", **settings).hear(user(*script))
    held.transcriptions = transcribe.calls
    held.activities = [name for name, _ in itertools.groupby(status.activity for _, status in held.statuses)]
    return held


@on_virtual_clock
async def test_nothing_is_transcribed_before_it_and_the_idle_limit_does_not_apply():
    held = await conversation(1, "pass the salt", 4, "thank you", 1, idle_s=1)
    assert (held.transcriptions, held.turns, held.activities) == (0, [], ["asleep"])
    assert max(status.level for _, status in held.statuses) > 0.09
    assert not held.sink.audio.any()


@pytest.mark.parametrize("gap_s", [0.15, 0.4, 4])
@on_virtual_clock
async def test_the_request_is_the_prompt_and_the_wake_word_is_not(gap_s):
    held = await conversation("pass the salt", 1, WAKE, gap_s, "lights on")
    assert held.prompts == ["lights on."]
    assert held.activities[:3] == ["asleep", "listening", "hearing"]


@on_virtual_clock
async def test_a_follow_up_needs_none_and_then_it_sleeps_again():
    held = await conversation(
        *(1, WAKE, 0.3, "lights on", 4, "and the fan", 7, "pass the salt", 1, WAKE, 0.3, "lights off"),
        follow_up_s=3,
        idle_s=2,
    )
    assert held.prompts == ["lights on.", "and the fan.", "lights off."]
    assert held.activities.count("asleep") == 2


@on_virtual_clock
async def test_the_wake_word_alone_gets_no_answer_and_noise_does_not_keep_it_awake():
    held = await conversation(1, WAKE, 3, "*", 2, "*", 2.5, "pass the salt", 1)
    assert (held.turns, held.activities[-1]) == ([], "asleep")


@on_virtual_clock
async def test_when_it_is_awake_the_wake_word_is_still_no_prompt_and_it_interrupts():
    llm = scripted("This is a very long answer that goes on and on, and then on some more.")
    held = await conversation(1, WAKE, 0.3, "tell me", 3, WAKE, 1.5, "lights on", 8, WAKE, 0.3, "lights off", llm=llm)
    assert held.prompts == ["tell me.", "lights on.", "lights off."]
    assert [turn.interrupted for turn in held.turns] == [True, False, False]
    assert len(held.turns[0].heard.split()) < 10


@on_virtual_clock
async def test_a_request_that_mentions_it_is_not_lost():
    held = await conversation(1, WAKE, 0.3, "please tell me all that you know about the name", 0.05, WAKE, 1)
    assert "please tell me all" in held.prompts[0]


@on_virtual_clock
async def test_a_talk_button_needs_none():
    button = PushToTalk(user("lights on", 0.2))
    button.pressed = True
    assert (await Talk(wake_word="alexa").hear(button)).prompts == ["lights on."]


def test_the_screen_says_what_to_say():
    screen = Screen("", "Hey\x1b Jarvis")
    asleep, listening = (screen._picture(Status(name, 0.0, "", "")).plain for name in ("asleep", "listening"))
    assert "asleep" in asleep and "Jarvis" in asleep and "\x1b" not in asleep
    assert "Jarvis" not in listening


@pytest.fixture
def own_model(tmp_path):
    models = Path(importlib.util.find_spec("pymicro_wakeword").origin).with_name("models")
    shutil.copy(models / "hey_jarvis.tflite", tmp_path / "mine.tflite")
    config = json.loads((models / "hey_jarvis.json").read_text()) | {"model": "mine.tflite"}
    (tmp_path / "mine.json").write_text(json.dumps(config), encoding="utf-16")
    return tmp_path / "mine.json"


def test_a_model_of_ones_own_fires_once_for_each_utterance(own_model):
    detector = WakeWord(str(own_model))
    said = np.concatenate([silence(1), spoken("Hey Jarvis."), silence(1)] * 2)
    assert sum(detector.find(piece) is not None for piece in np.array_split(said, 333)) == 2


def test_a_phrase_with_half_a_character_can_be_shown(own_model):
    own_model.write_text(json.dumps({"model": "mine.tflite", "wake_word": "Hey \ud83d", "micro": MICRO}))
    assert WakeWord(str(own_model)).phrase == "Hey ?"


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("mine.json", b"[]", "cannot use"),
        ("mine.json", b'{"model": "mine.tflite"}', "KeyError: 'micro'"),
        pytest.param("mine.json", json.dumps({"model": "a" * 300, "micro": MICRO}).encode(), "give the", id="long"),
        pytest.param("mine.json", json.dumps({"model": "a\nb", "micro": MICRO}).encode(), "a b is missing", id="break"),
        ("mine.tflite", b"<html>", "no TensorFlow Lite model"),
        ("mine.tflite", None, "is missing"),
        ("mine.json", None, "cannot read"),
    ],
)
def test_a_broken_model_gets_one_line(own_model, file, content, cause):
    own_model.with_name(file).write_bytes(content) if content else own_model.with_name(file).unlink()
    with pytest.raises(FirstwordError, match=cause):
        WakeWord(str(own_model))


def test_an_unknown_name_or_a_missing_extra_gets_one_line(monkeypatch):
    with pytest.raises(FirstwordError, match="choose okay_nabu"):
        WakeWord("computer")
    with pytest.raises(FirstwordError, match="cannot use"):
        WakeWord("~no-such-user/mine.json")
    monkeypatch.setitem(sys.modules, "pymicro_wakeword", None)
    with pytest.raises(FirstwordError, match="the extra `wake-word`"):
        WakeWord("alexa")


@pytest.mark.peers
def test_the_command_answers_only_what_follows_the_wake_word(tmp_path):
    lines = (spoken("Please pass the salt."), spoken("Hey Jarvis, what time does the museum open?"))
    soundfile.write(tmp_path / "in.wav", np.concatenate([lines[0], silence(1), lines[1]]), RATE)
    with LLMServer("At nine.") as server:
        done = talk(tmp_path, "--wake-word", "hey_jarvis", "--input", tmp_path / "in.wav", "--llm", server.url)
    [turn] = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, done.stderr) == (0, "")
    assert turn["prompt"].lower().startswith("what time does the museum open")
