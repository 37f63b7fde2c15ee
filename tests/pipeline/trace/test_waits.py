import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.pipeline.trace import Span
from firstword.pipeline.trace.marks import Marks, write_off
from firstword.pipeline.trace.waits import split


def test_overlapping_work_is_counted_once_on_the_path_that_delayed_the_sound():
    spans = [Span("llm", 0, 900), Span("connect", 5, 25), Span("tts", 300, 380), Span("tts", 390, 500)]
    waits = split(spans, queued_ms=380, silence_ms=15, heard_ms=405)
    assert waits == {"llm": 280, "connect": 20, "tts": 80, "leading_silence": 15, "playback": 10, "other": 0}


def test_a_fallback_that_began_before_the_turn_ended_leaves_the_wait_for_that_end():
    marks = Marks(lambda: 1.0, started=0.0)
    marks.held_until(0.25)
    with marks.current():
        write_off("fallback", -0.5)
    waits = split(marks.spans, queued_ms=1000, silence_ms=0, heard_ms=1000, held_ms=marks.held_ms)
    assert {span.name for span in marks.spans} == {"endpoint", "fallback"}
    assert (waits["endpoint"], waits["fallback"]) == (250, 750)


times = st.floats(-10, 1000)


@settings(derandomize=True, max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(["a", "b", "other", "playback"]), times, times)), st.floats(0, 1000))
def test_waits_always_add_up(stages, queued_ms):
    spans = [Span(name, *sorted(edges)) for name, *edges in stages]
    waits = split(spans, queued_ms=queued_ms, silence_ms=7, heard_ms=queued_ms + 20, held_ms=queued_ms / 2)
    assert sum(waits.values()) == pytest.approx(queued_ms + 20)
    assert min(waits.values()) >= 0
