"""One whole conversation through the real Agent, on the virtual clock. The same seed gives the same run."""

import logging
import signal
from contextlib import contextmanager

import anyio
import pytest
import trio
from trio._core import _run as scheduler
from trio.testing import MockClock

from firstword.agent import Agent, FirstwordError, backends
from firstword.agent.hearing import SAMPLE_RATE, Frame, silero
from tests.agent.hearing.fakes import COUGH, audio_of, loudness, transcriber
from tests.simulation import checks
from tests.simulation.world import LLM, Sink, Voice, World

LONGEST_S = 600
DEADLOCKED_S = 60  # of real time
FRAME = 1024


def simulate(seed):
    """Raises `checks.Violation`, or whatever escaped from the agent. Returns the conversation."""
    conversation = Conversation(World(seed))
    with pytest.MonkeyPatch.context() as patch, _unattended():
        patch.setattr(backends, "choose_voice", lambda *_, **__: conversation.last_resort)
        patch.setattr(silero, "speech_probability", lambda: loudness)
        patch.setattr(scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True)  # trio shuffles its tasks: seed that too
        scheduler._r.seed(seed)
        anyio.run(conversation.run, backend="trio", backend_options={"clock": MockClock(autojump_threshold=0)})
    conversation.check()
    return conversation


@contextmanager
def _unattended():
    """No warnings, and an end to a deadlock under a shield, which no time-out on the virtual clock can reach."""
    logging.disable(logging.WARNING)
    before = signal.signal(signal.SIGALRM, lambda *_: checks.require(False, "tasks", "it is deadlocked"))
    signal.alarm(DEADLOCKED_S)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)
        logging.disable(logging.NOTSET)


class Conversation:
    def __init__(self, world):
        self.world, self.turns, self.played, self.left_over = world, [], [], []
        pick = world.pick
        self.llms = [LLM(world, pick(0, 0, 0.3, 0.9)) for _ in range(pick(1, 1, 2, 3))]
        self.voices = [Voice(world, pick(0, 0, 0.3, 0.9)) for _ in range(pick(1, 1, 2, 3))]
        self.last_resort = Voice(world, pick(0, 0, 0, 0.5))
        self.sink = Sink(world, pick(0, 0, 0, 0, 0.2))
        self.spoken = world.chance(0.1)

    async def run(self):
        world, pick = self.world, self.world.pick
        unusual = {"chunking": pick("sentence", "whole"), "stream_audio": False, "warm": False, "speculate": False}
        self.agent = Agent(
            self.llms,
            self.voices,
            transcriber=transcriber(world.moment(0.3)),
            tools=[world.look_up] if world.with_tools else [],
            sink=self.sink,
            on_turn=self._note,
            phrase_cache_mb=pick(None, None, 1, 0.01),
            **{name: value for name, value in unusual.items() if world.chance(0.15)},
        )
        tasks_before = _task_count()
        with anyio.move_on_after(LONGEST_S) as patience, anyio.move_on_after(pick(world.moment(5), None, None, None)):
            try:
                async with self.agent:
                    await (self._talk() if self.spoken else self._type())
            except FirstwordError as error:
                checks.require("cannot load" in str(error), "tasks", "the agent broke down", error)
        checks.require(not patience.cancelled_caught, "tasks", "it hung")
        checks.require(_task_count() == tasks_before, "tasks", "a task outlived the agent")
        checks.idle(world, ".*")

    async def _type(self):
        world = self.world
        for number in range(world.pick(1, 2, 2, 3)):
            async with anyio.create_task_group() as tasks:
                with anyio.move_on_after(world.moment(2) if world.chance(0.15) else None):
                    if world.chance(0.3):
                        tasks.start_soon(self._interrupt, world.moment(2))
                    await self.agent.reply(f"prompt {number}")
                tasks.cancel_scope.cancel()
            await anyio.sleep(world.pick(0, 0, 0.5, 6))

    async def _interrupt(self, after_s):
        await anyio.sleep(after_s)
        self.agent.interrupt()

    async def _talk(self):
        pick = self.world.pick
        script = [pick("stop", "what is it", "go and")]
        for _ in range(pick(0, 1, 1, 2)):
            script += [0.15 + self.world.moment(1.5), pick("stop", "why", "yeah", COUGH)]
        samples = audio_of(*script)

        async def frames():
            started = anyio.current_time()
            for offset in range(0, len(samples), FRAME):
                frame = Frame(samples[offset : offset + FRAME], started + offset / SAMPLE_RATE)
                await anyio.sleep_until(frame.end)
                yield frame

        await self.agent.talk(frames())

    def _note(self, turn):
        self.turns.append(turn)
        self.played.append(self.sink.take())
        self.left_over += [name for name in ("LLM", "voice") if self.world.at_work[name]]

    def check(self):
        voices = [*self.voices, self.last_resort] if len(self.voices) > 1 else self.voices
        may_fail = self.sink.frailty or any(all(one.frailty for one in chain) for chain in (self.llms, voices))
        for turn, played in zip(self.turns, self.played, strict=True):
            checks.words(turn, self.world.script(turn.prompt), played, may_fail=may_fail)
            checks.heard(turn, played)
            checks.waits(turn, played)
        checks.require(not self.sink.unreported, "history", "played outside any turn", self.sink.unreported)
        checks.require(not self.left_over, "tasks", "still at work after its turn", self.left_over)
        checks.history(self.agent.history, self.turns)
        checks.tools(self.agent.history, self.world)


def _task_count(task=None):
    task = task or trio.lowlevel.current_root_task()
    return 1 + sum(_task_count(child) for nursery in task.child_nurseries for child in nursery.child_tasks)
