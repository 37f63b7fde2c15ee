"""Puts prompts through real agents, one turn at a time."""

import gc
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import anyio

from firstword.agent.agent import Agent
from firstword.agent.hearing import SoundFile
from firstword.agent.profile.replay import ReplayedLLM
from firstword.agent.profile.sound import Sound
from firstword.agent.profile.spoken import last_turn
from firstword.agent.profile.summary import Clip
from firstword.agent.profile.variants import Variant
from firstword.agent.session import Event, TurnEnded
from firstword.pipeline.trace.records import Record
from firstword.pipeline.trace.turn import Turn, rounded

SETTLE_S = 0.05  # between turns, as in a conversation, an LLM gets ready for the next one


@dataclass
class Runner:
    prompts: Sequence[str | SoundFile]
    sound: Sound
    on_turn: Callable[[int, Record, Clip | None], None]
    """Gets the prompt's number with each finished turn. A turn that is cancelled is not passed on."""

    def __post_init__(self) -> None:
        self._run = secrets.token_hex(4)  # keeps the rounds of two runs apart in one trace
        self._turns: list[Turn] = []

    async def interleaved(self, variants: Sequence[Variant]) -> None:
        """Each prompt goes to every variant, in an order that turns, so that drift falls on all alike."""
        async with self._open(variants) as agents:
            for number in range(len(self.prompts)):
                for place in range(len(variants)):
                    index = (number + place) % len(variants)
                    await self._turn(agents[index], variants[index], number)

    async def in_order(self, variants: Sequence[Variant]) -> None:
        """One variant after another, so that only one holds its models."""
        for variant in variants:
            if variant.always_cold:
                await self._cold_turns(variant)
            else:
                await self.interleaved([variant])

    async def _cold_turns(self, variant: Variant) -> None:
        async with self._agent(Variant(variant.name, variant.given | {"warm": True})):
            pass  # a download or a conversion happens once, and belongs to no turn
        for number in range(len(self.prompts)):
            gc.collect()
            async with self._agent(variant) as agent:
                await self._turn(agent, variant, number)

    def _agent(self, variant: Variant) -> Agent:
        return variant.agent(self.sound.sink(variant.settings))

    @asynccontextmanager
    async def _open(self, variants: Sequence[Variant]) -> AsyncIterator[list[Agent]]:
        agents = [self._agent(variant) for variant in variants]  # a bad name fails before anything loads
        async with AsyncExitStack() as stack:
            for agent in agents:
                await stack.enter_async_context(agent)
            gc.freeze()  # as the other commands do, so that no turn pays for a pass over the loaded models
            stack.callback(gc.unfreeze)
            yield agents

    async def _turn(self, agent: Agent, variant: Variant, number: int) -> None:
        llm, prompt = variant.given.get("llm"), self.prompts[number]
        voice_only = llm is False
        if isinstance(llm, ReplayedLLM):
            llm.cue(number)
        agent.forget()
        await anyio.sleep(0 if voice_only else SETTLE_S)
        clock = anyio.current_time()
        self._turns.clear()
        if isinstance(prompt, SoundFile):
            with agent.session.observing(self._note):
                await agent.talk(prompt)
            turn = last_turn(self._turns, prompt)
        else:
            turn = await (agent.say(prompt) if voice_only else agent.reply(prompt))
        # The simulated timeline skips what is left to play, so a turn ends with its last sample.
        last_sample_ms = rounded((anyio.current_time() - clock) * 1000) if voice_only else None
        await anyio.lowlevel.checkpoint_if_cancelled()
        record = Record(turn, variant.saved, variant.name, f"{self._run}-{number}", last_sample_ms)
        self.on_turn(number, record, self.sound.take())

    def _note(self, event: Event) -> None:
        if isinstance(event, TurnEnded) and event.answered:
            self._turns.append(event.turn)
