"""Turns a conversation into the tokens of a prompt that fits the embedded model's context."""

import re
import time
from functools import lru_cache
from pathlib import Path
from typing import NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from firstword.agent.llm.messages import text_of
from firstword.pipeline.contracts import Message
from firstword.pipeline.errors import FirstwordError, describe

FRAME_TOKENS = 6  # about what a template puts around one message
# Dropping a turn means reading all the later ones again, so many are dropped at once, and seldom. Both are shares
# of the room for earlier turns. The rest is kept free for the next question.
DROP_ABOVE, DROP_TO = 0.9, 0.3


class Prompts:
    def __init__(self, tokenizer_file: Path, template: str, marks: dict[str, str]) -> None:
        self.tokenizer = Tokenizer.from_file(tokenizer_file).compile()
        special = {
            id_: token.content
            for id_, token in self.tokenizer.added_tokens.items()
            if token.special or token.content in marks.values()
        }
        self.special_ids = frozenset(special)
        self._special_start = re.compile(f"(?=(?:{'|'.join(map(re.escape, special.values())) or '(?!)'})).")
        # A template comes with a downloaded model, so it runs in a sandbox.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        self._template = jinja.from_string(
            template, globals={**marks, "raise_exception": _refuse, "strftime_now": time.strftime}
        )
        self._count = lru_cache(maxsize=1024)(lambda text: len(self._encode(self._plain(text))) + FRAME_TOKENS)

    def question(self, messages: list[Message], room: int) -> list[int]:
        """The prompt for a reply to `messages`, in at most `room` tokens."""
        system, turns = _split(messages)
        turns = self._recent(system, turns[:-1], room) + turns[-1:]
        while len(tokens := self._render(system, turns, ask=True)) > room:
            if len(turns) <= 1:
                raise FirstwordError(
                    f"the prompt is {len(tokens)} tokens long and the embedded model has room for {room}; "
                    "shorten it, or choose a larger model with --llm"
                )
            del turns[0]
        return tokens

    def unclosed(self, messages: list[Message], room: int) -> tuple[list[int], list[int]]:
        """The prompt up to the last word of the question, and the tokens that would end it there."""
        tokens = self.question(messages, room)
        # The frame that follows a question is what the prompts for two different ones end with.
        one, other = (self.question([{"role": "user", "content": word}], room) for word in ("cat", "dog"))
        frame = next(count for count in range(len(one)) if one[-1 - count] != other[-1 - count])
        end = len(tokens) - frame
        return tokens[:end], sorted({*tokens[end : end + 1], *(self._encode(mark)[-1] for mark in ".?!")})

    def opening(self, messages: list[Message], room: int) -> list[int]:
        """How the prompt will begin once the next question follows `messages`."""
        system, turns = _split(messages)
        try:
            return self._render(system, self._recent(system, turns, room), ask=False)[:room]
        except FirstwordError:  # some templates refuse a conversation that has no question yet
            return []

    def _recent(self, system: list[Message], turns: list[list[Message]], room: int) -> list[list[Message]]:
        """The finished turns to keep. It replays the conversation's growth, so one more turn seldom moves the cut."""
        room -= sum(self._count(message["content"]) for message in system)
        sizes = [sum(self._count(message["content"]) for message in turn) for turn in turns]
        first = total = 0
        for latest, size in enumerate(sizes):
            total += size
            if total > room * DROP_ABOVE:
                while total > room * DROP_TO and (first < latest or (first == latest and size > room)):
                    total -= sizes[first]
                    first += 1
        return turns[first:]

    def _render(self, system: list[Message], turns: list[list[Message]], *, ask: bool) -> list[int]:
        messages = [*system, *(message for turn in turns for message in turn)]
        messages = [{**message, "content": self._plain(message["content"])} for message in messages]
        try:
            return self._encode(self._template.render(messages=messages, add_generation_prompt=ask))
        except (TemplateError, TypeError) as error:
            raise FirstwordError(
                f"the model's chat template refused the conversation ({describe(error)}); choose another model"
            ) from error

    def _plain(self, text: str) -> str:
        """Put a space inside any special token, so that text cannot end its turn or pose as another role."""
        return self._special_start.sub(r"\g<0> ", text.encode(errors="replace").decode())

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids


def _split(messages: list[Message]) -> tuple[list[Message], list[list[Message]]]:
    """The opening system messages, and the turns. A turn begins with a message from the user."""
    system: list[Message] = []
    turns: list[list[Message]] = []
    for message in messages:
        role = message.get("role")
        role = "system" if role == "developer" else role if role in ("system", "assistant", "tool") else "user"
        if role == "user" or (role != "system" and not turns):
            turns.append([])
        (turns[-1] if turns else system).append({"role": role, "content": text_of(message.get("content"))})
    return system, turns


def _refuse(reason: str) -> NoReturn:
    raise TemplateError(reason)
