"""Hakim's speech socket. It has no word times and no speed."""

from firstword.pipeline.errors import FirstwordError
from firstword.tts.cloud.synthesis import Synthesis
from firstword.tts.cloud.vendors import SAMPLE_RATE
from firstword.tts.cloud.websocket import Json, SocketConnection


class SpeechStream(SocketConnection):
    def address(self) -> tuple[str, Json]:
        return "/v1/audio/speech/stream", {}

    def greeting(self) -> list[Json]:
        return [{"type": "session.update", "session": {"model": self.service.model, "voice": self.service.voice}}]

    def request(self, synthesis: Synthesis) -> list[Json]:
        return [{"type": "speech.create", "input": synthesis.phrase.text, "request_id": self.request_id}]

    def fault_in(self, message: Json) -> FirstwordError | None:
        if message["type"] != "error":
            return None
        return self.service.refusal(None, f"{message.get('code')}: {message.get('message')}")

    def read(self, message: Json, synthesis: Synthesis) -> bool:
        if message["type"] == "speech.started" and (rate := message.get("sample_rate", SAMPLE_RATE)) != SAMPLE_RATE:
            raise self.service.unreachable(f"sent audio at {rate} Hz, not {SAMPLE_RATE}")
        return bool(message["type"] == "speech.done" and message["request_id"] == self.request_id)
