"""Reads the text of one tool call, in the forms that models are trained to write. No I/O."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from firstword.agent.llm.messages import parsed_json

Schemas: TypeAlias = Mapping[str, Mapping[str, Any]]
"""For each declared tool, the schemas of its parameters by name."""

NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "tool_input", "action_input")
WRAPPER_KEYS = ("function", "function_call", "tool_call", "tool_calls")
_NAME = re.compile(rf"""["'](?:{"|".join(NAME_KEYS)})["']\s*:\s*["']([\w.-]+)["']""")
_ARGUMENTS = re.compile(rf"""["'](?:{"|".join(ARGUMENT_KEYS)})["']\s*:""")
_PARAMETER = re.compile(r"""<(?:parameter(?:=| name=)["']?([\w.-]+)["']?>|arg_key>([\w.-]+)</arg_key>\s*<arg_value>)""")


class WrittenCall(NamedTuple):
    name: str
    arguments: str


def from_data(text: str, schemas: Schemas) -> list[WrittenCall]:
    """From JSON, or a Python literal, that holds names and arguments. Empty if it is other data."""
    if (data := parsed_json(text) or _literal(_expression(text))) is not None:
        return list(_calls_in(data, schemas))
    # Broken arguments are passed on, so that the model is told of them and can try again.
    name, arguments = _NAME.search(text), _ARGUMENTS.search(text)
    if name and (arguments or name[1] in schemas):
        return [WrittenCall(name[1], text[arguments.end() :].strip() or text if arguments else text)]
    return []


def from_python(text: str, schemas: Schemas) -> list[WrittenCall]:
    """From calls such as `[weather(city="Oslo")]`. Nothing is evaluated but literals."""
    calls = []
    for node in ast.walk(tree) if (tree := _expression(text)) else ():
        if isinstance(node, ast.Call) and (name := getattr(node.func, "id", getattr(node.func, "attr", ""))) in schemas:
            given = [*zip(schemas[name], node.args, strict=False), *((each.arg, each.value) for each in node.keywords)]
            calls.append(WrittenCall(name, _json({key: _value(value) for key, value in given})))
    return calls


def from_element(text: str, schemas: Schemas) -> list[WrittenCall]:
    """From a name among markers, and after it either a JSON object or an element for each parameter."""
    head = re.split(r"\{|<parameter|<arg_key", text, maxsplit=1)[0]
    words = re.findall(r"[\w-]+", re.sub(r"<[|｜][^>]*>|^<function=|^<(?:invoke|function) name=", " ", head))
    if (name := next((word for word in words if word in schemas), None)) is None:
        return []
    if text.startswith("{", len(head)):
        return [WrittenCall(name, text[len(head) : text.rfind("}") + 1 or len(text)])]
    arguments = {}
    pieces = _PARAMETER.split(text)
    for tagged, keyed, rest in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        key, value = tagged or keyed, re.split(r"</(?:parameter|arg_value|function|invoke)>", rest)[0].strip()
        is_text = _takes_text(schemas[name].get(key))
        arguments[key] = value if is_text or (data := parsed_json(value)) is None else data
    return [WrittenCall(name, _json(arguments))]


def from_gemma(text: str) -> list[WrittenCall]:
    """From `weather{city:<|"|>Oslo<|"|>}`, where keys are bare and a marker stands for each quotation mark."""
    name, brace, rest = text.partition("{")
    pieces = re.split(r'<\|"\|>|<escape>', brace + rest)
    pieces[0::2] = [re.sub(r"([{,]\s*)([\w.-]+)(?=\s*:)", r'\1"\2"', piece) for piece in pieces[0::2]]
    pieces[1::2] = map(json.dumps, pieces[1::2])
    return [WrittenCall(name.strip(), "".join(pieces) or "{}")]


def _takes_text(schema: object) -> bool:
    """A schema may be a bare `true`, or list several types. One that a client declared may be anything."""
    choices = schema["anyOf"] if isinstance(schema, dict) and isinstance(schema.get("anyOf"), list) else [schema]
    kinds = (each.get("type") for each in choices if isinstance(each, dict))
    return any(kind == "string" or (isinstance(kind, list) and "string" in kind) for kind in kinds)


def _calls_in(data: object, schemas: Schemas, depth: int = 0) -> Iterator[WrittenCall]:
    if isinstance(data, list) and depth < 4:
        for each in data:
            yield from _calls_in(each, schemas, depth + 1)
    elif isinstance(data, dict):
        name = next((data[key] for key in NAME_KEYS if isinstance(data.get(key), str)), None)
        arguments = next((data[key] or {} for key in ARGUMENT_KEYS if key in data), None)
        if name is not None and arguments is not None:
            name = name.removeprefix("functions.")
            yield WrittenCall(name, arguments if isinstance(arguments, str) else _json(arguments))
        elif name is not None and name in schemas:
            yield WrittenCall(
                name, _json({key: value for key, value in data.items() if key in schemas[name] and value is not name})
            )
        elif depth < 4:
            for key, inner in data.items():
                if key in schemas and isinstance(inner, dict):
                    yield WrittenCall(key, _json(inner))
                elif key in WRAPPER_KEYS:
                    yield from _calls_in(inner, schemas, depth + 1)


def _expression(text: str) -> ast.expr | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd escapes, for one
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _literal(node: ast.expr | None) -> Any:
    try:
        return node and ast.literal_eval(node)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None


def _value(node: ast.expr) -> Any:
    """Models also write JSON's `true`, and words without their quotes."""
    if isinstance(node, ast.Name):
        return {"true": True, "false": False, "null": None}.get(node.id, node.id)
    return _literal(node)


def _json(arguments: object) -> str:
    try:
        return json.dumps(arguments, default=str, skipkeys=True)
    except (ValueError, RecursionError):
        return "unreadable"
