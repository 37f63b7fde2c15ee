"""The embedded transcriber."""

from typing import TYPE_CHECKING, Self

import anyio
from anyio import to_thread

from firstword.pipeline.contracts import Samples
from firstword.pipeline.inference import workers

if TYPE_CHECKING:
    from firstword.agent.hearing.transcribers.whisper_model import WhisperModel

DEFAULT_REPO = "openai/whisper-base"
LONGEST_CLAIM_S = 0.2  # then a voice that is waiting for the cores gets a step
# A voice with less than this queued goes first: at the start, and in a long transcription, which must stall nobody.
FIRST_SLACK_S, LATER_SLACK_S = 0.25, 1.0


class Whisper:
    """A Whisper model from the Hugging Face hub or a folder, run on ONNX Runtime.

    It listens to a window fitted to the utterance. With `full_window` it listens to 30 s, as it was trained to.
    """

    def __init__(self, source: str = DEFAULT_REPO, *, language: str = "en", full_window: bool = False) -> None:
        self._source = source
        self._language = language.partition("-")[0].lower()
        self._full_window = full_window
        self._model: WhisperModel | None = None

    @property
    def is_cached(self) -> bool:
        from firstword.agent.hearing.transcribers.whisper_files import cache_entry

        return cache_entry(self._source).is_dir()

    async def __aenter__(self) -> Self:
        self._model = await workers.load(self._load)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._model = None

    async def __call__(self, samples: Samples, /) -> str:
        if self._model is None:
            raise RuntimeError("enter this transcriber with `async with` before using it")
        steps, slack_s = self._model.transcribe(samples), FIRST_SLACK_S
        while True:
            # One claim for many steps, so that the LLM cannot slip in between them. The user is already waiting.
            async with workers.cores().claim(anyio.current_time() + slack_s):
                until = anyio.current_time() + LONGEST_CLAIM_S
                while anyio.current_time() < until:
                    if (text := await to_thread.run_sync(steps.__next__)) is not None:
                        return text
            slack_s = LATER_SLACK_S

    def _load(self) -> "WhisperModel":
        from firstword.agent.hearing.transcribers.whisper_files import converted
        from firstword.agent.hearing.transcribers.whisper_model import WhisperModel

        return WhisperModel(converted(self._source), self._language, full_window=self._full_window)
