"""Speaks with a cut Piper model in windows, so that sound starts after one small one."""

import time
from collections.abc import AsyncIterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import anyio

from firstword.pipeline.contracts import Phrase, Samples, Speech, Word, WordTime
from firstword.pipeline.inference import workers
from firstword.pipeline.text.chunker import shortest_time
from firstword.pipeline.trace import stage
from firstword.tts.diacritics import Restorer
from firstword.tts.level import amplified, trimmed
from firstword.tts.piper.model import STEADY_FRAMES, Model
from firstword.tts.piper.sentence import Sentence
from firstword.tts.piper.symbols import Manner
from firstword.tts.windows import SMALLEST, WindowSizes

MOST_PHONEMES = 600  # the encoder's memory grows with the square of this; only spelled-out text reaches it
PHONEMES_AHEAD = 40
OPENING_S = 0.25  # the least that the first words of a long phrase last, while the rest is encoded
OPENING_AHEAD = 2  # words


class _Urgency(NamedTuple):
    """How the listener stands, in terms that a worker thread can read."""

    dry_at: float
    crowding_s: float
    first: bool

    @classmethod
    def of(cls, speech: Speech) -> "_Urgency":
        dry_at = speech.deadline - anyio.current_time() + time.perf_counter()
        return cls(dry_at, workers.cores().crowding_s, not speech.duration)


class Streaming:
    def __init__(self, model: Model, restorer: Restorer | None) -> None:
        self.model, self._restorer = model, restorer
        self._frame_s = model.hop / model.sample_rate
        self._sizes = WindowSizes(self._frame_s, context=model.crops[0][1])

    def rehearse(self) -> None:
        """First runs are slow. The second shows the voice's speed, which sizes the first window."""
        model = self.model
        if model.steady:
            model.warm_shapes(MOST_PHONEMES)
        latents = model.encode(model.symbols.sample()[:3], Manner()).latents
        for _ in range(2):
            began = time.perf_counter()
            model.vocode(model.flow(latents, SMALLEST, 3 * SMALLEST))
        self._sizes.note(2 * SMALLEST, time.perf_counter() - began)

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, manner: Manner) -> None:
        sentence = Sentence(self.model.hop)
        async for phrase in phrases:
            opening_s = (OPENING_S + 2 * workers.cores().crowding_s) * manner.speed
            for part in [phrase] if self._restorer else _parts(phrase, opening_s):  # diacritics need every word
                sentence = await self._say(part, sentence, speech, manner)
        await speech.play(amplified(sentence.rest(), self.model.gain))

    async def _say(self, phrase: Phrase, sentence: Sentence, speech: Speech, manner: Manner) -> Sentence:
        """Say a phrase, and return the sentence that the next one belongs to."""
        texts = sentence.texts(phrase)
        if self._restorer:
            texts = await self._restorer.restore(texts, speech.deadline)
        # One step up to the first sound, so that nothing slips in between its parts.
        begin = partial(self._begin, phrase, texts, sentence, manner, _Urgency.of(speech))
        if (begun := await workers.run_step(begin, _deadline(speech))) is None:
            half = len(phrase.words) // 2
            sentence = await self._say(Phrase(phrase.words[:half]), sentence, speech, manner)
            return await self._say(Phrase(phrase.words[half:], phrase.final, phrase.ahead), sentence, speech, manner)

        spans, audio = begun
        frame_s = self._frame_s
        began = speech.duration + len(audio) / self.model.sample_rate - sentence.rendered * frame_s
        speech.place([_timed(word, began + start * frame_s, began + end * frame_s) for word, start, end in spans])
        await speech.play(audio)
        while sentence.unrendered:
            render = partial(self._render, sentence, _Urgency.of(speech))
            await speech.play(await workers.run_step(render, _deadline(speech)))
        return Sentence(self.model.hop) if phrase.final else sentence

    def _begin(
        self, phrase: Phrase, texts: list[str], sentence: Sentence, manner: Manner, need: _Urgency
    ) -> tuple[Sequence[tuple[Word, int, int]], Samples] | None:
        """The frames of the phrase's words, and its first window. None if it is too long to encode."""
        with stage("phonemize"):
            sounds = self.model.symbols.sounds(texts)
        played = len(sentence.words) + len(phrase.words)
        sounds[played:] = ["".join(sounds[played:])[:PHONEMES_AHEAD]] if phrase.ahead else []
        if len(phrase.words) > 1 and sum(map(len, sounds)) > MOST_PHONEMES:
            return None
        with stage("acoustic"):
            spans = sentence.join(phrase, self.model.encode(sounds, manner))
        return spans, self._render(sentence, need)

    def _render(self, sentence: Sentence, need: _Urgency) -> Samples:
        model, began = self.model, time.perf_counter()
        lead = sentence.lead if need.first else 0
        frames = self._sizes.next(need.dry_at - began, need.crowding_s) + lead
        start, end = sentence.window(STEADY_FRAMES if model.steady else frames)
        with stage("acoustic"):
            features = model.flow(sentence.latents, start, end)
        with stage("vocoder"):
            audio = amplified(sentence.take(model.vocode(features)), model.gain)
            if lead:
                audio = trimmed(audio, lead * model.hop, sentence.first_phoneme, model.sample_rate)
        self._sizes.note(end - start, time.perf_counter() - began)
        return audio


def _deadline(speech: Speech) -> float:
    """A late start is better than a stall, so a listener who has heard nothing gives way to one who is running dry."""
    return speech.deadline + (0.0 if speech.duration else workers.cores().crowding_s)


def _parts(phrase: Phrase, opening_s: float) -> Iterator[Phrase]:
    """Encoding takes longer with each word, so a long phrase that is waited for starts from its first few."""
    words = phrase.words
    counts = range(1, len(words) - 2 * OPENING_AHEAD) if phrase.hurry else ()
    if count := next((count for count in counts if shortest_time(words[:count]) >= opening_s), 0):
        yield Phrase(words[:count], False, Phrase(words[count:][:OPENING_AHEAD]).text)
    yield Phrase(words[count:], phrase.final, phrase.ahead)


def _timed(word: Word, start: float, end: float) -> WordTime:
    start = max(0.0, start)  # the first word's silence was trimmed
    return WordTime(word, start, max(start, end))
