"""firstword's embedded Whisper for a peer to use: POST 16 kHz PCM, and get text. It prints its URL."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from anyio.from_thread import start_blocking_portal

from firstword.agent.hearing.transcribers import Whisper


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *args: object) -> None:
        pass

    def do_POST(self) -> None:
        pcm = np.frombuffer(self.rfile.read(int(self.headers["Content-Length"])), np.int16)
        text = portal.call(whisper, (pcm / 32768).astype(np.float32)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


with start_blocking_portal() as portal, portal.wrap_async_context_manager(Whisper()) as whisper:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
