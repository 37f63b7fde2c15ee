"""Takes a model's reasoning out of its stream. What is left is the written reply."""

import re

_NAMES = (
    "think",
    "thinking",
    "thought",
    "thoughts",
    "reasoning",
    "reflection",
    "scratchpad",
    "inner_monologue",
    "seed:think",
)
_BLOCKS = {f"<{name}>": f"</{name}>" for name in _NAMES} | {
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
_TAGS = (*_BLOCKS, *_BLOCKS.values())
_TAG = re.compile("|".join(map(re.escape, _TAGS)), re.IGNORECASE | re.ASCII)
_TAG_STARTS = frozenset(tag[:length] for tag in _TAGS for length in range(1, len(tag)))
_FIRST_CHARACTER = re.compile(r"[<\[◁]")
_LONGEST = max(map(len, _TAGS))


class ReasoningFilter:
    """Drops reasoning blocks and stray closing tags. Only what may be the start of a tag is delayed."""

    def __init__(self) -> None:
        self._held = ""
        self._closer: str | None = None
        self._reply_began = False
        self._after_leading_block = False

    def feed(self, token: str) -> str:
        text = self._held + token
        kept = []
        position = 0
        for found in _TAG.finditer(text):
            kept.append(self._keep(text[position : found.start()]))
            position = found.end()
            tag = found[0].lower()
            if self._closer is None:
                self._closer = _BLOCKS.get(tag)
                self._after_leading_block = not self._reply_began
            elif tag == self._closer:
                self._closer = None
        hold = _unfinished_tag(text, position)
        self._held = text[hold:]
        return "".join(kept) + self._keep(text[position:hold])

    def close(self) -> str:
        """The text that looked like the start of a tag and was not."""
        held, self._held = self._held, ""
        return self._keep(held)

    def _keep(self, text: str) -> str:
        if self._closer is not None:
            return ""
        if not self._reply_began:
            self._reply_began = bool(text.strip())
            if self._after_leading_block:
                return text.lstrip()
        return text


def _unfinished_tag(text: str, position: int) -> int:
    for found in _FIRST_CHARACTER.finditer(text, max(position, len(text) - _LONGEST)):
        if text[found.start() :].lower() in _TAG_STARTS:
            return found.start()
    return len(text)
