"""The events that tell a client of one response, in the order that the protocol gives them."""

from collections.abc import Sequence
from typing import Any

from firstword.agent.session import Response
from firstword.agent.transports.realtime_protocol.items import Item, Items
from firstword.agent.transports.realtime_protocol.outbox import Outbox, new_id
from firstword.agent.transports.realtime_protocol.requests import Options
from firstword.pipeline.audio.formats import FORMATS
from firstword.pipeline.contracts import ToolCall, WordTime
from firstword.pipeline.trace.turn import rounded

_NONE = {"text_tokens": 0, "audio_tokens": 0}
NO_USAGE = {  # nothing is counted, but clients read these
    **dict.fromkeys(("total_tokens", "input_tokens", "output_tokens"), 0),
    "input_token_details": {**_NONE, "cached_tokens": 0},
    "output_token_details": _NONE,
}


class Output:
    """Making one tells the client of the response. After `close`, only our extension's events are sent.

    Without `items`, it is outside the conversation.
    """

    def __init__(
        self,
        outbox: Outbox,
        items: Items | None,
        response: Response,
        options: Options,
        metadata: dict[str, str] | None,
        *,
        reports: bool,
    ) -> None:
        self.id = new_id("resp")
        self.spoken = not response.options.text_only
        self.format = FORMATS[options.audio.output.format.type]
        self.message = Item("assistant", spoken=self.spoken, status="in_progress")
        self.active, self.in_conversation = True, items is not None
        self.begun = self.timed = False
        self.sent_s = self.flushed_s = 0.0
        self.speak_for(response)
        self._outbox, self._items, self._reports = outbox, items, reports
        self._sent = self._captioned = 0  # characters
        self._where = {"response_id": self.id, "item_id": self.message.id, "output_index": 0, "content_index": 0}
        self._text_event = "response.output_audio_transcript" if self.spoken else "response.output_text"
        self._shown = {
            "id": self.id,
            "object": "realtime.response",
            "metadata": metadata,
            **options.model_dump(include={"output_modalities", "max_output_tokens"}),
            "audio": {"output": options.audio.output.model_dump(exclude={"speed"})},
        }
        state: dict[str, Any] = {"status": "in_progress", "status_details": None, "output": []}
        self._outbox.send("response.created", response=self._shown | state)

    def speak_for(self, response: Response) -> None:
        self.response = self.message.response = response
        self.message.part, self.message.text = response.part, ""

    def tell(self, kind: str, /, **fields: Any) -> None:
        if self._reports:
            self._outbox.send(f"firstword.{kind}", response_id=self.id, **fields)

    def caption(self, words: Sequence[WordTime]) -> None:
        if not (words and self._reports and self.active):
            return
        written, shown = self.message.text, list[dict[str, Any]]()
        for timed in words:
            text, self._captioned = written[self._captioned : timed.word.end], max(self._captioned, timed.word.end)
            if text or not shown:
                shown.append({"text": text, "start_ms": rounded(timed.start * 1000)})
            shown[-1]["end_ms"] = rounded(timed.end * 1000)
        self.tell("words", item_id=self.message.id, words=shown)

    def text(self, delta: str) -> None:
        if self.message.status != "in_progress":
            return
        self.message.text += delta
        if self.active and (self.begun or self.message.text.strip()):
            self.begin()
            self._outbox.send(f"{self._text_event}.delta", **self._where, delta=self.message.text[self._sent :])
            self._sent = len(self.message.text)

    def audio(self, delta: str) -> None:
        if self.active:
            self.begin()
            self._outbox.send("response.output_audio.delta", **self._where, delta=delta)

    def close(self, status: str, calls: list[ToolCall], **details: Any) -> None:
        if not self.active:
            return
        self.active = False
        self.message.status = "completed" if status == "completed" else "incomplete"
        output = [self._end_message()] if self.begun else []
        for call in calls:
            output.append(self._call(call, len(output)))
        state = {"status": status, "status_details": {"type": status, **details} if details else None}
        self._outbox.send("response.done", response=self._shown | state | {"output": output, "usage": NO_USAGE})

    def begin(self) -> None:
        if not self.begun:
            self.begun = True
            self._add(self.message, 0)
            self._outbox.send("response.content_part.added", **self._where, part=self._part(""))

    def _end_message(self) -> dict[str, Any]:
        text = self.message.text
        if self.spoken:
            self._outbox.send("response.output_audio.done", **self._where)
        self._outbox.send(f"{self._text_event}.done", **self._where, **{"transcript" if self.spoken else "text": text})
        self._outbox.send("response.content_part.done", **self._where, part=self._part(text))
        return self._end(self.message, 0)

    def _call(self, call: ToolCall, index: int) -> dict[str, Any]:
        item = Item("call", call_id=call.id, name=call.name, status="in_progress", response=self.response)
        self._add(item, index)
        item.text, item.status = call.arguments.strip() or "{}", "completed"
        where = {"response_id": self.id, "item_id": item.id, "output_index": index, "call_id": item.call_id}
        self._outbox.send("response.function_call_arguments.delta", **where, delta=item.text)
        self._outbox.send("response.function_call_arguments.done", **where, name=item.name, arguments=item.text)
        return self._end(item, index)

    def _add(self, item: Item, index: int) -> None:
        self._outbox.send("response.output_item.added", response_id=self.id, output_index=index, item=item.shown())
        if self._items:
            self._items.add(item)

    def _end(self, item: Item, index: int) -> dict[str, Any]:
        shown = item.shown(item.text)
        self._outbox.send("response.output_item.done", response_id=self.id, output_index=index, item=shown)
        if self._items:
            self._items.announce("done", item, item.text)
        return shown

    def _part(self, text: str) -> dict[str, str]:
        return {"type": "audio", "transcript": text} if self.spoken else {"type": "text", "text": text}
