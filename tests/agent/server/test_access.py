import json
import time
from contextlib import ExitStack, asynccontextmanager, suppress
from socket import create_connection
from urllib.parse import urlsplit

import anyio
import httpx2
import pytest
from starlette.responses import Response
from starlette.routing import Route
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from firstword.agent import Agent
from firstword.agent.server import client_secrets, create_app, listening
from firstword.agent.server.access import Access, checked_origins
from firstword.agent.settings import load_settings
from firstword.agent.transports import limits
from firstword.pipeline.errors import FirstwordError
from tests.agent.server.running import running
from tests.agent.server.wire import LONG_REPLY, connected, message, served, transcribe
from tests.fakes import ToneVoice, on_virtual_clock, scripted
from tests.system import until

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


def test_a_client_that_reads_nothing_is_dropped_when_the_docs_say(monkeypatch):
    monkeypatch.setattr(limits, "UNREAD_S", 1.5)
    with running(**FAKES | {"llm": scripted(LONG_REPLY, token_s=0)}) as url:
        with socket_to(url, max_queue=1, close_timeout=0) as socket:  # it stops reading once that many have come
            socket.send(json.dumps({"type": "conversation.item.create", "item": message("Go.")}))
            socket.send(json.dumps({"type": "response.create"}))
            began = time.monotonic()
            until(lambda: url.engine.sessions)
            until(lambda: not url.engine.sessions)
        assert 0.9 < (time.monotonic() - began) / limits.UNREAD_S < 1.9  # and not twice that


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def mint(http, url, **body):
    return http.post(f"{url}/v1/realtime/client_secrets", json=body, headers=bearer("sesame"))


@pytest.mark.parametrize("token", ["sesame", None])
def test_a_client_secret_opens_one_session_and_nothing_else(http, token):
    with running(load_settings(max_sessions=1), token=token, **FAKES) as url:
        minted = mint(http, url, session={"instructions": "Rhyme."}, expires_after={"seconds": 60}).json()
        assert minted["expires_at"] == pytest.approx(time.time() + 60, abs=10)
        key = bearer(minted["value"])
        for path in ("realtime/client_secrets", "realtime/calls/rtc_1/hangup", "audio/speech", "synthesize"):
            assert http.post(f"{url}/v1/{path}", json={}, headers=key).status_code == 401
        assert http.get(f"{url}/metrics", headers=key).status_code == 401
        with socket_to(url, additional_headers=bearer("sesame")):
            assert status_of(url, additional_headers=key) == 503  # which does not use it up
        until(lambda: not url.engine.sessions)
        with socket_to(url, subprotocols=["realtime", f"openai-insecure-api-key.{minted['value']}"]) as socket:
            assert json.loads(socket.recv(30))["session"]["instructions"] == "Rhyme."
            assert status_of(url, additional_headers=key) == status_of(url, additional_headers=bearer("ek_1")) == 401


def test_a_secret_is_made_only_for_the_token_and_for_a_session_that_could_be_had(http):
    with running(token="sesame", agent=Agent(system="Plum."), **FAKES) as url:
        address = f"{url}/v1/realtime/client_secrets"
        assert http.post(address).status_code == 401
        assert http.post(address, headers=bearer("sesame")).json()["session"]["instructions"] == ""
        assert mint(http, url, session={"instructions": "Mine."}).json()["session"]["instructions"] == ""
        bad = [{"expires_after": {"seconds": seconds}} for seconds in (9, 7201, "soon")]
        for body in [*bad, {"session": 3}, {"session": {"type": "transcription"}}, {"session": {"model": "os:system"}}]:
            assert mint(http, url, **body).status_code == 400
        assert http.post(address, content=b"\xff{", headers=bearer("sesame")).status_code == 400
        assert mint(http, url, padding="x" * 2**18).status_code == 413


@on_virtual_clock
async def test_a_secret_expires_and_expired_ones_make_room(monkeypatch):
    monkeypatch.setattr(client_secrets, "MOST_BYTES", 2 * client_secrets.LEAST_BYTES)
    async with served(token="sesame") as app:
        early, late = (app.state.secrets.mint(10, None, 0) for _ in range(2))
        with pytest.raises(FirstwordError, match="too many"):
            app.state.secrets.mint(10, None, 0)
        await anyio.sleep(9)
        async with connected(app, key=early) as client:
            await anyio.sleep(2)
            client.ask()
            await client.response()  # its session outlasts it
        async with connected(app, key=late) as client:
            await anyio.sleep(1)
            assert (client.closed, client.events) == (1008, [])
        assert len({app.state.secrets.mint(10, None, 0) for _ in range(2)}) == 2


@pytest.mark.parametrize("token", ["sesame", None])
def test_pages_of_listed_origins_may_connect_and_others_may_not(http, token):
    shop, other = "https://shop.example", "https://shop.example.net"
    with running(load_settings(allowed_origins="HTTPS://Shop.example:443/"), token=token, **FAKES) as url:
        key = bearer(mint(http, url).json()["value"])
        assert status_of(url, origin=other, additional_headers=key) == 403
        assert status_of(url, origin=shop, additional_headers=key) == 101
        assert status_of(url, origin=url, additional_headers=bearer(mint(http, url).json()["value"])) == 101
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-openai-agents-sdk"}
        for origin, allowed in ((shop, shop), (other, None)):
            preflight = http.options(f"{url}/v1/realtime/calls", headers={"Origin": origin, **asking})
            refusal = http.post(f"{url}/v1/realtime/calls", headers={"Origin": origin, **key})
            assert [one.headers.get("access-control-allow-origin") for one in (preflight, refusal)] == [allowed] * 2


def test_origins_are_taken_as_people_write_them_or_refused_at_the_start():
    written = ["http://localhost:5173/, https://bücher.example", "http://[::1]:80", "*"]
    assert checked_origins(written, "x") == [
        "http://localhost:5173",
        "https://xn--bcher-kva.example",
        "http://[::1]",
        "*",
    ]
    for bad in (
        "shop.example",
        "localhost:5173",
        "https://shop.example/app",
        "https://*.example",
        "null",
        "*",
        "a://b:c",
    ):
        with pytest.raises(FirstwordError, match="allowed_origins"):
            create_app(load_settings(allowed_origins=[bad]), **FAKES)


@pytest.mark.anyio
@pytest.mark.parametrize("token", ["sesame", None])
async def test_through_a_tunnel_only_the_paths_that_check_their_own_credentials_are_reached(token):
    transport = httpx2.ASGITransport(Access(Response(), token, open_routes=[Route("/signed", Response())]))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http:
        for headers in ({"Host": "tunnel.example"}, {"X-Forwarded-For": "203.0.113.7"}):
            statuses = [(await http.post(path, headers=headers)).status_code for path in ("/signed", "/signed/more")]
            assert statuses == [200, 401 if token else 403]
