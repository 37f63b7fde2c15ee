"""Turns audio into Whisper's words, in short steps, with guards against loops and against words made up."""

import json
import math
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from firstword.agent.hearing.transcribers import whisper_files as files
from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE, Transcript
from firstword.agent.hearing.transcribers.pieces import pieces
from firstword.agent.hearing.transcribers.whisper_encoder import FULL_WINDOW, Encoder, Tensor, fitted
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference.decoder import Decoder
from firstword.pipeline.inference.sessions import open_session

MULTILINGUAL_VOCABULARY = 51_865
LONGEST_PIECE_S = 25  # near the end of its window, Whisper leaves words for the next one
QUIETEST_PEAK = 1e-4
TOKENS_A_STEP = 4
SENTENCE_MARKS = ".?!"

# A loop is an ending that repeats, in more tokens than a fast talker needs.
TOKENS_A_SECOND, SPARE_TOKENS = 10, 8
REPEATS = 3

# Whisper rates a real one-word answer up to about 0.7 likely to be no speech, so its words are weighed too.
MAYBE_NOISE = 0.5
MOST_DOUBT = 1.5  # that likelihood, less the mean log probability of the tokens


class _Hypothesis(NamedTuple):
    text: Transcript
    confidence: float
    finished: bool
    """False if it looped or ran out of room. Then `text` holds the repeated words once."""
    decoder: Decoder


class WhisperModel:
    def __init__(self, folder: Path, language: str, *, full_window: bool) -> None:
        config = json.loads((folder / files.CONFIG_FILE).read_bytes())
        self._tokenizer = Tokenizer.from_file(folder / files.TOKENIZER_FILE).compile()
        marks = {token.content: id_ for id_, token in self._tokenizer.added_tokens.items()}
        multilingual = config["vocab_size"] >= MULTILINGUAL_VOCABULARY
        if not (f"<|{language}|>" in marks if multilingual else language == "en"):
            raise FirstwordError(
                f"this Whisper model does not know the language {language!r}; choose another language or model"
            )
        task = [language, "transcribe"] if multilingual else []
        self._prompt = [marks[f"<|{name}|>"] for name in ["startoftranscript", *task, "notimestamps"]]
        self._end = self._prompt[0] - 1  # only marks come after it in the vocabulary
        self._no_speech = self._prompt[-1] - 1  # its name varies between models
        self._suppressed = np.array([id_ for id_ in config["suppress_tokens"] if id_ < self._end], np.intp)
        self._stops = [self._tokenizer.encode(mark, add_special_tokens=False).ids[-1] for mark in SENTENCE_MARKS]
        self._room = config["max_target_positions"] - len(self._prompt)
        self._full_window = full_window
        self._encoder = Encoder(folder / files.ENCODER_FILE, folder / files.PADDING_FILE, config)
        self._session = open_session(folder / files.DECODER_FILE, suits_gpu=False)
        self._said_of_silence = ""
        for _ in self._warm_up():
            pass

    def transcribe(self, samples: Samples) -> Iterator[Transcript | None]:
        """Each item is one step. They are None but for the last, which is the text."""
        texts = [Transcript("")]
        for piece in pieces(np.nan_to_num(samples, posinf=0, neginf=0), LONGEST_PIECE_S):
            if np.abs(piece).max() >= QUIETEST_PEAK:
                texts.append((yield from self._transcribe_piece(piece)))
        yield Transcript(" ".join(texts), texts[-1].sounds_ended)

    def _warm_up(self) -> Iterator[None]:
        """Get the slow first runs over with, and learn what this model makes up in this language."""
        silence = np.zeros(0, np.float32)
        self._said_of_silence = _letters((yield from self._decode(silence, fitted(silence))).text)

    def _transcribe_piece(self, samples: Samples) -> Generator[None, None, Transcript]:
        frames = FULL_WINDOW if self._full_window else fitted(samples)
        hypothesis = yield from self._decode(samples, frames)
        if self._is_made_up(hypothesis):
            return Transcript("")
        if not hypothesis.finished and frames < FULL_WINDOW:
            hypothesis = yield from self._decode(samples, FULL_WINDOW)
            if self._is_made_up(hypothesis):
                return Transcript("")
        return hypothesis.text

    def _decode(self, samples: Samples, frames: int) -> Generator[None, None, _Hypothesis]:
        audio = yield from self._encoder.encode(samples, frames)
        tensors = {f"heard.{n}": tensor for n, tensor in enumerate(audio.tensors)}
        decoder = Decoder(self._session, inputs={"bias": audio.bias, **tensors})
        plausible = SPARE_TOKENS + TOKENS_A_SECOND * len(samples) // SAMPLE_RATE
        tokens: list[int] = []
        scores, stops = [], []
        while len(tokens) < self._room and not (len(tokens) > plausible and _period(tokens)):
            if len(tokens) % TOKENS_A_STEP == 0:
                yield
            logits = decoder.read(self._prompt + tokens)[-1, : self._end + 1]
            logits[self._suppressed] = -np.inf
            token = int(logits.argmax())
            scores.append(_log_probability(logits, token))
            stops.append(scores[-1] + np.logaddexp.reduce(logits[self._stops]) - logits[token])
            if token == self._end:
                text = Transcript(self._tokenizer.decode(tokens), self._sounds_ended(tokens, scores, stops))
                return _Hypothesis(text, float(np.mean(scores)), True, decoder)
            tokens.append(token)
        return _Hypothesis(
            Transcript(self._tokenizer.decode(_unlooped(tokens))), float(np.mean(scores)), False, decoder
        )

    def _sounds_ended(self, tokens: list[int], scores: list[float], stops: list[float]) -> float:
        """The chance of the last word's last token, and of a sentence's mark after it. Both lists hold logarithms.

        Whisper makes a whole sentence of a broken one, by turning "the" into "there", but is seldom sure of it.
        """
        worded = (at for at in reversed(range(len(tokens))) if _letters(self._tokenizer.decode([tokens[at]])))
        return next((math.exp(scores[at] + stops[at + 1]) for at in worded), 0.0)

    def _is_made_up(self, hypothesis: _Hypothesis) -> bool:
        letters = _letters(hypothesis.text)
        if not letters:
            return True
        typical_of_noise = letters == self._said_of_silence or not hypothesis.finished
        limit = MAYBE_NOISE if typical_of_noise else max(MAYBE_NOISE, MOST_DOUBT + hypothesis.confidence)
        # Asking costs a pass of the decoder, which confident words are spared.
        if limit >= 1:
            return False
        return _log_probability(hypothesis.decoder.read(self._prompt[:1])[-1], self._no_speech) > math.log(limit)


def _period(tokens: list[int]) -> int:
    """The length of the run that repeats at the end of `tokens`, or 0."""
    sizes = range(1, len(tokens) // REPEATS + 1)
    return next((size for size in sizes if tokens[-size * REPEATS :] == tokens[-size:] * REPEATS), 0)


def _unlooped(tokens: list[int]) -> list[int]:
    end, size = len(tokens), _period(tokens)
    while size and end > size and tokens[end - 1] == tokens[end - 1 - size]:
        end -= 1
    return tokens[:end]


def _log_probability(logits: Tensor, token: int) -> float:
    shifted = logits - logits.max()
    return float(shifted[token] - np.log(np.exp(shifted).sum()))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
