"""Any Wyoming speech server, such as wyoming-piper."""

import re
from contextlib import suppress
from typing import Any

import anyio

from firstword.pipeline.audio.pcm import PcmDecoder, to_pcm
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net.service import CONNECT_TIMEOUT_S
from firstword.pipeline.net.wyoming import GONE, AudioReader, Event, Peer, answer_from, connected
from firstword.tts.cloud.pool import Pool, VoiceConnection
from firstword.tts.cloud.synthesis import Synthesis
from firstword.tts.cloud.vendors import LANGUAGE_CODE, SAMPLE_RATE


class Synthesize(VoiceConnection):
    """A phrase is one plain request. In a streamed one, most servers would wait for the next sentence to begin."""

    def __init__(self, pool: Pool, speed: float) -> None:
        super().__init__(pool, speed)
        self._synthesis: Synthesis | None = None
        self._finished = anyio.Event()

    async def run(self) -> None:
        began = anyio.current_time()
        try:
            async with connected(self.service) as self._peer:
                self.pool.round_trips.append(anyio.current_time() - began)
                if self.pool.language is None:
                    self.pool.language = self._language_of(await self._voices(self._peer))
                self.opened()
                while True:
                    self._note(await answer_from(self._peer, self.service))
        except FirstwordError as fault:
            self.fault = fault
            raise
        finally:
            self._finished.set()

    async def say(self, synthesis: Synthesis) -> None:
        if not self.fault:
            self._synthesis, self._audio, self._finished = synthesis, AudioReader(SAMPLE_RATE), anyio.Event()
            synthesis.decoder.format = PcmDecoder()
            service = self.service
            language = service.language if service.language_named else ""
            named = {"name": service.voice, "speaker": service.speaker, "language": language}
            voice = {key: value for key, value in named.items() if value}
            request = {"text": synthesis.phrase.text} | ({"voice": voice} if voice else {})
            with suppress(*GONE):  # `run` reports it
                await self._peer.send(Event("synthesize", request))
            synthesis.sent.set()
            await self._finished.wait()
            if self._synthesis is None:
                return
        raise self.fault or self.service.dropped()

    def _note(self, event: Event) -> None:
        if self._synthesis and event.type == "audio-chunk":
            self._synthesis.add_audio(to_pcm(self._audio.read(event)))
        elif self._synthesis and event.type == "audio-stop":
            self._synthesis.add_audio(to_pcm(self._audio.finish()))
            self._synthesis = None
            self._finished.set()

    async def _voices(self, peer: Peer) -> list[dict[str, Any]]:
        with anyio.move_on_after(2 * CONNECT_TIMEOUT_S):
            await peer.send(Event("describe"))
            while (info := await answer_from(peer, self.service)).type != "info":
                pass
            if not (programs := _objects(info.data.get("tts"))):
                raise self.service.failure("offers no speech", self.service.if_not_found)
            return _objects(programs[0].get("voices"))
        raise self.service.failure("did not describe itself", self.service.if_not_found)

    def _language_of(self, voices: list[dict[str, Any]]) -> str:
        """That of the named voice, or the one that all have. No server says which voice is its default."""
        if not self.service.language_named:
            named = [voice for voice in voices if voice.get("name") == (self.service.voice or "default")]
            lists = [voice.get("languages") for voice in named or voices]
            codes = [str(codes[0]).replace("_", "-") for codes in lists if isinstance(codes, list) and codes]
            if len({code.partition("-")[0] for code in codes}) == 1 and re.fullmatch(LANGUAGE_CODE, codes[0]):
                return codes[0]
        return self.service.language


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
