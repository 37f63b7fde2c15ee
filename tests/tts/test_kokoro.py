"""The real model, with voices from a package."""

import math
import threading

import anyio
import numpy as np
import pytest

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache
from firstword.pipeline.inference.placement import placed
from firstword.tts import choose_voice, conformance
from firstword.tts.conformance import phrase, speak
from firstword.tts.kokoro import files
from firstword.tts.kokoro.pieces import first_piece
from firstword.tts.kokoro.sounds import respelled
from firstword.tts.phonemes import phonemize
from tests.tts.packages import kokoro_voices

pytestmark = pytest.mark.anyio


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


async def test_a_cancel_ends_the_run(voice, monkeypatch):
    render, began, outcomes = voice._model.render, threading.Event(), []

    def watched(sounds, speed, options):
        began.set()
        while not options.terminate:
            threading.Event().wait(0.001)
        try:
            return render(sounds, speed, options)
        except Exception as error:
            outcomes.append(str(error))
            raise

    monkeypatch.setattr(voice._model, "render", watched)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(speak, voice, [phrase("This is never finished.")])
        await anyio.to_thread.run_sync(began.wait)
        tasks.cancel_scope.cancel()
    assert "terminate" in outcomes[0]


async def test_more_phonemes_than_it_takes_are_divided(voice):
    sounds = voice._sounds(["7777777"] * 30, 30)
    assert 1 < len(sounds) < 30 and sum(map(len, sounds)) <= 510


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


@pytest.mark.parametrize(
    ("text", "time_left", "cost", "piece"),
    [
        ("If the road is dry, we can walk, and then eat.", 0.15, 0.3, "If the road is dry,"),
        ("If the road is dry, we can walk, and then eat.", 0.85, 0.3, "If the road is dry, we can walk,"),
        ("If the road is dry, we can walk, and then eat.", 0.15, 0.02, None),
        ("If the road is dry, we can walk, and then eat.", math.inf, 0.3, None),
        ("Well, that is a matter of how far you mean to go today.", 0.15, 0.3, None),
        ("We stayed at home because the road was wet.", 0.15, 0.3, "We stayed at home"),
        ("That is the very road on which we met last year.", 0.15, 0.3, None),
    ],
)
def test_pieces(text, time_left, cost, piece):
    words = text.split()
    assert " ".join(words[: first_piece(words, 1, time_left, cost)]) == (piece or text)


def test_a_piece_must_also_outlast_the_wait_for_other_listeners():
    words = ["If", "so,", "we", "can", "all", "walk", "home."]
    assert [first_piece(words, 1, 0.15, 0.25, crowding_s) for crowding_s in (0, 0.2)] == [2, 7]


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
    with placed("cpu", "fp16"), pytest.raises(FirstwordError, match="fp16"):
        await choose_voice("kokoro").__aenter__()
    with pytest.raises(FirstwordError, match="Japanese"):
        choose_voice("kokoro:jf_alpha")


def test_a_broken_download(tmp_path, monkeypatch):
    (tmp_path / "broken").write_text("<html>")
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "download", lambda *_: tmp_path / "broken")
    with pytest.raises(FirstwordError, match="is not Kokoro's graph"):
        files.prepared()
    assert not files.is_cached("af_heart")
