"""The streaming WAV reader, against libsndfile."""

import contextlib
import io
import itertools
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.pipeline.audio.wav import BadAudio, WavDecoder
from firstword.tts.cloud.decoder import Decoder

SOUND = np.random.default_rng(0).uniform(-0.9, 0.9, (101, 2))
INFO = b"LIST\x05\0\0\0INFOx\0"


def wav(sound=SOUND[:, 0], subtype="PCM_16", kind="WAV", rate=22_050):
    soundfile.write(file := io.BytesIO(), sound, rate, subtype, format=kind)
    return file.getvalue()


def decoded(data, size, decoder=None):
    decoder = decoder or WavDecoder()
    parts = [decoder.decode(data[start : start + size]) for start in range(0, len(data), size)]
    return np.concatenate([*parts, decoder.decode(b"", last=True)])


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_pcm_encoding_is_read_as_libsndfile_reads_it(subtype):
    for kind, channels, size in itertools.product(["WAV", "WAVEX", "RF64"], [1, 2], [7, 9999]):
        data, decoder = wav(SOUND[:, :channels], subtype, kind), WavDecoder()
        expected = soundfile.read(io.BytesIO(data), always_2d=True)[0].mean(axis=1)
        assert decoded(data, size, decoder)[:101] == pytest.approx(expected, abs=1e-6)
        assert decoder.sample_rate == 22_050


@pytest.mark.parametrize("length", [202, 0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000])
def test_only_the_samples_are_played_whatever_the_length_and_the_metadata(length):
    plain = wav()
    head = plain[:12] + b"JUNK\x03\0\0\0abc\0" + plain[12:36] + INFO + b"data" + struct.pack("<I", length)
    expected = soundfile.read(io.BytesIO(plain), dtype="float32")[0]
    for tail, files, size in itertools.product([b"", INFO, b"id3 \x04\0\0\0ID3\x04"], [1, 2], [1, 13, 9999]):
        assert np.array_equal(decoded((head + plain[44:] + tail) * files, size), np.tile(expected, files))


@pytest.mark.parametrize(
    "data",
    [b"", wav()[:30], b"RIFF....AVI " + wav()[12:], wav()[:12] + wav()[36:], wav(rate=1), wav() + wav(rate=8000)],
)
def test_a_broken_header_is_refused(data):
    with pytest.raises(BadAudio):
        decoded(data, 9999)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["PCM_16", "FLOAT"]), st.dictionaries(st.integers(0, 99), st.integers(0, 255)), st.integers(1, 99)
)
def test_damage_gives_the_same_samples_or_refusal_however_it_is_cut(subtype, damage, size):
    data = bytes(damage.get(index, byte) for index, byte in enumerate(wav(subtype=subtype, rate=24_000)))
    outcomes = []
    for each in (size, 9999):
        with contextlib.suppress(BadAudio):
            outcomes.append(decoded(data, each))
        with contextlib.suppress(BadAudio):
            assert np.abs(decoded(data, each, Decoder())).max(initial=0) <= 1
    assert not outcomes or np.array_equal(*outcomes)
