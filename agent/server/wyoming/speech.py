"""Text in, whole or as an LLM writes it, and audio out from the first words."""

import math
from collections.abc import AsyncIterator

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from firstword.agent.runtime import Setup
from firstword.agent.server.speech import SILENCE_S
from firstword.agent.server.speech_sink import StreamSink
from firstword.agent.server.wyoming.client import ROUTE, Client, out_of_order
from firstword.agent.transports import limits
from firstword.agent.transports.names import check_voice, without_region
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.contracts import Voice
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.net.wyoming import GONE, Event, audio_chunks, audio_start
from firstword.pipeline.reply import Reply
from firstword.pipeline.text.pace import Pace
from firstword.pipeline.trace.marks import Marks
from firstword.pipeline.trace.turn import Turn, rounded

NEXT_TEXT_S = 120.0  # the client's LLM may be waiting for a tool


async def speak(client: Client, request: Event) -> None:
    if request.get("text_format", str, "text") != "text":
        raise Refused("invalid_value", "this server reads only plain text; leave text_format out")
    voice = _voice(request, client.engine.runtime.first)
    text = _within_limit(request.get("text", str)) if request.type == "synthesize" else None
    with client.engine.admit(ROUTE):
        await _Speech(client, voice).run(text)


def _voice(request: Event, setup: Setup) -> Voice:
    """The one that is named, or else the first with the language, or else the main one."""
    wanted = Event(request.type, request.get("voice", dict, {}))
    if name := wanted.get("name", str, ""):
        return setup.voice_at(1, check_voice(name, setup.settings))
    language = wanted.get("language", str, "").replace("_", "-").lower()
    return max(
        setup.all_voices,
        key=lambda voice: (
            voice.language.lower() == language,
            without_region(voice.language) == without_region(language),
        ),
    )


class _Speech:
    def __init__(self, client: Client, voice: Voice) -> None:
        self._client, self._rate = client, voice.sample_rate
        self._turn, self._marks = Turn(estimated=True), Marks(anyio.current_time)
        sink, style = StreamSink(self._send, "pcm", self._rate), client.engine.settings
        self._reply = Reply(self._turn, self._marks, voice=voice, sink=sink, style=style, pace=Pace())
        self._first_byte_ms: float | None = None
        self._last_byte_ms: float | None = None

    async def run(self, text: str | None) -> None:
        """Without `text`, it comes in chunks."""
        turn = self._turn
        try:
            await self._say(text)
        finally:
            turn.prompt, turn.first_byte_ms = turn.reply, self._first_byte_ms
            whole = not (turn.interrupted or turn.error)
            self._client.engine.report(turn, ROUTE, self._last_byte_ms if whole else None)
        if turn.error:
            raise Refused("voice_failed", turn.error, status=502)
        if whole:
            if self._first_byte_ms is None:  # Home Assistant cannot make a file of no audio
                await self._send(bytes(2 * round(SILENCE_S * self._rate)))
            await self._client.answer(Event("audio-stop"), *([Event("synthesize-stopped")] if text is None else []))

    async def _say(self, text: str | None) -> None:
        pieces, unread = anyio.create_memory_object_stream[str](math.inf)  # the limit on text bounds it

        async def source() -> AsyncIterator[str]:
            async for piece in unread:
                yield piece

        async def say() -> None:
            await self._reply.run(source, from_llm=False)
            if self._turn.error or self._turn.interrupted:
                tasks.cancel_scope.cancel()

        with ungrouped(), pieces, unread:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(say)
                if text is not None:
                    pieces.send_nowait(text)
                elif not await self._read_chunks(pieces):
                    tasks.cancel_scope.cancel()
                pieces.close()

    async def _read_chunks(self, pieces: MemoryObjectSendStream[str]) -> bool:
        """False if the client left before the end of its text, which is how it cancels."""
        deadline, written = anyio.current_time() + limits.IDLE_S, ""
        may_come = ["synthesize-chunk", "synthesize"]
        while event := await self._client.next_event(NEXT_TEXT_S, deadline):
            if event.type == "synthesize-stop":
                return True
            if event.type not in may_come:
                raise out_of_order(event)
            # The whole text follows its chunks, for servers that cannot stream.
            if (event.type == "synthesize-chunk" or not written) and (text := event.get("text", str)):
                written = _within_limit(written + text)
                pieces.send_nowait(text)
                if event.type == "synthesize":  # more would be said twice, or not at all
                    may_come = []
        return False

    async def _send(self, pcm: bytes) -> None:
        start = [audio_start(self._rate)] if self._first_byte_ms is None else []
        try:
            await self._client.send(*start, *audio_chunks(pcm, self._rate))
        except GONE:
            self._reply.interrupt()
        self._last_byte_ms = rounded(self._marks.ms(anyio.current_time()))
        if start:
            self._first_byte_ms = self._last_byte_ms


def _within_limit(text: str) -> str:
    if len(text) > limits.TEXT_CHARACTERS:
        raise Refused("too_large", f"the text is over {limits.TEXT_CHARACTERS:,} characters; send it in parts")
    return text
