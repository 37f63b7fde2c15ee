from contextlib import asynccontextmanager

import anyio
import numpy as np
import pytest

from firstword.pipeline.audio.paced import PacedSink
from tests.fakes import on_virtual_clock, tone


@asynccontextmanager
async def line(**options):
    sink, frames = PacedSink(8000, **options), []

    async def carry():
        while True:
            frames.append((await sink.next_frame(), anyio.current_time()))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(carry)
        sink.begin(22_050)
        yield sink, frames
        tasks.cancel_scope.cancel()


def sounded_s(frames):
    audio = np.concatenate([frame for frame, _ in frames])
    return np.count_nonzero(np.abs(audio).reshape(-1, 40).max(axis=1) > 0.02) / 200


@on_virtual_clock
async def test_frames_leave_steadily_and_the_delay_counts_as_network():
    async with line(delay_s=0.15) as (sink, frames):
        await anyio.sleep(0.11)
        await sink.write(tone(1, 22_050))
        await sink.drain()
        assert anyio.current_time() == pytest.approx(0.12 + 1 + 0.15)
    position = sink.position()
    assert (position.played, position.stalled, position.onset.network) == (pytest.approx(1), 0, 0.15)
    assert position.onset.heard_at == pytest.approx(0.27)
    assert {len(frame) for frame, _ in frames} == {160}
    assert np.diff([at for _, at in frames]) == pytest.approx(0.02)
    assert sounded_s(frames) == pytest.approx(1, abs=0.011)


@on_virtual_clock
async def test_a_pause_loses_nothing_and_a_clear_counts_what_has_left():
    async with line(delay_s=0.15) as (sink, frames):
        await sink.write(tone(3, 22_050))
        await anyio.sleep(0.5)
        sink.pause()
        await anyio.sleep(1)
        sink.resume()
        await anyio.sleep(0.5)
        await sink.clear()
        position = sink.position()
        sink.resume()
        await anyio.sleep(1)
    assert position.played == pytest.approx(sounded_s(frames), abs=0.011) == pytest.approx(1, abs=0.05)
    assert position.stalled == 0


@on_virtual_clock
async def test_a_writer_waits_while_plenty_is_queued():
    async with line() as (sink, _):
        await sink.write(tone(8, 22_050))
        assert anyio.current_time() == pytest.approx(3, abs=0.05)


@on_virtual_clock
async def test_a_sender_that_was_held_up_sends_no_flood_and_reports_the_stall():
    sink = PacedSink(8000)
    await sink.write(tone(2))
    await sink.next_frame()
    await anyio.sleep(0.52)
    await sink.next_frame()
    await sink.next_frame()
    assert anyio.current_time() == pytest.approx(0.54)
    assert sink.position().stalled == pytest.approx(0.5)
    await sink.clear()  # with nobody to take the fade


@on_virtual_clock
async def test_a_frame_that_is_made_up_for_is_not_heard_before_its_audio_came():
    sink = PacedSink(8000, delay_s=0.01)
    await sink.next_frame()
    await anyio.sleep(0.09)
    await sink.write(tone(1, 8000))
    await sink.next_frame()
    onset = sink.position().onset
    assert onset.heard_at - onset.queued_at - onset.silence - onset.network == pytest.approx(0)
