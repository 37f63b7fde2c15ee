from contextlib import asynccontextmanager

import pytest

from firstword.agent.testing import virtual_clock
from firstword.agent.testing.lines import DirectLine
from firstword.agent.transports import conformance
from tests.agent.transports.lines import LINES, realtime


@pytest.mark.parametrize("line", [*LINES.values(), lambda: DirectLine().connected()], ids=[*LINES, "direct"])
@pytest.mark.parametrize("check", conformance.CHECKS)
@virtual_clock
async def test_every_transport_conforms(check, line):
    await check(line)


def never_begins(line):
    async def run(session):
        async for frame in line._unheard:
            await session.hear(frame)

    line.run = run


def drops_audio(line):
    line.speaker.play = lambda samples: None


def never_clears(line):
    line.speaker.clear = lambda: None


@pytest.mark.parametrize(
    ("connect", "fault", "check", "message"),
    [
        (lambda: DirectLine().connected(), never_begins, conformance.plays_the_greeting_whole, "session.begin"),
        (realtime, drops_audio, conformance.carries_a_spoken_turn_and_times_it, "the caller had 0.0"),
        (realtime, never_clears, conformance.falls_silent_when_talked_over_and_knows_what_was_heard, "and played"),
    ],
)
@virtual_clock
async def test_the_checks_catch_faulty_transports(connect, fault, check, message):
    @asynccontextmanager
    async def faulty():
        async with connect() as line:
            fault(line)
            yield line

    with pytest.raises(AssertionError, match=message):
        await check(faulty)
