"""Twilio's two routes. Its signature is their only credential, with a token that opens one stream."""

import hmac
import json
import secrets
import time
from contextlib import suppress
from urllib.parse import parse_qsl

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from firstword.agent.server.calls import answer_call
from firstword.agent.server.occasional import Occasional
from firstword.agent.transports import limits, twilio
from firstword.agent.transports.phone import GONE, MALFORMED, start_message
from firstword.agent.transports.refusals import Refused
from firstword.agent.transports.twilio import STREAM_PATH, TOKEN_VARIABLE, VOICE_PATH, TwilioTransport
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger
from firstword.pipeline.net import key_from

logger = get_logger(__name__)

POLICY = 1008
LONGEST_CALLER = 256  # a parameter may have 500 characters
UNSIGNED = f"its signature is wrong or missing; check {TOKEN_VARIABLE}, and that --public-url is the address in Twilio"


class TwilioRoutes:
    def __init__(self, public_url: str) -> None:
        self._public_url = twilio.checked_public_url(public_url)
        self._stream_url = self._public_url.replace("https", "wss", 1) + STREAM_PATH
        self._auth_token = key_from(TOKEN_VARIABLE)[1]
        if not self._auth_token:
            raise FirstwordError(f"public_url is for Twilio's calls, which need a key; set {TOKEN_VARIABLE}")
        self._voice_url = self._public_url + VOICE_PATH
        self.routes: list[Route | WebSocketRoute] = [
            Route(VOICE_PATH, self._voice, methods=["POST"]),
            WebSocketRoute(STREAM_PATH, self._stream),
        ]
        self._tokens, self._log = StreamTokens(self._auth_token), Occasional(logger)

    async def _voice(self, request: Request) -> Response:
        try:
            form = await _form(request)
        except Refused as error:
            return error.response()
        query = request.scope["query_string"].decode(errors="replace")
        if not self._is_signed(request, self._voice_url + f"?{query}" * bool(query), form):
            return Refused("invalid_signature", f"the request was refused: {UNSIGNED}", status=403).response()
        fields = dict(form)
        other_party = "To" if fields.get("Direction", "").startswith("outbound") else "From"
        caller = twilio.printable(fields.get(other_party, ""))[:LONGEST_CALLER]
        parameters = {"token": self._tokens.issue(fields.get("CallSid", ""), caller), "caller": caller}
        return Response(twilio.stream_twiml(self._stream_url, parameters), media_type="text/xml")

    async def _stream(self, socket: WebSocket) -> None:
        if self._is_signed(socket, self._stream_url, []) and (transport := await self._started(socket)):
            await answer_call(socket, transport, route="twilio")
        else:
            with suppress(*GONE):
                await socket.close(POLICY)

    async def _started(self, socket: WebSocket) -> TwilioTransport | None:
        if message := await start_message(socket):
            with suppress(*MALFORMED):
                start = message["start"]
                caller = (parameters := start["customParameters"]).get("caller", "")
                if self._tokens.redeem(parameters["token"], start["callSid"], caller):
                    return TwilioTransport(
                        socket, {"streamSid": message.get("streamSid")} | start, caller=caller or None
                    )
            self._log.warning("A Twilio stream was refused: its token is wrong, used or expired")
        return None

    def _is_signed(self, connection: Request | WebSocket, url: str, form: list[tuple[str, str]]) -> bool:
        if twilio.is_signed(connection.headers.get("x-twilio-signature", ""), self._auth_token, url, form):
            return True
        self._log.warning("A request to Twilio's routes was refused: %s", UNSIGNED)
        return False


class StreamTokens:
    """Every stream has the same signature, so a token ties it to one call.

    A token is signed and not stored, since the stream may reach another replica than the webhook did.
    """

    def __init__(self, auth_token: str) -> None:
        self._key = auth_token.encode()
        self._used: dict[str, float] = {}

    def issue(self, call: str, caller: str) -> str:
        return self._signed(f"{round(time.time() + limits.STREAM_TOKEN_S)}.{secrets.token_hex(12)}", call, caller)

    def redeem(self, token: str, call: str, caller: str) -> bool:
        now, (name, _, _) = time.time(), token.rpartition(".")
        if not hmac.compare_digest(token.encode(errors="replace"), self._signed(name, call, caller).encode()):
            return False
        self._used = {name: expires for name, expires in self._used.items() if expires >= now}
        if name in self._used or (expires := int(name.partition(".")[0])) < now:
            return False
        self._used[name] = expires
        return True

    def _signed(self, name: str, call: str, caller: str) -> str:
        return f"{name}.{hmac.digest(self._key, json.dumps(['stream', name, call, caller]).encode(), 'sha256').hex()}"


async def _form(request: Request) -> list[tuple[str, str]]:
    """Anyone may post here, so little is read."""
    body = b""
    with anyio.move_on_after(limits.CALL_START_S), suppress(ClientDisconnect):
        async for piece in request.stream():
            if len(body := body + piece) > limits.CALL_MESSAGE_CHARACTERS:
                raise Refused("request_too_large", "the request is too large to be Twilio's; send less", status=413)
        return parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    raise Refused("request_timeout", "the request never ended; send it again", status=408)
