"""Lists all that users can depend on, one promise to a line.

`python -m tests.surface` writes what this version adds to tests/released/promises-VERSION.txt. Run it before a
release. The lists of earlier releases never change.
"""

import importlib
import inspect
import io
import json
import os
import re
import sys
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest import mock

import httpx2
import typer

from firstword import __version__
from firstword.agent import FirstwordError
from firstword.agent.cli.app import app
from firstword.agent.hearing.transcribers import choose_transcriber
from firstword.agent.llm import choose_llm
from firstword.agent.server import create_app
from firstword.agent.settings import NAMES, load_settings, presets
from firstword.tts import choose_voice
from tests import mine
from tests.agent.server.running import running

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests/released"
MODULES = """
    agent agent.hearing agent.hearing.transcribers agent.hearing.transcribers.conformance agent.llm
    agent.llm.conformance agent.server agent.session agent.testing agent.transports.conformance agent.transports.phone
    agent.transports.twilio pipeline.audio pipeline.contracts pipeline.errors pipeline.text pipeline.trace
    tts tts.conformance
"""
# These have no underscore because our other modules, or our tests, use them. The docs do not name them.
INTERNAL = (
    *("Turn.measure", "FileSink.check", "Whisper.is_cached", "errors.describe", "errors.ungrouped"),
    *("errors.StrayExit", "errors.contained"),
    *("conformance.Collector", "conformance.phrase", "conformance.speak"),
    *("Whisper.in_background", "contracts.Drafts", "session.Session"),
)
# Users are given these, and do not make them.
ONLY_MEMBERS = {
    "Session": "agent begin events hand_over hang_up hear history interrupt observing options press reply say transfer",
    "Response": "done heard interrupt",
}
NAMED_BY_DATA = ("waits", "wait_stats", "errors", "pronunciations", "regions")
SERVICES = {
    choose_llm: ("openai", "groq", "ollama:any", "http://localhost/v1"),
    choose_voice: ("openai", "deepgram", "elevenlabs", "cartesia", "hakim", "azure", "http://localhost/v1"),
    choose_transcriber: ("openai", "groq", "deepgram", "azure", "http://localhost/v1"),
}


def promises():
    return [line for path in sorted(RELEASED.glob("promises*.txt")) for line in path.read_text("utf-8").splitlines()]


def surface():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return [*python_names(), *flags(), *settings(), *variables(), *plug_ins(), *server(), *command_output()]


def python_names():
    for module in (importlib.import_module(f"firstword.{name}") for name in MODULES.split()):
        for name in getattr(module, "__all__", None) or _defined_in(module):
            yield from _described(f"python {module.__name__}.{name}", getattr(module, name))


def _defined_in(module):
    return dict.fromkeys(re.findall(r"^(?:class |def | *(?=\w+: TypeAlias))(\w+)", inspect.getsource(module), re.M))


def _described(title, value):
    if title.endswith(INTERNAL):
        return
    if get_origin(value) is Literal:
        yield from (f"{title} may be {choice}" for choice in get_args(value))
    elif inspect.isfunction(value):
        yield _signature(title, value)
    elif (
        not inspect.isclass(value) or get_origin(value) or issubclass(value, Exception) or value.__module__ == "typing"
    ):
        yield title + (f" = {value}" if isinstance(value, int) else "")
    else:
        is_protocol = getattr(value, "_is_protocol", False)
        members = {
            name: member
            for name, member in inspect.getmembers_static(value)
            if (name[0] != "_" or name == "__call__")
            if inspect.isfunction(member) or isinstance(member, property)
        }
        if only := ONLY_MEMBERS.get(value.__name__):
            members = {name: members[name] for name in only.split()}
        elif is_protocol:  # one more member would break every backend that users have written
            yield f"{title} needs exactly {', '.join(members)}"
        else:
            yield _signature(title, value)
        for name, member in members.items():
            yield from _described(f"{title}.{name}", member)


def _signature(title, function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    awaited = " awaited" if inspect.iscoroutinefunction(function) else ""
    return f"{title}{awaited}{inspect.Signature(parameters)}"


def flags():
    group = typer.main.get_command(app)
    for name, command in {"firstword": group, **group.commands}.items():
        for parameter in command.params:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                value = "" if getattr(parameter, "is_flag", False) else " VALUE" + "..." * parameter.multiple
                yield f"command {name} {flag}{value}" if flag[0] == "-" else f"command {name} takes an argument"


def settings():
    yield from (f"setting {name}" for name in NAMES)
    yield from (f"preset {name}" for name in presets())


def _in_source(pattern, folders=("agent", "pipeline", "tts")):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    return sorted({found for path in paths for found in re.findall(pattern, path.read_text(encoding="utf-8"))})


def variables():
    """Those that are read as the settings are loaded and each service is chosen. Choosing makes no request."""
    read = set(_in_source(r'"(FIRSTWORD_[A-Z_]+)"'))

    def get(name, default=None):
        read.add(name)
        return "any" if name.endswith(("_KEY", "_REGION")) and name != "FIRSTWORD_REGION" else default

    with mock.patch.object(os.environ, "get", get):
        load_settings()
        for choose, specs in SERVICES.items():
            for spec in specs:
                with suppress(FirstwordError):
                    choose(spec)
    ours = r"FIRSTWORD_.*|.*_(KEY|BASE_URL|REGION)|OLLAMA_HOST"
    return [f"variable {name}" for name in sorted(read) if re.fullmatch(ours, name)]


def plug_ins():
    return [f"entry-points {group}" for group in _in_source(r'ENTRY_POINTS = "(.*)"')]


def server():
    backends = {"llm": mine.parrot, "voice": mine.voice, "transcriber": mine.transcribe}
    with mock.patch.dict(os.environ, TWILIO_AUTH_TOKEN="any"):
        routes = create_app(load_settings(public_url="https://localhost"), **backends).routes
    for route in routes:
        if not route.path.startswith("/page/"):  # the demo page's own files
            methods = sorted(getattr(route, "methods", {"WEBSOCKET"}) - {"HEAD"})
            yield from (f"route {method} {route.path}" for method in methods)
    for event in _in_source(
        r'(?:tell\("|"firstword\.)(\w+)"', ["agent/transports/realtime", "agent/transports/realtime_protocol"]
    ):
        yield f"event firstword.{event}"
    with running(**backends) as url, httpx2.Client(base_url=url, trust_env=False) as client:
        yield from _printed("probe", url, "--requests", "1")
        while not client.get("/api/public/latency").json()["regions"]["local"]:  # the turn ends just after its audio
            pass
        for path in ("/healthz", "/api/public/latency"):
            yield from _keys(f"json {path}", client.get(path).json())
        samples = re.findall(r"^(firstword_\w+)(?<!_created)\{(.*)\}", client.get("/metrics").text, re.M)
        yield from sorted({f"metric {name} by {', '.join(re.findall('([a-z_]+)=', tags))}" for name, tags in samples})


def command_output():
    """`chat`, `say`, `talk` and `serve` print their turns as `ask` does, and so does the event firstword.turn."""
    light = ("--llm", "tests.mine:parrot", "--voice", "tests.mine:voice", "--out", "out.wav")
    yield from _printed("ask", "Hello?", *light)
    with (
        mock.patch.dict(sys.modules, sounddevice=mock.MagicMock()),
        mock.patch("firstword.agent.cli.doctor._microphone", mock.AsyncMock(return_value=("ok", "none is opened"))),
        mock.patch.dict(os.environ, FIRSTWORD_TRANSCRIBER="tests.mine:transcribe"),
    ):
        yield from _printed("doctor", *light)
    yield from _printed("voices")
    lines = (ROOT / "tests/released/trace-1.jsonl").read_text(encoding="utf-8").splitlines()
    cold = json.dumps(json.loads(lines[1]) | {"cold": True})
    Path("compared.jsonl").write_text("\n".join([*lines, cold]))
    Path("ladder.jsonl").write_text(lines[1].replace("chunking=early", "warmed"))
    keys = [*_printed("profile", "compared.jsonl", "--budget", "400"), *_printed("profile", "ladder.jsonl")]
    # Steps and variants repeat the top level's keys, and all percentiles have those of ttfaw_ms.
    yield from (key for key in dict.fromkeys(keys) if not re.search(r"(ladder|variants)\[\]\.|cold\.\w+\.", key))


def _printed(command, *arguments):
    with redirect_stdout(io.StringIO()) as output, suppress(SystemExit):
        app([command, *arguments, "--json"], standalone_mode=False)
    return _keys(f"json {command}", json.loads(output.getvalue().splitlines()[0]))


def _keys(title, value):
    def paths(value, path):
        if isinstance(value, list):
            for item in value:
                yield from paths(item, f"{path}[]")
        elif isinstance(value, dict):
            for key, inner in value.items():
                by_data = path.endswith((*NAMED_BY_DATA, "stages"))
                yield (longer := f"{path}.{'*' if by_data else key}")
                yield from paths(inner, longer)

    return [f"{title} {path[1:]}" for path in dict.fromkeys(paths(value, ""))]


if __name__ == "__main__":
    (path := RELEASED / f"promises-{__version__}.txt").unlink(missing_ok=True)
    earlier = set(promises())
    path.write_text("".join(f"{line}\n" for line in surface() if line not in earlier), encoding="utf-8")
