"""Takes a model's reasoning, and the frame of its chat template, out of its stream. The rest is the written reply."""

import re

_NAMES = """think thinking thought thoughts reasoning reason reflection scratchpad analysis thought_process
    chain_of_thought inner_monologue internal_monologue inner_thoughts internal_thoughts seed:think"""
# What opens a block, and what may close it.
_BLOCKS = {f"<{name}>": f"</{name}>" for name in _NAMES.split()} | {
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
    # The channels of gpt-oss. A message "to=" someone is a tool call.
    "<|channel|>analysis<|message|>": "<|end|> <|channel|>final<|message|>",
    "<|channel|>analysis to=": "<|call|>",
    "<|channel|>commentary to=": "<|call|>",
    "<|start|>assistant to=": "<|call|>",
    "<|start|>functions.": "<|end|>",
}
_FRAME = (
    "<|start|>assistant",
    "<|channel|>final<|message|>",
    "<|channel|>commentary<|message|>",
    "<|return|>",
    "<|im_start|>assistant",
    "<|start_header_id|>assistant<|end_header_id|>",
    "<start_of_turn>model",
    "<end_of_turn>",
)
_TAGS = sorted({*_BLOCKS, *" ".join(_BLOCKS.values()).split(), *_FRAME}, key=len, reverse=True)
_TAG_STARTS = frozenset(tag[:length] for tag in _TAGS for length in range(1, len(tag)))
_LONGEST = len(_TAGS[0])
_ANY_CASE = re.IGNORECASE | re.ASCII
_TAG = re.compile("|".join(map(re.escape, _TAGS)), _ANY_CASE)
_FIRST_CHARACTER = re.compile(r"[<\[◁]")

# Chat front ends fold reasoning into <details>, and name it in an attribute or in the summary.
_THOUGHT = "(?:reasoning|thinking|thought)"
_WITH_ATTRIBUTES = re.compile(
    rf"""<(?P<name>details)(?: [^<>]{{0,200}}?=["']?(?:{_THOUGHT}|tool_call|code_interpreter)
                             | [^<>]{{0,200}}>\s{{0,20}}<summary>[^<a-z]{{0,8}}(?:<[bi]>)?{_THOUGHT} )
      | <(?P<other>think|{_THOUGHT})[ ][\w-]{{1,30}}=""",
    _ANY_CASE | re.VERBOSE,
)
_WITH_ATTRIBUTES_UNFINISHED = re.compile(
    rf"""<(?: d(?:e(?:t(?:a(?:il?)?)?)?)? | (?:think|{_THOUGHT})[ ][\w-]{{0,30}}
            | details[^<>]{{0,200}}(?:>\s{{0,20}}(?:<[^<]{{0,26}}(?:<[^<]{{0,11}})?)?)? )\Z""",
    _ANY_CASE | re.VERBOSE,
)
# A server that leaves out special tokens turns gpt-oss's channels into "analysisThey want...assistantfinalHello".
_BARE_OPENER, _BARE_CLOSER = "analysis", "assistantfinal"


class ReasoningFilter:
    """Drops reasoning blocks and stray closing tags. Only what may be the start of a tag is delayed."""

    def __init__(self) -> None:
        self._held = ""
        self._closer: re.Pattern[str] | None = None
        self._stream_began = False
        self._reply_began = False
        self._after_leading_block = False

    def feed(self, token: str) -> str:
        return self._filter(self._held + token, final=False)

    def close(self) -> str:
        """The text that looked like the start of a tag and was not."""
        return self._filter(self._held, final=True)

    def _filter(self, text: str, *, final: bool) -> str:
        if not self._stream_began:
            if _BARE_OPENER.startswith(text) and not final:
                self._held = text
                return ""
            self._stream_began = True
            if text.startswith(_BARE_OPENER) and text[len(_BARE_OPENER) :][:1].isupper():
                self._open(_BARE_CLOSER)
        kept = []
        position = 0
        while position < len(text):
            if self._closer:
                if not (found := self._closer.search(text, position)):
                    position = len(text) if final else max(position, len(text) - _LONGEST)
                    break
                self._closer, position = None, found.end()
                continue
            start = found.start() if (found := _FIRST_CHARACTER.search(text, position)) else len(text)
            kept.append(self._keep(text[position:start]))
            position = start
            if not found or (not final and _is_unfinished(text, start)):
                break
            if found := _WITH_ATTRIBUTES.match(text, start):
                self._open(f"</{found['name'] or found['other']}>")
            elif found := _TAG.match(text, start):
                self._open(_BLOCKS.get(found[0].lower()))
            else:
                kept.append(self._keep(text[start]))
            position = found.end() if found else start + 1
        self._held = text[position:]
        return "".join(kept)

    def _open(self, closers: str | None) -> None:
        self._closer = re.compile("|".join(map(re.escape, closers.split())), _ANY_CASE) if closers else None
        self._after_leading_block = not self._reply_began

    def _keep(self, text: str) -> str:
        if not self._reply_began:
            self._reply_began = bool(text.strip())
            if self._after_leading_block:
                return text.lstrip()
        return text


def _is_unfinished(text: str, start: int) -> bool:
    if len(text) - start < _LONGEST and text[start:].lower() in _TAG_STARTS:
        return True
    return bool(_WITH_ATTRIBUTES_UNFINISHED.match(text, start)) and not _WITH_ATTRIBUTES.match(text, start)
