"""Chains of voices, on a virtual clock."""

import itertools
import random
import sys
from contextlib import aclosing

import anyio
import numpy as np
import pytest

from firstword.agent import Agent, FirstwordError, backends
from firstword.agent.backends import voice_for
from firstword.agent.settings import Settings
from firstword.pipeline.audio import SimulatedSink
from firstword.pipeline.chain import FIRST_REST_S
from firstword.pipeline.contracts import WordTime
from firstword.pipeline.trace import stage
from firstword.tts import FunctionVoice, conformance
from firstword.tts.fallback import try_out
from tests.fakes import RATE, WORD_S, Recorder, ToneVoice, on_virtual_clock, scripted, tone

TEXT = "Red fox, blue owl and grey cat ran home. They slept well, then woke."
WORDS = TEXT.split()


class Mortal:
    """Says each word as a level of its own, and dies once `lives_s` of audio are out. Times come before the audio."""

    language, longest_phrase = "en", 300

    def __init__(self, lives_s=None, *, hangs=False, sample_rate=RATE, accepts="open_sentences", piece_s=0):
        self.lives_s, self.hangs, self.sample_rate, self.accepts = lives_s, hangs, sample_rate, accepts
        self.piece_s, self.calls = piece_s, 0

    async def speak(self, phrases, speech):
        self.calls += 1
        async for phrase in phrases:
            edges = speech.duration + WORD_S * np.arange(len(phrase.words) + 1)
            speech.place([WordTime(word, *edges[n : n + 2]) for n, word in enumerate(phrase.words)])
            for word in phrase.words:
                await anyio.sleep(self.piece_s)
                level = (WORDS.index(word.text) + 1) / 20 if word.text in WORDS else 0.9
                audio = np.full(round(WORD_S * self.sample_rate), level, np.float32)
                if self.lives_s is not None and speech.duration + WORD_S > self.lives_s:
                    await speech.play(audio[: round((self.lives_s - speech.duration) * self.sample_rate)])
                    with stage("tts"):
                        await anyio.sleep(1e6 if self.hangs else 0.02)
                    raise ConnectionError("gone")
                await speech.play(audio)


class Connected(Mortal):
    refusals = 0

    async def __aenter__(self):
        self.refusals -= 1
        if self.refusals >= 0:
            raise OSError("no route")

    async def __aexit__(self, *_):
        pass


def played(sink):
    """The words of which more than half was played in one go."""
    levels = np.rint(sink.audio * 20).astype(int)
    edges = [0, *(np.flatnonzero(np.diff(levels)) + 1), len(levels)]
    runs = [(levels[a], (b - a) / RATE / WORD_S) for a, b in itertools.pairwise(edges) if levels[a]]
    assert all(share < 1.55 for _, share in runs)
    return [WORDS[level - 1] for level, share in runs if share > 0.5]


@pytest.fixture
def espeak(monkeypatch):
    """Stands in for the last resort, whose threads a virtual clock would not wait for."""
    voice, real = Mortal(), backends.choose_voice
    monkeypatch.setattr(backends, "choose_voice", lambda spec, **k: voice if "espeak" in spec else real(spec, **k))
    return voice


def chain(*voices, sink=None, **settings):
    return Agent(scripted(TEXT), list(voices), sink=sink or Recorder(), **settings)


@on_virtual_clock
async def test_a_voice_killed_at_a_random_point_loses_no_word_and_repeats_none(espeak):
    draw, first, second, sink = random.Random(7), Mortal(), Mortal(), Recorder()
    async with chain(first, second, sink=sink) as agent:
        for _ in range(200):
            # Fades blur the level at a cut, so cuts keep clear of the very middle of a word.
            share = draw.choice([0, draw.uniform(0, 0.42), draw.uniform(0.58, 1)])
            first.lives_s, first.hangs = (draw.randrange(len(WORDS)) + share) * WORD_S, draw.random() < 0.3
            second.sample_rate = draw.choice([RATE, 16_000, 22_050])
            second.accepts = draw.choice(["open_sentences", "phrases", "sentences"])
            second.longest_phrase, calls = draw.choice([300, 20]), second.calls
            sink.blocks.clear()
            turn = await agent.say(TEXT)
            assert (played(sink), turn.heard, turn.error) == (WORDS, TEXT, None)
            assert second.calls > calls or share > 0.5
            first.lives_s = None
            await anyio.sleep(301)


@on_virtual_clock
async def test_a_dead_first_voice_costs_little_then_nothing_and_is_named_once(espeak, caplog):
    async with chain(Mortal(0), Mortal()) as agent:
        rescued, later = await agent.reply("Hi"), await agent.reply("Hi")
    assert (rescued.error, rescued.heard, rescued.waits["fallback"]) == (None, TEXT, pytest.approx(20))
    assert "tts" not in rescued.waits and "fallback" not in later.waits
    assert rescued.ttfaw_ms - later.ttfaw_ms == pytest.approx(20)
    assert caplog.messages == ["The voice <Mortal> failed (ConnectionError: gone). Now in use: <Mortal>"]


@on_virtual_clock
async def test_a_connection_that_hangs_is_found_before_the_first_turn(espeak, caplog):
    async with chain(Connected(0, hangs=True), Mortal()) as agent:
        assert (await agent.say(TEXT)).ttfaw_ms == 0
    assert "nothing came for 1000 ms; check it, or raise voice_deadline_ms" in caplog.text


@on_virtual_clock
async def test_audio_from_a_step_that_outlasts_the_deadline_is_dropped_and_the_whole_wait_is_told(espeak, caplog):
    class Late(Mortal):
        async def speak(self, phrases, speech):
            async for _ in phrases:
                with anyio.CancelScope(shield=True):  # as a step on a worker thread is
                    await anyio.sleep(1.2)
                await speech.play(tone(3))

    async with chain(Late(), Mortal()) as agent:
        assert (await agent.say(TEXT)).heard == TEXT
    assert "nothing came for 1200 ms" in caplog.text


@on_virtual_clock
async def test_a_hang_costs_the_deadline_once_and_does_not_slow_later_starts(espeak):
    async with chain(Mortal()) as agent:
        usual = await agent.reply("Hi")
    async with chain(Mortal(0, hangs=True), Mortal(), voice_deadline_ms=700) as agent:
        rescued, later = await agent.reply("Hi"), await agent.reply("Hi")
    assert rescued.waits["fallback"] == pytest.approx(700)
    assert later.ttfaw_ms == usual.ttfaw_ms


@on_virtual_clock
async def test_the_next_voice_comes_in_before_the_listener_runs_dry(espeak):
    async with chain(Mortal(0.7, hangs=True), Mortal(piece_s=0.1)) as agent:
        turn = await agent.say(TEXT)
    assert (turn.heard, turn.stall_ms) == (TEXT, 0)


@on_virtual_clock
async def test_a_voice_slower_than_speech_is_replaced(espeak, caplog):
    async with chain(Mortal(piece_s=0.55), Mortal()) as agent:
        turn = await agent.say(TEXT)
    assert turn.heard == TEXT and turn.stall_ms < 1500 and "slower than speech" in caplog.text


@on_virtual_clock
async def test_a_voice_that_renders_whole_pieces_gets_the_time_that_it_names_and_no_more(espeak):
    class Thorough(Connected):
        rendering_s, takes_s = 3, iter([1.5, 0.4, 2.5, 1e6])  # the first is its trial

        async def speak(self, phrases, speech):
            async def slowly():
                async for phrase in phrases:
                    await anyio.sleep(next(self.takes_s))
                    yield phrase

            async with aclosing(slowly()) as late:
                await super().speak(late, speech)

    async with chain(Thorough(accepts="sentences"), second := Mortal()) as agent:
        assert ((await agent.say(TEXT)).heard, second.calls) == (TEXT, 0)
        assert (await agent.say(TEXT)).waits["fallback"] == pytest.approx(4000)


@on_virtual_clock
async def test_every_voice_is_told_that_the_listener_is_waiting(espeak):
    hurried = []

    class Dead(Mortal):
        async def speak(self, phrases, speech):
            hurried.append((await anext(phrases)).hurry)
            raise ConnectionError

    async with chain(Dead(), Dead()) as agent:
        await agent.say(TEXT)
    assert hurried == [True, True]


@pytest.mark.anyio
async def test_the_last_resort_does_not_hide_a_missing_device():
    missing = "cuda" if sys.platform == "darwin" else "coreml"
    with pytest.raises(FirstwordError, match=f"the device {missing} is not available"):
        await chain("piper", "espeak", device=missing).__aenter__()


@on_virtual_clock
async def test_a_voice_is_not_blamed_for_a_slow_llm_or_a_broken_sink(espeak, caplog):
    class Broken(SimulatedSink):
        async def write(self, samples):
            raise FirstwordError("unplugged")

    async with Agent(scripted("Red fox, blue", 8, " owl.", first_s=5), [Mortal(), Mortal()], sink=Recorder()) as agent:
        assert (await agent.reply("Hi")).error is None
    async with chain(Mortal(), Mortal(), sink=Broken()) as agent:
        assert (await agent.say(TEXT)).error == "unplugged"
    assert not caplog.messages


@on_virtual_clock
async def test_a_resting_voice_is_tried_between_turns_ever_more_rarely_and_comes_back(espeak):
    first, second = Mortal(0), Mortal()
    async with chain(first, second, sink=Recorder(real_time=False)) as agent:
        await agent.say(TEXT)
        await anyio.sleep(3.5 * FIRST_REST_S)
        assert first.calls == 3
        first.lives_s = None
        await anyio.sleep(4 * FIRST_REST_S)
        await agent.say(TEXT)
    assert (first.calls, second.calls) == (5, 1)


@on_virtual_clock
async def test_voices_that_cannot_open_are_reported_once_and_may_join_later(espeak, caplog, monkeypatch):
    monkeypatch.delenv("DEEPGRAM_API_KEY", raising=False)
    late = Connected(sample_rate=16_000)
    late.refusals = 2
    async with chain("deepgram", late) as agent:
        assert (await agent.say(TEXT)).heard == TEXT
        await anyio.sleep(60)
        assert (await agent.say(TEXT)).heard == TEXT
    assert (espeak.calls, late.calls) == (1, 1)
    assert len(caplog.messages) == 2 and "DEEPGRAM_API_KEY" in caplog.text and "no route" in caplog.text


@on_virtual_clock
async def test_without_word_times_a_little_is_repeated_and_nothing_lost(espeak):
    async def synthesize(text):
        yield tone(3)
        raise ConnectionError

    second = ToneVoice()
    async with chain(FunctionVoice(synthesize, RATE), second) as agent:
        assert (await agent.say(TEXT)).heard == TEXT
    assert second.said == TEXT[TEXT.index("and") :]


@on_virtual_clock
async def test_replies_that_share_a_chain_keep_their_own_words_and_speeds(espeak):
    class Adjustable(Mortal):
        def at_speed(self, speed):
            speeds.append(speed)
            return self

    async def say(voice, text):
        heard[text] = [time.word.text for time in (await conformance.speak(voice, [conformance.phrase(text)])).words]

    heard, speeds = {}, []
    voice = voice_for(Settings(), [Mortal(0.5, piece_s=0.01), Adjustable()])
    async with voice, anyio.create_task_group() as tasks:
        tasks.start_soon(say, voice, "Red fox, blue owl")
        tasks.start_soon(say, voice.at_speed(2), "grey cat ran home.")
    assert heard == {text: text.split() for text in heard} and len(heard) == 2 and speeds == [2]


@on_virtual_clock
async def test_a_trial_that_fails_leaves_no_generator_for_a_stray_task_to_close():
    class Watched(Mortal):
        async def speak(self, phrases, speech):
            self.phrases = phrases
            await super().speak(phrases, speech)

    with pytest.raises(ConnectionError):
        await try_out(voice := Watched(0))
    assert voice.phrases.ag_frame is None


def test_a_single_voice_stays_unwrapped():
    voice = ToneVoice()
    assert voice_for(Settings(), voice) is voice_for(Settings(), [voice]) is voice


@pytest.mark.anyio
@pytest.mark.parametrize("check", conformance.CHECKS)
async def test_the_real_last_resort_conforms_behind_broken_voices(check):
    async with voice_for(Settings(timeout_s=600), [Mortal(0), object()]) as voice:
        assert [link.name for link in voice.links] == ["<Mortal>", "<object>", "espeak"]
        await check(voice)
