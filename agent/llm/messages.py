"""Reads chat messages, and puts them into the shapes that servers insist on."""

import json
import os
from typing import Any, NoReturn

from firstword.pipeline.contracts import Message, ToolCall

# What stands in for a turn that nobody took. They are sent to the server, and never kept in the history.
BEFORE_GREETING = "(The conversation begins.)"
GO_ON = "(Go on.)"
NO_ANSWER = "..."
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Google's mark for others' calls


def text_of(content: object) -> str:
    """The text of a message's content, which may be a string, a list of parts or null."""
    if isinstance(content, list):
        return "".join(text_of(part.get("text")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def new_call_id() -> str:
    return os.urandom(5).hex()[:9]  # Mistral's templates take no other length


def call_entry(call: ToolCall) -> dict[str, Any]:
    """The call as an entry of a message's `tool_calls`. Servers refuse arguments that are not a JSON object."""
    arguments = call.arguments if isinstance(parsed_json(call.arguments), dict) else "{}"
    entry = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
    return {**entry, "extra_content": call.extra_content} if call.extra_content else entry


def parsed_json(text: str) -> Any:
    """None if it is not JSON. Python alone takes NaN and Infinity for that."""
    try:
        return json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError):
        return None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def with_signatures(messages: list[Message]) -> list[Message]:
    """For Gemini, which refuses a round of calls unless the first has a signature, as another model's has not."""
    return [
        {**message, "tool_calls": [{"extra_content": UNSIGNED, **calls[0]}, *calls[1:]]}
        if (calls := message.get("tool_calls"))
        else message
        for message in messages
    ]


def without_signatures(messages: list[Message]) -> list[Message]:
    """For services that refuse a field that they do not know."""
    return [
        {**message, "tool_calls": [{k: v for k, v in call.items() if k != "extra_content"} for call in calls]}
        if (calls := message.get("tool_calls"))
        else message
        for message in messages
    ]


def alternating(messages: list[Message]) -> list[Message]:
    """The conversation as the strictest chat templates take it, with all of its text.

    There is at most one system message, and it is first. Then the user and the assistant take turns, beginning with
    the user. Calls and their results are part of the assistant's turn, and the assistant is the next to speak.
    """
    shaped: list[Message] = []
    for message in messages:
        role, last = message["role"], shaped[-1]["role"] if shaped else "system"
        if role in ("system", "developer"):  # a later one becomes part of the user's turn
            role = "system" if last == "system" else "user"
            message = {"role": role, "content": message.get("content")}
        if role == "assistant" and not (message.get("tool_calls") or text_of(message.get("content")).strip()):
            continue
        if shaped and role == last != "tool" and not shaped[-1].get("tool_calls"):
            message = {**message, "content": _joined(shaped.pop().get("content"), message.get("content"))}
        elif (last, role) == ("system", "assistant"):
            shaped.append({"role": "user", "content": BEFORE_GREETING})
        elif (last, role) == ("tool", "user"):
            shaped.append({"role": "assistant", "content": NO_ANSWER})
        shaped.append(message)
    if not shaped or shaped[-1]["role"] == "system":
        shaped.append({"role": "user", "content": BEFORE_GREETING})
    elif shaped[-1]["role"] == "assistant":
        shaped.append({"role": "user", "content": GO_ON})
    return shaped


def _joined(*contents: object) -> object:
    if not any(isinstance(content, list) for content in contents):
        return "\n".join(filter(None, map(text_of, contents)))
    parts = (each if isinstance(each, list) else [{"type": "text", "text": each}] for each in contents if each)
    return [part for each in parts for part in each]
