"""The waits that firstword itself measures. Plug-ins and other pipelines may add their own."""

from collections.abc import Iterable

VOICE_WAITS = ("diacritics", "phonemize", "acoustic", "vocoder", "tts")
OCCASIONAL_WAITS = (
    *("load", "connect", "network", "context", "reasoning", "tool"),
    *("diacritics", "cache", "fallback", "queue"),
)
KNOWN_WAITS = (
    *("load", "endpoint", "transcribe", "input", "context", "connect", "llm_first_token", "reasoning", "tool", "chunk"),
    *("fallback", "queue", "cache", *VOICE_WAITS),
    *("network", "leading_silence", "playback", "other"),
)


def unmeasured(name: str, measured: Iterable[str]) -> str:
    """What to say of a budget that names nothing measured."""
    from difflib import get_close_matches

    names = ["ttfaw", "stall", *measured]
    close = get_close_matches(name.lower(), names, 1)
    fix = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"
    return f"the budget {name!r} names no wait that was measured; {fix}"
