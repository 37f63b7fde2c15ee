import json

import pytest

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace import Record, Span, Turn, read_trace
from firstword.pipeline.trace.storage import TraceWriter

# As version 1 was first written. This line must never change, and must always open.
VERSION_1 = (
    '{"firstword_trace":1,"started":"2023-11-14T22:13:20+00:00","ttfaw_ms":30.0,"waits":{"mine":30.0},"stall_ms":2.0,'
    '"first_byte_ms":25.0,"cold":true,"interrupted":true,"error":"secret error",'
    '"settings":{"pronunciations":{"secret":"x"}},"variant":"a","round":"r-0","last_sample_ms":90.0,'
    '"prompt":"secret prompt","reply":"secret reply","heard":"secret","tokens":[[10.0,"secret reply"]],'
    '"spans":[["mine",0.0,30.0]]}\n'
)
RECORD = Record(
    Turn(
        prompt="secret prompt",
        reply="secret reply",
        heard="secret",
        ttfaw_ms=30.0,
        waits={"mine": 30.0},
        stall_ms=2.0,
        first_byte_ms=25.0,
        cold=True,
        interrupted=True,
        error="secret error",
        tokens=[(10.0, "secret reply")],
        spans=[Span("mine", 0.0, 30.0)],
        started=1_700_000_000.0,
    ),
    settings={"pronunciations": {"secret": "x"}},
    variant="a",
    round="r-0",
    last_sample_ms=90.0,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "turns.jsonl"


def append(path, **options):
    with TraceWriter(path, **options) as trace:
        trace.write(RECORD)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens_even_with_keys_that_are_added_later(path, encoding):
    path.write_text(VERSION_1 + json.dumps({"new": [1]} | json.loads(VERSION_1)), encoding=encoding)
    assert list(read_trace(path)) == [RECORD, RECORD]


def test_what_is_written_is_version_1(path):
    append(path)
    assert json.loads(path.read_text()).items() >= json.loads(VERSION_1).items()


def test_without_text_only_times_are_left(path):
    append(path, text=False)
    assert "secret" not in path.read_text()
    [saved] = read_trace(path)
    assert saved.turn.error
    assert (saved.turn.tokens, saved.turn.waits) == ([(10.0, "")], {"mine": 30.0})


@pytest.mark.parametrize(("whole", "kept"), [(1, 40), (0, 40), (0, 5)])
def test_a_cut_off_line_is_warned_of_and_does_not_swallow_the_next_turn(path, caplog, whole, kept):
    path.write_text(VERSION_1 * whole + VERSION_1[:kept])
    append(path)
    assert list(read_trace(path)) == [RECORD] * (whole + 1)
    assert f"line {whole + 1} of" in caplog.text


@pytest.mark.parametrize(
    "damage",
    [
        *({"ttfaw_ms": float("nan")}, {"waits": [1]}, {"tokens": [[]]}, {"started": 5}, {"waits": {"mine": 1e308}}),
        *({"started": "0001-01-01T00:00:00+23:00"}, {"settings": {"speed": float("inf")}}),
    ],
)
def test_a_damaged_line_is_left_out(path, caplog, damage):
    path.write_text(VERSION_1 + json.dumps(json.loads(VERSION_1) | damage))
    assert list(read_trace(path)) == [RECORD]
    assert "line 2" in caplog.text


@pytest.mark.parametrize(("text", "says"), [('{"firstword_trace": 2}\n', "format 2.*upgrade"), ("Hi\n", "a trace")])
def test_another_kind_of_file_is_neither_read_nor_added_to(path, text, says):
    path.write_text(text)
    with pytest.raises(FirstwordError, match=says):
        list(read_trace(path))
    with pytest.raises(FirstwordError, match=says):
        append(path)
    assert path.read_text() == text


def test_an_empty_or_unwritable_trace_says_so(path):
    path.touch()
    with pytest.raises(FirstwordError, match="is empty"):
        list(read_trace(path))
    with pytest.raises(FirstwordError, match="cannot write"):
        append(path / "inside")


def test_a_long_line_is_read_to_its_end_only_if_it_is_a_turn(path, monkeypatch):
    monkeypatch.setattr("firstword.pipeline.trace.storage.LONG_LINE", 50)
    path.write_text(VERSION_1 * 2)
    assert list(read_trace(path)) == [RECORD, RECORD]
    path.write_text("\0" * 50 + VERSION_1)
    with pytest.raises(FirstwordError, match="is not a trace"):
        list(read_trace(path))
