"""What the three kinds of backend promise, and the values that pass between them.

A backend that holds a resource is also an async context manager. The agent enters it once,
before the first turn, and that is where it loads its model or opens its connection.
Times are seconds on `anyio.current_time()`.
"""

from collections.abc import AsyncIterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, runtime_checkable

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Samples: TypeAlias = NDArray[np.float32]
    """Mono audio between -1 and 1."""
else:
    Samples = Any  # naming the type need not load numpy

Message: TypeAlias = dict[str, Any]
"""A chat message in OpenAI's shape: `{"role": "user", "content": "Hi!"}`."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool. `arguments` is JSON text, as the model wrote it."""

    id: str
    name: str
    arguments: str
    extra_content: dict[str, Any] | None = field(default=None, hash=False)
    """What the server wants back with the call in later requests, such as Gemini's thought signature."""


class LanguageModel(Protocol):
    """Answers a conversation with a stream of text and tool calls. An async generator function is one."""

    def __call__(self, messages: list[Message], /) -> AsyncIterable[str | ToolCall]: ...


@runtime_checkable
class Prepares(Protocol):
    """A language model that can use the time between turns."""

    async def prepare(self, messages: list[Message], /) -> None:
        """Get ready for a request that begins with `messages`. The next turn cancels this."""


@runtime_checkable
class StatesContext(Protocol):
    """A language model that knows how much it can read."""

    @property
    def context_tokens(self) -> int | None:
        """The room for a request's messages and tools, or None while that is unknown. Read once it is entered."""


@runtime_checkable
class JudgesEndings(Protocol):
    """A language model that can tell, in a few milliseconds, whether the user has finished."""

    async def chance_of_ending(self, messages: list[Message], /) -> float:
        """The probability that the last message stops where it does, but for any final punctuation that it lacks."""


@runtime_checkable
class Warms(Protocol):
    """A voice that gains from a rehearsal."""

    async def warm(self) -> None:
        """Called before the first turn, once every backend has loaded and the cores are free."""


@runtime_checkable
class ChangesSpeed(Protocol):
    """A voice whose speaking rate can differ from one reply to the next."""

    def at_speed(self, speed: float, /) -> "Voice":
        """This entered voice at another rate, sharing its model or its connections. It need not be entered."""


Boundary: TypeAlias = Literal["word", "clause", "sentence"]


@dataclass(frozen=True, slots=True)
class Word:
    """One spoken word, and the part of the written reply that it stands for.

    The words of one written form share its offsets: "$3" gives "three" and "dollars".
    """

    text: str
    """Has no spaces. Ends in the mark that shapes its tune, if any: "dollars,"."""
    start: int
    end: int
    boundary: Boundary = "word"
    """The break that follows it."""


@dataclass(frozen=True, slots=True)
class Phrase:
    """Words to append to what the voice is saying."""

    words: tuple[Word, ...]
    final: bool = True
    """False while the sentence is open: the next phrase carries it on."""
    ahead: str = ""
    """What seems to come next in an open sentence. It may be unfinished or wrong, and is never played."""
    hurry: bool = field(default=False, compare=False)
    """The listener is waiting for a first word, so the voice may start before it has considered every word."""

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


@dataclass(frozen=True, slots=True)
class WordTime:
    """When a word sounds, in seconds of the reply's audio."""

    word: Word
    start: float
    end: float


class Speech(Protocol):
    """Where a voice puts one reply."""

    @property
    def duration(self) -> float:
        """Seconds of audio handed over so far."""

    @property
    def deadline(self) -> float:
        """When the listener runs out of audio. Infinite if nothing plays until the phrase is whole."""

    async def play(self, samples: Samples) -> None:
        """Hand over the next audio. Waits while the listener has plenty."""

    def place(self, words: Sequence[WordTime]) -> None:
        """Say when words sound, in order, before or after their audio. A word never placed counts as unheard."""


Accepts: TypeAlias = Literal["open_sentences", "phrases", "sentences"]


class Voice(Protocol):
    """Turns phrases into audio. Its attributes are read once it has been entered."""

    @property
    def sample_rate(self) -> int: ...

    @property
    def language(self) -> str:
        """A code such as "en" or "de-AT", which chooses the spoken forms."""

    @property
    def accepts(self) -> Accepts:
        """The smallest unit that it can say naturally."""

    @property
    def longest_phrase(self) -> int:
        """The most characters that it takes as one sentence. Longer ones are split between words."""

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        """Say one reply. Ask for each phrase as late as possible: it is cut when it is asked for.

        If this raises, the sentence is left out and it is called again for the rest.
        A server calls it for several listeners at once.
        """


@dataclass(frozen=True, slots=True)
class Onset:
    """How a reply's first audible 5 ms reached the listener."""

    queued_at: float
    """When the unbroken stretch of audio that holds it was handed to the sink."""
    silence: float
    """Seconds of that stretch that come before it."""
    heard_at: float
    network: float | None = None
    """How many of the seconds until then were spent on a network, if the listener has said."""


@dataclass(frozen=True, slots=True)
class Position:
    """What the listener has had of the current reply, in seconds."""

    played: float = 0.0
    queued: float = 0.0
    """How long the sink can go on without more audio."""
    stalled: float = 0.0
    onset: Onset | None = None
    estimated: bool = False
    """True if a later position may correct this one, as with a listener across a network."""


class Sink(Protocol):
    """Plays one reply at a time, and is the only authority on what was heard."""

    def begin(self, sample_rate: int) -> None:
        """Start a new reply. Nothing of an earlier one plays after this."""

    async def write(self, samples: Samples) -> None:
        """Queue audio. Waits while plenty is queued."""

    async def drain(self) -> None:
        """End the reply, and return once its last sample has been played."""

    def pause(self) -> None:
        """Fade out and keep the rest. Before the first sound, this holds the reply back."""

    def resume(self) -> None: ...

    async def clear(self) -> None:
        """Fade out, drop the rest of the reply, and return once it is silent."""

    def position(self) -> Position: ...
