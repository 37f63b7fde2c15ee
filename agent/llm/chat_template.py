"""A model's own chat template, and what it shows of how the model calls tools."""

import json
import os.path
import time
from typing import Any, NamedTuple, NoReturn, TypeAlias

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from firstword.agent.llm import smollm
from firstword.agent.llm.messages import alternating
from firstword.pipeline.contracts import Message
from firstword.pipeline.errors import FirstwordError, describe

Tools: TypeAlias = list[dict[str, Any]]
"""Declarations in OpenAI's shape."""


class CallSyntax(NamedTuple):
    """A call is `opening`, the tool's name, `middle`, the arguments as JSON, and `closing`."""

    opening: str
    middle: str
    closing: str
    separator: str | None
    """What stands between one call's arguments and the next one's name, if the model can make several."""


class ChatTemplate:
    """Messages have text for content, and calls have objects for arguments."""

    def __init__(self, source: str, marks: dict[str, str]) -> None:
        # A template comes with a downloaded model, so it runs in a sandbox.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = _to_json
        names = {**marks, "raise_exception": _refuse, "strftime_now": time.strftime, "enable_thinking": False}
        self._template = jinja.from_string(source, globals=names)
        self.call_syntax = self._find_call_syntax()
        """None if the template has no place for tools, or does not write calls as JSON."""

    def render(self, messages: list[Message], tools: Tools) -> str:
        """The prompt for the assistant's next message."""
        if self.call_syntax is None:
            messages, tools = smollm.as_plain_chat(messages, tools), []
        try:
            return self._render(messages, tools)
        except FirstwordError:
            return self._render(_strictly_alternating(messages), tools)

    def _render(self, messages: list[Message], tools: Tools, *, ask: bool = True) -> str:
        try:
            return self._template.render(messages=messages, tools=tools or None, add_generation_prompt=ask)
        except (TemplateError, TypeError) as error:
            raise FirstwordError(
                f"the model's chat template refused the conversation ({describe(error)}); choose another model"
            ) from error

    def _find_call_syntax(self) -> CallSyntax | None:
        """Have the template write made-up calls, and see what it puts around their names and arguments."""
        name, arguments = "probe_name", {"probe_key": 1}
        function = {"name": name, "description": "", "parameters": {"type": "object", "properties": {}}}
        call = {"id": "probe0001", "type": "function", "function": {"name": name, "arguments": arguments}}

        def with_reply(**reply: Any) -> str:
            messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "", **reply}]
            try:
                return self._render(messages, [{"type": "function", "function": function}], ask=False)
            except FirstwordError:
                return ""

        before, _, after = with_reply(content="PROBE").partition("PROBE")
        if name not in before:
            return None

        def around(calls: int) -> list[str]:
            text = with_reply(tool_calls=[call] * calls)
            text = text[len(os.path.commonprefix([before, text])) :].removesuffix(after)  # noqa: RUF071  (not paths)
            return text.replace(_to_json(arguments), name).split(name)

        one, two = around(1), around(2)
        if len(one) != 3 or not one[0] or not one[1]:
            return None
        return CallSyntax(one[0], one[1], one[2], two[2] if len(two) == 5 else None)


def _strictly_alternating(messages: list[Message]) -> list[Message]:
    """For templates that allow a system message only at the start, and then need the user to speak first."""
    system = [message for message in messages[:1] if message["role"] == "system"]
    rest = [{**each, "role": "user"} if each["role"] == "system" else each for each in messages[len(system) :]]
    greeted = [{"role": "user", "content": "Hello."}] if rest and rest[0]["role"] == "assistant" else []
    return alternating([*system, *greeted, *rest])


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """As models saw it in training. Jinja's own filter sorts keys and escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(reason: str) -> NoReturn:
    raise TemplateError(reason)
