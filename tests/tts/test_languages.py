import pytest

from firstword.agent.backends import voice_links
from firstword.agent.settings import Settings
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.text import speakable
from firstword.tts import choose_voice, espeak
from firstword.tts.catalogue import FOR_LANGUAGE, voices_for_language
from firstword.tts.piper.files import NAME


@pytest.mark.parametrize(
    ("code", "voices"),
    [
        ("de", ["piper:de_DE-thorsten-medium", "espeak:de"]),
        (" ES ", ["piper:es_ES-davefx-medium", "espeak:es"]),
        ("es-CO", ["piper:es_MX-ald-medium", "espeak:es-419"]),
        ("en", ["piper:en_US-ljspeech-medium", "espeak:en-us"]),
        ("en-GB", ["piper:en_GB-cori-high", "espeak:en-gb"]),
        ("pt_BR.UTF-8", ["piper:pt_BR-faber-medium", "espeak:pt-br"]),
        ("fr-CA", ["piper:fr_FR-siwis-medium", "espeak:fr-fr"]),
        ("zh-Hans-CN", ["espeak:cmn"]),
        ("sw", ["espeak:sw"]),
    ],
)
def test_a_language_chooses_a_voice_and_a_last_resort(code, voices):
    assert voices_for_language(code) == voices


@pytest.mark.parametrize("code", FOR_LANGUAGE)
def test_every_listed_voice_can_be_named(code):
    first, last = voices_for_language(code)
    assert NAME.fullmatch(first.removeprefix("piper:"))
    assert espeak.phonemes("1", choose_voice(last).language)


@pytest.mark.parametrize("code", ["xx", "", "Klingon\n", "../de", "x" * 10_000])
def test_a_language_without_a_voice_lists_those_with_one(code):
    with pytest.raises(FirstwordError, match=r"^no voice speaks .* de, .* es, .* zh$") as error:
        voices_for_language(code)
    assert len(str(error.value)) < 800


@pytest.mark.parametrize("language", ["it", "pt-br", "nl", "ca", "da", "tr", "uk", "hi", "ko", "cmn", "eu", "sw", "fa"])
@pytest.mark.parametrize(
    ("written", "without"), [("-4", "4"), ("−4", "4"), ("3,5", "3 5"), ("3.5", "3 5"), ("4 %", "4"), ("4%", "4")]
)
def test_a_sign_is_heard_in_any_language(language, written, without):
    def heard(number):
        sounds = espeak.phonemes(speakable(f"ba {number} ba", language=language), language)
        return "".join(sound for sound in sounds if sound not in " ˈˌ")

    assert heard(written) != heard(without)


def test_data_under_a_name_that_windows_cannot_open_is_copied(tmp_path, monkeypatch):
    data = tmp_path / "Zoë" / "data"
    data.mkdir(parents=True)
    (data / "phontab").write_text("sounds")
    monkeypatch.setattr("tempfile.tempdir", str(data.parent))
    monkeypatch.delenv("PROGRAMDATA", raising=False)
    monkeypatch.delenv("PUBLIC", raising=False)
    monkeypatch.setattr(espeak, "LONGEST_DATA_PATH", 1000)
    monkeypatch.setattr(espeak, "_short_name", lambda path: path)
    assert espeak.reachable(data, ascii_only=False) == data
    with pytest.raises(FirstwordError, match="set TMPDIR"):
        espeak.reachable(data, ascii_only=True)

    monkeypatch.setenv("PUBLIC", str(tmp_path))
    copy = espeak.reachable(data, ascii_only=True)
    assert str(copy).isascii()
    assert (copy / "phontab").read_text() == "sounds"


def test_the_setting_chooses_the_voice_unless_one_is_named():
    def names(**settings):
        return [link.name for link in voice_links(Settings(**settings))]

    assert names(language="de") == ["piper:de_DE-thorsten-medium", "espeak:de"]
    assert names(language="de", voice="espeak:fr") == ["espeak:fr"]
    assert names() == [Settings().voice]
