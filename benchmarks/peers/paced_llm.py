"""An OpenAI-compatible streaming chat server on 127.0.0.1, with a fixed pace.

    python benchmarks/peers/paced_llm.py [--port N]

It prints its port. The first token comes 200 ms after a request arrives, and then one every 20 ms.
It knows the prompts in replies.jsonl, or in the file that the environment variable REPLIES names.
Any other prompt gets one of their replies.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FIRST_TOKEN_S, TOKEN_S = 0.200, 0.020
TOKEN = re.compile(r"\s*\w+(?:'\w+)*|\s*[^\w\s]")
REPLIES_FILE = Path(__file__).parent / os.environ.get("REPLIES", "replies.jsonl")
REPLIES: list[dict[str, str]] = [json.loads(line) for line in REPLIES_FILE.read_text(encoding="utf-8").splitlines()]
WARM_UP = {
    "prompt": "warmup",
    "reply": "Hello there, I am ready when you are. Ask me anything you like, and I will do my best to help.",
}
SCRIPT = {row["prompt"]: row["reply"] for row in (WARM_UP, *REPLIES)}


@contextmanager
def serving() -> Iterator[str]:
    """Runs the server in a process of its own, and yields its base URL."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.terminate()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # the client cancelled a turn, or left
            super().handle()

    def log_message(self, *args: object) -> None:
        pass

    def do_GET(self) -> None:  # /v1/models, which some clients call to warm their connection
        body = b'{"object":"list","data":[]}'
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        arrived = time.monotonic()
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = [m for m in request["messages"] if m["role"] == "user"][-1]["content"]
        if isinstance(prompt, list):
            prompt = "".join(part.get("text", "") for part in prompt)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.stream(SCRIPT.get(prompt) or REPLIES[zlib.crc32(prompt.encode()) % len(REPLIES)]["reply"], arrived)

    def stream(self, reply: str, arrived: float) -> None:
        for i, token in enumerate(TOKEN.findall(reply)):
            time.sleep(max(0, arrived + FIRST_TOKEN_S + i * TOKEN_S - time.monotonic()))
            self.wfile.write(event({"content": token} if i else {"role": "assistant", "content": token}))
        self.wfile.write(event({}, "stop") + chunk(b"data: [DONE]\n\n") + chunk(b""))


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def event(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    body = {"id": "paced", "object": "chat.completion.chunk", "created": 0, "model": "paced", "choices": [choice]}
    return chunk(f"data: {json.dumps(body)}\n\n".encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    server = ThreadingHTTPServer(("127.0.0.1", parser.parse_args().port), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
