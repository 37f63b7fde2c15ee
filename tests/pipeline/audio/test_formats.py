import itertools
import wave

import anyio
import numpy as np
import pytest
import soxr

from firstword.pipeline.audio import FileSink, simulated
from firstword.pipeline.audio.pcm import PcmDecoder, to_pcm
from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.errors import FirstwordError
from tests.fakes import RATE, Recorder, on_virtual_clock, tone


def pieces(data, sizes):
    start = 0
    for size in itertools.cycle(sizes):
        if start >= len(data):
            return
        yield data[start : start + size]
        start += size


def test_pcm_in_odd_pieces_gives_the_same_samples():
    data, decoder = to_pcm(tone(0.1)), PcmDecoder()
    decoded = np.concatenate([decoder.decode(piece) for piece in pieces(data, [1, 3, 0, 7, 2])])
    assert to_pcm(decoded) == data


@pytest.mark.parametrize(("source", "target"), [(22050, 48000), (22050, 44100), (24000, 8000), (22050, 16000)])
def test_resampling_in_pieces_matches_resampling_the_whole(source, target):
    audio = tone(0.5, source, 440) + tone(0.5, source, 3000)
    resampler = Resampler(source, target)
    parts = [resampler.process(piece) for piece in pieces(audio, [1, 1000, 37, 2816])]
    held_back = resampler.process(audio[:0], last=True)
    whole = soxr.resample(audio, source, target)
    assert np.concatenate([*parts, held_back]) == pytest.approx(whole, abs=1e-3)
    assert len(held_back) <= 0.013 * target


def frames(path):
    with wave.open(str(path)) as file:
        return file.getframerate(), file.getnframes()


@on_virtual_clock
async def test_one_file_holds_every_turn_with_stalls_as_silence_and_is_always_valid(tmp_path):
    async with FileSink(tmp_path / "out.wav") as sink:
        for turns in (1, 2):
            sink.begin(RATE)
            await anyio.sleep(3)
            await sink.write(tone(0.25))
            await anyio.sleep(1)
            await sink.write(tone(0.5))
            await sink.drain()
            assert frames(sink.path) == (RATE, pytest.approx(turns * 1.5 * RATE, abs=2))
            assert sink.position().stalled == pytest.approx(0.75, abs=0.001)


@on_virtual_clock
async def test_an_existing_file_survives_a_run_that_makes_no_sound(tmp_path):
    path = tmp_path / "out.wav"
    path.write_bytes(b"earlier")
    async with FileSink(path) as sink:
        sink.begin(RATE)
        await sink.drain()
    assert path.read_bytes() == b"earlier"


@pytest.mark.parametrize(("name", "cause"), [("no/out.wav", "No such file"), (".", "directory"), ("a.ogg", "MP3")])
@on_virtual_clock
async def test_an_unwritable_file_is_refused_before_the_first_turn(tmp_path, name, cause):
    with pytest.raises(FirstwordError, match=cause):
        await FileSink(tmp_path / name).__aenter__()


@on_virtual_clock
async def test_a_long_reading_skips_ahead_rather_than_queueing_without_end():
    sink, began = Recorder(real_time=False), anyio.current_time()
    sink.begin(RATE)
    for _ in range(40):
        await sink.write(tone(10))
        assert sink.position().queued <= simulated.MOST_QUEUED_S + 0.01
    await sink.drain()
    assert (len(sink.audio), sink.position().stalled, anyio.current_time()) == (400 * RATE, 0, began)


@on_virtual_clock
async def test_a_held_reply_starts_when_it_is_released():
    sink = Recorder()
    sink.begin(RATE)
    sink.pause()
    await sink.write(tone(0.5))
    await anyio.sleep(2)
    assert len(sink.audio) == 0
    released = anyio.current_time()
    sink.resume()
    await sink.drain()
    assert sink.position().onset.heard_at == pytest.approx(released)
    assert np.array_equal(sink.audio, tone(0.5))
