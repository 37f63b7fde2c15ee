"""The audio of what the user is saying."""

from collections import deque

import anyio
import numpy as np

from firstword.agent.hearing.detector import CHUNK, Chunk
from firstword.agent.hearing.transcribers import SAMPLE_RATE, StreamingTranscriber, Transcriber
from firstword.agent.hearing.transcribers.contract import Transcript
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, describe

BEFORE_CHUNKS = 12  # speech is only recognised a little way into its first word


class Utterance:
    """Passes the audio on as it comes, if the transcriber can use that."""

    def __init__(self, transcriber: Transcriber) -> None:
        self.voiced = False
        """Whether any of it sounded like speech. A press of the button may hold none."""
        self._stream = transcriber if isinstance(transcriber, StreamingTranscriber) else None
        self._before: deque[Samples] = deque(maxlen=BEFORE_CHUNKS)
        self._chunks: list[Samples] | None = None

    @property
    def seconds(self) -> float:
        return len(self._chunks or ()) * CHUNK / SAMPLE_RATE

    @property
    def samples(self) -> Samples:
        return np.concatenate(self._chunks or [np.zeros(0, np.float32)])

    def add(self, chunk: Chunk) -> None:
        if chunk.change == "pause" or (chunk.by_button and chunk.change == "start"):
            self._before.clear()  # it belongs to an earlier utterance, or to before the press
        self._before.append(chunk.samples)
        self.voiced = chunk.voiced or (self.voiced and self._chunks is not None)
        self._keep(chunk.samples)

    def begin(self) -> None:
        self._chunks = []
        if self._stream:
            self._stream.begin()
        for samples in self._before:
            self._keep(samples)

    def forget(self) -> None:
        self._chunks = None

    def _keep(self, samples: Samples) -> None:
        if self._chunks is not None:
            self._chunks.append(samples)
            if self._stream:
                self._stream.feed(samples)


async def transcript(transcriber: Transcriber, samples: Samples, timeout_s: float) -> tuple[Transcript, str | None]:
    """The words, or else what went wrong."""
    with anyio.move_on_after(timeout_s):
        try:
            text = await transcriber(samples)
            return text if isinstance(text, Transcript) else Transcript(text), None
        except FirstwordError as error:
            return Transcript(""), describe(error)
        except Exception as error:  # a plug-in may raise anything
            return Transcript(""), f"the transcriber failed: {describe(error)}"
    return Transcript(""), f"the transcriber gave nothing for {timeout_s:g} s; check it, or raise timeout_s"
