"""Pipecat's and LiveKit's own Realtime clients, each holding a typed and a spoken turn with a real `firstword serve`.

    python benchmarks/serving/clients.py [pipecat] [livekit] [--environments FOLDER]

Each runs in the environment that benchmarks/peers installs for it, and can reach only loopback.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soxr
from sessions import RATE, served

HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / "peers"
sys.path[1:1] = [str(PEERS), str(HERE.parents[1])]
CLIENTS = ("pipecat", "livekit")
TYPED, SPOKEN = "Say hello.", "What is the weather like today?"


async def echo(messages):
    """The server's LLM. Its reply shows that the prompt arrived."""
    yield "You said: "
    yield messages[-1]["content"]


def main() -> None:
    from environments import interpreter

    from firstword.pipeline.audio.pcm import to_pcm
    from tests import speaking

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clients", nargs="*", metavar="CLIENT")
    parser.add_argument("--environments", type=Path, default=PEERS, metavar="FOLDER", help="holds .venv-*")
    options = parser.parse_args()
    if unknown := set(options.clients) - set(CLIENTS):
        parser.error(f"unknown client {unknown.pop()}; choose from {', '.join(CLIENTS)}")
    speech = np.concatenate([speaking.silence(0.3), speaking.spoken(SPOKEN), speaking.silence(1.5)])
    failed = False
    with served("--llm", "clients:echo", PYTHONPATH=str(HERE)) as server, tempfile.NamedTemporaryFile() as recording:
        Path(recording.name).write_bytes(to_pcm(soxr.resample(speech, speaking.RATE, RATE)))
        for name in options.clients or CLIENTS:
            python = interpreter(name, options.environments)
            command = [python, HERE / f"clients_{name}.py", server.url, TYPED, recording.name]
            environment = os.environ | {"PYTHONPATH": str(PEERS)}
            output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, timeout=300, check=True).stdout
            for turn, expected in zip(json.loads(output), (TYPED, "weather like today"), strict=True):
                held = expected in turn["reply"] and turn["audio_s"] > 1 and not turn["errors"]
                print(name, "ok" if held else "FAILED", json.dumps(turn), flush=True)
                failed = failed or not held
    sys.exit(failed)


if __name__ == "__main__":
    main()
