"""One peer connection, through aiortc: Opus both ways, and the data channel."""

import fractions
import math
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import anyio
import av
import numpy as np
from aiortc import (
    MediaStreamTrack,
    RTCConfiguration,
    RTCDataChannel,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)
from aiortc.jitterbuffer import JitterBuffer
from aiortc.mediastreams import MediaStreamError

from firstword.agent.hearing import SAMPLE_RATE
from firstword.agent.transports import limits
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.realtime_protocol.outbox import Outbox
from firstword.agent.transports.refusals import Refused
from firstword.agent.transports.webrtc.negotiation import IceServer
from firstword.agent.transports.webrtc.transport import WebRtcTransport
from firstword.pipeline.audio.paced import PacedSink
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.errors import describe, ungrouped
from firstword.pipeline.streams import Signal

OPUS_RATE, BIT_RATE = 48_000, 40_000
REORDERED = 4  # packets that may overtake a missing one before it counts as lost
LONGEST_LOSS_S = 0.4  # that is filled with silence
SENDING_S = 0.035  # from a word to its arrival here, besides the network: the codec, one packet's wait, and resampling
PLAYING_S = 0.11  # what the codec, Chromium's jitter buffer and its sound device add, as a recording showed
LONGEST_TRIP_S = 1.0
FAREWELL_S = 0.3  # for the last words to leave that buffer, and the last events to arrive
CLOSE_S, ICE_POLL_S = 2.0, 0.05


class Peer(anyio.AsyncContextManagerMixin):
    """Leaving it closes the connection."""

    def __init__(self, client: Client, ice_servers: Sequence[IceServer]) -> None:
        self.outbox = Outbox()
        self.transport = WebRtcTransport(self, self.outbox, client)
        # An empty list, for aiortc's default is a public STUN server.
        self._connection = RTCPeerConnection(RTCConfiguration([RTCIceServer(*server) for server in ice_servers]))
        self._channel: RTCDataChannel | None = None
        self._unread: deque[str | bytes] = deque()
        self._unread_size, self._one_way_s = 0, 0.0
        self._changed, self._left = Signal(), anyio.Event()

    async def answer(self, offer: str) -> str:
        connection = self._connection
        audio = connection.addTransceiver(_Voice(self.transport.sink))
        codecs = RTCRtpSender.getCapabilities("audio").codecs
        audio.setCodecPreferences([codec for codec in codecs if codec.mimeType.lower() == "audio/opus"])
        # aiortc holds audio for 80 ms, and for 320 after a loss, to play it evenly. A transcriber needs only the order.
        audio.receiver._RTCRtpReceiver__jitter_buffer = JitterBuffer(REORDERED)  # type: ignore[attr-defined]
        try:
            await connection.setRemoteDescription(RTCSessionDescription(offer, "offer"))
            answer = await connection.createAnswer()
        except Exception as error:  # its parser raises whatever it runs into
            cause = describe(error)[:100]
            message = f"the offer cannot be used ({cause}); send the `sdp` of createOffer()"
            raise Refused("invalid_offer", message, "sdp") from None
        await connection.setLocalDescription(answer)
        if "a=candidate:" not in (sdp := connection.localDescription.sdp):
            raise Refused("server_error", "this machine has no network address; use the WebSocket", status=500)
        return sdp

    async def connected(self) -> None:
        """Wait until audio can flow, and events too if the offer had a data channel."""
        while self._connection.connectionState != "connected" or (self._connection.sctp and not self._channel):
            await self._changed.wait()

    async def left(self) -> None:
        await self._left.wait()

    @asynccontextmanager
    async def carrying(self) -> AsyncIterator[None]:
        """Pass on the caller's audio and our events for as long as this is entered."""
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                for work in (self._listen, self._deliver, self._follow_delay):
                    tasks.start_soon(work)
                yield
                with anyio.move_on_after(FAREWELL_S + self._one_way_s):
                    await self._left.wait()
                tasks.cancel_scope.cancel()

    def __aiter__(self) -> AsyncIterator[str | None]:
        return self

    async def __anext__(self) -> str | None:
        while not (self._unread or self._left.is_set()):
            await self._changed.wait()
        if self._left.is_set():
            raise StopAsyncIteration
        self._unread_size -= len(message := self._unread.popleft()) + 100
        return message if isinstance(message, str) else None

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        self._connection.on("datachannel", self._on_channel)
        self._connection.on("connectionstatechange", self._on_state)
        try:
            yield self
        finally:
            with anyio.move_on_after(CLOSE_S, shield=True):
                await self._close()

    async def _close(self) -> None:
        connection = self._connection
        secured = [each.transport for each in connection.getReceivers()]
        secured += [connection.sctp.transport] if connection.sctp else []
        unfinished = {each.transport for each in secured if each.state == "new"}
        await connection.close()
        # aioice looks every 20 ms whether ICE is done. If it was, it starts a task even after the close, and for good.
        await anyio.sleep(ICE_POLL_S if unfinished else 0)
        for ice in unfinished:
            await ice._connection.close()

    def _leave(self) -> None:
        self._left.set()
        self._changed.notify()

    def _on_state(self) -> None:
        if self._connection.connectionState in ("failed", "closed"):
            self._leave()
        self._changed.notify()

    def _on_channel(self, channel: RTCDataChannel) -> None:
        if self._channel is None:
            self._channel = channel
            channel.on("message", self._on_message)
            channel.on("close", self._leave)
            channel.on("bufferedamountlow", self._changed.notify)
            self._changed.notify()

    def _on_message(self, message: str | bytes) -> None:
        """A data channel cannot be told to wait, so a flood ends the call."""
        self._unread_size += len(message) + 100
        if self._unread_size > limits.UNSENT_BYTES:
            self._leave()
        else:
            self._unread.append(message)
            self._changed.notify()

    async def _deliver(self) -> None:
        await self.outbox.deliver(self._send)
        self._leave()

    async def _send(self, text: str) -> None:
        if (channel := self._channel) and channel.readyState == "open":
            try:
                channel.send(text)
            except ValueError:
                if len(text) > 1000:  # or else the error would not fit either
                    message = "an event was too large for the data channel; send less text, or use the WebSocket"
                    self.outbox.error(Refused("event_too_large", message))
            while channel.bufferedAmount:
                await self._changed.wait()

    async def _listen(self) -> None:
        track, due = self._connection.getReceivers()[0].track, math.inf
        resampler = Resampler(OPUS_RATE, SAMPLE_RATE)
        with suppress(MediaStreamError):  # a caller who stops sending may still be listening
            while track:
                frame = await track.recv()
                assert isinstance(frame, av.AudioFrame)
                samples = (frame.to_ndarray().reshape(frame.samples, -1).mean(axis=1) / 32768).astype(np.float32)
                if 0 < (lost := (frame.pts or 0) - due) <= LONGEST_LOSS_S * OPUS_RATE:
                    samples = np.concatenate([np.zeros(int(lost), np.float32), samples])
                due = (frame.pts or 0) + frame.samples
                self.transport.hear(resampler.process(samples), delay_s=SENDING_S + self._one_way_s)

    async def _follow_delay(self) -> None:
        while True:
            self.transport.sink.delay_s = PLAYING_S + self._one_way_s
            await anyio.sleep(2)
            for report in (await self._connection.getSenders()[0].getStats()).values():
                if trip_s := getattr(report, "roundTripTime", None):
                    self._one_way_s = min(max(trip_s, 0.0), LONGEST_TRIP_S) / 2


class _Voice(MediaStreamTrack):
    """It encodes for itself: aiortc would send stereo at 96 kbit/s, without error correction, from another thread."""

    kind = "audio"

    def __init__(self, sink: PacedSink) -> None:
        super().__init__()
        self._sink, self._sent = sink, 0
        self._codec = codec = av.CodecContext.create("libopus", "w")
        codec.format, codec.layout, codec.sample_rate, codec.bit_rate = "flt", "mono", sink.sample_rate, BIT_RATE
        codec.time_base = fractions.Fraction(1, sink.sample_rate)
        codec.options = {"application": "voip", "fec": "1", "packet_loss": "5", "compression_level": "5"}

    async def recv(self) -> "av.Packet[Any]":
        samples = np.clip(await self._sink.next_frame(), -1, 1)
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = self._sink.sample_rate, self._sent
        [packet] = self._codec.encode(frame)
        packet.pts, self._sent = self._sent, self._sent + len(samples)
        return packet
