"""Real LangChain, LangGraph and Pydantic AI agents, around scripted models."""

import json
import warnings

import anyio
import pydantic_ai
import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import create_react_agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from firstword.agent import Agent, FirstwordError
from firstword.agent.llm import conformance, from_langchain, from_pydantic_ai
from tests.agent.llm.helpers import answer, assistant, until, user
from tests.fakes import Recorder, ToneVoice

pytestmark = pytest.mark.anyio

ANSWER = ["It is", " sunny", " today."]


@pytest.fixture(autouse=True)
def no_tracing_service(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


class Script:
    """A model that says "Checking." and calls its tool, if it has one, and then answers."""

    def __init__(self, tool_s=0.0):
        self.tool_s, self.events, self.requests = tool_s, [], []

    async def weather(self) -> str:
        """The weather."""
        self.events.append("started")
        try:
            await anyio.sleep(self.tool_s)
        finally:
            self.events.append("ended")
        return "sunny"

    def chat_model(script):
        class Model(BaseChatModel):
            has_tools: bool = False
            _llm_type = "scripted"
            _generate = None

            def bind_tools(self, tools, **_):
                return Model(has_tools=True)

            async def _astream(self, messages, *_, **__):
                script.requests.append([message.content for message in messages])
                if self.has_tools and messages[-1].type != "tool":
                    call = {"name": "weather", "args": "{}", "id": "1", "index": 0}
                    chunks = [AIMessageChunk("Checking."), AIMessageChunk("", tool_call_chunks=[call])]
                else:
                    chunks = map(AIMessageChunk, ANSWER)
                for chunk in chunks:
                    yield ChatGenerationChunk(message=chunk)

        return Model()

    def graph(self, **options):
        with warnings.catch_warnings(action="ignore"):  # it has moved to the langchain package
            graph = create_react_agent(self.chat_model(), [tool(self.weather)], checkpointer=InMemorySaver())
        return from_langchain(graph, **options)

    def pydantic(self, has_tools=True, **options):
        async def write(messages, info):
            parts = [part for message in messages for part in message.parts]
            self.requests.append([info.instructions, *(getattr(part, "content", "") for part in parts)])
            if info.function_tools and parts[-1].part_kind != "tool-return":
                yield "Checking."
                yield {1: DeltaToolCall("weather", json.dumps({}))}
            else:
                for text in ANSWER:
                    yield text

        model, tools = FunctionModel(stream_function=write), [self.weather] * has_tools
        return from_pydantic_ai(pydantic_ai.Agent(model, system_prompt="Own.", tools=tools), **options)


both = pytest.mark.parametrize("make", [Script.graph, Script.pydantic])


def agent_on(llm, **settings):
    return Agent(llm, ToneVoice(), sink=Recorder(real_time=False), **settings)


@both
async def test_conforms(make):
    for check in conformance.CHECKS:
        await check(make(Script()))


@both
async def test_only_the_answer_is_spoken_and_a_slow_tool_is_a_wait_and_no_time_out(make):
    async with make(Script()) as llm:
        await answer(llm)  # the framework's first run is slow
    async with agent_on(make(Script(tool_s=0.8)), timeout_s=0.6) as agent:
        turn = await agent.reply("Weather?")
    assert (turn.heard, turn.error) == ("It is sunny today.", None) and turn.waits["tool"] > 700


@both
async def test_an_interruption_cancels_its_tool(make):
    script = Script(tool_s=60)
    async with agent_on(make(script)) as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(agent.reply, "Weather?")
        await until(lambda: script.events)
        agent.interrupt()
        await until(lambda: script.events == ["started", "ended"])
        script.tool_s = 0
        assert (await agent.reply("Again")).heard == "It is sunny today."


@both
async def test_a_tool_that_hangs_is_given_up(make):
    async with make(script := Script(tool_s=60), tool_timeout_s=0.1) as llm:
        with pytest.raises(FirstwordError, match="larger tool_timeout_s"):
            await answer(llm)
        await until(lambda: script.events == ["started", "ended"])


@both
async def test_it_sees_each_callers_own_history_and_the_context(make):
    async with make(script := Script()) as llm:
        await answer(llm, user("Another caller"))
        await answer(llm, assistant("Luigi's."), {"role": "system", "content": "Context."}, user("Weather?"))
    assert set(script.requests[2]) == {"Luigi's.", "Context.", "Weather?", *["Own."] * (make is Script.pydantic)}


@pytest.mark.parametrize(
    "make",
    [
        lambda script: from_langchain(script.chat_model()),
        lambda script: from_langchain(ChatPromptTemplate(["Q: {question}"]) | script.chat_model() | StrOutputParser()),
        lambda script: from_langchain(ChatPromptTemplate([("placeholder", "{messages}")]) | script.chat_model()),
        lambda script: script.pydantic(has_tools=False),
    ],
)
async def test_an_answer_that_no_tool_can_follow_is_spoken_as_it_is_written(make):
    async with make(script := Script()) as llm:
        assert [text async for text in llm([user("Weather?")]) if text] == ANSWER
    assert script.requests[0][-1].endswith("Weather?")


@pytest.mark.parametrize("make", [lambda s: s.graph(stream_node="agent"), lambda s: s.pydantic(stream=True)])
async def test_streaming_can_be_asked_for(make):
    async with make(Script()) as llm:
        assert [text async for text in llm([user("Weather?")]) if text.strip()] == ["Checking.", *ANSWER]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: from_langchain(print), "not a runnable"),
        (lambda: from_pydantic_ai(print), "not a Pydantic AI agent"),
        (lambda: Script().graph(stream_node="agnet"), "choose from agent, tools"),
        (lambda: from_langchain(ChatPromptTemplate(["{a} {b}"])), "takes a, b; give make_input"),
    ],
)
def test_what_cannot_be_adapted_says_why(make, message):
    with pytest.raises(FirstwordError, match=message):
        make()


@pytest.mark.parametrize("rest", [[], [("human", "{question}")]])
async def test_a_placeholder_of_any_name_gets_the_conversation(rest):
    script = Script()
    async with from_langchain(ChatPromptTemplate([MessagesPlaceholder("talk"), *rest]) | script.chat_model()) as llm:
        await answer(llm, user("One"), assistant("Two"), user("Three"))
    assert script.requests == [["One", "Two", "Three"]]


async def test_an_output_that_holds_no_known_answer_is_an_error_and_an_empty_one_is_not():
    async with from_langchain(RunnableLambda(lambda _: {"result": "Hello."})) as llm:
        with pytest.raises(FirstwordError, match="output is a dict of result; end it with"):
            await answer(llm)
    async with from_langchain(RunnableLambda(lambda _: {"answer": ""})) as llm:
        assert await answer(llm) == ""
