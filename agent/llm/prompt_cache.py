"""What the embedded model has read of one conversation, and the reading that it does ahead of a request."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from firstword.agent.llm.embedded_model import EmbeddedModel
from firstword.pipeline.contracts import Message
from firstword.pipeline.inference.decoder import Decoder

# An ending is judged after this alone. After a few short turns, the model expects nearly any words to be the last.
JUDGED_AFTER: Message = {
    "role": "system",
    "content": "You are a helpful assistant. Reply with one or two short sentences.",
}


class PromptCache:
    def __init__(self, model: EmbeddedModel) -> None:
        self.model = model
        self.expected: list[int] = []
        """How the next prompt is likely to begin."""
        self._idle: Decoder | None = Decoder(model.session)
        self._judged: Decoder | None = None

    def fork(self) -> "PromptCache":
        """A copy, for another conversation."""
        forked = copy.copy(self)
        forked._idle, forked.expected = Decoder(self.model.session, self._idle), []
        return forked

    def read_ahead(self, step_tokens: int) -> bool:
        """Read a little of what is expected. False once there is no more to do."""
        decoder, tokens = self._idle, self.expected
        return decoder is not None and not decoder.has_read(tokens) and decoder.step(tokens, step_tokens) is None

    @contextmanager
    def decoder(self) -> Iterator[Decoder]:
        """The decoder that was kept, or a new one while another reply has it."""
        decoder, self._idle, self.expected = self._idle or Decoder(self.model.session), None, []
        try:
            yield decoder
        finally:
            self._idle = decoder

    def chance_of_ending(self, message: Message, room: int) -> Iterator[float | None]:
        """None for each step that only reads, and then the probability."""
        tokens, endings = self.model.prompts.unclosed([JUDGED_AFTER, message], room)
        decoder = Decoder(self.model.session, self._judged)  # a copy, since calls may overlap
        while (logits := decoder.step(tokens)) is None:
            yield None
        self._judged = decoder
        odds = np.exp(logits - logits.max())
        yield float(odds[endings].sum() / odds.sum())
