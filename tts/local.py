"""What the voices that run on this machine share."""

import copy
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable
from pathlib import Path
from typing import ClassVar, Self

from firstword.pipeline.contracts import Accepts, Phrase, Speech
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import workers
from firstword.pipeline.logs import get_logger
from firstword.tts.diacritics import Restorer
from firstword.tts.timing import checked_speed

LARGEST_TEXT = 2**22  # bytes; a table of symbols or speakers takes a hundredth of this

logger = get_logger(__name__)


class LocalVoice(ABC):
    accepts: Accepts = "phrases"
    longest_phrase = 300
    speeds: ClassVar[tuple[float, float]] = (0.25, 4.0)  # a model's memory grows as it slows down
    _restorer: Restorer | None = None

    def __init__(self, name: str, speed: float) -> None:
        self.name = name
        self._told_too_slow: list[bool] = []  # shared with its copies at other speeds
        self._set_speed(speed)

    def at_speed(self, speed: float, /) -> Self:
        other = copy.copy(self)
        other._set_speed(speed)
        return other

    async def speak(self, phrases: AsyncIterable[Phrase], speech: Speech, /) -> None:
        with workers.cores().listener():
            await self._speak(phrases, speech)

    @abstractmethod
    async def _speak(self, phrases: AsyncIterable[Phrase], speech: Speech) -> None: ...

    def _say_too_slow(self) -> None:
        if not self._told_too_slow:
            self._told_too_slow.append(True)
            logger.warning(
                "The voice %s cannot keep ahead on this computer, so replies start later and pause between clauses; "
                "close other programs, or choose a faster --voice",
                self.name,
            )

    def _set_speed(self, speed: float) -> None:
        self._speed = checked_speed(speed, self.speeds, f"the voice {self.name}")

    async def _restored(self, text: str, speech: Speech) -> list[str]:
        """The words, with their diacritics if they are Arabic."""
        words = text.split(" ")
        return await self._restorer.restore(words, speech.deadline) if self._restorer else words


def text_of(path: Path) -> str:
    """One of the small files that describe a voice."""
    try:
        if not path.is_file():
            raise FirstwordError(f"there is no file {path}; check the path")
        if path.stat().st_size > LARGEST_TEXT:
            raise FirstwordError(f"{path} is far too large to describe a voice; name the text file, not the model")
        encoded = path.read_bytes()
        return encoded.decode("utf-16" if encoded[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise FirstwordError(f"cannot read {path} ({describe(error)[:100]}); give a text file in UTF-8") from error
