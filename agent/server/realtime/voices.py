"""The voice as one response uses it."""

from collections.abc import AsyncIterable, Callable, Sequence
from typing import Any

from firstword.pipeline.contracts import Phrase, Speech, Voice, WordTime
from firstword.pipeline.delivery import Delivery


class Overheard:
    """A voice whose word times also go to `on_words`. With `mute` it says nothing, for a reply in text alone."""

    def __init__(self, voice: Voice, on_words: Callable[[Sequence[WordTime]], None], *, mute: bool) -> None:
        self.sample_rate, self.language = voice.sample_rate, voice.language
        self.accepts, self.longest_phrase = voice.accepts, voice.longest_phrase
        self.delivery: Delivery | None = None
        self._voice, self._on_words, self._mute = voice, on_words, mute

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        if self._mute:
            async for _ in phrases:
                pass
        else:
            self.delivery = speech if isinstance(speech, Delivery) else None
            await self._voice.speak(phrases, _Tapped(speech, self._on_words))


class _Tapped:
    def __init__(self, speech: Speech, on_words: Callable[[Sequence[WordTime]], None]) -> None:
        self._speech, self._on_words = speech, on_words

    def __getattr__(self, name: str) -> Any:
        return getattr(self._speech, name)

    def place(self, words: Sequence[WordTime]) -> None:
        self._speech.place(words)
        self._on_words(words)
