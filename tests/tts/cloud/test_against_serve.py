"""The OpenAI-compatible voice, with `firstword serve` as its server."""

import pytest

from firstword.agent import Agent
from firstword.tts import choose_voice
from firstword.tts.conformance import CHECKS
from tests.agent.hearing.fakes import transcriber
from tests.agent.server.running import running
from tests.fakes import WORD_S, Recorder, ToneVoice, scripted
from tests.tts.cloud.servers import RATE


@pytest.mark.anyio
async def test_one_firstword_speaks_through_another():
    reply, remote, sink = "Yes, it is open. Come in.", ToneVoice(), Recorder(real_time=False)
    with running(llm=scripted("Unused."), voice=remote, transcriber=transcriber()) as url:
        async with Agent(scripted(reply, first_s=0, token_s=0), voice := choose_voice(f"{url}/v1"), sink=sink) as agent:
            turn = await agent.reply("Is it open?")
            assert (turn.error, turn.heard, turn.cold, remote.said) == (None, reply, False, reply)
            assert (sink.audio != 0).sum() / RATE == pytest.approx(6 * WORD_S, rel=0.05)
            for check in CHECKS:
                await check(voice)
