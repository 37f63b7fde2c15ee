"""The real model, with voices from a package."""

import itertools
from pathlib import Path

import anyio
import numpy as np
import pytest

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache
from firstword.pipeline.inference.placement import placed
from firstword.pipeline.inference.sessions import open_session
from firstword.tts import choose_voice, conformance
from firstword.tts.conformance import phrase, speak
from firstword.tts.kokoro import files
from firstword.tts.kokoro.model import LEAD_FRAMES, PITCH
from firstword.tts.kokoro.sounds import respelled
from firstword.tts.phonemes import phonemize
from firstword.tts.windowed import Manner
from tests.tts.packages import kokoro_voices

pytestmark = [pytest.mark.anyio, pytest.mark.peers]


@pytest.fixture(scope="module")
async def voice():
    async with choose_voice(f"kokoro:{kokoro_voices() / 'af_heart.bin'}") as entered:
        yield entered


@pytest.mark.parametrize("check", conformance.CHECKS)
async def test_conformance(voice, check):
    await check(voice)


async def test_it_starts_at_once_and_its_word_times_are_where_the_sounds_are(voice):
    speech, rate = await speak(voice, [phrase("Many old sheep.")]), voice.sample_rate
    onset = OnsetDetector(rate)
    onset.feed(speech.audio)
    assert onset.index < 0.04 * rate

    def hiss(start):
        return np.mean(np.diff(np.sign(speech.audio[round(start * rate) :][: rate // 25])) != 0)

    sheep = speech.words[2]
    assert hiss(sheep.start + 0.01) > 3 * hiss(sheep.start - 0.15)
    assert sheep.end < speech.duration < sheep.end + 0.6


async def test_speed_and_two_listeners_at_once(voice):
    durations = {}

    async def listen(speed):
        durations[speed] = (await speak(voice.at_speed(speed), [phrase("Good morning.")])).duration

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(listen, 1)
        tasks.start_soon(listen, 1.6)
    assert 1.25 < durations[1] / durations[1.6] < 2


def render(model, latents, *edges):
    return np.concatenate([model.vocode(model.flow(latents, *window)) for window in itertools.pairwise(edges)])


def bands(audio):
    """Decibels in 20 bands, every 10 ms."""
    frames = np.lib.stride_tricks.sliding_window_view(audio, 1024)[::240] * np.hanning(1024)
    edges = np.geomspace(4, 400, 20).astype(int)
    return 10 * np.log10(np.add.reduceat(np.abs(np.fft.rfft(frames)) ** 2, edges, axis=1) + 1e-4)


async def test_windows_give_the_same_samples_wherever_they_are_cut_and_when_padded(voice, monkeypatch):
    model = voice._model
    latents = model.encode(model.sounds(["Morning."]), Manner()).latents
    whole = render(model, latents, 0, 18)
    assert whole.std() > 0.02 and render(model, latents, 0, 7, 8, 18) == pytest.approx(whole, abs=1e-4)
    monkeypatch.setattr(model, "steady", True)
    assert len({tuple(model.flow(latents, *window).features.shape()) for window in [(0, 3), (7, 18)]}) == 1


async def test_it_sounds_like_the_published_graph(voice):
    model = voice._model
    sounds = model.sounds(["The", "old", "ferry", "leaves", "the", "harbour", "every", "morning", "at", "sunrise."])
    inputs = model._encoder_inputs(model._spell(sounds)[0], 1.0)
    published = open_session(cache.download(files.HUB_REPO, "onnx/model.onnx")).run(None, inputs)[0].ravel()
    latents = model.encode(sounds, Manner()).latents
    ours = render(model, latents, 0, latents.shape[-1])
    dropped = int(model._encoder.run(["durations"], inputs)[0].ravel()[0]) - LEAD_FRAMES
    theirs = bands(published[dropped * model.hop :][: len(ours)])
    assert np.abs(bands(ours) - theirs)[theirs.max(axis=1) > theirs.max() - 30].mean() < 3


async def test_a_sentence_begun_early_has_no_click_and_its_look_ahead_is_never_played(voice):
    opening = phrase("We will all", final=False, ahead="learn")
    alone = await speak(voice, [opening])
    assert alone.duration == pytest.approx(alone.words[-1].end, abs=0.06) and alone.duration < 0.9
    joined = await speak(voice, [opening, phrase("learn more.")])
    bends = np.abs(np.diff(joined.audio, 2))
    for seam in (len(alone.audio) - voice._model.hop, len(alone.audio)):
        assert bends[seam - 2 : seam].max() <= 1.5 * np.delete(bends[seam - 300 : seam + 300], [298, 299]).max()


async def test_the_pitch_glides_over_a_join(voice):
    replaced, fresh = np.full((2, 1, 516, 20), [[[[220]]], [[[200]]]], np.float32)
    pitch = voice._model.smoothed(replaced, fresh)[0, PITCH].T.ravel()
    assert pitch[0] == pytest.approx(220) and pitch[-1] == 200 and np.abs(np.diff(pitch)).max() < 2


async def test_more_phonemes_than_it_takes_are_divided(voice, monkeypatch):
    monkeypatch.setattr(voice._model, "most_phonemes", 8)
    speech = await speak(voice, [phrase("One two three.")])
    assert [time.word.text for time in speech.words] == ["One", "two", "three."]
    assert all(time.end - time.start > 0.1 for time in speech.words)


@pytest.mark.parametrize(("precision", "most_db"), [("fp16", 0.5), ("int8", 1.5)])
async def test_a_lower_precision_sounds_much_the_same(voice, precision, most_db):
    with placed("cpu", precision):
        async with choose_voice(f"kokoro:{voice.name}") as lower:
            audio = (await speak(lower, [phrase("Good day.")])).audio
    reference = (await speak(voice, [phrase("Good day.")])).audio
    assert 0 < np.abs(bands(audio[-18_000:]) - bands(reference[-18_000:])).mean() < most_db


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en-us", "choice joy, cloudy water", "ʧˈYs ʤˈY, klˈWdi wˈɔTəɹ"),
        ("en-us", "bird little button boat day", "bˈɜɹd lˈɪTᵊl bˈʌʔᵊn bˈOt dˈA"),
        ("en-gb", "boat hair cat far", "bˈQt hˈɛː kˈat fˈɑː"),
        ("es", "mucho aire", "mˈuʧo ˈIɾe"),
    ],
)
def test_phonemes_are_respelled(language, text, expected):
    assert "".join(respelled(sounds, language) for sounds in phonemize(text.split(), language)) == expected


@pytest.mark.parametrize("fault", [cache.NotOnHub, FirstwordError])
def test_a_voice_that_cannot_be_downloaded_says_which_file_to_get_and_where_to_put_it(tmp_path, monkeypatch, fault):
    def refuse(*_):
        raise fault("no")

    copy = kokoro_voices() / "bm_george.bin"
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "download", refuse)
    with pytest.raises(FirstwordError, match=r"voices/bm_george\.bin another way") as raised:
        files.styles("bm_george")
    place = Path(str(raised.value).partition("save it as ")[2])
    place.parent.mkdir(parents=True)
    place.write_bytes(copy.read_bytes())
    assert files.styles("bm_george").shape == (510, 1, 256)
    if fault is cache.NotOnHub:
        with pytest.raises(FirstwordError, match="unknown Kokoro voice"):
            files.styles("bm_nobody")


def test_a_name_is_fetched_from_the_hub(monkeypatch):
    folder = kokoro_voices()
    monkeypatch.setattr(cache, "download", lambda repo, name: folder / name.removeprefix("voices/"))
    assert files.styles("bm_george").shape == (510, 1, 256)
    assert choose_voice("kokoro:bm_george").language == "en-gb"


async def test_bad_voices(tmp_path):
    for name, content in [("empty", b""), ("cut", b"\0" * 1000), ("noise", b"\xff" * 2048)]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(FirstwordError, match="is not a Kokoro voice"):
            await choose_voice(f"kokoro:{tmp_path / name}").__aenter__()
    with pytest.raises(FirstwordError, match="unknown Kokoro voice"):
        await choose_voice("kokoro:nobody").__aenter__()
    with pytest.raises(FirstwordError, match="Japanese"):
        choose_voice("kokoro:jf_alpha")


def test_a_broken_download(tmp_path, monkeypatch):
    (tmp_path / "broken").write_text("<html>")
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "download", lambda *_: tmp_path / "broken")
    with pytest.raises(FirstwordError, match="is not Kokoro's graph"):
        files.prepared()
    assert not files.is_cached("af_heart")
