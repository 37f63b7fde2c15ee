from contextlib import asynccontextmanager

import anyio
import pytest

from firstword.agent import FirstwordError, load_settings
from firstword.agent.server import create_app
from firstword.agent.server.tcp import TcpService, listening_host, networks
from tests.fakes import ToneVoice, scripted

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def deaf(samples):
    return ""


async def echo(stream, engine):
    async for data in stream:
        if data == b"fail":
            raise RuntimeError("out of order")
        await stream.send(data)


@asynccontextmanager
async def echoing(port=0, **settings):
    app = create_app(load_settings(**settings), llm=scripted("Hi."), voice=ToneVoice(), transcriber=deaf)
    app.state.services.append(service := TcpService("Echo", port, echo, app.state.engine))
    async with app.router.lifespan_context(app):
        yield service, app.state.engine


async def answer(stream, data):
    try:
        await stream.send(data)
        return await stream.receive()
    except (anyio.EndOfStream, anyio.BrokenResourceError):
        return None


async def test_a_fault_ends_one_connection_and_draining_closes_only_the_port(caplog):
    async with echoing() as (service, engine), await anyio.connect_tcp("127.0.0.1", service.port) as first:
        assert service.url == f"tcp://127.0.0.1:{service.port}"
        async with await anyio.connect_tcp("127.0.0.1", service.port) as second:
            assert await answer(second, b"fail") is None
        assert "out of order" in caplog.text
        await engine.drain()
        assert await answer(first, b"still here") == b"still here"
        with pytest.raises(OSError, match="failed"):
            await anyio.connect_tcp("127.0.0.1", service.port)


@pytest.mark.parametrize(("allowed", "expected"), [("127.0.0.0/24", b"hi"), (["127.0.0.2, ::1"], None)])
async def test_only_the_allowed_are_answered(allowed, expected):
    async with echoing(allowed_addresses=allowed) as (service, _):  # noqa: SIM117
        async with await anyio.connect_tcp("127.0.0.1", service.port) as stream:
            assert await answer(stream, b"hi") == expected


async def test_a_port_that_is_taken_names_its_flag():
    async with echoing() as (service, _):
        with pytest.raises(FirstwordError, match="another --echo port"):
            async with echoing(service.port):
                pass


@pytest.mark.parametrize(
    ("web_host", "allowed", "host"),
    [
        ("0.0.0.0", [], "127.0.0.1"),
        ("127.0.0.1", ["127.0.0.1"], "127.0.0.1"),
        ("127.0.0.1", ["192.0.2.0/24"], "0.0.0.0"),
        ("localhost", ["192.0.2.7", "2001:db8::/32"], "::"),
        ("192.0.2.1", ["192.0.2.7"], "192.0.2.1"),
    ],
)
def test_it_leaves_loopback_only_with_a_list(web_host, allowed, host):
    assert listening_host(web_host, networks(allowed)) == host


def test_a_name_is_no_address():
    with pytest.raises(FirstwordError, match="'pbx' in allowed_addresses"):
        networks(["pbx"])
