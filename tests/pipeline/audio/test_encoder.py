import io
from pathlib import Path

import numpy as np
import pytest
import soundfile

from firstword.pipeline.audio import FileSink
from firstword.pipeline.audio.encoder import Encoder, rates_of
from firstword.pipeline.errors import FirstwordError
from tests.fakes import on_virtual_clock, tone
from tests.system import require

SOURCE = 22_050


def decoded(data):
    """In blocks, since a stream does not state its length."""
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        file.seekable = lambda: False
        blocks = list(iter(lambda: file.read(1024, "float32").tobytes(), b""))
        return np.frombuffer(b"".join(blocks), np.float32), file.samplerate


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


@pytest.mark.parametrize("format", ["wav", "mp3", "opus", "flac"])
def test_a_stream_decodes_whole_at_every_rate(format):
    for rate in rates_of(format):
        encoder = Encoder(format, SOURCE, rate)
        data = b"".join(map(encoder.encode, np.split(tone(0.5, SOURCE, 440), [1, 1, 700, 5000]))) + encoder.finish()
        samples, found_rate = decoded(data)
        assert found_rate == rate
        assert 0.499 <= len(samples) / rate <= (0.75 if format == "mp3" else 0.501)
        assert pitch(samples, rate) == pytest.approx(440, abs=3)


@pytest.mark.parametrize("format", ["wav", "mp3", "opus", "flac"])
def test_the_first_window_leaves_as_sound_and_nothing_is_put_before_it(format):
    samples, rate = decoded(Encoder(format, SOURCE, 24_000).encode(tone(0.25, SOURCE)))
    loud = np.flatnonzero(np.abs(samples) > 0.1) / rate
    assert loud[0] < (0.05 if format == "mp3" else 0.005)  # MP3 has a delay of 1,105 samples
    assert loud[-1] - loud[0] > 0.1


@pytest.mark.parametrize(("source", "rate"), [(22_050, 22_050), (20_000, 22_050), (96_000, 48_000)])
@on_virtual_clock
async def test_an_mp3_file_holds_every_turn_and_plays_before_it_is_closed(tmp_path, source, rate):
    async with FileSink(tmp_path / "out.MP3") as sink:
        for turns in (1, 2):
            sink.begin(source)
            await sink.write(tone(1, source))
            await sink.drain()
            assert soundfile.info(sink.path).duration == pytest.approx(turns, abs=0.1)
    samples, found_rate = soundfile.read(sink.path)
    assert (soundfile.info(sink.path).format, found_rate) == ("MP3", rate)
    assert np.ptp(np.flatnonzero(np.abs(samples) > 0.1)) / rate == pytest.approx(2, abs=0.005)


@pytest.mark.parametrize("name", ["out.wav", "out.mp3"])
@on_virtual_clock
async def test_a_run_without_sound_leaves_a_valid_file(tmp_path, name):
    async with FileSink(tmp_path / name):
        pass
    assert soundfile.info(tmp_path / name).duration < 0.2


@pytest.mark.parametrize("name", ["out.wav", "out.mp3"])
@on_virtual_clock
async def test_a_full_disk_is_reported(tmp_path, name):
    require((full := Path("/dev/full")).exists(), "needs /dev/full")
    (tmp_path / name).symlink_to(full)
    async with FileSink(tmp_path / name) as sink:
        sink.begin(SOURCE)
        await sink.write(tone(1, SOURCE))
        with pytest.raises(FirstwordError, match="No space"):
            await sink.drain()
