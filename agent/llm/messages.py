"""Reads the text of chat messages."""


def text_of(content: object) -> str:
    """The text of a message's content, which may be a string, a list of parts or null."""
    if isinstance(content, list):
        return "".join(text_of(part.get("text")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""
