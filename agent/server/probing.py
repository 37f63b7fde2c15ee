"""Measures a speech server from outside, as a new client meets it."""

import json
import random
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import anyio
import httpx2

from firstword.agent.server.watching import percentiles
from firstword.pipeline.audio.pcm import PcmDecoder
from firstword.pipeline.audio.remote import PlaybackEstimate
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.trace.records import without_credentials

TIMEOUT_S = 20.0
SAMPLE_RATE = 24_000
LONGEST_ERROR = 2_000  # bytes
FIGURES = ("connect_ms", "first_byte_ms", "first_audible_ms", "stall_ms")
SCHEMES = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
ENDINGS = ("/audio/speech", "/synthesize", "/realtime", "/v1")
# Each request has its own sentence, so that a phrase cache does not answer in place of the voice.
SUBJECTS = ("The ferry", "Our night train", "A second bus", "Your flight", "That parcel", "One more tram", "My taxi")
PLACES = ("the harbour", "the old town", "the north gate", "the market", "the airport")


def speech_url(given: str) -> str:
    """The speech route of a server that is named by its address, its base URL, or any of its routes."""
    try:
        parts = urlsplit(given if "://" in given else f"http://{given}")
        path = parts.path.rstrip("/")
        for ending in ENDINGS:
            path = path.removesuffix(ending)
        url = urlunsplit((SCHEMES[parts.scheme], parts.netloc.rpartition("@")[2], f"{path}/v1/audio/speech", "", ""))
        if httpx2.URL(url).host and parts.port != 0:
            return url
    except (ValueError, KeyError, httpx2.InvalidURL):
        pass
    raise FirstwordError(f"{without_credentials(given)!r} is not a server's URL; give one like http://127.0.0.1:8000")


async def probe(url: str, requests: int, token: str | None) -> dict[str, Any]:
    """Percentiles over requests made one after another, each on a new connection. The first failure ends them."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    runs: list[Sequence[float]] = []
    error = None
    try:
        async with httpx2.AsyncClient(headers=headers | {"Connection": "close"}, timeout=None) as client:
            for _ in range(requests):
                with anyio.fail_after(TIMEOUT_S):
                    runs.append(await _request(client, url, _sentence()))
    except TimeoutError:
        error = f"no whole answer within {TIMEOUT_S:g} s; check the server and the way to it"
    except httpx2.HTTPError as failure:
        error = f"{describe(failure)}; check the URL, and that the server is running"
    except FirstwordError as failure:
        error = describe(failure)
    if error and token:
        error = error.replace(token, "[token]")
    figures = {name: percentiles([run[index] for run in runs]) if runs else None for index, name in enumerate(FIGURES)}
    return {"url": url.removesuffix("/v1/audio/speech"), "requests": len(runs), **figures, "error": error}


def _sentence() -> str:
    return f"{random.choice(SUBJECTS)} will reach {random.choice(PLACES)} in {random.randint(2, 59)} minutes."


async def _request(client: httpx2.AsyncClient, url: str, text: str) -> Sequence[float]:
    """The `FIGURES` of one request. The first byte and the first audible sample count from when it was sent."""
    began = sent = time.perf_counter()

    async def trace(event: str, _: object) -> None:
        nonlocal sent
        if event.endswith("send_request_headers.started"):
            sent = time.perf_counter()

    player, decoder, first_byte = PlaybackEstimate(SAMPLE_RATE), PcmDecoder(), 0.0
    body = {"model": "tts-1", "voice": "alloy", "input": text, "response_format": "pcm"}
    async with client.stream("POST", url, json=body, extensions={"trace": trace}) as response:
        await _require_audio(response)
        async for piece in response.aiter_bytes():
            now = time.perf_counter()
            first_byte = first_byte or now
            player.add(decoder.decode(piece), now)
    heard = player.position(time.perf_counter())
    if heard.onset is None:
        raise FirstwordError("its answer held nothing audible; check the server's voice")
    return [1000 * seconds for seconds in (sent - began, first_byte - sent, heard.onset.heard_at - sent, heard.stalled)]


async def _require_audio(response: httpx2.Response) -> None:
    status, kind = response.status_code, response.headers.get("content-type", "").partition(";")[0].lower()
    if status == 200 and kind in ("audio/pcm", "audio/l16", "audio/raw", "application/octet-stream"):
        return
    if status == 401:
        raise FirstwordError("it answered 401; set FIRSTWORD_TOKEN to the server's token")
    try:
        cause = str(json.loads(await anext(response.aiter_bytes(LONGEST_ERROR), b""))["error"]["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        cause = f"{kind or 'a body'} in place of PCM audio; give the base URL of a speech server"
    raise FirstwordError(f"it answered {status}: {cause}")
