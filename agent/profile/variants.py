"""The settings that one run sets side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from firstword.agent.agent import Agent
from firstword.agent.loading import agent_with, settings_of
from firstword.agent.settings import Settings
from firstword.agent.tracing import saved_settings
from firstword.pipeline.contracts import Sink
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace.records import without_credentials

BACKENDS = ("llm", "voice")
NOT_COMPARABLE = ("out", "trace", "trace_text", "budgets")


class Step(NamedTuple):
    meaning: str
    chunking: str
    stream_audio: bool
    warm: bool = True


LADDER = {
    "cold": Step("Each turn has to load the models", "whole", stream_audio=False, warm=False),
    "warmed": Step("Models are loaded; nothing is streamed", "whole", stream_audio=False),
    "tokens streamed": Step("The voice gets each sentence as it ends", "sentence", stream_audio=False),
    "audio streamed": Step("Audio plays from its first chunk", "sentence", stream_audio=True),
    "early start": Step("The voice starts on the first words", "early", stream_audio=True),
}
COLD_NOTE = "The cold step makes a new agent for every turn, but Python's imports and the OS file cache stay warm."


@dataclass
class Variant:
    name: str
    given: dict[str, Any]
    """Keywords for `Agent`."""
    always_cold: bool = False

    @cached_property
    def settings(self) -> Settings:
        return settings_of({name: value for name, value in self.given.items() if name not in self._objects()})

    @cached_property
    def saved(self) -> dict[str, Any]:
        """Its settings as a trace holds them. A backend that was given as an object has no name to save."""
        unnamed = [*agent_with(**self.given).description.objects] if "agent" in self.given else self._objects()
        unnamed += ["model"] if "llm" in unnamed else []
        return {name: value for name, value in saved_settings(self.settings).items() if name not in unnamed}

    def agent(self, sink: Sink) -> Agent:
        agent = agent_with(sink=sink, **self.given, phrase_cache_mb=0)  # a hit would measure nothing
        # The profiler sees to the trace and the budgets for all variants, and times answers alone.
        agent.settings = replace(agent.settings, trace=None, budgets={}, greeting=None, idle_s=None, record=None)
        return agent

    def _objects(self) -> list[str]:
        return [name for name in BACKENDS if not isinstance(self.given.get(name), str | list | None)]


def ladder(given: dict[str, Any]) -> list[Variant]:
    return [
        Variant(
            name,
            given | {"chunking": step.chunking, "stream_audio": step.stream_audio, "warm": step.warm},
            always_cold=not step.warm,
        )
        for name, step in LADDER.items()
    ]


def compared(given: dict[str, Any], changes: Sequence[str]) -> list[Variant]:
    """A variant for each KEY=VALUE. One alone is set against the settings as they are."""
    variants = [Variant("baseline", given)] if len(changes) == 1 else []
    for number, change in enumerate(changes, 1):
        key, _, value = (part.strip() for part in change.partition("="))
        key = key.lstrip("-").replace("-", "_")
        if not value or not key.isidentifier():
            raise FirstwordError(f"bad --compare {change!r}; write it as llm=paced, voice=piper:NAME or config=FILE")
        if key == "phrase_cache_mb":
            raise FirstwordError("profile always runs without the phrase cache; see its hits with `firstword chat`")
        if key in NOT_COMPARABLE:
            raise FirstwordError(f"{key} does not change how fast a turn is; compare llm, voice, config or the like")
        settings_of({key: value})
        # The name goes into traces, which may have to hold no text.
        name = f"system prompt {number}" if key == "system" else f"{key}={without_credentials(value)}"
        if any(variant.name == name for variant in variants):
            name += f" ({number})"
        variants.append(Variant(name, given | {key: value}))
    return variants
