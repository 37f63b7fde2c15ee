"""Takes calls from Telnyx: a transport of your own, and its two routes. docs/phone.md explains it.

Give a Telnyx Call Control application the webhook https://HOST/telnyx/webhook. Then, with TELNYX_API_KEY,
TELNYX_PUBLIC_KEY and PUBLIC_URL=https://HOST set, run: python examples/telnyx.py [module:agent]
"""

import base64
import json
import os
import secrets
import sys
import time
from typing import Any
from urllib.parse import quote

import anyio
import httpx2
import uvicorn
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from firstword.agent.server import answer_call, create_app
from firstword.agent.transports.phone import Audio, Key, Mark, PhoneTransport, Stop, start_message

TOLERANCE_S = 300
LARGEST_WEBHOOK = 65_536
TLS = httpx2.create_ssl_context()  # once, since it would hold up every call for a moment
tokens: dict[str, float] = {}  # each opens one stream, until the time that it maps to


class TelnyxTransport(PhoneTransport):
    def __init__(self, socket: WebSocket, start: dict[str, Any]) -> None:
        encoding = start["media_format"]["encoding"]
        super().__init__(socket, caller=start.get("from"), call_id=start["call_control_id"], encoding=encoding)
        self.transferred = False

    def read(self, message: dict[str, Any]) -> Audio | Mark | Key | Stop | None:
        match message["event"]:
            case "media":
                return Audio(message["media"]["payload"], int(message["media"]["chunk"]))
            case "mark":
                return Mark(message["mark"]["name"])
            case "dtmf":
                return Key(message["dtmf"]["digit"])
            case "stop":
                return Stop()
        return None

    def audio_message(self, payload: str) -> dict[str, Any]:
        return {"event": "media", "media": {"payload": payload}}

    def mark_message(self, name: str) -> dict[str, Any]:
        return {"event": "mark", "mark": {"name": name}}

    def clear_message(self) -> dict[str, Any]:
        return {"event": "clear"}

    async def transfer(self, to: str) -> None:
        (await command(self.call_id, "transfer", to=to)).raise_for_status()
        self.transferred = True


async def command(call: str | None, action: str, **fields: str) -> httpx2.Response:
    base = os.environ.get("TELNYX_BASE_URL", "https://api.telnyx.com/v2")
    headers = {"Authorization": f"Bearer {os.environ['TELNYX_API_KEY']}"}
    async with httpx2.AsyncClient(base_url=base, headers=headers, verify=TLS) as client:
        return await client.post(f"/calls/{quote(str(call), safe=':')}/actions/{action}", json=fields)


def is_signed(request: Request, body: bytes) -> bool:
    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(os.environ["TELNYX_PUBLIC_KEY"]))
    try:
        timestamp, signature = request.headers["telnyx-timestamp"], request.headers["telnyx-signature-ed25519"]
        key.verify(base64.b64decode(signature), f"{timestamp}|".encode() + body)
        return abs(time.time() - int(timestamp)) < TOLERANCE_S
    except (InvalidSignature, KeyError, ValueError):
        return False


async def webhook(request: Request) -> Response:
    if not 0 < int(request.headers.get("content-length", 0)) <= LARGEST_WEBHOOK:
        return Response(status_code=413)
    if not is_signed(request, body := await request.body()):
        return Response(status_code=403)
    event = json.loads(body)["data"]
    if event["event_type"] == "call.initiated" and event["payload"]["direction"] == "incoming":
        for expired in [token for token, until in tokens.items() if until < time.time()]:
            del tokens[expired]
        tokens[token := secrets.token_urlsafe()] = time.time() + 60  # Telnyx does not sign its streams
        url = f"{os.environ['PUBLIC_URL'].rstrip('/').replace('https', 'wss', 1)}/telnyx/stream/{token}"
        streaming = {"stream_url": url, "stream_track": "inbound_track", "stream_codec": "PCMU"}
        streaming |= {"stream_bidirectional_mode": "rtp", "stream_bidirectional_codec": "PCMU"}
        (await command(event["payload"]["call_control_id"], "answer", **streaming)).raise_for_status()
    return Response()


async def stream(socket: WebSocket) -> None:
    if tokens.pop(socket.path_params["token"], 0) < time.time():
        await socket.close()
    elif message := await start_message(socket):
        transport = TelnyxTransport(socket, message["start"])
        try:
            await answer_call(socket, transport, route="telnyx")
        finally:
            if not transport.transferred:
                with anyio.move_on_after(2, shield=True):
                    await command(transport.call_id, "hangup")  # refused, harmlessly, if the caller has left


routes = [Route("/telnyx/webhook", webhook, methods=["POST"]), WebSocketRoute("/telnyx/stream/{token}", stream)]

if __name__ == "__main__":
    if missing := [name for name in ("TELNYX_API_KEY", "TELNYX_PUBLIC_KEY", "PUBLIC_URL") if not os.environ.get(name)]:
        sys.exit(f"Set {' and '.join(missing)}.")
    uvicorn.run(create_app(agent=sys.argv[1] if sys.argv[1:] else None, open_routes=routes), access_log=False)
