"""Real speech and the real Silero, on a telephone line whose echo comes at another delay after each sentence."""

import numpy as np
import pytest
import soxr

from firstword.agent.hearing import Frame, silero
from firstword.agent.hearing.detector import Detector
from firstword.agent.hearing.echo import LineEchoSuppressor
from firstword.pipeline.audio.doubler import Doubler
from firstword.pipeline.audio.formats import FORMATS
from tests.speaking import spoken

LAW, RATE = FORMATS["audio/pcmu"], 8000
REPLY = "The museum opens at nine in the morning, and tickets are cheaper online."


def narrow(text):
    return soxr.resample(spoken(text), 16_000, RATE)


def line(echo_db, hiss, ring_s):
    random, voice = np.random.default_rng(0), narrow(REPLY)
    path = random.normal(size=(taps := round(ring_s * RATE))) * np.exp(-7 * np.arange(taps) / taps)
    echo = np.convolve(voice, path / np.linalg.norm(path) * 10 ** (echo_db / 20))
    far, near = np.zeros((2, 2 * len(voice) + 2 * RATE), np.float32)
    for start, delay in ((800, 2400), (len(voice) + 6000, 2880)):
        far[start:][: len(voice)] = voice
        near[start + delay :][: len(echo)] += echo
    return far, near + random.normal(0, hiss, len(near)).astype(np.float32)


def cleaned(far, near):
    suppressor, wide, frames = LineEchoSuppressor(), Doubler().process(LAW.decode(LAW.encode(near))), []
    suppressor.played(far, RATE, 0.0)
    for start in range(0, len(wide), 320):
        frames.append(suppressor.clean(Frame(wide[start : start + 320], start / 16_000)))
    assert [frame.at for frame in frames[1:]] == pytest.approx([frame.end for frame in frames[:-1]])
    return wide, np.concatenate([frame.samples for frame in frames])


def starts(samples):
    detector = Detector(silero.speech_probability())
    detector.alert = True  # as it is while the agent speaks
    return [chunk.end for chunk in detector.feed(Frame(samples, 0)) if chunk.change == "start"]


@pytest.mark.parametrize(("echo_db", "hiss", "ring_s"), [(-6, 3e-3, 0.006), (-15, 5e-4, 0.2), (-30, 0, 0.006)])
def test_an_echo_is_not_taken_for_speech_and_the_caller_is(echo_db, hiss, ring_s):
    far, near = line(echo_db, hiss, ring_s)
    words = narrow("Wait a moment.")
    near[7 * RATE :][: len(words)] += words
    raw, clean = cleaned(far, near)
    assert starts(raw)[0] < 2
    assert 7 < starts(clean)[0] < 7.25


def test_without_an_echo_the_caller_comes_through_whole():
    far, near = line(-200, 5e-4, 0.006)
    words = narrow("Wait a moment.")
    near[2 * RATE :][: len(words)] += words
    raw, clean = (audio[32_000:][: 2 * len(words)] for audio in cleaned(far, near))
    assert np.square(clean - raw).sum() < 0.01 * np.square(raw).sum()
