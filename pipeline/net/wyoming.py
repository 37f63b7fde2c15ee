"""Wyoming's events on a TCP stream, for our server and our clients.

The `wyoming` package runs only on asyncio, and reads as much as a peer says that it will send.
"""

import builtins
import json
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

import anyio
import numpy as np
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream

from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.audio.wav import RATES
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.net.service import CONNECT_TIMEOUT_S, Service

T = TypeVar("T")

JSON_BYTES = 2**20  # a Piper server's list of voices takes a fifth of this
PAYLOAD_BYTES = 4 * 2**20
EVENT_S = 30.0  # from an event's first line to its last byte
CHUNK_BYTES = 4096
MOST_CHANNELS = 8
GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class BadEvent(FirstwordError):
    """Its message names what came, and completes "The peer sent ..."."""


@dataclass(frozen=True)
class Event:
    type: str
    data: dict[str, Any] = field(default_factory=dict)
    payload: bytes = b""

    def get(self, key: str, kind: builtins.type[T], default: T | None = None) -> T:
        """Without a `default`, the key must be there."""
        value = default if self.data.get(key) is None else self.data[key]
        if not isinstance(value, kind) or isinstance(value, bool):
            raise BadEvent(f"{self.type} without a valid {key}")
        return value

    def __bytes__(self) -> bytes:
        data = json.dumps(self.data).encode() if self.data else b""
        lengths = {"data_length": len(data), "payload_length": len(self.payload)}
        header = {"type": self.type} | {name: length for name, length in lengths.items() if length}
        return b"".join([json.dumps(header).encode(), b"\n", data, self.payload])


class Peer:
    """The other end of a connection. One task may receive while any number send."""

    def __init__(self, stream: ByteStream) -> None:
        self._stream, self._unread = stream, BufferedByteReceiveStream(stream)
        self._sending = anyio.Lock(fast_acquire=True)

    async def send(self, *events: Event) -> None:
        async with self._sending:
            await self._stream.send(b"".join(map(bytes, events)))

    async def receive(self) -> Event | None:
        """None once the peer has finished. After a `BadEvent`, nothing more can be read."""
        await anyio.lowlevel.checkpoint()  # a burst that is already buffered must leave turns for other tasks
        try:
            line = await self._unread.receive_until(b"\n", JSON_BYTES)
        except anyio.DelimiterNotFound:
            raise BadEvent(f"a line of over {JSON_BYTES:,} bytes") from None
        except anyio.IncompleteRead:
            if self._unread.buffer.strip():
                raise BadEvent("an event that was cut off") from None
            return None
        header = _object(line)
        kind, data = header.get("type"), header.get("data") or {}
        if not isinstance(kind, str) or not isinstance(data, dict):
            raise BadEvent("something that is not a Wyoming event")
        lengths = _length(header, "data_length", JSON_BYTES), _length(header, "payload_length", PAYLOAD_BYTES)
        try:
            with anyio.fail_after(EVENT_S if any(lengths) else math.inf):
                more, payload = [await self._unread.receive_exactly(length) if length else b"" for length in lengths]
        except (anyio.IncompleteRead, TimeoutError):
            raise BadEvent("an event that was cut off") from None
        return Event(kind, data | _object(more) if more else data, payload)


def _object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise BadEvent("something that is not a Wyoming event")
    return value


def _length(header: dict[str, Any], key: str, most: int) -> int:
    length = header.get(key) or 0
    if type(length) is not int or not 0 <= length <= most:
        raise BadEvent(f"an event whose {key} is not from 0 to {most:,}")
    return length


def audio_start(rate: int) -> Event:
    return Event("audio-start", {"rate": rate, "width": 2, "channels": 1})


def audio_chunks(pcm: bytes, rate: int) -> Iterator[Event]:
    layout = audio_start(rate).data
    return (Event("audio-chunk", layout, pcm[at : at + CHUNK_BYTES]) for at in range(0, len(pcm), CHUNK_BYTES))


class AudioReader:
    """Turns one stream's `audio-chunk` events into mono at `rate`. A chunk may end in the middle of a sample."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._layout: tuple[int, int, int] | None = None
        self._resampler: Resampler | None = None
        self._spare = b""

    def read(self, chunk: Event) -> Samples:
        rate, width, channels = layout = chunk.get("rate", int), chunk.get("width", int), chunk.get("channels", int)
        if rate not in RATES or width not in (2, 4) or not 1 <= channels <= MOST_CHANNELS:
            raise BadEvent(f"audio that is not 16 or 32-bit PCM at 4 to 384 kHz, in up to {MOST_CHANNELS} channels")
        if self._layout not in (None, layout):
            raise BadEvent("audio that changes its format")
        self._layout, self._resampler = layout, self._resampler or Resampler(rate, self._rate)
        data = self._spare + chunk.payload
        whole = len(data) - len(data) % (width * channels)
        self._spare = data[whole:]
        frames = np.frombuffer(data[:whole], f"<i{width}").reshape(-1, channels)
        return self._resampler.process(frames.mean(axis=1, dtype=np.float32) / np.float32(2 ** (8 * width - 1)))

    def finish(self) -> Samples:
        nothing = np.zeros(0, np.float32)
        return self._resampler.process(nothing, last=True) if self._resampler else nothing


def checked_address(text: str, source: str, usual_port: int) -> str:
    """`wyoming://HOST:PORT`, with nothing after it."""
    try:
        url = urlsplit(text.rstrip("/"))
        if url.hostname and url.port != 0 and not (url.path or url.query or url.fragment or "@" in url.netloc):
            return f"wyoming://{url.netloc}" if url.port else f"wyoming://{url.netloc.rstrip(':')}:{usual_port}"
    except ValueError:
        pass
    raise FirstwordError(f"{source} is not a valid address; write it like wyoming://localhost:{usual_port}")


@asynccontextmanager
async def connected(service: Service) -> AsyncIterator[Peer]:
    """Any fault of the connection, or of what the server sends, is raised as a `FirstwordError` that names it."""
    url = urlsplit(service.base_url)
    try:
        with anyio.fail_after(CONNECT_TIMEOUT_S):
            stream = await anyio.connect_tcp(url.hostname or "", url.port or 0)
    except (OSError, UnicodeError) as error:
        raise service.unreachable(f"does not answer ({describe(error.__cause__ or error)})") from None
    try:
        yield Peer(stream)
    except BadEvent as error:
        raise service.failure(f"sent {error}", service.if_not_found) from None
    except GONE:
        raise service.dropped() from None
    finally:
        await anyio.aclose_forcefully(stream)


async def answer_from(peer: Peer, service: Service) -> Event:
    """The server's next event, unless it is an error or the server has hung up."""
    if (event := await peer.receive()) is None:
        raise service.dropped()
    if event.type == "error":
        raise service.refusal(None, event.data.get("text"))
    return event
