import os
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from firstword.pipeline.audio import wav_writer
from firstword.pipeline.audio.wav import WavDecoder
from firstword.pipeline.audio.wav_writer import WavWriter
from tests.fakes import RATE, tone

UNTIL_THE_DISK_IS_FULL = """
import resource, sys
import anyio, numpy as np
from firstword.pipeline.audio import FileSink
from firstword.pipeline.audio.wav_writer import WavWriter

async def mono():
    async with FileSink(sys.argv[1]) as sink:
        sink.begin(8000)
        for _ in range(9):
            await sink.write(np.full(900, 0.25, "f"))
        await sink.drain()

resource.setrlimit(resource.RLIMIT_FSIZE, (10_003, 10_003))
if sys.argv[2] == "1":
    anyio.run(mono)
writer = WavWriter(open(sys.argv[1], "wb"), 8000, channels=2)
while True:
    writer.write(np.full((900, 2), 0.25, "f"))
"""


def stated_sizes(path):
    content = path.read_bytes()
    return struct.unpack_from("<I", content, 4)[0] + 8, struct.unpack_from("<I", content, 40)[0] + 44


def test_two_channels_can_be_read_after_every_write_without_closing(tmp_path):
    path, block = tmp_path / "call.wav", np.stack([tone(0.1), -tone(0.1) / 2], axis=1)
    with path.open("wb") as file:
        writer = WavWriter(file, RATE, channels=2)
        for count in (1, 2, 3):
            writer.write(block)
            audio, rate = soundfile.read(path)
            assert rate == RATE and audio == pytest.approx(np.tile(block, (count, 1)), abs=1e-4)
            assert stated_sizes(path) == (path.stat().st_size,) * 2
        with pytest.raises(ValueError, match="2 channel"):
            writer.write(tone(0.1))


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="needs a limit on the size of files")
@pytest.mark.parametrize("channels", [1, 2])
def test_after_a_write_that_fails_half_way_the_header_agrees_with_the_file(tmp_path, channels):
    path = tmp_path / "out.wav"
    command = [sys.executable, "-BP", "-c", UNTIL_THE_DISK_IS_FULL, path, str(channels)]
    assert "File too large" in subprocess.run(command, capture_output=True, text=True).stderr
    frames = (10_003 - 44) // (2 * channels)
    assert stated_sizes(path) == (path.stat().st_size,) * 2 == (44 + frames * 2 * channels,) * 2
    assert np.all(soundfile.read(path)[0][100:] == 0.25)


def test_the_formats_limit_is_an_error_that_leaves_the_file_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(wav_writer, "LARGEST_WAV", 3 * RATE)
    with (tmp_path / "out.wav").open("wb") as file:
        writer = WavWriter(file, RATE)
        writer.write(tone(1))
        with pytest.raises(OSError, match="4 GB"):
            writer.write(tone(1))
    assert soundfile.info(tmp_path / "out.wav").frames == RATE


def test_a_pipe_gets_a_stream_of_unknown_length():
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        writer = WavWriter(pipe, RATE)
        writer.write(tone(0.1))
        writer.write(tone(0.1))
    with os.fdopen(reading, "rb") as pipe:
        assert len(WavDecoder().decode(pipe.read(), last=True)) == 0.2 * RATE
