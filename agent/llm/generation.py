"""One reply of the embedded model, in words or in tool calls, cut into short blocking steps."""

import json
from collections.abc import Generator, Iterator
from itertools import takewhile
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from firstword.agent.llm import smollm
from firstword.agent.llm.chat_template import Tools
from firstword.agent.llm.embedded_model import EmbeddedModel
from firstword.agent.llm.prompts import calls_in
from firstword.pipeline.contracts import Message, ToolCall
from firstword.pipeline.inference.decoder import SHORT_STEP_TOKENS, STEP_TOKENS, Decoder
from firstword.pipeline.streams import BUSY

Logits: TypeAlias = NDArray[np.float32]

LOOP_TOKENS = 12  # no run this long is written twice; shorter ones recur in large numbers and in lists
TOP_TOKENS = 40  # a small model's long tail is nonsense
WIND_UP = 0.75  # past this share of its limit, a reply ends with its sentence
CALL_TOKENS = 200  # calls may take this many, however short the words are to be


class Generation:
    def __init__(self, model: EmbeddedModel, decoder: Decoder, max_tokens: int, temperature: float) -> None:
        self._model = model
        self._decoder = decoder
        self._max_tokens = max_tokens
        self._temperature = temperature
        self.prompt: list[int] = []
        self.written: list[int] = []

    def steps(self, messages: list[Message], tools: Tools) -> Iterator[str | ToolCall]:
        """Each item is one step's result. It is empty while the prompt is read, or a call or character is partial."""
        model = self._model
        self.prompt = model.prompts.question(messages, model.context - self._max_tokens, tools)
        this_turn = list(takewhile(lambda message: message.get("role") != "user", reversed(messages)))
        made = [call for message in this_turn for call in calls_in(message)]
        banned = model.unspeakable if tools or any(message.get("role") == "tool" for message in messages) else None
        opening = model.prompts.encode(model.call_syntax.opening) if tools and model.call_syntax else []

        if opening and model.uses_decoys:
            # It was never shown a result in training, and cannot be trusted to act on one.
            calling = not made and (yield from self._prefers_a_tool(opening, tools))
        else:
            calling = yield from self._words(banned, opener=opening[0] if opening else None)
            if not calling:
                return
        if calling:
            spoken = len(self.written)
            if spoken:
                yield "\n\n"  # ends the sentence, so that it is spoken while the call is written
            calls = yield from self._calls(tools)
            # A small model that is unsure what to do with a result asks for it again and again.
            if new := [
                call for call in calls if {"name": call.name, "arguments": json.loads(call.arguments)} not in made
            ]:
                yield from new
                return
            del self.written[spoken:]
        yield from self._words(banned, opener=None)

    def _prefers_a_tool(self, opening: list[int], tools: Tools) -> Generator[str, None, bool]:
        """See `smollm`. Its first token settles a name, since the model copies the rest from the list."""
        if len(self.prompt) + len(opening) >= self._model.context:
            return False
        logits = yield from self._logits([])
        opens = logits[opening[0]] - np.logaddexp.reduce(logits)
        yield ""
        logits = yield from self._logits(opening)
        yield ""
        encode = self._model.prompts.encode
        real = {encode(tool["function"]["name"])[0] for tool in tools}
        decoys = {encode(str(decoy["name"]))[0] for decoy in smollm.DECOYS} - real
        odds = np.logaddexp.reduce(logits[list(real)]) - np.logaddexp.reduce(logits[list(decoys)])
        return bool(opens + odds > smollm.LEAST_EVIDENCE)

    def _words(self, banned: NDArray[np.intp] | None, opener: int | None) -> Generator[str, None, bool]:
        """True if they ended because the model chose `opener`, the first token of a call."""
        prompts, written = self._model.prompts, self.written
        stream, previous, start = prompts.tokenizer.decode_stream(), "", len(written)
        while len(written) < self._max_tokens:
            logits = yield from self._logits(written)
            if opener is not None and logits.argmax() == opener:
                return True
            if banned is not None:
                logits[banned] = -np.inf
                if len(written) == start and opener is None:  # kept from calling, it must not fall silent instead
                    logits[list(prompts.special_ids)] = -np.inf
            token = choose_token(logits, written, self._temperature)
            if token in prompts.special_ids:
                break
            text = stream.step(token) or ""
            if len(written) > self._max_tokens * WIND_UP and previous.endswith((".", "!", "?")) and text[:1].isspace():
                break
            written.append(token)
            previous = text
            yield text
        return False

    def _calls(self, tools: Tools) -> Generator[str, None, list[ToolCall]]:
        constraint, written = self._model.call_grammar.start(tools), self.written
        limit = min(len(written) + max(self._max_tokens, CALL_TOKENS), self._model.context - len(self.prompt))
        written += constraint.forced()
        while not constraint.finished and len(written) < limit:
            written += constraint.choose((yield from self._logits(written)))
            written += constraint.forced()
            yield BUSY
        return constraint.calls()

    def _logits(self, after_prompt: list[int]) -> Generator[str, None, Logits]:
        size = SHORT_STEP_TOKENS if self._model.is_large else STEP_TOKENS
        while (logits := self._decoder.step(self.prompt + after_prompt, size)) is None:
            yield ""
        return logits


def choose_token(logits: Logits, written: list[int], temperature: float) -> int:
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
