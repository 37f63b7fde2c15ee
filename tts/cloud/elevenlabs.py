"""ElevenLabs' multi-stream socket, with a context for each phrase. The plain one closes at the end of its text."""

from base64 import b64decode
from urllib.parse import quote

from firstword.pipeline.errors import FirstwordError
from firstword.tts.cloud.synthesis import Synthesis
from firstword.tts.cloud.vendors import SAMPLE_RATE
from firstword.tts.cloud.websocket import Json, SocketConnection

STATUSES = {"invalid_api_key": 401, "quota_exceeded": 429, "too_many_concurrent_requests": 429}


class MultiStream(SocketConnection):
    def keep_alive(self) -> list[Json]:
        """Empty text resets a context's timer. Without a context it resets the socket's, and opens none."""
        return [{"text": ""}]

    def address(self) -> tuple[str, Json]:
        service = self.service
        query = {"model_id": service.model, "output_format": f"pcm_{SAMPLE_RATE}", "inactivity_timeout": 180}
        query |= {"auto_mode": "true", "sync_alignment": "true"}
        if service.language_named:  # some models refuse to be given one
            query["language_code"] = service.language.partition("-")[0]
        return f"/v1/text-to-speech/{quote(service.voice, safe='')}/multi-stream-input", query

    def headers(self) -> dict[str, str]:
        return {"xi-api-key": self.service.key}

    def request(self, synthesis: Synthesis) -> list[Json]:
        context = {"context_id": self.request_id}
        settings = {} if synthesis.speed == 1 else {"voice_settings": {"speed": synthesis.speed}}
        return [
            {"text": " ", **settings, **context},
            {"text": f"{synthesis.phrase.text} ", "flush": True, **context},
            {"close_context": True, **context},  # what was flushed still comes, and then `isFinal`
        ]

    def fault_in(self, message: Json) -> FirstwordError | None:
        if error := message.get("error"):
            return self.service.refusal(STATUSES.get(error), message.get("message") or error)
        return None

    def read(self, message: Json, synthesis: Synthesis) -> bool:
        # ElevenLabs' own sources spell these keys both ways.
        if message.get("contextId", message.get("context_id")) != self.request_id:
            return False
        if times := message.get("alignment"):
            zero = synthesis.received / 2 / SAMPLE_RATE  # they start again with each chunk
            for character, start_ms, length_ms in zip(
                times["chars"], times["charStartTimesMs"], times["charDurationsMs"], strict=False
            ):
                synthesis.times.add(character, zero + start_ms / 1000, zero + (start_ms + length_ms) / 1000)
        synthesis.add_audio(b64decode(message.get("audio") or ""))
        return bool(message.get("isFinal") or message.get("is_final"))
