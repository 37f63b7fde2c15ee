import itertools
import math

import pytest

from firstword.tts.windows import LARGEST, SMALLEST, WindowSizes

FRAME_S, CONTEXT = 256 / 22_050, 12


def sizes_at(speed):
    sizes = WindowSizes(FRAME_S, CONTEXT)
    sizes.note(20, (20 + CONTEXT) * FRAME_S / speed)
    return sizes


@pytest.mark.parametrize(("speed", "wait_s"), [(2, 0), *itertools.product([3, 5, 10, 40, 200], [0, 0.1, 0.2])])
def test_no_window_comes_late_at_any_speed_or_behind_other_listeners(speed, wait_s):
    sizes = sizes_at(speed)
    queued = sizes.next(0, wait_s) * FRAME_S
    for _ in range(50):
        queued -= wait_s
        frames = sizes.next(queued, wait_s)
        queued -= (frames + CONTEXT) * FRAME_S / speed
        assert queued > 0
        queued += frames * FRAME_S


def test_a_fast_voice_starts_on_the_smallest_window_and_a_slow_one_keeps_its_steps_short():
    assert [sizes_at(100).next(left) for left in (0, math.inf)] == [SMALLEST, LARGEST]
    assert [sizes_at(5).next(left) for left in (0, math.inf)] == [24, 48]
