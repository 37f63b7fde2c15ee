"""The calls that one session's model has made."""

import json
from dataclasses import dataclass, field

import anyio

from firstword.agent.tools.function import BadArguments, Tool
from firstword.pipeline.contracts import Message, ToolCall
from firstword.pipeline.errors import contained, describe
from firstword.pipeline.logs import get_logger, log_fault

logger = get_logger(__name__)

UNFINISHED = "This call is still running. Do not make it again."
STOPPED = "Error: the call was stopped, and may or may not have taken effect."


@dataclass(eq=False)
class Run:
    """One call at work. It outlives its reply, so that an interruption neither loses a result nor repeats a call."""

    call: ToolCall
    tool: Tool | None
    result: str = UNFINISHED
    done: anyio.Event = field(default_factory=anyio.Event)
    messages: list[Message] = field(default_factory=list)
    """Each that is to hold its result. A call that the model repeats shares the run."""

    @property
    def in_background(self) -> bool:
        return self.tool is not None and self.tool.options.background

    def message_for(self, call: ToolCall) -> Message:
        self.messages.append({"role": "tool", "tool_call_id": call.id, "content": self.result})
        return self.messages[-1]

    def finish(self, result: str) -> None:
        self.result = result
        for message in self.messages:
            message["content"] = result
        self.done.set()


def same_call(one: ToolCall, other: ToolCall) -> bool:
    return (one.name, parsed(one.arguments)) == (other.name, parsed(other.arguments))


async def result_of(run: Run, tools: dict[str, Tool], session: object, timeout_s: float) -> str:
    """What the model is told, whatever happens."""
    if run.tool is None:
        return f"Error: there is no tool named {run.call.name}. The tools are: {', '.join(tools)}."
    timeout_s = run.tool.options.timeout_s or timeout_s
    with anyio.move_on_after(timeout_s):
        try:
            with contained():
                return await run.tool.run(run.call.arguments, session)
        except Exception as error:  # a tool may raise anything
            if not isinstance(error, BadArguments):
                log_fault(f"The tool {run.tool.name}", error)
            return f"Error: {describe(error)}"
    logger.warning("The tool %s gave no result within %g s", run.tool.name, timeout_s)
    return f"Error: no result within {timeout_s:g} s. The call may still take effect."


def parsed(arguments: str) -> object:
    try:
        return json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return arguments
