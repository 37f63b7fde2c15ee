"""Turns audio into Whisper's words, in short steps, with guards against loops and against words made up."""

import json
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from firstword.agent.hearing.transcribers import whisper_files as files
from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE
from firstword.agent.hearing.transcribers.whisper_encoder import FULL_WINDOW, Encoder, Heard, Tensor, fitted
from firstword.agent.llm.decoder import Decoder
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference.sessions import Session, open_session

MULTILINGUAL_VOCABULARY = 51_865
TOKENS_A_STEP = 4


class _Reading(NamedTuple):
    tokens: list[int]
    no_speech: float
    confidence: float
    looped: bool


class _Decoder(Decoder):
    def __init__(self, session: Session, heard: Heard) -> None:
        super().__init__(session)
        self._heard = heard
        self._binding.bind_cpu_input("bias", heard.bias)
        for n, tensor in enumerate(heard.tensors):
            self._binding.bind_cpu_input(f"heard.{n}", tensor)

    def logits(self, tokens: list[int]) -> Tensor:
        while (logits := self.step(tokens)) is None:
            pass
        return logits


class Reader:
    def __init__(self, folder: Path, language: str, *, full_window: bool) -> None:
        config = json.loads((folder / files.CONFIG_FILE).read_bytes())
        self._tokenizer = Tokenizer.from_file(folder / files.TOKENIZER_FILE).compile()
        marks = {token.content.strip("<|>"): id_ for id_, token in self._tokenizer.added_tokens.items()}
        multilingual = config["vocab_size"] >= MULTILINGUAL_VOCABULARY
        if language not in (marks if multilingual else ["en"]):
            raise FirstwordError(
                f"this Whisper model does not know the language {language!r}; choose another of either"
            )
        task = [language, "transcribe"] if multilingual else []
        self._prompt = [marks[name] for name in ["startoftranscript", *task, "notimestamps"]]
        self._end = self._tokenizer.token_to_id("<|endoftext|>")
        self._no_speech = marks["notimestamps"] - 1  # its name varies between models
        self._suppressed = np.array([id_ for id_ in config["suppress_tokens"] if id_ < self._end], np.intp)
        self._room = config["max_target_positions"] - len(self._prompt)
        self._full_window = full_window
        self._encoder = Encoder(folder / files.ENCODER_FILE, folder / files.PADDING_FILE, config)
        self._session = open_session(folder / files.DECODER_FILE)

    def read(self, samples: Samples) -> Iterator[str | None]:
        reading = yield from self._attempt(samples, FULL_WINDOW if self._full_window else fitted(samples))
        yield self._tokenizer.decode(reading.tokens).strip()

    def _attempt(self, samples: Samples, frames: int) -> Generator[None, None, _Reading]:
        decoder = _Decoder(self._session, (yield from self._encoder.encode(samples, frames)))
        no_speech = np.exp(_log_softmax(decoder.logits(self._prompt[:1]))[self._no_speech])
        tokens: list[int] = []
        scores = []
        most = min(self._room, 12 + 14 * len(samples) // SAMPLE_RATE)
        while len(tokens) < most:
            if len(tokens) % TOKENS_A_STEP == 0:
                yield
            logits = decoder.logits(self._prompt + tokens)[: self._end + 1]
            logits[self._suppressed] = -np.inf
            token = int(logits.argmax())
            scores.append(_log_softmax(logits)[token])
            if token == self._end:
                break
            tokens.append(token)
        return _Reading(tokens, float(no_speech), float(np.mean(scores)), len(tokens) == most)


def _log_softmax(logits: Tensor) -> Tensor:
    shifted: Tensor = logits - logits.max()
    return shifted - np.log(np.exp(shifted).sum())
