"""Measures the spoken conversation, with the default models.

    python benchmarks/talk.py FOLDER [PART ...]

FOLDER holds recordings, and a transcripts.tsv with a file's name, a tab and its words on each line.
The parts are recordings, requests, pauses, barge-in, echo and memory. By default all run, each in its own process.
barge-in and echo need PulseAudio. Speech other than the recordings is made by a second Piper voice.
"""

import argparse
import gc
import random
import subprocess
import sys
from pathlib import Path

import anyio
import numpy as np
import soxr
from transcribing import recordings, word_errors, words

from firstword.agent import Agent
from firstword.agent.hearing import SAMPLE_RATE, Frame
from firstword.agent.hearing.transcribers import Whisper
from firstword.pipeline.audio import SimulatedSink

sys.path.append(str(Path(__file__).parents[1]))
from tests.llm_server import LLMServer
from tests.room import talking
from tests.speaking import silence, spoken
from tests.system import CARD_RATE

UTTERANCES = Path(__file__).with_name("utterances.txt").read_text(encoding="utf-8").splitlines()
USUAL = {"speculate": False, "end_of_turn_ms": 800, "chunking": "sentence", "stream_audio": False}
# No commas: this voice pauses at one for long enough to end a turn.
INTERRUPTIONS = ["Stop.", "Wait a moment.", "That is wrong.", "What time was that?", "Hold on."]
FRAME = 256


async def played(samples, *, ago_s=0.0):
    """In real time, but for the first `ago_s`, which is past and comes at once."""
    started = anyio.current_time() - ago_s
    for offset in range(0, len(samples), FRAME):
        frame = Frame(samples[offset : offset + FRAME], started + offset / SAMPLE_RATE)
        await anyio.sleep_until(frame.end)
        yield frame


async def turns_for(utterances, *, first_word_only=False, **settings):
    """The turns that each utterance gives, in a new conversation."""
    turns, each = [], []
    async with Agent(sink=SimulatedSink(), on_turn=turns.append, **settings) as agent:
        gc.freeze()
        on_status = (lambda status: status.heard and agent.interrupt()) if first_word_only else None
        for samples in utterances:
            agent.forget()
            await agent.talk(played(np.concatenate([silence(0.3), samples])), on_status=on_status)
            each.append(turns[:])
            turns.clear()
    return each


class AfterSilence(Whisper):
    """Whisper on its full window, started only once the turn has ended, as in the usual sequence."""

    async def __call__(self, samples, /):
        await anyio.sleep(0.68)  # it is called after about 120 ms of the 800
        return await super().__call__(samples)


def spread(values):
    return f"p50 {np.percentile(values, 50):.0f} ms, p95 {np.percentile(values, 95):.0f} ms"


async def part_recordings(folder):
    wide, telephone = recordings(folder, telephone=False), recordings(folder, telephone=True)
    medians = {}
    for name, found, settings in (
        ("usual", wide, USUAL | {"transcriber": AfterSilence(full_window=True)}),
        ("firstword", wide, {}),
        ("telephone", telephone, {"max_tokens": 8}),
    ):
        each = await turns_for([recording.samples for recording in found], **settings)
        heard = [words(" ".join(turn.prompt for turn in turns)) for turns in each]
        expected = [words(recording.text) for recording in found]
        errors = sum(map(word_errors, expected, heard)) / sum(map(len, expected))
        timed = [turn for turns in each for turn in turns if turn.ttfaw_ms is not None]
        medians[name] = np.median([turn.ttfaw_ms for turn in timed])
        waits = {wait: round(np.median([turn.waits.get(wait, 0) for turn in timed])) for wait in timed[-1].waits}
        print(
            f"{name}: {sum(len(turns) == 1 for turns in each)} of {len(each)} gave one turn, word errors {errors:.1%}"
        )
        print(f"  TTFAW {spread([turn.ttfaw_ms for turn in timed])}; stall {spread([turn.stall_ms for turn in timed])}")
        print(f"  median waits {waits}")
    print(f"TTFAW is {medians['firstword'] / medians['usual']:.3f} of the usual sequence's (target: at most 0.25)")
    answers = ["Yes.", "No.", "Stop.", "Seven.", "Tomorrow."]
    each = await turns_for([spoken(answer) for answer in answers], llm="paced")
    print("one word:", {answer: [turn.prompt for turn in turns] for answer, turns in zip(answers, each, strict=True)})


async def part_requests(folder):
    """What people say to an assistant, which recordings of read speech are not."""
    audio, medians = [spoken(text) for text in UTTERANCES[::2]], []
    for name, settings in (("usual", USUAL | {"transcriber": AfterSilence(full_window=True)}), ("firstword", {})):
        times = [turns[-1].ttfaw_ms for turns in await turns_for(audio, first_word_only=True, **settings)]
        medians.append(np.median(times))
        print(f"{name}: TTFAW {spread(times)}; {sum(time < 550 for time in times)} of {len(times)} under 550 ms")
    print(f"TTFAW is {medians[1] / medians[0]:.3f} of the usual sequence's")


async def part_pauses(folder):
    """Each pause falls between two words drawn at random, whatever they are."""
    draw, cases = random.Random(2), []
    for text in UTTERANCES:
        parts = text.split()
        cut = draw.randrange(1, len(parts))
        cases.append((" ".join(parts[:cut]).rstrip(",") + ",", draw.uniform(0.3, 0.7), " ".join(parts[cut:])))
    audio = [np.concatenate([spoken(before), silence(pause_s), spoken(after)]) for before, pause_s, after in cases]
    each = await turns_for(audio, max_tokens=8)
    early = [case for case, turns in zip(cases, each, strict=True) if len(turns) > 1]
    print(f"{len(early)} of {len(cases)} answered early: {len(early) / len(cases):.1%} (target: at most 10%)")
    for before, pause_s, after in early:
        print(f"  {before} [{pause_s * 1000:.0f} ms] {after}")
    print(f"TTFAW of the others: {spread([turns[0].ttfaw_ms for turns in each if len(turns) == 1])}")


async def part_barge_in(folder):
    """What was really heard is judged by transcribing the speaker's recording."""
    draw, delays, clips = random.Random(0), [], []
    replies = [f"{text} {UTTERANCES[number - 1]}" for number, text in enumerate(UTTERANCES)]
    interruptions = [spoken(text) for text in INTERRUPTIONS] * 4
    with LLMServer(*replies) as server, talking("--llm", server.url) as room:
        room.say(spoken("Hello."))
        for speech in interruptions:
            began = room.next_sound()
            room.wait(draw.uniform(1, 2))
            number = len(room.turns)
            spoke = room.say(speech)
            turn = room.turn(number)
            silent = room.sounding(began, spoke + len(speech) / SAMPLE_RATE)[-1]
            delays.append(max(0, silent - spoke) * 1000)
            clips.append((turn, soxr.resample(room.played(began - 0.1, silent + 0.05), CARD_RATE, SAMPLE_RATE)))
    async with Whisper() as whisper:
        transcripts = [await whisper(clip) for _, clip in clips]
    misses = [
        abs(len(words(transcript)) - len(words(turn["heard"])))
        for (turn, _), transcript in zip(clips, transcripts, strict=True)
    ]
    print(f"{sum(turn['interrupted'] for turn, _ in clips)} of {len(clips)} interrupted")
    print(f"silent after {spread(delays)} (target: 150 ms at p95)")
    print(f"heard is within one word in {sum(miss <= 1 for miss in misses)}, and off by {max(misses)} at most")
    for (turn, _), transcript, miss in zip(clips, transcripts, misses, strict=True):
        if miss > 1:  # Whisper tends to finish a sentence that was cut off, so these need reading
            print(f"  heard: {turn['heard']} | Whisper: {transcript}")


async def part_echo(folder):
    hello, objection = spoken("Hello."), spoken("Wait, stop, that is wrong.")
    for delay_ms in (30, 60, 90, 120):
        with (
            LLMServer(*UTTERANCES[delay_ms // 4 :]) as server,
            talking("--llm", server.url, echo_db=-10, echo_s=delay_ms / 1000) as room,
        ):
            for _ in range(5):
                count = len(room.turns)
                room.say(hello)
                room.turn(count)
                room.wait(1.2)
            turns = room.turns[:]
            room.say(hello)
            room.next_sound()
            room.wait(0.6)
            room.say(objection)
            stopped = room.turn(len(turns))["interrupted"]
        print(
            f"{delay_ms} ms: of 5 replies, {sum(turn['interrupted'] for turn in turns)} self-interrupted and "
            f"{len(turns) - 5} self-answered; a real interruption {'worked' if stopped else 'FAILED'}"
        )


def memory_mb(field):
    [line] = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field)]
    return int(line.split()[1]) / 1024


async def part_memory(folder):
    utterances, turns = [recording.samples for recording in recordings(folder, telephone=False)], []

    async def speaker():
        for number in range(200):
            samples = utterances[number % len(utterances)]
            async for frame in played(np.concatenate([samples, silence(20)]), ago_s=len(samples) / SAMPLE_RATE):
                if len(turns) > number:
                    break
                yield frame
            if (number + 1) % 25 == 0:
                print(f"  after {len(turns)} turns: {memory_mb('VmRSS'):.0f} MB", flush=True)

    async with Agent(sink=SimulatedSink(), on_turn=lambda _: turns.append(None), max_tokens=8) as agent:
        await agent.talk(speaker())
    print(f"peak {memory_mb('VmHWM'):.0f} MB (target: under 2,000)")


PARTS = {
    "recordings": part_recordings,
    "requests": part_requests,
    "pauses": part_pauses,
    "barge-in": part_barge_in,
    "echo": part_echo,
    "memory": part_memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    if len(arguments.parts) == 1:
        print(f"== {arguments.parts[0]}", flush=True)
        anyio.run(PARTS[arguments.parts[0]], arguments.folder)
    else:
        runs = [[sys.executable, __file__, arguments.folder, part] for part in arguments.parts or PARTS]
        sys.exit(max(subprocess.run(run).returncode for run in runs))
