"""An acoustic model that runs on a phrase, and a vocoder that runs on one window of it at a time."""

import time
from collections.abc import AsyncIterable
from pathlib import Path
from typing import Self

import anyio
import numpy as np
from anyio import to_thread

from firstword.pipeline.contracts import Phrase, Samples, Speech
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import workers
from firstword.pipeline.trace import stage
from firstword.tts.diacritics import restorer_for
from firstword.tts.level import ROOM_TONE, amplified, trimmed
from firstword.tts.local import LocalVoice
from firstword.tts.prebuffer import Prebuffer
from firstword.tts.timing import timed
from firstword.tts.two_stage.model import Frames, Model
from firstword.tts.windows import SMALLEST, WindowSizes


class TwoStageVoice(LocalVoice):
    """The voice that the TOML file `name` describes."""

    def __init__(self, name: str = "", *, speed: float = 1.0) -> None:
        if not name:
            raise FirstwordError("the voice onnx needs the file that describes it; give it as onnx:PATH.toml")
        super().__init__(name, speed)

    @property
    def sample_rate(self) -> int:
        return self._model.sample_rate

    @property
    def language(self) -> str:
        return self._model.language

    async def __aenter__(self) -> Self:
        self._model = model = await workers.load(lambda: Model(Path(self.name).expanduser()))
        self._sizes = WindowSizes(model.hop / model.sample_rate, 2 * (model.context or 0))
        self._restorer = await restorer_for(model.language)
        self._check_speed()
        return self

    async def __aexit__(self, *_: object) -> None:
        del self._model, self._restorer

    def at_speed(self, speed: float, /) -> Self:
        other = super().at_speed(speed)
        other._check_speed()
        return other

    def _check_speed(self) -> None:
        if self._speed != 1 and not self._model.has_speed:
            raise FirstwordError(
                f'{self.name} has one speed; set an input under [acoustic.inputs] to "speed" or "1/speed"'
            )

    async def warm(self) -> None:
        """Shows the vocoder's speed, which sizes the first window."""
        model = self._model
        async with workers.cores().claim(anyio.current_time()):
            frames = await to_thread.run_sync(lambda: model.encode(model.sample(), 1).frames)
            await to_thread.run_sync(self._vocode, frames, frames.shape[1] // 2, 2 * SMALLEST)

    async def _speak(self, phrases: AsyncIterable[Phrase], speech: Speech) -> None:
        buffer = Prebuffer(speech, self.sample_rate, self._sizes, self._say_too_slow)
        async for phrase in phrases:
            await self._say(phrase, buffer)

    async def _say(self, phrase: Phrase, speech: Prebuffer) -> None:
        model, texts = self._model, await self._restored(phrase.text, speech)
        # One claim for every step up to the first sound, so that the LLM cannot slip in between them.
        async with workers.cores().claim(speech.deadline):
            with stage("phonemize"):
                sounds = await to_thread.run_sync(model.sounds, texts)
            with stage("acoustic"):
                frames, spans = await to_thread.run_sync(model.encode, sounds, self._speed)
            total = frames.shape[1]
            audio, done = await self._window(frames, 0, speech)
            if not speech.duration:
                while done < total and np.abs(audio).max(initial=0) < 4 * ROOM_TONE:
                    more, done = await self._window(frames, done, speech)
                    audio = np.concatenate([audio, more])
                kept = trimmed(audio, len(audio), "", self.sample_rate)
            else:
                kept = audio
        seconds = np.array(spans) * total * model.hop / self.sample_rate
        speech.place(timed(phrase.words, seconds, speech.duration, (len(audio) - len(kept)) / self.sample_rate))
        while done < total:
            await speech.play(kept)
            async with workers.cores().claim(speech.deadline):
                kept, done = await self._window(frames, done, speech)
        await speech.end_phrase(kept, final=True)

    async def _window(self, frames: Frames, start: int, speech: Speech) -> tuple[Samples, int]:
        """The next audio, and the frame at which it ends."""
        size = frames.shape[1] - start
        if self._model.context is not None:
            size = min(size, self._sizes.next(speech.deadline - anyio.current_time(), workers.cores().crowding_s))
        with stage("vocoder"):
            return await to_thread.run_sync(self._vocode, frames, start, size), start + size

    def _vocode(self, frames: Frames, start: int, size: int) -> Samples:
        began = time.perf_counter()
        audio = self._model.vocode(frames, start, start + size)
        self._sizes.note(size, time.perf_counter() - began)
        # Some vocoders end a few samples short, and the word times count whole frames.
        return amplified(np.pad(audio, (0, size * self._model.hop - len(audio))), self._model.gain)
