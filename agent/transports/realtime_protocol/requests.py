"""What clients may send. Fields that are not named here are hints, and are ignored."""

import base64
import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError
from pydantic_core import from_json

from firstword.agent.transports import limits
from firstword.agent.transports.refusals import Refused

Model = TypeVar("Model", bound=BaseModel)


def _nothing(value: object) -> None:
    if value:
        raise ValueError("this server does not support it")


def _finite(schema: dict[str, Any]) -> dict[str, Any]:
    json.dumps(schema, allow_nan=False)  # 1e999 can be read, but not written back
    return schema


Unsupported = Annotated[None, BeforeValidator(_nothing)]
Text = Annotated[str, Field(max_length=limits.ITEM_CHARACTERS)]
Name = Annotated[str, Field(min_length=1, max_length=512)]
Milliseconds = Annotated[float, Field(ge=0, le=24 * 3600 * 1000, allow_inf_nan=False)]


class Pcm(BaseModel):
    type: Literal["audio/pcm"] = "audio/pcm"
    rate: Literal[24000] = 24000


class G711(BaseModel):
    type: Literal["audio/pcmu", "audio/pcma"]


AudioFormat = Annotated[Pcm | G711, Field(discriminator="type")]


class TurnDetection(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    create_response: bool = True
    interrupt_response: bool = True
    silence_duration_ms: Annotated[int, Field(ge=0, le=10_000)] | None = None
    eagerness: Name | None = None
    idle_timeout_ms: Unsupported = None


class Transcription(BaseModel):
    model: Name | None = None


class Input(BaseModel):
    format: AudioFormat = Pcm()
    transcription: Transcription | None = None
    turn_detection: TurnDetection | None = TurnDetection()


class Output(BaseModel):
    format: AudioFormat = Pcm()
    voice: Name = "alloy"
    speed: Annotated[float, Field(ge=0.25, le=1.5)] = 1.0


class Audio(BaseModel):
    input: Input = Input()
    output: Output = Output()


class Tool(BaseModel):
    type: Literal["function"] = "function"
    name: Name
    description: Text = ""
    parameters: Annotated[dict[str, Any], AfterValidator(_finite)] = {"type": "object", "properties": {}}


class Options(BaseModel):
    """A session's, or one response's."""

    type: Literal["realtime"] = "realtime"
    model: Name = "gpt-realtime"
    instructions: Text = ""
    output_modalities: Annotated[list[Literal["audio", "text"]], Field(min_length=1, max_length=1)] = ["audio"]
    audio: Audio = Audio()
    tools: Annotated[list[Tool], Field(max_length=limits.TOOLS)] = []
    tool_choice: Literal["auto", "none"] = "auto"
    max_output_tokens: Annotated[int, Field(ge=1)] | Literal["inf"] = "inf"
    prompt: Unsupported = None

    def updated(self, changes: object, param: str) -> "Options":
        if not isinstance(changes, dict):
            raise Refused("invalid_value", f"{param} is missing, or is not an object; send one", param)
        return checked(Options, _merged(self.model_dump(), changes), param)

    def shown(self, session_id: str) -> dict[str, Any]:
        shown = self.model_dump(exclude_none=True)
        for name in ("turn_detection", "transcription"):
            shown["audio"]["input"].setdefault(name, None)
        return {"id": session_id, "object": "realtime.session", **shown}


class Part(BaseModel):
    type: Literal["input_text", "output_text", "text", "input_audio", "output_audio"]
    text: Text | None = None
    transcript: Text | None = None
    audio: str | None = None


class NewItem(BaseModel):
    type: Literal["message", "function_call", "function_call_output"]
    id: Name | None = None
    role: Literal["user", "assistant", "system"] | None = None
    content: Annotated[list[Part], Field(fail_fast=True)] | None = None
    call_id: Name | None = None
    name: Name | None = None
    arguments: Text | None = None
    output: Text | None = None


class Reference(BaseModel):
    type: Literal["item_reference"]
    id: Name


class ResponseExtras(BaseModel):
    metadata: Annotated[dict[Name, Annotated[str, Field(max_length=512)]], Field(max_length=16)] | None = None
    conversation: Literal["auto", "none"] | None = None
    input: (
        Annotated[
            list[Annotated[NewItem | Reference, Field(discriminator="type")]],
            Field(max_length=limits.ITEMS, fail_fast=True),
        ]
        | None
    ) = None


class Creation(BaseModel):
    item: NewItem
    previous_item_id: Name | None = None


class Truncation(BaseModel):
    item_id: Name
    content_index: Literal[0] = 0
    audio_end_ms: Milliseconds


class Playback(BaseModel):
    response_id: Name
    played_ms: Milliseconds
    stalled_ms: Milliseconds = 0.0
    done: bool = False
    ttfaw_ms: Milliseconds | None = None
    playback_ms: Milliseconds | None = None


def parsed(text: str) -> dict[str, Any]:
    # Audio is one long string, and quick to read. Millions of small values would hold up every session.
    if len(text) > limits.EVENT_VALUES and _values(text) > limits.EVENT_VALUES:
        raise Refused("event_too_large", f"the event has over {limits.EVENT_VALUES:,} values; send less")
    try:
        event = from_json(text, allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise Refused("invalid_json", f"the message is not JSON ({error}); send one JSON object") from None
    if not isinstance(event, dict):
        raise Refused("invalid_json", "the message is not a JSON object; send one, with a `type`")
    return event


def _values(text: str) -> int:
    """About how many values some JSON holds: its commas and brackets, but for those inside strings."""
    if (count := sum(map(text.count, ",[{"))) <= limits.EVENT_VALUES:
        return count
    pieces = text.replace("\\\\", "").replace('\\"', "").split('"', 4 * limits.EVENT_VALUES + 2)
    return sum(map("".join(pieces[::2]).count, ",[{"))


def checked(model: type[Model], value: object, param: str = "") -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(str(step)[:40] for step in (param, *problem["loc"]) if step != "")
        why = problem["msg"].removeprefix("Value error, ").replace("Input", "it", 1)[:200]
        raise Refused("invalid_value", f"cannot accept {where}: {why}; change it, or leave it out", where) from None


def _merged(old: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A null turns off what can be off, and otherwise changes nothing."""
    new = dict(old)
    for name, value in changes.items():
        if name in ("audio", "input", "output") and isinstance(value, dict):
            new[name] = _merged(old.get(name, {}), value)
        elif name in ("turn_detection", "transcription", "tools", "format") and value:
            new[name] = [*map(_given, value)] if isinstance(value, list) else _given(value)
        elif value is not None or name in ("turn_detection", "transcription"):
            new[name] = value
    return new


def _given(value: object) -> object:
    return {name: field for name, field in value.items() if field is not None} if isinstance(value, dict) else value


def from_base64(text: object) -> bytes:
    try:
        return base64.b64decode(text, validate=True)  # type: ignore[arg-type]
    except (ValueError, TypeError):
        raise Refused("invalid_value", "the audio is not base64; encode its bytes as that", "audio") from None
