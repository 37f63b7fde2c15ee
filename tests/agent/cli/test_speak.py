"""`ask`, `chat`, `say` and `doctor`, run as users run them."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
import soundfile

from tests.llm_server import LLMServer, Refusal, dead_url
from tests.system import COMMAND, firstword, running, until, without_devices

pytestmark = pytest.mark.peers

KEYS = [
    "prompt",
    "reply",
    "heard",
    "ttfaw_ms",
    "waits",
    "stall_ms",
    "interrupted",
    "error",
    "cold",
    "cached",
    "estimated",
    "first_byte_ms",
    "speculations",
    "usage",
]
WAITS = ["llm_first_token", "chunk", "phonemize", "acoustic", "vocoder", "leading_silence", "playback", "other"]
HUM = ["--voice", "own_voice:humming"]  # loads at once, for tests that are not about the voice


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_voice.py").write_bytes((Path(__file__).parents[3] / "examples/own_voice.py").read_bytes())
    (tmp_path / "agent.py").write_text("async def echo(messages):\n    yield messages[-1]['content']\n")


def turns(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_ask_speaks_a_right_answer_with_no_key_and_then_works_offline():
    arguments = ["ask", "What is the capital of France?", "--config", "tiny", "--out", "answer.wav", "--json"]
    assert firstword(*arguments).returncode == 0
    with LLMServer() as hub:
        done = firstword(*arguments, env=os.environ | {"HF_ENDPOINT": hub.root})
    (turn,) = turns(done)
    assert (hub.connections, done.stderr, done.returncode) == (0, "", 0)
    assert (list(turn), [wait for wait in turn["waits"] if wait != "queue"]) == (KEYS, WAITS)
    assert "Paris" in turn["heard"]
    assert sum(turn["waits"].values()) == pytest.approx(turn["ttfaw_ms"], abs=1)
    audio, rate = soundfile.read("answer.wav")
    assert len(audio) > rate
    assert audio.std() > 0.05


def test_ask_ends_with_a_waterfall_and_shows_a_reply_as_text():
    done = firstword("ask", "[bold]Hi[/bold] \x1b[2Jthere.", "--llm", "agent:echo", *HUM, "--out", "a.wav")
    lines = done.stdout.splitlines()
    assert lines[0] == "[bold]Hi[/bold] [2Jthere."
    assert [line.split()[0] for line in lines[2:-1]] == [*WAITS[:2], "tts", *WAITS[-3:]]
    assert lines[-1].startswith("first audible word after")


def test_chat_reports_a_failed_turn_and_the_next_one_works():
    with LLMServer("First answer.", *[Refusal(500, "Overloaded")] * 2, "Third answer.") as server:
        done = firstword("chat", "--llm", server.url, *HUM, "--out", "a.wav", "--json", input="One\r\n\nTwo\nThree")
    assert [(turn["prompt"], turn["heard"]) for turn in turns(done)] == [
        ("One", "First answer."),
        ("Two", ""),
        ("Three", "Third answer."),
    ]
    assert [message["content"] for message in server.chats[-1].body["messages"][1:]] == [
        "One",
        "First answer.",
        "Three",
    ]
    assert "Overloaded" in done.stderr
    assert (done.returncode, server.connections) == (1, 1)


def test_say_speaks_standard_input_as_it_arrives():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running([*COMMAND, "say", "-", *HUM, "--out", "a.wav", "--json"], **pipes) as process:

        def more_until_there_is_sound():
            print("Here it is.", file=process.stdin, flush=True)
            return Path("a.wav").exists() and Path("a.wav").stat().st_size > 1000

        until(more_until_there_is_sound)
        turn = json.loads(process.communicate("The end.")[0])
    assert turn["heard"].endswith("Here it is.\nThe end.")


def test_say_reads_a_file_saved_by_notepad():
    Path("a.txt").write_bytes("Café at 5.\r\nSee you.\r\n".encode("utf-16"))
    (turn,) = turns(firstword("say", "--file", "a.txt", *HUM, "--out", "a.wav", "--json"))
    assert turn["heard"] == "Café at 5.\nSee you."


@pytest.mark.parametrize("command", [["ask", "Hi."], ["chat"], ["say", "Hi."]])
def test_without_portaudio_a_wav_is_written_and_one_line_says_where_and_why(tmp_path, command):
    Path("firstword-1.wav").write_text("earlier")
    done = firstword(*command, "--llm", "agent:echo", *HUM, input="Hi.", env=without_devices(tmp_path))
    (line,) = done.stderr.splitlines()
    assert done.returncode == 0
    assert "firstword-2.wav" in line
    assert "libportaudio2" in line
    assert soundfile.info("firstword-2.wav").duration > 0.1
    assert Path("firstword-1.wav").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--voice", "nonesuch"], "unknown voice 'nonesuch'; choose piper, "),
        (["--voice", "piper:nonesuch"], "unknown Piper voice"),
        (["--voice", "agent:echo"], "not a voice"),
        (["--llm", "nonesuch"], "unknown LLM 'nonesuch'"),
        (["--llm", "nonesuch", "--llm", "ollama"], "no LLM of the chain can be opened"),
        (["--config", "wrong.toml"], "did you mean 'voice'"),
        (["--out", "missing/a.wav"], "cannot write missing/a.wav"),
        (["--llm", "{dead}"], "does not answer"),
        (["--llm", "{locked}"], "FIRSTWORD_LLM_API_KEY"),
    ],
)
def test_bad_input_gets_one_line_and_a_failing_exit(arguments, cause):
    Path("a.wav").write_text("earlier")
    Path("wrong.toml").write_text('vioce = "x"')
    env = os.environ | {"FIRSTWORD_LLM": "paced", "FIRSTWORD_VOICE": HUM[1], "FIRSTWORD_OUT": "a.wav"}
    with LLMServer(key="secret") as server:
        done = firstword("ask", "Hi", *(text.format(dead=dead_url(), locked=server.url) for text in arguments), env=env)
    (line,) = done.stderr.splitlines()
    assert cause in line
    assert (done.returncode, done.stdout) == (1, "")
    assert Path("a.wav").read_text() == "earlier"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_gets_one_line():
    done = firstword("say", "Hello there.", *HUM, "--out", "/dev/full")
    (line,) = done.stderr.splitlines()
    assert "No space left" in line
    assert done.returncode == 1


def test_doctor_names_each_fix(tmp_path):
    env = without_devices(tmp_path) | {"FIRSTWORD_CACHE": str(tmp_path / "empty")}
    done = firstword("doctor", "--llm", dead_url(), "--json", env=env)
    checks = {check["check"]: check for check in json.loads(done.stdout)["checks"]}
    assert [checks[name]["status"] for name in ("speaker", "runtime", "voice", "llm")] == ["note", "ok", "note", "fail"]
    assert "libportaudio2" in checks["speaker"]["detail"]
    assert done.returncode == 1
    assert not (tmp_path / "empty").exists()


def test_what_a_plug_in_prints_stays_out_of_the_json():
    Path("noisy.py").write_text("print('loading')\nasync def llm(messages):\n    print('asked')\n    yield 'Hi.'\n")
    done = firstword("ask", "Hi", "--llm", "noisy:llm", *HUM, "--out", "a.wav", "--json")
    assert [turn["heard"] for turn in turns(done)] == ["Hi."]
    assert done.stderr.split() == ["loading", "asked"]


def test_say_does_not_overwrite_the_file_that_it_reads():
    Path("a.txt").write_text("Mine.")
    assert "the input and --out are both" in firstword("say", "--file", "a.txt", "--out", "./a.txt").stderr
    assert Path("a.txt").read_text() == "Mine."


BLOCKS_ON_ITS_SECOND_TURN = """
import pathlib, time
asked = []
async def llm(messages):
    if asked:
        pathlib.Path("stuck").touch()
        time.sleep(600)
    asked.append(True)
    yield "Hi."
"""


def test_a_plug_in_that_blocks_cannot_outlast_a_signal_or_cost_the_turns_done():
    Path("blocking.py").write_text(BLOCKS_ON_ITS_SECOND_TURN)
    command = [*COMMAND, "profile", "--llm", "blocking:llm", *HUM, "--report", "r.html", "--json"]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        until(Path("stuck").exists)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
        assert json.load(process.stdout)["turns"] == 1
    assert Path("r.html").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_failure_does_not_wait_for_standard_input_to_close():
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with running([*COMMAND, "say", "-", *HUM, "--out", "/dev/full"], **pipes) as process:
        print("One is here. Two is here. Three is here. Four", file=process.stdin, flush=True)
        assert process.wait(60) == 1
