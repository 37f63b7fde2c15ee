"""The embedded LLM beside llama.cpp's server, on the same model at 8 bits and with as many threads.

    uv run benchmarks/embedded_llm.py [--model HUB_REPO] [--rounds N]

Each side holds the same ten-turn conversation, with its own replies as the history, and they take turns. Both keep
what they have read. The embedded LLM is prepared between turns, as in an agent.
See tests/llama_cpp.py for the install.

conda-forge's build uses no AVX2, and is several times slower than it need be. For a fair race, point LLAMA_SERVER at
one that was compiled for this processor.
"""

import argparse
import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import anyio
import httpx2

from firstword.agent.llm import DEFAULT_LLM, choose_llm
from firstword.agent.settings import SYSTEM
from firstword.pipeline.inference.workers import thread_count

sys.path.append(str(Path(__file__).parents[1]))
from tests.llama_cpp import llama_server

MAX_TOKENS = 32
REST_S = 0.2  # as between turns; it also lets the server's threads stop spinning
QUESTIONS = [
    "Hello, I am planning a trip to Portugal.",
    "What is its capital?",
    "What should I see there?",
    "Which month is best for a visit?",
    "What food is the country known for?",
    "Is it easy to get around by train?",
    "Tell me something about Porto.",
    "Do I need to speak the language?",
    "What should I pack for a week?",
]
TENTH = [
    "And what would be a good present to bring home?",
    "Can you suggest a day trip?",
    "Thanks. Is there anything else that I ought to know before I book my flights and my hotel?",
]


async def from_server(client, messages):
    request = {"messages": messages, "stream": True, "temperature": 0, "max_tokens": MAX_TOKENS}
    async with client.stream("POST", "chat/completions", json=request) as response:
        async for line in response.raise_for_status().aiter_lines():
            if line.startswith("data: {") and (text := json.loads(line[6:])["choices"][0]["delta"].get("content")):
                yield text


class Side:
    def __init__(self, ask, prepare=None):
        self.ask, self.prepare = ask, prepare
        self.history = [{"role": "system", "content": SYSTEM}]
        self.rates, self.tenth = [], {question: [] for question in TENTH}

    async def turn(self, question):
        if self.prepare:
            await self.prepare(self.history)
        await anyio.sleep(REST_S)
        messages, start = [*self.history, {"role": "user", "content": question}], time.perf_counter()
        times, pieces = zip(*[(time.perf_counter(), text) async for text in self.ask(messages)], strict=True)
        if len(times) > 5:
            self.rates.append((len(times) - 1) / (times[-1] - times[0]))
        if question in TENTH:  # the next one takes its place, so neither side has read that already
            self.tenth[question].append((times[0] - start) * 1000)
        else:
            self.history = [*messages, {"role": "assistant", "content": "".join(pieces)}]


async def main(options, url):
    async with (
        choose_llm(f"local:{options.model}", max_tokens=MAX_TOKENS) as llm,
        httpx2.AsyncClient(base_url=url, trust_env=False, timeout=120) as client,
    ):
        ours, theirs = Side(llm, llm.prepare), Side(partial(from_server, client))
        for question in [*QUESTIONS, *TENTH * options.rounds]:
            for side in (ours, theirs):
                await side.turn(question)
    print(f"{options.model}, {thread_count()} threads, medians\n{'':48}{'embedded':>10}{'server':>10}{'ratio':>8}")
    rows = {f"first token of turn 10, {len(q.split())} words (ms)": (ours.tenth[q], theirs.tenth[q]) for q in TENTH}
    for name, samples in (rows | {"tokens a second": (ours.rates, theirs.rates)}).items():
        a, b = map(statistics.median, samples)
        print(f"{name:48}{a:10.1f}{b:10.1f}{a / b:8.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=DEFAULT_LLM.removeprefix("local:"), help="a SmolLM2 model")
    parser.add_argument("--rounds", type=int, default=3, help="how often each tenth question is asked")
    options = parser.parse_args()
    with llama_server(options.model, "--parallel", 1, threads=thread_count()) as url:
        anyio.run(main, options, url)
