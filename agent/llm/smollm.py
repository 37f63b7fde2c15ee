"""Tools for SmolLM2-1.7B, which was trained to call them although its chat template has no place for them.

Its model card lists the tools in the system prompt, and tells it to do nothing but call them. Told that, it calls one
for nearly anything. Told that it may also talk, it hardly ever calls. But it is good at picking the tool that fits,
so it is also shown two decoys, which stand for an answer in words.
"""

import json
from typing import Any

from firstword.pipeline.contracts import Message

OPENING, MIDDLE, CLOSING, SEPARATOR = '<tool_call>[{"name": "', '", "arguments": ', "}]</tool_call>", '}, {"name": "'
DECOYS = [
    {
        "name": "general_knowledge",
        "description": "Answer a trivia question about facts that never change, "
        "such as geography, history, science or words.",
        "parameters": {"question": {"type": "string"}},
    },
    {
        "name": "chat",
        "description": "Reply to a greeting, thanks, a goodbye, a remark or small talk, or tell a joke.",
        "parameters": {"message": {"type": "string"}},
    },
]
# It calls when the chance that it opens a call, times its odds on a real tool against the decoys, has a logarithm
# above this. The first number alone drifts with the conversation, and the second alone takes a city for the weather.
LEAST_EVIDENCE = -1.5

_KV_HEADS = 32  # the smaller two, which share its template, have 3 and 5
_INSTRUCTIONS = """You have access to the following tools:
<tools>%s</tools>

To use a tool, reply in this format and with no other text:
<tool_call>[{"name": "func_name1", "arguments": {"argument1": "value1"}}]</tool_call>
If no tool is needed, answer the user yourself in plain words."""
_AFTER_RESULTS = "Tell me in a sentence."  # or it may take a result for a complaint, and apologise


def was_trained_for_tools(template: str, kv_heads: int) -> bool:
    return "named SmolLM" in template and kv_heads == _KV_HEADS


def as_plain_chat(messages: list[Message], tools: list[dict[str, Any]]) -> list[Message]:
    """The same conversation for a template that knows only system, user and assistant messages.

    With no tools, earlier calls are left out, so that the model does not imitate them.
    """
    chat: list[Message] = []
    for previous, message in zip([{}, *messages], messages, strict=False):
        role, content = message["role"], message["content"]
        if role == "tool":
            earlier = chat.pop()["content"].removesuffix(_AFTER_RESULTS) if previous.get("role") == "tool" else ""
            result = "done" if content in ("", "null") else content  # shown nothing, it reports a failure
            role, content = "user", f"{earlier}Result: {result}\n{_AFTER_RESULTS}"
        elif calls := message.get("tool_calls"):
            if tools:
                content += f"<tool_call>{_json([call['function'] for call in calls])}</tool_call>"
            elif not content:
                continue
        chat.append({"role": role, "content": content})
    if not tools:
        return chat
    names = {tool["function"]["name"] for tool in tools}
    listed = [*(_compact(tool["function"]) for tool in tools), *(each for each in DECOYS if each["name"] not in names)]
    own = [chat.pop(0)["content"]] if chat and chat[0]["role"] == "system" else []
    return [{"role": "system", "content": "\n\n".join([_INSTRUCTIONS % _json(listed), *own])}, *chat]


def _compact(function: dict[str, Any]) -> dict[str, Any]:
    """A list of parameters takes a third fewer tokens than their schema, and it was trained on both."""
    schema = function["parameters"]
    parameters = schema if "$defs" in schema else schema.get("properties", {})
    return {"name": function["name"], "description": function["description"], "parameters": parameters}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
