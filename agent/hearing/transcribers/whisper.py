"""The embedded transcriber."""

from functools import partial
from typing import TYPE_CHECKING, Self

import anyio
from anyio import to_thread

from firstword.agent.hearing.transcribers.contract import Transcript
from firstword.pipeline.contracts import Samples
from firstword.pipeline.inference import workers

if TYPE_CHECKING:
    from firstword.agent.hearing.transcribers.whisper_model import WhisperModel
    from firstword.agent.hearing.transcribers.whisper_utterance import Steps, WhisperUtterance

DEFAULT_REPO = "openai/whisper-base"
LONGEST_CLAIM_S = 0.2  # then a voice that is waiting for the cores gets a step
# A voice with less than this queued goes first: at the start, and in a long transcription, which must stall nobody.
FIRST_SLACK_S, LATER_SLACK_S = 0.25, 1.0
DRAFT_WAIT_S = 0.25  # for the cores, at any one step


class Whisper:
    """A Whisper model from the Hugging Face hub or a folder, run on ONNX Runtime.

    It listens to a window fitted to the utterance. With `full_window` it listens to 30 s, as it was trained to,
    which is too slow for drafts.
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
        return await self.start_transcription().final(samples)

    async def in_background(self, samples: Samples, /) -> str:
        """The words, worked out while no voice, LLM or live speaker needs the cores."""
        return await self.start_transcription().in_background(samples)

    def start_transcription(self) -> "WhisperTranscription":
        if self._model is None:
            raise RuntimeError("enter this transcriber with `async with` before using it")
        from firstword.agent.hearing.transcribers.whisper_utterance import WhisperUtterance

        utterance = WhisperUtterance(self._model, full_window=self._full_window)
        return WhisperTranscription(utterance, drafts=not self._full_window)

    def _load(self) -> "WhisperModel":
        from firstword.agent.hearing.transcribers.whisper_files import converted
        from firstword.agent.hearing.transcribers.whisper_model import WhisperModel

        return WhisperModel(converted(self._source), self._language)


class WhisperTranscription:
    """Gives one utterance's steps their turns on the cores."""

    def __init__(self, utterance: "WhisperUtterance", *, drafts: bool) -> None:
        self._utterance, self._drafts = utterance, drafts
        self._newest: Steps | None = None

    async def draft(self, samples: Samples, /) -> Transcript | None:
        steps = self._newest = self._utterance.draft(samples)

        def step() -> Transcript | None:
            return _step(steps) if self._newest is steps else None

        while self._drafts and self._newest is steps:
            with anyio.move_on_after(DRAFT_WAIT_S) as waiting:
                if (text := await workers.run_idle_step(step)) is not None:
                    return text
            if waiting.cancelled_caught:
                break
        return None

    async def final(self, samples: Samples, /) -> Transcript:
        self._newest = self._utterance.final(samples)
        step, slack_s = partial(_step, self._newest), FIRST_SLACK_S
        while True:
            # One claim for many steps, so that the LLM cannot slip in between them. The user is already waiting.
            # Among several replies it holds one core, and leaves them the others.
            async with workers.cores().claim(anyio.current_time() + slack_s, shared=workers.cores().crowding_s > 0):
                until = anyio.current_time() + LONGEST_CLAIM_S
                while anyio.current_time() < until:
                    if (text := await to_thread.run_sync(step)) is not None:
                        return text
            slack_s = LATER_SLACK_S

    async def in_background(self, samples: Samples, /) -> Transcript:
        step, text = partial(_step, self._utterance.final(samples)), None
        while text is None:
            with anyio.move_on_after(DRAFT_WAIT_S) as waiting:
                text = await workers.run_idle_step(step)
            if waiting.cancelled_caught:  # on a server that is never idle, it still gets a step now and then
                text = await workers.run_step(step, anyio.current_time() + LATER_SLACK_S)
        return text


def _step(steps: "Steps") -> Transcript | None:
    try:
        next(steps)
    except StopIteration as end:
        text: Transcript = end.value
        return text
    return None
