"""The embedded model's work, cut into short blocking steps."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firstword.agent.llm.convert import MODEL_FILE, SETTINGS_FILE, TOKENIZER_FILE
from firstword.agent.llm.prompts import Prompts
from firstword.pipeline.contracts import Message
from firstword.pipeline.inference.cache import damaged
from firstword.pipeline.inference.decoder import Decoder
from firstword.pipeline.inference.sessions import open_session

LOOP_TOKENS = 12  # no run this long is written twice; shorter ones recur in large numbers and in lists
TOP_TOKENS = 40  # a small model's long tail is nonsense
WIND_UP = 0.75  # past this share of its limit, a reply ends with its sentence
# An ending is judged after this alone. After a few short turns, the model expects nearly any words to be the last.
JUDGED_AFTER: Message = {
    "role": "system",
    "content": "You are a helpful assistant. Reply with one or two short sentences.",
}


class TextGenerator:
    def __init__(self, folder: Path, max_tokens: int) -> None:
        try:
            self._prompts = Prompts(folder / TOKENIZER_FILE, **json.loads((folder / SETTINGS_FILE).read_bytes()))
        except (OSError, ValueError) as error:
            raise damaged(folder, error) from error
        self._session = open_session(folder / MODEL_FILE, suits_gpu=False)
        context: int = self._session.get_inputs()[-1].shape[2]
        self._max_tokens = min(max_tokens, context // 2)
        self._room = context - self._max_tokens
        self._idle: Decoder | None = Decoder(self._session)
        self._expected: list[int] = []
        self._judged: Decoder | None = None

    def fork(self) -> "TextGenerator":
        """The same model with a key-value cache of its own, for another conversation."""
        forked = copy.copy(self)
        forked._idle, forked._expected = Decoder(self._session, self._idle), []
        return forked

    def expect(self, messages: list[Message]) -> None:
        self._expected = self._prompts.opening(messages, self._room)

    def read_ahead(self) -> bool:
        """Read a little of the conversation last expected. False once there is no more to do."""
        decoder, tokens = self._idle, self._expected
        return decoder is not None and bool(tokens) and decoder.step(tokens) is None

    @contextmanager
    def decoder(self) -> Iterator[Decoder]:
        """The decoder that was kept, or a new one while another reply has it."""
        decoder, self._idle, self._expected = self._idle or Decoder(self._session), None, []
        try:
            yield decoder
        finally:
            self._idle = decoder

    def chance_of_ending(self, message: Message) -> Iterator[float | None]:
        """None for each step that only reads, and then the probability."""
        tokens, endings = self._prompts.unclosed([JUDGED_AFTER, message], self._room)
        decoder = Decoder(self._session, self._judged)  # a copy, since calls may overlap
        while (logits := decoder.step(tokens)) is None:
            yield None
        self._judged = decoder
        odds = np.exp(logits - logits.max())
        yield float(odds[endings].sum() / odds.sum())

    def reply(self, decoder: Decoder, messages: list[Message], temperature: float) -> Iterator[str]:
        """Each item is one step's text. It is empty while the prompt is being read, or a character is unfinished."""
        prompt = self._prompts.question(messages, self._room)
        stream = self._prompts.tokenizer.decode_stream()
        written: list[int] = []
        previous = ""
        while len(written) < self._max_tokens:
            while (logits := decoder.step(prompt + written)) is None:
                yield ""
            token = choose_token(logits, written, temperature)
            if token in self._prompts.special_ids:
                return
            text = stream.step(token) or ""
            if len(written) > self._max_tokens * WIND_UP and previous.endswith((".", "!", "?")) and text[:1].isspace():
                return
            written.append(token)
            previous = text
            yield text


def choose_token(logits: NDArray[np.float32], written: list[int], temperature: float) -> int:
    """The likeliest token that does not carry on a loop, or with a temperature, one drawn from the likeliest."""
    tail = written[1 - LOOP_TOKENS :]
    for end in range(LOOP_TOKENS - 1, len(written)):
        if written[end - len(tail) : end] == tail:
            logits[written[end]] = -np.inf
    if temperature == 0:
        return int(logits.argmax())
    best = logits.argsort()[-TOP_TOKENS:]
    # The largest logit after adding Gumbel noise is a draw from their softmax.
    return int(best[(logits[best] + temperature * np.random.default_rng().gumbel(size=len(best))).argmax()])
