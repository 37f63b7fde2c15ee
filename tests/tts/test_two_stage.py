"""Real weights, from Piper's graph cut in two, and small graphs in FastSpeech 2's and HiFi-GAN's shapes."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from firstword.pipeline.audio.onset import OnsetDetector
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache
from firstword.pipeline.inference.placement import placed
from firstword.tts import choose_voice, conformance
from firstword.tts.conformance import phrase, speak

pytestmark = [pytest.mark.anyio, pytest.mark.peers]

PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LATENTS, DURATIONS = "/Mul_7_output_0", "/Ceil_output_0"
REAL = f"""
language = "en"
sample_rate = 22050
text = {{ symbols = "symbols.json", start = "^", end = "$", blank = "_" }}
vocoder.model = "vocoder.onnx"
[acoustic]
model = "acoustic.onnx"
durations = "{DURATIONS}"
inputs = {{ input = "ids", input_lengths = "length", scales = [0, "1/speed", 0] }}
"""
SMALL = """
language = "en"
sample_rate = 16000
text = { symbols = "tokens.txt", units = "characters" }
acoustic = { model = "acoustic.onnx" }
vocoder = { model = "vocoder.onnx" }
"""
# No batch, 32-bit ids, and time before channels: four frames for each id.
FASTSPEECH = """(int32[n] text) => (float[t, 8] mel) {
    rows = Gather(embedding, text)
    mel = Reshape(rows, frames)
}"""
# Channels before time, and padding apart from its convolution.
HIFIGAN = """(float[1, 8, t] mel) => (float[1, 1, s] audio) {
    padded = Pad(mel, margins)
    mixed = Conv(padded, mixing)
    active = %s
    wide = ConvTranspose<strides = [200], pads = [100, 100]>(active, widening)
    audio = Tanh(wide)
}"""


def save(path, text, **weights):
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> graph {text}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, path)


def small(folder, description=SMALL, activation="LeakyRelu(mixed)"):
    def noise(*shape):
        return np.random.default_rng(1).normal(0, 0.3, shape).astype("f")

    save(folder / "acoustic.onnx", FASTSPEECH, embedding=noise(27, 32), frames=np.array([-1, 8]))
    weights = {"margins": np.array([0, 0, 3, 0, 0, 3]), "mixing": noise(4, 8, 7), "widening": noise(4, 1, 400)}
    save(folder / "vocoder.onnx", HIFIGAN % activation, **weights)
    (folder / "tokens.txt").write_text("".join(f"{s} {n}\r\n \n" for n, s in enumerate(" abcdefghijklmnopqrstuvwxyz")))
    (folder / "voice.toml").write_text(description)
    return choose_voice(f"onnx:{folder / 'voice.toml'}")


@pytest.fixture(scope="module")
async def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    model = onnx.load(cache.download("rhasspy/piper-voices", PIPER))
    for name in (LATENTS, DURATIONS):
        model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, None, None]))
    cut = onnx.utils.Extractor(model).extract_model
    onnx.save(cut(["input", "input_lengths", "scales"], [LATENTS, DURATIONS]), folder / "acoustic.onnx")
    onnx.save(cut([LATENTS], ["output"]), folder / "vocoder.onnx")
    table = json.loads(cache.download("rhasspy/piper-voices", f"{PIPER}.json").read_bytes())["phoneme_id_map"]
    (folder / "symbols.json").write_text(json.dumps({symbol: ids[0] for symbol, ids in table.items()}))
    (folder / "voice.toml").write_text(REAL)
    async with choose_voice(f"onnx:{folder / 'voice.toml'}") as voice:
        await voice.warm()
        yield voice


@pytest.mark.parametrize("check", conformance.CHECKS)
async def test_conformance(real, tmp_path, check):
    await check(real)
    async with small(tmp_path) as voice:
        await check(voice)


async def test_windows_match_the_whole(real, tmp_path, monkeypatch):
    async with small(tmp_path) as other:
        for voice in (real, other):
            windows = await speak(voice, [phrase("The ferry leaves at noon.")])
            monkeypatch.setattr(voice._model, "context", None)
            whole = await speak(voice, [phrase("The ferry leaves at noon.")])
            assert len(windows.chunks) > len(whole.chunks) == 1
            assert np.std(windows.audio - whole.audio) < np.std(whole.audio) / 1000


async def test_it_starts_at_once_and_word_times_come_from_the_durations(real):
    speech = await speak(real, [phrase("Now 777777, though.")])
    onset = OnsetDetector(real.sample_rate)
    onset.feed(speech.audio)
    assert onset.index < 0.04 * real.sample_rate
    _, number, though = speech.words
    assert number.end - number.start > 5 * (though.end - though.start)
    assert speech.audio[round(though.start * real.sample_rate) : round(though.end * real.sample_rate)].std() > 0.03


async def test_speed(real, tmp_path):
    usual, quick = [await speak(each, [phrase("Good morning.")]) for each in (real, real.at_speed(2))]
    assert usual.duration > 1.3 * quick.duration
    async with small(tmp_path) as voice:
        with pytest.raises(FirstwordError, match="has one speed"):
            voice.at_speed(2)


async def test_a_vocoder_that_looks_at_everything_gets_whole_phrases(tmp_path, caplog):
    async with small(tmp_path, activation="Softmax<axis = 2>(mixed)") as voice:
        assert len((await speak(voice, [phrase("The ferry leaves at noon.")])).chunks) == 1
    assert "each phrase is rendered whole" in caplog.text


async def test_precision_applies_to_the_vocoder(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path / "cache"))
    takes = []
    for precision in ("fp32", "fp16"):
        with placed("cpu", precision):
            async with small(tmp_path) as voice:
                takes.append((await speak(voice, [phrase("The ferry leaves at noon.")])).audio)
    assert 0 < np.std(takes[0] - takes[1]) < np.std(takes[0]) / 30


async def test_text_without_known_symbols(tmp_path):
    async with small(tmp_path) as voice:
        assert len((await speak(voice, [phrase("Ça 你好 va")])).words) == 3
        with pytest.raises(FirstwordError, match="no symbols for this text"):
            await speak(voice, [phrase("你好")])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= 16000", "=", "is not TOML"),
        ("16000", '"fast"', "sample_rate: input should be a valid integer"),
        ("units", "unit", "text.unit: extra"),
        ("tokens.txt", "none.txt", "there is no file"),
        ('"tokens.txt"', "[1, 2]", "no usable symbols"),
        ('"tokens.txt"', "{ a = 900 }", "do not run"),
        ("units", 'blank = "_", units', "not a symbol"),
        ("vocoder.onnx", "none.onnx", "is missing; correct vocoder.model"),
        ("vocoder.onnx", "tokens.txt", "cannot load .*export it again"),
        ("vocoder.onnx", "acoustic.onnx", "do not run"),
        ('acoustic.onnx"', 'acoustic.onnx", inputs.x = "ids"', "takes text; set each"),
        ('acoustic.onnx"', 'acoustic.onnx", inputs.text = "words"', "give numbers, or 'ids'"),
        ('acoustic.onnx"', 'acoustic.onnx", durations = "d"', "no output 'd'; choose from mel"),
        ('acoustic.onnx"', 'acoustic.onnx", durations = "mel"', "durations are not"),
    ],
)
async def test_bad_descriptions(tmp_path, old, new, message):
    with pytest.raises(FirstwordError, match=message) as raised:
        await small(tmp_path, SMALL.replace(old, new)).__aenter__()
    assert "\n" not in str(raised.value)


def test_no_description():
    with pytest.raises(FirstwordError, match=r"onnx:PATH\.toml"):
        choose_voice("onnx")
