"""Piper, rendered in windows, so that sound starts after one small one."""

import json
import time
from collections.abc import AsyncIterable
from functools import partial
from typing import Self

import anyio
from anyio import to_thread

from firstword.pipeline.contracts import Accepts, Phrase, Samples, Speech, Word, WordTime
from firstword.pipeline.inference import workers
from firstword.pipeline.inference.cache import damaged
from firstword.pipeline.trace import stage
from firstword.tts.level import amplified, trimmed
from firstword.tts.phonemes import phonemize
from firstword.tts.piper import files
from firstword.tts.piper.model import Model
from firstword.tts.piper.sentence import Sentence

SMALLEST_WINDOW = 6  # frames, of about 12 ms each
LARGEST_WINDOW = 128  # keeps every step short enough to interrupt
HEADROOM = 4  # a window plays for this many times as long as the next one takes
MOST_PHONEMES = 600  # the encoder's memory grows with the square of this; only spelled-out text reaches it
PHONEMES_AHEAD = 40


class PiperVoice:
    """A Piper voice, by its name on the hub or the path of its .onnx file.

    With `noise` off, the same phrases always give the same audio.
    """

    accepts: Accepts = "open_sentences"
    longest_phrase = 300

    def __init__(self, name: str = "en_US-ljspeech-medium", *, speed: float = 1.0, noise: bool = True) -> None:
        self.name = name
        self._noise = noise
        self._frame_s = 0.001  # what one frame costs to render: a guess, until it is measured

    @property
    def sample_rate(self) -> int:
        return self._model.sample_rate

    @property
    def language(self) -> str:
        return self._model.language

    @property
    def is_cached(self) -> bool:
        return files.cache_entry(self.name).is_dir()

    async def __aenter__(self) -> Self:
        self._model = await workers.load(self._load)
        return self

    async def __aexit__(self, *_: object) -> None:
        del self._model

    def _load(self) -> Model:
        folder = files.prepared(self.name)
        try:
            return Model(folder, json.loads((folder / "voice.json").read_text()), noise=self._noise)
        except (OSError, ValueError, KeyError) as error:
            raise damaged(folder, error) from error

    async def warm(self) -> None:
        await workers.run_step(self._rehearse, anyio.current_time())

    def _rehearse(self) -> None:
        """First runs are slow. The second shows the voice's speed, which sizes the first window."""
        model = self._model
        latents = model.encode(phonemize(["1", "2", "3"], model.language)).latents
        for _ in range(2):
            began = time.perf_counter()
            features, _ = model.flow(latents, 0, 2 * SMALLEST_WINDOW)
            model.vocode(features)
        self._frame_s = (time.perf_counter() - began) / features.shape[-1]

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        sentence = Sentence(self._model.hop)
        async for phrase in phrases:
            sentence = await self._say(phrase, sentence, speech)
        await speech.play(amplified(sentence.rest(), self._model.gain))

    async def _say(self, phrase: Phrase, sentence: Sentence, speech: Speech) -> Sentence:
        """Say a phrase, and return the sentence that the next one belongs to."""
        # One claim for every step up to the first sound, so that the LLM cannot slip in between them.
        async with workers.cores().claim(speech.deadline):
            with stage("phonemize"):
                sounds = await to_thread.run_sync(phonemize, sentence.texts(phrase), self.language)
            played = len(sentence.words) + len(phrase.words)
            sounds[played:] = ["".join(sounds[played:])[:PHONEMES_AHEAD]] if phrase.ahead else []
            if fits := len(phrase.words) == 1 or sum(map(len, sounds)) <= MOST_PHONEMES:
                with stage("acoustic"):
                    spans = sentence.join(phrase, await to_thread.run_sync(self._model.encode, sounds))
                audio = await self._render(sentence, speech)
        if not fits:
            half = len(phrase.words) // 2
            sentence = await self._say(Phrase(phrase.words[:half]), sentence, speech)
            return await self._say(Phrase(phrase.words[half:], phrase.final, phrase.ahead), sentence, speech)

        frame_s = self._model.hop / self.sample_rate
        began = speech.duration + len(audio) / self.sample_rate - sentence.rendered * frame_s
        speech.place([_timed(word, began + start * frame_s, began + end * frame_s) for word, start, end in spans])
        await speech.play(audio)
        while sentence.unrendered:
            async with workers.cores().claim(speech.deadline):
                audio = await self._render(sentence, speech)
            await speech.play(audio)
        return Sentence(self._model.hop) if phrase.final else sentence

    def _window(self, time_left: float) -> int:
        """As many frames as can be rendered in half of the time left, and at least enough to cover the next window."""
        context = 2 * self._model.vocoder_reach
        speed = self._model.hop / self.sample_rate / self._frame_s  # against real time
        affordable = time_left / 2 / self._frame_s - context
        lasting = HEADROOM * context / max(speed - HEADROOM, HEADROOM / 2)
        return int(min(max(affordable, lasting, SMALLEST_WINDOW), LARGEST_WINDOW))

    async def _render(self, sentence: Sentence, speech: Speech) -> Samples:
        model, began = self._model, anyio.current_time()
        opening = 0 if speech.duration else sentence.lead
        start, end = sentence.window(self._window(speech.deadline - began) + opening)
        with stage("acoustic"):
            features, offset = await to_thread.run_sync(partial(model.flow, sentence.latents, start, end))
        with stage("vocoder"):
            audio = await to_thread.run_sync(model.vocode, features)
            audio = amplified(sentence.take(audio[offset * model.hop :][: (end - start) * model.hop]), model.gain)
            if opening:
                audio = trimmed(audio, opening * model.hop, sentence.first_phoneme, self.sample_rate)
        self._frame_s = (self._frame_s + (anyio.current_time() - began) / features.shape[-1]) / 2
        return audio


def _timed(word: Word, start: float, end: float) -> WordTime:
    start = max(0.0, start)  # the first word's silence was trimmed
    return WordTime(word, start, max(start, end))
