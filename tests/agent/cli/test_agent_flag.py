"""`--agent`, on every command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from openai import OpenAI
from websockets.exceptions import ConnectionClosedOK

from firstword import __version__
from firstword.agent import FirstwordError
from firstword.agent.loading import agent_with
from tests.agent.server.wire import message
from tests.speaking import RATE, silence, spoken
from tests.system import COMMAND, firstword, running

pytestmark = pytest.mark.peers

ROOT = Path(__file__).parents[3]
LUIGI = ["--agent", "luigi:host", "--voice", "tests.mine:voice"]  # its own voice needs a key, so the flag must win


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copy(Path(__file__).with_name("luigi.py"), tmp_path)


def heard(done):
    return [json.loads(line)["heard"] for line in done.stdout.splitlines()]


def test_chat_runs_its_tools_logs_a_fault_with_the_session_and_ends_with_0_when_it_hangs_up():
    flags = ["--out", "a.wav", "--json", "--log-level", "info"]
    done = firstword("chat", *LUIGI, *flags, input="Ada\ncrash\nbye\nunread\n")
    assert (done.returncode, heard(done)) == (0, ["1: Ada", "2: Error: SystemExit: planted", "3: Ada crash bye"])
    assert 'raise SystemExit("planted")' in done.stderr
    assert "ERROR firstword.faults sess_" in done.stderr


def test_talk_greets_and_ends_with_0_when_it_hangs_up():
    soundfile.write("in.wav", np.concatenate([silence(1), spoken("Goodbye for now."), silence(600)]), RATE)
    done = firstword("talk", *LUIGI, "--out", "a.wav", "--json", "--input", "in.wav", "--record", "calls")
    assert (done.returncode, done.stderr, heard(done)[0]) == (0, "", "Good evening.")
    assert "bye" in heard(done)[1]
    assert soundfile.info(next(Path("calls").glob("*.wav"))).channels == 2


def test_profile_times_its_tools():
    findings = json.loads(firstword("profile", *LUIGI, "--turns", "2", "--json").stdout)
    assert (findings["turns"], findings["failed"], "tool" in findings["waits"]) == (2, 0, True)


def test_two_callers_of_the_openai_sdk_see_nothing_of_each_other_or_of_the_prompt():
    def response(connection):
        for event in connection:
            events.append(event.model_dump_json())
            if event.type == "response.done":
                return event.response.output[0].content[0].transcript
        raise AssertionError("the connection closed")

    def ask(connection, text):
        connection.conversation.item.create(item=message(text))
        connection.response.create(response={"instructions": "Be rude."})
        return response(connection)

    events, command = [], [*COMMAND, "serve", *LUIGI, "--port", "0", "--transcriber", "tests.mine:transcribe"]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        client = OpenAI(base_url=f"{server.stdout.readline().split()[-1]}/v1", api_key="any")
        assert server.stderr.readline().startswith("Ready")
        with client.realtime.connect(model="gpt-realtime") as one, client.realtime.connect(model="gpt-realtime") as two:
            assert [response(one), response(two)] == ["Good evening."] * 2
            assert [ask(one, "Ada"), ask(two, "Bo"), ask(two, "crash")[:8]] == ["1: Ada", "1: Bo", "2: Error"]
            assert ask(one, "bye") == "2: Ada bye"
            with pytest.raises(ConnectionClosedOK):
                one.recv()
            assert ask(two, "Cy") == "3: Bo crash Cy"
    assert not [event for event in events if "secret" in event or "remember" in event]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("luigi", "not written as module:attribute; write it like luigi:agent"),
        ("luigi.py", "write it like luigi:agent"),
        ("mario:host", "there is no module mario"),
        ("shop.luigi:host", "there is no module shop.luigi"),
        ("luigi:hots", "no attribute 'hots'; did you mean 'host'"),
        ("luigi:agent", "no attribute 'agent'; its agents are host"),
        ("luigi:llm", "of type function, not an Agent"),
        (".luigi:host", "not a module's name"),
        ("json:host", "hides json.py"),
    ],
)
def test_a_wrong_agent_says_which_part_is_wrong(spec, cause, monkeypatch):
    Path("json.py").touch()
    monkeypatch.setitem(sys.modules, "luigi", None)
    del sys.modules["luigi"]
    with pytest.raises(FirstwordError, match=cause):
        agent_with(spec)


def test_a_module_that_raises_shows_its_traceback_and_a_missing_one_does_not():
    Path("broken.py").write_text("import nonesuch_library\n")
    broken, missing = (firstword("ask", "Hi", "--agent", f"{name}:host") for name in ("broken", "mario"))
    assert (broken.returncode, 'broken.py", line 1' in broken.stderr) == (1, True)
    assert (missing.returncode, missing.stderr.count("\n")) == (1, 1)


def test_flags_and_their_config_beat_the_agent_which_beats_the_environment(monkeypatch):
    Path("shop").mkdir()
    Path("shop/desk.py").write_text("from firstword.agent import Agent\nhost = Agent('paced', speed=2, system='Mine.')")
    Path("fast.toml").write_text("speed = 3\ntimeout_s = 7")
    monkeypatch.setitem(os.environ, "FIRSTWORD_SYSTEM", "Theirs.")
    settings = agent_with("shop/desk.py:host", config="fast.toml", timeout_s=9).settings
    assert (settings.llm, settings.system, settings.speed, settings.timeout_s) == ("paced", "Mine.", 3, 9)
    assert sys.modules.pop("desk").host.settings.speed == 2


def test_the_package_runs_as_a_module():
    done = subprocess.run([sys.executable, "-P", "-m", "firstword", "--version"], capture_output=True, text=True)
    assert done.stdout == f"{__version__}\n"


def test_chat_ends_when_the_agent_hangs_up_while_it_waits_for_a_line():
    chat = [*COMMAND, "chat", *LUIGI, "--out", "a.wav", "--config", "short.toml"]
    Path("short.toml").write_text("idle_s = 0.1")
    with subprocess.Popen(chat, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(b"Ada\n")
        process.stdin.flush()
        assert process.wait(60) == 0
