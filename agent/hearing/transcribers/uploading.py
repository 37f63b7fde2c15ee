"""Transcribers that upload the utterance as a WAV file: any OpenAI-compatible server, and Azure."""

import io
import math
import wave
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Self

import anyio

from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE
from firstword.agent.hearing.transcribers.pieces import pieces
from firstword.agent.llm.remote import REFRESH_S
from firstword.agent.llm.services import Service
from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import workers

if TYPE_CHECKING:
    from firstword.agent.hearing.transcribers.connection import Uploads

SHORTEST_S = 0.1  # OpenAI refuses less, and it holds no word
LONGEST_PIECE_S = 55  # Azure takes 60
PATIENCE_S = 10.0
PATIENCE_A_SECOND = 0.5  # more for each second of audio

_AZURE_PATH = "/speech/recognition/conversation/cognitiveservices/v1"
_AZURE_HEARD_NOTHING = ("NoMatch", "InitialSilenceTimeout", "BabbleTimeout")
_USUAL_LOCALES = "ar-SA de-DE en-US es-ES fr-FR hi-IN it-IT ja-JP ko-KR nl-NL pl-PL pt-BR ru-RU tr-TR zh-CN"


class _Uploader(ABC):
    """Sends no audio before the pause, but uses the time in which the user speaks to connect."""

    _key_header: str | None = None
    _idle_path = "/models"  # where a request costs nothing

    def __init__(self, service: Service, language: str) -> None:
        self._service = service
        self._language = language
        self._entered: Uploads | None = None
        self._busy = 0  # requests under way
        self._warm_until = -math.inf

    async def __aenter__(self) -> Self:
        self._entered = await workers.load(self._make_connection)
        self._tasks = await anyio.create_task_group().__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._connection.close_after(self._tasks)
        finally:
            self._entered = None

    def begin(self) -> None:
        if not self._busy and not self._connection.is_open:
            self._warm_until = -math.inf

    def feed(self, samples: Samples, /) -> None:
        if not self._busy and anyio.current_time() > self._warm_until:
            self._warm_until = anyio.current_time() + REFRESH_S
            self._tasks.start_soon(self._connection.touch, self._idle_path)

    async def __call__(self, samples: Samples, /) -> str:
        parts = [piece for piece in pieces(samples, LONGEST_PIECE_S) if len(piece) >= SHORTEST_S * SAMPLE_RATE]
        return " ".join(filter(None, [await self._transcribe(piece) for piece in parts]))

    async def _transcribe(self, samples: Samples) -> str:
        patience = PATIENCE_S + PATIENCE_A_SECOND * len(samples) / SAMPLE_RATE
        self._busy += 1
        self._warm_until = -math.inf  # a request that is cancelled takes its connection with it
        try:
            with anyio.move_on_after(patience):
                text = await self._upload(_wav(samples))
                self._warm_until = anyio.current_time() + REFRESH_S
                if not isinstance(text, str):
                    raise self._connection.failure("sent no transcript", self._service.if_not_found)
                return text.strip()
        finally:
            self._busy -= 1
        raise self._connection.failure(f"did not answer in {patience:.0f} s", self._service.if_unreachable)

    @abstractmethod
    async def _upload(self, wav: bytes) -> object:
        """Whatever the answer holds where its text should be."""

    @property
    def _connection(self) -> "Uploads":
        if self._entered is None:
            raise RuntimeError("enter this transcriber with `async with` before using it")
        return self._entered

    def _make_connection(self) -> "Uploads":
        from firstword.agent.hearing.transcribers.connection import Uploads

        return Uploads(self._service, self._key_header)


class OpenAITranscriber(_Uploader):
    async def _upload(self, wav: bytes) -> object:
        model, language = self._service.model or "", self._language.partition("-")[0].lower()
        spoken = {"languages": [language]} if model.startswith("gpt-transcribe") else {"language": language}
        answer = await self._connection.upload(
            "/audio/transcriptions",
            "multipart/form-data",
            body={"model": model, **spoken},
            files=[("file", ("speech.wav", wav, "audio/wav"))],
        )
        return answer.get("text")


class AzureTranscriber(_Uploader):
    _key_header = "Ocp-Apim-Subscription-Key"
    _idle_path = "/"

    def __init__(self, service: Service, language: str) -> None:
        if "-" not in language:
            usual = {locale[:2]: locale for locale in _USUAL_LOCALES.split()}
            if language.lower() not in usual:
                raise FirstwordError(f"Azure needs a region with the language {language!r}; write it like sv-SE")
            language = usual[language.lower()]
        super().__init__(service, language)

    async def _upload(self, wav: bytes) -> object:
        content_type = f"audio/wav; codecs=audio/pcm; samplerate={SAMPLE_RATE}"
        answer = await self._connection.upload(f"{_AZURE_PATH}?language={self._language}", content_type, content=wav)
        status = answer.get("RecognitionStatus")
        if status in _AZURE_HEARD_NOTHING:
            return ""
        if status != "Success":
            raise self._connection.failure(f"failed to transcribe ({status})", "try again")
        return answer.get("DisplayText")


def _wav(samples: Samples) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        writer.writeframes(to_pcm(samples))
    return file.getvalue()
