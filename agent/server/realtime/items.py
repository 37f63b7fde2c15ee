"""A session's conversation, as the protocol's items and as messages for the LLM."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from firstword.agent.history import History
from firstword.agent.server import limits
from firstword.agent.server.realtime.outbox import Outbox, new_id
from firstword.agent.server.realtime.requests import NewItem
from firstword.agent.server.refusals import Refused
from firstword.agent.tools import as_message
from firstword.pipeline.contracts import Message, ToolCall

NO_RESULT = "No result has come yet."  # servers refuse a call that has no result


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
    heard_by: Callable[[float], str] | None = None
    """Of a spoken reply: the words in its first so many seconds."""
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
    def said(self) -> str:
        return self.heard_by(self.truncated_at) if self.heard_by and self.truncated_at is not None else self.text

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
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._items: list[Item] = []

    def has(self, item_id: str) -> bool:
        return any(item.id == item_id for item in self._items)

    def has_call(self, call_id: str) -> bool:
        return any(item.call_id == call_id for item in self._items)

    def find(self, item_id: object, action: str) -> Item:
        for item in self._items:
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
            size -= len(self._items.pop(0).text)

    def announce(self, state: str, item: Item, text: str | None = None) -> None:
        place = self._items.index(item) if item in self._items else 0
        previous = self._items[place - 1].id if place else None
        self._outbox.send(f"conversation.item.{state}", previous_item_id=previous, item=item.shown(text))

    def delete(self, item_id: object) -> None:
        self._items.remove(self.find(item_id, "delete"))
        self._outbox.send("conversation.item.deleted", item_id=item_id)

    @property
    def last_id(self) -> str | None:
        return self._items[-1].id if self._items else None

    def messages(self, instructions: str, most_tokens: int, prompt: str | None = None) -> list[Message]:
        """Earlier exchanges are forgotten as an agent's are. `prompt` is speech that is not yet an item."""
        results = {item.call_id: item.text for item in self._items if item.role == "tool"}
        system, exchanges = [instructions], list[list[Message]]()
        for item in self._items:
            if item.role == "tool" or not (item.role == "call" or (text := item.said.strip())):
                continue
            if item.role == "system" and not exchanges:
                system.append(text)
                continue
            if item.role == "user" or not exchanges:
                exchanges.append([])
            if item.role == "call":
                _add_call(exchanges[-1], item, results.get(item.call_id, NO_RESULT))
            else:
                exchanges[-1].append({"role": item.role, "content": text})
        if prompt is not None:
            exchanges.append([{"role": "user", "content": prompt}])
        history = History("\n\n".join(filter(None, system)), most_tokens)
        for exchange in exchanges[:-1]:
            history.add(exchange)
        return [*history.messages, *(exchanges[-1] if exchanges else ())]


def _add_call(exchange: list[Message], call: Item, result: str) -> None:
    """A call joins the words that came just before it, and its result follows at once, wherever that was put."""
    if not exchange or exchange[-1]["role"] != "assistant":
        exchange.append({"role": "assistant", "content": None})
    exchange[-1]["tool_calls"] = [as_message(ToolCall(call.call_id, call.name, call.text))]
    exchange.append({"role": "tool", "tool_call_id": call.call_id, "content": result})
