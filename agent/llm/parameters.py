"""What goes into a chat request beside the messages: firstword's defaults, and over them the user's own."""

import json
import re
from collections.abc import Mapping
from typing import Any

from firstword.agent.llm.services import LLMService
from firstword.pipeline.errors import FirstwordError

RESERVED = {
    "model": "use the setting `model`",
    "messages": "leave it out",
    "stream": "leave it out",
    "tools": "give the agent its tools",
}
ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")  # servers refuse these in a request without tools
SETS_REASONING = re.compile(r'"(reasoning|reasoning_effort|think|thinking|thinking_config|output_config)":')


class Parameters:
    """A default gives way when the server objects to it. The user's own never do, so that the objection is seen."""

    def __init__(
        self, service: LLMService, own: Mapping[str, Any], max_tokens: int | None, temperature: float | None
    ) -> None:
        self._own = dict(own)
        self._reasoning = [] if SETS_REASONING.search(json.dumps(self._own)) else list(service.least_reasoning)
        self._defaults: dict[str, Any] = {"temperature": temperature}
        if not {"max_tokens", "max_completion_tokens"} & set(own):
            self._defaults[service.limit_parameter] = max_tokens
        if service.usage_on_request:
            self._defaults["stream_options"] = {"include_usage": True}

    def for_request(self, *, with_tools: bool) -> dict[str, Any]:
        merged = {**self._defaults, **(self._reasoning[0] if self._reasoning else {}), **self._own}
        left_out = () if with_tools else ONLY_WITH_TOOLS
        return {name: value for name, value in merged.items() if value is not None and name not in left_out}

    def give_way(self, objection: str) -> None:
        """Change a default as a server's refusal asks. An address does not say which dialect is behind it."""
        if "max_completion_tokens" in objection and "max_tokens" in self._defaults:
            self._defaults["max_completion_tokens"] = self._defaults.pop("max_tokens")
        elif re.search("stream_options|include_usage", objection):
            self._defaults.pop("stream_options", None)
        elif re.search("think|reasoning", objection, re.IGNORECASE) and not any(k in objection for k in self._own):
            self._reasoning = self._reasoning[1:]


def checked_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    try:
        copy: dict[str, Any] = json.loads(json.dumps({**parameters}, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise FirstwordError(f"bad llm_parameters ({error}); give a table of values that JSON can hold") from None
    for name in sorted(RESERVED.keys() & copy.keys()):
        raise FirstwordError(f"llm_parameters cannot set {name!r}; {RESERVED[name]}")
    return copy


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """No error shows a value, or a wrong name, which may be a whole pasted line."""
    if not isinstance(headers, Mapping) or not all(re.fullmatch(r"[\w.-]+", str(name), re.ASCII) for name in headers):
        raise FirstwordError('bad llm_headers; give a table from names to values, as in { X-Team = "blue" }')
    for name, value in headers.items():
        if not (isinstance(value, str) and value.strip().isascii() and value.strip().isprintable()):
            raise FirstwordError(f"bad value for the header {name} in llm_headers; give one line of ASCII text")
    return {str(name): value.strip() for name, value in headers.items()}
