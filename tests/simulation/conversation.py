"""One whole conversation on any transport, on the virtual clock. The same seed gives the same run."""

import logging
import signal
from contextlib import contextmanager

import anyio
import numpy as np
import pytest
import trio
from trio._core import _run as scheduler
from trio.testing import MockClock

from firstword.agent import Agent, FirstwordError, backends
from firstword.agent.hearing import SAMPLE_RATE, Frame, silero
from firstword.agent.runtime import Runtime
from firstword.agent.session import AgentSpeech, Idle, TakenBack, events
from firstword.agent.session.lifetime import run_session
from firstword.agent.testing.backends import ToneSpeech, loudness
from tests.agent.transports.lines import SIMULATED
from tests.simulation import checks
from tests.simulation.world import LLM, STOCK, Sink, Voice, World

LONGEST_S = 600
DEADLOCKED_S = 60  # of real time
FRAME = 1536
TAIL_S = 0.3  # of silence after speech; then the frames stop, or else go on to the end of the step


def simulate(seed):
    """Raises `checks.Violation`, or whatever escaped from the agent. Returns the conversation."""
    conversation = Conversation(World(seed))
    with pytest.MonkeyPatch.context() as patch, _unattended():
        patch.setattr(backends, "choose_voice", lambda *_, **__: conversation.last_resort)
        patch.setattr(silero, "speech_probability", lambda: loudness)
        patch.setattr(events, "log_fault", lambda what, error: conversation.faults.append(error))
        patch.setattr(scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True)  # trio shuffles its tasks: seed that too
        scheduler._r.seed(seed)
        anyio.run(conversation.run, backend="trio", backend_options={"clock": MockClock(autojump_threshold=0)})
    conversation.check()
    return conversation


@contextmanager
def _unattended():
    """No warnings, and an end to a deadlock under a shield, which no time-out on the virtual clock can reach."""
    logging.disable(logging.ERROR)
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
        self.world, self.events, self.faults, self.left_over = world, [], [], []
        self.responses, self.played = [], []  # each that has ended, and the words that came out of the speaker
        pick = world.pick
        self.llms = [LLM(world, pick(0, 0, 0.3, 0.9)) for _ in range(pick(1, 1, 2, 3))]
        self.voices = [Voice(world, pick(0, 0, 0.3, 0.9)) for _ in range(pick(1, 1, 2, 3))]
        self.last_resort, self.managers_voice = Voice(world, pick(0, 0, 0, 0.5)), Voice(world, 0)
        self.transport = pick(*["local"] * 3, *SIMULATED)  # it alone has a phrase cache and a sink that fails
        self.sink = Sink(world, pick(0, 0, 0, 0, 0.2) * (self.transport == "local"))
        self.session = self.line = None
        self._speech, self._taken, self._speaking, self._prompts = ToneSpeech(), 0, [], 0

    @property
    def turns(self):
        return [response.turn for response in self.responses if response.reported]

    async def run(self):
        world, pick = self.world, self.world.pick
        unusual = {"chunking": pick("sentence", "whole"), "stream_audio": False, "warm": False, "speculate": False}
        unusual |= {
            "greeting": "Good day.",
            "idle_s": pick(0.5, 2),
            "max_call_s": 1 + world.moment(4),
            "half_duplex": True,
        }
        polite = {"greeting": STOCK} if world.polite and self.transport == "local" else {}
        self.agent = Agent(
            self.llms,
            self.voices,
            transcriber=self._speech,
            tools=(tools := world.tools()),
            sink=self.sink,
            phrase_cache_mb=(1 if world.polite else pick(None, None, 1, 0.01)) if self.transport == "local" else None,
            end_of_turn_model="off",
            hand_overs=[Agent(voice=pick(None, self.managers_voice), tools=tools)] if tools else [],
            **{name: value for name, value in unusual.items() if world.chance(0.12)} | polite,
        )
        world.desks = [self.agent, *self.agent.description.hand_overs]
        tasks_before = _task_count()
        with anyio.move_on_after(LONGEST_S) as patience, anyio.move_on_after(pick(world.moment(5), None, None, None)):
            try:
                await (self._locally() if self.transport == "local" else self._remotely())
            except FirstwordError as error:
                checks.require("cannot load" in str(error), "tasks", "the agent broke down", error)
        checks.require(not patience.cancelled_caught, "tasks", "it hung")
        checks.require(_task_count() == tasks_before, "tasks", "a task outlived the agent")
        checks.idle(world, ".*")

    async def _locally(self):
        async with self.agent:
            self.session = self.agent.session
            self.session.state.events.observers.append(self._note)
            if self.world.chance(0.7):
                await self._act(None)
                return
            send, frames = anyio.create_memory_object_stream(100)

            async def speak(samples):
                await send.send(Frame(samples, anyio.current_time() - len(samples) / SAMPLE_RATE))

            async def talk():
                await self.agent.talk(frames)
                tasks.cancel_scope.cancel()

            async with anyio.create_task_group() as tasks:
                tasks.start_soon(talk)
                with send:
                    await self._act(speak)

    async def _remotely(self):
        async def call(session):
            self.session = session
            try:
                await anyio.sleep(0.05)
                await self._act(self.line.send)
                await self._hang_up()
            finally:
                if not session.ended:
                    self.line.speaker.clear()

        async with Runtime(self.agent.description) as runtime, SIMULATED[self.transport]() as self.line:
            await runtime.load_hearing()
            await runtime.warm()
            await run_session(runtime, self.line.transport, observer=self._note, until=[call])

    async def _hang_up(self):
        await self.line.hang_up()
        await anyio.sleep(5)
        checks.require(False, "tasks", "the session outlived its caller")

    async def _act(self, speak):
        world, pick = self.world, self.world.pick
        for step in range(pick(1, 2, 2, 3)):
            match pick("type", "type", *["speak"] * (2 * bool(speak)), *["say", "stop"] * bool(step)):
                case "type":
                    await self._type()
                case "speak":
                    await self._say(speak, pick("stop", "what is it", "go and", "why", "yeah", "(coughs)"))
                case "say":
                    self.session.say("Quite so.", remember=world.chance(0.5), interruptible=world.chance(0.7))
                case "stop":
                    getattr(self.line, "stop", self.session.interrupt)()
            await anyio.sleep(pick(0, 0.15 + world.moment(1.5), 0.15 + world.moment(1.5), 4))
        if world.chance(0.7):
            await anyio.sleep(0.05)
            with anyio.move_on_after(60):
                await self.session.settled()

    async def _type(self):
        world, self._prompts = self.world, self._prompts + 1
        if hasattr(self.line, "type") and world.chance(0.7):
            self.line.type(f"prompt {self._prompts}")
            return
        response = self.session.reply(f"prompt {self._prompts}")
        if world.chance(0.4):
            with anyio.move_on_after(world.moment(2) if world.chance(0.3) else None):
                await response

    async def _say(self, speak, text):
        silence = np.zeros(round(self.world.pick(TAIL_S, 1) * SAMPLE_RATE), np.float32)
        samples = np.concatenate([self._speech.audio(text), silence])
        for offset in range(0, len(samples), FRAME):
            await anyio.sleep(len(frame := samples[offset : offset + FRAME]) / SAMPLE_RATE)
            await speak(frame)

    def _note(self, event):
        """What has been played belongs to the response that was last started."""
        self.events.append(event)
        if not isinstance(event, AgentSpeech) or event.state not in ("started", "ended"):
            return
        response = event.response
        begun = self._speaking and self._speaking[-1][0] is response
        words = self._take() if begun or event.state == "started" else []
        if self._speaking:
            self._speaking[-1][1].extend(words)
        else:
            checks.require(all(share < 0.6 for _, share in words), "history", "played outside any response", words)
        if event.state == "started":
            self._speaking += [] if begun else [(response, [])]
            return
        self.responses.append(response)
        self.played.append(self._speaking.pop()[1] if begun else [])
        if begun and not self._speaking:
            self.left_over += [name for name in ("LLM", "voice") if self.world.at_work[name]]

    def _take(self):
        if not self.line:
            return self.world.words_in(*self.sink.take())
        played, start = self.line.speaker.played, self._taken
        self._taken = len(played)
        return self.world.words_in(np.pad(played[start:], (0, 1)), self.line.speaker.sample_rate)

    def check(self):
        if self.faults:
            raise self.faults[0]
        voices = [*self.voices, self.last_resort] if len(self.voices) > 1 else self.voices
        may_fail = self.sink.frailty or any(all(one.frailty for one in chain) for chain in (self.llms, voices))
        for response, played in zip(self.responses, self.played, strict=True):
            if response.parts:
                checks.words(response.turn, self._meant(response), played, may_fail=may_fail)
                checks.heard(response.turn, played)
                checks.waits(response.turn, played)
        checks.require(not self.left_over, "tasks", "still at work after its turn", self.left_over)
        if self.session:
            history = self.session.history
            checks.history(history, self.responses)
            checks.taken_back(history, [event.response for event in self.events if isinstance(event, TakenBack)])
            checks.tools(history, self.world)
        idle = [event.count for event in self.events if isinstance(event, Idle)]
        checks.require(max(idle, default=0) <= 2, "tasks", "it did not hang up on silence", idle)

    def _meant(self, response):
        if not response.from_llm:
            return response.turn.prompt
        script = self.world.script(response.turn.prompt)
        if response.turn.prompt and (response.has_own_prompt or len(script) == 1):
            return " ".join(text for text, _ in script)
        return response.turn.reply  # it may go on from an earlier answer's rounds


def _task_count(task=None):
    task = task or trio.lowlevel.current_root_task()
    return 1 + sum(_task_count(child) for nursery in task.child_nurseries for child in nursery.child_tasks)
