"""One phrase on its way back from a vendor. A connection fills it, and `play` empties it into the reply."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
import numpy as np

from firstword.pipeline.audio.wav import BadAudio
from firstword.pipeline.contracts import Phrase, Samples, Speech, WordTime
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace import stage
from firstword.tts.cloud.decoder import Decoder
from firstword.tts.cloud.vendors import SAMPLE_RATE, VoiceService
from firstword.tts.cloud.word_times import WordTimes
from firstword.tts.timing import CHARACTERS_A_SECOND, SLOW_CHARACTERS_A_SECOND

SILENT = 0.001  # -60 dBFS: far below the quietest consonant, so trimming up to here clips nothing
LONGEST_S = 10.0  # and a second for each character; past that it is not saying the phrase
MARGIN = 1.5  # the next first byte may take this many times as long as the last


class Synthesis:
    def __init__(self, service: VoiceService, phrase: Phrase, speed: float) -> None:
        self.phrase, self.speed = phrase, speed
        self.decoder = Decoder()
        self.times = WordTimes(phrase.words)
        """In seconds of this phrase's audio."""
        self.received = 0
        """Bytes of audio."""
        self.sent = anyio.Event()
        self.fetched = anyio.Event()
        self.played = anyio.Event()
        self.patience = anyio.CancelScope()
        """Runs out when the vendor has sent no audio for too long."""
        self._service = service
        self._first_byte, self._last_byte = anyio.Event(), anyio.Event()
        self._asked_at = anyio.current_time()
        self._first_byte_s = 0.0
        self._pieces: deque[Samples] = deque()
        self._samples = 0
        self._fault: FirstwordError | None = None
        self._changed = anyio.Event()
        self._begun = anyio.Event()

    @contextmanager
    def fetching(self) -> Iterator[None]:
        """A failure inside is kept for `play`, so that the audio before it is still heard."""
        try:
            yield
            self._decode(b"", last=True)
        except FirstwordError as fault:
            self._fault = fault
        finally:
            self.fetched.set()
            self._changed.set()

    async def time(self, round_trip_s: float) -> None:
        """Two spans that meet at the first byte. Of the wait for that, one round trip is the network's."""
        with stage("tts"):
            await self.sent.wait()
            with stage("network"), anyio.move_on_after(round_trip_s):
                await self._first_byte.wait()
            await self._first_byte.wait()
        with stage("tts"):
            await self._last_byte.wait()

    def end(self) -> None:
        for event in (self.sent, self._first_byte, self._last_byte):
            event.set()

    def add_audio(self, piece: bytes) -> None:
        if not piece:
            return
        if not self.received:
            self._first_byte_s = anyio.current_time() - self._asked_at
            self._first_byte.set()
        self.received += len(piece)
        self.patience.deadline = anyio.current_time() + self._service.vendor.patience_s
        self._decode(piece)

    async def play(self, speech: Speech) -> None:
        began, taken = speech.duration, 0
        zero = began  # where the vendor's clock starts in the reply

        def place(times: list[WordTime]) -> None:
            if times:
                speech.place([WordTime(t.word, max(began, zero + t.start), max(began, zero + t.end)) for t in times])

        try:
            while (samples := await self._next()) is not None:
                taken += len(samples)
                if not speech.duration:
                    loud = np.flatnonzero(np.abs(samples) > SILENT)
                    samples = samples[loud[0] if len(loud) else len(samples) :]
                    zero = (len(samples) - taken) / SAMPLE_RATE
                if len(samples):
                    place(self.times.until(taken / SAMPLE_RATE))
                    self._begun.set()
                    await speech.play(samples)
            if not self._begun.is_set():
                raise self._service.failure("sent no sound for a phrase", "check that the voice speaks this language")
        except BaseException as error:
            pace = SLOW_CHARACTERS_A_SECOND if isinstance(error, Exception) else CHARACTERS_A_SECOND
            if self._begun.is_set():
                place(self.times.cut_off(taken / SAMPLE_RATE, pace * self.speed))
            raise
        place(self.times.rest(taken / SAMPLE_RATE))
        self.played.set()

    async def until_next_is_due(self, speech: Speech) -> None:
        """Waits for the end of this phrase, unless the listener would run dry before the next one's first byte."""
        await self._begun.wait()
        while not self.played.is_set():
            spare = speech.deadline - anyio.current_time() - MARGIN * self._first_byte_s
            if spare <= 0 and not self.fetched.is_set():
                return
            with anyio.move_on_after(spare if spare > 0 else math.inf):
                await self.played.wait()

    async def _next(self) -> Samples | None:
        while not self._pieces:
            if self._fault:
                raise self._fault
            if self.fetched.is_set():
                await anyio.lowlevel.checkpoint()  # a fetch that was cancelled is not a whole phrase
                return None
            self._changed = anyio.Event()
            await self._changed.wait()
        return self._pieces.popleft()

    def _decode(self, piece: bytes, *, last: bool = False) -> None:
        try:
            samples = self.decoder.decode(piece, last=last)
        except BadAudio as error:
            raise self.wrong_format(str(error)) from None
        self._samples += len(samples)
        if self._samples / SAMPLE_RATE * self.speed > LONGEST_S + len(self.phrase.text):
            raise self._service.failure("sent far more audio than the text can fill", "choose another voice")
        if len(samples):
            self._pieces.append(samples)
            self._changed.set()

    def wrong_format(self, what: str) -> FirstwordError:
        return self._service.failure(f"sent {what} where PCM was asked for", "use a server that can send PCM or WAV")
