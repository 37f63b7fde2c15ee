import anyio
import numpy as np
import pytest

from firstword.agent.server.speech_sink import LEAD_S, StreamSink
from firstword.agent.transports import limits
from firstword.pipeline.audio.remote import PlaybackEstimate
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference.workers import cores
from tests.fakes import RATE, on_virtual_clock, tone


def sink_whose_client_takes(seconds):
    sink = StreamSink(lambda data: anyio.sleep(seconds), "pcm", RATE)
    sink.begin(RATE)
    return sink


def test_the_player_hears_the_onset_after_the_silence_and_counts_only_later_gaps():
    player = PlaybackEstimate(RATE)
    player.add(np.zeros(RATE // 10, np.float32), 1.0)
    player.add(np.zeros(RATE // 10, np.float32), 2.0)
    player.add(tone(0.5), 2.05)
    player.add(tone(0.5), 2.8)
    position = player.position(3.0)
    assert (position.onset.heard_at, position.stalled, position.queued) == pytest.approx((2.1, 0.2, 0.3))


async def download(sink, seconds):
    """A voice that runs at twenty times real time."""
    for _ in range(seconds):
        async with cores().claim(anyio.current_time() + sink.position().queued):
            await anyio.sleep(0.05)
        await sink.write(tone(1))


@on_virtual_clock
async def test_a_fast_reader_has_idle_cores_at_full_speed():
    began = anyio.current_time()
    await download(sink_whose_client_takes(0), 100)
    assert anyio.current_time() - began == pytest.approx(5)


@on_virtual_clock
async def test_a_fast_reader_leaves_busy_cores_to_others_and_still_never_stalls():
    sink, steps = sink_whose_client_takes(0), []

    async def write_tokens():
        while True:
            async with cores().claim(float("inf")):
                await anyio.sleep(0.013)
            steps.append(0.013)

    async with anyio.create_task_group() as tasks:
        began = anyio.current_time()
        tasks.start_soon(write_tokens)
        await download(sink, 60)
        tasks.cancel_scope.cancel()
    assert sum(steps) / (anyio.current_time() - began) > 0.9
    assert (sink.position().stalled, sink.position().queued) == (0, pytest.approx(LEAD_S, abs=1))


@on_virtual_clock
async def test_a_slow_reader_is_neither_urgent_nor_counted_as_a_stall():
    sink = sink_whose_client_takes(3)
    await download(sink, 5)
    assert (sink.position().stalled, sink.position().queued) == (0, pytest.approx(1))


@on_virtual_clock
async def test_a_client_that_stops_reading_is_dropped_once_it_would_have_played_what_it_has():
    waits = iter([0, float("inf")])
    sink = StreamSink(lambda data: anyio.sleep(next(waits)), "pcm", RATE)
    sink.begin(RATE)
    began = anyio.current_time()
    await sink.write(tone(50))
    with pytest.raises(FirstwordError, match="read nothing"):
        await sink.write(tone(1))
    assert anyio.current_time() - began == pytest.approx(50 + limits.UNREAD_S)
