import re
import tracemalloc

import numpy as np
import pytest

from firstword.agent.profile.report import render
from firstword.agent.profile.terminal import show
from firstword.agent.profile.texts import varied_texts
from tests.agent.profile.planted import OURS, record, results_of


def test_cold_failed_and_silent_turns_are_counted_and_kept_out_of_the_percentiles():
    warm = [record({"tts": float(ms)}) for ms in range(1, 102)]
    others = [record({"load": 5000.0}, cold=True), record(error="no"), record({}), record({}, interrupted=True)]
    found = results_of([*others, *warm]).findings({})
    assert found["ttfaw_ms"] == found["inference_ms"] == {"mean": 51, "p50": 51, "p95": 96, "p99": 100, "n": 101}
    assert (found["turns"], found["failed"], found["interrupted"]) == (105, 2, 1)
    assert found["errors"] == {"no": 1, "nothing was audible": 1}
    assert found["cold"]["ttfaw_ms"]["p50"] == 5000


def test_a_wait_that_only_some_turns_have_keeps_its_place():
    turns = [record({"a": 1.0, "c": 1.0})] * 3 + [record({"a": 1.0, "b": 8.0, "c": 1.0})]
    stats = results_of(turns).findings({})["wait_stats"]
    assert list(stats) == ["a", "b", "c"]
    assert (stats["b"]["mean"], stats["b"]["p50"]) == (2, 0)


def test_the_slowest_turns_get_advice_of_their_own():
    usual = [record()] * 19
    slowest = results_of([*usual, record({"llm_first_token": 200.0, "tts": 900.0})]).findings({})["advice"][1]
    assert (slowest["wait"], slowest["setting"]) == ("tts", "voice")
    slowest = results_of([*usual, record({"llm_first_token": 200.0, "tts": 150.0})]).findings({})["advice"][1]
    assert "sets them apart is tts" in slowest["text"]


@pytest.mark.parametrize(
    ("wait", "settings", "setting"),
    [
        ("vocoder", OURS | {"stream_audio": False}, "stream_audio"),
        ("vocoder", OURS | {"chunking": "sentence"}, "chunking"),
        ("chunk", OURS | {"chunking": "whole"}, "chunking"),
        ("chunk", OURS, "llm"),
        ("chunk", {}, None),
        ("retrieval", OURS, None),
    ],
)
def test_advice_never_asks_for_a_setting_that_is_in_force_or_does_not_apply(wait, settings, setting):
    [advice] = results_of([record({wait: 500.0}, settings=settings)]).findings({})["advice"]
    assert (advice["wait"], advice["setting"]) == (wait, setting)


def test_stalls_are_advised_on():
    found = results_of([record(), record(stall_ms=80.0)]).findings({})
    assert (found["stalled"], found["advice"][-1]["about"]) == (1, "stalls")


@pytest.mark.parametrize(("shift", "count", "verdict"), [(0, 40, "noise"), (-15, 40, "faster"), (500, 3, "too_few")])
def test_pairing_finds_a_small_difference_among_varied_prompts(shift, count, verdict):
    random = np.random.default_rng(1)
    turns = [
        record({"tts": prompt_ms + extra + random.normal(0, 5)}, variant=name, round=f"r{number}")
        for number, prompt_ms in enumerate(random.uniform(200, 2000, count))
        for name, extra in (("a", 0), ("b", shift))
    ]
    [difference] = results_of(turns).findings({})["differences"]
    assert difference["verdict"] == verdict
    assert [difference] == results_of(turns).findings({})["differences"]


@pytest.mark.parametrize(
    ("name", "limit", "failures", "met", "says"),
    [
        ("ttfaw", 250, 0, True, "within"),
        ("ttfaw", 249, 0, False, "over"),
        ("tts", 40, 0, False, "over"),
        ("stall", 1, 0, True, "within"),
        ("connect", 1, 0, True, "within"),
        ("llm_frist_token", 900, 0, False, "did you mean 'llm_first_token'"),
        ("vocoder", 900, 0, False, "no wait that was measured"),
        ("ttfaw", 900, 2, False, "2 of 12 turns failed"),
    ],
)
def test_budgets(name, limit, failures, met, says):
    [verdict] = results_of([record()] * 10 + [record(error="no")] * failures).findings({name: limit})["budgets"]
    assert verdict["met"] is met
    assert says in verdict["text"]


def test_a_summary_does_not_keep_its_turns():
    tracemalloc.start()
    results = results_of(record(reply=f"{number}" * 1000) for number in range(5000))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert results.subject.turns == 5000
    assert held / 5000 < 200


def test_the_voice_gets_a_thousand_different_texts_from_short_to_long():
    texts = varied_texts(1000)
    assert len(set(texts)) == 1000
    assert min(map(len, texts)) == 5
    assert max(map(len, texts)) > 200


@pytest.mark.parametrize(
    ("wait", "source", "names"),
    [
        ("endpoint", None, ("patience", "end_of_turn_model", "end_of_turn_ms")),
        ("transcribe", None, ("--transcriber",)),
        ("context", None, ("context function", "context_deadline_ms")),
        ("reasoning", None, ("llm_parameters", "reasoning_effort")),
        ("endpoint", "pipecat", ("stop_secs",)),
        ("endpoint", "livekit", ("min_delay",)),
        ("endpoint", "call", ("silence_duration_ms",)),
    ],
)
def test_advice_names_the_settings_of_what_was_measured(wait, source, names):
    settings = {"source": source} if source else OURS
    [advice] = results_of([record({wait: 500.0}, settings=settings)]).findings({})["advice"]
    assert all(name in advice["text"] for name in names)


def test_no_remedy_is_given_twice_and_no_zero_is_negative(capsys):
    usual, slow = {"llm_first_token": 300.0, "tts": 200.0, "playback": -0.01}, {"llm_first_token": 400.0, "tts": 900.0}
    turns = [
        record(waits | {"other": shift}, variant=name, round=f"r{number}")
        for name, shift in (("a", 0.02), ("b", 0.0))
        for number, waits in enumerate([usual] * 9 + [slow])
    ]
    results = results_of(turns)
    show(found := results.findings({}))
    assert sum("Use a faster voice" in advice["text"] for advice in found["advice"]) == 1
    for shown in (capsys.readouterr().out, render(found, results)):
        assert shown.count("Use a faster voice") == shown.count("nearer LLM") == 1
        assert not re.search(r"-0\.0(?!\d)", shown)


@pytest.mark.parametrize(("shift", "verdict"), [(0, "noise"), (300, "slower")])
def test_turns_that_share_no_prompts_are_compared_by_their_medians(shift, verdict):
    random = np.random.default_rng(1)
    turns = [record({"tts": ms}, variant=f"+{n}") for n in (-1, shift) for ms in random.normal(900 + n, 100, 40)]
    [difference] = results_of(turns).findings({})["differences"]
    assert (difference["verdict"], difference["pairs"]) == (verdict, 0)


def test_advice_on_reasoning_knows_the_service():
    settings = OURS | {"llm": ["http://localhost:8080/v1", "paced"]}
    [advice] = results_of([record({"reasoning": 500.0}, settings=settings)]).findings({})["advice"]
    assert "chat_template_kwargs.enable_thinking = false under [llm_parameters]" in advice["text"]
