import subprocess
import sys

import pytest

from firstword.pipeline.contracts import ChangesSpeed
from firstword.pipeline.errors import FirstwordError
from firstword.tts import choose_voice
from firstword.tts.choose import CLOUD
from firstword.tts.cloud import VENDORS
from tests.system import firstword
from tests.tts.cloud.helpers import kinds


@pytest.mark.parametrize("kind", CLOUD)
def test_a_missing_key_names_its_variable(kind):
    with pytest.raises(FirstwordError, match=f"needs a key; set {VENDORS[kind].key_variable}"):
        choose_voice(kind)


@pytest.mark.parametrize(
    ("spec", "speed", "variables", "message"),
    [
        ("hakim", 1.2, {}, "only one speed"),
        ("elevenlabs", 1.3, {}, "from 0.7 to 1.2"),
        ("cartesia", float("nan"), {}, "from 0.6 to 1.5"),
        ("cartesia:?modle=x", 1, {}, "only model and language"),
        ("deepgram:?model=x", 1, {}, "only language"),
        ("openai:?language=<de>", 1, {}, "not a language code"),
        ("openai:a%0Ab?model=%0A", 1, {}, "characters that no name has"),
        ("azure", 1, {}, "AZURE_SPEECH_REGION"),
        ("azure", 1, {"AZURE_SPEECH_REGION": "example.com/"}, "AZURE_SPEECH_REGION"),
        ("hakim", 1, {"HAKIM_BASE_URL": "localhost:80"}, "HAKIM_BASE_URL is not a valid address"),
        ("hakim", 1, {"HAKIM_API_KEY": "a\nb"}, "HAKIM_API_KEY holds characters"),
        ("http://localhost:port/v1", 1, {}, "not a valid address"),
        ("http://localhost/v1#kokoro", 1, {}, "voice=NAME"),
    ],
)
def test_wrong_choices_are_explained(spec, speed, variables, message, monkeypatch):
    for name, value in ({vendor.key_variable: "k" for vendor in VENDORS.values()} | variables).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(FirstwordError, match=message):
        choose_voice(spec, speed=speed)


@kinds("hakim")
def test_a_vendor_with_one_speed_does_not_offer_more(server):
    assert not isinstance(choose_voice(server.spec), ChangesSpeed)


def test_listing_and_choosing_load_no_heavy_library():
    code = (
        "import sys; from firstword.tts.cloud import VENDORS, choose_cloud_voice\n"
        "choose_cloud_voice('http://localhost/v1')\n"
        "assert not {'numpy', 'websockets', 'httpx2', 'openai'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def test_playht_is_said_to_have_closed(tmp_path):
    done = firstword("say", "Hello.", "--voice", "playht", "--out", tmp_path / "out.wav")
    assert done.returncode and not done.stdout
    assert "PlayHT closed" in done.stderr and all(kind in done.stderr for kind in VENDORS)
