"""What the transcription route accepts, and why it turns an upload down."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import BinaryIO, NamedTuple

import anyio
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from firstword.agent.runtime import Setup
from firstword.agent.transports import limits
from firstword.agent.transports.names import check_language, check_model
from firstword.agent.transports.refusals import Refused

FILE_BYTES = 25 * 2**20  # OpenAI's limit, which clients split their files to fit
FORM_BYTES = 2**16  # for the rest of the form
MOST_FIELDS = 256
LONGEST_S = 30 * 60
ARRIVAL_S = 300.0
TIMED_FORMATS = ("verbose_json", "srt", "vtt")
FORMATS = ("json", "text", *TIMED_FORMATS)
EXAMPLE = "send it as multipart/form-data, as in `curl -F file=@speech.wav`"


class Upload(NamedTuple):
    file: BinaryIO
    format: str
    stream: bool


def check_headers(request: Request) -> None:
    length = request.headers.get("content-length", "")
    if length.isdecimal() and float(length) > FILE_BYTES + FORM_BYTES:
        raise _too_large()
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise Refused("invalid_value", f"the body is not a form with a file; {EXAMPLE}", "file")


@asynccontextmanager
async def uploaded(request: Request, setup: Setup) -> AsyncIterator[Upload]:
    """The file is on disk, under no name, for as long as this is entered."""
    form = await _form(request)
    try:
        yield _upload(form, setup)
    finally:
        with anyio.CancelScope(shield=True):
            await form.close()


def _upload(form: FormData, setup: Setup) -> Upload:
    fields = {name: value.strip() for name, value in form.multi_items() if isinstance(value, str) and value.strip()}
    if not isinstance(file := form.get("file"), UploadFile):
        raise Refused("invalid_value", f"file is missing, or has no filename; {EXAMPLE}", "file")
    if (file.size or 0) > FILE_BYTES:
        raise _too_large()
    check_model(fields.get("model"), setup.settings)
    languages = [each for each in (*form.getlist("language"), *form.getlist("languages[]")) if isinstance(each, str)]
    check_language(languages, setup.language)
    if (format := fields.get("response_format", "json")) not in FORMATS:
        cause = "this server cannot tell speakers apart" if format == "diarized_json" else "bad response_format"
        raise Refused("invalid_value", f"{cause}; choose from {', '.join(FORMATS)}", "response_format")
    if "word" in (*form.getlist("timestamp_granularities[]"), *form.getlist("timestamp_granularities")):
        raise Refused("invalid_value", "this server does not time words; ask for segment", "timestamp_granularities")
    if (stream := fields.get("stream", "false").lower()) not in ("true", "false", "1", "0"):
        raise Refused("invalid_value", "bad stream; it should be true or false", "stream")
    upload = Upload(file.file, format, stream in ("true", "1"))
    if upload.stream and format in TIMED_FORMATS:
        raise Refused("invalid_value", f"{format} cannot be streamed; ask for json, or leave stream out", "stream")
    return upload


async def _form(request: Request) -> FormData:
    patience, latest = anyio.move_on_after(limits.UNREAD_S), anyio.current_time() + ARRIVAL_S

    async def body() -> AsyncGenerator[bytes, None]:
        size = 0
        async for piece in request.stream():
            if (size := size + len(piece)) > FILE_BYTES + FORM_BYTES:
                raise _too_large()
            patience.deadline = min(latest, anyio.current_time() + limits.UNREAD_S)
            yield piece

    try:
        async with aclosing(body()) as pieces:
            with patience:
                limited = {"max_files": 1, "max_fields": MOST_FIELDS, "max_part_size": FORM_BYTES}
                return await MultiPartParser(request.headers, pieces, **limited).parse()
    except MultiPartException as error:
        raise Refused("invalid_value", f"the form cannot be read ({error.message.rstrip('.')}); {EXAMPLE}") from None
    message = f"the upload stopped for {limits.UNREAD_S:g} s, or took over {ARRIVAL_S:g} s; send it again"
    raise Refused("timeout", message, status=408)


def _too_large() -> Refused:
    message = f"the file is over {FILE_BYTES // 2**20} MiB; compress it as MP3 or Ogg, or send it in parts"
    return Refused("too_large", message, "file", status=413)
