"""A kept-alive HTTP connection to a vendor that takes one phrase in each request."""

from abc import abstractmethod
from typing import ClassVar

import anyio
import httpx2

from firstword.pipeline.audio.wav import RATES
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net.http import HttpClient
from firstword.tts.cloud.pool import VoiceConnection
from firstword.tts.cloud.synthesis import Synthesis

NOT_PCM = ("audio/mp", "audio/aac", "audio/ogg", "audio/opus", "audio/flac", "audio/webm", "application/json", "text/")


class RestConnection(VoiceConnection):
    idle_path: ClassVar[str]
    """Where a request costs nothing."""

    @abstractmethod
    def headers(self) -> dict[str, str]: ...

    @abstractmethod
    def request(self, synthesis: Synthesis) -> tuple[str, str, bytes]:
        """The path after the base URL, the content type, and the body."""

    async def run(self) -> None:
        async with HttpClient(self.service, self.headers(), self.pool.tls) as self._client:
            if self.in_use:  # a phrase is waiting, and its request will connect
                self.settled.set()
            else:
                await self._touch()
                if not self.pool.round_trips:
                    await self._touch()
                self.opened()
            while True:
                await self._client.until_cold()
                if not self.in_use:
                    await self._touch()

    async def say(self, synthesis: Synthesis) -> None:
        path, content_type, body = self.request(synthesis)
        async with self._client.stream(
            "POST", path, content=body, headers={"Content-Type": content_type}, on_sent=synthesis.sent.set
        ) as response:
            await self._read(response, synthesis)

    async def _read(self, response: httpx2.Response, synthesis: Synthesis) -> None:
        media, *parameters = response.headers.get("content-type", "").lower().replace(" ", "").split(";")
        for name, _, value in (parameter.partition("=") for parameter in parameters):
            if name == "rate":
                if not (value.isdecimal() and len(value) < 7 and int(value) in RATES):
                    raise synthesis.wrong_format(f"audio at a rate of {value}")
                synthesis.decoder.raw_rate = int(value)
        if media.startswith(NOT_PCM):
            synthesis.decoder.label = media
        async for piece in response.aiter_bytes():
            synthesis.add_audio(piece)
            await anyio.lowlevel.checkpoint()  # the first audio of a burst is played before the rest is decoded

    async def _touch(self) -> None:
        """On a connection that is already open, the request measures a round trip."""
        was_open, began = self._client.is_open, anyio.current_time()
        try:
            await self._client.touch(self.idle_path)
        except FirstwordError as fault:
            if not was_open and not self.in_use:
                self.fault = fault
                raise
        else:
            if was_open:
                self.pool.round_trips.append(anyio.current_time() - began)
