"""WebRTC calls: the offer and its answer over HTTP, and then each call's life, which outlasts that request."""

from __future__ import annotations

import importlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup, TaskStatus
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from firstword.agent.server.engine import Engine
from firstword.agent.server.realtime_clients import body_of, client_of, refusing, spend_secret
from firstword.agent.transports.realtime_protocol.outbox import new_id
from firstword.agent.transports.realtime_protocol.requests import parsed
from firstword.agent.transports.refusals import Refused
from firstword.agent.transports.webrtc.negotiation import checked_ice_servers, checked_offer
from firstword.pipeline.errors import describe
from firstword.pipeline.logs import get_logger

if TYPE_CHECKING:
    from firstword.agent.transports.webrtc.peer import Peer

logger = get_logger(__name__)

CONNECT_S = 15.0
PEER = "firstword.agent.transports.webrtc.peer"


class WebRtcCalls:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._ice_servers = engine, checked_ice_servers(engine.settings.ice_servers)
        self._hang_ups: dict[str, anyio.Event] = {}
        self._tasks: TaskGroup | None = None
        self._peer_type: type[Peer] | None = None
        self.routes: list[BaseRoute] = [
            Route("/v1/realtime/calls", refusing(self._create), methods=["POST"]),
            Route("/v1/realtime/calls/{call_id}/hangup", refusing(self._hang_up), methods=["POST"]),
        ]

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        """Owns the calls, until it is cancelled."""
        async with anyio.create_task_group() as self._tasks:
            task_status.started()
            await anyio.sleep_forever()

    async def _create(self, request: Request) -> Response:
        peer_type = self._peer_type = self._peer_type or await _load_aiortc()
        offer, changes = await _read(request)
        offer, client = checked_offer(offer, behind_nat=bool(self._ice_servers)), client_of(request, changes)
        call_id = new_id("rtc")
        with ExitStack() as place:
            place.enter_context(self._engine.admit("webrtc"))
            spend_secret(request)
            assert self._tasks is not None  # or the engine would not be ready
            peer = peer_type(client, self._ice_servers)
            answer = await self._tasks.start(self._hold, call_id, peer, offer, place.pop_all())
        location = f"{request.scope.get('root_path', '')}/v1/realtime/calls/{call_id}"
        return Response(answer, 201, {"Location": location}, "application/sdp")

    async def _hang_up(self, request: Request) -> Response:
        if not (hang_up := self._hang_ups.get(request.path_params["call_id"])):
            message = "no call has that id, or it has ended; use the id in the Location of its answer"
            raise Refused("call_id_not_found", message, status=404)
        hang_up.set()
        return Response()

    async def _hold(self, call_id: str, peer: Peer, offer: str, place: ExitStack, task_status: TaskStatus[str]) -> None:
        with place:
            async with peer:
                answer = await peer.answer(offer)
                self._hang_ups[call_id] = hang_up = anyio.Event()
                task_status.started(answer)
                try:
                    if await _first(peer.connected, peer.left, hang_up.wait, self._engine.closing.wait, _give_up):
                        async with peer.carrying():
                            await self._engine.converse(peer.transport, "webrtc", until=lambda _: hang_up.wait())
                            if hang_up.is_set():
                                peer.transport.tell_of_hang_up()
                except Exception as error:  # the other calls are in the same task group
                    logger.error("A call broke down: %s", describe(error), exc_info=True)
                finally:
                    del self._hang_ups[call_id]


async def _give_up() -> None:
    await anyio.sleep(CONNECT_S)
    logger.warning(
        "A WebRTC caller did not connect in %g s; open the server's UDP ports, or set ice_servers", CONNECT_S
    )


async def _first(wanted: Callable[[], Awaitable[None]], *others: Callable[[], Awaitable[None]]) -> bool:
    """Whether `wanted` returns before any of the others."""

    async def stop_after(other: Callable[[], Awaitable[None]]) -> None:
        await other()
        tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        for other in others:
            tasks.start_soon(stop_after, other)
        await wanted()
        tasks.cancel_scope.cancel()
        return True
    return False


async def _load_aiortc() -> type[Peer]:
    try:
        peer_type: type[Peer] = (await anyio.to_thread.run_sync(importlib.import_module, PEER)).Peer
    except ImportError:
        message = "this server cannot take WebRTC calls; install firstword with its extra: firstword[webrtc]"
        raise Refused("not_installed", message, status=501) from None
    return peer_type


async def _read(request: Request) -> tuple[str, dict[str, Any] | None]:
    """The body is the offer itself, or a form with the parts `sdp` and `session`."""
    body = await body_of(request)
    if not request.headers.get("content-type", "").lower().startswith("multipart/"):
        return body.decode("utf-8-sig", "replace"), None

    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    try:
        form = await MultiPartParser(request.headers, stream(), max_files=4, max_fields=4).parse()
    except (MultiPartException, ValueError, LookupError):
        raise Refused("invalid_value", "the form cannot be read; send the parts `sdp` and `session`") from None
    try:
        parts = {
            name: part if isinstance(part, str) else (await part.read()).decode("utf-8-sig", "replace")
            for name, part in form.items()
        }
    finally:
        await form.close()
    return parts.get("sdp", ""), parsed(parts["session"]) if parts.get("session") else None
