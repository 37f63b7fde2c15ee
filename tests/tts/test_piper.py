"""The real voice."""

import itertools
import json

import numpy as np
import pytest

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache
from firstword.pipeline.inference.sessions import open_session
from firstword.tts import choose_voice, conformance, prebuffer, streaming
from firstword.tts.conformance import phrase, speak
from firstword.tts.level import KNEE, amplified, trimmed
from firstword.tts.phonemes import phonemize
from firstword.tts.piper import PiperVoice, files
from firstword.tts.windows import LARGEST, SMALLEST, WindowSizes

pytestmark = pytest.mark.anyio

PUBLISHED = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCE = "The sky looks blue because air scatters short waves of light, far more than long ones."


@pytest.fixture(scope="module")
async def voice():
    async with PiperVoice(noise=False) as entered:
        yield entered


class Relaxed(conformance.Collector):
    """A listener with time to spare gets large windows, which cost far less."""

    @property
    def deadline(self):
        return super().deadline + 1000 * self.duration


async def unhurried(voice, *phrases):
    return await speak(voice, phrases, Relaxed(voice.sample_rate))


@pytest.fixture(scope="module")
async def whole(voice):
    return await unhurried(voice, phrase(SENTENCE))


@pytest.fixture(scope="module")
def published():
    """Whole sentences from the graph as it was downloaded, with noise off."""
    session = open_session(cache.download(files.HUB_REPO, PUBLISHED))
    table = json.loads(cache.download(files.HUB_REPO, f"{PUBLISHED}.json").read_bytes())["phoneme_id_map"]

    def synthesize(text):
        sounds = "".join(phonemize(text.split(), "en"))
        ids = np.array([[table[sound][0] for sound in "_".join(f"^{sounds}$")]])
        inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], "f")}
        return session.run(None, inputs)[0].ravel()

    return synthesize


@pytest.mark.parametrize("check", conformance.CHECKS)
async def test_conformance(voice, check):
    await check(voice)


async def test_windows_match_the_whole_sentence(voice, published, monkeypatch):
    monkeypatch.setattr(streaming, "amplified", lambda samples, gain: samples)
    monkeypatch.setattr(streaming, "trimmed", lambda samples, *_: samples)
    speech, whole = await speak(voice, [phrase(SENTENCE)]), published(SENTENCE)
    assert len(speech.chunks) > 8
    assert 10 * np.log10(np.sum(whole**2) / np.sum((speech.audio - whole) ** 2)) >= 60


async def test_windows_grow_when_the_listener_has_time(whole):
    first, second, *_ = map(len, whole.chunks)
    assert first < second <= LARGEST * 256


@pytest.mark.parametrize("text", ["First, sit.", "Think again.", "Sure!", "He left.", "Pack it.", "A cat.", "Seven."])
async def test_trimming_takes_only_silence_and_the_onset_is_inside_the_first_word(voice, published, text):
    speech, whole = await speak(voice, [phrase(text)]), published(text)
    dropped = whole[: len(whole) - len(speech.audio)] * speech.audio.std() / whole.std()
    assert np.abs(dropped).max(initial=0) < (0.06 if text == "A cat." else 0.02)
    detector = OnsetDetector(voice.sample_rate)
    detector.feed(speech.audio)
    onset = detector.index / voice.sample_rate
    assert speech.words[0].start <= onset < min(0.04, speech.words[0].end - 0.005)


async def test_word_times_put_a_pause_between_the_words_around_it(voice):
    speech = await speak(voice, [phrase("Stop now."), phrase("Go on.")])

    def loudness(start, end):
        return speech.audio[round(start * voice.sample_rate) : round(end * voice.sample_rate)].std()

    assert all(loudness(time.start, time.end) > 0.05 for time in speech.words)
    assert loudness(speech.words[1].end, speech.words[2].start) < 0.02


@pytest.mark.parametrize("cuts", [(1,), (2,), (1, 3), (1, 2, 3, 4, 9)])
async def test_a_sentence_begun_early_is_one_sentence_with_no_click(voice, whole, cuts):
    words = SENTENCE.split()
    phrases = [
        phrase(" ".join(words[start:end]), final=end is None, ahead=words[end] if end else "")
        for start, end in itertools.pairwise([0, *cuts, None])
    ]
    joined = await unhurried(voice, *phrases)
    assert joined.duration == pytest.approx(whole.duration, abs=0.08 * len(cuts))
    bends = np.abs(np.diff(joined.audio, 2))
    for seam in itertools.accumulate(map(len, joined.chunks[:-2])):
        around = np.concatenate([bends[seam - 300 : seam - 2], bends[seam : seam + 300]])
        assert bends[seam - 2 : seam].max() <= 1.5 * around.max()
    # Some way past the last join, it is the whole sentence's own audio.
    assert joined.audio[-20_000:] == pytest.approx(whole.audio[-20_000:], abs=1e-3)


class Drafting(Relaxed):
    def __init__(self, sample_rate, word):
        super().__init__(sample_rate)
        self.word, self.before_words = word, None

    async def draft(self):
        return self.word

    def place(self, words):
        self.before_words = self.duration if self.before_words is None else self.before_words
        super().place(words)


@pytest.fixture
def _quick_machine(monkeypatch):
    monkeypatch.setattr(WindowSizes, "slow_step_s", 0.0)
    monkeypatch.setattr(streaming.Streaming, "_encoding_s", lambda *_: 0.0)


@pytest.mark.usefixtures("_quick_machine")
@pytest.mark.parametrize("least", [SMALLEST, 2 * SMALLEST])
@pytest.mark.parametrize("text", ["Tomorrow looks bright and dry.", "Well, you have two choices.", "Absolutely!"])
async def test_a_right_guess_at_the_first_word_plays_at_once_and_joins_on_inside_it(voice, text, least, monkeypatch):
    monkeypatch.setattr(WindowSizes, "next", lambda _, time_left, crowding_s: LARGEST if time_left > 10 else least)
    usual = await unhurried(voice, phrase(text))
    guessed = await speak(voice, [phrase(text)], Drafting(voice.sample_rate, text.split()[0].rstrip(",!")))
    assert 0.05 < guessed.before_words < guessed.words[0].end
    assert guessed.duration == pytest.approx(usual.duration, abs=0.05)
    assert guessed.audio[-4_000:] == pytest.approx(usual.audio[-4_000:], abs=1e-3)
    bends, seam = np.abs(np.diff(guessed.audio, 2)), len(guessed.chunks[0])
    assert bends[seam - 2 : seam].max() <= 1.5 * max(bends[seam - 300 : seam - 2].max(), bends[seam : seam + 300].max())


@pytest.mark.usefixtures("_quick_machine")
@pytest.mark.parametrize(("word", "text"), [("Read", "Reading is fun."), ("The", "The apple fell.")])
async def test_a_wrong_guess_is_never_heard(voice, word, text):
    guessed = await speak(voice, [phrase(text)], Drafting(voice.sample_rate, word))
    assert guessed.before_words == 0
    assert guessed.audio == pytest.approx((await unhurried(voice, phrase(text))).audio, abs=1e-3)


async def test_the_look_ahead_is_never_played(voice):
    speech = await speak(voice, [phrase("We saw", final=False, ahead="hippopotamuses")])
    assert speech.duration == pytest.approx(speech.words[-1].end, abs=0.1)
    assert speech.duration < 0.8
    assert abs(speech.audio[-1]) < 1e-3


async def test_text_that_is_spelled_out_at_great_length_loses_no_word(voice, monkeypatch):
    monkeypatch.setattr(voice._model, "most_phonemes", 30)
    speech = await speak(voice, [phrase("好 ж ☃a \x01b one two")])
    assert len(speech.words) == 6


async def test_the_gain_is_steady_and_never_clips(whole):
    audio = whole.audio
    assert 0.07 < audio.std() < 0.2
    assert (np.abs(audio) > KNEE).mean() < 0.0005
    ramp = np.linspace(-3, 3, 601, dtype=np.float32)
    limited = amplified(ramp, 2)
    assert np.abs(limited).max() < 1
    assert (np.diff(limited) >= 0).all()
    assert limited[270:330] == pytest.approx(2 * ramp[270:330])


def test_a_quiet_consonant_is_not_trimmed():
    hiss = np.random.default_rng(0).normal(0, 1, 3000).astype(np.float32)
    audio = np.concatenate([hiss[:1000] * 0.001, hiss[1000:] * 0.007])  # -60, then -43 dBFS
    assert np.array_equal(trimmed(audio, 2500, "f", 22050)[-1980:], audio[-1980:])
    assert len(trimmed(audio, 2500, "f", 22050)) < 2150
    assert len(trimmed(audio, 300, "f", 22050)) >= 2700
    assert len(trimmed(audio, 2500, "a", 22050)) < 600  # before a vowel, that level is only hiss


def test_phonemes_are_shared_out_among_words_that_espeak_joins_or_splits():
    sounds = phonemize(["From", "the", "iPhone,", "of", "a", "kind."], "en")
    assert sounds == ["fɹʌm", "ðɪ ", "ˈaɪ fˈəʊn, ", "əv", "ə ", "kˈaɪnd."]


@pytest.mark.parametrize(
    ("graph", "config", "cause"),
    [(None, None, "unknown Piper voice"), (b"x", None, "is missing"), (b"x", b"{", "not a Piper voice's config")]
    + [(graph, True, cause) for graph, cause in [(b"not a model", "not an ONNX model"), (b"", "not shaped like")]],
)
async def test_a_broken_voice_on_disk_is_explained_and_not_cached(tmp_path, monkeypatch, graph, config, cause):
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path / "cache"))
    if config is True:
        config = cache.download(files.HUB_REPO, f"{PUBLISHED}.json").read_bytes()
    for name, content in (("v.onnx", graph), ("v.onnx.json", config)):
        if content is not None:
            (tmp_path / name).write_bytes(content)
    with pytest.raises(FirstwordError, match=cause):
        await choose_voice(f"piper:{tmp_path / 'v.onnx'}").__aenter__()
    assert not [path for path in tmp_path.glob("cache/*/*") if path.is_dir()]


async def test_a_long_look_ahead_is_cut_before_it_is_encoded(voice, monkeypatch):
    encode, sizes = voice._model.encode, []
    monkeypatch.setattr(
        voice._model, "encode", lambda words, *a, **k: sizes.append(len("".join(words))) or encode(words, *a, **k)
    )
    await speak(voice, [phrase("We", final=False, ahead="好" * 40)])
    assert sizes[0] < 50


async def test_a_damaged_cache_entry_says_what_to_delete(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path))
    files.cache_entry(PiperVoice().name).mkdir(parents=True)
    with pytest.raises(FirstwordError, match="delete that folder"):
        await PiperVoice().__aenter__()


async def test_on_a_machine_that_is_too_slow_a_clause_is_held_until_it_is_whole_and_that_is_said_once(
    voice, monkeypatch, caplog
):
    monkeypatch.setattr(WindowSizes, "load", 100.0)
    monkeypatch.setattr(prebuffer, "NOTICEABLE_S", 0.0)
    monkeypatch.setattr(prebuffer, "LONGEST_HOLD_S", 600)
    monkeypatch.setattr(voice, "_told_too_slow", [])
    speech = await speak(voice, [phrase("The sky looks blue to us."), phrase("The grass looks green.")])
    assert len(speech.chunks[0]) / voice.sample_rate >= speech.words[5].end - 0.03
    assert len(caplog.messages) == 1 and "choose a faster --voice" in caplog.text
