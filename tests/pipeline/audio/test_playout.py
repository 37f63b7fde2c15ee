import numpy as np
import pytest

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.audio.playout import Playout
from tests.fakes import RATE, tone


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


@pytest.mark.parametrize("piece", [1, 7, 40, 10_000])
def test_the_onset_does_not_depend_on_how_audio_is_cut(piece):
    audio = np.concatenate([tone(0.05) / 30, tone(0.05)])  # the first part is at -43 dBFS
    detector = OnsetDetector(RATE)
    for start in range(0, len(audio), piece):
        detector.feed(audio[start : start + piece])
    assert detector.index == 0.05 * RATE


def test_unbroken_audio_comes_out_unchanged():
    playout, audio = Playout(RATE), tone(0.1)
    playout.write(audio[:333], 0)
    playout.write(audio[333:], 0)
    playout.ended = True
    blocks = [playout.read(70, 1 + index * 70 / RATE) for index in range(13)]
    assert np.array_equal(np.concatenate(blocks), audio)
    assert playout.position(1.05).played == pytest.approx(0.05)
    assert playout.position(9).stalled == 0


def test_a_stall_is_counted_and_has_no_click_at_either_edge():
    playout = Playout(RATE)
    playout.write(np.full(800, 0.5, np.float32), 0)
    first = playout.read(1000, 0)
    playout.write(np.full(800, 0.5, np.float32), 0.3)
    second = playout.read(400, 0.35)
    assert playout.position(1).stalled == pytest.approx(0.25)
    assert np.abs(np.diff(np.concatenate([first, [0], second]))).max() < 0.01


def test_a_gap_before_the_first_word_is_not_a_stall_and_not_leading_silence():
    playout = Playout(RATE)
    playout.write(silence(0.1), 0)
    playout.read(RATE, 0)
    playout.write(np.concatenate([silence(0.02), tone(0.1)]), 0.5)
    playout.read(RATE, 0.51)
    position = playout.position(1)
    assert position.stalled == 0
    assert (position.onset.queued_at, position.onset.silence) == (0.5, 0.02)
    assert position.onset.heard_at == pytest.approx(0.53)


def test_a_held_reply_makes_no_sound_and_a_pause_loses_none_and_is_no_stall():
    playout = Playout(RATE)
    playout.paused = True
    playout.write(tone(0.1), 0)
    assert len(playout.read(100, 0)) == 0
    lengths = []
    for at, paused in enumerate([False, True, True, False], 1):
        playout.paused = paused
        lengths.append(len(playout.read(400, at)))
    assert lengths == [400, 64, 0, 336]
    assert playout.position(9).stalled == 0


def test_a_dropout_of_the_device_itself_is_a_stall():
    playout = Playout(RATE)
    playout.write(tone(1), 0)
    playout.read(80, 0)
    playout.note_dropout(0.04)
    assert playout.position(1).stalled == pytest.approx(0.03)
