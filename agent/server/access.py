"""Who may use the server: the holder of its token or, if it has none, programs and pages on this machine."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

OPEN_PATHS = ("/", "/healthz", "/api/public/latency")
KEY_PROTOCOL = "openai-insecure-api-key."  # a browser cannot set a header on a WebSocket


class Access:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = None if scope["type"] == "lifespan" else self._refusal(scope)
        if refused and scope["type"] == "websocket" and not can_explain(scope):
            await send({"type": "websocket.close", "code": 1008})
        else:
            await (refused or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        if not self._token:
            if _is_local(scope, headers):
                return None
            return refusal(403, "forbidden", "this server answers only its own machine and page; set FIRSTWORD_TOKEN")
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        if path in OPEN_PATHS or path.startswith("/page/"):
            return None
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        keys = [name.removeprefix(KEY_PROTOCOL) for name in scope.get("subprotocols", ()) if KEY_PROTOCOL in name]
        key = bearer.strip() if scheme.lower() == "bearer" else next(iter(keys), "")
        if hmac.compare_digest(key.encode(errors="replace"), self._token.encode()):
            return None
        return refusal(401, "invalid_api_key", "the API key is wrong or missing; send this server's token as the key")


def refusal(status: int, code: str, message: str) -> JSONResponse:
    """An error in OpenAI's shape. It can also turn down a WebSocket's handshake."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"error": {"message": message, "type": kind, "param": None, "code": code}}, status, headers)


def can_explain(scope: Scope) -> bool:
    """Whether the ASGI server can answer a WebSocket's handshake with a `refusal`."""
    return "websocket.http.response" in (scope.get("extensions") or ())


def is_loopback(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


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
