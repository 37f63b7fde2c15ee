"""Answers one connection's requests, one after another. Any fault ends that connection, after an `error` event."""

from contextlib import suppress

import anyio
from anyio.abc import SocketStream

from firstword.agent.server.engine import Engine
from firstword.agent.server.wyoming.client import TRANSCRIPTION_EVENTS, Client, out_of_order
from firstword.agent.server.wyoming.speech import speak
from firstword.agent.server.wyoming.transcription import transcribe
from firstword.agent.transports import limits
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.logs import get_logger
from firstword.pipeline.net.wyoming import BadEvent, Event

logger = get_logger(__name__)

FAREWELL_S = 1.0


async def answer(stream: SocketStream, engine: Engine) -> None:
    client = Client(stream, engine)
    try:
        with ungrouped():
            while event := await client.next_event(limits.IDLE_S):
                if event.type in ("synthesize", "synthesize-start"):
                    await speak(client, event)
                elif event.type in TRANSCRIPTION_EVENTS:
                    await transcribe(client, event)
                else:
                    raise out_of_order(event)
        return
    except BadEvent as error:
        refused = Refused("invalid_event", f"the client sent {error}; check it against the Wyoming protocol")
    except Refused as error:
        refused = error
    logger.info("Wyoming turned a client down: %s", refused)
    with anyio.move_on_after(FAREWELL_S), suppress(anyio.EndOfStream):
        await client.send(Event("error", {"text": str(refused), "code": refused.shown["code"]}))
        await stream.send_eof()
        while True:  # closing with its data unread would reset the connection, and the error could be lost
            await stream.receive()
