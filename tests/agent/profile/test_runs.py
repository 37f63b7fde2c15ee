"""Real agents with planted delays, on a virtual clock."""

from dataclasses import fields

import pytest

from firstword.agent import FirstwordError
from firstword.agent.profile.replay import ReplayedLLM, recorded_settings, replayable
from firstword.agent.profile.variants import Variant, ladder
from firstword.agent.settings import Settings
from tests.agent.profile.planted import LateSound, llm, record, run, save, voice


@pytest.mark.parametrize(
    ("llm_s", "voice_s", "sink_s", "wait", "setting"),
    [
        (0.6, 0.02, 0.01, "llm_first_token", "llm"),
        (0.05, 0.6, 0.01, "tts", "voice"),
        (0.05, 0.02, 0.6, "playback", "buffer_ms"),
    ],
)
def test_advice_names_the_planted_delay(llm_s, voice_s, sink_s, wait, setting):
    results, _ = run([Variant("", {"llm": llm(llm_s), "voice": voice(voice_s)})], sound=LateSound(sink_s))
    found = results.findings({})
    assert [(each["about"], each["wait"], each["setting"]) for each in found["advice"][:2]] == [
        ("p50", wait, setting),
        ("slowest", wait, setting),
    ]
    assert found["waits"][wait] == pytest.approx(600, abs=1)
    assert setting in {each.name for each in fields(Settings)}


def test_each_step_of_the_ladder_is_measured_and_removes_a_wait():
    steps = ladder({"llm": llm(0.2, 0.05), "voice": voice(0.02, word_s=0.02)})
    found = run(steps, order="in_order")[0].findings({"ttfaw": 900})
    names = ["cold", "warmed", "tokens streamed", "audio streamed", "early start"]
    assert [step["name"] for step in found["ladder"]] == names
    cold, *warm = found["ladder"]
    assert cold["cold"]["ttfaw_ms"]["n"] == 3 and "load" in cold["waits"]
    times = [step["ttfaw_ms"]["p50"] for step in warm]
    assert times == sorted(set(times), reverse=True)
    for step in found["ladder"]:
        assert sum(step["waits"].values()) == pytest.approx(step["ttfaw_ms"]["p50"], abs=0.1)
    assert warm[0]["advice"][0]["setting"] == "chunking"
    assert [(budget["variant"], budget["met"]) for budget in found["budgets"]] == [("early start", True)]


def test_variants_take_turns_and_are_paired_by_prompt():
    variants = [Variant(name, {"llm": llm(first_s), "voice": voice()}) for name, first_s in (("a", 0.1), ("b", 0.3))]
    results, records = run(variants, list("uvwxyz"))
    assert "".join(each.variant for each in records) == "abba" * 3
    assert "".join(each.turn.prompt for each in records) == "uuvvwwxxyyzz"
    [difference] = results.findings({})["differences"]
    assert (difference["verdict"], difference["pairs"]) == ("slower", 6)
    assert difference["difference_ms"] == pytest.approx(200, abs=1)


def test_every_turn_starts_from_an_empty_history():
    seen = []

    async def counting(messages):
        seen.append([message["role"] for message in messages])
        yield "Yes."

    run([Variant("", {"llm": counting, "voice": voice()})])
    assert seen == [["system", "user"]] * 3


def test_the_voice_alone_is_timed_to_its_last_sample():
    found = run([Variant("", {"llm": False, "voice": voice(0.1, word_s=0.05)})], ["Not yet."] * 2)[0].findings({})
    assert found["ttfaw_ms"]["p50"] == pytest.approx(150, abs=1)
    assert found["last_sample_ms"]["p50"] == pytest.approx(200, abs=1)
    assert found["utterances_per_s"] == pytest.approx(5, abs=0.1)


def test_a_replay_keeps_the_recorded_pace_through_any_voice(tmp_path):
    _, first = run([Variant("", {"llm": llm(0.3, 0.04), "voice": voice(0.05)})])
    saved = replayable(save(tmp_path / "turns.jsonl", first), None)
    same, slower = (Variant(f"{s}", {"llm": ReplayedLLM(saved), "voice": voice(s)}) for s in (0.05, 0.25))
    results, again = run([same, slower])
    assert {each.turn.reply for each in again} == {first[0].turn.reply}
    assert results.summaries["0.05"].main.ttfaw == pytest.approx([each.turn.ttfaw_ms for each in first], abs=1)
    assert results.summaries["0.25"].main.ttfaw == pytest.approx([each.turn.ttfaw_ms + 200 for each in first], abs=1)


def test_a_replay_takes_the_recorded_settings_but_loads_no_plugin_from_them():
    recorded = record(settings={"voice": "their_module:voice", "chunking": "whole", "stream_audio": False})
    assert recorded_settings(recorded, {"voice": "piper", "chunking": "early"}) == {"stream_audio": False}
    with pytest.raises(FirstwordError, match="--voice"):
        recorded_settings(recorded, {})
