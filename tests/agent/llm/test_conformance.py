import asyncio

import anyio
import pytest

from firstword.agent.llm import choose_llm, conformance
from tests.agent.llm.helpers import SMALL_MODEL
from tests.llm_server import ending, words

every_check = pytest.mark.parametrize("check", conformance.CHECKS, ids=lambda check: check.__name__)


async def smallest(messages):
    yield "Hello "
    yield "there."


@every_check
@pytest.mark.parametrize("spec", ["paced", f"{__name__}:smallest"])
def test_backends_without_resources(check, spec, virtual_clock):
    anyio.run(check, choose_llm(spec), **virtual_clock)


@every_check
@pytest.mark.parametrize("spec", ["openai", "groq", "anthropic", "gemini", "ollama:tiny", "{url}"])
def test_remote_backends(check, spec, server):
    server.replies = [[*words("It is"), 0.005, *words(" Paris."), *ending()]]
    anyio.run(check, choose_llm(spec.format(url=server.url)))


@every_check
def test_the_embedded_backend(check):
    anyio.run(check, choose_llm(f"local:{SMALL_MODEL}", max_tokens=4))


async def yields_bytes(messages):
    yield b"Hello."


async def edits_history(messages):
    messages.pop()
    yield "Hello."


async def yields_inside_a_timeout(messages):
    with anyio.fail_after(5):
        yield "Hello."


async def detaches_a_task(messages):
    messages.append(asyncio.create_task(asyncio.sleep(5)))
    yield "Hello."


class StaysBusy:
    busy = False

    async def __call__(self, messages):
        if not self.busy:
            self.busy = True
            yield "Hello."
            self.busy = False


@pytest.mark.parametrize(
    ("llm", "check", "message"),
    [
        (yields_bytes, conformance.streams_text, "neither a string"),
        (edits_history, conformance.takes_an_interrupted_history_and_leaves_it_unchanged, "changed the messages"),
        (yields_inside_a_timeout, conformance.yields_outside_cancel_scopes, "inside a cancel scope"),
        (detaches_a_task, conformance.leaves_no_task_running, "left tasks running"),
        (StaysBusy(), conformance.answers_after_an_interruption, "no text"),
    ],
)
def test_the_checks_catch_faulty_backends(llm, check, message):
    with pytest.raises(AssertionError, match=message):
        anyio.run(check, llm)
