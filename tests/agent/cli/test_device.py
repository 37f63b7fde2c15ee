"""The commands on a real PortAudio device, judged by a recording of it."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.llm_server import LLMServer, ending, words
from tests.system import CARD_RATE, COMMAND, firstword, running, sound_card, until

pytestmark = pytest.mark.peers

LONG = "The museum opens at nine in the morning and stays open until late in the evening. " * 4
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
BACKENDS = """
import numpy as np
from firstword.tts import FunctionVoice

async def note(text):
    audio = (0.3 * np.sin(2 * np.pi * 441 * np.arange(22050) / 22050)).astype("f")
    for start in range(0, len(audio), 3001):
        yield audio[start : start + 3001]

voice = FunctionVoice(note, 22050)
"""


@pytest.fixture
def card():
    with sound_card() as made:
        # A larger buffer than the default, so that a busy test machine does not drop out.
        made.env["FIRSTWORD_BUFFER_MS"] = "60"
        yield made


def sounding(card):
    return np.flatnonzero(np.abs(card.audio) > 0.02)


def until_quiet(card):
    until(lambda: len(card.audio) - sounding(card)[-1] > 0.3 * CARD_RATE)


def test_every_sample_is_played_at_the_right_pitch_before_the_command_ends(card, tmp_path):
    (tmp_path / "mine.py").write_text(BACKENDS)
    done = firstword("say", "La.", "--voice", "mine:voice", "--json", env=card.env, cwd=tmp_path)
    turn = json.loads(done.stdout)
    until_quiet(card)
    first, *_, last = sounding(card)
    note = card.audio[first:last]
    assert (done.returncode, done.stderr) == (0, "")
    assert len(note) / CARD_RATE == pytest.approx(1 + turn["stall_ms"] / 1000, abs=0.01)
    assert np.abs(np.fft.rfft(note, CARD_RATE)).argmax() == 441
    assert turn["waits"]["playback"] > 0


def test_ctrl_c_in_chat_cuts_the_reply_and_the_next_turn_knows_what_was_heard(card):
    with (
        LLMServer(LONG, "Fine.") as server,
        running([*COMMAND, "chat", "--llm", server.url, "--json"], env=card.env, **PIPES) as chat,
    ):
        print("When?", file=chat.stdin, flush=True)
        until(lambda: len(sounding(card)) and np.ptp(sounding(card)) > CARD_RATE)
        chat.send_signal(signal.SIGINT)
        cut = json.loads(chat.stdout.readline())
        until_quiet(card)
        played_s = np.ptp(sounding(card)) / CARD_RATE - cut["stall_ms"] / 1000
        after = json.loads(chat.communicate("Thanks\n")[0])
    assert cut["interrupted"]
    assert LONG.startswith(cut["heard"] + " ")
    assert len(cut["heard"]) == pytest.approx(15 * played_s, abs=12)
    assert server.chats[1].body["messages"][2] == {"role": "assistant", "content": cut["heard"]}
    assert (after["heard"], after["interrupted"], chat.returncode) == ("Fine.", False, 0)


@pytest.mark.parametrize(("command", "number"), [(["say", LONG], signal.SIGINT), (["chat"], signal.SIGTERM)])
def test_a_signal_during_speech_releases_the_device_and_exits(card, command, number):
    with running([*COMMAND, *command, "--llm", "paced", "--json"], env=card.env, **PIPES) as process:
        print("Hi", file=process.stdin, flush=True)
        until(lambda: len(sounding(card)))
        process.send_signal(number)
        assert process.wait(30) == 128 + number
        turn = json.loads(process.stdout.read())
        assert (turn["error"], turn["interrupted"]) == (None, True)
        assert process.stderr.read() == ""
    streams = ["pactl", "list", "short", "sink-inputs"]
    until(lambda: not subprocess.run(streams, env=card.env, capture_output=True).stdout)


def test_a_device_that_vanishes_ends_the_turn_with_a_message(card):
    with running([*COMMAND, "say", LONG], env=card.env, **PIPES) as process:
        until(lambda: len(sounding(card)))
        card.server.kill()
        assert process.wait(30) == 1
        assert "stopped; reconnect it" in process.stderr.read()


def test_doctor_finds_the_device_and_a_wrong_name_is_an_error(card):
    assert "with a buffer of" in firstword("doctor", "--llm", "paced", env=card.env).stdout
    done = firstword("say", "Hi", "--speaker", "nonesuch", env=card.env)
    assert done.returncode == 1
    assert "cannot open the speaker 'nonesuch'" in done.stderr


def test_quiet_after_the_last_word_is_no_stall_and_a_lost_device_gives_no_stale_timing(card, tmp_path):
    (tmp_path / "mine.py").write_text(BACKENDS)
    with LLMServer([*words("La."), 3.0, *ending()]) as server:
        command = [*COMMAND, "chat", "--llm", server.url, "--voice", "mine:voice", "--json"]
        with running(command, env=card.env, cwd=tmp_path, **PIPES) as chat:
            print("One", file=chat.stdin, flush=True)
            assert json.loads(chat.stdout.readline())["stall_ms"] < 500
            card.server.kill()
            *_, last = map(json.loads, chat.communicate("Two\nThree\n")[0].splitlines())
    assert last["error"]
    assert (last["ttfaw_ms"], last["waits"], last["stall_ms"]) == (None, {}, 0)


def test_a_frozen_sound_server_fails_the_turn_with_a_message(card):
    with running([*COMMAND, "say", LONG], env=card.env, **PIPES) as process:
        until(lambda: len(sounding(card)))
        card.server.send_signal(signal.SIGSTOP)
        assert process.wait(30) == 1
        [line] = process.stderr.read().splitlines()
    assert "restart the sound server" in line


def test_turns_fail_while_the_sound_server_is_frozen_work_once_it_thaws_and_sigterm_ends_it(card, tmp_path):
    def turn():
        print("Hi", file=chat.stdin, flush=True)
        return json.loads(chat.stdout.readline())

    (tmp_path / "mine.py").write_text(BACKENDS)
    with LLMServer(*["La."] * 6) as server:
        command = [*COMMAND, "chat", "--llm", server.url, "--voice", "mine:voice", "--json"]
        with running(command, env=card.env, cwd=tmp_path, **PIPES) as chat:
            assert turn()["heard"] == "La."
            card.server.send_signal(signal.SIGSTOP)
            assert "restart the sound server" in turn()["error"]
            assert "the sound server does not answer" in turn()["error"]
            card.server.send_signal(signal.SIGCONT)
            assert turn()["heard"] == "La."
            card.server.send_signal(signal.SIGSTOP)
            assert turn()["error"]
            print("Hi", file=chat.stdin, flush=True)  # which waits for the device to open again
            until(lambda: len(server.chats) == 6)
            chat.terminate()
            assert chat.wait(10) == 128 + signal.SIGTERM


def test_a_sound_server_that_is_frozen_from_the_start_gives_a_file_and_says_why(card, tmp_path):
    card.server.send_signal(signal.SIGSTOP)
    done = firstword("say", "Hi.", "--voice", "espeak", env=card.env, cwd=tmp_path)
    assert done.returncode == 0 and "the sound server does not answer" in done.stderr
    assert (tmp_path / "firstword-1.wav").stat().st_size > 1000


HEADSET = """
import sys
import anyio, numpy as np
from firstword.agent.hearing import Microphone
from firstword.pipeline.audio import DeviceSink

async def main():
    async with DeviceSink(buffer_ms=60) as sink, Microphone() as microphone:
        print("open", flush=True)
        last = anyio.current_time()
        async for frame in microphone:
            if frame.at - last > 0.45:  # it is looked for every half second
                break
            last = frame.at
        sink.begin(8000)
        await sink.write(np.sin(np.arange(2400) / 4, dtype="f") / 2)
        await sink.drain()
        async for frame in microphone:  # which hears the card's own output
            if frame.samples.max(initial=0) > 0.3:
                return

anyio.run(main)
"""


def test_a_speaker_and_a_microphone_that_go_away_and_come_back_both_work_again(card):
    with running([sys.executable, "-P", "-c", HEADSET], env=card.env, **PIPES) as process:
        assert process.stdout.readline() == "open\n"
        card.server.kill()
        card.server.wait()  # or its successor would take it to be running
        assert any("waiting for it to be plugged in again" in line for line in iter(process.stderr.readline, ""))
        with running(card.server.args, env=card.env, stderr=subprocess.DEVNULL):
            assert process.wait(30) == 0
        assert "Listening again" in process.stderr.read()
