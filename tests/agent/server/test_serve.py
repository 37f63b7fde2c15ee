"""The command."""

import json
import os
import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner
from websockets.sync.client import connect

from firstword.agent.cli.app import app
from firstword.agent.server.listening import listen
from firstword.pipeline.errors import FirstwordError
from tests.agent.server.plugins import FLAGS, ROOT
from tests.agent.server.wire import message


@pytest.mark.parametrize(("number", "status", "code"), [(signal.SIGTERM, 0, 1001), (signal.SIGINT, 130, 1012)])
def test_it_serves_records_each_turn_and_ends_on_a_signal_in_mid_reply(tmp_path, number, status, code):
    trace = tmp_path / "trace.jsonl"
    command = [sys.executable, "-m", "firstword.agent.cli", "serve", "--port", "0", "--json", "--trace", trace, *FLAGS]
    environment = os.environ | {"FIRSTWORD_TOKEN": "sesame", "PYTHONPATH": ROOT}
    with subprocess.Popen(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as server:
        try:
            url = server.stderr.readline().split()[-1].replace("http", "ws")
            assert server.stderr.readline().startswith("Ready")
            with connect(f"{url}/v1/realtime", additional_headers={"Authorization": "Bearer sesame"}) as socket:
                socket.send(json.dumps({"type": "conversation.item.create", "item": message("Hi!")}))
                socket.send(json.dumps({"type": "response.create"}))
                while json.loads(socket.recv(30))["type"] != "response.output_audio.delta":
                    pass
                server.send_signal(number)
                with pytest.raises(Exception, match=str(code)):
                    while socket.recv(30):
                        pass
            output, errors = server.communicate(timeout=30)
        finally:
            server.kill()
    assert (server.returncode, errors) == (status, "")
    assert json.loads(output)["prompt"] == "Hi!"
    assert "Hi!" in trace.read_text()
    assert "sesame" not in trace.read_text()


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        (["--host", "0.0.0.0"], "set FIRSTWORD_TOKEN"),
        (["--host", ""], "set FIRSTWORD_TOKEN"),
        (["--port", "70000"], "choose another --host or --port"),
        (["--max-sessions", "0"], "above 0"),
        (["--out", "a.wav"], "leave out --out"),
        (["--transcriber", "nobody"], "unknown transcriber"),
        (["--port", "0", "--transcriber", "whisper:/no/such/folder"], "/no/such/folder"),
    ],
)
def test_a_fault_ends_it_with_one_line(flags, fix):
    error = CliRunner().invoke(app, ["serve", *FLAGS, *flags]).exception
    assert isinstance(error, FirstwordError)
    assert fix in str(error)


def test_a_port_that_is_taken_is_named():
    with listen("127.0.0.1", 0) as taken, pytest.raises(FirstwordError, match="in use"):
        listen(*taken.getsockname())
