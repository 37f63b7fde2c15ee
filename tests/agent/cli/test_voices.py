"""`firstword voices`."""

import json
import os

from firstword.tts import catalogue
from tests.system import firstword


def test_it_works_offline_and_shows_no_key(tmp_path):
    package = tmp_path / "parrot-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: parrot\nVersion: 1")
    (package / "entry_points.txt").write_text("[firstword.voices]\nparrot = parrot:Voice")
    env = os.environ | dict.fromkeys(["FIRSTWORD_CACHE", "HF_HUB_CACHE"], str(tmp_path))
    env |= {"HF_HUB_OFFLINE": "1", "DEEPGRAM_API_KEY": "hunter2", "HAKIM_API_KEY": ""}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(tmp_path), env.get("PYTHONPATH")]))

    result = firstword("voices", "--all", "--json", env=env)
    rows = {row.pop("voice"): row for row in map(json.loads, result.stdout.splitlines())}
    assert rows["espeak:de"] == {"language": "de", "licence": "GPL-3.0-or-later", "ready": True, "needs": None}
    assert rows["hakim:omar"]["needs"] == "HAKIM_API_KEY"
    assert rows["deepgram:aura-2-thalia-en"]["ready"] and rows["parrot"]["ready"]
    assert not rows["piper:en_US-ljspeech-medium"]["ready"] and not rows["kokoro:af_heart"]["ready"]
    assert "Most Piper voices are left out" in result.stderr and "hunter2" not in result.stdout

    table = firstword("voices", env=env)
    assert not table.stderr and len(table.stdout.splitlines()) < 25
    assert ["espeak:ar", "ar", "GPL-3.0-or-later", "yes"] in map(str.split, table.stdout.splitlines())


def test_a_language_lists_all_of_its_voices():
    found = {each.voice: each for each in catalogue.listings("en_GB")}
    assert found["piper:en_GB-alan-low"].licence == "see its model card"
    assert {"kokoro:bf_lily", "espeak:en-gb"} <= found.keys()
    assert all(each.language.startswith("en-gb") for each in found.values())
    assert not catalogue.listings("e")
