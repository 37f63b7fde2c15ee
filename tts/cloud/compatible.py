"""Any server with OpenAI's `/audio/speech`."""

import json

from firstword.tts.cloud.rest import RestConnection
from firstword.tts.cloud.utterance import Utterance


class AudioSpeech(RestConnection):
    idle_path = "/models"

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.service.key}"} if self.service.key else {}

    def request(self, utterance: Utterance) -> tuple[str, str, bytes]:
        body = {"model": self.service.model, "voice": self.service.voice, "input": utterance.phrase.text}
        speed = {} if utterance.speed == 1 else {"speed": utterance.speed}
        return "/audio/speech", "application/json", json.dumps({**body, "response_format": "pcm", **speed}).encode()
