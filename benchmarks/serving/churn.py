"""A real server's memory, threads and sockets, as sessions open and end in every way. Linux only.

python benchmarks/serving/churn.py [--sessions 500] [-- flags for `firstword serve`]
"""

import argparse
import asyncio
import sys
import time
from pathlib import Path

from sessions import served

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.agent.server.endings import ENDINGS, churn

BATCH = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sessions", type=int, default=500)
    parser.add_argument("server", nargs="*", help="flags for `firstword serve`, after --")
    options = parser.parse_args()
    with served("--llm", "paced", "--max-sessions", "32", *options.server) as server:

        def show(label: object) -> None:
            time.sleep(1)
            threads, files = (len(list(Path(f"/proc/{server.pid}/{kind}").iterdir())) for kind in ("task", "fd"))
            print(f"| {label} | {server.megabytes():.1f} | {threads} | {files} |", flush=True)

        print("| After sessions | MB | Threads | Open files and sockets |\n|---|---|---|---|")
        show("none")
        asyncio.run(churn(server.url, 4 * len(ENDINGS)))  # the models' buffers grow to fit their work, once
        show("a warm-up")
        for done in range(0, options.sessions, BATCH):
            asyncio.run(churn(server.url, min(BATCH, options.sessions - done)))
            show(min(done + BATCH, options.sessions))


if __name__ == "__main__":
    main()
