"""A stand-in for a carrier's REST API, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def rest_api():
    """It has a `url`, the `requests` that it got as (path, Authorization, body), and the `answer` that it gives."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            server.requests.append((self.path, self.headers["Authorization"], body))
            self.send_response(server.answer[0])
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(server.answer[1]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        server.handle_error = lambda *_: None  # a call that has ended does not wait for its answer
        server.answer = (201, {"sid": "CA123"})
        (thread := threading.Thread(target=server.serve_forever, args=[0.01])).start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
