"""Any server with OpenAI's `/audio/speech`."""

import json

from firstword.tts.cloud.rest import RestConnection
from firstword.tts.cloud.synthesis import Synthesis


class AudioSpeech(RestConnection):
    idle_path = "/models"

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.service.key}"} if self.service.key else {}

    def request(self, synthesis: Synthesis) -> tuple[str, str, bytes]:
        body = {"model": self.service.model, "voice": self.service.voice, "input": synthesis.phrase.text}
        speed = {} if synthesis.speed == 1 else {"speed": synthesis.speed}
        return "/audio/speech", "application/json", json.dumps({**body, "response_format": "pcm", **speed}).encode()
