"""The shipped config, on a real Ray cluster with two replicas."""

import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from pathlib import Path

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.system import require, until

CLUSTER = "tests.agent.server.ray_cluster"
KEY = {"Authorization": "Bearer sesame"}


def two_light_replicas(port):
    import yaml

    config = yaml.safe_load(files("firstword.configs").joinpath("ray.yaml").read_text())
    config["http_options"]["port"] = port
    (application,) = config["applications"]
    application["args"] |= {name: f"{CLUSTER}:{name}" for name in ("agent", "voice", "transcriber")}
    (deployment,) = application["deployments"]
    deployment["ray_actor_options"]["num_cpus"] = 1
    deployment["autoscaling_config"]["min_replicas"] = 2
    return yaml.safe_dump(config)


@contextmanager
def cluster(config_for):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a short path, since Ray puts sockets in it
        Path(folder, "ray.yaml").write_text(config_for(port))
        # Without this file in its home, Ray asks the clouds' metadata addresses where it is, even with statistics off.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        env = os.environ | {
            "HOME": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: use loopback, and look up no public address
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # workers use this environment, also under `uv run`
            "RAY_memory_monitor_refresh_ms": "0",  # on a busy machine, Ray would end its own processes
            "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
            "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "60",
            "RAY_enable_metrics_collection": "0",
            "PYTHONPATH": str(Path(__file__).parents[3]),
            "FIRSTWORD_TOKEN": "sesame",
        }
        command = [sys.executable, "-m", CLUSTER, f"{folder}/ray.yaml", folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=env, cwd=folder) as driver:

            def is_up():
                assert driver.poll() is None
                try:
                    return httpx2.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).status_code == 200
                except httpx2.TransportError:
                    return False

            until(is_up, 240)
            yield f"127.0.0.1:{port}"


def session(address, headers=KEY):
    return connect(f"ws://{address}/v1/realtime", additional_headers=headers, proxy=None, open_timeout=60)


def turn(client):
    """Holds a turn, and returns the process whose tool answered."""
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Who is there?"}]}
    client.send(json.dumps({"type": "conversation.item.create", "item": item}))
    client.send(json.dumps({"type": "response.create"}))
    while (said := response(client)) == "Hello.":
        client.greeted = True
    assert client.greeted
    return int(said.split()[-1])


def response(client):
    events = {}
    while "response.done" not in events:
        event = json.loads(client.recv(60))
        events[event["type"]] = event
    assert events["response.done"]["response"]["status"] == "completed"
    assert events["response.output_audio.delta"]["delta"]
    return events["response.output_audio_transcript.done"]["transcript"]


def test_two_replicas_serve_turns_and_the_loss_of_one_is_a_clean_close(capfd):
    require(importlib.util.find_spec("ray"), "needs the extra `ray`")
    with cluster(two_light_replicas) as address, ExitStack() as stack:
        with pytest.raises(InvalidStatus, match="401"):
            session(address, {})
        speech = {"url": f"http://{address}/v1/synthesize", "json": {"text": "Hi."}, "trust_env": False, "timeout": 60}
        assert httpx2.post(**speech).status_code == 401
        assert httpx2.post(**speech, headers=KEY).content.startswith(b"RIFF")

        clients = {}

        def both_have_answered():
            client = stack.enter_context(session(address))
            if clients.setdefault(turn(client), client) is not client:
                client.close()
            return len(clients) == 2

        until(both_have_answered, 120)
        (lost, bereft), (kept, undisturbed) = clients.items()
        os.kill(lost, signal.SIGKILL)
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                bereft.recv(60)
        assert closed.value.rcvd.code == 1012
        assert turn(undisturbed) == kept
        for _ in range(3):
            with session(address) as client:
                assert turn(client) != lost
    assert "GeneratorExit" not in capfd.readouterr().err  # what the proxy logs if a send to a client that left fails
