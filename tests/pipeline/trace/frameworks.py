"""Runs planted turns through real Pipecat and LiveKit Agents. benchmarks/observers.py uses this too."""

import json
import os
import subprocess
from pathlib import Path

import soundfile

from firstword.pipeline.trace import read_trace
from tests.llm_server import LLMServer, Refusal, delta, ending, words
from tests.speaking import RATE, spoken

HOSTS = Path(__file__).with_name("hosts")
REPLY = "Yes, we are open until six today."
CALL = {"index": 0, "type": "function", "function": {"name": "look_up", "arguments": "{}"}}


def python_of(framework):
    path = os.environ.get(f"{framework.upper()}_PYTHON")
    return path and Path(path).absolute()


def replies(number, turn):
    if turn.get("fails"):
        return [Refusal(400, "Incorrect API key provided: sk-secret")]
    first, *rest = words(REPLY)
    answer = [turn.get("llm_first_token", 0.0), first, turn.get("chunk", 0.0), *rest, *ending()]
    call = [delta(tool_calls=[CALL | {"id": f"call_{number}"}]), *ending("tool_calls")]
    responses = [call, answer] if "tool" in turn else [answer]
    return [
        [step | {"id": f"reply_{number}_{place}"} if isinstance(step, dict) else step for step in steps]
        for place, steps in enumerate(responses)
    ]


def converse(python, framework, turns, folder, *, trace="turns.jsonl", **plan):
    """What the host printed, with its `stderr`, and the records in its trace."""
    folder.mkdir(exist_ok=True)
    soundfile.write(folder / "speech.wav", spoken("Are you open today?"), RATE, "PCM_16")
    with LLMServer(*(reply for numbered in enumerate(turns) for reply in replies(*numbered))) as llm:
        plan |= {"speech": "speech.wav", "llm_url": llm.url, "trace": trace, "turns": turns}
        (folder / "plan.json").write_text(json.dumps(plan))
        command = [python, HOSTS / f"in_{framework}.py", "plan.json"]
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120 + 5 * len(turns))
    assert ran.returncode == 0, ran.stderr
    records = list(read_trace(folder / trace)) if trace and (folder / trace).is_file() else []
    return json.loads(ran.stdout.splitlines()[-1]) | {"stderr": ran.stderr}, records
