"""Pipecat's and LiveKit's own Realtime clients, against a real `firstword serve`.

    python benchmarks/serving/clients.py [pipecat] [livekit] [pipecat_speech] [--environments FOLDER]

The first two hold a typed and a spoken turn, first with a plain server, and then with an agent that has a greeting and
a tool, to which they send a prompt and a tool of their own. The third is Pipecat's speech service, which has sentences
read aloud. Each runs in the environment that benchmarks/peers installs for it, and can reach only loopback.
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
CLIENTS = ("pipecat", "livekit", "pipecat_speech")
TYPED, SPOKEN = "When do you open?", "What is the weather like today?"
SENTENCES = ["What is the capital of Portugal?", "It costs three dollars.", "Good night to you all."]


async def echo(messages):
    """The server's LLM. Its reply shows that the prompt arrived."""
    yield "You said: "
    yield messages[-1]["content"]


def holds(python: Path, name: str, expected: list[str], *arguments: object) -> bool:
    command = [python, HERE / f"clients_{name}.py", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(PEERS)}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, timeout=300, check=True).stdout
    held = []
    for turn, text in zip(json.loads(output), expected, strict=True):
        held.append(text in turn["reply"] and turn["audio_s"] > 0.5 and not turn["errors"])
        print(name, "ok" if held[-1] else "FAILED", json.dumps(turn), flush=True)
    return all(held)


def main() -> None:
    from environments import PACKAGES, interpreter

    from firstword.pipeline.audio.pcm import to_pcm
    from tests import speaking
    from tests.agent.server import shop

    PACKAGES["pipecat_speech"] = ["pipecat-ai[openai]==1.19.0"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clients", nargs="*", metavar="CLIENT")
    parser.add_argument("--environments", type=Path, default=PEERS, metavar="FOLDER", help="holds .venv-*")
    options = parser.parse_args()
    if unknown := set(options.clients) - set(CLIENTS):
        parser.error(f"unknown client {unknown.pop()}; choose from {', '.join(CLIENTS)}")
    pythons = {name: interpreter(name, options.environments) for name in options.clients or CLIENTS}
    speech = np.concatenate([speaking.silence(0.3), speaking.spoken(SPOKEN), speaking.silence(1.5)])
    servers = [
        (["--llm", "clients:echo"], [TYPED, "weather like today"]),
        (["--agent", f"{shop.__file__}:agent"], [shop.GREETING, shop.ANSWER, "weather like today"]),
    ]
    held = []
    with tempfile.NamedTemporaryFile() as recording:
        Path(recording.name).write_bytes(to_pcm(soxr.resample(speech, speaking.RATE, RATE)))
        for flags, replies in servers:
            with served(*flags, "--max-sessions", "4", PYTHONPATH=str(HERE)) as server:
                for name, python in pythons.items():
                    if name == "pipecat_speech":
                        held.append(holds(python, name, SENTENCES, server.url, *SENTENCES))
                    else:
                        held.append(holds(python, name, replies, server.url, TYPED, recording.name, len(replies)))
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
