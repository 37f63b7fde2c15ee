"""A voice of any speed behind the prebuffer, on a virtual clock."""

import itertools
import random

import anyio
import numpy as np
import pytest

from firstword.agent import Agent
from firstword.pipeline.contracts import WordTime
from firstword.tts import conformance
from firstword.tts.prebuffer import NEAR_S, Prebuffer
from firstword.tts.windows import WindowSizes
from tests.fakes import RATE, Recorder, on_virtual_clock, scripted

TEXT = "When the tide is low, we walk across the sand to the island. Bring boots, since the path is often wet."
FRAME, CONTEXT, WORD_FRAMES = 100, 10, 24
WORD_S = WORD_FRAMES * FRAME / RATE


class Windowed:
    """Renders a steady level in windows, at the speed against real time that `speeds` gives for each."""

    sample_rate, language, accepts, longest_phrase = RATE, "en", "open_sentences", 300

    def __init__(self, speeds, buffered=True):
        self.speeds, self.buffered, self.complaints = speeds, buffered, 0
        self.sizes = WindowSizes(FRAME / RATE, CONTEXT)
        self.sizes.note(10, self.seconds(10))

    def seconds(self, frames):
        return (frames + CONTEXT) * FRAME / RATE / next(self.speeds)

    def complain(self):
        self.complaints += 1

    async def speak(self, phrases, speech):
        buffer = Prebuffer(speech, RATE, self.sizes, self.complain) if self.buffered else speech
        async for phrase in phrases:
            edges = buffer.duration + WORD_S * np.arange(len(phrase.words) + 1)
            buffer.place([WordTime(word, *edges[n : n + 2]) for n, word in enumerate(phrase.words)])
            left = WORD_FRAMES * len(phrase.words)
            while left:
                frames = min(left, self.sizes.next(buffer.deadline - anyio.current_time()))
                await anyio.sleep(seconds := self.seconds(frames))
                self.sizes.note(frames, seconds)
                left, audio = left - frames, np.full(frames * FRAME, 0.5, np.float32)
                if left or not self.buffered:
                    await buffer.play(audio)
                else:
                    await buffer.end_phrase(audio, final=phrase.final)


async def heard(voice, turns=1):
    """The last turn, and after how many words each gap in any of them came."""
    sink, gaps = Recorder(), []
    async with Agent(scripted(TEXT), voice, sink=sink) as agent:
        for _ in range(turns):
            sink.blocks.clear()
            turn = await agent.reply("Hi")
            assert turn.heard == TEXT
            sounding = np.flatnonzero(sink.audio)
            gaps += list((np.flatnonzero(np.diff(sounding) > 8) + 1) / RATE / WORD_S)
    return turn, gaps


def inside_words(gaps):
    return [at for at in gaps if abs(at - round(at)) * WORD_S > NEAR_S]


@pytest.mark.parametrize("speed", [8, 30, 200])
@on_virtual_clock
async def test_a_fast_voice_starts_no_later_and_never_stalls(speed):
    plain, _ = await heard(Windowed(itertools.repeat(speed), buffered=False))
    turn, gaps = await heard(voice := Windowed(itertools.repeat(speed)))
    assert (turn.ttfaw_ms, gaps, voice.complaints) == (plain.ttfaw_ms, [], 0)


@pytest.mark.parametrize("speed", [0.7, 0.9, 1.1])
@on_virtual_clock
async def test_a_voice_slower_than_speech_pauses_only_at_clauses_and_says_so(speed):
    assert inside_words((await heard(Windowed(itertools.repeat(speed), buffered=False)))[1])
    _, gaps = await heard(voice := Windowed(itertools.repeat(speed)))
    assert not inside_words(gaps) and voice.complaints
    assert all(TEXT.split()[round(at) - 1][-1] in ",." for at in gaps)


@pytest.mark.parametrize("seed", range(4))
@on_virtual_clock
async def test_a_machine_whose_speed_keeps_changing_leaves_no_gap_inside_a_word(seed):
    draw = random.Random(seed)
    voice = Windowed(draw.uniform(1.2, 4) for _ in itertools.count())
    await heard(voice)  # in which it finds that out
    assert not inside_words((await heard(voice, turns=5))[1])


@on_virtual_clock
async def test_a_machine_that_freezes_in_mid_reply_leaves_the_listener_between_words():
    _, gaps = await heard(Windowed(itertools.chain([10] * 14, [0.1], itertools.repeat(10))))
    assert gaps and not inside_words(gaps)


@on_virtual_clock
async def test_a_very_slow_voice_is_not_taken_for_a_dead_one():
    turn, gaps = await heard(Windowed(itertools.repeat(0.12)))
    assert turn.error is None and not inside_words(gaps)


@on_virtual_clock
async def test_the_last_scrap_of_a_reply_is_never_kept_back():
    speech, sizes = conformance.Collector(RATE), Windowed(itertools.repeat(0.5)).sizes
    buffer = Prebuffer(speech, RATE, sizes, lambda: None)
    await buffer.end_phrase(np.ones(FRAME, np.float32), final=True)
    assert len(speech.audio) == FRAME
