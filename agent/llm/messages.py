"""Reads the text of chat messages."""

from firstword.pipeline.contracts import Message


def text_of(content: object) -> str:
    """The text of a message's content, which may be a string, a list of parts or null."""
    if isinstance(content, list):
        return "".join(text_of(part.get("text")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def alternating(messages: list[Message]) -> list[Message]:
    """For chat templates that refuse two prompts in a row, as after an interruption before the first word."""
    merged: list[Message] = []
    for message in messages:
        if merged and message["role"] == merged[-1]["role"] == "user":
            merged[-1] = {"role": "user", "content": "\n".join(text_of(m["content"]) for m in (merged[-1], message))}
        else:
            merged.append(message)
    return merged
