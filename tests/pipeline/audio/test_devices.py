"""Choosing, losing and finding devices, on a stand-in for PortAudio. The tests of the commands use the real one."""

import asyncio
import sys
import time
from types import SimpleNamespace

import anyio
import numpy as np
import pytest

from firstword.agent.hearing import Microphone, microphone
from firstword.pipeline import clock
from firstword.pipeline.audio import DeviceSink
from firstword.pipeline.audio.buffer_size import CALM_REPLIES, LARGEST_S, BufferSize
from firstword.pipeline.errors import FirstwordError
from tests.fakes import RATE, tone
from tests.pipeline.audio.hardware import MME, WASAPI, Hardware

pytestmark = pytest.mark.anyio

HEADSET, SPEAKERS = "Headset (Jabra Evolve2 65 Hands-Free)", "Speakers (Realtek Audio)"


@pytest.fixture
def hardware(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", made := Hardware(HEADSET, SPEAKERS))
    monkeypatch.setattr(microphone, "RETRY_S", 0.02)
    return made


async def play(sink, seconds=0.1):
    sink.begin(RATE)
    await sink.write(tone(seconds))
    await sink.drain()
    return sink.position()


async def until(condition):
    with anyio.fail_after(20):
        while not condition():  # noqa: ASYNC110
            await anyio.sleep(0.01)


@pytest.mark.parametrize(
    ("wanted", "name", "api"),
    [
        (None, HEADSET, WASAPI),
        ("jabra", HEADSET, WASAPI),
        (SPEAKERS, SPEAKERS, WASAPI),
        ("realtek mme", SPEAKERS, MME),
        ("1", SPEAKERS, MME),
    ],
)
async def test_a_device_that_is_listed_for_each_host_api_opens_on_the_quickest_or_the_one_named(
    hardware, wanted, name, api
):
    async with DeviceSink(wanted), Microphone(wanted):
        assert [(stream.info["full"], stream.info["hostapi"]) for stream in hardware.streams] == [(name, api)] * 2
        assert bool(hardware.streams[0].options["extra_settings"]) == (api == WASAPI)


async def test_another_host_api_is_used_if_the_quickest_refuses(hardware):
    hardware.refusing_api = WASAPI
    async with DeviceSink("jabra"):
        assert hardware.streams[-1].info["hostapi"] == MME


async def test_a_name_that_fits_two_devices_is_an_error_that_names_both(hardware):
    with pytest.raises(FirstwordError, match=r"could be 'Headset.*' or 'Speakers"):
        await DeviceSink("ea").__aenter__()


@pytest.mark.parametrize("wanted", ["jabra", 2])
async def test_a_named_speaker_fails_its_turns_while_unplugged_and_then_plays_again(hardware, wanted):
    async with DeviceSink(wanted) as sink:
        hardware.plugged.remove(HEADSET)
        for _ in range(2):
            with pytest.raises(FirstwordError, match=r"stopped|cannot open the speaker"):
                await play(sink)
        hardware.plugged.append(HEADSET)  # at another index
        assert (await play(sink)).played == pytest.approx(0.1, abs=0.005)
    assert list(hardware.played) == [HEADSET]


async def test_the_default_moves_to_the_speakers_at_their_rate_and_back_to_the_headset(hardware):
    async with DeviceSink() as sink, Microphone() as listener:
        hardware.plugged.remove(HEADSET)
        await until(lambda: not any(stream._thread.is_alive() for stream in hardware.streams))
        await play(sink)
        assert np.abs(np.fft.rfft(np.concatenate(hardware.played[SPEAKERS]), 48_000)).argmax() == 200
        hardware.plugged.insert(0, HEADSET)
        await play(sink)
        await play(sink)
        assert (sink.name, listener.name) == (HEADSET, HEADSET) and HEADSET in hardware.played


async def test_a_microphone_that_comes_back_is_heard_again_and_looking_for_it_cuts_no_reply(hardware, caplog):
    frames = []

    async def listen():
        async for frame in listener:
            frames.append(frame)

    async with DeviceSink("realtek") as sink, Microphone("jabra") as listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listen)
        hardware.plugged.remove(HEADSET)
        await until(lambda: "waiting for it" in caplog.text)
        assert (await play(sink, 0.3)).stalled == 0
        frames.clear()
        hardware.plugged.append(HEADSET)
        await until(lambda: frames)
        tasks.cancel_scope.cancel()
    assert len(caplog.messages) == 2 and "Listening again" in caplog.messages[1]


async def test_a_microphone_that_stays_away_is_an_error(hardware, monkeypatch):
    monkeypatch.setattr(microphone, "RETURNS_WITHIN_S", 0.1)
    async with Microphone("jabra") as listener:
        hardware.plugged.clear()
        with pytest.raises(FirstwordError, match="stopped; reconnect it"):
            async for _ in listener:
                pass


async def test_a_buffer_that_drops_sound_grows_in_mid_reply_and_the_next_first_word_is_timed_with_it(hardware, caplog):
    hardware.drops_below_s = 0.07
    async with DeviceSink() as sink:
        await play(sink, 0.8)
        began, after = anyio.current_time(), await play(sink)
    assert [stream.latency for stream in hardware.streams] == [0.01, 0.04, 0.08]
    assert after.onset.heard_at - began >= 0.08 and after.stalled == 0
    [message] = caplog.messages
    assert "FIRSTWORD_BUFFER_MS=" in message


@pytest.mark.parametrize("least_s", [None, 0.06])
def test_the_buffer_ignores_one_dropout_has_a_limit_and_shrinks_again_when_all_is_calm(least_s):
    size = BufferSize(least_s)
    size.note_dropouts(1, 0.01)
    assert size.seconds == least_s
    for _ in range(9):
        size.note_dropouts(2, 0.01)
    assert size.seconds == LARGEST_S
    for _ in range(5 * CALM_REPLIES):
        size.note_reply()
    assert size.seconds == least_s


def test_a_coarse_clock_is_replaced_without_a_jump(monkeypatch):
    tick, monotonic = 0.0156, time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() // tick * tick)
    monkeypatch.setattr(time, "get_clock_info", lambda _: SimpleNamespace(resolution=tick))

    async def readings():
        before, elsewhere = anyio.current_time(), clock.thread_clock()
        first, second, third = elsewhere(), anyio.current_time(), anyio.current_time()
        assert before <= first < second < third < before + 1
        await anyio.sleep(0.005)
        assert anyio.current_time() - third >= 0.004

    asyncio.run(readings())
