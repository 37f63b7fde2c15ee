"""The flags that the commands share."""

import functools
import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from firstword.agent.cli.logs import log_to_terminal
from firstword.agent.cli.terminal import only_json
from firstword.pipeline.errors import FirstwordError

LLM_HELP = (
    "local:REPO_OR_FOLDER, openai:MODEL, groq:MODEL, ollama:MODEL, a base URL, module:attribute, or paced. "
    "Repeat it for a fallback chain."
)
AGENT_HELP = "Your own Agent, from a module in the working folder. Other flags override its settings."
LOG_HELP = "How much to log on standard error: debug, info, warning (the default) or error."
VOICE_HELP = "A name from `firstword voices`, a base URL, or module:attribute. Repeat it for a fallback chain."


@dataclass
class Flags:
    agent: Annotated[str | None, Option(metavar="MODULE:ATTRIBUTE", help=AGENT_HELP)] = None
    llm: Annotated[list[str] | None, Option(metavar="SPEC", help=LLM_HELP)] = None
    model: Annotated[str | None, Option(metavar="NAME", help="The model to ask a server for.")] = None
    voice: Annotated[list[str] | None, Option(metavar="SPEC", help=VOICE_HELP)] = None
    language: Annotated[str | None, Option(metavar="CODE", help="The conversation's language, such as de.")] = None
    speed: Annotated[float | None, Option(metavar="RATE", help="The speaking rate; 1 is the voice's own.")] = None
    device: Annotated[str | None, Option(metavar="auto|cpu|cuda|coreml", help="Where local models run.")] = None
    precision: Annotated[str | None, Option(metavar="fp32|fp16|int8", help="A local voice's precision.")] = None
    config: Annotated[str | None, Option(metavar="FILE", help="A TOML file, or the name of a preset.")] = None
    system: Annotated[str | None, Option(metavar="TEXT", help="The system prompt.")] = None
    chunking: Annotated[
        str | None, Option(metavar="early|sentence|whole", help="How much text the voice waits for.")
    ] = None
    speaker: Annotated[str | None, Option(metavar="NAME", help="The output device, by name or number.")] = None
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a WAV or MP3, and open no device.")] = None
    trace: Annotated[Path | None, Option(metavar="FILE", help="Append each turn to a JSON Lines trace.")] = None
    trace_text: Annotated[bool | None, Option(help="Whether the trace holds what was said.")] = None
    record: Annotated[Path | None, Option(metavar="FOLDER", help="Keep each session's sound and words.")] = None
    budget: Annotated[
        list[str] | None, Option(metavar="NAME=MS", help="A p95 limit on ttfaw or on a wait. Repeatable.")
    ] = None
    log_level: Annotated[str | None, Option(metavar="LEVEL", help=LOG_HELP)] = None
    json: Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")] = False

    def settings(self) -> dict[str, Any]:
        """Keywords for `agent_with`."""
        given = asdict(self)
        del given["json"], given["log_level"]
        if given["agent"] is None:
            del given["agent"]
        for name in ("llm", "voice"):
            given[name] = given[name][0] if len(given[name] or ()) == 1 else given[name] or None
        given["budgets"] = dict(_budget(text) for text in given.pop("budget") or ()) or None
        return given


def _budget(text: str) -> tuple[str, float]:
    name, _, limit = text.rpartition("=")
    try:
        return name or "ttfaw", float(limit.removesuffix("ms"))
    except ValueError:
        raise FirstwordError(f"bad --budget {text!r}; write it as ttfaw=400 or llm_first_token=250") from None


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command, whose first parameter is a `Flags`, the shared flags after its own."""
    own = list(inspect.signature(command).parameters.values())[1:]
    shared = inspect.signature(Flags).parameters
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        flags = Flags(**{name: values.pop(name) for name in shared})
        if flags.log_level:
            log_to_terminal(flags.log_level)
        with only_json() if flags.json else nullcontext():
            command(flags, **values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
