"""Backends for a server in another process, which load at once."""

from pathlib import Path

import anyio

from tests.fakes import ToneVoice

ROOT = str(Path(__file__).parents[3])
FLAGS = ["--llm", f"{__name__}:llm", "--voice", f"{__name__}:voice", "--transcriber", f"{__name__}:transcribe"]

voice = ToneVoice()


async def llm(messages):
    prompt = messages[-1]["content"]
    yield "Hello there. "
    if prompt == "fail":
        raise OSError("no route")
    if prompt == "hang":
        await anyio.sleep_forever()


async def transcribe(samples):
    return "hang"
