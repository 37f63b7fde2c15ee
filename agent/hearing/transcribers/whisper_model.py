"""Turns encoded audio into Whisper's words, in short steps, with guards against loops and against words made up."""

import json
import math
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from firstword.agent.hearing.transcribers import whisper_files as files
from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE, Transcript
from firstword.agent.hearing.transcribers.whisper_encoder import EncodedAudio, Encoder, Tensor, fitted
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference.decoder import Decoder
from firstword.pipeline.inference.sessions import open_session

MULTILINGUAL_VOCABULARY = 51_865
SENTENCE_MARKS = ".?!"
GUESSES_A_PASS = 16
RESUMES_WITHIN = 4  # tokens; after a difference, the draft may be right again

# A loop is an ending that repeats, in more tokens than a fast talker needs.
TOKENS_A_SECOND, SPARE_TOKENS = 10, 8
REPEATS = 3

# Whisper rates a real one-word answer up to about 0.7 likely to be no speech, so its words are weighed too.
MAYBE_NOISE = 0.5
MOST_DOUBT = 1.5  # that likelihood, less the mean log probability of the tokens


class Hypothesis(NamedTuple):
    text: Transcript
    tokens: list[int]
    scores: list[tuple[float, float]]
    """At each token, and at the end: the log probability of what was chosen, and that of a sentence's mark."""
    finished: bool
    """False if it looped or ran out of room. Then it holds the repeated words once."""
    decoder: Decoder | None = None


NOTHING = Hypothesis(Transcript(""), [], [], True)


class WhisperModel:
    def __init__(self, folder: Path, language: str) -> None:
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
        self.encoder = Encoder(folder / files.ENCODER_FILE, folder / files.PADDING_FILE, config)
        self._session = open_session(folder / files.DECODER_FILE, suits_gpu=False)
        self._said_of_silence = ""
        for _ in self._warm_up():
            pass

    def _warm_up(self) -> Iterator[None]:
        """Get the slow first runs over with, and learn what this model makes up in this language."""
        silence = np.zeros(0, np.float32)
        audio = yield from self.encoder.encode(silence, fitted(silence))
        self._said_of_silence = _letters((yield from self._greedy(audio, NOTHING, 0)).text)

    def decode(
        self, audio: EncodedAudio, draft: Hypothesis = NOTHING, settled: int = 0
    ) -> Generator[None, None, Hypothesis]:
        """Keep the first `settled` tokens of `draft`, check its others in one pass, and go on from a difference."""
        hypothesis = yield from self._greedy(audio, draft, settled)
        return NOTHING if self._is_made_up(hypothesis) else hypothesis

    def _greedy(self, audio: EncodedAudio, draft: Hypothesis, settled: int) -> Generator[None, None, Hypothesis]:
        inputs = self.encoder.decoder_inputs(audio)
        decoder = Decoder(self._session, like=draft.decoder if settled else None, inputs=inputs)
        plausible = SPARE_TOKENS + TOKENS_A_SECOND * audio.length // SAMPLE_RATE
        tokens, scores, guesses = draft.tokens[:settled], draft.scores[:settled], draft.tokens[settled:]
        # Where nothing better is known, the guess is the draft's last mark. If it is right, the end costs no pass.
        mark = draft.tokens[-1:] if draft.tokens and draft.tokens[-1] in self._stops else self._stops[:1]
        while len(tokens) < self._room and not (len(tokens) > plausible and _period(tokens)):
            yield
            tried = (guesses or mark)[: min(GUESSES_A_PASS, self._room - len(tokens))]
            rows = decoder.read(self._prompt + tokens + tried, len(tried) + 1)[-len(tried) - 1 :, : self._end + 1]
            for logits, guess in zip(rows, [*tried, None], strict=True):
                logits[self._suppressed] = -np.inf
                token = int(logits.argmax())
                score = _log_probability(logits, token)
                scores.append((score, score + float(np.logaddexp.reduce(logits[self._stops]) - logits[token])))
                if token == self._end:
                    text = Transcript(self._tokenizer.decode(tokens), self._sounds_ended(tokens, scores))
                    return Hypothesis(text, tokens, scores, True, decoder)
                tokens.append(token)
                guesses = _after(token, guesses)
                if token != guess:
                    break
        tokens = _unlooped(tokens)
        return Hypothesis(Transcript(self._tokenizer.decode(tokens)), tokens, scores, False, decoder)

    def _sounds_ended(self, tokens: list[int], scores: list[tuple[float, float]]) -> float:
        """The chance of the last word's last token, and of a sentence's mark after it.

        Whisper makes a whole sentence of a broken one, by turning "the" into "there", but is seldom sure of it.
        """
        worded = (at for at in reversed(range(len(tokens))) if _letters(self._tokenizer.decode([tokens[at]])))
        return next((math.exp(scores[at][0] + scores[at + 1][1]) for at in worded), 0.0)

    def _is_made_up(self, hypothesis: Hypothesis) -> bool:
        letters = _letters(hypothesis.text)
        if not letters or not hypothesis.decoder:
            return True
        confidence = float(np.mean([score for score, _ in hypothesis.scores]))
        typical_of_noise = letters == self._said_of_silence or not hypothesis.finished
        limit = MAYBE_NOISE if typical_of_noise else max(MAYBE_NOISE, MOST_DOUBT + confidence)
        # Asking costs a pass of the decoder, which confident words are spared.
        if limit >= 1:
            return False
        return _log_probability(hypothesis.decoder.read(self._prompt[:1])[-1], self._no_speech) > math.log(limit)


def _after(token: int, guesses: list[int]) -> list[int]:
    """The guesses that are left once `token` has been chosen."""
    near = guesses[:RESUMES_WITHIN]
    return guesses[near.index(token) + 1 if token in near else 1 :]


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
