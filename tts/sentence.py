"""One sentence's latent frames, which grow as its words arrive, and the audio cut from them."""

from collections.abc import Sequence

import numpy as np

from firstword.pipeline.contracts import Phrase, Samples, Word
from firstword.tts.windowed import Encoding, Frames, WindowedModel


class Sentence:
    """Each phrase comes with a new encoding of the sentence from its start. Frames already promised
    to the listener are kept, and the new ones are joined on at that word boundary, before the flow.
    """

    def __init__(self, model: WindowedModel) -> None:
        self.words: list[Word] = []
        self.latents: Frames = np.zeros((1, 0, 0), np.float32)
        self.rendered = 0
        self.lead, self.first_phoneme = 0, ""
        self._model, self._hop = model, model.hop
        self._settled = 0  # later frames belong to the look-ahead: they are context, and never played
        self._open = False
        self._overlap: Samples | None = None

    def texts(self, phrase: Phrase) -> list[str]:
        """The words to encode for `phrase`."""
        return [*(word.text for word in (*self.words, *phrase.words)), *phrase.ahead.split()]

    def join(self, phrase: Phrase, encoding: Encoding) -> Sequence[tuple[Word, int, int]]:
        """Add the phrase, and return the frames at which each of its words starts and ends."""
        known, total = len(self.words), len(self.words) + len(phrase.words)
        starts = [*encoding.starts, encoding.latents.shape[-1]]
        shift = self._settled - starts[known]
        fresh = encoding.latents[..., starts[known] :]
        if known:
            fresh = self._model.smoothed(self.latents[..., self._settled :], fresh)
            self.latents = np.concatenate([self.latents[..., : self._settled], fresh], axis=-1)
        else:
            self.latents, self.lead, self.first_phoneme = fresh, encoding.lead, encoding.first_phoneme
        self.words += phrase.words
        self._settled, self._open = starts[total] + shift, not phrase.final
        return [
            (word, starts[index] + shift, min(encoding.ends[index], starts[index + 1]) + shift)
            for index, word in enumerate(phrase.words, known)
        ]

    @property
    def unrendered(self) -> int:
        # An open sentence keeps its last frame back, to cross-fade over it at the join.
        return max(0, self._settled - self._open - self.rendered)

    def window(self, frames: int) -> tuple[int, int]:
        """The next frames to render, taking in the one kept back if they reach it."""
        return self.rendered, self._settled if frames >= self.unrendered else self.rendered + frames

    def take(self, audio: Samples) -> Samples:
        """The part of a window's audio to play now."""
        if self._overlap is not None:
            rise = np.linspace(0, 1, self._hop, dtype=np.float32)
            audio[: self._hop] = audio[: self._hop] * rise + self._overlap * (1 - rise)
            self._overlap = None
        if len(audio) > self.unrendered * self._hop:
            audio, self._overlap = audio[: -self._hop], audio[-self._hop :]
        self.rendered += len(audio) // self._hop
        return audio

    def rest(self) -> Samples:
        """The frame kept back, faded out, for a sentence that is never finished."""
        if self._overlap is None:
            return np.zeros(0, np.float32)
        return self._overlap * np.linspace(1, 0, self._hop, dtype=np.float32)
