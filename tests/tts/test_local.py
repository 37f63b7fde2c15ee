"""What every local voice does alike."""

import json
import math

import pytest

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache, workers
from firstword.tts import catalogue, choose_voice
from firstword.tts.conformance import Collector, phrase, speak
from firstword.tts.piper import files
from tests.tts.test_piper import PUBLISHED
from tests.tts.test_two_stage import small

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("spec", ["piper", "kokoro", "onnx:voice.toml", "espeak"])
def test_a_silly_speed_is_refused_before_anything_is_loaded(spec):
    for speed in (0, -1, 0.01, 1000, math.inf, math.nan):
        with pytest.raises(FirstwordError, match=r"has no speed .*; choose one from"):
            choose_voice(spec, speed=speed)
        with pytest.raises(FirstwordError, match="has no speed"):
            choose_voice(spec).at_speed(speed)


async def test_a_reply_counts_as_a_listener_and_a_crowd_gets_longer_windows(tmp_path):
    class Crowded(Collector):
        async def play(self, samples):
            assert workers.cores().crowding_s == 2 * workers.WAIT_FOR_EACH_S
            await super().play(samples)

    async with small(tmp_path) as voice:
        voice._sizes.note = lambda *_: None  # so that sizes do not follow this machine's load
        alone = await speak(voice, [phrase("The ferry leaves at noon.")])
        with workers.cores().listener(), workers.cores().listener():
            crowded = await speak(voice, [phrase("The ferry leaves at noon.")], Crowded(voice.sample_rate))
    assert len(crowded.chunks) < len(alone.chunks)
    assert not workers.cores().crowding_s


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"audio": {"sample_rate": 0}}, "sample_rate is 0"),
        ({"audio": {"sample_rate": 22.05}}, "sample_rate is 22.05"),
        ({"inference": {"length_scale": 1000}}, "length_scale is 1000"),
        ({"inference": {"noise_w": math.nan}}, "noise_w is nan"),
        ({"num_speakers": math.inf}, "not a Piper voice's config"),
    ],
)
async def test_silly_numbers_in_a_piper_config(tmp_path, monkeypatch, change, message):
    config = json.loads(cache.download(files.HUB_REPO, f"{PUBLISHED}.json").read_bytes())
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path))
    (tmp_path / "v.onnx").touch()
    (tmp_path / "v.onnx.json").write_text(json.dumps(config | change))
    with pytest.raises(FirstwordError, match=message):
        await choose_voice(f"piper:{tmp_path / 'v.onnx'}").__aenter__()


@pytest.mark.parametrize(
    ("spec", "name", "content", "message"),
    [
        ("piper:{}/v.onnx", "v.onnx", 2**31 + 1, "larger than the format allows"),
        ("piper:{}/v.onnx", "v.onnx.json", 2**23, "far too large"),
        ("piper:{}/v.onnx", "v.onnx.json", "[" * 100_000, "not a Piper voice's config"),
        ("onnx:{}/v.onnx", "v.onnx", 2**23, "name the text file, not the model"),
        ("onnx:{}/v.toml", "v.toml", "a = " + "[" * 100_000, "is not TOML"),
    ],
    ids=range(5),
)
async def test_huge_files_are_refused_unread(tmp_path, monkeypatch, spec, name, content, message):
    (tmp_path / "v.onnx.json").write_bytes(cache.download(files.HUB_REPO, f"{PUBLISHED}.json").read_bytes())
    (tmp_path / "v.onnx").touch()
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path))
    with (tmp_path / name).open("w") as file:
        (file.truncate if isinstance(content, int) else file.write)(content)
    with pytest.raises(FirstwordError, match=message):
        await choose_voice(spec.format(tmp_path)).__aenter__()
    (tmp_path / name).unlink()


@pytest.mark.parametrize("activation", ["Sub(mixed, mixed)", "Acosh(mixed)"])
async def test_a_model_that_gives_silence_or_no_numbers_is_refused(tmp_path, activation):
    with pytest.raises(FirstwordError, match="gives silence, or samples that are not numbers"):
        await small(tmp_path, activation=activation).__aenter__()


def test_azure_is_not_ready_without_its_region(monkeypatch):
    def needs():
        return next(each.needs for each in catalogue.listings() if each.voice.startswith("azure"))

    for name in ("AZURE_SPEECH_REGION", "AZURE_TTS_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AZURE_SPEECH_KEY", "k")
    assert needs() == "AZURE_SPEECH_REGION"
    monkeypatch.setenv("AZURE_SPEECH_REGION", "westeurope")
    assert needs() is None
