import subprocess
import sys

import anyio
import pytest

from firstword.agent import Agent, FirstwordError
from tests.fakes import Recorder, ToneVoice, on_virtual_clock, scripted
from tests.llm_server import LLMServer, Refusal


class SlowToLoad(ToneVoice):
    entered = left = 0

    async def __aenter__(self):
        await anyio.sleep(2)
        self.entered += 1

    async def __aexit__(self, *_):
        self.left += 1


@pytest.mark.parametrize("warm", [True, False])
@on_virtual_clock
async def test_only_a_turn_that_loads_is_cold_and_each_has_its_own_timings(warm):
    voice = SlowToLoad()
    async with Agent(scripted("Hello there."), voice, sink=Recorder(), warm=warm) as agent:
        first, second = await agent.reply("One"), await agent.reply("Two")
    assert (first.cold, first.waits.get("load")) == (not warm, None if warm else 2000)
    assert (first.ttfaw_ms, second.ttfaw_ms, second.cold) == (220 if warm else 2220, 220, False)
    assert (voice.entered, voice.left) == (1, 1)


@on_virtual_clock
async def test_the_llm_sees_the_conversation_and_prepares_between_turns():
    llm, prepared = scripted("Hello."), []

    async def prepare(messages):
        prepared.append(len(messages))
        if len(messages) > 1:
            await anyio.sleep_forever()

    llm.prepare = prepare
    async with Agent(llm, ToneVoice(), sink=Recorder(), system="Be brief.") as agent:
        await agent.reply("One")
        await anyio.sleep(1)
        await agent.say("This is not part of it.")
        await agent.reply("Two")
        agent.forget()
        await agent.reply("Three")
    assert [message["content"] for message in llm.requests[1]] == ["Be brief.", "One", "Hello.", "Two"]
    assert [message["content"] for message in llm.requests[2]] == ["Be brief.", "Three"]
    assert prepared[:2] == [1, 3]


@on_virtual_clock
async def test_a_long_conversation_stays_within_its_limit_and_keeps_its_start_stable():
    llm = scripted("That is a fair question, and here is my answer.")
    async with Agent(llm, ToneVoice(), sink=Recorder(real_time=False), history_tokens=300) as agent:
        for number in range(60):
            await agent.reply(f"Question {number}")
        await agent.reply("long " * 5000)
        await agent.reply("Last")
    del llm.requests[-2]
    assert max(sum(len(message["content"]) for message in request[1:]) for request in llm.requests) < 300 * 3
    assert {request[0]["role"] + request[1]["role"] for request in llm.requests} == {"systemuser"}
    assert len({request[1]["content"] for request in llm.requests}) < 15


@on_virtual_clock
async def test_a_turn_that_fails_unheard_stays_out_of_the_history():
    async with Agent(scripted(ValueError("no")), ToneVoice(), sink=Recorder(), system="") as agent:
        assert (await agent.reply("Hi")).error
        assert agent.history == []


@on_virtual_clock
async def test_replies_asked_for_together_take_turns():
    voice = ToneVoice()
    async with Agent(False, voice, sink=Recorder()) as agent, anyio.create_task_group() as tasks:
        for _ in range(2):
            tasks.start_soon(agent.say, "One. Two.")
    assert voice.said == "One. Two. One. Two."


@on_virtual_clock
async def test_pronunciations_reach_the_voice_but_not_the_history():
    voice = ToneVoice()
    async with Agent(scripted("Use SQL here."), voice, sink=Recorder(), pronunciations={"SQL": "sequel"}) as agent:
        turn = await agent.reply("Hi")
    assert (voice.said, turn.heard) == ("Use sequel here.", "Use SQL here.")


@on_virtual_clock
async def test_errors_come_out_as_themselves_and_not_in_groups():
    class Broken(ToneVoice):
        async def __aenter__(self):
            raise FirstwordError("no such voice")

        async def __aexit__(self, *_): ...

    with pytest.raises(FirstwordError, match="no such voice"):
        async with Agent(False, Broken(), sink=Recorder()):
            pass
    with pytest.raises(KeyError):
        async with Agent(False, SlowToLoad(), sink=Recorder()):
            raise KeyError
    with pytest.raises(FirstwordError, match="async with"):
        await Agent(False, ToneVoice()).say("Hi")


def test_importing_the_agent_loads_no_heavy_library():
    heavy = {"numpy", "openai", "onnxruntime", "onnx", "sounddevice", "huggingface_hub", "pydantic", "rich", "torch"}
    code = "import sys; from firstword.agent import Agent; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True).stdout
    assert not heavy & set(loaded.split())


@on_virtual_clock
async def test_a_plug_in_that_cannot_load_is_named_whether_or_not_the_agent_warms():
    class Broken(SlowToLoad):
        async def __aenter__(self):
            raise KeyError("weights")

    with pytest.raises(FirstwordError, match=r"Broken> failed \(KeyError"):
        async with Agent(False, Broken(), sink=Recorder()):
            pass
    async with Agent(scripted("Hi."), Broken(), sink=Recorder(), warm=False, system="") as agent:
        turn = await agent.reply("Hi")
    assert "Broken> failed" in turn.error
    assert (turn.cold, agent.history) == (True, [])


@pytest.mark.anyio
async def test_a_server_that_refuses_two_prompts_in_a_row_gets_them_joined():
    with LLMServer(Refusal(500, "Conversation roles must alternate"), "Fine.") as server:
        async with Agent(server.url, ToneVoice(), sink=Recorder(real_time=False), system="") as agent:
            agent.history = [{"role": "user", "content": "One"}]
            assert (await agent.reply("Two")).heard == "Fine."
    assert server.chats[-1].body["messages"] == [{"role": "user", "content": "One\nTwo"}]


@on_virtual_clock
async def test_a_cancel_closes_the_backends_only_after_the_reply_has_ended():
    voice, closed_by_then = SlowToLoad(), []

    async def llm(messages):
        try:
            yield "One two three"
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.1)
            closed_by_then.append(voice.left)

    with anyio.move_on_after(3):
        async with Agent(llm, voice, sink=Recorder()) as agent:
            await agent.reply("Hi")
    assert (closed_by_then, voice.left) == ([0], 1)


@on_virtual_clock
async def test_a_long_piece_of_text_is_shown_before_any_of_it_is_spoken():
    voice, spoken_when_shown = ToneVoice(), []
    async with Agent(False, voice, sink=Recorder(), on_text=lambda _: spoken_when_shown.append(voice.said)) as agent:
        await agent.say("One more. " * 100)
    assert spoken_when_shown == [""]
