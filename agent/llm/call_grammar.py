"""Constrains the embedded model's tokens, so that a call names a declared tool and follows its schema."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from firstword.agent.llm.chat_template import CallSyntax, Tools
from firstword.agent.llm.messages import new_call_id
from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.errors import FirstwordError

MOST_CALLS = 4  # in one reply; a small model can go on for ever
# Spaced as a template writes it, so that a call need not be read again when it comes back in the history.
JSON_STYLE = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}
# A keyword that cannot be enforced is ignored. The tool checks its arguments again.
LENIENCE = {"lenient": True, "coerce_one_of": True}


class CallGrammar:
    """One model's syntax for calls. `added` holds the tokens that are no plain text, and `end` ends a reply."""

    def __init__(self, tokenizer_file: Path, syntax: CallSyntax, added: dict[str, int], end: int) -> None:
        self._tokenizer = LLTokenizer(tokenizer_file.read_text(encoding="utf-8-sig"), eos_token=end)
        self._syntax = syntax
        self._added = {text: id_ for text, id_ in added.items() if self._tokenizer.is_special_token(id_)}
        self._compiled = lru_cache(maxsize=8)(self._compile)

    def start(self, tools: Tools) -> "CallConstraint":
        return CallConstraint(self._compiled(json.dumps(tools)).deep_copy(), self._syntax, self._tokenizer.eos_token)

    def _compile(self, declarations: str) -> LLMatcher:
        tools = json.loads(declarations)
        matcher = LLMatcher(self._tokenizer, self._grammar(tools), log_level=0)
        if matcher.is_error():
            bad = (tool for tool in tools if LLMatcher.validate_grammar(self._grammar([tool]), self._tokenizer))
            raise FirstwordError(
                f"the embedded model cannot follow the schema of the tool {next(bad, tools[0])['function']['name']} "
                f"({matcher.get_error().splitlines()[0][:200]}); give it simpler parameters"
            )
        return matcher

    def _grammar(self, tools: Tools) -> str:
        """In Lark's notation."""
        opening, middle, closing, separator = self._syntax
        more = f"({self._literal(separator)} call){{0,{MOST_CALLS - 1}}}" if separator else ""
        choices = []
        for function in (tool["function"] for tool in tools):
            schema = _closed({"type": "object", "properties": {}, **function["parameters"]})
            schema["x-guidance"] = JSON_STYLE | LENIENCE
            choices.append(f"{self._literal(function['name'] + middle)} %json {json.dumps(schema)}")
        start = f"{self._literal(opening)} call {more} {self._literal(closing)}"
        return f"start: {start}\ncall[capture]: {' | '.join(choices)}\n"

    def _literal(self, text: str) -> str:
        parts = re.split(f"({'|'.join(map(re.escape, self._added)) or '(?!)'})", text)
        return " ".join(
            f"<[{self._added[part]}]>" if part in self._added else json.dumps(part) for part in parts if part
        )


class CallConstraint:
    """One reply's calls, as they are written."""

    def __init__(self, matcher: LLMatcher, syntax: CallSyntax, end: int) -> None:
        self._matcher = matcher
        self._middle = syntax.middle
        self._end = end

    @property
    def finished(self) -> bool:
        return self._matcher.is_stopped()

    def forced(self) -> list[int]:
        """Take the tokens that can only come next. The model reads them in one pass, which is faster than writing."""
        tokens = self._matcher.compute_ff_tokens()
        self._matcher.consume_tokens(tokens)
        return tokens

    def choose(self, logits: NDArray[np.float32]) -> list[int]:
        """Take the likeliest token that is allowed. There is none if that is the end of the reply."""
        allowed = np.flatnonzero(np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: len(logits)])
        if not len(allowed):
            return []
        token = int(allowed[logits[allowed].argmax()])
        self._matcher.consume_token(token)
        return [] if token == self._end else [token]

    def calls(self) -> list[ToolCall]:
        if not self.finished or self._matcher.is_error():
            raise FirstwordError(
                "the embedded model did not finish its tool call; raise max_tokens, or ask more simply"
            )
        written = dict.fromkeys(text.decode() for _, text in self._matcher.get_captures())
        parts = (text.partition(self._middle) for text in written)
        return [ToolCall(new_call_id(), name, arguments) for name, _, arguments in parts]


def _closed(schema: Any) -> Any:
    """An object that lists its keys gets no others, unless it says so. A small model would make some up."""
    if isinstance(schema, list):
        return [*map(_closed, schema)]
    if not isinstance(schema, dict) or "allOf" in schema:  # its parts list only some of the keys
        return schema
    listed = schema.get("type") == "object" and "properties" in schema
    return ({"additionalProperties": False} if listed else {}) | {key: _closed(value) for key, value in schema.items()}
