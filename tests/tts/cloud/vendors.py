"""Each vendor's documented rules, as a server on this machine."""

import json
import re
import time
from base64 import b64encode
from xml.etree import ElementTree

from tests.agent.hearing.transcribers.servers import KEY, BrokenRule, require
from tests.tts.cloud.servers import RATE, WORD_S, RestServer, SocketServer


def encoded(audio):
    return b64encode(audio).decode()


class OpenAI(SocketServer):
    path = "/v1"

    def check(self, path, query, headers):
        require(path == "/v1/realtime" and query.get("model"), "the path and a model")
        require("OpenAI-Beta" not in headers, "no beta header")

    def converse(self, connection, messages, send):
        def event(kind, **fields):
            send({"type": kind, "event_id": "event_1", **fields})

        output, spoken = {"voice": "alloy", "speed": 1.0}, False
        event("session.created", session={"type": "realtime"})
        for message in messages:
            require(message["type"] in ("session.update", "response.create"), "the types of event")
            if message["type"] == "session.update":
                require(message["session"]["type"] == "realtime", "a session has a type")
                change = message["session"].get("audio", {}).get("output", {})
                require(not (spoken and "voice" in change), "the voice is fixed once it has spoken")
                output |= change
                require(output.get("format") in (None, {"type": "audio/pcm", "rate": RATE}), "PCM has one rate")
                require(0.25 <= output["speed"] <= 1.5, "the speed's range")
                event("session.updated", session=message["session"])
                continue
            response, spoken = message["response"], True
            require(response["conversation"] == "none", "a reading stays out of the conversation")
            require(response["output_modalities"] == ["audio"] and response["instructions"], "it is told to read")
            [item] = response["input"]
            [part] = item["content"]
            require((item["type"], item["role"], part["type"]) == ("message", "user", "input_text"), "the input")
            ids = {"response_id": "resp_1", "item_id": "item_1", "output_index": 0, "content_index": 0}
            event("response.created", response={"id": "resp_1", "status": "in_progress", "output": []})
            settings = {"voice": output["voice"], "speed": output["speed"], "model": connection.query["model"]}
            for piece in self.synthesize(part["text"], connection, **settings):
                event("response.output_audio.delta", delta=encoded(piece), **ids)
            event("response.output_audio.done", **ids)
            event("response.done", response={"id": "resp_1", "status": "completed", "output": []})

    def error(self, refusal):
        error = {"type": "invalid_request_error", "code": "rate_limit_exceeded", "message": refusal.words}
        return {"type": "response.done", "response": {"status": "failed", "status_details": {"error": error}}}


class Deepgram(SocketServer):
    def admits(self, headers):
        return headers.get("Authorization") == f"Token {self.key}"

    def check(self, path, query, headers):
        require(path == "/v1/speak" and query.get("model", "").startswith("aura"), "the path and a model")
        require((query.get("encoding"), query.get("sample_rate")) == ("linear16", str(RATE)), "the format")
        require(0.7 <= float(query.get("speed", 1)) <= 1.5, "the speed's range")

    def converse(self, connection, messages, send):
        text, flushes = "", []
        send({"type": "Metadata", "request_id": "1", "model_name": "", "model_version": "", "model_uuid": ""})
        for message in messages:
            kind = message["type"]
            require(kind in ("Speak", "Flush", "Clear", "Close"), "the types of message")
            require(("text" in message) == (kind == "Speak"), "only Speak has text")
            if kind == "Speak":
                require(0 < len(message["text"]) <= 2000, "2,000 characters a message")
                text += message["text"]
            elif kind == "Flush":
                flushes = [flush for flush in flushes if flush[0] > time.monotonic() - 60]
                flushes.append((time.monotonic(), len(text)))
                require(len(flushes) <= 20, "20 flushes a minute")
                require(sum(count for _, count in flushes) <= 2400, "2,400 characters a minute")
                settings = {"voice": connection.query["model"], "speed": float(connection.query.get("speed", 1))}
                for piece in self.synthesize(text, connection, **settings):
                    send(piece)
                text = ""
                send({"type": "Flushed", "sequence_id": len(flushes) - 1})
            elif kind == "Clear":
                text = ""
                send({"type": "Cleared", "sequence_id": len(flushes)})
            else:
                return

    def error(self, refusal):
        return {"type": "Warning", "code": "EXCESSIVE_FLUSH", "description": refusal.words}


class ElevenLabs(SocketServer):
    """Serves the plain socket too, which is the one that the SDK has."""

    idle_s = 180
    context_key, final_key = "contextId", "isFinal"

    def admits(self, headers):
        return headers.get("xi-api-key") == self.key

    def check(self, path, query, headers):
        require(re.fullmatch(r"/v1/text-to-speech/[^/]+/(multi-)?stream-input", path), "the path")
        require(query.get("output_format") == f"pcm_{RATE}", "the default format is MP3")
        require(int(query.get("inactivity_timeout", 20)) <= 180, "180 idle seconds at most")

    def converse(self, connection, messages, send):
        contexts, multi = {}, "multi-stream-input" in connection.request.path
        for message in messages:
            name, text = message.get("context_id"), message.get("text")
            require(multi or name is None, "only the multi-stream socket has contexts")
            if multi and text == "" and (name is None or name in contexts):  # a keep-alive
                continue
            if name not in contexts:
                require(text == " ", "a context opens with one space")
                require(len(contexts) < 5, "five contexts a socket")
                contexts[name] = {"text": "", "speed": (message.get("voice_settings") or {}).get("speed", 1)}
                require(0.7 <= contexts[name]["speed"] <= 1.2, "the speed's range")
                continue
            require("voice_settings" not in message, "settings come only in a context's first message")
            require(not text or text.endswith(" "), "text ends in a space")
            require(not multi or text != " ", "the multi-stream socket is kept alive by empty text")
            context, ends = contexts[name], text == "" and not multi
            context["text"] += text or ""
            if (message.get("flush") or ends) and context["text"].strip():
                self._generate(connection, context, name, send)
            if message.get("close_context") or ends:
                del contexts[name]
                send({"audio": None, self.final_key: True, self.context_key: name})
            if ends:
                return

    def _generate(self, connection, context, name, send):
        query, text, context["text"] = connection.query, context["text"], ""
        settings = {"voice": connection.request.path.split("/")[3], "model": query.get("model_id")}
        characters = [
            (character, self.silence_s + WORD_S * (index + place / len(word)), WORD_S / len(word) * (character != " "))
            for index, word in enumerate(text.split())
            for place, character in enumerate(f"{word} ")
        ]
        sent = 0.0
        for piece in self.synthesize(
            text, connection, speed=context["speed"], language=query.get("language_code"), **settings
        ):
            start, sent = sent, sent + len(piece) / 2 / RATE
            here = [each for each in characters if start <= each[1] < sent]
            alignment = {
                "chars": [character for character, _, _ in here],
                "charStartTimesMs": [round((at - start) * 1000) for _, at, _ in here],
                "charDurationsMs": [round(length * 1000) for _, _, length in here],
            }
            send({"audio": encoded(piece), "alignment": alignment if here else None, self.context_key: name})

    def error(self, refusal):
        return {"error": "quota_exceeded", "message": refusal.words, "code": 1008}


class Cartesia(SocketServer):
    context_lasts_s = 60  # really one second, which a loaded machine could overrun between the two clocks

    def check(self, path, query, headers):
        require(path == "/tts/websocket", "the path")
        require(headers.get("Cartesia-Version") == "2026-08-14", "the version header")

    def converse(self, connection, messages, send):
        contexts = {}
        for message in messages:
            name = message["context_id"]
            fixed = {key: value for key, value in message.items() if key not in ("transcript", "continue", "flush")}
            context = contexts.setdefault(name, {"fixed": fixed, "seconds": 0.0, "until": float("inf")})
            reply = {"context_id": name, "done": False, "status_code": 206}
            if text := message["transcript"]:
                require(time.monotonic() < context["until"], "a context that has ended takes no more")
                require(fixed == context["fixed"], "a context's inputs differ only in their text")
                require(message["output_format"] == RAW_PCM, "the format")
                require(message.get("max_buffer_delay_ms") == 0, "text is otherwise held for three seconds")
                require(not message.get("continue") or text.endswith(" "), "transcripts are joined as they stand")
                self._generate(connection, message, context, reply, send)
            if message.get("flush"):
                send({"type": "flush_done", "flush_done": True, "flush_id": 1, **reply})
            if not message.get("continue"):
                context["until"] = 0
                send({"type": "done", **reply, "done": True})

    def _generate(self, connection, message, context, reply, send):
        text, speed = message["transcript"], message.get("generation_config", {}).get("speed", 1)
        require(0.6 <= speed <= 1.5, "the speed's range")
        settings = {"voice": message["voice"], "model": message["model_id"], "language": message.get("language")}
        pieces = self.synthesize(
            text, connection, speed=speed, context=(connection.id, reply["context_id"]), **settings
        )
        zero = context["seconds"] + self.silence_s
        words = [(word.strip(".,"), zero + index * WORD_S) for index, word in enumerate(text.split())]
        for piece in pieces:
            context["seconds"] += len(piece) / 2 / RATE
            while message.get("add_timestamps") and words and words[0][1] < context["seconds"]:
                word, start = words.pop(0)
                times = {"words": [word], "start": [start], "end": [start + WORD_S]}
                send({"type": "timestamps", "word_timestamps": times, **reply})
            send({"type": "chunk", "data": encoded(piece), "step_time": 1.0, **reply})
        context["until"] = time.monotonic() + self.context_lasts_s

    def error(self, refusal):
        return {"type": "error", "done": True, "status_code": refusal.status, "message": refusal.words}


RAW_PCM = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": RATE}


class Hakim(SocketServer):
    def check(self, path, query, headers):
        require(path == "/v1/audio/speech/stream", "the path")

    def converse(self, connection, messages, send):
        session = {}
        send({"type": "session.created"})
        for message in messages:
            require(message["type"] in ("session.update", "speech.create", "session.close"), "the types of message")
            if message["type"] == "session.close":
                return
            if message["type"] == "session.update":
                session |= message["session"]
                require(set(session) <= {"model", "voice", "cfg", "voice_prompt"}, "a session's settings")
                continue
            require(session.get("voice") and message["input"], "a voice and some text")
            name = {"request_id": message["request_id"]}
            pieces = self.synthesize(message["input"], connection, **session)
            send({"type": "speech.started", "sample_rate": RATE, **name})
            for piece in pieces:
                send(piece)
            send({"type": "speech.done", **name})
            send({"type": "session.usage", "session_characters": len(message["input"])})

    def error(self, refusal):
        return {"type": "error", "code": "rate_limited", "message": refusal.words, "retryable": True, "fatal": False}


class Azure(RestServer):
    media_type = "audio/basic"

    def admits(self, headers):
        return headers["Ocp-Apim-Subscription-Key"] == self.key

    def read(self, url, headers, body):
        require(url.path == "/cognitiveservices/v1", "the path")
        require(headers["Content-Type"] == "application/ssml+xml" and headers["User-Agent"], "the headers")
        require(headers["X-Microsoft-OutputFormat"] == "raw-24khz-16bit-mono-pcm", "the format")
        require("Authorization" not in headers, "a key is not a bearer token")
        try:
            speak = ElementTree.fromstring(body)
        except ElementTree.ParseError:
            raise BrokenRule("the body is XML") from None
        tags = [element.tag.rpartition("}")[2] for element in speak.iter()]
        require(tags in (["speak", "voice"], ["speak", "voice", "prosody"]), "text stays text")
        language = speak.get("{http://www.w3.org/XML/1998/namespace}lang")
        require(speak.get("version") == "1.0" and language, "a version and a language")
        speed = 1 + float(speak[0][0].get("rate").removesuffix("%")) / 100 if len(speak[0]) else 1
        return "".join(speak.itertext()), {"voice": speak[0].get("name"), "language": language, "speed": speed}


class Compatible(RestServer):
    path = "/v1"

    def admits(self, headers):
        return self.key is None or headers["Authorization"] == f"Bearer {self.key}"

    def read(self, url, headers, body):
        require(url.path == "/v1/audio/speech" and headers["Content-Type"] == "application/json", "the path and type")
        fields = json.loads(body)
        require(set(fields) - {"speed"} == {"model", "voice", "input", "response_format"}, "the fields")
        require(fields["response_format"] == "pcm", "the default format is MP3")
        require(0 < len(fields["input"]) <= 4096 and 0.25 <= fields.get("speed", 1) <= 4, "the limits")
        settings = {"voice": fields["voice"], "model": fields["model"], "speed": fields.get("speed", 1)}
        return fields["input"], {**settings, "query": url.query}


SERVERS = {
    "openai": (OpenAI, "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "deepgram": (Deepgram, "DEEPGRAM_API_KEY", "DEEPGRAM_BASE_URL"),
    "elevenlabs": (ElevenLabs, "ELEVENLABS_API_KEY", "ELEVENLABS_BASE_URL"),
    "cartesia": (Cartesia, "CARTESIA_API_KEY", "CARTESIA_BASE_URL"),
    "hakim": (Hakim, "HAKIM_API_KEY", "HAKIM_BASE_URL"),
    "azure": (Azure, "AZURE_SPEECH_KEY", "AZURE_TTS_BASE_URL"),
    "url": (Compatible, "FIRSTWORD_VOICE_API_KEY", None),
}


def pointing_at(kind, url):
    """What follows `--voice`, and the variables, for that kind of voice at a stand-in's address."""
    server, key_variable, url_variable = SERVERS[kind]
    if url_variable is None:
        return url + server.path, {key_variable: KEY}
    return kind, {key_variable: KEY, url_variable: url + server.path}
