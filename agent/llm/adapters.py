"""Agents of other frameworks as language models. The frameworks are imported only by those who use them."""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, aclosing, asynccontextmanager
from functools import partial
from typing import Any, Self

import anyio

from firstword.agent.llm.messages import BEFORE_GREETING, text_of
from firstword.agent.llm.running import DeadlineMissed, RunningRequest
from firstword.pipeline.contracts import LanguageModel, Message, ToolCall
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.net.background import background_tasks
from firstword.pipeline.streams import BUSY
from firstword.pipeline.trace.marks import add_usage, stage

BUSY_EVERY_S = 0.1
ANSWER_KEYS = ("output", "answer", "text")
HISTORY_VARIABLES = ("chat_history", "history")


def from_langchain(
    runnable: Any,
    *,
    stream_node: str | None = None,
    make_input: Callable[[list[Message]], Any] | None = None,
    config: dict[str, Any] | None = None,
    tool_timeout_s: float = 60.0,
) -> LanguageModel:
    """A LangChain runnable or a compiled LangGraph graph, as an `llm`.

    A runnable's output is spoken as it streams. A graph's last message is spoken when the graph ends, unless
    `stream_node` names the node whose model is to be spoken as it writes. `make_input` turns the messages into the
    runnable's input, and `config` is LangChain's.
    """
    if not hasattr(runnable, "astream_events"):
        raise FirstwordError(
            f"a {type(runnable).__name__} is not a runnable; give a model, a chain or a compiled graph"
        )
    if stream_node and stream_node not in (nodes := [n for n in getattr(runnable, "nodes", ()) if n != "__start__"]):
        raise FirstwordError(f"there is no node {stream_node!r}; choose from {', '.join(nodes) or 'those of a graph'}")
    return _LangChain(runnable, stream_node, make_input, config or {}, tool_timeout_s)


def from_pydantic_ai(
    agent: Any, *, stream: bool | None = None, tool_timeout_s: float = 60.0, **run_options: Any
) -> LanguageModel:
    """A Pydantic AI agent, as an `llm`. `run_options`, such as `deps`, go to each of its runs.

    With `stream`, text is spoken as it is written, even if a tool call then shows that it was not the answer. By
    default that is done only for an agent that has no tools and no output validators.
    """
    if not hasattr(agent, "run_stream_events"):
        raise FirstwordError(f"a {type(agent).__name__} is not a Pydantic AI agent; give a pydantic_ai.Agent")
    return _PydanticAI(agent, stream, run_options, tool_timeout_s)


class _RunningTools:
    """The turn's `tool` wait lasts while any of them runs."""

    def __init__(self) -> None:
        self.since = math.inf
        self._ids: set[str] = set()
        self._wait = ExitStack()

    def start(self, call_id: str) -> None:
        if not self._ids:
            self._wait.enter_context(stage("tool"))
            self.since = anyio.current_time()
        self._ids.add(call_id)

    def end(self, call_id: str) -> None:
        self._ids.discard(call_id)
        if not self._ids:
            self.close()

    def close(self) -> None:
        self._ids.clear()
        self._wait.close()
        self.since = math.inf


class _Adapter(anyio.AsyncContextManagerMixin, ABC):
    """Each run has a task of its own, so that the turn can be told that a slow tool is still at work."""

    def __init__(self, tool_timeout_s: float) -> None:
        self._tool_timeout_s = tool_timeout_s
        self._start_soon: Callable[..., object] | None = None

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        async with background_tasks() as tasks:
            self._start_soon = tasks.start_soon
            try:
                yield self
            finally:
                self._start_soon = None

    async def __call__(self, messages: list[Message], /) -> AsyncIterator[str | ToolCall]:
        if self._start_soon is None:
            raise RuntimeError("enter this language model with `async with` before using it")
        tools = _RunningTools()
        spoken = [  # the calls of other LLMs of a chain mean nothing to this agent
            {"role": message["role"], "content": text}
            for message in messages
            if message["role"] != "tool" and (text := text_of(message.get("content")))
        ]
        try:
            async with RunningRequest(partial(self._run, spoken, tools), self._start_soon) as run:
                while True:
                    try:
                        item = await run.next(anyio.current_time() + BUSY_EVERY_S)
                    except DeadlineMissed:
                        item = BUSY if tools.since < math.inf else ""
                    if item is None:
                        return
                    if anyio.current_time() > tools.since + self._tool_timeout_s:
                        raise FirstwordError(
                            f"the agent's tools gave no result in {self._tool_timeout_s:g} s; "
                            "check them, or give the adapter a larger tool_timeout_s"
                        )
                    yield item
        finally:
            tools.close()

    @abstractmethod
    def _run(self, messages: list[Message], tools: _RunningTools) -> AsyncIterator[str]:
        """The answer, with `BUSY` for each sign of work on it."""


class _LangChain(_Adapter):
    def __init__(
        self,
        runnable: Any,
        stream_node: str | None,
        make_input: Callable[[list[Message]], Any] | None,
        config: dict[str, Any],
        tool_timeout_s: float,
    ) -> None:
        super().__init__(tool_timeout_s)
        self._is_graph = hasattr(runnable, "checkpointer")
        self._remembers = bool(getattr(runnable, "checkpointer", None)) and "thread_id" in config.get(
            "configurable", {}
        )
        if self._is_graph and runnable.checkpointer and not self._remembers:
            runnable = runnable.copy({"checkpointer": None})  # each caller's history is the session's
        self._runnable, self._stream_node, self._config = runnable, stream_node, config
        self._make_input = make_input or self._input_maker()

    def _input_maker(self) -> Callable[[list[Message]], Any]:
        if self._is_graph:
            return lambda messages: {"messages": messages[-1:] if self._remembers else messages}
        variables = self._runnable.get_input_jsonschema().get("properties", {})
        if "messages" in variables:
            return lambda messages: {"messages": messages}
        variables = {name: schema for name, schema in variables.items() if name != "agent_scratchpad"}
        history = [name for name, each in variables.items() if name in HISTORY_VARIABLES or _holds_messages(each)]
        prompts = [name for name in variables if name not in history]
        if len(prompts) > 1:
            raise FirstwordError(f"the runnable takes {', '.join(prompts)}; give make_input, to fill them in")
        if not prompts:
            return (lambda messages: dict.fromkeys(history, messages)) if history else list
        return lambda messages: {prompts[0]: _prompt(messages), **dict.fromkeys(history, _earlier(messages))}

    async def _run(self, messages: list[Message], tools: _RunningTools) -> AsyncIterator[str]:
        streamed = ""  # by the latest model that is spoken
        events = self._runnable.astream_events(self._make_input(messages), self._config, version="v2")
        async with aclosing(events):
            async for event in events:
                kind, data, text = event["event"], event["data"], ""
                if kind == "on_tool_start":
                    tools.start(event["run_id"])
                elif kind in ("on_tool_end", "on_tool_error"):
                    tools.end(event["run_id"])
                elif kind == "on_chat_model_end" and (usage := getattr(data.get("output"), "usage_metadata", None)):
                    add_usage(input_tokens=usage["input_tokens"], output_tokens=usage["output_tokens"])
                if not self._is_graph:
                    if kind.endswith("_stream") and not event["parent_ids"]:
                        text = _text_in(data["chunk"])
                        streamed += text
                    elif kind == "on_chain_end" and not event["parent_ids"] and not streamed:
                        _refuse_unknown_output(data.get("output"))
                elif kind == "on_chain_end" and not event["parent_ids"]:
                    if not (answer := _text_in(data.get("output"))) and not streamed:
                        raise FirstwordError(
                            "the graph ended without an answer; have it add an AI message to `messages`"
                        )
                    text = "" if answer.strip() in streamed else answer
                elif self._stream_node and event["metadata"].get("langgraph_node") == self._stream_node:
                    if kind == "on_chat_model_stream":
                        text = _text_in(data["chunk"])
                        streamed += text
                    elif kind == "on_chat_model_end" and streamed:
                        text = "\n\n"
                yield text or BUSY


class _PydanticAI(_Adapter):
    def __init__(self, agent: Any, stream: bool | None, run_options: dict[str, Any], tool_timeout_s: float) -> None:
        super().__init__(tool_timeout_s)
        self._agent, self._stream, self._run_options = agent, stream, run_options

    def _writes_only_its_answer(self) -> bool:
        agent = self._agent
        has_tools = any(getattr(toolset, "tools", True) for toolset in agent.toolsets)
        adds_steps = {"toolsets", "capabilities", "output_type"} & self._run_options.keys()
        return agent.output_type is str and not (has_tools or adds_steps or getattr(agent, "_output_validators", True))

    async def _run(self, messages: list[Message], tools: _RunningTools) -> AsyncIterator[str]:
        from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

        # As instructions, they join the agent's own. In a history, they would replace its system prompt.
        instructions = [message["content"] for message in messages if message["role"] in ("system", "developer")]
        history: list[Any] = [
            ModelRequest([UserPromptPart(message["content"])])
            if message["role"] == "user"
            else ModelResponse([TextPart(message["content"])])
            for message in _earlier(messages)
            if message["role"] in ("user", "assistant")
        ]
        if history and (parts := await self._agent.system_prompt_parts(deps=self._run_options.get("deps"))):
            history.insert(0, ModelRequest(parts))  # it adds these itself only to a run without a history
        options = {"message_history": history, "instructions": instructions or None, **self._run_options}
        streams, streamed = self._writes_only_its_answer() if self._stream is None else self._stream, ""
        async with self._agent.run_stream_events(_prompt(messages), **options) as events:
            async for event in events:
                kind, text = event.event_kind, ""
                if kind == "function_tool_call":
                    tools.start(event.tool_call_id)
                    text = "\n\n" if streamed else ""
                elif kind == "function_tool_result":
                    tools.end(event.tool_call_id)
                elif kind == "agent_run_result":
                    usage, answer = event.result.usage, event.result.output
                    add_usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
                    if not isinstance(answer, str):
                        raise FirstwordError(
                            f"the agent's output is a {type(answer).__name__}; give it output_type=str"
                        )
                    text = "" if "".join(answer.split()) in "".join(streamed.split()) else answer
                elif streams and kind == "part_start" and event.part.part_kind == "text":
                    streamed += (text := event.part.content)
                elif streams and kind == "part_delta" and event.delta.part_delta_kind == "text":
                    streamed += (text := event.delta.content_delta)
                yield text or BUSY


def _prompt(messages: list[Message]) -> str:
    return str(messages[-1]["content"]) if messages and messages[-1]["role"] == "user" else BEFORE_GREETING


def _earlier(messages: list[Message]) -> list[Message]:
    return messages[:-1] if messages and messages[-1]["role"] == "user" else messages


def _holds_messages(schema: dict[str, Any]) -> bool:
    """As a `MessagesPlaceholder` does."""
    return schema.get("type") == "array" and "AIMessage" in str(schema.get("items"))


def _refuse_unknown_output(output: Any) -> None:
    """An empty answer is no fault. One that cannot be found would be silence with no cause."""
    if output and not hasattr(output, "content") and not (isinstance(output, dict) and output.keys() & ANSWER_KEYS):
        kind = f"dict of {', '.join(map(str, output))}" if isinstance(output, dict) else type(output).__name__
        raise FirstwordError(f"the runnable's output is a {kind}; end it with a step that gives the text to speak")


def _text_in(output: Any) -> str:
    """The answer in a string, a message, or a state that holds either."""
    if isinstance(output, str):
        return output
    if not isinstance(output, dict):
        return text_of(output.content) if getattr(output, "type", "") in ("ai", "AIMessageChunk") else ""
    if output.get("role") == "assistant":
        return text_of(output.get("content"))
    if answers := [output[key] for key in ANSWER_KEYS if key in output]:
        return _text_in(answers[0])
    is_step = "actions" in output or "steps" in output  # of LangChain's classic agents
    return _text_in(output["messages"][-1]) if output.get("messages") and not is_step else ""
