"""Piper voices of other shapes, made by editing the real one, and the paths that accelerators take."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache
from firstword.pipeline.inference.placement import placed
from firstword.tts import choose_voice, conformance
from firstword.tts.conformance import phrase, speak
from firstword.tts.piper import PiperVoice, files
from firstword.tts.piper.symbols import Symbols
from firstword.tts.windowed import STEADY_FRAMES, Manner
from firstword.tts.windows import WindowSizes
from tests.tts.test_piper import PUBLISHED, SENTENCE, unhurried

pytestmark = [pytest.mark.anyio, pytest.mark.peers]


@pytest.fixture(scope="module")
async def voice():
    with placed("cpu"):
        async with PiperVoice(noise=False) as entered:
            yield entered


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """Saves the real voice after `edit`, and gives its path."""
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path / "cache"))

    def save(edit, **config):
        model = onnx.load(cache.download(files.HUB_REPO, PUBLISHED))
        edit(model.graph)
        onnx.save(model, path := tmp_path / "my #1 voice.onnx")
        published = json.loads(cache.download(files.HUB_REPO, f"{PUBLISHED}.json").read_bytes())
        path.with_name(f"{path.name}.json").write_text(json.dumps(published | config))
        return path

    return save


def snr(audio, reference):
    return 10 * np.log10(np.sum(reference**2) / (np.sum((audio - reference) ** 2) + 1e-20))


def add_speakers(graph):
    """As in a real export, a speaker's vector is added after the vocoder's first layer."""
    table = np.random.default_rng(0).normal(0, 1.5, (3, 256, 1)).astype(np.float32) * np.float32([[[0]], [[1]], [[1]]])
    next(tensor for tensor in graph.initializer if tensor.name == "sid").name = "constant"  # the exporter misnamed it
    for node in graph.node:
        node.input[:] = ["constant" if name == "sid" else name for name in node.input]
    graph.input.append(helper.make_tensor_value_info("sid", onnx.TensorProto.INT64, [1]))
    graph.initializer.append(numpy_helper.from_array(table, "speakers"))
    index, first = next((index, node) for index, node in enumerate(graph.node) if "conv_pre" in node.name)
    output, first.output[0] = first.output[0], "plain"
    graph.node.insert(index + 1, helper.make_node("Add", ["plain", "speaker"], [output]))
    graph.node.insert(0, helper.make_node("Gather", ["speakers", "sid"], ["speaker"]))


async def test_a_speaker_is_chosen_by_name_or_number(edited, voice):
    path = edited(add_speakers, num_speakers=3, speaker_id_map={"ada": 0, "bo": 2})
    audio = {}
    for speaker in ("", "#bo", "#2"):
        async with PiperVoice(f"{path}{speaker}", noise=False) as chosen:
            assert chosen.accepts == "open_sentences"
            audio[speaker] = (await speak(chosen, [phrase("Go on.")])).audio[-8000:]
    assert snr(audio[""], (await speak(voice, [phrase("Go on.")])).audio[-8000:]) > 50
    assert snr(audio["#2"], audio["#bo"]) > 50 > 20 > snr(audio["#2"], audio[""])
    with pytest.raises(FirstwordError, match="no speaker '3'; give 0 to 2, or a name such as ada, bo"):
        await PiperVoice(f"{path}#3").__aenter__()


async def test_a_speaker_of_a_voice_that_has_one_is_refused():
    with pytest.raises(FirstwordError, match="only one speaker; leave out #bo"):
        await choose_voice("piper:en_US-ljspeech-medium#bo").__aenter__()


async def test_a_graph_that_cannot_be_cut_is_spoken_by_phrase_with_a_notice(edited, caplog):
    def round_durations(graph):
        next(node for node in graph.node if node.op_type == "Ceil").op_type = "Round"

    async with PiperVoice(str(edited(round_durations))) as whole:
        assert whole.accepts == "phrases"
        assert "spoken by phrase" in caplog.text
        await whole.warm()
        for check in conformance.CHECKS:
            await check(whole)


async def test_speed_changes_the_length_and_leaves_the_voice_itself_alone(voice):
    slow, usual = [(await unhurried(each, phrase(SENTENCE))).duration for each in (voice.at_speed(0.5), voice)]
    assert 1.6 < slow / usual < 2.1


async def test_a_long_phrase_that_is_waited_for_starts_from_its_first_words(voice, monkeypatch):
    encode, counts = voice._model.encode, []
    monkeypatch.setattr(
        voice._model, "encode", lambda words, *a, **k: counts.append(len(words)) or encode(words, *a, **k)
    )
    hurried = await unhurried(voice, replace(phrase(SENTENCE), hurry=True))
    assert counts == [4, 16]
    assert [time.word.text for time in hurried.words] == SENTENCE.split()
    assert hurried.duration == pytest.approx((await unhurried(voice, phrase(SENTENCE))).duration, abs=0.1)


async def test_on_an_accelerator_every_window_has_one_shape_and_the_sound_is_the_same(voice, monkeypatch):
    usual, model, shapes = await unhurried(voice, phrase(SENTENCE)), voice._model, set()
    vocode = model.vocode
    monkeypatch.setattr(model, "steady", True)
    monkeypatch.setattr(model, "vocode", lambda features: shapes.add((*features.tensor.shape(),)) or vocode(features))
    steady = await speak(voice, [phrase(SENTENCE)])
    model.vocode(model.flow(model.encode(["a"], Manner()).latents, 0, STEADY_FRAMES + 1))  # with a frame kept back
    assert len(shapes) == 1
    assert steady.duration == pytest.approx(usual.duration, abs=0.01)
    assert snr(steady.audio[-80_000:-3000], usual.audio[-80_000:-3000]) > 60


@pytest.mark.parametrize(("precision", "least_db"), [("fp16", 35), ("int8", 10)])
async def test_a_lower_precision_keeps_the_timing_and_most_of_the_waveform(voice, monkeypatch, precision, least_db):
    monkeypatch.setattr(WindowSizes, "next", lambda *_: 32)  # int8 is scaled window by window, and sizes follow load
    with placed("cpu", precision):
        async with PiperVoice(noise=False) as lower:
            audio = (await speak(lower, [phrase("The sky looks blue.")])).audio
    reference = (await speak(voice, [phrase("The sky looks blue.")])).audio
    assert least_db < snr(audio[-20_000:], reference[-20_000:]) < 70


def test_letters_and_diphthongs_become_the_symbols_that_the_voice_was_trained_on():
    ids = {symbol: number for number, symbol in enumerate(["_", "^", "$", " ", ".", "a", "i", "ai", "т", "а", "к"])}
    settings = {"language": "uk", "ids": ids, "letters": True, "diphthongs": ["ai"], "speaker_names": {}}
    symbols = Symbols(settings | {"default_speaker": 0})
    spelling = symbols.spell(symbols.sounds(["Так", "AIA."]))
    assert spelling.ids[::2] == [1, 8, 9, 10, 3, 7, 5, 4, 3, 2]
    assert (spelling.firsts, spelling.lasts) == ([2, 10], [8, 14])
