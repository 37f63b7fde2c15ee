"""How often the embedded LLM does the right thing with six tools, whether it ever speaks JSON, and its peak memory.

    uv run benchmarks/tools/accuracy.py [--llm local:MODEL] [--sets home business] [--history] [--every N]

A request is right if the model makes exactly the expected call, or none where none is needed, and then answers in words
that mention the result or the fact, and do not deny the call. With --history, each request follows a greeting and two
earlier turns.
"""

import argparse
import json
import re
import resource
import statistics
import time

import anyio
from toolsets import SETS

from firstword.agent import Session
from firstword.agent.llm import choose_llm
from firstword.agent.llm.local import TOOL_LLM
from firstword.agent.llm.messages import call_entry
from firstword.agent.settings import SYSTEM
from firstword.agent.tools import function_tool
from firstword.pipeline.contracts import ToolCall

JSON = re.compile(r'[{}\[\]]|":|tool_call|tool_response')
REFUSAL = re.compile(r"as an AI|I'm sorry|I apologi|I can(no|')t|unable to", re.I)
HISTORY = [
    {"role": "assistant", "content": "Hello, how can I help?"},
    {"role": "user", "content": "Hi, my name is Sam."},
    {"role": "assistant", "content": "Nice to meet you, Sam."},
    {"role": "user", "content": "How many legs has a spider?"},
    {"role": "assistant", "content": "A spider has eight legs."},
]


async def converse(llm, messages, tools):
    """The calls, the words, and the seconds until the first item of each type."""
    calls, words, times, start = [], "", {}, time.perf_counter()
    for _ in range(3):
        new = []
        async for item in llm(messages, tools=[tool.declaration for tool in tools.values()]):
            times.setdefault(type(item), time.perf_counter() - start)
            if isinstance(item, ToolCall):
                new.append(item)
            else:
                words += item
        if not new:
            break
        calls += new
        messages = [*messages, {"role": "assistant", "content": None, "tool_calls": [*map(call_entry, new)]}]
        for call in new:
            result = await tools[call.name].run(call.arguments, None)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return calls, words, times


def called_rightly(request, calls):
    if [call.name for call in calls] != [request.tool] * bool(request.tool):
        return False
    given = json.loads(calls[0].arguments) if calls else {}
    return all(
        re.search(wanted, str(given.get(name)), re.I) if isinstance(wanted, str) else given.get(name) == wanted
        for name, wanted in (request.arguments or {}).items()
    )


async def trials(llm, name, history, every=1):
    functions, requests = SETS[name]
    tools = {function.__name__: function_tool(function, Session) for function in functions}
    before = [{"role": "system", "content": SYSTEM}, *(HISTORY if history else [])]
    start = time.perf_counter()
    await llm.prepare(before, tools=[tool.declaration for tool in tools.values()])
    print(f"{name}: read the tools in {time.perf_counter() - start:.1f} s")
    for request in requests[::every]:
        calls, words, times = await converse(llm, [*before, {"role": "user", "content": request.words}], tools)
        called = called_rightly(request, calls)
        right = called and bool(re.search(request.answer, words, re.I)) and not (calls and REFUSAL.search(words))
        made = " ".join(call.name + call.arguments for call in calls)
        print(f"{'right' if right else 'WRONG'}  {request.words}  {made}  {words!r}", flush=True)
        yield {"tool": bool(request.tool), "called": called, "right": right, "words": words, "times": times}


def summarise(name, rows):
    def share(key, among):
        return f"{sum(row[key] for row in among)} of {len(among)}"

    def median(kind, among):
        return f"{statistics.median([row['times'][kind] for row in among if kind in row['times']] or [0]):.1f} s"

    tool, plain = ([row for row in rows if row["tool"] == needed] for needed in (True, False))
    print(f"{name}: {share('right', rows)} right; JSON spoken in {sum(bool(JSON.search(r['words'])) for r in rows)}")
    print(f"  needing a tool: {share('called', tool)} called it rightly, and {share('right', tool)} answered too")
    print(f"  needing none: {share('called', plain)} called none, and {share('right', plain)} answered too")
    print(f"  medians: call {median(ToolCall, tool)}, its answer {median(str, tool)}, no call {median(str, plain)}")


async def main(options):
    async with choose_llm(options.llm) as llm:
        results = {
            name: [row async for row in trials(llm, name, options.history, options.every)] for name in options.sets
        }
    for name, rows in results.items():
        summarise(name, rows)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--llm", default=TOOL_LLM)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--history", action="store_true")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth request")
    anyio.run(main, parser.parse_args())
