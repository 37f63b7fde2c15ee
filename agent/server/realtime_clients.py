"""What a Realtime client's request settles about its session, and the route that does so ahead of time."""

import time
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Annotated, Any, Literal

import anyio
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from firstword.agent.server.client_secrets import Secret
from firstword.agent.server.engine import Engine
from firstword.agent.transports import limits
from firstword.agent.transports.realtime_protocol.client import Client
from firstword.agent.transports.realtime_protocol.outbox import new_id
from firstword.agent.transports.realtime_protocol.requests import checked, parsed
from firstword.agent.transports.refusals import Refused

BODY_BYTES = 2**18  # as much as one event on a data channel

Endpoint = Callable[[Request], Awaitable[Response]]


class _Expiry(BaseModel):
    anchor: Literal["created_at"] = "created_at"
    seconds: Annotated[int, Field(ge=10, le=7200)] = 600


class _SecretRequest(BaseModel):
    expires_after: _Expiry | None = None
    session: dict[str, Any] | None = None


def client_of(connection: HTTPConnection, changes: dict[str, Any] | None = None) -> Client:
    """It starts with the options of its secret, then those in its address, then `changes`."""
    engine: Engine = connection.app.state.engine
    query, secret = connection.query_params, _secret_of(connection)
    if query.get("intent") == "transcription":
        raise Refused("invalid_value", "this server has no transcription sessions; leave out `intent`")
    client = Client(
        private=engine.private,
        reports=query.get("reports") == "1",
        waits=query.get("reports") == query.get("wait") == "1",
        is_visitor=secret is not None,
        options=secret.options if secret else None,
    )
    if changes := ({"model": query["model"]} if query.get("model") else {}) | (changes or {}):
        client.options = client.updated(engine.runtime.first, changes, "session")
    return client


def spend_secret(connection: HTTPConnection) -> None:
    """Once the client has a place, so that one who found the server full can try again."""
    if secret := _secret_of(connection):
        connection.app.state.secrets.spend(secret)


def refusing(endpoint: Endpoint) -> Endpoint:
    @wraps(endpoint)
    async def answer(request: Request) -> Response:
        try:
            return await endpoint(request)
        except Refused as refused:
            return refused.response()
        except ClientDisconnect:
            return Response(status_code=400)

    return answer


async def body_of(request: Request) -> bytes:
    body = bytearray()
    with anyio.move_on_after(limits.UNREAD_S):
        async for piece in request.stream():
            body += piece
            if len(body) > BODY_BYTES:
                raise Refused("too_large", f"the body is over {BODY_BYTES:,} bytes; send less", status=413)
        return bytes(body)
    raise Refused("timeout", f"the body took over {limits.UNREAD_S:g} s to arrive; send it at once", status=408)


@refusing
async def mint(request: Request) -> Response:
    body = await body_of(request)
    asked = checked(_SecretRequest, parsed(body.decode("utf-8-sig", "replace")) if body.strip() else {})
    options = client_of(request, asked.session).current(request.app.state.engine.runtime.first)
    seconds = (asked.expires_after or _Expiry()).seconds
    value = request.app.state.secrets.mint(seconds, options, len(body))
    shown = {"value": value, "expires_at": int(time.time()) + seconds, "session": options.shown(new_id("sess"))}
    return JSONResponse(shown, headers={"Cache-Control": "no-store"})


def _secret_of(connection: HTTPConnection) -> Secret | None:
    secret = connection.scope.get("auth")  # an application that mounts ours may keep its own there
    return secret if isinstance(secret, Secret) else None


routes: list[BaseRoute] = [Route("/v1/realtime/client_secrets", mint, methods=["POST"])]
