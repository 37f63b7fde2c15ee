"""Kokoro, a clause or a sentence at a time.

Its decoder normalises over all of its input, so a window does not sound as the whole does.
"""

import time
from collections.abc import AsyncIterable, Sequence
from dataclasses import dataclass
from typing import Self

import anyio
import numpy as np
from anyio import to_thread

from firstword.pipeline.contracts import Phrase, Speech, Word
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.inference import workers
from firstword.pipeline.inference.sessions import onnxruntime
from firstword.pipeline.trace import stage
from firstword.tts.kokoro import files, pieces
from firstword.tts.kokoro.model import MOST_PHONEMES, SAMPLE_RATE, Model, Rendering
from firstword.tts.kokoro.sounds import respelled
from firstword.tts.level import ROOM_TONE, amplified, trimmed
from firstword.tts.local import LocalVoice
from firstword.tts.phonemes import MARKS, phonemize
from firstword.tts.timing import timed

GAIN = 1.6  # about as loud as the Piper voices
SENTENCE_PAUSE_S = 0.45
SHORT_WAIT_S = 0.15  # not worth dividing a sentence for
USUAL_CLAUSE_S = 3.5
SLOWEST_COST = 0.5  # slower than this, it stalls too often to be waited for
FADE = 120  # samples


@dataclass
class _Cost:
    """The seconds that one second of audio takes to render: a guess, until it is measured."""

    seconds: float = 0.3


class KokoroVoice(LocalVoice):
    """A Kokoro voice, by its name on the hub or the path of its .bin file."""

    speeds = (0.5, 2.0)
    sample_rate = SAMPLE_RATE

    def __init__(self, name: str = "af_heart", *, speed: float = 1.0) -> None:
        super().__init__(name, speed)
        self.language = files.language_of(name)
        self._cost = _Cost()

    @property
    def is_cached(self) -> bool:
        return files.is_cached(self.name)

    @property
    def rendering_s(self) -> float:
        """How long a piece may take when nothing is wrong. A chain allows this on top of its deadline."""
        return (pieces.LONGEST_PIECE_S + pieces.SILENCE_S) * min(self._cost.seconds, SLOWEST_COST)

    async def __aenter__(self) -> Self:
        self._model = await workers.load(lambda: Model(self.name))
        return self

    async def __aexit__(self, *_: object) -> None:
        del self._model

    async def warm(self) -> None:
        """First runs are slow. The second shows the voice's speed, which sizes the first piece."""
        for _ in range(2):
            async with workers.cores().claim(anyio.current_time()):
                began = time.perf_counter()
                rendering = await self._render(["ˈA."])
                self._cost.seconds = (time.perf_counter() - began) * SAMPLE_RATE / len(rendering.audio)

    async def _speak(self, phrases: AsyncIterable[Phrase], speech: Speech) -> None:
        words: list[Word] = []
        async for phrase in phrases:
            words += phrase.words
            # "Well," is over long before the rest of its sentence could be ready, so it waits for that.
            lasts = pieces.length_s([word.text for word in words], self._speed) + pieces.PAUSE_S
            if phrase.final or lasts >= USUAL_CLAUSE_S * self._cost.seconds:
                await self._say(words, speech)
                words = []
        await self._say(words, speech)

    async def _say(self, words: Sequence[Word], speech: Speech) -> None:
        while words:
            texts = [word.text for word in words]
            async with workers.cores().claim(speech.deadline):
                time_left = max(0.8 * (speech.deadline - anyio.current_time()), SHORT_WAIT_S)
                count = pieces.first_piece(
                    texts, self._speed, time_left, self._cost.seconds, workers.cores().crowding_s
                )
                with stage("phonemize"):
                    sounds = await to_thread.run_sync(self._sounds, texts, count)
                began = time.perf_counter()
                with stage("tts"):
                    rendering = await self._render(sounds)
                cost = (time.perf_counter() - began) * SAMPLE_RATE / len(rendering.audio)
                self._cost.seconds = (self._cost.seconds + cost) / 2
            said, words = words[: len(sounds)], words[len(sounds) :]
            await self._play(said, sounds, rendering, speech)

    def _sounds(self, texts: Sequence[str], count: int) -> list[str]:
        """Phonemes for `count` words, or for as many as the model takes."""
        piece = list(texts[:count])
        if count < len(texts) and piece[-1][-1] not in MARKS:
            piece[-1] += ","  # so that its tune stays open
        sounds = [respelled(each, self.language) for each in phonemize(piece, self.language)]
        return sounds if count == 1 or sum(map(len, sounds)) <= MOST_PHONEMES else self._sounds(texts, count // 2)

    async def _render(self, sounds: Sequence[str]) -> Rendering:
        """A run can take seconds, so a cancel ends it between two operators."""
        options = onnxruntime.RunOptions()

        async def end_on_cancel() -> None:
            try:
                await anyio.sleep_forever()
            finally:
                options.terminate = True

        with ungrouped():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(end_on_cancel)
                try:
                    rendering = await to_thread.run_sync(self._model.render, sounds, self._speed, options)
                except Exception:
                    await anyio.lowlevel.checkpoint_if_cancelled()  # an ended run raises, but has not failed
                    raise
                tasks.cancel_scope.cancel()
        return rendering

    async def _play(self, words: Sequence[Word], sounds: Sequence[str], rendering: Rendering, speech: Speech) -> None:
        """It pads each piece with most of a second of silence. Only a speaker's pause is kept."""
        audio = amplified(rendering.audio, GAIN)
        pause_s = pieces.PAUSE_S if sounds[-1][-1:] in ",;:" else SENTENCE_PAUSE_S
        quiet_from = int(np.flatnonzero(np.abs(audio) > 2 * ROOM_TONE).max(initial=rendering.lead))
        audio = audio[: quiet_from + round(pause_s / self._speed * SAMPLE_RATE)]
        audio[-FADE:] *= np.linspace(1, 0, FADE, dtype=np.float32)
        kept = trimmed(audio, rendering.lead, sounds[0].lstrip("ˈˌ")[:1].lower(), SAMPLE_RATE)
        spans = np.minimum(rendering.spans, len(audio)) / SAMPLE_RATE
        speech.place(timed(words, spans, speech.duration, (len(audio) - len(kept)) / SAMPLE_RATE))
        await speech.play(kept)
