"""What the two speech routes accept, and why they turn a request down."""

import json
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import anyio
from pydantic import BaseModel, Field, ValidationError
from starlette.requests import Request

from firstword.agent.settings import Settings
from firstword.agent.transports import limits
from firstword.agent.transports.names import check_model, check_voice
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.audio.encoder import Format, rates_of

BODY_BYTES = 16 * limits.TEXT_CHARACTERS  # JSON spends up to 12 bytes on a character
OPENAI_RATE = 24_000

Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS)]
Speed = Annotated[float, Field(ge=0.25, le=4, allow_inf_nan=False)]


class Order(NamedTuple):
    text: str
    format: Format
    sample_rate: int | None
    """None for the voice's own, or the nearest that the format has."""
    speed: float
    voice: str | None
    """One of the setting `voices`, or None for the main one."""
    events: bool = False
    """Whether the audio travels in server-sent events."""


class _OpenAIBody(BaseModel):
    input: Text
    model: Any = None
    voice: Any = None
    response_format: Format = "mp3"
    speed: Speed = 1.0
    stream_format: Literal["audio", "sse"] = "audio"


class _OwnBody(BaseModel):
    text: Text
    format: Format = "wav"
    sample_rate: int | None = None
    speed: Speed = 1.0
    voice: str | None = None


Body = TypeVar("Body", _OpenAIBody, _OwnBody)


async def openai_order(request: Request, settings: Settings) -> Order:
    body = await _read(request, _OpenAIBody)
    check_model(body.model, settings)
    voice, events = check_voice(body.voice, settings), body.stream_format == "sse"
    return Order(_not_blank(body.input, "input"), body.response_format, OPENAI_RATE, body.speed, voice, events)


async def own_order(request: Request, settings: Settings) -> Order:
    body = await _read(request, _OwnBody)
    rates = rates_of(body.format)
    if body.sample_rate not in (None, *rates):
        message = f"bad sample_rate; for {body.format}, choose from {', '.join(map(str, rates))}"
        raise Refused("invalid_value", message, "sample_rate")
    voice = check_voice(body.voice, settings)
    return Order(_not_blank(body.text, "text"), body.format, body.sample_rate, body.speed, voice)


async def _read(request: Request, shape: type[Body]) -> Body:
    try:
        values = json.loads(await _bytes(request))
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        example = json.dumps({next(iter(shape.model_fields)): "Hello."})
        raise Refused("invalid_json", f"the body is not a JSON object in UTF-8; send one like {example}")
    values, keys = {name: value for name, value in values.items() if value is not None}, shape.model_fields
    if shape is _OwnBody and (unknown := [name for name in values if name not in keys]):
        name = unknown[0][:40].encode(errors="replace").decode()
        raise Refused("invalid_value", f"unknown key {name!r}; the keys are {', '.join(keys)}", name)
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "missing":
            raise Refused("invalid_value", f"{name} is missing; give it the text to speak", name) from None
        fix = problem["msg"].replace("Input", "it", 1).replace("String", "it", 1)
        raise Refused("invalid_value", f"bad {name}; {fix}", name) from None


async def _bytes(request: Request) -> bytearray:
    body = bytearray()
    with anyio.move_on_after(limits.UNREAD_S) as patience:
        async for piece in request.stream():
            body += piece
            if len(body) > BODY_BYTES:
                raise Refused("too_large", f"the body is over {BODY_BYTES:,} bytes; send the text in parts", status=413)
    if patience.cancelled_caught:
        raise Refused("timeout", f"the body took over {limits.UNREAD_S:g} s to arrive; send it at once", status=408)
    return body


def _not_blank(text: str, name: str) -> str:
    if not text.strip():
        raise Refused("invalid_value", f"{name} is empty; give it the text to speak", name)
    return text
