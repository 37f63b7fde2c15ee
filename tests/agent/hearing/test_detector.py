"""The real Silero on synthetic speech, and a level test on steady sounds."""

import re

import numpy as np
import pytest

from firstword.agent.hearing import Frame, silero
from firstword.agent.hearing.detector import Detector
from tests.agent.hearing.fakes import loudness
from tests.speaking import RATE, silence, spoken

REQUEST = "Can you tell me how far the moon is from the earth?"
NEWS = "The council met on Tuesday to talk about the new bridge, and the mayor said that work would begin in spring."


def changes(*parts, probability=None, pressed=None):
    """Each change, when it was reported, and when the speech had last been heard."""
    samples = np.concatenate(parts)
    samples = (samples + np.random.default_rng(0).normal(0, 1e-4, len(samples))).astype(np.float32)
    detector = Detector(probability or silero.speech_probability())
    chunks = detector.feed(Frame(samples, 0, pressed))
    return [(chunk.change, chunk.end, detector.spoke_until) for chunk in chunks if chunk.change]


def starts(found):
    return [at for change, at, _ in found if change == "start"]


def steady(level, seconds):
    return np.full(round(seconds * RATE), level, np.float32)


def down(samples, decibels):
    return samples * 10 ** (-decibels / 20)


def test_quiet_comes_early_and_a_pause_confirms_it():
    found = changes(silence(0.5), spoken(REQUEST), silence(0.5), spoken("Stop."), silence(0.5))
    assert re.fullmatch(r"(start (quiet resumed )*quiet pause )+", "".join(f"{change} " for change, *_ in found))
    for at, (change, noticed, stopped) in enumerate(found):
        if change == "pause":
            _, quiet_at, quiet_since = found[at - 1]
            assert stopped == quiet_since
            assert 0.025 < quiet_at - stopped < 0.06 and noticed - stopped >= 0.1


def test_a_short_gap_is_quiet_and_then_resumed():
    found = changes(steady(0.2, 0.32), silence(0.064), steady(0.2, 0.32), silence(0.3), probability=loudness)
    assert [change for change, *_ in found] == ["start", "quiet", "resumed", "quiet", "pause"]


def test_a_button_gives_only_a_start():
    found = changes(steady(0.2, 0.32), silence(0.5), probability=loudness, pressed=True)
    assert [change for change, *_ in found] == ["start"]


@pytest.mark.parametrize("on_from_s", [0, 4, 7.5])
def test_a_television_neither_starts_speech_nor_holds_the_turn_open(on_from_s):
    room, end_s = np.resize(down(spoken(NEWS), 20), 18 * RATE), 3 + len(spoken(REQUEST)) / RATE
    room[: int(on_from_s * RATE)] = 0
    for at_s in (3, 14):
        room[at_s * RATE :][: len(spoken(REQUEST))] += spoken(REQUEST)
    found = [each for each in changes(room) if each[1] > end_s]
    assert next(at for change, at, _ in found if change == "pause") < end_s + (0.8 if on_from_s else 0.4)
    assert 14 < starts(found)[0] < 14.2
    assert found[-1][0] == "pause" and found[-1][1] < end_s + 11 + 0.4


def test_a_user_who_moves_away_is_still_heard():
    speech = np.concatenate([spoken(REQUEST), silence(1)])
    found = changes(*(down(speech, decibels) for decibels in (0, 9, 9, 18, 18, 27)))
    for turn in range(6):
        began_s, ended_s = (turn * len(speech) + np.array([0, len(spoken(REQUEST))])) / RATE
        assert any(began_s < at < began_s + 0.25 for at in starts(found))
        assert any(change == "pause" and abs(stopped - ended_s) < 0.1 for change, _, stopped in found)


@pytest.mark.parametrize(("level", "after_s", "heard"), [(0.1, 1, True), (0.06, 1, False), (0.06, 45, True)])
def test_a_much_softer_voice_is_heard_once_the_user_has_long_been_silent(level, after_s, heard):
    found = changes(steady(0.6, 1), silence(after_s), steady(level, 0.25), silence(0.5), probability=loudness)
    assert len(starts(found)) == 1 + heard


def test_far_talk_that_goes_on_never_becomes_the_user():
    assert len(starts(changes(steady(0.6, 1), steady(0.06, 90), probability=loudness))) == 1


def test_a_click_does_not_shut_the_user_out():
    speech = [steady(0.1, 0.5), steady(1, 0.02), steady(0.1, 0.5), silence(1), steady(0.1, 0.5)]
    assert len(starts(changes(*speech, probability=loudness))) == 2


def test_silence_music_and_noise_start_nothing():
    time = np.arange(RATE // 2) / RATE
    notes = [220 * 2 ** (step / 12) for step in (0, 4, 7, 12, 9, 5, 2, 7)]
    partials = [(ratio * n, 0.1 / n) for ratio in (1, 1.25, 1.5) for n in range(1, 6)]
    music = [sum(a * np.sin(2 * np.pi * hz * n * time) for n, a in partials) * np.exp(-4 * time) for hz in notes]
    noise = np.random.default_rng(1).normal(0, 0.1, 2 * RATE)
    assert not changes(silence(1), *music, noise, np.convolve(noise, np.ones(40) / 10, "same"))


def test_samples_that_are_not_numbers_do_not_deafen_it():
    found = changes(spoken(REQUEST), steady(np.nan, 0.1), steady(np.inf, 0.1), silence(1), spoken("Stop."))
    assert starts(found)[-1] > len(spoken(REQUEST)) / RATE + 1
