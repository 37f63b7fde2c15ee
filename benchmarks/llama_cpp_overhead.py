"""What firstword adds to the first token of llama.cpp's server.

    python benchmarks/llama_cpp_overhead.py [--turns 100]

Each turn of an `Agent` is paired with the same request on a bare socket that is already connected, in alternating
order. Both find the prompt in the server's cache, so that the model's own time is short and steady.
"""

import argparse
import json
import socket
import statistics
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import anyio

from firstword.agent import Agent
from firstword.pipeline.audio import SimulatedSink

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.fakes import ToneVoice
from tests.llama_cpp import llama_server

PROMPT, TOKENS = "What is the capital of France?", 2


def bare_first_token_ms(url: str, messages: list[dict[str, str]]) -> float:
    body = json.dumps({"messages": messages, "stream": True, "max_tokens": TOKENS, "temperature": 0})
    request = (
        f"POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
        began, received = time.perf_counter(), b""
        connection.sendall((request + body).encode())
        while b'"content":"' not in received:
            if not (data := connection.recv(65536)):
                raise SystemExit(f"no token came: {received!r}")
            received += data
        first_ms = (time.perf_counter() - began) * 1000
        while connection.recv(65536):
            pass
    return first_ms


async def measure(url: str, turns: int) -> None:
    ours, bare, cold = [], [], 0
    async with Agent(url, ToneVoice(), sink=SimulatedSink(), max_tokens=TOKENS, temperature=0) as agent:
        messages = [*agent.history, {"role": "user", "content": PROMPT}]
        bare_first_token_ms(url, messages)
        for number in range(2 * turns):
            await anyio.sleep(0.05)
            if number % 4 in (0, 3):
                turn = await agent.reply(PROMPT)
                agent.forget()
                ours.append(turn.tokens[0][0])
                cold += turn.cold
            else:
                bare.append(bare_first_token_ms(url, messages))
    added = statistics.median(a - b for a, b in zip(ours, bare, strict=True))
    for name, times in {"firstword": ours, "bare socket": bare}.items():
        print(f"{name}: first token after {statistics.median(times):.1f} ms at p50, {min(times):.1f} at best")
    print(f"added, p50 of {turns} pairs: {added:.1f} ms; cold turns: {cold}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100)
    with llama_server("HuggingFaceTB/SmolLM2-135M-Instruct", threads=1) as base_url:
        anyio.run(measure, base_url, parser.parse_args().turns)
