"""Streams that no server should send. What real ones send is in test_remote_replies.py."""

import json

import pytest

from firstword.agent.llm.chunks import BrokenReply, ChunkReader
from firstword.pipeline.contracts import ToolCall
from tests.llm_server import delta


def read(*chunks):
    reader = ChunkReader()
    stream = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in (*chunks, delta("stop")))
    return [*reader.feed(stream.encode()), *reader.finish()]


def test_the_halves_of_a_character_are_joined_and_a_lone_one_is_replaced():
    assert read(*(delta(content=text) for text in ("Hi \ud83d", "\ude00", "\ude00!"))) == ["Hi ", "😀", "\ufffd!"]


def test_a_tool_call_is_text_that_can_be_sent_back():
    halves = [delta(tool_calls=[{"id": 7, "function": {"name": 8, "arguments": half}}]) for half in '"\ud83d\ude00"']
    assert read(*halves) == [ToolCall("7", "8", '"😀"')]


@pytest.mark.parametrize("field", [b"data: ", b"error: "])
def test_endless_nesting_is_a_broken_reply(field):
    with pytest.raises(BrokenReply):
        list(ChunkReader().feed(field + b"[" * 100_000 + b"\n"))
