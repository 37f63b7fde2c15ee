"""Who may use the server: the holder of its token or a client secret or, with no token, whatever is on this machine."""

import hmac
from collections.abc import Collection, Sequence
from urllib.parse import unquote, urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send

from firstword.agent.server.client_secrets import PREFIX, Secret
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net import is_loopback, key_from

OPEN_PATHS = ("/", "/healthz", "/api/public/latency", "/v1/audio/voices", "/v1/audio/models")
SECRET_PATHS = ("/v1/realtime", "/v1/realtime/calls")
KEY_PROTOCOL = "openai-insecure-api-key."  # a browser cannot set a header on a WebSocket
FORWARDED = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")
USUAL_PORTS = {"http": 80, "https": 443}


def token_from_environment() -> str | None:
    return key_from("FIRSTWORD_TOKEN")[1] or None


def checked_origins(entries: Sequence[str], token: str | None) -> list[str]:
    """The setting `allowed_origins`, as browsers write them. An entry may hold several, with commas between."""
    origins = [origin.strip() for entry in entries for origin in entry.split(",") if origin.strip()]
    if "*" in origins and not token:
        raise FirstwordError('with "*" in allowed_origins, any web page could use this server; set FIRSTWORD_TOKEN')
    return [origin if origin == "*" else _as_browsers_write(origin) for origin in origins]


class Access:
    """`open_routes` check their own credentials, such as a carrier's signature. Anyone reaches those.

    A request that is let in by a client secret has that in its scope, as `auth`.
    """

    def __init__(
        self, app: ASGIApp, token: str | None, *, origins: Collection[str] = (), open_routes: Sequence[BaseRoute] = ()
    ) -> None:
        self._app, self._token, self._origins, self._open_routes = app, token, origins, open_routes
        self._first: ASGIApp = self._guard
        if origins:  # first, since a preflight has no key, and a page should be able to read why it was refused
            self._first = CORSMiddleware(
                self._guard, origins, ("GET", "POST"), ("*",), allow_private_network=True, expose_headers=("Location",)
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._first(scope, receive, send)

    async def _guard(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            if scope["type"] != "lifespan" and (secret := self._check(scope)):
                scope["auth"] = secret
        except Refused as refused:
            if scope["type"] == "websocket" and not can_explain(scope):
                await send({"type": "websocket.close", "code": 1008})
                return
            app = refused.response()
        await app(scope, receive, send)

    def _check(self, scope: Scope) -> Secret | None:
        headers = Headers(scope=scope)
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        if any(route.matches(scope)[0] is Match.FULL for route in self._open_routes):
            return None
        if not self._token and not self._is_local(scope, headers):
            message = "this server answers only its own machine and page; set FIRSTWORD_TOKEN, or allowed_origins"
            raise Refused("forbidden", message, status=403)
        if path in OPEN_PATHS or path.startswith("/page/"):
            return None
        keys = _keys(scope, headers)
        if self._token and any(hmac.compare_digest(key.encode(errors="replace"), self._token.encode()) for key in keys):
            return None
        if keys[0].startswith(PREFIX):
            return self._secret(scope, headers, path, keys[0])
        if self._token:
            message = "the API key is wrong or missing; send this server's token as the key"
            raise Refused("invalid_api_key", message, status=401)
        return None

    def _secret(self, scope: Scope, headers: Headers, path: str, key: str) -> Secret:
        if path not in SECRET_PATHS:
            message = "a client secret can only open a session; send this server's token as the key"
            raise Refused("invalid_api_key", message, status=401)
        secret: Secret = scope["app"].state.secrets.find(key)
        origin = headers.get("origin")
        is_own = origin is None or origin.partition("://")[2] == headers.get("host")
        if self._token and not (is_own or self._is_listed(origin)):
            raise Refused("forbidden", "this page's origin may not connect; add it to allowed_origins", status=403)
        return secret

    def _is_listed(self, origin: str | None) -> bool:
        return origin in self._origins or "*" in self._origins

    def _is_local(self, scope: Scope, headers: Headers) -> bool:
        """Another site's page shows in Origin or, if it has pointed its own name at this machine, in Host."""
        if (client := scope.get("client")) and not is_loopback(client[0]):
            return False
        if self._open_routes and any(name in headers for name in FORWARDED):  # a tunnel may rewrite Host
            return False
        try:
            host = urlsplit("//" + headers.get("host", ""))
            is_other = "origin" in headers and not self._is_listed(headers["origin"])
            origin = urlsplit(headers["origin"]) if is_other else host
            return is_loopback(host.hostname) and is_loopback(origin.hostname) and origin.port == host.port
        except ValueError:
            return False


def can_explain(scope: Scope) -> bool:
    """Whether the ASGI server can answer a WebSocket's handshake with an error of our own."""
    return "websocket.http.response" in (scope.get("extensions") or ())


def _keys(scope: Scope, headers: Headers) -> list[str]:
    """A subprotocol cannot hold every character, so a key in one may be percent-encoded."""
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return [bearer.strip()]
    key = next((name.removeprefix(KEY_PROTOCOL) for name in scope.get("subprotocols", ()) if KEY_PROTOCOL in name), "")
    return [unquote(key), key]


def _as_browsers_write(origin: str) -> str:
    try:
        url = urlsplit(origin)
        if url.scheme and url.hostname and "*" not in url.netloc and origin.rstrip("/").endswith(f"//{url.netloc}"):
            host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname.encode("idna").decode()
            return f"{url.scheme}://{host}" + (
                "" if url.port in (None, USUAL_PORTS.get(url.scheme)) else f":{url.port}"
            )
    except ValueError:
        pass
    raise FirstwordError(f"{origin!r} in allowed_origins is not an origin; write it like https://shop.example, no path")
