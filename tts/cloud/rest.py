"""A kept-alive HTTP connection to a vendor that takes one phrase in each request."""

from abc import abstractmethod
from typing import Any, ClassVar

import anyio
import httpx2

from firstword.pipeline.audio.wav import RATES
from firstword.pipeline.errors import describe
from firstword.pipeline.network import CONNECT_TIMEOUT_S, is_loopback, time_connecting
from firstword.tts.cloud.pool import Connection, Dropped
from firstword.tts.cloud.utterance import Utterance

REFRESH_S = 30.0
LOOK_S = 0.25  # how often to see whether the server has hung up
LONGEST_REFUSAL = 4096
NOT_PCM = ("audio/mp", "audio/aac", "audio/ogg", "audio/opus", "audio/flac", "audio/webm", "application/json", "text/")


class RestConnection(Connection):
    idle_path: ClassVar[str]
    """Where a request costs nothing."""
    _stream: Any = None  # httpcore's, under the latest response

    @abstractmethod
    def headers(self) -> dict[str, str]: ...

    @abstractmethod
    def request(self, utterance: Utterance) -> tuple[str, str, bytes]:
        """The path after the base URL, the content type, and the body."""

    async def run(self) -> None:
        self._base = httpx2.URL(self.service.url)
        self._client = httpx2.AsyncClient(  # it follows no redirect, so the key stays with this host
            headers={"User-Agent": "firstword", "Accept-Encoding": "identity", **self.headers()},
            verify=self.pool.tls or False,  # a plain address has no certificate, and reading them is slow
            trust_env=not is_loopback(self._base.host),
            limits=httpx2.Limits(keepalive_expiry=None),
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT_S),
        )
        try:
            if self.lent:  # a phrase is waiting, and its request will connect
                self.settled.set()
            else:
                await self._touch()
                if not self.pool.round_trips:
                    await self._touch()
                self.opened()
            while True:
                await self._until_cold()
                await self._touch()
        finally:
            with anyio.CancelScope(shield=True):
                await self._client.aclose()

    async def say(self, utterance: Utterance) -> None:
        path, content_type, body = self.request(utterance)
        request = self._client.build_request(
            "POST", self._url(path), content=body, headers={"Content-Type": content_type}
        )
        await time_connecting(request)
        connecting = request.extensions["trace"]

        async def trace(event: str, details: object) -> None:
            await connecting(event, details)
            if event.endswith("send_request_body.complete"):
                utterance.sent.set()

        request.extensions["trace"] = trace
        try:
            response = await self._client.send(request, stream=True)
            try:
                self._stream = response.extensions.get("network_stream")
                await self._read(response, utterance)
            finally:
                with anyio.CancelScope(shield=True):
                    await response.aclose()
        except (httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):
            raise Dropped(str(self.service.unreachable("dropped the connection"))) from None
        except (httpx2.RequestError, OSError) as error:
            raise self.service.unreachable(f"does not answer ({describe(error)})") from None

    async def _read(self, response: httpx2.Response, utterance: Utterance) -> None:
        media, *parameters = response.headers.get("content-type", "").lower().replace(" ", "").split(";")
        if response.status_code != 200:
            detail = b""
            async for piece in response.aiter_bytes():
                if len(detail := detail + piece) > LONGEST_REFUSAL:
                    break
            words = "" if "html" in media else detail.decode(errors="replace")
            raise self.service.refusal(response.status_code, words or response.reason_phrase)
        for name, _, value in (parameter.partition("=") for parameter in parameters):
            if name == "rate":
                if not (value.isdecimal() and len(value) < 7 and int(value) in RATES):
                    raise utterance.wrong_format(f"audio at a rate of {value}")
                utterance.decoder.raw_rate = int(value)
        if media.startswith(NOT_PCM):
            utterance.decoder.label = media
        async for piece in response.aiter_bytes():
            utterance.add_audio(piece)
            await anyio.lowlevel.checkpoint()  # the first audio of a burst is played before the rest is decoded

    async def _touch(self) -> None:
        """Open the connection, or show that it is still wanted. Any answer will do, and so will a slow one."""
        warm, began = self._is_warm(), anyio.current_time()
        self._stream = None
        try:
            with anyio.move_on_after(2 * CONNECT_TIMEOUT_S):
                response = await self._client.get(self._url(self.idle_path))
                self._stream = response.extensions.get("network_stream")
                if warm:
                    self.pool.round_trips.append(anyio.current_time() - began)
        except httpx2.RequestError as error:
            if not warm and not self.lent:
                self.fault = self.service.unreachable(f"does not answer ({describe(error)})")
                raise self.fault from None

    async def _until_cold(self) -> None:
        """A server that keeps no connection open is left alone until the next refresh."""
        due, was_warm = anyio.current_time() + REFRESH_S, False
        while True:
            await anyio.sleep(LOOK_S)
            if not self.lent:
                warm = self._is_warm()
                if anyio.current_time() > due or (was_warm and not warm):
                    return
                was_warm = warm

    def _is_warm(self) -> bool:
        return self._stream is not None and not self._stream.get_extra_info("is_readable")

    def _url(self, path: str) -> httpx2.URL:
        return self._base.copy_with(path=self._base.path.rstrip("/") + path)
