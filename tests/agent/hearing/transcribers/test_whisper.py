import json
import re

import anyio
import numpy as np
import pytest
import soxr

from firstword.agent.hearing.transcribers import Whisper, whisper_encoder
from firstword.agent.hearing.transcribers.conformance import CHECKS, Utterance
from firstword.agent.hearing.transcribers.pieces import pieces
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache, workers
from firstword.pipeline.inference.decoder import Decoder
from tests.speaking import RATE, silence, spoken

pytestmark = pytest.mark.anyio

TINY = "openai/whisper-tiny"
TIME, MOON = "What time is it?", "How far away is the moon?"
LONG = [
    "Turn off the lights in the kitchen and lock the back door.",
    "Send a message to my sister saying that I will be late.",
    "The package that I ordered last week still has not arrived.",
    "Remind me to call the bank about the missing payment.",
    "What is the difference between a crocodile and an alligator?",
]


@pytest.fixture(scope="module")
def whisper():
    return anyio.run(Whisper().__aenter__)


@pytest.fixture
def windows(monkeypatch):
    """The size of each window that is encoded."""
    sizes, encode = [], whisper_encoder.Encoder.encode

    def noting(self, samples, frames, *earlier):
        sizes.append(frames)
        return encode(self, samples, frames, *earlier)

    monkeypatch.setattr(whisper_encoder.Encoder, "encode", noting)
    return sizes


def words(text):
    return re.findall(r"\w+", text.lower())


def framed(text):
    return np.concatenate([silence(0.2), spoken(text), silence(0.2)])


def hiss(seconds):
    return np.random.default_rng(7).normal(0, 0.05, int(seconds * RATE)).astype(np.float32)


@pytest.mark.parametrize("check", CHECKS)
async def test_conforms(whisper, check):
    await check(whisper, Utterance(spoken(TIME), TIME), Utterance(spoken(MOON), MOON))


@pytest.mark.parametrize("text", ["Yes.", "No.", "Stop.", "Thank you.", MOON])
async def test_clean_quiet_and_telephone_speech_on_a_fitted_window(whisper, windows, text):
    samples = framed(text)
    telephone = soxr.resample(soxr.resample(samples, RATE, 8_000), 8_000, RATE)
    for heard in (samples, samples / 100, telephone):
        assert words(await whisper(heard)) == words(text)
    assert len(windows) == 3 and max(windows) * whisper_encoder.FRAME < len(samples) + RATE


async def test_a_whole_sentence_sounds_ended_and_a_broken_one_does_not(whisper):
    whole, broken = await whisper(framed(MOON)), await whisper(framed("How far away is the,"))
    assert 0 <= broken.sounds_ended < 0.5 < whole.sounds_ended <= 1


async def test_noise_gives_no_words(whisper):
    time = np.arange(RATE, dtype=np.float32) / RATE
    noises = {
        "hiss": hiss(2),
        "hum": 0.1 * np.sin(2 * np.pi * 120 * time),
        "burst": 8 * hiss(1) * np.exp(-12 * time),
        "knocks": np.sin(2 * np.pi * 150 * time) * np.exp(-50 * (time % 0.25)),
        "offset": np.full(RATE, 0.2, np.float32),
        "one sample": np.ones(1, np.float32),
        "not numbers": np.tile(np.float32([np.nan, np.inf]), 4_000),
    }
    assert {name: await whisper(noise) for name, noise in noises.items()} == dict.fromkeys(noises, "")


async def test_speech_past_the_full_window_loses_no_words(whisper):
    texts = [TIME, "Turn off the lights.", MOON, "Play some music in the kitchen.", "Call my mother tomorrow morning."]
    samples = np.concatenate([part for text in texts for part in (silence(5.5), spoken(text))])
    assert len(samples) > 30 * RATE
    assert words(await whisper(samples)) == words(" ".join(texts))


def test_pieces_are_cut_in_pauses_and_add_up():
    samples = np.tile(np.concatenate([hiss(2.7), silence(0.3)]), 10)
    parts = list(pieces(samples, 8))
    assert np.array_equal(np.concatenate(parts), samples)
    assert all(len(part) <= 8 * RATE and not part[-800:].any() for part in parts)


@pytest.mark.parametrize("always", [False, True])
async def test_a_loop_is_retried_on_the_full_window_and_then_cut(whisper, windows, monkeypatch, always):
    read = Decoder.read

    def looping(self, tokens, rows=1):
        """Starts the utterance again in place of ending it."""
        prompt, period = 4, 5
        ends = range(len(tokens) - rows + 1, len(tokens) + 1)
        if always or len(windows) == 1:
            ends = [end if end < prompt else prompt + (end - prompt) % period for end in ends]
        return np.stack([read(self, tokens[:end])[-1] for end in ends])

    monkeypatch.setattr(Decoder, "read", looping)
    assert await whisper(framed(TIME)) == TIME
    assert windows[1:] == [whisper_encoder.FULL_WINDOW]


async def test_words_that_were_really_repeated_stay(whisper):
    assert words(await whisper(framed("No, no, no, no, stop."))) == ["no", "no", "no", "no", "stop"]


async def test_a_cancel_stops_at_the_next_step_and_frees_the_cores(whisper, monkeypatch):
    stages, run = [], whisper_encoder._run

    def cancelling(session, stage, *arguments, **options):
        stages.append(stage)
        anyio.from_thread.run_sync(scope.cancel)
        return run(session, stage, *arguments, **options)

    monkeypatch.setattr(whisper_encoder, "_run", cancelling)
    with anyio.CancelScope() as scope:
        await whisper(framed(MOON))
    assert stages == [0]
    with anyio.fail_after(10):
        await workers.run_spare_step(lambda: None)


async def drafted(whisper, samples, every_s):
    """A transcription that has had drafts until 0.3 s before the end, and those drafts."""
    transcription, step = whisper.start_transcription(), int(every_s * RATE)
    ends = range(len(samples) - int(0.3 * RATE), step // 2, -step)
    return transcription, [await transcription.draft(samples[:end]) for end in reversed(ends)]


@pytest.fixture
def work(monkeypatch):
    """The frames that are encoded, and the tokens that each pass of the decoder reads."""
    frames, passes, encode, decode = [], [], whisper_encoder._run, Decoder._run

    def encoding(session, stage, x, *others, **options):
        if stage == 1:
            frames.append(x.shape[1])
        return encode(session, stage, x, *others, **options)

    def decoding(self, tokens, start, end):
        passes.append(end - start)
        return decode(self, tokens, start, end)

    monkeypatch.setattr(whisper_encoder, "_run", encoding)
    monkeypatch.setattr(Decoder, "_run", decoding)
    return frames, passes


@pytest.mark.parametrize("sentences", [1, 3, pytest.param(5, marks=pytest.mark.peers)])
async def test_after_drafts_little_is_left_to_do_however_long_the_speech(whisper, work, sentences):
    texts = LONG[:sentences]
    samples = np.concatenate([framed(text) for text in texts])[: -RATE // 6]
    transcription, drafts = await drafted(whisper, samples, every_s=1.5)
    assert words(drafts[-1])[:3] == words(texts[0])[:3]
    frames, passes = work
    del frames[:], passes[:]
    assert words(await transcription.final(samples)) == words(" ".join(texts))
    assert sum(frames) * whisper_encoder.FRAME < 1.6 * RATE
    assert len(passes) <= 4 and sum(passes) <= 32
    assert len(transcription._utterance._piece.audio.bias.ravel()) < 800  # what is kept does not grow either


async def test_speech_that_grows_much_louder_is_encoded_afresh(whisper, work):
    samples = np.concatenate([framed(TIME) / 30, framed(MOON)])
    transcription = whisper.start_transcription()
    await transcription.draft(samples[: len(framed(TIME))])
    assert await transcription.final(samples) == await whisper(samples)
    assert work[0][1] * whisper_encoder.FRAME > len(samples)


async def test_a_draft_gives_way_to_a_voice_and_to_a_final(whisper, monkeypatch):
    samples, results = framed(MOON), {}
    transcription = whisper.start_transcription()
    monkeypatch.setattr("firstword.agent.hearing.transcribers.whisper.DRAFT_WAIT_S", 0.02)
    async with workers.cores().claim(0, shared=True):
        assert await transcription.draft(samples) is None

    async def draft():
        results["draft"] = await transcription.draft(samples[:RATE])

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(draft)
        await anyio.sleep(0.001)
        results["final"] = await transcription.final(samples)
    assert results == {"draft": None, "final": MOON}


async def test_the_full_window_and_no_download_once_built(windows, monkeypatch):
    async with Whisper(TINY):
        pass
    monkeypatch.delattr(cache, "download")
    async with Whisper(TINY, full_window=True) as whisper:
        assert words(await whisper(framed(TIME))) == words(TIME)
    assert windows[-1] == whisper_encoder.FULL_WINDOW


async def test_a_model_in_a_folder(tmp_path, monkeypatch):
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (tmp_path / name).symlink_to(cache.download(TINY, name))
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path / "cache"))
    async with Whisper(str(tmp_path), language="en-GB") as whisper:
        assert words(await whisper(framed(MOON))) == words(MOON)
    with pytest.raises(FirstwordError, match="does not know the language 'xx'"):
        await Whisper(str(tmp_path), language="xx").__aenter__()


@pytest.mark.parametrize(
    ("config", "why"),
    [
        (None, "it has no config.json"),
        ({"model_type": "llama"}, "its architecture is llama; name a Whisper model"),
        ({"model_type": "whisper", "suppress_tokens": [1]}, "it has no tokenizer.json"),
    ],
)
async def test_a_folder_that_is_not_whisper(tmp_path, monkeypatch, config, why):
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path / "cache"))
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(FirstwordError, match=why):
        await Whisper(str(tmp_path)).__aenter__()


async def test_a_path_that_is_not_there(tmp_path):
    with pytest.raises(FirstwordError, match="is not a folder"):
        await Whisper(str(tmp_path / "missing")).__aenter__()
