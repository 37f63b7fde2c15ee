import pytest

from firstword.agent.server import watching
from firstword.agent.server.watching import Watch
from firstword.pipeline.trace import Turn


def heard(ms, **fields):
    return Turn(**{"ttfaw_ms": ms, "waits": {"vocoder": ms}, "first_byte_ms": ms - 1} | fields)


def test_percentiles_cover_the_last_fifteen_seconds_of_each_route():
    now = [0.0]
    watch = Watch("eu", clock=lambda: now[0])
    watch.note(heard(9000), route="speech", last_byte_ms=9500)
    now[0] = 10
    for ms in range(1, 102):
        watch.note(heard(ms, estimated=ms > 100), route="realtime")
    assert watch.latency()["regions"]["eu"]["speech"]["stages"]["last_byte"]["p50"] == 9500
    now[0] = 15.1
    stages = {
        "ttfaw": {"p50": 51, "p95": 96, "p99": 100},
        "stall": {"p50": 0, "p95": 0, "p99": 0},
        "first_byte": {"p50": 50, "p95": 95, "p99": 99},
        "vocoder": {"p50": 51, "p95": 96, "p99": 100},
    }
    realtime = {"turns": 101, "estimated": 1, "stages": stages}
    assert watch.latency() == {"window_s": 15, "regions": {"eu": {"realtime": realtime}}}
    now[0] = 25.1
    assert watch.latency()["regions"] == {"eu": {}}


def test_a_missing_wait_counts_as_zero_and_a_missing_last_byte_does_not():
    watch = Watch()
    watch.note(heard(10, waits={"tool": 10}), route="speech", last_byte_ms=80)
    for _ in range(2):
        watch.note(heard(10, interrupted=True), route="speech")
    stages = watch.latency()["regions"]["local"]["speech"]["stages"]
    assert (stages["tool"]["p50"], stages["last_byte"]["p50"]) == (0, 80)


def test_failed_silent_and_refused_are_counted_and_are_in_no_percentile():
    watch, labels = Watch(), {"region": "local", "route": "realtime"}
    for turn in (heard(5, error="it broke"), Turn(interrupted=True), heard(200)):
        watch.note(turn, route="realtime")
    watch.refused("realtime")
    value = watch.registry.get_sample_value
    outcomes = ("completed", "interrupted", "failed")
    assert [value("firstword_turns_total", labels | {"outcome": outcome}) for outcome in outcomes] == [1, 1, 1]
    assert value("firstword_refused_total", labels) == 1
    assert value("firstword_stage_seconds_sum", labels | {"stage": "ttfaw"}) == pytest.approx(0.2)
    assert watch.latency()["regions"]["local"]["realtime"]["turns"] == 1


def test_neither_many_turns_nor_many_names_grow_it_without_end():
    watch = Watch(clock=lambda: 0.0)
    for number in range(watching.MOST_TURNS + 50):
        watch.note(heard(5, waits={f"plug_in_{number}": 5}), route="speech")
    speech = watch.latency()["regions"]["local"]["speech"]
    assert speech["turns"] == watching.MOST_TURNS
    assert len(speech["stages"]) <= watching.MOST_NAMES + 5
    assert speech["stages"]["other"]["p50"] == 5
