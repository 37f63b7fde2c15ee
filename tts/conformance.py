"""Checks that any voice should pass. A plug-in's tests can run each of `CHECKS` on an entered voice."""

from collections.abc import AsyncIterator, Sequence

import anyio
import numpy as np

from firstword.pipeline.audio.onset import AUDIBLE
from firstword.pipeline.contracts import Phrase, Samples, Voice, Word, WordTime

__all__ = ["CHECKS", "Collector", "phrase", "speak"]


class Collector:
    """A `Speech` that keeps all that it is given. Its listener is always about to run dry."""

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self.chunks: list[Samples] = []
        self.words: list[WordTime] = []

    @property
    def audio(self) -> Samples:
        return np.concatenate([np.zeros(0, np.float32), *self.chunks])

    @property
    def duration(self) -> float:
        return sum(map(len, self.chunks)) / self.sample_rate

    @property
    def deadline(self) -> float:
        return anyio.current_time()

    async def play(self, samples: Samples) -> None:
        self.chunks.append(samples)
        await anyio.lowlevel.checkpoint()

    def place(self, words: Sequence[WordTime]) -> None:
        self.words += words


def phrase(text: str, *, final: bool = True, ahead: str = "") -> Phrase:
    return Phrase(tuple(Word(word, 0, 0) for word in text.split()), final, ahead)


async def speak(voice: Voice, phrases: Sequence[Phrase], into: Collector | None = None) -> Collector:
    async def stream() -> AsyncIterator[Phrase]:
        for each in phrases:
            yield each

    collector = into or Collector(voice.sample_rate)
    await voice.speak(stream(), collector)
    return collector


async def says_nothing_when_given_nothing(voice: Voice) -> None:
    assert not (await speak(voice, [])).duration


async def gives_audible_mono_samples(voice: Voice) -> None:
    audio = (await speak(voice, [phrase("The ferry leaves at noon.")])).audio
    assert audio.dtype == np.float32 and audio.ndim == 1
    assert audio.std() > AUDIBLE and np.abs(audio).max() <= 1


async def places_every_word_once_in_order_inside_its_audio(voice: Voice) -> None:
    phrases = [phrase("If it is dry, we can walk.")]
    if voice.accepts != "sentences":
        phrases = [phrase("If it is dry,", final=False, ahead="we"), phrase("we can walk.")]
    phrases.append(phrase("Bring a hat."))
    speech = await speak(voice, phrases)
    assert [time.word for time in speech.words] == [word for each in phrases for word in each.words]
    edges = [0.0, *(edge for time in speech.words for edge in (time.start, time.end)), speech.duration]
    assert np.diff(edges).min() > -1e-6


async def leaves_nothing_behind_after_an_interruption(voice: Voice) -> None:
    class Impatient(Collector):
        async def play(self, samples: Samples) -> None:
            scope.cancel()
            await super().play(samples)

    with anyio.CancelScope() as scope:
        await speak(voice, [phrase("This sentence goes on for a good while longer.")] * 3, Impatient(voice.sample_rate))
    assert scope.cancelled_caught
    speech = await speak(voice, [phrase("Yes.")])
    assert [time.word.text for time in speech.words] == ["Yes."]
    assert 0 < speech.duration < 2


async def keeps_listeners_apart_when_it_speaks_to_several_at_once(voice: Voice) -> None:
    scripts = [[phrase("No.")], [phrase("The night train to the coast is late again."), phrase("We are sorry.")]] * 2
    listeners = [Collector(voice.sample_rate) for _ in scripts]
    async with anyio.create_task_group() as tasks:
        for script, listener in zip(scripts, listeners, strict=True):
            tasks.start_soon(speak, voice, script, listener)
    for script, listener in zip(scripts, listeners, strict=True):
        assert [time.word for time in listener.words] == [word for each in script for word in each.words]
        assert listener.words[-1].end < listener.duration + 1e-6
    short, long = ([listener.duration for listener in listeners[start::2]] for start in (0, 1))
    assert 0 < min(short) <= max(short) < min(long) / 2


CHECKS = (
    says_nothing_when_given_nothing,
    gives_audible_mono_samples,
    places_every_word_once_in_order_inside_its_audio,
    leaves_nothing_behind_after_an_interruption,
    keeps_listeners_apart_when_it_speaks_to_several_at_once,
)
