"""The audio of what the user is saying, and its words."""

from collections import deque

import numpy as np

from firstword.agent import user_code
from firstword.agent.hearing.detector import Chunk
from firstword.agent.hearing.transcribers import SAMPLE_RATE, StreamingTranscriber, Transcriber
from firstword.agent.hearing.transcribers.contract import IncrementalTranscriber, Transcript, Transcription
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, contained
from firstword.pipeline.logs import log_fault

BEFORE_CHUNKS = 12  # speech is only recognised a little way into its first word
USUAL_S = 30  # longer speech may take a transcriber longer, in proportion


class SpeechBuffer:
    """Passes the audio on as it comes, if the transcriber can use that."""

    def __init__(self, transcriber: Transcriber, timeout_s: float) -> None:
        self.voiced = False
        """Whether any of it sounded like speech. A press of the button may hold none."""
        self.incremental = isinstance(transcriber, IncrementalTranscriber)
        self._transcriber, self._timeout_s = transcriber, timeout_s
        self._stream = transcriber if isinstance(transcriber, StreamingTranscriber) else None
        self._transcription: Transcription | None = None
        self._before: deque[Samples] = deque(maxlen=BEFORE_CHUNKS)
        self._audio: Samples | None = None
        self._length = self._read = 0

    @property
    def seconds(self) -> float:
        return self._length / SAMPLE_RATE

    @property
    def unread_s(self) -> float:
        """The audio that no draft or transcription has covered."""
        return (self._length - self._read) / SAMPLE_RATE

    @property
    def samples(self) -> Samples:
        """A view, which later audio does not change."""
        return np.zeros(0, np.float32) if self._audio is None else self._audio[: self._length]

    def add(self, chunk: Chunk) -> None:
        if chunk.change == "pause" or (chunk.by_button and chunk.change == "start"):
            self._before.clear()  # it belongs to an earlier utterance, or to before the press
        self._before.append(chunk.samples)
        self.voiced = chunk.voiced or (self.voiced and self._audio is not None)
        self._keep(chunk.samples)

    def begin(self) -> None:
        self._audio, self._length, self._transcription = np.empty(4 * SAMPLE_RATE, np.float32), 0, None
        self._read = 0
        self._tell_stream("begin")
        for samples in self._before:
            self._keep(samples)

    def forget(self) -> None:
        self._audio, self._length, self._transcription = None, 0, None

    async def draft(self) -> str | None:
        """The words so far, or None if there was no time for them. A fault is left for `words` to report."""
        samples = self.samples
        try:
            text = await user_code.limited("the transcriber", self._timeout_s, lambda: self._own().draft(samples))
        except FirstwordError:
            return None
        if not isinstance(text, str):
            return None
        self._read = max(self._read, len(samples))
        return text

    async def words(self) -> Transcript:
        if not self.voiced:
            return Transcript("")
        samples = self.samples
        text = await transcript(self._own().final if self.incremental else self._transcriber, samples, self._timeout_s)
        self._read = len(samples)
        return text

    def _own(self) -> Transcription:
        assert isinstance(self._transcriber, IncrementalTranscriber)
        self._transcription = self._transcription or self._transcriber.start_transcription()
        return self._transcription

    def _keep(self, samples: Samples) -> None:
        if self._audio is not None:
            if (end := self._length + len(samples)) > len(self._audio):
                self._audio = np.resize(self._audio, 2 * end)
            self._audio[self._length : end], self._length = samples, end
            self._tell_stream("feed", samples)

    def _tell_stream(self, method: str, *arguments: Samples) -> None:
        try:
            with contained():
                if self._stream:
                    getattr(self._stream, method)(*arguments)
        except Exception as error:  # it still gets each whole utterance
            log_fault(f"The transcriber's {method}", error, even_ours=True)
            self._stream = None


async def transcript(transcriber: Transcriber, samples: Samples, timeout_s: float) -> Transcript:
    """The words. A call that fails is made once more, and then its fault is raised as a `FirstwordError`."""

    async def once() -> Transcript:
        seconds = round(timeout_s * max(1, len(samples) / SAMPLE_RATE / USUAL_S), 1)
        text = await user_code.limited("the transcriber", seconds, lambda: transcriber(samples))
        if not isinstance(text, str):
            raise FirstwordError(f"the transcriber returned {type(text).__name__}; return text")
        return text if isinstance(text, Transcript) else Transcript(text)

    try:
        return await once()
    except user_code.TooSlow:
        raise
    except FirstwordError:
        return await once()
