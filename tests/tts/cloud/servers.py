"""What the strict stand-ins for the cloud voices share. `vendors.py` has each one's rules.

They speak a toy language in which each word is 150 ms of a square wave whose height depends on the word, so audio
shows exactly which words it holds. It is sent in pieces that split a sample. A request that breaks a documented rule
is refused, and noted in `broken_rules`. `faults` lists what to do with the next phrases:

    a status   refuse it               "hang"    send nothing
    "drop"     hang up at once         "break"   hang up half way through its audio
    "garbage"  send nonsense           "hold"    stop half way until `go_on` is set
    bytes      send these as its audio
"""

import json
import socket
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.agent.hearing.transcribers.servers import KEY, BrokenRule, Server, require

RATE = 24_000
WORD_S = 0.15
PIECE = 3_001


def pcm_of(text):
    heights = [2000 + zlib.crc32(word.encode()) % 20_000 for word in text.split()]
    wave = np.tile(np.repeat([1, -1], 60), round(WORD_S * RATE) // 120)
    return np.outer(heights, wave).astype("<i2").tobytes()


class Refused(Exception):
    def __init__(self, status):
        self.status = status
        self.words = f"No.\nYou sent\n{KEY}"


class VoiceServer(Server):
    path = ""  # of the base URL

    def __init__(self, tls=None):
        super().__init__()
        self.tls = tls
        self.silence_s = 0.0  # before each phrase
        self.go_on = threading.Event()
        self.open = set()
        self.headers = []  # of each request or handshake

    def __exit__(self, *_):
        self.go_on.set()
        super().__exit__()

    @property
    def texts(self):
        return [request["text"] for request in self.requests]

    def synthesize(self, text, connection, **settings):
        """Notes a request, and gives its audio in pieces. Raises `Refused` at once if it is to be refused."""
        fault = self.next_fault()
        self.requests.append({"text": text.strip(), **settings})
        if isinstance(fault, int):
            raise Refused(fault)
        if fault == "hang":
            self.stopping.wait()
        if fault in ("hang", "drop"):
            self._hang_up(connection)
        if fault == "garbage":
            self.send_garbage(connection)
        audio = fault if isinstance(fault, bytes) else bytes(2 * round(self.silence_s * RATE)) + pcm_of(text)
        return self._pieces(audio, fault, connection)

    def _pieces(self, audio, fault, connection):
        starts = range(0, len(audio), PIECE)
        for count, start in enumerate(starts):
            if count == len(starts) // 2 and fault == "break":
                self._hang_up(connection)
            if count == len(starts) // 2 and fault == "hold":
                self.go_on.wait()
            yield audio[start : start + PIECE]

    def _hang_up(self, connection):
        getattr(connection, "socket", connection).shutdown(socket.SHUT_WR)
        raise ConnectionResetError


class SocketServer(VoiceServer):
    refusal = None  # a status for each handshake
    location = None  # where it redirects to
    idle_s = None  # after this long without a message it hangs up

    def _listen(self):
        return serve(self._converse, "127.0.0.1", 0, process_request=self._admit, ssl=self.tls, compression=None), ()

    def _admit(self, connection, request):
        self.sockets.append(connection.socket)
        self.headers.append(request.headers)
        url = urlsplit(request.path)
        connection.query = dict(parse_qsl(url.query))
        if self.refusal or not self.admits(request.headers):
            response = connection.respond(self.refusal or 401, Refused(0).words)
            if self.location:
                response.headers["Location"] = self.location
            return response
        try:
            self.check(url.path, connection.query, request.headers)
        except BrokenRule as rule:
            self.broken_rules.append(str(rule))
            return connection.respond(400, str(rule))
        return None

    def admits(self, headers):
        return headers.get("Authorization") == f"Bearer {self.key}"

    def _converse(self, connection):
        def messages():
            while True:
                message = connection.recv(timeout=self.idle_s)
                require(isinstance(message, str), "messages are text")
                yield json.loads(message)

        def send(message):
            connection.send(message if isinstance(message, bytes) else json.dumps(message))

        self.open.add(connection)
        try:
            self.converse(connection, messages(), send)
        except (BrokenRule, KeyError) as rule:
            self.broken_rules.append(repr(rule))
            connection.close(1008, str(rule)[:100])
        except Refused as refusal:
            with suppress(ConnectionClosed):
                send(self.error(refusal))
        except (ConnectionClosed, OSError):
            pass
        finally:
            self.open.discard(connection)

    def send_garbage(self, connection):
        connection.send("<html>")


class RestServer(VoiceServer):
    media_type = "audio/pcm"
    location = None

    def _listen(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        server.request_queue_size, server.script = 64, self
        server.server_bind()
        server.server_activate()
        return server, (0.005,)

    def send_garbage(self, connection):
        connection.sendall(b"<html>\r\n\r\n")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        script = self.server.script
        script.sockets.append(self.connection)
        script.open.add(self)
        with suppress(OSError):  # the client went away
            super().handle()
        script.open.discard(self)

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.script.headers.append(self.headers)
        self.refuse(404, "Not Found")

    def do_POST(self):
        script, length = self.server.script, int(self.headers["Content-Length"])
        script.headers.append(self.headers)
        if len(body := self.rfile.read(length)) < length:
            return
        try:
            if not script.admits(self.headers):
                raise Refused(401)
            text, settings = script.read(urlsplit(self.path), self.headers, body)
            pieces = script.synthesize(text, self.connection, **settings)
        except BrokenRule as rule:
            script.broken_rules.append(str(rule))
            self.refuse(400, str(rule))
        except Refused as refusal:
            self.refuse(refusal.status, refusal.words)
        else:
            self.send_response(200)
            self.send_header("Content-Type", script.media_type)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for piece in pieces:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")

    def refuse(self, status, words):
        data = json.dumps({"error": {"message": words}}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if self.server.script.location:
            self.send_header("Location", self.server.script.location)
        self.end_headers()
        self.wfile.write(data)
