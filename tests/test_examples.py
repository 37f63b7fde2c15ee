"""Every example in the README, docs/ and examples/ runs, with light backends, and every link leads somewhere."""

import builtins
import dis
import functools
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import CodeType
from urllib.parse import unquote

import numpy as np
import pytest
import soundfile
import typer
import uvicorn

from firstword.agent.cli.app import app
from firstword.agent.settings import load_settings
from firstword.pipeline import plugins
from firstword.pipeline.trace import read_trace
from firstword.tts.two_stage import description
from tests import mine
from tests.agent.server.running import running
from tests.llm_server import LLMServer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
LIGHT = {"LLM": "mine:parrot", "VOICE": "mine:voice", "TRANSCRIBER": "mine:transcribe", "OUT": "out.wav"}
PRINTED = {"own_llm": "You said: Hello there.", "own_voice": "It costs $3.50.", "tools": "It is 21 degrees."}
PRINTED["masking"] = "You said: Use the card ending in 1234. I have the card ending in 0004 on file."
# The first needs piper-tts, so tests/agent/profile/test_own_pipeline.py runs it. The others are no scripts.
ELSEWHERE = {"own_pipeline", "booking", "test_booking", "telnyx"}
ELSEWHERE.add("keyless_tools")  # its model is 3.4 GB, so only benchmarks/tools/ runs that


def each_block(language):
    found = [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (kind, code) in enumerate(BLOCK.findall(page.read_text(encoding="utf-8")), 1)
        if kind == language
    ]
    assert found
    return pytest.mark.parametrize("code", found)


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """A working folder with the files that the examples name. Each turn goes to the trace that this returns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setitem(sys.modules, "mine", mine)
    for name, value in (LIGHT | {"TRACE": "ran.jsonl"}).items():
        monkeypatch.setenv(f"FIRSTWORD_{name}", value)
    shutil.copy(ROOT / "tests/released/trace-1.jsonl", "turns.jsonl")
    for name, level in {"question": 0, "time": 0.25, "lights": 0.5}.items():
        soundfile.write(f"{name}.wav", np.full(1600, float(level)), 16_000)
    with LLMServer(models=["llama3.2", "qwen3"]) as ollama:
        monkeypatch.setenv("OLLAMA_HOST", ollama.root)
        yield tmp_path / "ran.jsonl"


def assert_all_were_heard(trace):
    if trace.exists() and trace.stat().st_size:
        assert [r.turn for r in read_trace(trace) if r.turn.error or r.turn.ttfaw_ms is None] == []


def globals_used(code):
    """Also by functions that the example never calls."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return names.union(*(globals_used(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


@each_block("python")
def test_python_in_the_docs_runs(code, reader, monkeypatch):
    async def stop_once_started(server):
        assert server.started

    monkeypatch.setattr(uvicorn, "run", functools.partial(uvicorn.run, port=0, log_config=None))
    program, names = compile(code, "example", "exec"), {"__name__": "__main__"}
    if 'base_url="http://127.0.0.1:8000' in code:
        with running() as url:
            exec(code.replace("http://127.0.0.1:8000", url), names)
    else:
        monkeypatch.setattr(uvicorn.Server, "main_loop", stop_once_started)
        exec(program, names)
    for test in [value for name, value in names.items() if name.startswith("test_")]:
        marks = getattr(test, "pytestmark", None)
        for arguments in zip(marks[0].args[1]) if marks else [()]:  # what it is parametrized with
            test(*arguments)
    assert globals_used(program) - {*names, *vars(builtins)} == set()
    assert_all_were_heard(reader)


@each_block("toml")
def test_toml_in_the_docs_is_accepted(code, reader):
    (path := Path("example.toml")).write_text(code, encoding="utf-8")
    tables = tomllib.loads(code)
    if "project" in tables:
        for group, points in tables["project"]["entry-points"].items():
            assert f"entry-points {group}\n" in (ROOT / "tests/released/promises.txt").read_text(encoding="utf-8")
            assert all(plugins.find(target, group) for target in points.values())
    elif "vocoder" in tables:
        Path(tables["text"]["symbols"]).write_text("_\na\n")
        for stage in ("acoustic", "vocoder"):
            Path(tables[stage]["model"]).touch()
        assert description.read(path).sample_rate == tables["sample_rate"]
    else:
        load_settings(path)


@each_block("sh")
def test_commands_in_the_docs_have_real_flags_and_scripts(code):
    commands = typer.main.get_command(app).commands
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if "firstword" in words[:-1] and "install" not in words:
            name, *arguments = re.split(r"\0[|>&]", "\0".join(words[words.index("firstword") + 1 :]))[0].split("\0")
            commands[name].make_context(name, arguments)
        for word in words:
            assert not word.startswith(("benchmarks/", "examples/", "configs/")) or (ROOT / word).exists()


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("name", sorted({path.stem for path in (ROOT / "examples").glob("*.py")} - ELSEWHERE))
def test_an_example_runs(name, reader, capsys):
    runpy.run_path(ROOT / "examples" / f"{name}.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert PRINTED.get(name, "") in printed
    assert [record.turn.error for record in read_trace(reader)] == [None]


def test_a_script_may_have_the_name_of_one_of_our_folders(reader):
    shutil.copy(ROOT / "examples/own_voice.py", "agent.py")
    assert b"It costs $3.50." in subprocess.run([sys.executable, "agent.py"], capture_output=True, check=True).stdout


def test_the_wheel_would_hold_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    markers = [path for top in ("agent", "configs", "pipeline", "tts") for path in (ROOT / top).rglob("__init__.py")]
    found = [".".join(["firstword", *path.parent.relative_to(ROOT).parts]) for path in markers]
    assert sorted(listed) == sorted(["firstword", *found])
