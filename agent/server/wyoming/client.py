"""One connection's events, with the limits on waiting for them, and the answers that need no model."""

import math
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import ByteStream

from firstword import __version__
from firstword.agent.server.engine import Engine
from firstword.agent.transports import limits
from firstword.agent.transports.names import DEFAULT, without_region
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net.wyoming import BadEvent, Event, Peer

ROUTE = "wyoming"
DESCRIBE_S = 4.0  # Home Assistant waits for 5
SPEECH_EVENTS = ("synthesize", "synthesize-start", "synthesize-chunk", "synthesize-stop")
TRANSCRIPTION_EVENTS = ("transcribe", "audio-start", "audio-chunk", "audio-stop")


class Client(Peer):
    def __init__(self, stream: ByteStream, engine: Engine) -> None:
        super().__init__(stream)
        self.engine = engine

    async def next_event(self, within_s: float, deadline: float = math.inf) -> Event | None:
        """The next that belongs to a request, or None if the client has finished. Unknown types are passed over."""
        with anyio.move_on_at(min(deadline, anyio.current_time() + within_s)):
            while (event := await self.receive()) and event.type not in (*SPEECH_EVENTS, *TRANSCRIPTION_EVENTS):
                if event.type == "describe":
                    await self.send(await _info(self.engine))
                elif event.type == "ping":
                    await self.send(Event("pong", {"text": event.get("text", str, "") or None}))
            return event
        cause = (
            f"nothing was asked for {within_s:g} s" if anyio.current_time() < deadline else "the request never ended"
        )
        raise Refused("timeout", f"{cause}; connect again", status=408)

    async def answer(self, *events: Event) -> None:
        with anyio.fail_after(limits.UNREAD_S):
            await self.send(*events)


def out_of_order(event: Event) -> BadEvent:
    return BadEvent(f"{event.type} out of order")


async def _info(engine: Engine) -> Event:
    """A voice's language is known only once it has loaded."""
    with anyio.move_on_after(DESCRIBE_S), suppress(FirstwordError):
        await engine.loaded()
    if not engine.ready:
        raise Refused("server_busy", "the server has not loaded its models yet; try again in a moment", status=503)
    setup = engine.runtime.first
    voices = [
        _artifact(name, languages=[voice.language]) for name, voice in {DEFAULT: setup.voice, **setup.voices}.items()
    ]
    models = [_artifact(DEFAULT, languages=[without_region(setup.language)])]
    return Event(
        "info",
        {
            "tts": [_artifact("firstword", voices=voices, supports_synthesize_streaming=True)],
            "asr": [_artifact("firstword", models=models, requires_external_vad=True)],
        },
    )


def _artifact(name: str, **more: Any) -> dict[str, Any]:
    credit = {"attribution": {"name": "firstword", "url": ""}, "version": __version__}
    return {"name": name, "description": name, "installed": True, **credit, **more}
