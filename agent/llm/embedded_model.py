"""A converted language model, loaded: what all the conversations with it share."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from firstword.agent.llm import smollm
from firstword.agent.llm.chat_template import CallSyntax
from firstword.agent.llm.convert import MODEL_FILE, SETTINGS_FILE, TOKENIZER_FILE
from firstword.agent.llm.prompts import Prompts
from firstword.pipeline.inference.cache import damaged
from firstword.pipeline.inference.sessions import open_session

if TYPE_CHECKING:
    from firstword.agent.llm.call_grammar import CallGrammar

LARGE_BYTES = 1_000_000_000
# No JSON, tag or code block can be written without one of these.
NOT_SPEECH = re.compile(r'[{}<\[`]|":')


class EmbeddedModel:
    def __init__(self, folder: Path) -> None:
        self._tokenizer_file = folder / TOKENIZER_FILE
        try:
            settings = json.loads((folder / SETTINGS_FILE).read_bytes())
            self.prompts = Prompts(self._tokenizer_file, **settings)
        except (OSError, ValueError) as error:
            raise damaged(folder, error) from error
        self._end_mark: str = settings["marks"].get("eos_token", "")
        self.session = open_session(folder / MODEL_FILE, suits_gpu=False)
        _, kv_heads, context, _ = self.session.get_inputs()[-1].shape
        self.context: int = context
        self.is_large = sum(file.stat().st_size for file in folder.iterdir()) > LARGE_BYTES

        self.call_syntax = self.prompts.template.call_syntax
        """None if it cannot call tools."""
        self.uses_decoys = self.call_syntax is None and smollm.was_trained_for_tools(settings["template"], kv_heads)
        if self.uses_decoys:
            self.call_syntax = CallSyntax(smollm.OPENING, smollm.MIDDLE, smollm.CLOSING, smollm.SEPARATOR)

    @cached_property
    def call_grammar(self) -> "CallGrammar":
        from firstword.agent.llm.call_grammar import CallGrammar

        assert self.call_syntax
        end = self.prompts.markup.get(self._end_mark, min(self.prompts.special_ids, default=0))
        return CallGrammar(self._tokenizer_file, self.call_syntax, self.prompts.markup, end)

    @cached_property
    def unspeakable(self) -> NDArray[np.intp]:
        """The tokens that words must do without, where the model has seen calls and might imitate one."""
        tokenizer = self.prompts.tokenizer
        texts = (tokenizer.decode([id_]) for id_ in range(tokenizer.get_vocab_size()))
        found = {id_ for id_, text in enumerate(texts) if NOT_SPEECH.search(text)}
        return np.array(sorted(found - self.prompts.special_ids), np.intp)
