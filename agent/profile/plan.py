"""Works out which prompts go through which variants."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from firstword.agent.hearing import SoundFile
from firstword.agent.profile.options import Options
from firstword.agent.profile.prompts import BUILT_IN, read_prompts
from firstword.agent.profile.replay import ReplayedLLM, recorded_settings, replayable
from firstword.agent.profile.spoken import recordings
from firstword.agent.profile.texts import varied_texts
from firstword.agent.profile.variants import Variant, compared, ladder
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace.records import Record

TURNS = 20
LADDER_TURNS = 10
VOICE_TEXTS = 1_000


@dataclass
class Plan:
    prompts: Sequence[str | SoundFile]
    variants: list[Variant]
    recorded: list[Record]
    """In a replay, the turn that each prompt comes from."""


def plan(options: Options) -> Plan:
    given, recorded = dict(options.given), []
    keys = {change.partition("=")[0].strip() for change in options.compare}
    if keys & {"llm", "model", "system"} and (options.replay or options.voice_only):
        raise FirstwordError("this run uses no LLM, so none can be compared; compare voices, or other settings")
    if keys & {"buffer_ms", "speaker"} and not options.play:
        raise FirstwordError("buffer_ms and speaker matter only on the real device; add --play to compare them")

    prompts: Sequence[str | SoundFile]
    if options.replay:
        recorded = replayable(options.replay, options.turns)
        prompts = [record.turn.prompt for record in recorded]
        given["llm"] = ReplayedLLM(recorded)
    else:
        prompts = _prompts(options)
    if options.voice_only:
        given["llm"] = False

    if options.ladder:
        variants = ladder(given)
    elif options.compare:
        variants = compared(given, options.compare)
    else:
        variants = [Variant("replayed" if recorded else "", given)]
    if recorded:
        for variant in variants:
            variant.given = variant.given | recorded_settings(recorded[-1], variant.given)
    return Plan(prompts, variants, recorded)


def _prompts(options: Options) -> Sequence[str | SoundFile]:
    if options.voice_only and not options.prompts:
        return varied_texts(options.turns or VOICE_TEXTS)
    spoken = recordings(options.prompts) if options.prompts else []
    if spoken and (options.voice_only or options.ladder):
        raise FirstwordError("--ladder and --voice-only take written prompts; give text, or use --compare")
    prompts: Sequence[str | SoundFile] = spoken or read_prompts(options.prompts or BUILT_IN)
    usual = len(prompts) if options.prompts else LADDER_TURNS if options.ladder else TURNS
    return list(itertools.islice(itertools.cycle(prompts), options.turns or usual))
