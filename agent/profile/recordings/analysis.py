"""From a recording to its turns, as a trace holds them."""

import os
from collections.abc import AsyncIterator
from typing import Literal, TypeAlias

import anyio

from firstword.agent.hearing.transcribers import Transcriber
from firstword.agent.profile.recordings.audio_file import AudioFile
from firstword.agent.profile.recordings.sides import EXPORT, Sides
from firstword.agent.profile.recordings.turns import SpokenTurn, find_turns
from firstword.agent.profile.recordings.words import add_words
from firstword.agent.profile.summary import UNANSWERED
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace.marks import MOST_SPANS, Span
from firstword.pipeline.trace.records import CallTurn, Record
from firstword.pipeline.trace.turn import Turn, rounded

logger = get_logger(__name__)

Channel: TypeAlias = Literal["left", "right"]
CHANNELS: tuple[Channel, Channel] = ("left", "right")


def recorded_turns(path: str | os.PathLike[str], *, caller: Channel = "left") -> list[Record]:
    """The turns of a two-channel recording. It runs an event loop of its own, so async code calls `analyse`."""

    async def gather() -> list[Record]:
        return [record async for record in analyse(AudioFile(path), caller=caller)]

    return anyio.run(gather)


async def analyse(
    audio: AudioFile, *, caller: Channel = "left", transcriber: Transcriber | None = None, name: str = ""
) -> AsyncIterator[Record]:
    sides, channel = Sides(audio), CHANNELS.index(caller)
    for _ in sides.listen():
        await anyio.lowlevel.checkpoint()
    speech, other = [sides.speech(channel), sides.speech(1 - channel)], CHANNELS[1 - channel]
    swap = f"if the caller is on the {other}, add --caller-channel {other}"
    if not any(speech):
        raise FirstwordError(f"no speech was found in {audio.path}; {EXPORT}")
    if not speech[0]:
        raise FirstwordError(f"nobody speaks on the {caller} of {audio.path}; {swap}, or else {EXPORT}")
    if not (turns := find_turns(speech[0], speech[1], sides.seconds)):
        if not speech[1]:
            raise FirstwordError(f"nobody speaks on the {other} of {audio.path}; {EXPORT}")
        raise FirstwordError(f"{audio.path} ends before the caller could be answered; {swap}, or give a longer call")
    if not speech[1]:
        logger.warning("Nobody speaks on the %s of %s; if the agent did answer, %s", other, audio.path, EXPORT)
    elif sides.look_swapped(channel):
        logger.warning("The channels of %s look swapped; %s", audio.path, swap)

    began = max(0.0, audio.path.stat().st_mtime - sides.seconds)  # a file is last written as its call ends
    for turn in turns:
        transcriber = await try_words(turn, audio, channel, transcriber)
        yield as_record(turn, name or audio.path.name, began, {"source": "recording"})


async def try_words(
    turn: SpokenTurn, audio: AudioFile, caller: int, transcriber: Transcriber | None
) -> Transcriber | None:
    """Returns the transcriber, or None once it has failed: the times are worth having without it."""
    try:
        if transcriber:
            await add_words(turn, audio, caller, transcriber)
    except Exception as error:
        logger.warning("The transcriber failed, so the rest of this call has no words: %s", describe(error))
        return None
    return transcriber


def as_record(spoken: SpokenTurn, name: str, began: float, settings: dict[str, object]) -> Record:
    """`began` is the Unix time of the call's start."""

    def ms(seconds: float) -> float:
        return rounded((seconds - spoken.end) * 1000)

    turn = Turn(prompt=spoken.prompt, reply=spoken.reply, heard=spoken.reply, started=began + spoken.end)
    call = CallTurn(
        name=name,
        at_ms=rounded(spoken.end * 1000),
        talk_over_ms=rounded(spoken.talk_over_s * 1000),
        stop_ms=None if spoken.stop_s is None else rounded(spoken.stop_s * 1000),
        filler_ms=max(0.0, ms(spoken.filler[0].start)) if spoken.filler else None,
        filler=spoken.filler_text,
    )
    turn.interrupted = spoken.stop_s is not None
    turn.stall_ms = rounded(sum(end - start for start, end in spoken.stalls) * 1000)
    turn.spans = [Span("caller", ms(spoken.start), 0.0)]
    for lane, stretches in (("filler", spoken.filler), ("agent", spoken.spoken[:MOST_SPANS])):
        turn.spans += [Span(lane, ms(stretch.start), ms(stretch.end)) for stretch in stretches]
    if not spoken.answer:
        turn.error = f"{UNANSWERED}, only a filler" if spoken.filler else UNANSWERED
    elif spoken.answer[0].start >= spoken.end:  # an answer that cuts in has no wait, and must flatter no percentile
        turn.ttfaw_ms = ms(spoken.answer[0].start)
        turn.waits = {"response": turn.ttfaw_ms}
        if call.filler_ms is not None:
            turn.waits = {"response": call.filler_ms, "filler": rounded(turn.ttfaw_ms - call.filler_ms)}
    return Record(turn, settings, call=call)
