"""Kokoro, started early and rendered in windows."""

from collections.abc import AsyncIterable
from typing import Self

import anyio

from firstword.pipeline.contracts import Accepts, Phrase, Speech
from firstword.pipeline.inference import workers
from firstword.tts.kokoro import files
from firstword.tts.kokoro.model import Model
from firstword.tts.local import LocalVoice
from firstword.tts.streaming import Streaming
from firstword.tts.windowed import Manner

LONGEST_RESPONSE_S = 2.0  # slower than this, it pauses too often to be waited for


class KokoroVoice(LocalVoice):
    """A Kokoro voice, by its name on the hub or the path of its .bin file."""

    accepts: Accepts = "open_sentences"
    speeds = (0.5, 2.0)
    sample_rate = Model.sample_rate
    opening_s = 0.7  # it needs a few words to find a sentence's tune, and they must last while it encodes the rest

    def __init__(self, name: str = "af_heart", *, speed: float = 1.0) -> None:
        super().__init__(name, speed)
        self.language = files.language_of(name)

    @property
    def is_cached(self) -> bool:
        return files.is_cached(self.name)

    @property
    def rendering_s(self) -> float:
        """How long its first audio may take when nothing is wrong. A chain allows this on top of its deadline."""
        return min(2 * self._streaming.response_s, LONGEST_RESPONSE_S)

    async def __aenter__(self) -> Self:
        self._model = await workers.load(lambda: Model(self.name, self.language))
        self._streaming = Streaming(self._model, None, self._say_too_slow, self.opening_s)
        return self

    async def __aexit__(self, *_: object) -> None:
        del self._model, self._streaming

    async def warm(self) -> None:
        await workers.run_step(self._streaming.rehearse, anyio.current_time())

    async def _speak(self, phrases: AsyncIterable[Phrase], speech: Speech) -> None:
        await self._streaming.speak(phrases, speech, Manner(self._speed))
