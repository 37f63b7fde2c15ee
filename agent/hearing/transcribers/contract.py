"""What a transcriber promises.

One that holds a resource is also an async context manager. It is entered once, in a task of its own,
and that is where it loads its model or opens its connection.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol, Self, runtime_checkable

from firstword.pipeline.contracts import Samples

SAMPLE_RATE = 16_000
UNKNOWN = 0.5


class Transcript(str):
    """Words, with the chance that the last was heard rightly and closed a sentence. Even, if nothing is known."""

    sounds_ended: float

    def __new__(cls, text: str, sounds_ended: float = UNKNOWN) -> Self:
        transcript = super().__new__(cls, " ".join(text.split()))
        transcript.sounds_ended = sounds_ended
        return transcript


class Transcriber(Protocol):
    """Turns speech into text. An `async def transcribe(samples)` is one."""

    async def __call__(self, samples: Samples, /) -> str:
        """The words of an utterance so far, or "" if it has none. `samples` is 16 kHz, and must not be changed.

        This is called at each short pause, and on half-second snippets of speech over a reply. It may be cancelled
        at any moment, and called again with a longer version of the same utterance. Calls may overlap.
        A fault is a `FirstwordError`, and does not spoil the next call.
        """


@runtime_checkable
class StreamingTranscriber(Transcriber, Protocol):
    """A transcriber that works while the user speaks, so that little is left to do at the pause.

    The call still gets the whole utterance. If that starts with the same samples as were fed, only the rest is new;
    if it stops short of them, the answer may cover them all. Any other audio is transcribed by itself.
    """

    def begin(self) -> None:
        """Start a new utterance, and forget the one before."""

    def feed(self, samples: Samples, /) -> None:
        """Take the utterance's next audio. This neither waits nor raises: a fault is left for the call to report."""


class Transcription(Protocol):
    """One utterance being transcribed. Each call gets all of it so far, which begins with what earlier calls got.

    Either call may be cancelled at any moment, and a `final` may begin while a `draft` is running.
    """

    async def draft(self, samples: Samples, /) -> str | None:
        """The words so far, while the user is speaking. They may yet change. None if it gave way to other work."""

    async def final(self, samples: Samples, /) -> str:
        """The words at a pause, as soon as can be. If the user goes on, more calls of both kinds follow."""


@runtime_checkable
class IncrementalTranscriber(Transcriber, Protocol):
    """A transcriber that gives drafts during speech, and builds on them so that little is left to do at the pause."""

    def start_transcription(self) -> Transcription:
        """Begin an utterance. Any number may be under way at once, and one that is dropped needs no closing."""


@runtime_checkable
class Forks(Protocol):
    """A streaming transcriber that can follow several speakers at once, as a server needs."""

    def fork(self) -> StreamingTranscriber:
        """This entered transcriber, with an utterance of its own. It need not be entered."""


@contextmanager
def own_stream(shared: Transcriber) -> Iterator[Transcriber]:
    """`shared` for one speaker among many. If it cannot keep their streams apart, it gets only whole utterances."""
    if not isinstance(shared, Forks):
        yield (lambda samples: shared(samples)) if isinstance(shared, StreamingTranscriber) else shared
        return
    own = shared.fork()
    try:
        yield own
    finally:
        own.begin()  # lets go of the last utterance
