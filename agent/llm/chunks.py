"""Reads a streamed chat completion, as servers really send it. No I/O."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from firstword.agent.llm.messages import new_call_id, parsed_json, text_of
from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.net.service import error_text

STATUSES = {"rate_limit_error": 429, "server_error": 500, "overloaded_error": 529}  # by an error's `type`
FAULTY_END = re.compile("content_filter|error|abort|malformed", re.IGNORECASE)  # in a `finish_reason`
LONGEST_PLAIN_BODY = 16_384  # bytes
USAGE = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}


class BrokenReply(Exception):
    """The stream reported a fault or made no sense. Its message completes "The server ..."."""

    def __init__(self, what: str, status: int | None = None) -> None:
        super().__init__(what)
        self.status = status


@dataclass
class _PartialCall:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra_content: dict[str, Any] | None = None


class ChunkReader:
    """Takes the bytes of the response and gives the text to speak, then the tool calls.

    The openai SDK's reader builds a model for every chunk, and drops the `error:` lines of llama.cpp.
    """

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self.reasoning = False
        """Whether the latest thing that the model wrote was reasoning."""
        self.unspoken = 0
        """How many chunks have held reasoning, or part of a call."""
        self.usage: dict[str, int] = {}
        self._unread = b""
        self._calls: list[_PartialCall] = []
        self._plain_body = b""  # what came before any event
        self._event = ""
        self._saw_event = False
        self._saw_text = False
        # A server that counts in UTF-16 may send the halves of an emoji in two chunks. A half cannot be encoded.
        self._join_halves = codecs.getincrementaldecoder("utf-16-le")("replace").decode

    @property
    def calling(self) -> bool:
        """Whether a tool call has begun."""
        return bool(self._calls)

    def feed(self, data: bytes) -> Iterator[str]:
        if not self._saw_event:
            self._plain_body = (self._plain_body + data)[:LONGEST_PLAIN_BODY]
        lines = (self._unread + data).splitlines(keepends=True)
        self._unread = lines.pop() if lines and not lines[-1].endswith((b"\n", b"\r")) else b""
        for line in lines:
            field, _, value = line.decode(errors="replace").removeprefix("\ufeff").partition(":")
            value = value.strip()
            if field == "event" or not field.strip():
                self._event = value if field == "event" else ""
            if field == "error" or (field, self._event) == ("data", "error"):
                raise _reported(parsed_json(value) or value)
            if field == "data" and value not in ("", "[DONE]") and (text := self._read_chunk(value)):
                self._saw_text = True
                yield text

    def finish(self) -> list[ToolCall]:
        """The tool calls, once the stream has ended. Raises if the reply is not whole."""
        if not self._saw_event:
            body = parsed_json(self._plain_body.decode(errors="replace"))
            if isinstance(body, dict) and (error := _error_in(body)):  # some servers give every answer the status 200
                raise _reported(error)
            raise BrokenReply("did not answer with a stream of chat chunks")
        if self.finish_reason is None:
            raise BrokenReply("broke off before the end of its reply")
        if FAULTY_END.search(str(self.finish_reason)):
            raise BrokenReply(f"stopped its reply ({self.finish_reason})")
        if self.finish_reason == "length" and not self._saw_text and not self._calls:
            raise BrokenReply("used up max_tokens before its first word, as a reasoning model can")
        calls: dict[str, ToolCall] = {}
        for call in self._calls:
            if call.name:
                id_ = _whole(call.id)
                id_ = id_ if id_ and id_ not in calls else new_call_id()  # a result names its call only by this
                arguments = "{}" if call.arguments.strip() in ("", "null") else _whole(call.arguments)
                calls[id_] = ToolCall(id_, _whole(call.name), arguments, call.extra_content)
        if self.finish_reason in ("tool_calls", "function_call") and not self._saw_text and not calls:
            raise BrokenReply("ended its reply for a tool call, and sent none")
        return list(calls.values())

    def _read_chunk(self, value: str) -> str:
        self._saw_event = True
        try:
            chunk = json.loads(value)
            if error := _error_in(chunk):
                raise _reported(error)
            if isinstance(usage := chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"), dict):
                self.usage |= {ours: usage[name] for name, ours in USAGE.items() if type(usage.get(name)) is int}
            choice = (chunk.get("choices") or [{}])[0]
            if error := choice.get("error"):
                raise _reported(error)
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            delta = choice.get("delta") or {}
            for fragment in delta.get("tool_calls") or ():
                self._add_fragment(fragment)
            text = text_of(delta.get("content")) or text_of(delta.get("refusal"))
            reasons, calls = _has_reasoning(delta), bool(delta.get("tool_calls"))
            self.reasoning = (self.reasoning or reasons) and not (text.strip() or calls)
            self.unspoken += reasons or calls
            return self._join_halves(_halves(text))
        except (ValueError, AttributeError, TypeError, KeyError, RecursionError) as error:
            raise BrokenReply("sent a chunk that is not a chat completion") from error

    def _add_fragment(self, fragment: dict[str, Any]) -> None:
        function = fragment.get("function") or {}
        id_, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        call = self._call_for(fragment.get("index"), id_, name)
        call.id = call.id or id_
        call.name = call.name or name
        if isinstance(extra := fragment.get("extra_content"), dict):
            call.extra_content = (call.extra_content or {}) | extra
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        if arguments.strip() and call.arguments == "{}":  # it only stood in for those that follow
            call.arguments = ""
        if arguments != "{}" or parsed_json(call.arguments) is None:
            call.arguments += arguments

    def _call_for(self, index: int | None, id_: str, name: str) -> _PartialCall:
        """The call that a fragment carries on, or a new one. Some servers give no index, and some give all calls 0."""
        candidates = [call for call in self._calls if index is None or call.index in (index, None)]
        for call in candidates:
            if id_ and call.id == id_:
                return call
        if candidates:
            latest = candidates[-1]
            named_again = name and latest.name and (name != latest.name or parsed_json(latest.arguments) is not None)
            # Some servers give every fragment a new id, so that alone begins no call.
            is_whole = not latest.name or parsed_json(latest.arguments) not in (None, {})
            if not named_again and not (id_ and latest.id and (name or is_whole)):
                return latest
        self._calls.append(_PartialCall(index))
        return self._calls[-1]


def _has_reasoning(delta: dict[str, Any]) -> bool:
    parts = content if isinstance(content := delta.get("content"), list) else ()
    in_parts = any(isinstance(part, dict) and part.get("type") == "thinking" for part in parts)
    return in_parts or any(delta.get(name) for name in ("reasoning", "reasoning_content", "reasoning_details"))


def _error_in(chunk: dict[str, Any]) -> object:
    if chunk.get("object") == "error":  # vLLM's and SGLang's older shape
        return chunk
    return chunk.get("error") or (chunk.get("x_groq") or {}).get("error")


def _reported(error: object) -> BrokenReply:
    facts = error if isinstance(error, dict) else {}
    status = code if type(code := facts.get("code")) is int else STATUSES.get(str(facts.get("type")))
    return BrokenReply(f"failed during its reply ({error_text(error)})", status)


def _halves(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def _whole(text: str) -> str:
    return _halves(text).decode("utf-16-le", "replace")
