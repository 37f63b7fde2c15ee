import codecs
from pathlib import Path

import pytest

from firstword.agent import FirstwordError
from firstword.agent.files import TextDecoder, read_text
from firstword.agent.settings import NAMES, load_settings, presets

TEXT = 'system = "Café “ok”"\nllm = "paced"\n'


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_files_open_as_people_save_them(tmp_path, encoding, ending):
    path = tmp_path / "saved.toml"
    path.write_bytes(TEXT.replace("\n", ending).encode(encoding))
    assert read_text(path) == TEXT
    assert load_settings(path).system == "Café “ok”"


def test_a_character_split_between_reads_is_kept():
    decoder, data = TextDecoder("input"), codecs.BOM_UTF8 + "é\r\n好".encode()
    assert "".join(decoder.decode(piece) for piece in (data[:4], data[4:6], data[6:8], data[8:], b"")) == "é\n好"


def test_a_binary_file_is_refused(tmp_path):
    (tmp_path / "a").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0")
    with pytest.raises(FirstwordError, match="not a text file"):
        read_text(tmp_path / "a")


def test_arguments_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    path = tmp_path / "a.toml"
    path.write_text('system = "file"\nvoice = "file"\ntimeout_s = 1\n[budgets]\nttfaw = 400\nchunk = 50')
    for name, value in {"CONFIG": path, "SYSTEM": "variable", "TIMEOUT_S": 2.5, "WARM": "false"}.items():
        monkeypatch.setenv(f"FIRSTWORD_{name}", str(value))
    settings = load_settings(system="argument", voice=None, budgets={"chunk": 60})
    assert (settings.system, settings.timeout_s, settings.warm, settings.voice) == ("argument", 2.5, False, "file")
    assert settings.budgets == {"ttfaw": 400, "chunk": 60}


def test_a_files_model_does_not_follow_a_different_llm(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text('llm = "openai"\nmodel = "big"')
    assert [load_settings(path, llm=llm).model for llm in (None, "openai", "local")] == ["big", "big", None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('vioce = "x"', "unknown setting 'vioce' in .*a.toml; did you mean 'voice'"),
        ("[zzz]", "the settings are .*budgets, "),
        ('chunking = "fast"', "bad chunking 'fast' .* 'early', 'sentence' or 'whole'"),
        ("timeout_s = 0", "above 0"),
        ("timeout_s = nan", "above 0"),
        ("[budgets]\nttfaw = -1", "above 0"),
        ("[pronunciations]\nSQL = 3", "valid string"),
        ("llm = paced", "not valid TOML.*line 1"),
        ("version = 2", "version 2.*upgrade"),
        ("buffer_ms = inf", "a number below"),
        ("temperature = nan", "a number below"),
        ("[budgets]\nttfaw = inf", "a number of milliseconds"),
        ('out = "a\\u0000"', "bad out .* another path"),
        ('trace = "~no-such-user/a"', "bad trace .* another path"),
        pytest.param("port = " + "9" * 5000, "too long", id="long"),
        pytest.param("llm = 0x" + "f" * 5000, "too long", id="hexadecimal"),
        pytest.param("llm = " + "[" * 5000, "too deep", id="deep"),
    ],
)
def test_a_wrong_config_names_the_cause(tmp_path, content, message):
    (tmp_path / "a.toml").write_text(content)
    with pytest.raises(FirstwordError, match=message):
        load_settings(tmp_path / "a.toml")


def test_numbers_may_be_in_quotes(tmp_path):
    (tmp_path / "a.toml").write_text('version = "1"\ntimeout_s = "1.5"')
    assert load_settings(tmp_path / "a.toml").timeout_s == 1.5


def test_every_preset_loads_and_local_is_the_defaults():
    loaded = {name: load_settings(name) for name in presets()}
    assert loaded["local"] == load_settings()
    assert loaded["paced"].llm == "paced"
    with pytest.raises(FirstwordError, match="the presets are groq, local"):
        load_settings("nonesuch")


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")
    assert [name for name in NAMES if f"| `{name}` |" not in page] == []
