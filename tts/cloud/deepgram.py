"""Deepgram's Aura. Each phrase is flushed, since only `Flushed` says where its audio ends."""

import anyio

from firstword.pipeline.errors import FirstwordError
from firstword.tts.cloud.synthesis import Synthesis
from firstword.tts.cloud.vendors import SAMPLE_RATE
from firstword.tts.cloud.voice import CloudVoice
from firstword.tts.cloud.websocket import Json, SocketConnection

# A socket's allowance. The minute has a margin, since Deepgram counts from when a message arrives.
MINUTE_S = 62
MOST_FLUSHES = 20
MOST_CHARACTERS = 2400


class Aura(SocketConnection):
    _flushes: tuple[tuple[float, int], ...] = ()  # the last minute's: when, and of how many characters

    @property
    def at_its_limit(self) -> bool:
        characters = sum(count for _, count in self._flushes)
        return len(self._flushes) >= MOST_FLUSHES or characters + CloudVoice.longest_phrase > MOST_CHARACTERS

    def fits(self, speed: float) -> bool:
        return speed == self.speed  # it is in the address

    def address(self) -> tuple[str, Json]:
        query = {"model": self.service.voice, "encoding": "linear16", "sample_rate": SAMPLE_RATE}
        return "/v1/speak", query if self.speed == 1 else {**query, "speed": self.speed}

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Token {self.service.key}"}

    def request(self, synthesis: Synthesis) -> list[Json]:
        now, text = anyio.current_time(), synthesis.phrase.text
        self._flushes = (*(flush for flush in self._flushes if flush[0] > now - MINUTE_S), (now, len(text)))
        return [{"type": "Speak", "text": text}, {"type": "Flush"}]

    def fault_in(self, message: Json) -> FirstwordError | None:
        detail = f"{message.get('code')}: {message.get('description')}"
        if message["type"] == "Warning" and "flush" in detail.lower():  # it was refused, so no audio will come
            return self.service.failure(f"refused a flush ({detail})", "wait a minute")
        return self.service.refusal(None, detail) if message["type"] == "Error" else None

    def read(self, message: Json, synthesis: Synthesis) -> bool:
        return bool(message["type"] == "Flushed")
