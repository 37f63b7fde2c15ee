"""Records what a system hands to its voice in one turn, and when the voice is at work."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

texts: list[str] = []
_ended_at: list[float] = []  # one for each call; infinite while it runs


def clear() -> None:
    global _ended_at
    texts.clear()
    _ended_at = []


@contextmanager
def working() -> Iterator[None]:
    calls = _ended_at  # a call that outlives its turn must not touch the next one's
    index = len(calls)
    calls.append(math.inf)
    try:
        yield
    finally:
        calls[index] = time.monotonic()


def idle_for(seconds: float) -> bool:
    return time.monotonic() - max(_ended_at, default=math.inf) > seconds


def holds(reply: str) -> bool:
    """Whether the voice was given every word of `reply`, once and in order."""
    return re.sub(r"\W", "", "".join(texts)) == re.sub(r"\W", "", reply)


def watch_piper_tts() -> None:
    """Log every call to piper-tts, which all the peers speak through."""
    from piper import PiperVoice

    synthesize = PiperVoice.synthesize

    def logged(voice: PiperVoice, text: str, *args: Any, **kwargs: Any) -> Iterator[Any]:
        with working():
            texts.append(text)
            yield from synthesize(voice, text, *args, **kwargs)

    PiperVoice.synthesize = logged
