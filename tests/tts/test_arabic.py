"""Arabic: spoken forms, the real diacritics model, and espeak-ng's voice from end to end."""

import math
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.agent import Agent
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache
from firstword.pipeline.text import Reader, sentences, speakable
from firstword.tts import diacritics, espeak
from tests.tts.packages import tashkeel_model

pytestmark = pytest.mark.anyio

VOCALISED = "ذَهَبَ الْوَلَدُ إِلَى الْمَدْرَسَةِ فِي الصَّبَاحِ."


def vowelled(text):
    return unicodedata.normalize("NFC", text).replace(diacritics.SUKOON, "")


def bare(text):
    return re.sub("[\u064b-\u0652]", "", text)


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("25 ٢٥ ۲۵", "خمسة وعشرون خمسة وعشرون خمسة وعشرون"),
        ("11 12 345 800", "أحد عشر اثنا عشر ثلاثمئة وخمسة وأربعون ثمانمئة"),
        ("2026", "ألفان وستة وعشرون"),
        ("3,200,000", "ثلاثة ملايين ومئتا ألف"),
        ("١٬٢٠٠٫٧٥", "ألف ومئتان فاصلة خمسة وسبعون"),
        ("٥٠٪ $3 -4°", "خمسون بالمئة ثلاثة دولار سالب أربعة درجة"),
        ("بـ100 و7", "بمئة وسبعة"),
        ("٠٥٠١", "صفر خمسة صفر واحد"),
        ("10:05 ٠٩:٠٠ 5-10", "عشرة وخمسة دقيقة تسعة خمسة إلى عشرة"),
        ("مرحـــبا ـــــ ﺑﻜﻢ ﻻ\u200f", "مرحبا بكم لا"),
        ("جاء د. أحمد، هل رأيته؟ نعم؛ أمس.", "جاء الدكتور أحمد, هل رأيته? نعم; أمس."),
    ],
)
def test_spoken_forms(written, spoken):
    assert speakable(written, language="ar-JO") == spoken


def test_arabic_punctuation_makes_boundaries():
    assert sentences("هل أنت هنا؟نعم، أنا هنا.") == ["هل أنت هنا؟", "نعم، أنا هنا."]


def test_a_vowel_before_its_shadda_is_still_heard():
    assert "lla" in espeak.phonemes(speakable(unicodedata.normalize("NFC", "عَلَّمَ"), language="ar"), "ar")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("بدولـﻻﷺﹰ\u064e\u0651\u200f09٥۲½²٫٬٪،؟.,:-/$+*_a \n", max_size=30))
def test_any_text_gives_the_same_words_however_it_is_cut(text):
    whole, pieces = Reader("ar"), Reader("ar")
    words = whole.feed(text) + whole.close()
    assert [word for character in text for word in pieces.feed(character)] + pieces.close() == words
    assert not any(character.isdecimal() for word in words for character in word.text)


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv(diacritics.VARIABLE, str(tashkeel_model().parent))


async def test_diacritics_are_restored_word_for_word(model):
    restorer = await diacritics.restorer_for("ar")
    restored = await restorer.restore(bare(VOCALISED).split(), math.inf)
    assert vowelled(" ".join(restored)) == vowelled(VOCALISED)
    mixed = ["كُتِبَ", "Wi-Fi", "شكراً,", "_", "علّم", "گل", "الدرس?"]
    restored = await restorer.restore(mixed, math.inf)
    assert list(map(bare, restored)) == list(map(bare, mixed))
    assert restored[:2] == mixed[:2] and restored[2].startswith("شُكْ") and restored[2].endswith("اً,")


async def test_it_is_a_wait_unless_the_text_has_them(model):
    async with Agent(False, "espeak:ar", sink=SimulatedSink()) as agent:
        for text, restored in [(bare(VOCALISED), True), (VOCALISED, False), ("OK", False)]:
            turn = await agent.say(text)
            assert (turn.heard, "diacritics" in turn.waits) == (text, restored)


async def test_the_default_model_comes_from_the_hub(monkeypatch):
    graph = tashkeel_model()
    monkeypatch.setattr(cache, "download", lambda *file: {(diacritics.HUB_REPO, diacritics.HUB_FILE): graph}[file])
    assert await diacritics.restorer_for("ar_JO")
    assert await diacritics.restorer_for("arn") is None


async def test_without_the_model_it_says_so_and_speaks(monkeypatch, caplog):
    def offline(*_):
        raise FirstwordError("cannot download it; connect")

    monkeypatch.setattr(cache, "download", offline)
    async with Agent(False, "espeak:ar", sink=SimulatedSink()) as agent:
        assert (await agent.say("مرحبا")).heard == "مرحبا"
    assert diacritics.VARIABLE in caplog.text


async def test_a_wrong_model(tmp_path, monkeypatch):
    monkeypatch.setenv(diacritics.VARIABLE, str(tmp_path))
    with pytest.raises(FirstwordError, match="holds no model"):
        await diacritics.restorer_for("ar")
    (tmp_path / "model.onnx").write_bytes(tashkeel_model().read_bytes()[:9000])
    with pytest.raises(FirstwordError, match=r"cannot load .*download or export it again"):
        await diacritics.restorer_for("ar")
