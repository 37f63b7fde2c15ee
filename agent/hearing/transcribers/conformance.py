"""Checks that a transcriber keeps its contract. They need no test framework:

    async with MyTranscriber() as transcriber:
        for check in CHECKS:
            await check(transcriber, first, second)

`first` and `second` are two short, clear and different utterances. A check that fails raises `AssertionError`.
"""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import anyio
import numpy as np

from firstword.agent.hearing.transcribers.contract import (
    SAMPLE_RATE,
    IncrementalTranscriber,
    StreamingTranscriber,
    Transcriber,
    Transcription,
)
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import ungrouped

__all__ = ["CHECKS", "Utterance"]


class Utterance(NamedTuple):
    """16 kHz speech, and its words. Case and punctuation are not compared."""

    samples: Samples
    text: str


async def gives_the_words_of_each_utterance(transcriber: Transcriber, first: Utterance, second: Utterance) -> None:
    for utterance in (first, second):
        await _expect(transcriber, utterance)


async def gives_no_words_for_silence(transcriber: Transcriber, first: Utterance, second: Utterance) -> None:
    for length in (0, 1, SAMPLE_RATE // 2):
        await _expect(transcriber, Utterance(np.zeros(length, np.float32), ""))


async def answers_a_longer_version_in_full(transcriber: Transcriber, first: Utterance, second: Utterance) -> None:
    await _expect(transcriber, first)
    await _expect(transcriber, _joined(first, second))


async def works_after_a_cancel(transcriber: Transcriber, first: Utterance, second: Utterance) -> None:
    for delay in (0, 0.001, 0.01):
        with anyio.move_on_after(delay):
            await transcriber(first.samples)
    await _expect(transcriber, second)


async def keeps_overlapping_calls_apart(transcriber: Transcriber, first: Utterance, second: Utterance) -> None:
    try:
        async with anyio.create_task_group() as tasks:
            for utterance in (first, second):
                tasks.start_soon(_expect, transcriber, utterance)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


async def hears_fed_audio_once(transcriber: Transcriber, first: Utterance, second: Utterance) -> None:
    if not isinstance(transcriber, StreamingTranscriber):
        return
    whole = _joined(first, second)
    transcriber.begin()
    transcriber.feed(second.samples)  # an utterance that is given up
    transcriber.begin()
    half = len(first.samples) // 2
    transcriber.feed(first.samples[:half])
    await _expect(transcriber, first)  # ahead of what was fed
    await _expect(transcriber, second)  # nothing to do with it
    transcriber.feed(whole.samples[half:])
    await _expect(transcriber, whole)
    transcriber.begin()


async def corrects_its_drafts(transcriber: Transcriber, first: Utterance, second: Utterance) -> None:
    if not isinstance(transcriber, IncrementalTranscriber):
        return
    transcription, whole = transcriber.start_transcription(), _joined(first, second)
    for length in (0, len(first.samples) // 2):
        await _draft(transcription, whole.samples[:length])
    await _expect(transcription.final, first)
    await _draft(transcription, whole.samples[: -len(second.samples) // 2])
    await _expect(transcription.final, whole)


async def keeps_transcriptions_apart(transcriber: Transcriber, first: Utterance, second: Utterance) -> None:
    if not isinstance(transcriber, IncrementalTranscriber):
        return
    both = [(transcriber.start_transcription(), utterance) for utterance in (first, second)]
    for transcription, utterance in both:
        await _draft(transcription, utterance.samples[: -SAMPLE_RATE // 5])
    for transcription, utterance in both:
        await _expect(transcription.final, utterance)


async def finishes_after_a_cancel_and_beside_a_draft(transcriber: Transcriber, first: Utterance, _: Utterance) -> None:
    if not isinstance(transcriber, IncrementalTranscriber):
        return
    transcription, half = transcriber.start_transcription(), first.samples[: len(first.samples) // 2]
    for call in (transcription.draft, transcription.final):
        for delay in (0, 0.01):
            with anyio.move_on_after(delay):
                await call(half)
    with ungrouped():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_draft, transcription, half)
            await anyio.sleep(0.005)
            await _expect(transcription.final, first)


CHECKS: tuple[Callable[[Transcriber, Utterance, Utterance], Awaitable[None]], ...] = (
    gives_the_words_of_each_utterance,
    gives_no_words_for_silence,
    answers_a_longer_version_in_full,
    works_after_a_cancel,
    keeps_overlapping_calls_apart,
    hears_fed_audio_once,
    corrects_its_drafts,
    keeps_transcriptions_apart,
    finishes_after_a_cancel_and_beside_a_draft,
)


async def _draft(transcription: Transcription, samples: Samples) -> None:
    given = samples.copy()
    if not isinstance(text := await transcription.draft(given), str | None):
        raise AssertionError(f"a draft is text or None, but the transcriber gave {text!r}")
    if not np.array_equal(given, samples):
        raise AssertionError("the transcriber changed the samples that it was given")


async def _expect(transcriber: Transcriber, utterance: Utterance) -> None:
    samples = utterance.samples.copy()
    text = await transcriber(samples)
    if not isinstance(text, str) or _words(text) != _words(utterance.text):
        raise AssertionError(f"expected {utterance.text!r}, but the transcriber gave {text!r}")
    if not np.array_equal(samples, utterance.samples):
        raise AssertionError("the transcriber changed the samples that it was given")


def _joined(first: Utterance, second: Utterance) -> Utterance:
    pause = np.zeros(SAMPLE_RATE // 3, np.float32)
    return Utterance(np.concatenate([first.samples, pause, second.samples]), f"{first.text} {second.text}")


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
