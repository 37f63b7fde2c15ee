"""Who may use the server: the holder of its token or, if it has none, programs and pages on this machine."""

import hmac
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send

from firstword.agent.transports.refusals import Refused
from firstword.pipeline.net import is_loopback, key_from

OPEN_PATHS = ("/", "/healthz", "/api/public/latency", "/v1/audio/voices", "/v1/audio/models")
FORWARDED = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")
KEY_PROTOCOL = "openai-insecure-api-key."  # a browser cannot set a header on a WebSocket


def token_from_environment() -> str | None:
    return key_from("FIRSTWORD_TOKEN")[1] or None


class Access:
    def __init__(self, app: ASGIApp, token: str | None, open_routes: Sequence[BaseRoute] = ()) -> None:
        self._app, self._token, self._open_routes = app, token, open_routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = None if scope["type"] == "lifespan" else self._refusal(scope)
        if refused and scope["type"] == "websocket" and not can_explain(scope):
            await send({"type": "websocket.close", "code": 1008})
        else:
            await (refused.response() if refused else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Refused | None:
        if any(route.matches(scope)[0] is Match.FULL for route in self._open_routes):
            return None  # it checks its callers itself
        headers = Headers(scope=scope)
        if not self._token:
            # Open routes mean a tunnel, which connects from this machine and may rewrite Host.
            is_forwarded = self._open_routes and any(name in headers for name in FORWARDED)
            if _is_local(scope, headers) and not is_forwarded:
                return None
            message = "this server answers only its own machine and page; set FIRSTWORD_TOKEN"
            return Refused("forbidden", message, status=403)
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        if path in OPEN_PATHS or path.startswith("/page/"):
            return None
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        keys = [name.removeprefix(KEY_PROTOCOL) for name in scope.get("subprotocols", ()) if KEY_PROTOCOL in name]
        key = bearer.strip() if scheme.lower() == "bearer" else next(iter(keys), "")
        if hmac.compare_digest(key.encode(errors="replace"), self._token.encode()):
            return None
        message = "the API key is wrong or missing; send this server's token as the key"
        return Refused("invalid_api_key", message, status=401)


def can_explain(scope: Scope) -> bool:
    """Whether the ASGI server can answer a WebSocket's handshake with an error of our own."""
    return "websocket.http.response" in (scope.get("extensions") or ())


def _is_local(scope: Scope, headers: Headers) -> bool:
    """Another site's page shows in Origin or, if it has pointed its own name at this machine, in Host."""
    if (client := scope.get("client")) and not is_loopback(client[0]):
        return False
    try:
        host = urlsplit("//" + headers.get("host", ""))
        origin = urlsplit(headers["origin"]) if "origin" in headers else host
        return is_loopback(host.hostname) and is_loopback(origin.hostname) and origin.port == host.port
    except ValueError:
        return False
