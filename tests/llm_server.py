"""A scripted OpenAI-compatible server on loopback, run in a thread.

    with LLMServer("Hello there.", Refusal(429, "Slow down")) as server:
        llm = choose_llm(server.url)

Each chat request takes the next reply, and the last one repeats. A reply is text, a `Refusal`, `HANG_UP`,
or a list of steps: a chunk (dict), raw bytes, a pause in seconds, a `threading.Event` to wait for, or `HANG_UP`.
"""

import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = object()
DONE = b"data: [DONE]\n\n"


@dataclass
class Refusal:
    status: int
    message: str
    retry_after: str | None = None


@dataclass
class Request:
    method: str
    path: str
    headers: dict  # names in lower case
    body: dict | None
    connection: int  # counted from 1


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def words(text):
    """The chunks of `text`, a word to each, with no ending."""
    return [delta(content=word) for word in re.findall(r"\s*\S+", text)]


def ending(finish_reason="stop"):
    return [delta(finish_reason), DONE]


def dead_url():
    """A base URL on a loopback port that has just been released."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"


class LLMServer:
    """`models` is a list of names or entries, or a `Refusal`. With a `key`, any other gets a 401.

    `rules` are those of a real service, from tests/llm_rules.py. Each takes a chat's body, and may give a `Refusal`.
    """

    def __init__(self, *replies, models=(), key=None, keep_alive=True, rules=()):
        self.replies = list(replies or ["Hello there."])
        self.models = models
        self.key = key
        self.keep_alive = keep_alive
        self.rules = rules
        self.loaded = []  # for Ollama's /api/ps
        self.requests = []
        self.sockets = []
        self.stopping = threading.Event()
        self.lock = threading.Lock()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.root = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.root}/v1"
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self._http.shutdown()
        self._http.server_close()
        self.drop_connections()
        self._thread.join()

    @property
    def connections(self):
        """How many have been opened so far."""
        return len(self.sockets)

    @property
    def chats(self):
        return [request for request in self.requests if request.path.partition("?")[0].endswith("/chat/completions")]

    def drop_connections(self):
        for connection in list(self.sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def next_reply(self):
        with self.lock:
            return self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.script = self.server.script
        with self.script.lock:
            self.script.sockets.append(self.connection)
            self.number = self.script.connections
        with suppress(OSError):  # the client went away
            super().handle()

    def log_message(self, *_):
        pass

    def answer(self):
        script = self.script
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(content or "null")
        script.requests.append(Request(self.command, self.path, headers, body, self.number))
        path = self.path.partition("?")[0]
        if script.key and headers.get("authorization") != f"Bearer {script.key}":
            self.refuse(Refusal(401, f"Incorrect API key provided: {headers.get('authorization')}"))
        elif path.endswith("/v1/models") and isinstance(script.models, Refusal):
            self.refuse(script.models)
        elif path.endswith("/v1/models"):
            entries = [model if isinstance(model, dict) else {"id": model} for model in script.models]
            self.send_json(200, {"object": "list", "data": entries})
        elif path.endswith("/v1/chat/completions"):
            self.reply(next(filter(None, (rule(body) for rule in script.rules)), None) or script.next_reply())
        elif path == "/api/ps":
            self.send_json(200, {"models": script.loaded})
        elif path == "/api/generate":
            self.send_json(200, {"done": True, "done_reason": "load"})
        else:
            self.refuse(Refusal(404, "Not Found"))

    do_GET = do_POST = answer

    def reply(self, reply):
        if reply is HANG_UP:
            self.close_connection = True
        elif isinstance(reply, Refusal):
            self.refuse(reply)
        else:
            self.stream([*words(reply), *ending()] if isinstance(reply, str) else reply)

    def stream(self, steps):
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for step in steps:
            if step is HANG_UP or self.script.stopping.is_set():
                self.close_connection = True
                return
            if isinstance(step, threading.Event):
                while not step.wait(0.01) and not self.script.stopping.is_set():
                    pass
            elif isinstance(step, int | float):
                self.script.stopping.wait(step)
            else:
                data = step if isinstance(step, bytes) else f"data: {json.dumps(step)}\n\n".encode()
                self.wfile.write(f"{len(data):x}\r\n".encode() + data + b"\r\n")
        self.wfile.write(b"0\r\n\r\n")

    def refuse(self, refusal):
        headers = {"Retry-After": refusal.retry_after} if refusal.retry_after else {}
        self.send_json(refusal.status, {"error": {"message": refusal.message}}, **headers)

    def send_json(self, status, body, **headers):
        data = json.dumps(body).encode()
        self.begin(status, {"Content-Type": "application/json", "Content-Length": str(len(data)), **headers})
        self.wfile.write(data)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in (headers if self.script.keep_alive else {**headers, "Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
