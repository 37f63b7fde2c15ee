"""What a release has promised stays true. A later one may add to it, but not remove or change."""

import json
import re
import tomllib
from dataclasses import asdict

import pytest

from firstword.agent.session import History
from firstword.agent.settings import load_settings
from firstword.pipeline.trace import read_trace
from firstword.pipeline.trace.records import encode
from tests.surface import RELEASED, promises, surface


def parts(line):
    """A line's name, the parameters that can be given by position, and the rest."""
    name, _, parameters = line.removesuffix(")").partition("(")
    by_position, star, rest = parameters.partition("*")
    return name, re.findall(r"[^, ]+", by_position), set(re.findall(r"[^, ]+", star + rest)) - {"*"}


def keeps(old, new):
    (old_name, old_positions, old_keywords), (name, positions, keywords) = parts(old), parts(new)
    added = [*positions[len(old_positions) :], *keywords - old_keywords]
    return (
        name == old_name
        and positions[: len(old_positions)] == old_positions
        and keywords >= old_keywords
        and all("=" in parameter or parameter.startswith("*") for parameter in added)
    )


def test_every_promise_is_kept():
    now = {parts(line)[0]: line for line in surface()}
    promised = promises()
    assert promised
    assert [line for line in promised if not keeps(line, now.get(parts(line)[0], ""))] == []


@pytest.mark.parametrize(
    ("new", "kept"),
    [
        ("f(a, b=1, *, c=2)", True),
        ("f(a, b=1, d=0, *, e=0, c=2, **more)", True),
        ("f(a, b=1, *, c=2, d)", False),
        ("f(a, d=0, b=1, *, c=2)", False),
        ("f(a, *, b=1, c=2)", False),
        ("f(a, b=1, *, c=3)", False),
        ("f(a, b=1)", False),
        ("f awaited(a, b=1, *, c=2)", False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(new, kept):
    assert keeps("f(a, b=1, *, c=2)", new) == kept


def test_a_config_of_version_1_opens_whole():
    saved = tomllib.loads((RELEASED / "config-1.toml").read_text(encoding="utf-8"))
    assert saved.pop("version") == 1
    loaded = json.loads(json.dumps(asdict(load_settings(RELEASED / "config-1.toml")), default=str))
    assert {name: loaded[name] for name in saved} == saved


def test_a_trace_of_version_1_opens_whole():
    lines = map(json.loads, (RELEASED / "trace-1.jsonl").read_text(encoding="utf-8").splitlines())
    for line, record in zip(lines, read_trace(RELEASED / "trace-1.jsonl"), strict=True):
        again = json.loads(json.dumps(encode(record, text="prompt" in line)))
        assert {key: again[key] for key in line} == line


def test_a_history_of_version_1_opens_whole():
    (history := History()).load(path := RELEASED / "history-1.json")
    assert history == json.loads(path.read_text(encoding="utf-8"))["messages"]
    assert {message["role"] for message in history} == {"user", "assistant", "tool"}
