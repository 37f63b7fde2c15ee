"""espeak-ng's own voice: robotic, but instant, in over a hundred languages, and with nothing to download."""

import bisect
import copy
import itertools
from collections.abc import AsyncIterable, Sequence
from typing import Self

import numpy as np
from anyio import to_thread

from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.pipeline.contracts import Accepts, Phrase, Samples, Speech, WordTime
from firstword.pipeline.inference import workers
from firstword.pipeline.trace import stage
from firstword.tts import espeak
from firstword.tts.diacritics import Restorer, restorer_for
from firstword.tts.level import trimmed

WORDS_A_MINUTE = 175
SLOWEST, FASTEST = 80, 449  # past this it stretches the audio afterwards, and its word times are wrong


class EspeakVoice:
    """`name` is an espeak-ng language, with a variant if you like: "de", "en-us+f3"."""

    accepts: Accepts = "phrases"
    longest_phrase = 300
    sample_rate = espeak.SAMPLE_RATE
    is_cached = True

    def __init__(self, name: str = "en-us", *, speed: float = 1.0) -> None:
        self.name, self._speed = name, speed
        self.language = name.partition("+")[0].rpartition("/")[2]
        self._restorer: Restorer | None = None

    async def __aenter__(self) -> Self:
        await workers.load(lambda: self._synthesize(["1"]))
        self._restorer = await restorer_for(self.language)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._restorer = None

    def at_speed(self, speed: float, /) -> Self:
        other = copy.copy(self)
        other._speed = speed
        return other

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        async for phrase in phrases:
            texts = [word.text for word in phrase.words]
            if self._restorer:
                texts = await self._restorer.restore(texts, speech.deadline)
            # It takes a few milliseconds of one core, so it does not queue behind the models that it stands in for.
            with stage("tts"):
                audio, edges = await to_thread.run_sync(self._synthesize, texts)
            kept = audio if speech.duration else trimmed(audio, len(audio), "", self.sample_rate)
            dropped = (len(audio) - len(kept)) / self.sample_rate
            times = itertools.pairwise(speech.duration + max(0.0, edge - dropped) for edge in edges)
            speech.place([WordTime(word, *time) for word, time in zip(phrase.words, times, strict=True)])
            await speech.play(kept)

    def _synthesize(self, texts: Sequence[str]) -> tuple[Samples, list[float]]:
        """The audio, and the second at which each word starts and the last one ends."""
        rate = min(max(round(WORDS_A_MINUTE * self._speed), SLOWEST), FASTEST)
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
