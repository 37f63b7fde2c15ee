"""A chain of voices: when one fails or falls behind, the next goes on from the first word that was not said."""

import copy
import math
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Self

import anyio

from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.chain import Chain, Link
from firstword.pipeline.contracts import Accepts, ChangesSpeed, Phrase, Speech, Voice, Warms, Word
from firstword.pipeline.errors import FirstwordError, contained, describe
from firstword.pipeline.streams import closing
from firstword.pipeline.voice_stage import require_voice
from firstword.tts.cache import CachedVoice
from firstword.tts.conformance import Collector
from firstword.tts.watched_speech import PendingWords, WatchedSpeech

TRIAL = Phrase((Word("1.", 0, 0, "sentence"),))  # a digit can be said in any language


class FallbackVoice(Chain[Voice]):
    """Its sample rate and language are those of the first voice that opens. `last_resort` is opened after the rest."""

    kind = "voice"
    sample_rate: int
    language = "en"

    def __init__(
        self, links: Sequence[Link[Voice]], *, deadline_s: float, timeout_s: float, speed: float = 1.0
    ) -> None:
        super().__init__(links, deadline_s=deadline_s, timeout_s=timeout_s)
        self.last_resort: Link[Voice] | None = None
        self._own_speed = self._speed = speed

    @property
    def accepts(self) -> Accepts:
        return self.first.accepts

    @property
    def longest_phrase(self) -> int:
        return self.first.longest_phrase

    @property
    def opening_s(self) -> float:
        return float(getattr(self.first, "opening_s", 0.0))

    def at_speed(self, speed: float, /) -> Self:
        if isinstance(first := self.first, ChangesSpeed):
            with contained():
                first.at_speed(speed)  # it may refuse
        other = copy.copy(self)
        other._speed = speed
        return other

    async def warm(self) -> None:
        """The first voice also says a word if it holds a model or a connection, so that no turn finds it dead."""
        for link, has_deadline in self._in_turn():
            if isinstance(link.backend, Warms):
                try:
                    with contained():
                        await link.backend.warm()
                except Exception as error:  # a plug-in may raise anything
                    self._failed(link, describe(error))
            is_first = has_deadline and link.ready and link.backend is self.first
            may_be_dead = is_first and isinstance(_uncached(link.backend), AbstractAsyncContextManager)
            if may_be_dead and (problem := await self._problem_with(link)):
                self._failed(link, problem)

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        pending, problem = PendingWords(aiter(phrases)), ""
        for link, has_deadline in self._in_turn():
            voice = link.backend
            if self._speed != self._own_speed and isinstance(voice, ChangesSpeed):
                with suppress(Exception), contained():  # a stand-in at its own speed is better than none
                    voice = voice.at_speed(self._speed)
            limits = (self._deadline_s, self._share_s) if has_deadline else (math.inf, math.inf)
            watched = WatchedSpeech(voice, pending, speech, self.sample_rate, *limits)
            try:
                if await watched.run():
                    return self._worked(link)
                problem = watched.too_slow or self._silence(anyio.current_time() - watched.owing_since)
            except Exception as error:  # a plug-in may raise anything
                if watched.listener_error:
                    raise watched.listener_error from None
                problem = describe(error)
            self._failed(link, problem, watched.owing_since)
            await watched.hand_back(self._speed)
            if pending.finished:
                return None
        raise FirstwordError(problem)

    async def _open(self) -> None:
        await super()._open()
        self._follow_first()
        if self.last_resort and self.last_resort not in self.links:
            self.links.append(self.last_resort)
            await self._tasks.start(self._hold, self.last_resort)
            self._follow_first()
        Resampler(1, 1)  # its library loads now, and not while a listener waits

    def _follow_first(self) -> None:
        if any(link.is_open for link in self.links):
            self.sample_rate, self.language = self.first.sample_rate, self.first.language

    def _admit(self, backend: Voice) -> None:
        require_voice(backend)

    def _trial_s(self, backend: Voice) -> float:
        return self._deadline_s + float(getattr(backend, "rendering_s", 0.0))

    async def _try_out(self, backend: Voice) -> None:
        await try_out(_uncached(backend))


async def try_out(voice: Voice) -> None:
    """Have it say one word to nobody."""

    async def phrases() -> AsyncIterator[Phrase]:
        yield TRIAL

    speech = Collector(voice.sample_rate)
    async with closing(phrases()) as trial:
        with contained():
            await voice.speak(trial, speech)
    if not speech.duration:
        raise FirstwordError("the voice gave no audio; check its name and language")


def _uncached(voice: Voice) -> Voice:
    return voice.voice if isinstance(voice, CachedVoice) else voice
