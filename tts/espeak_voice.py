"""espeak-ng's own voice: robotic, but instant, in over a hundred languages, and with nothing to download."""

import bisect
import itertools
from collections.abc import AsyncIterable, Sequence
from typing import Self

import numpy as np
from anyio import to_thread

from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.pipeline.contracts import Phrase, Samples, Speech
from firstword.pipeline.inference import workers
from firstword.pipeline.trace import stage
from firstword.tts import espeak
from firstword.tts.diacritics import restorer_for
from firstword.tts.heteronyms import respelled
from firstword.tts.level import trimmed
from firstword.tts.local import LocalVoice
from firstword.tts.timing import timed

WORDS_A_MINUTE = 175
SLOWEST, FASTEST = 80, 449  # past this it stretches the audio afterwards, and its word times are wrong


class EspeakVoice(LocalVoice):
    """`name` is an espeak-ng language, with a variant if you like: "de", "en-us+f3"."""

    sample_rate = espeak.SAMPLE_RATE

    def __init__(self, name: str = "en-us", *, speed: float = 1.0) -> None:
        super().__init__(name, speed)
        self.language = name.partition("+")[0].rpartition("/")[2]

    async def __aenter__(self) -> Self:
        await workers.load(lambda: self._synthesize(["1"]))
        self._restorer = await restorer_for(self.language)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._restorer = None

    async def _speak(self, phrases: AsyncIterable[Phrase], speech: Speech) -> None:
        async for phrase in phrases:
            texts = await self._restored(phrase.text, speech)
            # It takes a few milliseconds of one core, so it does not queue behind the models that it stands in for.
            with stage("tts"):
                audio, edges = await to_thread.run_sync(self._synthesize, texts)
            kept = audio if speech.duration else trimmed(audio, len(audio), "", self.sample_rate)
            dropped = (len(audio) - len(kept)) / self.sample_rate
            speech.place(timed(phrase.words, itertools.pairwise(edges), speech.duration, dropped))
            await speech.play(kept)

    def _synthesize(self, texts: Sequence[str]) -> tuple[Samples, list[float]]:
        """The audio, and the second at which each word starts and the last one ends."""
        rate = min(max(round(WORDS_A_MINUTE * self._speed), SLOWEST), FASTEST)
        texts = respelled(texts, self.language)
        said = espeak.say(" ".join(texts), self.name, rate)
        audio = PcmDecoder().decode(bytes(said.pcm))
        end = np.flatnonzero(audio).max(initial=0) / self.sample_rate
        offsets = list(itertools.accumulate((len(text) + 1 for text in texts), initial=0))
        known = {len(texts): end}
        for offset, second in said.starts:
            known.setdefault(max(0, bisect.bisect(offsets, offset) - 1), min(second, end))
        known.setdefault(0, 0.0)
        # It reports "from the" as one word. Such words share their time by length.
        indices = sorted(known)
        edges = np.interp(offsets, [offsets[index] for index in indices], [known[index] for index in indices])
        return audio, np.maximum.accumulate(edges).tolist()
