"""Turns a conversation into the tokens of a prompt that fits the embedded model's context."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from firstword.agent.llm.chat_template import ChatTemplate, Tools
from firstword.agent.llm.messages import parsed_json, text_of
from firstword.agent.llm.remote import PromptTooLong
from firstword.pipeline.contracts import Message
from firstword.pipeline.errors import FirstwordError

FRAME_TOKENS = 6  # about what a template puts around one message
LONGEST_TOKEN = 20  # characters, on average; a text too long even by this measure is not worth encoding
# Dropping a turn means reading all the later ones again, so many are dropped at once, and seldom. Both are shares
# of the room for earlier turns. The rest is kept free for the next question.
DROP_ABOVE, DROP_TO = 0.9, 0.3


class Prompts:
    def __init__(self, tokenizer_file: Path, template: str, marks: dict[str, str]) -> None:
        self.tokenizer = Tokenizer.from_file(tokenizer_file).compile()
        self.template = ChatTemplate(template, marks)
        added = self.tokenizer.added_tokens.items()
        self.special_ids = frozenset(id_ for id_, token in added if token.special or token.content in marks.values())
        self.markup = {
            token.content: id_ for id_, token in added if id_ in self.special_ids or re.match("<.+>$", token.content)
        }
        """The special tokens, and others that only a template should write, such as `<tool_call>`."""
        self._markup_start = re.compile(f"(?=(?:{'|'.join(map(re.escape, self.markup)) or '(?!)'})).")
        self._count = lru_cache(maxsize=1024)(lambda text: len(self.encode(text)))

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def question(self, messages: list[Message], room: int, tools: Sequence[dict[str, Any]] = ()) -> list[int]:
        """The prompt for a reply to `messages`, in at most `room` tokens."""
        system, turns = _split(messages)
        shown = self._plain(_concise(list(tools)))
        return self._fitted(system, self._recent(system, turns[:-1], room, shown) + turns[-1:], room, shown)[1]

    def opening(self, messages: list[Message], room: int, tools: Sequence[dict[str, Any]] = ()) -> list[int]:
        """How the next prompt will begin: up to the next question's first word, or to the last word of its draft."""
        system, turns = _split(messages if _roles(messages[-1:]) == ["user"] else [*messages, {"content": ""}])
        shown = self._plain(_concise(list(tools)))
        try:
            turns, _ = self._fitted(system, self._recent(system, turns[:-1], room, shown) + turns[-1:], room, shown)
        except FirstwordError:  # the request will say why, and reading part of it would only delay the one after
            return []
        *before, draft = (message for turn in turns for message in turn)
        # It is what the prompts for two different ways of going on begin with.
        one, other = (
            self.encode(self._render([*system, *before, {**draft, "content": f"{draft['content']}{rest}"}], shown))
            for rest in ((" cat", " dog") if draft["content"] else ("cat", "dog"))
        )
        return [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))]

    def unclosed(self, messages: list[Message], room: int) -> tuple[list[int], list[int]]:
        """The prompt up to the last word of the question, and the tokens that would end it there."""
        tokens = self.question(messages, room)
        # The frame that follows a question is what the prompts for two different ones end with.
        one, other = (self.question([{"role": "user", "content": word}], room) for word in ("cat", "dog"))
        frame = next(count for count in range(len(one)) if one[-1 - count] != other[-1 - count])
        end = len(tokens) - frame
        return tokens[:end], sorted({*tokens[end : end + 1], *(self.encode(mark)[-1] for mark in ".?!")})

    def _fitted(
        self, system: list[Message], turns: list[list[Message]], room: int, tools: Tools
    ) -> tuple[list[list[Message]], list[int]]:
        """The latest turns that really fit, and their prompt."""
        while True:
            text = self._render([*system, *(message for turn in turns for message in turn)], tools)
            tokens = self.encode(text) if len(text) <= room * LONGEST_TOKEN else None
            if tokens is not None and len(tokens) <= room:
                return turns, tokens
            if len(turns) <= 1:
                length = f"{len(text):,} characters" if tokens is None else f"{len(tokens)} tokens"
                raise PromptTooLong(
                    f"the prompt{' with its tools' if tools else ''} is {length} long and the embedded model has room "
                    f"for {room}{' tokens' if tokens is None else ''}; shorten it, or choose a server with --llm",
                    None,
                    "",
                )
            turns = turns[-1:] if tokens is None else turns[1:]

    def _recent(
        self, system: list[Message], turns: list[list[Message]], room: int, tools: Tools
    ) -> list[list[Message]]:
        """The finished turns to keep. It replays the conversation's growth, so one more turn seldom moves the cut."""
        if not turns:
            return []
        room -= self._size([self._render([*system, {"role": "user", "content": ""}], tools)], room)
        sized = [(turn, self._size(map(_text_and_calls, turn), room)) for turn in turns]
        # A question that was refused for its length must cost the next one nothing.
        sized = [(turn, size) for turn, size in sized if size <= room * DROP_ABOVE or "assistant" in _roles(turn)]
        first = total = 0
        for latest, (_, size) in enumerate(sized):
            total += size
            if total > room * DROP_ABOVE:
                while total > room * DROP_TO and (first < latest or (first == latest and size > room)):
                    total -= sized[first][1]
                    first += 1
        return [turn for turn, _ in sized[first:]]

    def _size(self, texts: Iterable[str], room: int) -> int:
        return sum(
            (room if len(text) > room * LONGEST_TOKEN else self._count(_encodable(text))) + FRAME_TOKENS
            for text in texts
        )

    def _render(self, messages: list[Message], tools: Tools) -> str:
        return self.template.render(self._plain(messages), tools)

    def _plain(self, value: Any) -> Any:
        """Put a space inside any markup token, so that text cannot end its turn or pose as another role."""
        if isinstance(value, dict):
            return {self._plain(key): self._plain(each) for key, each in value.items()}
        if isinstance(value, list):
            return [*map(self._plain, value)]
        return self._markup_start.sub(r"\g<0> ", _encodable(value)) if isinstance(value, str) else value


def calls_in(message: Message) -> list[dict[str, Any]]:
    """The name and the arguments of each of its calls, as templates take them."""
    calls = []
    for function in (call.get("function") or {} for call in message.get("tool_calls") or ()):
        arguments = function.get("arguments")
        arguments = parsed_json(arguments) if isinstance(arguments, str) else arguments
        calls.append(
            {"name": function.get("name") or "", "arguments": arguments if isinstance(arguments, dict) else {}}
        )
    return calls


def _split(messages: list[Message]) -> tuple[list[Message], list[list[Message]]]:
    """The opening system messages, and the turns.

    A turn begins with a message from the user, or with the system messages just before one, which hold its context.
    """
    system: list[Message] = []
    turns: list[list[Message]] = []
    for message, role in zip(messages, _roles(messages), strict=True):
        if role == "user" or (role != "system" and not turns):
            context: list[Message] = []
            while turns and turns[-1][-1]["role"] == "system":
                context.insert(0, turns[-1].pop())
            turns.append(context)
        kept: Message = {"role": role, "content": text_of(message.get("content"))}
        if calls := calls_in(message):
            pairs = zip(message["tool_calls"], calls, strict=True)
            kept["tool_calls"] = [
                {"id": entry.get("id"), "type": "function", "function": call} for entry, call in pairs
            ]
        if role == "tool":
            kept["tool_call_id"] = message.get("tool_call_id")
        (turns[-1] if turns else system).append(kept)
    return system, turns


def _roles(messages: list[Message]) -> list[str]:
    known = {"developer": "system", "system": "system", "assistant": "assistant", "tool": "tool"}
    return [known.get(str(message.get("role")), "user") for message in messages]


def _text_and_calls(message: Message) -> str:
    return f"{message['content']}{calls_in(message) or ''}"


def _concise(schema: Any) -> Any:
    """Without what pydantic adds to a declaration that tells a model nothing, and takes time to read."""
    if isinstance(schema, list):
        return [*map(_concise, schema)]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _concise(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str)) and not (key == "additionalProperties" and value is False)
    }


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
