"""Audio in, and its words out once the client says that it has ended. Most of the work is done while it arrives."""

from contextlib import ExitStack

import anyio

from firstword.agent.hearing.detector import Chunk
from firstword.agent.hearing.segments import PROMPT_S, segments, words_of
from firstword.agent.hearing.speech_buffer import SpeechBuffer
from firstword.agent.hearing.transcribers import SAMPLE_RATE, IncrementalTranscriber, Transcriber
from firstword.agent.hearing.transcribers.contract import own_stream
from firstword.agent.server.transcription import ROUTE, blaming_the_transcriber, counted
from firstword.agent.server.wyoming.client import Client, out_of_order
from firstword.agent.session.listener import DRAFT_EVERY_S, LONGEST_SPEECH_S
from firstword.agent.transports import limits
from firstword.agent.transports.names import check_language, check_model
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.net.wyoming import AudioReader, Event


async def transcribe(client: Client, first: Event) -> None:
    engine = client.engine
    with engine.admit(ROUTE), ExitStack() as stack:
        if first.type == "transcribe":
            check_model(first.get("name", str, ""), engine.settings)
            check_language([first.get("language", str, "")], engine.runtime.first.language)
        transcriber = engine.runtime.transcriber
        assert transcriber is not None
        if not isinstance(transcriber, IncrementalTranscriber):
            transcriber = stack.enter_context(own_stream(transcriber))
        with counted(engine, ROUTE):
            text = await _Utterance(client, transcriber).words(first)
    await client.answer(Event("transcript", {"text": text}))


class _Utterance:
    def __init__(self, client: Client, transcriber: Transcriber) -> None:
        self._client, self._transcriber, self._timeout_s = client, transcriber, client.engine.settings.timeout_s
        self._speech, self._audio = SpeechBuffer(transcriber, self._timeout_s), AudioReader(SAMPLE_RATE)
        self._began = anyio.current_time()

    async def words(self, first: Event) -> str:
        self._speech.begin()
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                if self._speech.incremental:
                    tasks.start_soon(self._draft)
                await self._listen(first)
                tasks.cancel_scope.cancel()
        with blaming_the_transcriber():
            if self._is_live:
                return await self._speech.words() if self._speech.seconds else ""
            parts = segments([self._speech.samples])
            return " ".join(filter(None, [await words_of(part, self._transcriber, self._timeout_s) for part in parts]))

    @property
    def _is_live(self) -> bool:
        """A long recording that is sent all at once must not go ahead of those who are speaking now."""
        return self._speech.seconds < anyio.current_time() - self._began + PROMPT_S

    async def _listen(self, first: Event) -> None:
        """`transcribe` and `audio-start` may each be left out, since every chunk states its format."""
        event: Event | None = first
        may_come = ["transcribe", "audio-start"]
        while event and event.type != "audio-stop":
            if event.type == "audio-chunk":
                may_come = []
                self._add(self._audio.read(event))
            elif event.type in may_come:
                may_come = may_come[may_come.index(event.type) + 1 :]
            else:
                raise out_of_order(event)
            event = await self._client.next_event(limits.UNREAD_S, self._began + limits.IDLE_S)
        if event is None:
            raise anyio.EndOfStream
        self._add(self._audio.finish())

    def _add(self, samples: Samples) -> None:
        if (end := self._speech.seconds + len(samples) / SAMPLE_RATE) > LONGEST_SPEECH_S:
            raise Refused("audio_too_long", f"the audio lasts over {LONGEST_SPEECH_S} s; send it in parts")
        self._speech.add(Chunk(samples, end, level=0.0, change=None, voiced=True, by_button=False))

    async def _draft(self) -> None:
        drafted_s = 0.0
        while True:
            await anyio.sleep(DRAFT_EVERY_S)
            if self._speech.seconds > drafted_s and self._is_live:
                drafted_s = self._speech.seconds
                await self._speech.draft()
