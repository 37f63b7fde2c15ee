"""Recordings, the real Silero and the real echo canceller, without waiting for real time."""

import numpy as np
import pytest
import soundfile
import soxr

from firstword.agent.hearing import Frame, SoundFile, silero
from firstword.agent.hearing.detector import Detector
from firstword.agent.hearing.echo import EchoCanceller
from firstword.pipeline.errors import FirstwordError
from tests.fakes import on_virtual_clock, tone
from tests.speaking import RATE, silence, spoken

REPLY = "The museum opens at nine in the morning, and tickets are cheaper online."


def hissing(samples, level=3e-4):
    return (samples + np.random.default_rng(0).normal(0, level, len(samples))).astype(np.float32)


def changes(samples):
    detector = Detector(silero.speech_probability())
    return [
        (chunk.change, chunk.end, detector.spoke_until) for chunk in detector.feed(Frame(samples, 0)) if chunk.change
    ]


def cleaned(near, far):
    canceller, far, blocks = EchoCanceller(), soxr.resample(far, RATE, 48_000), []
    for start in range(0, len(near) - 160, 160):
        canceller.played(far[start * 3 : start * 3 + 480], 48_000, start / RATE)
        blocks.append(canceller.clean(Frame(near[start : start + 160], start / RATE)).samples)
    return np.concatenate(blocks)


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("text", ["Yes.", "What time is it in London?"])
def test_the_end_of_speech_is_found_finely(text, noise):
    speech = spoken(text)
    found = changes(hissing(np.concatenate([silence(1), speech, silence(1)]), noise))
    assert (found[0][0], found[-1][0]) == ("start", "pause")
    assert found[-1][2] == pytest.approx(1 + len(speech) / RATE, abs=0.04)


@pytest.mark.parametrize("delay_s", [0.03, 0.12])
def test_an_echo_is_not_taken_for_speech(delay_s):
    far = np.concatenate([silence(0.5), spoken(REPLY), silence(1)])
    near = hissing(np.concatenate([silence(delay_s), far * 0.316])[: len(far)])
    assert changes(near)
    assert not changes(cleaned(near, far))


def test_with_headphones_the_user_comes_through_untouched():
    far = np.concatenate([silence(0.5), spoken(REPLY)])
    near = hissing(np.concatenate([silence(1.5), spoken("Stop, please."), silence(0.5)]))
    user = slice(int(1.5 * RATE), -RATE // 2)
    assert np.array_equal(cleaned(near, far)[: len(near) - 320][user], near[:-320][user])


@pytest.mark.parametrize(("suffix", "rate", "channels"), [("wav", 8000, 1), ("mp3", 44_100, 2), ("ogg", 48_000, 6)])
@on_virtual_clock
async def test_a_recording_of_any_kind_comes_at_16_khz_in_real_time(tmp_path, suffix, rate, channels):
    soundfile.write(tmp_path / f"in.{suffix}", np.stack([tone(1, rate)] * channels, axis=1), rate)
    frames = [frame async for frame in SoundFile(tmp_path / f"in.{suffix}")]
    samples = np.concatenate([frame.samples for frame in frames])
    assert frames[-1].end - frames[0].at == pytest.approx(1, abs=0.01)
    assert np.abs(np.fft.rfft(samples, RATE)).argmax() == 200


def with_false_header(path, offset, number):
    soundfile.write(path, tone(1, RATE), RATE)
    data = bytearray(path.read_bytes())
    data[offset : offset + 4] = number.to_bytes(4, "little")
    path.write_bytes(data)
    return path


@on_virtual_clock
async def test_a_wav_whose_recorder_was_killed_is_read_whole(tmp_path):
    frames = [frame async for frame in SoundFile(with_false_header(tmp_path / "in.wav", 40, 0))]
    assert sum(len(frame.samples) for frame in frames) == RATE


@pytest.mark.parametrize(
    ("name", "offset", "number", "cause"),
    [("in.wav", 24, 1, "claims a rate of 1 Hz"), ("in.au", 8, 0, "header that says it is empty")],
)
def test_a_recording_with_a_false_header_is_refused(tmp_path, name, offset, number, cause):
    path = with_false_header(tmp_path / name, offset, number)
    with pytest.raises(FirstwordError, match=cause):
        SoundFile(path)
