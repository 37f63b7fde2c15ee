import json
from contextlib import ExitStack, asynccontextmanager, suppress
from socket import create_connection
from urllib.parse import urlsplit

import anyio
import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from firstword.agent.server import create_app, listening
from firstword.agent.settings import load_settings
from firstword.agent.transports import limits
from firstword.pipeline.errors import FirstwordError
from tests.agent.server.running import running
from tests.agent.server.wire import transcribe
from tests.fakes import ToneVoice, scripted

FAKES = {"llm": scripted("Hello."), "voice": ToneVoice(), "transcriber": transcribe}


def socket_to(url, query="", **options):
    return connect(f"{url.replace('http', 'ws')}/v1/realtime?{query}", proxy=None, **options)


def status_of(url, query="", **options):
    try:
        with socket_to(url, query, **options) as socket:
            assert json.loads(socket.recv(30))["type"] == "session.created"
            assert socket.subprotocol == ("realtime" if "subprotocols" in options else None)
            assert not socket.protocol.extensions
            return 101
    except InvalidStatus as error:
        assert "; " in json.loads(error.response.body)["error"]["message"]
        return error.response.status_code


@pytest.fixture(scope="module")
def http():
    with httpx2.Client(trust_env=False, timeout=30) as client:
        yield client


def test_with_no_token_only_this_machines_programs_and_the_servers_own_page_get_in(http, caplog):
    with running(**FAKES) as url:
        assert status_of(url) == status_of(url, additional_headers={"Authorization": "Bearer any"}) == 101
        assert status_of(url, origin=url) == status_of(url, origin=url.replace("127.0.0.1", "localhost")) == 101
        for origin in (
            "https://site.example",
            "null",
            "http://127.0.0.1:1",
            "http://localhost.site.example",
            "http://[",
        ):
            assert status_of(url, origin=origin) == 403
        assert http.get(f"{url}/healthz", headers={"Host": "site.example"}).status_code == 403
        assert status_of(url, "model=os:system") == status_of(url, "intent=transcription") == 400
    assert not caplog.records


def test_with_a_token_all_but_the_public_routes_need_it(http, monkeypatch):
    monkeypatch.setenv("FIRSTWORD_TOKEN", "sesame")
    with running(**FAKES) as url:
        for key, status in (("sesame", 101), ("sesam", 401)):
            assert status_of(url, additional_headers={"Authorization": f"Bearer {key}"}) == status
            protocols = ["realtime", f"openai-insecure-api-key.{key}"]
            assert status_of(url, subprotocols=protocols, origin="https://site.example") == status
        assert status_of(url) == 401
        for path, status in {"/": 200, "/healthz": 200, "/api/public/latency": 200, "/metrics": 401}.items():
            assert http.get(url + path, headers={"Host": "site.example"}).status_code == status


def test_nothing_is_served_until_the_models_are_warm_or_past_capacity(http):
    class Slow(ToneVoice, anyio.AsyncContextManagerMixin):
        loaded = False

        @asynccontextmanager
        async def __asynccontextmanager__(self):
            while not self.loaded:  # noqa: ASYNC110
                await anyio.sleep(0.01)
            yield self

    voice = Slow()
    with running(load_settings(max_sessions=1), wait=False, **FAKES | {"voice": voice}) as url:
        assert http.get(f"{url}/healthz").status_code == status_of(url) == 503
        voice.loaded = True
        url.portal.call(url.engine.loaded)
        with socket_to(url):
            assert http.get(f"{url}/healthz").json() == {"status": "ok", "sessions": 1, "max_sessions": 1}
            assert status_of(url) == 503


def test_stopping_hangs_up_on_speech_requests_without_a_traceback(http, caplog, monkeypatch):
    monkeypatch.setattr(listening, "CLOSE_S", 60)
    with ExitStack() as later:
        with running(**FAKES | {"voice": ToneVoice(vocoder=0.2)}) as url:
            answer = later.enter_context(http.stream("POST", f"{url}/v1/synthesize", json={"text": "Go on. " * 4000}))
        with pytest.raises(httpx2.TransportError):
            answer.read()
    assert (url.engine.sessions, caplog.text) == (0, "")


def test_a_connection_that_never_finishes_its_headers_is_dropped(monkeypatch):
    monkeypatch.setattr(limits, "UNREAD_S", 0.1)
    with running(**FAKES) as url, create_connection(("127.0.0.1", urlsplit(url).port), timeout=30) as silent:
        silent.sendall(b"GET / HT")
        with suppress(ConnectionResetError):
            assert silent.recv(1) == b""


def test_a_token_that_no_client_could_send_is_refused_at_the_start(monkeypatch):
    monkeypatch.setenv("FIRSTWORD_TOKEN", "sésame")
    with pytest.raises(FirstwordError, match="FIRSTWORD_TOKEN holds"):
        create_app(**FAKES)


def test_a_message_past_the_limit_closes_the_socket_and_says_why(monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 1000)
    with running(**FAKES) as url, socket_to(url) as socket:
        socket.recv(30)
        socket.send("x" * 1001)
        with pytest.raises(ConnectionClosed, match="1009"):
            socket.recv(30)
