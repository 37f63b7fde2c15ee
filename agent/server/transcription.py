"""Transcription over HTTP: a sound file in, and its words out, whole or as they are found."""

import html
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from anyio import to_thread
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from firstword.agent.hearing.decoding import TooLong, decoded
from firstword.agent.hearing.segments import segments, words_of
from firstword.agent.server import transcription_requests as requests
from firstword.agent.server.engine import Engine
from firstword.agent.server.streamed import Streamed, until_disconnect
from firstword.agent.transports.names import without_region
from firstword.agent.transports.refusals import Refused
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace import Turn

logger = get_logger(__name__)

ROUTE = "transcription"


class Caption(NamedTuple):
    start: float
    end: float
    text: str


@contextmanager
def counted(engine: Engine, route: str) -> Iterator[None]:
    """Around a transcription, for the server's figures. It is in no trace, since it has no first word."""
    turn = Turn(interrupted=True)
    try:
        yield
        turn.interrupted = False
    except Refused as error:
        turn.error = str(error)
        if error.status >= 500:
            logger.warning("A transcription failed: %s", error)
        raise
    finally:
        engine.watch.note(turn, route)


@contextmanager
def blaming_the_transcriber() -> Iterator[None]:
    try:
        yield
    except FirstwordError as error:
        raise Refused("transcriber_failed", str(error), status=502) from None


class _Transcription:
    def __init__(self, engine: Engine, upload: requests.Upload, events: Streamed) -> None:
        self._engine, self._upload, self._events = engine, upload, events
        self._captions: list[Caption] = []
        self._seconds = 0.0

    async def run(self) -> None:
        transcriber, upload = self._engine.runtime.transcriber, self._upload
        assert transcriber is not None
        with counted(self._engine, ROUTE), _blaming_the_file(), ExitStack() as files:
            blocks = await to_thread.run_sync(files.enter_context, decoded(upload.file, "the file", requests.LONGEST_S))
            found = segments(blocks, captions=upload.stream or upload.format in requests.TIMED_FORMATS)
            while segment := await to_thread.run_sync(next, found, None):
                with blaming_the_transcriber():
                    text = await words_of(segment, transcriber, self._engine.settings.timeout_s)
                self._seconds = segment.until
                if text:
                    if upload.stream:
                        await self._events.event("transcript.text.delta", delta=f" {text}" if self._captions else text)
                    self._captions.append(Caption(segment.start, segment.end, text))

    @property
    def text(self) -> str:
        return " ".join(caption.text for caption in self._captions)

    def response(self) -> Response:
        usage = {"type": "duration", "seconds": math.ceil(self._seconds)}
        match self._upload.format:
            case "json":
                return JSONResponse({"text": self.text, "usage": usage})
            case "text":
                return PlainTextResponse(f"{self.text}\n")
            case "srt":
                return PlainTextResponse(srt(self._captions))
            case "vtt":
                return PlainTextResponse(vtt(self._captions))
        language = without_region(self._engine.runtime.first.language)
        timed = [{"id": number, **caption._asdict()} for number, caption in enumerate(self._captions)]
        whole = {"task": "transcribe", "language": language, "duration": self._seconds, "text": self.text}
        return JSONResponse({**whole, "segments": timed, "usage": usage})


class _Transcribing:
    """An ASGI endpoint, so that a client who leaves cancels its work."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, events = Request(scope, receive, send), Streamed(send)
        engine: Engine = request.app.state.engine
        try:
            requests.check_headers(request)
            with engine.admit(ROUTE):  # before the body, so that the places also bound what is being uploaded
                async with requests.uploaded(request, engine.runtime.first) as upload:
                    transcription = _Transcription(engine, upload, events)
                    if not await until_disconnect(request, transcription.run):
                        return
            if upload.stream:
                await events.event("transcript.text.done", text=transcription.text)
                await events.end()
            else:
                await transcription.response()(scope, receive, send)
        except Refused as error:
            await (events.break_off(error) if events.begun else error.response()(scope, receive, send))
        except ClientDisconnect:
            pass


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except Refused:
        raise
    except TooLong as error:
        raise Refused("audio_too_long", str(error), "file", status=413) from None
    except FirstwordError as error:
        raise Refused("invalid_audio", str(error), "file") from None


def srt(captions: list[Caption]) -> str:
    """SubRip has no escapes, so what a player would take for markup is replaced by its likeness."""
    plain = str.maketrans("<>{}", "‹›()")
    cues = (f"{_span(caption, ',')}\n{caption.text.translate(plain)}" for caption in captions)
    return "".join(f"{number}\n{cue}\n\n" for number, cue in enumerate(cues, 1))


def vtt(captions: list[Caption]) -> str:
    cues = (f"{_span(caption, '.')}\n{html.escape(caption.text, quote=False)}\n\n" for caption in captions)
    return "WEBVTT\n\n" + "".join(cues)


def _span(caption: Caption, point: str) -> str:
    times = (round(1000 * seconds) for seconds in (caption.start, caption.end))
    return " --> ".join(
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{point}{ms % 1000:03}" for ms in times
    )


routes = [Route("/v1/audio/transcriptions", _Transcribing(), methods=["POST"])]
