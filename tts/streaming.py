"""Speaks with a model that renders in windows, so that sound starts after the first words and one small window."""

import time
from collections.abc import AsyncIterable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import anyio

from firstword.pipeline.contracts import Drafts, Phrase, Samples, Speech, Word, WordTime
from firstword.pipeline.inference import workers
from firstword.pipeline.text.chunker import shortest_time
from firstword.pipeline.trace import stage
from firstword.tts.diacritics import Restorer
from firstword.tts.level import amplified, trimmed
from firstword.tts.phonemes import MARKS
from firstword.tts.prebuffer import Prebuffer
from firstword.tts.sentence import Sentence
from firstword.tts.windowed import STEADY_FRAMES, Manner, WindowedModel
from firstword.tts.windows import SMALLEST, WindowSizes

PHONEMES_AHEAD = 40
# What is taken to follow a guessed first word. It opens with a stop: after a hiss, "the" was heard as "this".
ANY_WORD = "10"
OPENING_S = 0.25  # the least that the first words of a long phrase last, while the rest is encoded
WORDS_AHEAD = 2  # of a part that is split off a phrase
QUICK_ENCODING_S = 0.15  # a phrase that takes no longer is not split to be in time
USUAL_SENTENCE = 80  # characters
ENCODING_OVERHEAD = 20  # an encoding costs as much as its own characters and this many more


class _Urgency(NamedTuple):
    """How the listener stands, in terms that a worker thread can read."""

    dry_at: float
    crowding_s: float
    first: bool

    @classmethod
    def of(cls, speech: Speech) -> "_Urgency":
        dry_at = speech.deadline - anyio.current_time() + time.perf_counter()
        return cls(dry_at, workers.cores().crowding_s, not speech.duration)


class _Guess(NamedTuple):
    sounds: str
    sentence: Sentence
    audio: Samples


class Streaming:
    """`opening_s` is for a model whose encoder is slow: the least speech with which it starts a sentence.

    Such a model also splits a later phrase if it could not encode all of it in time.
    """

    def __init__(
        self, model: WindowedModel, restorer: Restorer | None, on_slow: Callable[[], None], opening_s: float = 0.0
    ) -> None:
        self.model, self._restorer, self._on_slow = model, restorer, on_slow
        self._opening_s, self._slow_encoder = max(opening_s, OPENING_S), opening_s > 0
        self._frame_s = model.hop / model.sample_rate
        self._sizes = WindowSizes(self._frame_s, model.overhead)
        self._character_s = 0.0  # how long each takes to encode

    @property
    def response_s(self) -> float:
        """How long a usual sentence may take to give its first audio."""
        return self._encoding_s(USUAL_SENTENCE) + self._sizes.slow_step_s

    def rehearse(self) -> None:
        """First runs are slow. The second shows the voice's speed, which sizes the first window."""
        model, sounds = self.model, self.model.sample()[:3]
        for _ in range(2):
            began = time.perf_counter()
            latents = model.encode(sounds, Manner()).latents
            encoded = time.perf_counter()
            model.vocode(model.flow(latents, SMALLEST, 3 * SMALLEST))
        self._sizes.note(2 * SMALLEST, time.perf_counter() - encoded)
        self._note_encoding(sounds, encoded - began)

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, manner: Manner) -> None:
        sentence = Sentence(self.model)
        buffer = Prebuffer(speech, self.model.sample_rate, self._sizes, self._on_slow)
        guess = await self._guess(speech, manner)
        async for phrase in phrases:
            is_right = False
            if guess:
                is_right = await workers.run_step(partial(self._begins, phrase, guess.sounds), speech.deadline)
            if guess and is_right:
                sentence = guess.sentence
                await buffer.play(guess.audio)
            guess = None
            while count := self._opening(phrase, sentence, buffer, manner):
                ahead = Phrase(phrase.words[count:][:WORDS_AHEAD]).text
                sentence = await self._say(Phrase(phrase.words[:count], False, ahead), sentence, buffer, manner)
                phrase = replace(phrase, words=phrase.words[count:], hurry=False)
            sentence = await self._say(phrase, sentence, buffer, manner)
        await buffer.end_phrase(amplified(sentence.rest(), self.model.gain), final=True)

    async def _guess(self, speech: Speech, manner: Manner) -> _Guess | None:
        """Render the start of the first word while the LLM has yet to show that the word is whole."""
        # That start has to last while the real words are encoded and rendered.
        is_quick = self._sizes.slow_step_s + self._encoding_s(len(ANY_WORD)) < SMALLEST * self._frame_s
        if self._restorer or not is_quick or not isinstance(speech, Drafts) or not (word := await speech.draft()):
            return None

        def render(urgency: _Urgency) -> _Guess | None:
            sentence, sounds = Sentence(self.model), self.model.sounds([word, ANY_WORD])
            with stage("acoustic"):
                encoding = self.model.encode(sounds, manner, final=False)
            if not sentence.guess(encoding, SMALLEST):
                return None
            # All of it, since the join cross-fades over the frame that only the last window keeps back.
            audio = self._render(sentence, urgency, least=sentence.unrendered)
            return None if sentence.unrendered else _Guess(_bare(sounds[0]), sentence, audio)

        return await workers.run_step(partial(render, _Urgency.of(speech)), speech.deadline)

    def _begins(self, phrase: Phrase, sounds: str) -> bool:
        return _bare(self.model.sounds(Sentence(self.model).texts(phrase)[: 1 + WORDS_AHEAD])[0]) == sounds

    def _opening(self, phrase: Phrase, sentence: Sentence, speech: Speech, manner: Manner) -> int:
        """How many of the phrase's words to say first, if not all. Encoding takes longer with each word."""
        if self._restorer:  # diacritics need every word
            return 0
        words, known = phrase.words, len(Phrase(tuple(sentence.words)).text)
        spare_s = speech.deadline - anyio.current_time() - self._sizes.slow_step_s
        encoding_s = self._encoding_s(known + len(phrase.text))
        if not phrase.hurry and (not self._slow_encoder or encoding_s <= max(spare_s, QUICK_ENCODING_S)):
            return 0
        least_s = (self._opening_s + 2 * workers.cores().crowding_s) * manner.speed
        counts = [count for count in range(1, len(words) - 2 * WORDS_AHEAD) if shortest_time(words[:count]) >= least_s]
        if phrase.hurry or not counts:
            return counts[0] if counts else 0
        # Each part encodes the sentence from its start, so it has to add at least as much as there was.
        sizes = {count: len(Phrase(words[: count + WORDS_AHEAD]).text) for count in counts}
        counts = [count for count in counts if sizes[count] >= known]
        in_time = [count for count in counts if self._encoding_s(known + sizes[count]) <= spare_s]
        return in_time[-1] if in_time else counts[0] if counts else 0

    async def _say(self, phrase: Phrase, sentence: Sentence, buffer: Prebuffer, manner: Manner) -> Sentence:
        """Say a phrase, and return the sentence that the next one belongs to."""
        texts = sentence.texts(phrase)
        if self._restorer:
            texts = await self._restorer.restore(texts, buffer.deadline)
        # One step up to the first sound, so that nothing slips in between its parts.
        begin = partial(self._begin, phrase, texts, sentence, manner, _Urgency.of(buffer))
        if (begun := await workers.run_step(begin, _deadline(buffer))) is None:
            if half := len(phrase.words) // 2:
                sentence = await self._say(Phrase(phrase.words[:half]), sentence, buffer, manner)
                return await self._say(replace(phrase, words=phrase.words[half:]), sentence, buffer, manner)
            await buffer.end_phrase(amplified(sentence.rest(), self.model.gain), final=True)
            return await self._say(phrase, Sentence(self.model), buffer, manner)

        spans, audio = begun
        frame_s = self._frame_s
        began = buffer.duration + len(audio) / self.model.sample_rate - sentence.rendered * frame_s
        buffer.place([_timed(word, began + start * frame_s, began + end * frame_s) for word, start, end in spans])
        while sentence.unrendered:
            await buffer.play(audio)
            audio = await workers.run_step(partial(self._render, sentence, _Urgency.of(buffer)), _deadline(buffer))
        # The next part is made short enough to be in time, so it costs about as much as this one did.
        await buffer.end_phrase(audio, final=phrase.final, encoding_s=self._encoding_s(sum(map(len, texts))))
        return Sentence(self.model) if phrase.final else sentence

    def _begin(
        self, phrase: Phrase, texts: list[str], sentence: Sentence, manner: Manner, urgency: _Urgency
    ) -> tuple[Sequence[tuple[Word, int, int]], Samples] | None:
        """The frames of the phrase's words, and its first window. None if it is too long to encode."""
        with stage("phonemize"):
            sounds = self.model.sounds(texts)
        played = len(sentence.words) + len(phrase.words)
        sounds[played:] = ["".join(sounds[played:])[:PHONEMES_AHEAD]] if phrase.ahead else []
        if played > 1 and sum(map(len, sounds)) > self.model.most_phonemes:
            return None
        with stage("acoustic"):
            began = time.perf_counter()
            encoding = self.model.encode(sounds, manner, final=not phrase.ahead)
            self._note_encoding(sounds, time.perf_counter() - began)
            spans = sentence.join(phrase, encoding)
        return spans, self._render(sentence, urgency)

    def _render(self, sentence: Sentence, urgency: _Urgency, least: int = 0) -> Samples:
        model, began = self.model, time.perf_counter()
        lead = sentence.lead if urgency.first else 0
        frames = max(least, self._sizes.next(urgency.dry_at - began, urgency.crowding_s) + lead)
        start, end = sentence.window(STEADY_FRAMES if model.steady else frames)
        with stage("acoustic"):
            features = model.flow(sentence.latents, start, end)
        with stage("vocoder"):
            audio = amplified(sentence.take(model.vocode(features)), model.gain)
            if lead:
                audio = trimmed(audio, lead * model.hop, sentence.first_phoneme, model.sample_rate)
        self._sizes.note(end - start, time.perf_counter() - began)
        return audio

    def _encoding_s(self, characters: int) -> float:
        return self._character_s * (characters + ENCODING_OVERHEAD)

    def _note_encoding(self, sounds: Sequence[str], seconds: float) -> None:
        each_s = seconds / (sum(map(len, sounds)) + ENCODING_OVERHEAD)
        self._character_s = (each_s + (self._character_s or each_s)) / 2


def _bare(sounds: str) -> str:
    return sounds.rstrip(f"{MARKS} ")


def _deadline(speech: Speech) -> float:
    """A late start is better than a stall, so a listener who has heard nothing gives way to one who is running dry."""
    return speech.deadline + (0.0 if speech.duration else workers.cores().crowding_s)


def _timed(word: Word, start: float, end: float) -> WordTime:
    start = max(0.0, start)  # the first word's silence was trimmed
    return WordTime(word, start, max(start, end))
