"""Sound files as recorders and browsers write them."""

import importlib.util
import io
import random

import numpy as np
import pytest
import soundfile

from firstword.agent.hearing.decoding import TooLong, decoded
from firstword.pipeline.audio.encoder import Encoder
from firstword.pipeline.errors import FirstwordError
from tests.fakes import tone
from tests.system import require

RATE = 16_000
BROWSERS = [("webm", "libopus"), ("mp4", "aac"), ("adts", "aac"), ("mpeg", "mp2")]


class Pipe:
    """A recorder cannot go back to write the length."""

    def __init__(self):
        self.data = b""

    def write(self, data):
        self.data += data


def recorded(samples, container, codec, **codec_options):
    require(importlib.util.find_spec("av"), "needs the extra ffmpeg")
    import av

    options = {"movflags": "frag_keyframe+empty_moov"} if container == "mp4" else {}
    with av.open(pipe := Pipe(), "w", container, options) as file:
        stream = file.add_stream(codec, 48_000, codec_options, layout="stereo")
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return pipe.data


def streamed(samples, format):
    encoder = Encoder(format, RATE, 24_000)
    return encoder.encode(samples) + encoder.finish()


@pytest.fixture
def opened(tmp_path):
    with (tmp_path / "upload").open("w+b") as file:

        def open_(data, **options):
            file.seek(0), file.truncate(), file.write(data), file.flush(), file.seek(0)
            return decoded(file, "the file", **options)

        yield open_


def assert_is_the_tone(decoding, seconds):
    with decoding as blocks:
        samples = np.concatenate(list(blocks))
    assert len(samples) / RATE == pytest.approx(seconds, abs=0.1)
    assert np.abs(np.fft.rfft(samples[-RATE:])).argmax() == 200
    assert 0.1 < samples[-RATE:].std() < 0.3


@pytest.mark.parametrize("format", ["wav", "mp3", "opus", "flac"])
def test_a_file_that_states_no_length_is_read_to_its_end(opened, format):
    assert_is_the_tone(opened(streamed(tone(2, RATE), format), longest_s=2), 2)


@pytest.mark.parametrize(("container", "codec"), BROWSERS)
def test_a_browsers_recording_is_read_and_is_measured_before_it_is_decoded(opened, container, codec):
    data = recorded(tone(2, RATE), container, codec)
    assert_is_the_tone(opened(data, longest_s=2), 2)
    with pytest.raises(TooLong), opened(data, longest_s=1):
        pytest.fail("it was opened")


def test_an_mp3_of_varying_bit_rate_without_a_header_is_read_to_its_end(opened):
    noise = np.random.default_rng(0).normal(0, 0.2, RATE)  # so its first frames are its largest
    data = recorded(np.concatenate([noise, tone(5, RATE)]), "mp3", "libmp3lame", flags="+qscale", global_quality="236")
    assert_is_the_tone(opened(data, longest_s=7), 6)


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (22_050, 2), (44_100, 1), (48_000, 2)])
def test_mp3_files_that_were_joined_are_read_to_the_end(opened, rate, channels):
    soundfile.write(file := io.BytesIO(), np.stack([tone(2, rate)] * channels, axis=1), rate, format="MP3")
    tagged = b"ID3\4\0\0\0\0\1\0" + b"\xff\xfb\x90\0" * 32 + file.getvalue()
    assert_is_the_tone(opened(tagged), 2)
    with opened(tagged * 3) as blocks:
        assert sum(map(len, blocks)) / RATE == pytest.approx(6.3, abs=0.4)
    with pytest.raises(TooLong), opened(tagged * 3, longest_s=5):
        pytest.fail("it was opened")


def test_decoding_stops_at_the_limit_whatever_the_header_says(opened):
    count = 0
    with pytest.raises(TooLong), opened(streamed(tone(9, RATE), "flac"), longest_s=2) as blocks:
        for block in blocks:
            count += len(block)
    assert count <= 2.5 * RATE


@pytest.mark.parametrize("kind", [*BROWSERS, "WAV", "FLAC", "OGG", "MP3"])
def test_a_damaged_file_gives_audio_or_one_line(opened, kind):
    if isinstance(kind, str):
        soundfile.write(file := io.BytesIO(), tone(0.5, RATE), RATE, format=kind)
    whole, chance = file.getvalue() if isinstance(kind, str) else recorded(tone(0.5, RATE), *kind), random.Random(0)
    for _ in range(20):
        data = bytearray(whole[: chance.choice([9, 60, len(whole) // 2, len(whole)])])
        for _ in range(chance.choice([0, 1, 20])):
            data[chance.randrange(8, min(len(data), chance.choice([200, len(data)])))] = chance.randrange(256)
        try:
            with opened(data, longest_s=10) as blocks:
                assert all(np.abs(block).max(initial=0) < 2 for block in blocks)
        except FirstwordError as error:
            assert "the file" in str(error) and "; " in str(error) and "\n" not in str(error)


def test_a_playlist_opens_nothing_else(opened, tmp_path):
    soundfile.write(tmp_path / "other.wav", tone(1, RATE), RATE)
    with pytest.raises(FirstwordError, match="convert it"), opened(b"ffconcat version 1.0\nfile other.wav\n"):
        pass
