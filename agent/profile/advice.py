"""Says what to fix first, from the waits that were measured and the settings that they were measured under."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from firstword.agent.profile.summary import Summary
from firstword.pipeline.trace.names import VOICE_WAITS

NOTABLE_GROWTH = 0.1  # of the median TTFAW
NOTABLE_SHARE = 0.2


@dataclass
class Advice:
    about: Literal["p50", "slowest", "next", "stalls"]
    wait: str | None
    setting: str | None
    text: str


class Fix(NamedTuple):
    setting: str | None
    text: str


# For each wait, what helps in any pipeline, then the setting that does it in ours.
FIXES = {
    "load": ("Load the models before the first turn", "warm", "warm = true"),
    "connect": ("Open the connection before the first turn", "warm", "warm = true"),
    "llm_first_token": ("Use a smaller or nearer LLM, or a shorter system prompt", "llm", "--llm, --model, --system"),
    "chunk": ("Hand the voice the first words, without waiting for the rest", "chunking", "--chunking early"),
    "voice": ("Use a faster voice", "voice", "--voice"),
    "leading_silence": ("Use a voice that starts with less silence", "voice", "--voice"),
    "playback": ("Use a smaller output buffer or another device", "buffer_ms", "buffer_ms, --speaker"),
    "unstreamed": ("Play audio from its first chunk", "stream_audio", "stream_audio = true"),
}
WITHOUT_A_SETTING = {
    "other": "No stage explains that time: look for a busy CPU, or mark more stages.",
    "fallback": "That time went to a backend that failed: mend it, or lower voice_deadline_ms or llm_deadline_ms.",
    "queue": "The voice was waiting for a core: run fewer sessions at once, or add cores.",
    "network": "That is the way to the service and back: use a nearer region, or a local backend.",
    "input": "That is the wait for the text itself: send it sooner.",
}


def advise(summary: Summary) -> list[Advice]:
    timings = summary.main
    if not timings.names:
        return []
    usual = timings.median_waits()
    first = _largest(usual)
    fix = _fix(first, summary)
    advice = [Advice("p50", first, fix.setting, f"At p50, {_share(first, usual)}. {fix.text}")]
    if len(timings) > 1:
        advice.append(_on_slowest(summary, usual, first))
    for name in sorted(usual, key=usual.__getitem__, reverse=True):
        if usual[name] > NOTABLE_SHARE * sum(usual.values()) and (other := _fix(name, summary)) != fix:
            advice.append(Advice("next", name, other.setting, f"Next is {name}: {usual[name]:,.0f} ms. {other.text}"))
            break
    if timings.stalls.any():
        advice.append(_on_stalls(summary))
    return advice


def _on_slowest(summary: Summary, usual: dict[str, float], already_named: str) -> Advice:
    slow = summary.main.slowest_waits()
    largest = _largest(slow)
    fix = _fix(largest, summary)
    text = f"In the slowest turns, {_share(largest, slow)}."
    if largest != already_named:
        text += f" {fix.text}"
    growth = {name: slow[name] - usual[name] for name in slow}
    grown = _largest(growth)
    if grown != largest and growth[grown] > NOTABLE_GROWTH * sum(usual.values()):
        text += f" What sets them apart is {grown}, {growth[grown]:,.0f} ms longer than at p50. "
        text += _fix(grown, summary).text
    return Advice("slowest", largest, fix.setting, text)


def _on_stalls(summary: Summary) -> Advice:
    stalls = summary.main.stalls
    text = f"{np.count_nonzero(stalls):,} of {len(stalls):,} turns stalled, the worst for {stalls.max():,.0f} ms. "
    if summary.settings.get("chunking") == "early":
        return Advice("stalls", None, "chunking", text + "To start later but with more in hand: --chunking sentence.")
    setting = "voice" if "chunking" in summary.settings else None
    return Advice("stalls", None, setting, text + "The voice or the LLM falls behind speech: use a faster one.")


def _fix(wait: str, summary: Summary) -> Fix:
    settings, gap_ms = summary.settings, summary.main.token_gap_ms
    chunking = settings.get("chunking")  # a pipeline that is not ours records none
    if wait == "chunk" and chunking == "early":
        pace = f"; tokens come {gap_ms:,.0f} ms apart" if gap_ms else ""
        return Fix(
            "llm",
            f"The voice is waiting for enough words{pace}. Use an LLM that writes faster (--llm), "
            "or a voice that can start on an open sentence, as Piper does (--voice).",
        )
    kind = wait
    if wait in VOICE_WAITS:
        if settings.get("stream_audio") is False:
            kind = "unstreamed"
        elif chunking == "early":
            kind = "voice"
        elif chunking:
            kind = "chunk"
        else:
            return Fix(None, "Give the voice less text at first, play its first chunk at once, or use a faster voice.")
    if kind not in FIXES:
        return Fix(None, WITHOUT_A_SETTING.get(kind, "No setting governs it: speed up the code that marks that stage."))
    remedy, setting, how = FIXES[kind]
    return Fix(setting, f"{remedy}: {how}.") if chunking else Fix(None, f"{remedy}.")


def _largest(waits: dict[str, float]) -> str:
    return max(waits, key=waits.__getitem__)


def _share(name: str, waits: dict[str, float]) -> str:
    return f"the longest wait is {name}: {waits[name]:,.0f} of {sum(waits.values()):,.0f} ms"
