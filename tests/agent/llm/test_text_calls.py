"""Tool calls that arrive as text, however they are cut into tokens."""

import json
import re

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstword.agent.llm.messages import call_entry
from firstword.agent.llm.text_calls import TAGS, without_text_calls
from firstword.pipeline.contracts import ToolCall
from firstword.pipeline.streams import BUSY

pytestmark = pytest.mark.anyio

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": SCHEMA}}]
OSLO = ("get_weather", {"city": "Oslo", "days": 2})
ARGUMENTS = '{"city": "Oslo", "days": 2}'
CALL = f'{{"name": "get_weather", "arguments": {ARGUMENTS}}}'
TAGGED = {
    "hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "never closed": f"<tool_call>{CALL}",
    "smollm": f"<tool_call>[{CALL}]</tool_call>",
    "fenced inside": f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
    "qwen coder": "<tool_call>\n<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n<parameter=days>\n2\n"
    "</parameter>\n</function>\n</tool_call>",
    "glm": "<tool_call>get_weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value><arg_key>days</arg_key>"
    "<arg_value>2</arg_value>\n</tool_call>",
    "llama": f"<|python_tag|>{CALL.replace('arguments', 'parameters')}<|eom_id|>",
    "llama function": f"<function=get_weather>{ARGUMENTS}</function>",
    "mistral": f"[TOOL_CALLS] [{CALL}]",
    "mistral args": f"[TOOL_CALLS]get_weather[ARGS]{ARGUMENTS}",
    "mistral id": f"[TOOL_CALLS]get_weather[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}",
    "function name": f'<function name="get_weather">{ARGUMENTS}</function>',
    "gemma 4": '<|tool_call>call:get_weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>',
    "function gemma": "<start_function_call>call:get_weather{city:<escape>Oslo<escape>,days:2}<end_function_call>",
    "harmony": f"<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
    "deepseek": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>get_weather\n```json\n"
    f"{ARGUMENTS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "kimi": f"<|tool_call_begin|>functions.get_weather:0<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|>",
    "invoke": '<function_calls><invoke name="get_weather"><parameter name="city">Oslo</parameter>'
    '<parameter name="days">2</parameter></invoke></function_calls>',
    "gemma": '```tool_code\nprint(default_api.get_weather(city="Oslo", days=2))\n```',
    "liquid": "<|tool_call_start|>[get_weather('Oslo', days=2)]<|tool_call_end|>",
    "bare": CALL,
    "bare list": json.dumps([json.loads(CALL)], indent=2),
    "single quotes": CALL.replace('"', "'"),
    "openai": json.dumps({"type": "function", "function": {"name": "get_weather", "arguments": ARGUMENTS}}),
    "fenced": f"```json\n{CALL}\n```",
}
FORMS = TAGGED | {
    "python": '[get_weather(city="Oslo", days=2)]',
    "by name": f'{{"get_weather": {ARGUMENTS}}}',
    "own tag": f"<get_weather>\n{ARGUMENTS}\n</get_weather>",
}
ORDINARY = [
    "If a < b and x[1] = {2}, use `print` or <b>this</b> [link](a). Call get_weather later.",
    'Here: {"name": "Alice", "age": 3} and [{"id": 1}].',
    '```json\n{"name": "Alice"}\n```\nand ```python\nprint(1)\n```',
    '{"name": is how it starts, and it\'s all fine',
    "[get_weather(is what you want, and more words",
    "It ends in <tool",
    "Use <get_weather> for that.",
    "[" * 50 + "{" * 50 + "`" * 7,
    f"<think>I could write <tool_call>{CALL}</tool_call></think>No need.",
]


async def streamed(*items):
    for item in items:
        if isinstance(item, Exception):
            raise item
        yield item


async def read(text, size, tools=TOOLS):
    pieces = (text[start : start + size] for start in range(0, len(text), size))
    items = [item async for item in without_text_calls(streamed(*pieces), tools)]
    calls = [(item.name, item.arguments) for item in items if isinstance(item, ToolCall)]
    return "".join(item for item in items if isinstance(item, str)), calls


@pytest.mark.parametrize("call", FORMS.values(), ids=FORMS)
async def test_a_call_is_run_and_only_the_words_around_it_are_spoken(call):
    for size in (1, 4, 1000):
        text, calls = await read(f"Let me see.{call} One moment.", size)
        assert (text.split(), [(name, json.loads(given)) for name, given in calls]) == (
            ["Let", "me", "see.", "One", "moment."],
            [OSLO],
        )
        text, calls = await read(f"{call}\n{call}", size)
        assert (text.strip(), len(calls)) == ("", 2)


@pytest.mark.parametrize("call", TAGGED.values(), ids=TAGGED)
async def test_a_call_to_no_declared_tool_is_neither_spoken_nor_run(call, caplog):
    text, calls = await read(f"{call}Sorry.", 3, tools=())
    assert (text.strip(), calls) == ("Sorry.", []) and "no declared tool" in caplog.text


@pytest.mark.parametrize("text", ORDINARY)
@pytest.mark.parametrize("size", [1, 4, 1000])
async def test_ordinary_text_is_unchanged(text, size):
    assert await read(text, size) == (text, [])


async def test_ordinary_words_come_before_the_next_token_is_read():
    tokens = ["Get", " get_weather", " a <b", " [1", " {x", " `ls", " <tool_call> is a", " tag"]
    heard = [item async for item in without_text_calls(streamed(*tokens), TOOLS)]
    assert heard == [token.replace("<tool_call>", "") for token in tokens]


@pytest.mark.parametrize("tag", ["<tool_call>", "<function=get_weather>", '<invoke name="a">', "[TOOL_CALLS]"])
async def test_the_words_after_a_tag_that_is_only_mentioned_are_kept(tag):
    text, calls = await read(f"Write {tag} to call it.", 2)
    assert (text.split(), calls) == (["Write", "to", "call", "it."], [])


async def test_held_text_shows_life_and_other_items_pass():
    native = ToolCall("1", "other", "{}")
    items = [None, BUSY, "", "<tool", "_call>", CALL, ToolCall("2", "get_weather", ARGUMENTS), native]
    none, busy, empty, *held, call, last = [item async for item in without_text_calls(streamed(*items), TOOLS)]
    assert (none, empty, call.name, last) == (None, "", "get_weather", native)
    assert [item is BUSY for item in (busy, empty, *held)] == [True, False, True, True]


@pytest.mark.parametrize("end", ['{"city": "Os', '{"city": "Oslo"</tool_call>', '{"city": Oslo}}'])
async def test_a_broken_call_is_passed_on_for_the_model_to_be_told(end):
    text, [(name, arguments)] = await read(f'<tool_call>{{"name": "get_weather", "arguments": {end}', 2)
    assert (text, name) == ("", "get_weather")
    with pytest.raises(json.JSONDecodeError):
        json.loads(arguments)


async def test_marks_inside_arguments_do_not_end_the_call():
    arguments = {"city": 'a} </tool_call> "b" \\ it\'s `c`'}
    text, [(_, given)] = await read(f"<tool_call>{json.dumps({'name': OSLO[0], 'arguments': arguments})}", 1)
    assert (text, json.loads(given)) == ("", arguments)


async def test_what_was_held_is_spoken_when_the_stream_breaks():
    heard = []
    with pytest.raises(KeyError):
        async for item in without_text_calls(streamed("See [get", KeyError()), TOOLS):
            heard.append(item)
    assert "".join(heard) == "See [get"


PIECES = [*TAGS, CALL, ARGUMENTS, *"{}[]()<>\"'\\:,\n ", "```", "json", '"name"', "get_weather", "word", "[ARGS]"]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_the_result_does_not_depend_on_the_tokens(text):
    cut, whole = (anyio.run(read, text, size) for size in (1, 10_000))
    assert cut == whole
    if not re.search(r"get_weather|[<\[].*(tool|TOOL|func|invoke|chan|python|eom)|```tool", text, re.DOTALL):
        assert whole == (text, [])


@pytest.mark.parametrize(
    ("properties", "value"),
    [
        ({"zip": True}, 10115),
        ({"zip": {"anyOf": [False, {"type": "string"}]}}, "10115"),
        ({"zip": {"type": ["string", "null"]}}, "10115"),
        ({"zip": {"anyOf": 1}}, 10115),
        (["zip"], 10115),
    ],
)
async def test_a_parameter_is_read_whatever_its_schema_looks_like(properties, value):
    tools = [{"name": "find", "parameters": {"properties": properties}}]
    _, calls = await read("<function=find><parameter=zip>10115</parameter></function>", 5, tools)
    assert calls == [("find", json.dumps({"zip": value}))]


async def test_a_number_too_large_to_work_out_does_not_end_the_reply():
    assert await read(f"[get_weather(days={'9' * 400}+1j)]Done.", 50) == ("Done.", [("get_weather", '{"days": null}')])


@pytest.mark.parametrize("days", ["NaN", "1e999"])
async def test_a_number_that_json_lacks_is_kept_out_of_the_history(days):
    _, [(name, arguments)] = await read(CALL.replace("2", days), 50)
    assert call_entry(ToolCall("1", name, arguments))["function"] == {"name": "get_weather", "arguments": "{}"}


@pytest.mark.parametrize(
    ("text", "said"),
    [("<tool_call>[1st choice is Oslo.", "1st choice is Oslo."), ('{"id": 4th item}', '{"id": 4th item}')],
)
async def test_prose_in_a_bracket_is_spoken_when_its_first_word_begins_with_a_digit(text, said):
    assert await read(text, 3) == (said, [])


@pytest.mark.parametrize("size", [1, 1000])
async def test_an_indented_call_adds_no_line_break(size):
    assert await read(f"Wait.\n  {CALL}", size) == ("Wait.\n  ", [("get_weather", ARGUMENTS)])
