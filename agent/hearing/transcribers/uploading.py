"""Transcribers that upload the utterance as a WAV file: any OpenAI-compatible server, and Azure."""

import io
import wave
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import anyio

from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE
from firstword.agent.hearing.transcribers.pieces import pieces
from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net import Service
from firstword.pipeline.net.background import background_tasks, http_client
from firstword.pipeline.net.retries import resending_if_stale

if TYPE_CHECKING:
    from firstword.pipeline.net.http import HttpClient

SHORTEST_S = 0.1  # OpenAI refuses less, and it holds no word
LONGEST_PIECE_S = 55  # Azure takes 60
PATIENCE_S = 10.0
PATIENCE_A_SECOND = 0.5  # more for each second of audio

_AZURE_PATH = "/speech/recognition/conversation/cognitiveservices/v1"
_AZURE_HEARD_NOTHING = ("NoMatch", "InitialSilenceTimeout", "BabbleTimeout")
_USUAL_LOCALES = "ar-SA de-DE en-US es-ES fr-FR hi-IN it-IT ja-JP ko-KR nl-NL pl-PL pt-BR ru-RU tr-TR zh-CN"


class _Uploader(anyio.AsyncContextManagerMixin, ABC):
    """Sends no audio before the pause, but uses the time in which the user speaks to connect."""

    _idle_path = "/models"  # where a request costs nothing

    def __init__(self, service: Service, language: str) -> None:
        self._service = service
        self._language = language
        self._entered: HttpClient | None = None
        self._may_connect = True  # once for each utterance, so that a server that is down is not pestered

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        async with await http_client(self._service, self._headers()) as client, background_tasks() as self._tasks:
            self._entered = client
            try:
                yield self
            finally:
                self._entered = None

    def begin(self) -> None:
        self._may_connect = True

    def feed(self, samples: Samples, /) -> None:
        if self._needs_warming():
            self._tasks.start_soon(self._warm)

    async def __call__(self, samples: Samples, /) -> str:
        parts = [piece for piece in pieces(samples, LONGEST_PIECE_S) if len(piece) >= SHORTEST_S * SAMPLE_RATE]
        return " ".join(filter(None, [await self._transcribe(piece) for piece in parts]))

    async def _transcribe(self, samples: Samples) -> str:
        patience = PATIENCE_S + PATIENCE_A_SECOND * len(samples) / SAMPLE_RATE
        self._may_connect = True  # a request that is cancelled takes its connection with it
        with anyio.move_on_after(patience):
            if not isinstance(text := await self._upload(_wav(samples)), str):
                raise self._service.failure("sent no transcript", self._service.if_not_found)
            return text.strip()
        raise self._service.unreachable(f"did not answer in {patience:.0f} s")

    @abstractmethod
    async def _upload(self, wav: bytes) -> object:
        """Whatever the answer holds where its text should be."""

    def _headers(self) -> dict[str, str]:
        return self._service.bearer

    @property
    def _client(self) -> "HttpClient":
        if self._entered is None:
            raise RuntimeError("enter this transcriber with `async with` before using it")
        return self._entered

    def _needs_warming(self) -> bool:
        client = self._client
        return client.needs_warming or (self._may_connect and not client.is_busy and not client.is_open)

    async def _warm(self) -> None:
        if self._entered and self._needs_warming():  # a burst of frames starts this more than once
            self._may_connect = False
            with suppress(FirstwordError):  # the upload will say what is wrong
                await self._client.touch(self._idle_path)

    async def _post(self, path: str, **request: Any) -> dict[str, Any]:
        answer = await resending_if_stale(partial(self._client.fetch, "POST", path, **request))
        if not isinstance(answer, dict):
            raise self._service.failure("did not answer in JSON", self._service.if_not_found)
        return answer


class OpenAITranscriber(_Uploader):
    async def _upload(self, wav: bytes) -> object:
        model, language = self._service.model, self._language.partition("-")[0].lower()
        form = {"model": model, "languages[]" if model.startswith("gpt-transcribe") else "language": language}
        answer = await self._post("/audio/transcriptions", data=form, files={"file": ("speech.wav", wav, "audio/wav")})
        return answer.get("text")


class AzureTranscriber(_Uploader):
    _idle_path = "/"

    def __init__(self, service: Service, language: str) -> None:
        if "-" not in language:
            usual = {locale[:2]: locale for locale in _USUAL_LOCALES.split()}
            if language.lower() not in usual:
                raise FirstwordError(f"Azure needs a region with the language {language!r}; write it like sv-SE")
            language = usual[language.lower()]
        super().__init__(service, language)

    def _headers(self) -> dict[str, str]:
        return {"Ocp-Apim-Subscription-Key": self._service.key}

    async def _upload(self, wav: bytes) -> object:
        headers = {"Content-Type": f"audio/wav; codecs=audio/pcm; samplerate={SAMPLE_RATE}"}
        answer = await self._post(f"{_AZURE_PATH}?language={self._language}", headers=headers, content=wav)
        status = answer.get("RecognitionStatus")
        if status in _AZURE_HEARD_NOTHING:
            return ""
        if status != "Success":
            raise self._service.failure(f"failed to transcribe ({status})", "try again")
        return answer.get("DisplayText")


def _wav(samples: Samples) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        writer.writeframes(to_pcm(samples))
    return file.getvalue()
