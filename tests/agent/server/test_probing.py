import json
import os
import socket

import anyio
import pytest

from firstword.agent.server import probing
from firstword.pipeline.errors import FirstwordError
from tests.agent.server.test_speech import served
from tests.fakes import ToneVoice
from tests.system import firstword

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def server():
    with served(ToneVoice(silence_s=0.5, vocoder=0.02), token="sesame") as url:
        yield url


@pytest.mark.parametrize("given", ["a:1", "http://a:1/", "http://me:key@a:1/v1/", "ws://a:1/v1/realtime?model=x"])
def test_a_server_can_be_named_in_any_usual_way(given):
    assert probing.speech_url(given) == "http://a:1/v1/audio/speech"


@pytest.mark.parametrize("given", ["", "ftp://a", "http://", "http://a:b", "http://[a", "a:99999"])
def test_a_bad_url_is_refused(given):
    with pytest.raises(FirstwordError, match="not a server's URL"):
        probing.speech_url(given)


def test_the_command_times_each_server_and_fails_if_one_does(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        urls = (f"127.0.0.1:{deaf.getsockname()[1]}", server)
        done = firstword("probe", *urls, "--json", "--requests", 3, env=os.environ | {"FIRSTWORD_TOKEN": "sesame"})
    failed, timed = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, failed["requests"], failed["connect_ms"]) == (1, 0, None)
    assert "is running" in failed["error"]
    assert len(done.stderr.splitlines()) == 1
    assert (timed["url"], timed["requests"], timed["error"]) == (server, 3, None)
    assert timed["connect_ms"]["p50"] > 0
    assert timed["first_audible_ms"]["p50"] - timed["first_byte_ms"]["p50"] > 490  # the voice's opening silence
    assert "sesame" not in done.stdout + done.stderr


@pytest.mark.parametrize(("path", "token", "words"), [("", "wrong", "FIRSTWORD_TOKEN"), ("/else", "sesame", "404")])
async def test_a_refusal_is_explained(server, path, token, words):
    assert words in (await probing.probe(probing.speech_url(server + path), 2, token))["error"]


async def test_a_server_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(probing, "TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute, anyio.fail_after(60):
        result = await probing.probe(probing.speech_url(f"127.0.0.1:{mute.getsockname()[1]}"), 2, None)
    assert "no whole answer" in result["error"]
