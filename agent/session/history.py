"""The conversation so far, as the caller had it."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, SupportsIndex

from firstword.agent.tools.results import shortened
from firstword.pipeline.contracts import Message
from firstword.pipeline.errors import FirstwordError

VERSION_KEY, VERSION = "firstword_history", 1
LARGEST_FILE = 2**25
DEEPEST = 64  # a message that nests far deeper can be read, but not copied or saved
SAVE_AGAIN = "save it again with history.save"
ROLES = ("system", "developer", "user", "assistant", "tool")
NO_RESULT = "No result has come yet."  # servers refuse a call that has no result
BYTES_A_TOKEN = 3  # on the safe side for English, and about right for other scripts
TOKENS_A_MESSAGE = 5
RESULT_SHARE = 1 / 3  # of the room, for one tool's result


class History(list[Message]):
    """A list of chat messages, without the system prompt. Edit it as any list: the next request follows it."""

    # A damaged message is refused where it is added. Met later, it would end the session.

    def append(self, message: Message, /) -> None:
        super().append(*self._checked([message]))

    def insert(self, place: SupportsIndex, message: Message, /) -> None:
        super().insert(place, *self._checked([message]))

    def extend(self, messages: Iterable[Message], /) -> None:
        super().extend(self._checked(messages))

    def __iadd__(self, messages: Iterable[Message], /) -> Self:  # type: ignore[override, misc]
        self.extend(messages)
        return self

    def __setitem__(self, place: Any, new: Any, /) -> None:
        super().__setitem__(place, self._checked(new) if isinstance(place, slice) else self._checked([new])[0])

    def _checked(self, messages: Iterable[Message]) -> list[Message]:
        messages, known = list(messages), set(map(id, self))
        checked_messages([each for each in messages if id(each) not in known], "those added to the history")
        return messages

    def to_json(self) -> str:
        return json.dumps({VERSION_KEY: VERSION, "messages": self}, indent=1)

    def load_json(self, text: str, name: str = "the saved history") -> None:
        """Replace the messages with those that `to_json` gave. If they are refused, nothing changes."""
        try:
            saved = json.loads(text)
        except (ValueError, RecursionError) as error:
            place = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise FirstwordError(f"{name} is damaged: it is not valid JSON{place}; {SAVE_AGAIN}") from None
        if not isinstance(saved, dict) or type(version := saved.get(VERSION_KEY)) is not int:
            raise FirstwordError(f'{name} is damaged, or is not a history: it lacks "{VERSION_KEY}": 1; {SAVE_AGAIN}')
        if version != VERSION:
            raise FirstwordError(
                f"{name} has history format {version!r}, and this firstword reads {VERSION}; upgrade firstword"
            )
        self[:] = checked_messages(saved.get("messages"), name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON. An earlier file is replaced only once the new one is whole."""
        target = Path(os.path.realpath(Path(path).expanduser()))
        partial = target.parent / f".history.{os.getpid()}.{id(self)}"
        try:
            partial.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)  # a private file stays so
            partial.write_text(self.to_json(), encoding="utf-8")
            partial.replace(target)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            raise FirstwordError(f"cannot write {path} ({error.strerror}); give another path") from error

    def load(self, path: str | os.PathLike[str]) -> None:
        from firstword.agent.files import read_text

        if (file := Path(path).expanduser()).is_file() and file.stat().st_size > LARGEST_FILE:
            raise FirstwordError(f"{path} is over {LARGEST_FILE >> 20} MB, which no history is; check the path")
        self.load_json(read_text(path), str(path))


def checked_messages(messages: object, name: str) -> list[Message]:
    if not isinstance(messages, list):
        raise FirstwordError(f"{name} is damaged: it has no list of messages; save it again")
    for number, message in enumerate(messages, 1):
        if not _is_message(message):
            raise FirstwordError(
                f"message {number} of {name} is damaged; "
                'each is like {"role": "user", "content": "Hi!"}, in the shape of OpenAI\'s chat messages'
            )
    return messages


def _is_message(message: object) -> bool:
    if not isinstance(message, dict) or message.get("role") not in ROLES:
        return False
    calls = message.get("tool_calls") or []
    return (
        isinstance(message.get("content"), str | list | None)
        and _is_within(message, DEEPEST)
        and (message["role"] != "tool" or isinstance(message.get("tool_call_id"), str))
        and isinstance(calls, list)
        and all(map(_is_call, calls))
    )


def _is_call(call: object) -> bool:
    return (
        isinstance(call, dict)
        and isinstance(call.get("id"), str)
        and isinstance(function := call.get("function"), dict)
        and isinstance(function.get("name", ""), str)
    )


def _is_within(value: object, depth: int) -> bool:
    if not isinstance(value, list | dict):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_is_within(each, depth - 1) for each in inner)


def place_of(history: Sequence[Message], message: Message, *, or_equal: bool = False) -> int | None:
    """Where that very message is or, with `or_equal`, its last copy in a history that the application has rebuilt."""
    places = range(len(history))[::-1]
    found = next((place for place in places if history[place] is message), None)
    return next((place for place in places if history[place] == message), None) if or_equal and found is None else found


def remove(history: History, messages: Iterable[Message]) -> None:
    unwanted = {id(message) for message in messages}
    history[:] = [message for message in history if id(message) not in unwanted]


def trim(history: History, most_tokens: int, *, last_is_open: bool) -> None:
    """Forget the oldest exchanges if there are too many. An exchange begins with a message from the user.

    The last one is kept whole if it `last_is_open`, and otherwise has its tools' results shortened like the others.
    """
    exchanges: list[list[Message]] = [[]]
    for message in history:
        if message["role"] == "user" or (message["role"] != "system" and len(exchanges) == 1):
            exchanges.append([])
        exchanges[-1].append(message)
    instructions, *earlier = exchanges
    last = earlier.pop() if earlier else []
    for message in (message for exchange in (*earlier, [] if last_is_open else last) for message in exchange):
        if message["role"] == "tool" and isinstance(message.get("content"), str):
            message["content"] = shortened(message["content"], result_bytes(most_tokens))
    sized = [(exchange, size) for exchange in earlier if (size := tokens(exchange)) <= most_tokens]
    total = sum(size for _, size in sized) + (0 if last_is_open or tokens(last) > most_tokens else tokens(last))
    if total > most_tokens:
        # Forgetting half at once leaves the start unchanged for many turns, so the model's cache stays valid.
        while len(sized) > last_is_open and total > most_tokens / 2:
            total -= sized.pop(0)[1]
    history[:] = [*instructions, *(message for exchange, _ in sized for message in exchange), *last]


def as_request(system: str, messages: Sequence[Message]) -> list[Message]:
    """Copies that any server takes: one system prompt, no empty message, and each call followed by its result."""
    results: dict[tuple[int, str], Message] = {}
    latest: dict[str, int] = {}  # some servers number each reply's calls from 0
    for place, message in enumerate(messages):
        latest |= {call["id"]: place for call in message.get("tool_calls") or ()}
        if message["role"] == "tool" and message["tool_call_id"] in latest:
            results[latest[message["tool_call_id"]], message["tool_call_id"]] = message
    prompts, request = [system], list[Message]()
    for place, message in enumerate(messages):
        content, calls = message.get("content"), message.get("tool_calls") or ()
        if message["role"] == "tool" or not (calls or (content.strip() if isinstance(content, str) else content)):
            continue
        if message["role"] == "system" and not request and isinstance(content, str):
            prompts.append(content)
            continue
        request.append(dict(message))
        for call in calls:
            missing = {"role": "tool", "tool_call_id": call["id"], "content": NO_RESULT}
            request.append(dict(results.get((place, call["id"]), missing)))
    prompt = "\n\n".join(filter(None, prompts))
    return [{"role": "system", "content": prompt}, *request] if prompt else request


def result_bytes(most_tokens: float) -> int:
    return int(most_tokens * RESULT_SHARE * BYTES_A_TOKEN)


def tokens(messages: Iterable[Message]) -> float:
    texts = (f"{message.get('content') or ''}{message.get('tool_calls') or ''}" for message in messages)
    return sum(len(text.encode(errors="replace")) / BYTES_A_TOKEN + TOKENS_A_MESSAGE for text in texts)
