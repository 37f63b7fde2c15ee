"""Drives one system through the replies, and times it from outside. compare.py starts it through a runner.

Time to first audible word (TTFAW) runs from submitting the prompt to the first 5 ms above -40 dBFS on a
simulated speaker with no device delay. A stall is time after that with nothing to play. One turn warms up.

A runner imports this before any framework, so that the loopback guard is in force from the start.
"""

import loopback  # isort: skip

import argparse
import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import paced_llm
import voice_log
from speaker import Speaker

SETTLE_S = 0.3  # for the last audio to pass from the voice to the speaker
GIVE_UP_S = 2.0  # a voice that is idle for this long is not getting the rest
REST_S = 0.2
TURN_LIMIT_S = 30


@dataclass(frozen=True)
class Setup:
    mode: str
    llm_url: str
    voice: Path
    speaker: Speaker


@dataclass(frozen=True)
class Controls:
    """What the harness needs of a running system."""

    submit: Callable[[str], Awaitable[object]]
    interrupt: Callable[[], Awaitable[object]]
    own_ttfaw_ms: Callable[[], float | None] = lambda: None
    """What the system says of the turn just ended. It is checked against the harness, and never ranked."""


OpenSystem = Callable[[Setup], AbstractAsyncContextManager[Controls]]


async def timed_turn(system: Controls, speaker: Speaker, row: dict[str, str]) -> dict[str, Any]:
    """The turn is cut short once the whole reply is synthesised: the voice cannot starve the speaker after that."""

    def over() -> bool:
        return bool(speaker.segments) and voice_log.idle_for(SETTLE_S if voice_log.holds(row["reply"]) else GIVE_UP_S)

    speaker.reset()
    voice_log.clear()
    submitted = time.monotonic()
    await system.submit(row["prompt"])
    while not over():
        if time.monotonic() > submitted + TURN_LIMIT_S:
            raise TimeoutError(f"the reply to {row['prompt']!r} was not spoken within {TURN_LIMIT_S} s")
        await asyncio.sleep(0.05)
    turn = {
        "prompt": row["prompt"],
        "ttfaw_ms": _ms(speaker.first_audible() - submitted),
        "first_audio_ms": _ms(speaker.segments[0][0] - submitted),
        "stall_ms": _ms(speaker.stalled()),
        "complete": voice_log.holds(row["reply"]),
        "chunks": list(voice_log.texts),
    }
    await system.interrupt()
    await asyncio.sleep(REST_S)
    return turn | {"own_ttfaw_ms": system.own_ttfaw_ms()}


def main(open_system: OpenSystem, modes: Sequence[str], package: str) -> None:
    parser = argparse.ArgumentParser(description="Times one mode of one system. Start it through compare.py.")
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--llm", required=True, help="the paced server's base URL")
    parser.add_argument("--voice", type=Path, required=True, help="a Piper voice's .onnx file")
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--limit", type=int, help="only the first N replies")
    args = parser.parse_args()

    async def run() -> None:
        speaker = Speaker()
        async with open_system(Setup(args.mode, args.llm, args.voice, speaker)) as system:
            await timed_turn(system, speaker, paced_llm.WARM_UP)
            turns = [await timed_turn(system, speaker, row) for row in paced_llm.REPLIES[: args.limit]]
            # Saved before closing, so that a system which fails to shut down keeps its figures.
            result = {"version": _version(package), "refused_hosts": sorted(loopback.refused_hosts), "turns": turns}
            args.out.write_text(json.dumps(result, indent=1))

    asyncio.run(run())


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:  # a checkout on the path, not installed
        return ""


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 1)
