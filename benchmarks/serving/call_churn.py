"""A real server's memory, threads and sockets, as telephone calls end in every way. Linux only.

python benchmarks/serving/call_churn.py [--calls 500]
"""

import argparse
import sys
import time
from pathlib import Path

import anyio
from sessions import served

sys.path.insert(0, ROOT := str(Path(__file__).parents[2]))
from tests.agent.server import dialling
from tests.agent.server.rest import rest_api

BATCH = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=500)
    calls = parser.parse_args().calls
    flags = ["--agent", f"{dialling.__name__}:host", "--llm", "paced", "--max-sessions", "32", "--audiosocket", "0"]
    environment = {"TWILIO_AUTH_TOKEN": dialling.AUTH_TOKEN, "PYTHONPATH": ROOT}
    with (
        rest_api() as api,
        served(*flags, "--public-url", dialling.PUBLIC_URL, TWILIO_BASE_URL=api.url, **environment) as server,
    ):

        def show(label: object, count: int) -> None:
            anyio.run(dialling.churn, server.url, server.ports["AudioSocket"], count)
            time.sleep(1)
            threads, files = (len(list(Path(f"/proc/{server.pid}/{kind}").iterdir())) for kind in ("task", "fd"))
            print(f"| {label} | {server.megabytes():.1f} | {threads} | {files} |", flush=True)

        print("| After calls | MB | Threads | Open files and sockets |\n|---|---|---|---|")
        show("none", 0)
        show("a warm-up", 8 * len(dialling.ENDINGS))  # the models' buffers grow to fit their work, once
        for done in range(0, calls, BATCH):
            show(min(done + BATCH, calls), min(BATCH, calls - done))


if __name__ == "__main__":
    main()
