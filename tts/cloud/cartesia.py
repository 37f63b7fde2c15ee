"""Cartesia's Sonic. The phrases of one sentence share a context, which carries the tune across them."""

from base64 import b64decode

import anyio

from firstword.pipeline.errors import FirstwordError
from firstword.tts.cloud.synthesis import Synthesis
from firstword.tts.cloud.vendors import SAMPLE_RATE
from firstword.tts.cloud.websocket import Json, SocketConnection

VERSION = "2026-08-14"
CONTEXT_LASTS_S = 0.8  # a second after its last audio, less a margin


class Sonic(SocketConnection):
    continues = True
    _context = ""
    _open_until = 0.0
    _zero = 0.0  # where this phrase starts in the context, which is what the word times count from

    def address(self) -> tuple[str, Json]:
        return "/tts/websocket", {}

    def headers(self) -> dict[str, str]:
        return {**super().headers(), "Cartesia-Version": VERSION}

    def request(self, synthesis: Synthesis) -> list[Json]:
        service, phrase = self.service, synthesis.phrase
        if anyio.current_time() + max(self.pool.round_trips, default=0) >= self._open_until:
            self._context, self._zero = self.request_id, 0.0
        self._open_until = 0.0
        fixed = {
            "context_id": self._context,
            "model_id": service.model,
            "voice": service.voice,
            "language": service.language.partition("-")[0],
            "output_format": {"container": "raw", "encoding": "pcm_s16le", "sample_rate": SAMPLE_RATE},
            "add_timestamps": True,
            "max_buffer_delay_ms": 0,  # the default would wait three seconds for more text
            **({} if synthesis.speed == 1 else {"generation_config": {"speed": synthesis.speed}}),
        }
        if phrase.final:
            return [{**fixed, "transcript": phrase.text, "continue": False}]
        return [
            {**fixed, "transcript": f"{phrase.text} ", "continue": True},
            {**fixed, "transcript": "", "continue": True, "flush": True},  # its answer marks the end of the audio
        ]

    def fault_in(self, message: Json) -> FirstwordError | None:
        if message["type"] != "error":
            return None
        detail = message.get("message") or message.get("title") or message.get("error")
        return self.service.refusal(message.get("status_code"), detail)

    def read(self, message: Json, synthesis: Synthesis) -> bool:
        kind = message["type"] if message.get("context_id") == self._context else None
        if kind == "chunk":
            synthesis.add_audio(b64decode(message["data"]))
            if not synthesis.phrase.final:
                self._open_until = anyio.current_time() + CONTEXT_LASTS_S
        elif kind == "timestamps" and (times := message.get("word_timestamps")):
            for word, start, end in zip(times["words"], times["start"], times["end"], strict=False):
                synthesis.times.add(word, start - self._zero, end - self._zero)
        elif kind == "flush_done" and not synthesis.phrase.final:
            self._zero += synthesis.received / 2 / SAMPLE_RATE
            return True
        elif kind == "done":
            self._open_until = 0.0
        return kind == "done"
