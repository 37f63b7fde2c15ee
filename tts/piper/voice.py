"""A Piper voice: loads its model, and speaks in windows if its graph could be cut."""

import json
from collections.abc import AsyncIterable, AsyncIterator
from functools import partial
from typing import Self

import anyio

from firstword.pipeline.contracts import Accepts, Phrase, Samples, Speech
from firstword.pipeline.inference import workers
from firstword.pipeline.inference.cache import damaged
from firstword.pipeline.logs import get_logger
from firstword.tts.diacritics import restorer_for
from firstword.tts.function import FunctionVoice
from firstword.tts.level import amplified, trimmed
from firstword.tts.local import LocalVoice
from firstword.tts.piper import files
from firstword.tts.piper.model import MOST_PHONEMES, Model
from firstword.tts.piper.whole import WholeModel
from firstword.tts.streaming import Streaming
from firstword.tts.windowed import Manner

logger = get_logger(__name__)

LONGEST_LEAD_S = 0.1


class PiperVoice(LocalVoice):
    """By its name on the hub or the path of its .onnx file, then `#` and a speaker's name or number if it has several.

    With `noise` off, the same phrases always give the same audio.
    """

    accepts: Accepts = "open_sentences"

    def __init__(self, name: str = "en_US-ljspeech-medium", *, speed: float = 1.0, noise: bool = True) -> None:
        has_speaker = "#" in name and not name.endswith(".onnx")
        name, self._speaker = name.rsplit("#", 1) if has_speaker else (name, "")
        super().__init__(name, speed)
        self._noise = noise

    @property
    def sample_rate(self) -> int:
        return self._model.sample_rate

    @property
    def language(self) -> str:
        language = self._model.symbols.language
        # American and British voices alike may name espeak-ng's "en", and they read dates differently.
        return "en-gb" if language == "en" and "en_GB-" in self.name else language

    @property
    def is_cached(self) -> bool:
        return files.cache_entry(self.name).is_dir()

    async def __aenter__(self) -> Self:
        self._model = model = await workers.load(self._load)
        self._restorer = await restorer_for(self.language)
        self._streaming = Streaming(model, self._restorer, self._say_too_slow) if isinstance(model, Model) else None
        if self._restorer or not self._streaming:
            self.accepts = "phrases"
        if not self._streaming:
            logger.warning("%s cannot be cut for streaming, so it is spoken by phrase, later and in fp32", self.name)
        return self

    async def __aexit__(self, *_: object) -> None:
        del self._model, self._streaming, self._restorer

    def _load(self) -> Model | WholeModel:
        folder = files.prepared(self.name)
        try:
            settings = json.loads((folder / "voice.json").read_text())
            return (WholeModel if "whole" in settings else Model)(folder, settings, self._speaker)
        except (OSError, ValueError, KeyError) as error:
            raise damaged(folder, error) from error

    async def warm(self) -> None:
        await workers.run_step(
            self._streaming.rehearse if self._streaming else self._model.measure, anyio.current_time()
        )

    async def _speak(self, phrases: AsyncIterable[Phrase], speech: Speech) -> None:
        manner = Manner(self._speed, self._noise)
        if self._streaming:
            await self._streaming.speak(phrases, speech, manner)
        else:
            await FunctionVoice(partial(self._say_whole, speech, manner), self.sample_rate).speak(phrases, speech)

    async def _say_whole(self, speech: Speech, manner: Manner, text: str) -> AsyncIterator[Samples]:
        model = self._model
        assert isinstance(model, WholeModel)
        words = await self._restored(text, speech)
        sounds = "".join(await workers.run_step(partial(model.symbols.sounds, words), speech.deadline))
        for start in range(0, len(sounds), MOST_PHONEMES):
            say = partial(model.say, [sounds[start : start + MOST_PHONEMES]], manner)
            audio = amplified(await workers.run_step(say, speech.deadline), model.gain)
            lead = round(LONGEST_LEAD_S * self.sample_rate)
            yield audio if speech.duration else trimmed(audio, lead, sounds.lstrip("ˈˌ")[:1], self.sample_rate)
