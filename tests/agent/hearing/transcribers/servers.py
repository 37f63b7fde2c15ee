"""Strict loopback stand-ins for the transcription services.

They understand a toy language in which each word is a stretch of one sample value, so a transcript shows exactly
which audio arrived. A request that breaks a documented rule is refused, and noted in `broken_rules`.
`faults` lists what to do in place of the next answers: a status, "hang", "drop" or "garbage".
"""

import io
import itertools
import json
import socket
import threading
import wave
from contextlib import suppress
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

KEY = "sesame-0123456789"
WORDS = ["", "open", "the", "door", "close", "window"]


def said(text):
    return np.repeat([WORDS.index(word) * 1000 / 32768 for word in text.split()], 3200).astype(np.float32)


def understood(pcm):
    values = np.frombuffer(pcm, "<i2")
    starts = np.flatnonzero(np.diff(values, prepend=0))
    return [WORDS[value // 1000] for value in values[starts] if value]


class BrokenRule(Exception):
    pass


def require(kept, rule):
    if not kept:
        raise BrokenRule(rule)


class Server:
    def __init__(self):
        self.key = KEY
        self.faults = []
        self.broken_rules = []
        self.requests = []
        self.sockets = []
        self.stopping = threading.Event()

    def __enter__(self):
        self._server, options = self._listen()
        self.root = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=options, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.drop_connections()
        self._server.shutdown()
        self._server.socket.close()
        self._thread.join()

    def drop_connections(self):
        for each in list(self.sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def next_fault(self):
        return self.faults.pop(0) if self.faults else None


class _UploadServer(Server):
    def _listen(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        server.script = self
        return server, (0.005,)

    def words_of(self, wav, longest_s):
        require(wav.startswith(b"RIFF"), "the audio is a WAV file")
        with wave.open(io.BytesIO(wav)) as reader:
            require(reader.getparams()[:3] == (1, 2, 16_000), "the audio is 16-bit mono at 16 kHz")
            require(0.1 <= reader.getnframes() / 16_000 <= longest_s, "the audio is neither too short nor too long")
            return " ".join(understood(reader.readframes(reader.getnframes())))


class OpenAIServer(_UploadServer):
    def admits(self, headers):
        return self.key is None or headers["Authorization"] == f"Bearer {self.key}"

    def answer(self, url, headers, body):
        require(url.path.endswith("/v1/audio/transcriptions"), "the path")
        form = message_from_bytes(
            f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body, policy=policy.HTTP
        )
        require(form.get_content_type() == "multipart/form-data", "the body is a form")
        parts = {part.get_param("name", header="content-disposition"): part for part in form.iter_parts()}
        file = parts.pop("file")
        require(file.get_filename().endswith(".wav"), "the file's name gives its format")
        fields = {name: part.get_payload() for name, part in parts.items()}
        hint = "languages[]" if fields.get("model") == "gpt-transcribe" else "language"
        require(set(fields) == {"model", hint}, "gpt-transcribe takes languages, and the others language")
        require(len(fields[hint]) == 2, "a language is an ISO 639-1 code")
        self.requests.append({"path": url.path, "authorization": headers["Authorization"], **fields})
        return {"text": self.words_of(file.get_payload(decode=True), 25e6 / 32_000)}


class AzureServer(_UploadServer):
    status = None

    def admits(self, headers):
        return headers["Ocp-Apim-Subscription-Key"] == self.key

    def answer(self, url, headers, body):
        require(url.path == "/speech/recognition/conversation/cognitiveservices/v1", "the path")
        require("Authorization" not in headers, "a key is not a bearer token")
        require(headers["Content-Type"] == "audio/wav; codecs=audio/pcm; samplerate=16000", "the content type")
        [language] = parse_qs(url.query).get("language", [""])
        require("-" in language, "the language has a region")
        self.requests.append({"language": language})
        if (text := self.words_of(body, 60)) and not self.status:
            return {"RecognitionStatus": "Success", "DisplayText": text}
        return {"RecognitionStatus": self.status or "InitialSilenceTimeout"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.script.sockets.append(self.connection)
        with suppress(OSError):  # the client went away
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send(404, {"error": {"message": "Not Found"}})

    def do_POST(self):
        script, length = self.server.script, int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            return
        fault = script.next_fault() if script.admits(self.headers) else 401
        if isinstance(fault, int):
            self.send(fault, {"error": {"message": f"No.\nYou sent {self.headers.values()[::-1]} and {KEY}"}})
        elif fault == "garbage":
            self.send(200, "<html>")
        elif fault:
            self.close_connection = True
            script.stopping.wait(None if fault == "hang" else 0)
        else:
            try:
                self.send(200, script.answer(urlsplit(self.path), self.headers, body))
            except BrokenRule as rule:
                script.broken_rules.append(str(rule))
                self.send(400, {"error": {"message": str(rule)}})

    def send(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class DeepgramServer(Server):
    """A status in `refusal` answers each handshake. `faults` strike at a Finalize, and may be "ignore" or "late"."""

    def __init__(self):
        super().__init__()
        self.refusal = None
        self.messages = []  # the types of the text messages
        self.received = 0  # bytes of audio
        self.open = set()

    def _listen(self):
        return serve(self._converse, "127.0.0.1", 0, process_request=self._admit), ()

    def _admit(self, connection, request):
        self.sockets.append(connection.socket)
        url = urlsplit(request.path)
        query = {name: value for name, [value] in parse_qs(url.query).items()}
        self.requests.append(query)
        token = request.headers.get("Authorization")
        if token != f"Token {self.key}" or self.refusal:
            return connection.respond(self.refusal or 401, f"No.\nYou sent {token}")
        if (url.path, query.get("encoding"), query.get("sample_rate")) != ("/v1/listen", "linear16", "16000"):
            self.broken_rules.append("raw audio needs its encoding and rate")
            return connection.respond(400, "Bad Request")
        return None

    def _converse(self, connection):
        self.open.add(connection)
        try:
            self._listen_to(connection)
        except (BrokenRule, TimeoutError) as rule:
            self.broken_rules.append(str(rule))
        except ConnectionClosed:
            pass
        finally:
            self.open.discard(connection)

    def _listen_to(self, connection):
        audio, final, held = b"", 0, []

        def results(*, is_final=True, from_finalize=False):
            nonlocal final
            words = understood(audio)[len(understood(audio[:final])) :]
            times = {"start": round(final / 32_000, 2), "duration": round((len(audio) - final) / 32_000, 2)}
            final = len(audio) if is_final else final
            channel = {"alternatives": [{"transcript": " ".join(words)}]}
            flags = {"is_final": is_final, "from_finalize": from_finalize}
            return json.dumps({"type": "Results", "channel": channel, **times, **flags})

        for message in (connection.recv(timeout=10) for _ in itertools.count()):
            if isinstance(message, bytes):
                require(message and len(message) % 2 == 0, "an empty message ends the stream")
                audio += message
                self.received += len(message)
                if not held:
                    connection.send(results(is_final=len(audio) - final >= 32_000))
                continue
            kind = json.loads(message)["type"]
            require(kind in ("KeepAlive", "Finalize", "CloseStream"), "the types of message")
            self.messages.append(kind)
            if kind == "CloseStream":
                connection.send(results())
                connection.send(json.dumps({"type": "Metadata"}))
                return
            if kind == "Finalize":
                fault = self.next_fault()
                if fault == "hang":
                    self.stopping.wait()
                elif fault == "drop":
                    connection.socket.shutdown(socket.SHUT_RDWR)
                elif fault == "garbage":
                    connection.send("<html>")
                elif fault != "ignore":
                    held.append(results(from_finalize=True))
                    while held and fault != "late":
                        connection.send(held.pop(0))
                        self.stopping.wait(0.02 * len(held))
