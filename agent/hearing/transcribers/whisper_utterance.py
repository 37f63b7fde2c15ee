"""What Whisper has made of one utterance so far, so that each pass has only the newest audio to work on.

Long speech is cut into pieces, and the words of every piece but the last are settled. Within the last, words are
settled once two passes have agreed on them and on a few more.
"""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE, Transcript
from firstword.agent.hearing.transcribers.pieces import pieces, quietest
from firstword.agent.hearing.transcribers.whisper_encoder import FULL_WINDOW, MARGIN, EncodedAudio, fitted
from firstword.agent.hearing.transcribers.whisper_model import NOTHING, Hypothesis, WhisperModel
from firstword.pipeline.contracts import Samples

Steps: TypeAlias = Generator[None, None, Transcript]

QUIETEST_PEAK = 1e-4
LONGEST_PIECE_S = 25  # near the end of its window, Whisper leaves words for the next one
# A draft cuts at a pause once the piece is long, and at the quietest moment once it is too long.
LONG_S, TOO_LONG_S = 7, 12
SHORTEST_PIECE_S, SHORTEST_REST_S = 3, 1
PAUSE_POWER = 0.01  # as a share of the mean


class _Effort(NamedTuple):
    overlap_s: float
    """Audio that is encoded again."""
    margin: int
    """Frames of silence that are encoded after it."""
    checked: int
    """Agreed tokens that are checked again."""
    retries: bool
    """Whether a loop is tried again on the full window."""


# The user waits only for the final pass, so the others have the time to look further back.
FINAL = _Effort(overlap_s=0.3, margin=10, checked=12, retries=True)
DRAFT = _Effort(overlap_s=2, margin=MARGIN, checked=20, retries=False)
CAREFUL = DRAFT._replace(retries=True)
SHORT_S = 1.2  # a word or two needs the care, and costs little


@dataclass
class _Piece:
    start: int = 0
    before: Transcript = NOTHING.text
    """The words of all earlier pieces."""
    audio: EncodedAudio | None = None
    hypothesis: Hypothesis = NOTHING
    decoded: int = 0
    """The samples that the hypothesis covers."""
    agreed: int = 0
    """Its tokens that the one before had too."""


class WhisperUtterance:
    """Its generators yield between short steps. Steps must not run at the same time, but may be dropped or mixed."""

    def __init__(self, model: WhisperModel, *, full_window: bool) -> None:
        self._model, self._full_window = model, full_window
        self._piece = _Piece()

    def draft(self, samples: Samples) -> Steps:
        piece, rest = self._last_piece(samples)
        while cut := _early_cut(rest):
            piece, rest = (yield from self._settle(piece, rest[:cut])), rest[cut:]
        return (yield from self._read(piece, rest, DRAFT))

    def final(self, samples: Samples) -> Steps:
        piece, rest = self._last_piece(samples)
        *whole, last = list(pieces(rest, LONGEST_PIECE_S)) or [rest]
        for part in whole:
            piece = yield from self._settle(piece, part)
        is_quick = piece.audio and len(last) > SHORT_S * SAMPLE_RATE
        return (yield from self._read(piece, last, FINAL if is_quick else CAREFUL))

    def _last_piece(self, samples: Samples) -> tuple[_Piece, Samples]:
        piece = self._piece if len(samples) >= self._piece.start else _Piece()
        return piece, np.nan_to_num(samples[piece.start :], posinf=0, neginf=0)

    def _settle(self, piece: _Piece, samples: Samples) -> Generator[None, None, _Piece]:
        """End `piece` with these samples, and begin the next. What was made of its later audio is the first guess."""
        head = replace(piece, agreed=0)
        text = yield from self._read(head, samples, CAREFUL)
        guesses = piece.hypothesis.tokens[max(0, len(head.hypothesis.tokens) - 1) :]
        self._piece = _Piece(piece.start + len(samples), text, hypothesis=NOTHING._replace(tokens=guesses))
        return self._piece

    def _read(self, piece: _Piece, samples: Samples, effort: _Effort) -> Steps:
        if not len(samples) or np.abs(samples).max() < QUIETEST_PEAK:
            return piece.before
        draft, frames = piece.hypothesis, FULL_WINDOW if self._full_window else fitted(samples, effort.margin)
        settled = max(0, piece.agreed - effort.checked) if len(samples) >= piece.decoded else 0
        earlier = None if self._full_window else piece.audio
        audio = piece.audio = yield from self._model.encoder.encode(samples, frames, earlier, effort.overlap_s)
        hypothesis = yield from self._model.decode(audio, draft, settled)
        if effort.retries and not hypothesis.finished and frames < FULL_WINDOW:
            hypothesis = yield from self._model.decode((yield from self._model.encoder.encode(samples, FULL_WINDOW)))
        piece.hypothesis, piece.decoded = hypothesis, len(samples)
        piece.agreed = _agreed(draft, hypothesis)
        if not hypothesis.text:
            return piece.before
        return Transcript(f"{piece.before} {hypothesis.text}", hypothesis.text.sounds_ended)


def _early_cut(samples: Samples) -> int:
    """Where a draft ends the piece, or 0."""
    if len(samples) < LONG_S * SAMPLE_RATE:
        return 0
    start, too_long = SHORTEST_PIECE_S * SAMPLE_RATE, TOO_LONG_S * SAMPLE_RATE
    at, power = quietest(samples[start : min(len(samples), too_long) - SHORTEST_REST_S * SAMPLE_RATE])
    return start + at if power < PAUSE_POWER or len(samples) > too_long else 0


def _agreed(draft: Hypothesis, hypothesis: Hypothesis) -> int:
    pairs = zip(draft.tokens, hypothesis.tokens, strict=False)
    shortest = min(len(draft.tokens), len(hypothesis.tokens))
    return next((at for at, (old, new) in enumerate(pairs) if old != new), shortest) if hypothesis.finished else 0
