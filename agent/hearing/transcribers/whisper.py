"""The embedded transcriber."""

from functools import partial
from typing import TYPE_CHECKING, Self

import anyio

from firstword.pipeline.contracts import Samples
from firstword.pipeline.inference import workers

if TYPE_CHECKING:
    from firstword.agent.hearing.transcribers.whisper_reader import Reader

DEFAULT_REPO = "openai/whisper-base"


class Whisper:
    """A Whisper model from the Hugging Face hub or a folder, run on ONNX Runtime.

    It listens to a window fitted to the utterance. With `full_window` it listens to 30 s, as it was trained to.
    """

    def __init__(self, source: str = DEFAULT_REPO, *, language: str = "en", full_window: bool = False) -> None:
        self._source = source
        self._language = language.partition("-")[0].lower()
        self._full_window = full_window
        self._reader: Reader | None = None

    async def __aenter__(self) -> Self:
        self._reader = await workers.load(self._load)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._reader = None

    async def __call__(self, samples: Samples, /) -> str:
        if self._reader is None:
            raise RuntimeError("enter this transcriber with `async with` before using it")
        steps = self._reader.read(samples)
        asked = anyio.current_time()
        # Someone is already waiting, so the deadline is now. Only a voice that has run dry goes first.
        while (text := await workers.run_step(partial(next, steps), asked)) is None:
            pass
        return text

    def _load(self) -> "Reader":
        from firstword.agent.hearing.transcribers.whisper_files import converted
        from firstword.agent.hearing.transcribers.whisper_reader import Reader

        return Reader(converted(self._source), self._language, full_window=self._full_window)
