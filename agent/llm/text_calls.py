"""Takes tool calls that were written as text out of a reply, as servers pass them on when their parser misses them."""

import copy
import re
from collections.abc import AsyncIterable, AsyncIterator, Generator, Sequence
from typing import Any, TypeAlias, TypeVar

from firstword.agent.llm import call_formats
from firstword.agent.llm.call_formats import WrittenCall
from firstword.agent.llm.messages import new_call_id, parsed_json
from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.logs import get_logger
from firstword.pipeline.streams import BUSY, checked, closing
from firstword.pipeline.text import ReasoningFilter

logger = get_logger(__name__)

T = TypeVar("T")
Waiting: TypeAlias = Generator[None, None, T]
"""A step of the scanner, which yields whenever it needs more text."""

# A call follows each of these.
MARKERS = (
    *("<tool_call>", "<tool_calls>", "<toolcall>", "<TOOLCALL>", "<function_call>", "<function_calls>", "[TOOL_CALLS]"),
    *(
        "<|python_tag|>",
        "<|tool_call|>",
        "<|tool_call_start|>",
        "<|tool_calls_section_begin|>",
        "<｜tool▁calls▁begin｜>",
    ),
    *("```tool_code", "```tool_call"),
)
END_MARKERS = (
    *(f"</{marker[1:]}" for marker in MARKERS if re.fullmatch(r"<\w+>", marker)),
    *("<|eom_id|>", "<|tool_call_end|>", "<|tool_calls_section_end|>", "<｜tool▁calls▁end｜>", "</function>"),
)
# A call that is one element, by its start and its end.
ELEMENTS = {
    "<function=": "</function>",
    "<function name=": "</function>",
    "<invoke name=": "</invoke>",
    "<|tool_call_begin|>": "<|tool_call_end|>",
    "<｜tool▁call▁begin｜>": "<｜tool▁call▁end｜>",
    "<|channel|>commentary to=": "<|call|>",
    "<|start|>assistant<|channel|>commentary to=": "<|call|>",
}
# Gemma's, whose arguments are not JSON.
GEMMA_ELEMENTS = {"<|tool_call>call:": "<tool_call|>", "<start_function_call>call:": "<end_function_call>"}
TAGS = (*MARKERS, *END_MARKERS, *ELEMENTS, *GEMMA_ELEMENTS)
AFTER_NAME = ("(", "{", "\n{", "[ARGS]", "[CALL_ID]", "<arg_key>", "\n<arg_key>", "</tool_call>")
FENCES = ("```json", "```python", "```xml", "```")
FIRST_KEYS = (*call_formats.NAME_KEYS, *call_formats.WRAPPER_KEYS, "arguments", "parameters", "type", "id")
LONGEST_GAP = 80  # of white space inside the opening of a call
FIRST_CHARACTER = re.compile(r"[<\[{`]")


async def without_text_calls(
    stream: AsyncIterable[str | ToolCall | None], tools: Sequence[dict[str, Any]] = ()
) -> AsyncIterator[str | ToolCall | None]:
    """A call that names one of `tools` becomes a `ToolCall`, and any other is dropped.

    Text is held back only from a `<`, `[`, `{` or backquote, and only while it can still be a call.
    """
    scanner = _Scanner(tools)
    async with closing(checked(stream)) as items:
        try:
            async for item in items:
                if isinstance(item, str) and item:
                    for each in scanner.feed(item) or [BUSY if item.strip() else ""]:
                        yield each
                elif not (isinstance(item, ToolCall) and scanner.has_found(item)):
                    yield item
        except Exception:
            for each in scanner.close():
                if isinstance(each, str):  # a broken reply's words are still spoken, and its calls are not run
                    yield each
            raise
    for each in scanner.close():
        yield each


class _Scanner:
    """Reads as if it had all of the text. Each character is looked at a bounded number of times."""

    def __init__(self, tools: Sequence[dict[str, Any]]) -> None:
        declared = (tool.get("function", tool) for tool in tools)
        schemas = {tool["name"]: (tool.get("parameters") or {}).get("properties") for tool in declared}
        self._schemas = {name: each if isinstance(each, dict) else {} for name, each in schemas.items()}
        self._text, self._start, self._ended = "", 0, False  # all before `_start` has been dealt with
        self._output: list[str | ToolCall] = []
        self._found: list[tuple[str, object]] = []
        self._reasoning = ReasoningFilter()
        self._line_is_open = self._in_code = False
        self._steps = self._scan()

    def feed(self, text: str) -> list[str | ToolCall]:
        self._text, self._start = self._text[self._start :] + text, 0
        next(self._steps, None)
        output, self._output = self._output, []
        return output

    def close(self) -> list[str | ToolCall]:
        self._ended = True
        return self.feed("")

    def has_found(self, call: ToolCall) -> bool:
        """Some servers parse a call and pass on its text as well."""
        return (call.name, parsed_json(call.arguments)) in self._found

    def _scan(self) -> Waiting[None]:
        while (yield from self._peek(0)):
            found = FIRST_CHARACTER.search(self._text, self._start)
            self._speak((found.start() if found else len(self._text)) - self._start)
            # A model that reasons about a call has not made it.
            if found and copy.copy(self._reasoning).feed("."):
                yield from self._possible_call()
            elif found:
                self._speak(1)

    def _possible_call(self) -> Waiting[None]:
        if tag := (yield from self._one_of(TAGS, 0)):
            yield from self._tagged(tag)
            return
        named = yield from self._one_of([f"<{name}>" for name in self._schemas], 0)
        if named and (yield from self._peek((yield from self._after_space(len(named))))) == "{":
            self._end_line()
            yield from self._element(f"</{named[1:]}")
            return
        fence = yield from self._one_of(FENCES, 0)
        if fence and self._in_code:
            self._in_code = False
            self._speak(len(fence))
            return
        start = yield from self._after_space(len(fence))
        if fence and (tag := (yield from self._one_of(TAGS, start))):
            self._take(start)
            yield from self._tagged(tag)
        elif not (yield from self._untagged(start)):
            self._in_code = self._in_code or bool(fence)
            return
        if fence:
            while (yield from self._skip(*END_MARKERS)):
                pass
            yield from self._skip("```")

    def _tagged(self, tag: str) -> Waiting[None]:
        if tag in ELEMENTS:
            self._end_line()
            yield from self._element(ELEMENTS[tag], len(tag))
            return
        self._take(len(tag))
        if ending := GEMMA_ELEMENTS.get(tag):
            self._end_line()
            end = 0
            while (yield from self._peek(end)) and not (yield from self._one_of((ending,), end)):
                end += 1
            self._run(call_formats.from_gemma(self._take(end)))
            yield from self._skip(ending)
        while tag in MARKERS and (yield from self._after_marker()):
            yield from self._skip(",", ";")
        if tag.startswith("```"):
            yield from self._skip("```")

    def _after_marker(self) -> Waiting[bool]:
        """Takes one call in any form. Words that follow a marker are still words."""
        start = end = yield from self._after_space(0)
        while end - start < 100 and re.fullmatch(r"[\w.-]", (yield from self._peek(end)), re.ASCII):
            end += 1
        if start == end:
            if (yield from self._peek(start)) not in ("{", "["):
                return False
            self._end_line()
            text = self._take((yield from self._closing_bracket(start)))
            self._run(call_formats.from_data(text, self._schemas) or call_formats.from_python(text, self._schemas))
            return True
        follows = yield from self._one_of(AFTER_NAME, end)
        if not follows:
            return False
        self._end_line()
        if "<" in follows or follows == "[CALL_ID]":
            yield from self._element("</tool_call>")
            return False
        text = self._take((yield from self._closing_bracket(end + len(follows) * (follows == "[ARGS]"))))
        self._run((call_formats.from_python if follows == "(" else call_formats.from_element)(text, self._schemas))
        return True

    def _element(self, ending: str, end: int = 0) -> Waiting[None]:
        """One that holds JSON ends with that, since its last marker may be missing."""
        has_parameters, is_xml = False, ending.startswith("</")
        while (character := (yield from self._peek(end))) and not (yield from self._one_of((ending,), end)):
            has_parameters = has_parameters or bool((yield from self._one_of(("<parameter", "<arg_key"), end)))
            if character == "{" and not has_parameters:
                end = yield from self._closing_bracket(end)
                break
            if is_xml and not has_parameters and character.isspace() and (yield from self._peek(end + 1)).isalpha():
                self._take(end)  # words follow, so the tag was only mentioned
                return
            end += 1
        self._run(call_formats.from_element(text := self._take(end), self._schemas))
        if "```" in text.partition("{")[0]:
            yield from self._skip("```")
        yield from self._skip(ending)

    def _untagged(self, start: int) -> Waiting[bool]:
        """JSON whose first key is one that calls have, or Python calls to declared tools. All else is spoken."""
        first = start
        if (yield from self._peek(start)) == "[":
            first = yield from self._after_space(start + 1)
        if (yield from self._peek(first)) == "{":
            keys = [f"{quote}{key}{quote}" for key in (*FIRST_KEYS, *self._schemas) for quote in "\"'"]
            read, opens = (
                call_formats.from_data,
                (yield from self._one_of(keys, (yield from self._after_space(first + 1)))),
            )
        else:
            names = [f"{name}(" for name in self._schemas if first]
            read, opens = call_formats.from_python, (yield from self._one_of(names, first))
        if not opens:
            self._speak(max(start, 1))
            return False
        end = yield from self._closing_bracket(start)
        if calls := read(self._text[self._start + start : self._start + end], self._schemas):
            self._end_line()
            self._take(end)
            self._run(calls)
        else:
            self._speak(end)
        return bool(calls)

    def _closing_bracket(self, start: int) -> Waiting[int]:
        """The end of the first bracket from `start`, or the place where it turns out never to close."""
        end, depth, quote, last, word_at = start, 0, "", "", start
        while character := (yield from self._peek(end)):
            if quote:
                end += character == "\\"
                quote = "" if character == quote else quote
            elif character in "<`":
                return end
            elif character in "\"'" and last in "[{(,:=":
                quote = character
            elif character in "[{(":
                depth += 1
            elif character in "]})" and (depth := depth - 1) <= 0:
                return end + 1
            elif character.isalnum() and not (before := self._text[self._start + end - 1]).isalnum():
                if character.isalpha() and before.isspace() and last.isalpha():  # two words in a row are prose
                    return word_at
                word_at = end
            last = last if character.isspace() else character
            end += 1
        return len(self._text) - self._start

    def _peek(self, offset: int) -> Waiting[str]:
        """Empty past the end of the reply."""
        while self._start + offset >= len(self._text) and not self._ended:
            yield
        return self._text[self._start + offset : self._start + offset + 1]

    def _one_of(self, choices: Sequence[str], offset: int) -> Waiting[str]:
        """The longest choice that stands at `offset`, or "". It waits only while one of them may still come."""
        found, length = "", 0
        while choices and (character := (yield from self._peek(offset + length))):
            choices = [choice for choice in choices if choice[length] == character]
            length += 1
            found = next((choice for choice in choices if len(choice) == length), found)
            choices = [choice for choice in choices if len(choice) > length]
        return found

    def _after_space(self, offset: int) -> Waiting[int]:
        end = offset
        while end < offset + LONGEST_GAP and (yield from self._peek(end)).isspace():
            end += 1
        return end

    def _skip(self, *endings: str) -> Waiting[bool]:
        if ending := (yield from self._one_of(endings, start := (yield from self._after_space(0)))):
            self._take(start + len(ending))
        return bool(ending)

    def _take(self, length: int) -> str:
        self._start += length
        return self._text[self._start - length : self._start]

    def _speak(self, length: int) -> None:
        if text := self._take(length):
            self._reasoning.feed(text)
            _, newline, line = text.rpartition("\n")
            self._line_is_open = bool(line.strip()) or (self._line_is_open and not newline)
            if self._output and isinstance(last := self._output[-1], str) and len(last) < 1000:
                self._output[-1] = last + text
            else:
                self._output.append(text)

    def _end_line(self) -> None:
        """The text before a call is spoken while the call is written, and stays apart from any after it."""
        if self._line_is_open:
            self._output.append("\n\n")
            self._line_is_open = False

    def _run(self, calls: list[WrittenCall]) -> None:
        declared = [call for call in calls if call.name in self._schemas]
        if not calls or len(declared) < len(calls):
            logger.warning("The LLM wrote a tool call that names no declared tool. It is neither spoken nor run")
        for name, arguments in declared:
            self._found.append((name, parsed_json(arguments)))
            self._output.append(ToolCall(new_call_id(), name, arguments))
