"""`talk`, through the real Silero and Whisper, and on real PortAudio devices."""

import json

import numpy as np
import pytest
import soundfile
import soxr

from tests.llm_server import LLMServer
from tests.room import talking
from tests.speaking import RATE, silence, spoken
from tests.system import firstword, without_devices

pytestmark = pytest.mark.peers

LONG = "The museum opens at nine in the morning and stays open until late in the evening. " * 4


def talk(tmp_path, *flags):
    return firstword("talk", "--json", "--out", tmp_path / "out.wav", *flags, env=without_devices(tmp_path))


def test_a_recording_with_a_pause_in_it_is_one_turn(tmp_path):
    said = np.concatenate([spoken("I want a table for,"), silence(0.5), spoken("my family.")])
    stereo = np.stack([soxr.resample(said, RATE, 44_100)] * 2, axis=1)
    soundfile.write(tmp_path / "in.flac", stereo, 44_100)
    with LLMServer("Certainly.") as server:
        done = talk(tmp_path, "--input", tmp_path / "in.flac", "--llm", server.url)
    [turn] = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, done.stderr) == (0, "")
    assert "table" in turn["prompt"] and "family" in turn["prompt"]
    assert list(turn["waits"])[:2] == ["endpoint", "transcribe"]
    assert sum(turn["waits"].values()) == pytest.approx(turn["ttfaw_ms"], abs=0.1)
    assert turn["heard"] == "Certainly."
    assert 0.3 < soundfile.info(tmp_path / "out.wav").duration < 2 + turn["stall_ms"] / 1000


def test_noise_gives_no_line_and_no_request(tmp_path):
    soundfile.write(tmp_path / "in.wav", np.random.default_rng(0).normal(0, 0.1, 8000), 8000)
    with LLMServer() as server:
        done = talk(tmp_path, "--input", tmp_path / "in.wav", "--llm", server.url)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert all(request.method == "GET" for request in server.requests)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input", "missing.wav"], "cannot read missing.wav"),
        (["--input", __file__], "convert it to WAV"),
        (["--input", __file__, "--push-to-talk"], "keep one"),
        (["--transcriber", "nonsense"], "unknown transcriber"),
        ([], "PortAudio is missing"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, flags, message):
    done = talk(tmp_path, *flags)
    [line] = done.stderr.splitlines()
    assert message in line
    assert (done.returncode, done.stdout) == (1, "")


def test_on_loudspeakers_it_ignores_its_own_voice_stops_for_the_user_and_notices_an_unplugging(monkeypatch):
    monkeypatch.setenv("FIRSTWORD_BUFFER_MS", "60")  # so that a busy test machine does not drop out
    with LLMServer(LONG) as server, talking("--llm", server.url, echo_db=-10, echo_s=0.06) as room:
        room.say(spoken("Hello."))
        room.next_sound()
        room.wait(2.5)
        assert room.turns == []
        room.say(spoken("That is quite wrong."))
        turn = room.turn(0)
        room.card.server.kill()
        assert any("The microphone 'default' has stopped" in line for line in room.process.stderr)
    assert turn["interrupted"]
    assert turn["heard"].startswith("The museum") and len(turn["heard"]) < len(LONG) / 2
