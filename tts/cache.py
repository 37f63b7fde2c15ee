"""Keeps the audio of whole sentences, for what is said again and again."""

from collections import OrderedDict
from collections.abc import AsyncIterable, AsyncIterator, Hashable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Self

import anyio
import numpy as np

from firstword.pipeline.contracts import ChangesSpeed, Phrase, Samples, Speech, Voice, Warms, WordTime
from firstword.pipeline.errors import contained
from firstword.pipeline.trace import stage

BYTES_A_WORD = 400  # its key, its times, and its share of the entry
IN_HAND_S = 1.0  # with this much left to hear, a voice can be started afresh without a stall


class Entry(NamedTuple):
    audio: Samples
    times: list[tuple[float, float]]

    @property
    def size(self) -> int:
        return self.audio.nbytes + BYTES_A_WORD * len(self.times)


class Store:
    """Forgets what was used longest ago."""

    def __init__(self, megabytes: float) -> None:
        self.size, self._most = 0, megabytes * 1e6
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()

    def get(self, key: Hashable) -> Entry | None:
        if key in self._entries:
            self._entries.move_to_end(key)
        return self._entries.get(key)

    def add(self, key: Hashable, entry: Entry) -> None:
        if key not in self._entries and entry.size <= self._most:
            self._entries[key] = entry
            self.size += entry.size
            while self.size > self._most:
                self.size -= self._entries.popitem(last=False)[1].size


class CachedVoice:
    """Only a sentence that comes as one phrase is stored or looked up. An open one goes to the voice untouched."""

    def __init__(self, voice: Voice, store: Store, name: Hashable = "") -> None:
        self.voice, self._store, self._name = voice, store, name
        if isinstance(voice, Warms):
            self.warm = voice.warm
        if isinstance(voice, ChangesSpeed):
            self.at_speed = lambda speed: CachedVoice(voice.at_speed(speed), store, (name, speed))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.voice, name)

    async def __aenter__(self) -> Self:
        if isinstance(self.voice, AbstractAsyncContextManager):
            with contained():
                await self.voice.__aenter__()
        return self

    async def __aexit__(self, *error: Any) -> None:
        if isinstance(self.voice, AbstractAsyncContextManager):
            await self.voice.__aexit__(*error)

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        caching = _CachingSpeech(aiter(phrases), speech, self._store, self._name)
        while True:
            with contained():
                await self.voice.speak(caching, caching)
            if not await caching.finish():
                return


class _CachingSpeech:
    """Stands between one reply and the voice. Only the end of a call to `speak` shows that all its audio has come,
    so it ends the voice's phrases before a sentence that is played from the store, and around one that is recorded.
    """

    def __init__(self, phrases: AsyncIterator[Phrase], speech: Speech, store: Store, name: Hashable) -> None:
        self._phrases, self._speech, self._store, self._name = phrases, speech, store, name
        self._next: Phrase | None = None
        self._in_sentence = self._started = self._stopped = False
        self._recording: tuple[Hashable, Phrase, float] | None = None
        self._audio: list[Samples] = []
        self._times: list[WordTime] = []

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Phrase:
        phrase = None if self._recording or self._stopped else await self._peek()
        if phrase and phrase.final and not self._in_sentence:
            in_hand = self._speech.deadline - anyio.current_time() > IN_HAND_S
            if self._store.get(key := self._key(phrase)) or (self._started and in_hand):
                phrase = None
            elif not self._started:
                self._recording = (key, phrase, self.duration)
        if phrase is None:
            self._stopped = True
            raise StopAsyncIteration
        self._next, self._started, self._in_sentence = None, True, not phrase.final
        return phrase

    async def finish(self) -> bool:
        """The voice has returned. Store what it said, play what is stored, and say whether it is needed again."""
        if not self._stopped:
            return False
        if self._recording:
            key, said, began = self._recording
            if self._audio and [time.word for time in self._times] == list(said.words):
                times = [(time.start - began, time.end - began) for time in self._times]
                self._store.add(key, Entry(np.concatenate(self._audio, dtype=np.float32), times))
        self._recording, self._audio, self._times = None, [], []
        self._started = self._stopped = False
        while (phrase := await self._peek()) and phrase.final and (entry := self._store.get(self._key(phrase))):
            with stage("cache"):
                self._next, now = None, self.duration
                words = zip(phrase.words, entry.times, strict=True)
                self._speech.place([WordTime(word, now + start, now + end) for word, (start, end) in words])
            await self._speech.play(entry.audio)
        return phrase is not None

    async def _peek(self) -> Phrase | None:
        self._next = self._next or await anext(self._phrases, None)
        return self._next

    def _key(self, phrase: Phrase) -> Hashable:
        # Voices trim the silence before a reply's first word, and keep it between sentences.
        opens_reply = not (self._started or self.duration)
        return self._name, opens_reply, tuple((word.text, word.boundary) for word in phrase.words)

    @property
    def duration(self) -> float:
        return self._speech.duration

    @property
    def deadline(self) -> float:
        return self._speech.deadline

    def place(self, words: Sequence[WordTime]) -> None:
        if self._recording:
            self._times += words
        self._speech.place(words)

    async def play(self, samples: Samples) -> None:
        if self._recording:
            self._audio.append(np.array(samples))  # the voice may use its buffer again
        await self._speech.play(samples)
