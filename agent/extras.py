"""Uses what a backend can do beyond its contract, if it can: get ready, and judge whether the user has finished."""

from collections.abc import Callable

import anyio

from firstword.agent.backends import blaming
from firstword.pipeline.contracts import JudgesEndings, LanguageModel, Message, Prepares, Voice, Warms
from firstword.pipeline.errors import describe
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace import stage

logger = get_logger(__name__)


async def warm(llm: LanguageModel | None, voice: Voice, messages: list[Message]) -> None:
    """First uses are slow, and no listener should wait for one."""
    from firstword.pipeline.text import speakable

    speakable("It is 5 p.m., and *warm*.", language=voice.language)
    if isinstance(llm, Prepares):
        with blaming(llm):
            await llm.prepare(messages)
    if isinstance(voice, Warms):
        with blaming(voice):
            await voice.warm()


async def prepare(llm: Prepares, messages: Callable[[], list[Message]], scope: anyio.CancelScope) -> None:
    with scope:
        await anyio.lowlevel.checkpoint()
        try:
            await llm.prepare(messages())
        except Exception as error:  # if it matters, the next reply meets it too, and reports it
            logger.debug("the LLM could not prepare: %s", describe(error))


async def chance_of_ending(llm: JudgesEndings, messages: list[Message]) -> float:
    try:
        with stage("llm_first_token"):
            return await llm.chance_of_ending(messages)
    except Exception as error:  # as above
        logger.debug("the LLM could not judge an ending: %s", describe(error))
        return 0.0
