"""The protocol's items. The conversation itself is the session's history, and each item knows its place in that."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from firstword.agent.llm.messages import call_entry
from firstword.agent.session import History, Response
from firstword.agent.session.history import place_of, remove
from firstword.agent.transports import limits
from firstword.agent.transports.realtime_protocol.outbox import Outbox, new_id
from firstword.agent.transports.realtime_protocol.requests import NewItem
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.contracts import Message, ToolCall


@dataclass(eq=False)
class Item:
    role: str
    """A message's role, "call", or "tool" for a call's output."""
    text: str = ""
    """The words, a call's arguments, or its output."""
    id: str = field(default_factory=lambda: new_id("item"))
    spoken: bool = False
    status: str = "completed"
    call_id: str = ""
    name: str = ""
    message: Message | None = None
    response: Response | None = None
    """Of an item that the server made: the response, and which part of it."""
    part: int = 0
    played: bool = False
    truncated_at: float | None = None

    @classmethod
    def given(cls, new: NewItem) -> "Item":
        needs = {"message": ("role", "content"), "function_call": ("name", "arguments")}
        for name in needs.get(new.type, ("call_id", "output")):
            if getattr(new, name) is None:
                raise Refused("missing_required_parameter", f"the item has no {name}; give it one", f"item.{name}")
        if new.type == "message":
            parts = new.content or []
            item = cls(new.role or "user", "\n".join(filter(None, (part.text or part.transcript for part in parts))))
        else:
            role, text = ("call", new.arguments) if new.type == "function_call" else ("tool", new.output)
            item = cls(role, text or "", call_id=new.call_id or new_id("call"), name=new.name or "")
        if len(item.text) > limits.ITEM_CHARACTERS:
            raise Refused(
                "invalid_value", f"the item is over {limits.ITEM_CHARACTERS:,} characters; shorten it", "item"
            )
        item.id = new.id or item.id
        return item

    @property
    def messages(self) -> list[Message]:
        if self.response:
            calls = [
                each
                for each in self.response.messages
                for call in each.get("tool_calls", ())
                if call["id"] == self.call_id
            ]
            return calls if self.call_id else self.response.messages
        return [self.message] if self.message else []

    @property
    def said(self) -> str:
        if not self.response or self.role == "call" or self.part >= len(self.response.parts):
            return self.text
        reply = self.response.parts[self.part]
        if self.played:
            return reply.turn.heard
        return self.text if self.truncated_at is None else reply.heard(self.truncated_at)

    def truncate(self, seconds: float) -> None:
        self.truncated_at = seconds
        if self.response and self.part < len(self.response.parts):
            self.response.truncate(self.part, seconds)

    def as_message(self) -> Message:
        if self.role == "call":
            call = call_entry(ToolCall(self.call_id, self.name, self.text))
            return {"role": "assistant", "content": None, "tool_calls": [call]}
        return {"role": self.role, **({"tool_call_id": self.call_id} if self.call_id else {}), "content": self.text}

    def shown(self, text: str | None = None) -> dict[str, Any]:
        text = self.said if text is None else text
        common = {"id": self.id, "object": "realtime.item", "status": self.status}
        if self.role == "call":
            return common | {"type": "function_call", "call_id": self.call_id, "name": self.name, "arguments": text}
        if self.role == "tool":
            return common | {"type": "function_call_output", "call_id": self.call_id, "output": text}
        side = "output" if self.role == "assistant" else "input"
        part: dict[str, Any] = {"type": f"{side}_text", "text": text}
        if self.spoken:
            part = {"type": f"{side}_audio", "transcript": text if text or side == "output" else None}
        content = [] if self.status == "in_progress" else [part]
        return {**common, "type": "message", "role": self.role, "content": content}


class Items:
    """With `private`, a client's instructions, calls and results are acknowledged, and stay out of the history."""

    def __init__(self, outbox: Outbox, history: History, *, private: bool) -> None:
        self._outbox, self._history, self._private = outbox, history, private
        self._items: list[Item] = []
        self._taken_back: deque[Item] = deque(maxlen=8)  # a client's events about these may be on their way

    def has(self, item_id: str) -> bool:
        return any(item.id == item_id for item in self._items)

    def has_call(self, call_id: str) -> bool:
        return any(item.call_id == call_id for item in self._items)

    def find(self, item_id: object, action: str) -> Item:
        for item in self._items if action == "create" else (*self._items, *self._taken_back):
            if item.id == item_id:
                return item
        raise Refused(f"item_{action}_invalid_item_id", "no item has that id; use one from an event", "item_id")

    def add(self, item: Item, after: str | None = None) -> None:
        if self.has(item.id):
            raise Refused("item_create_duplicate_item_id", "an item has that id already; choose another", "item.id")
        if item.role == "tool" and not self.has_call(item.call_id):
            raise Refused("invalid_tool_call_id", "no function call has that call_id; use its own", "item.call_id")
        place = len(self._items)
        if after:
            place = 0 if after == "root" else self._items.index(self.find(after, "create")) + 1
        self._items.insert(place, item)
        self.announce("added", item)
        size = sum(len(other.text) for other in self._items)
        while len(self._items) > limits.ITEMS or size > limits.CONVERSATION_CHARACTERS:
            size -= len(self._items[0].text)
            self._remove(self._items[0])

    def may_enter(self, item: Item) -> bool:
        return not self._private or item.role in ("user", "assistant")

    def enter(self, item: Item, *, at_end: bool = True) -> None:
        """Put a client's item into the history, after the nearest one before it that is there."""
        if not self.may_enter(item):
            return
        item.message, place = item.as_message(), len(self._history)
        if not at_end:
            before = (each for other in self._items[: self._items.index(item)][::-1] for each in other.messages[::-1])
            place = next((found + 1 for each in before if (found := place_of(self._history, each)) is not None), 0)
        self._history.insert(place, item.message)

    def of(self, response: Response) -> list[Item]:
        return [item for item in self._items if item.response is response]

    def announce(self, state: str, item: Item, text: str | None = None) -> None:
        place = self._items.index(item) if item in self._items else 0
        previous = self._items[place - 1].id if place else None
        self._outbox.send(f"conversation.item.{state}", previous_item_id=previous, item=item.shown(text))

    def announce_truncation(self, item: Item, seconds: float) -> None:
        if item in self._items:
            end_ms = round(seconds * 1000)
            self._outbox.send("conversation.item.truncated", item_id=item.id, content_index=0, audio_end_ms=end_ms)

    def delete(self, item: Item) -> None:
        if item in self._items:
            self._remove(item)
        self._outbox.send("conversation.item.deleted", item_id=item.id)

    def take_back(self, item: Item) -> None:
        if item in self._items:
            self._taken_back.append(item)
            self.delete(item)

    @property
    def last_id(self) -> str | None:
        return self._items[-1].id if self._items else None

    def _remove(self, item: Item) -> None:
        self._items.remove(item)
        if item.response and item.role != "call":
            item.response.forget()
        remove(self._history, item.messages)
