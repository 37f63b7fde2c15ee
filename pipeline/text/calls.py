"""Tool calls that reach the reply as text, because the server did not parse them. They are shown, but not spoken."""

import re

from firstword.pipeline.text.spans import Scan, Span, Until

_TAG = re.compile(r"[<\[][|｜]?/?(?:[A-Za-z][\w:▁]{0,30}(?:[ =][^<>\[\]\n]{0,100})?[|｜]?[>\]]?)?")
_NAMES = r"(?:\w+:)?(?:tool|function)_?(?:calls?|use|code|request|responses?|results?|output)|invoke|function(?=[ =])"
_XML = re.compile(rf"<({_NAMES})(?:[ =][^<>]*)?>", re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(
    r"""<[|｜] (?: python_(?:tag|start) | tool[_▁]calls?(?:_section)?(?:[_▁](?:begin|start))? | start_action
                | action_start | function_call ) [|｜]?>
      | <start_function_call> | \[(?-i:TOOL_(?:CALLS?|REQUEST|RESULTS))\]""",
    re.IGNORECASE | re.VERBOSE,
)
_STRAY_CLOSER = re.compile(r"\[(?:/|END_)TOOL_\w+\]|<tool_call\|>|<\|/\w+\|>|<end_function_call>|<｜[\w▁]+｜>")
_SPECIAL_CLOSER = re.compile(r"<[|｜](?:tool[_▁]calls(?:_section)?[_▁]end|action_end|eo[mt]_id)[|｜]>")
_LONGEST_CLOSER = 50
# Between the tag and the arguments, some models put the tool's name.
_NAME = re.compile(r"\s{0,20}(?:[\w.:-]{1,80}(?:\[[A-Z_]{0,8}\]?\w{0,20}){0,2}(?:\n\s{0,20}| )?)?")
_IDENTIFIER = re.compile(r"\[(?:[a-z][\w.]{0,64}(?:\((?:\w{1,40}=?|\)\]?)?)?)?")
_PYTHON_CALL = re.compile(r"\[[\w.]+\((?:\w+=|\)\])")
_OBJECT = re.compile(r'\{\s{0,20}(?:"[^{}]{0,120})?')
_JSON_CALL = re.compile(
    r"""(?=.*"(?:name|tool|tool_name|function|action)"\s*:).*"(?:arguments|parameters|args|(?:action_|tool_)?input)"\s*:
      | .*"(?:tool_calls?|function|function_call)"\s*:[\s\[]*\Z""",
    re.VERBOSE | re.DOTALL,
)
_STRUCTURE = re.compile(r"""[\[\]{}()"'\\<\n]""")


class _Arguments:
    """A silence that ends when its brackets balance, or at a tag or a blank line if they never do."""

    def __init__(self) -> None:
        self._depth = 0
        self._quote = ""

    def skip(self, text: str, position: int) -> tuple[int, bool]:
        while found := _STRUCTURE.search(text, position):
            mark, position = found[0], found.end()
            if mark in "\\<\n" and position == len(text):
                return found.start(), False
            if mark == "\n":
                self._quote = ""
                if text[position] == "\n":
                    return found.start(), True
            elif mark == "\\":
                position += 1
            elif self._quote:
                self._quote = "" if mark == self._quote else self._quote
            elif mark in "\"'":
                self._quote = mark
            elif mark == "<":
                if text[position] == "/":
                    return found.start(), True
            else:
                self._depth += 1 if mark in "[{(" else -1
                if self._depth <= 0:
                    return position, True
        return len(text), False


def find_tagged(scan: Scan) -> Span | None:
    if scan.text[scan.start] == "[" and scan.character(scan.start + 1) not in ("T", "E", "/"):
        called = not scan.before.in_word and _PYTHON_CALL.match(scan.take(_IDENTIFIER, scan.start))
        return Span(scan.start, then=_Arguments()) if called else None
    tag = _tag(scan)
    end = scan.start + len(tag)
    if _STRAY_CLOSER.fullmatch(tag) and not _SPECIAL_TOKEN.fullmatch(tag):
        return Span(end)
    if not ((xml := _XML.fullmatch(tag)) or _SPECIAL_TOKEN.fullmatch(tag)):
        return None
    name = scan.take(_NAME, end)
    if name.strip().endswith("["):  # a list, and not "[ARGS]"
        name = name[: name.rindex("[")]
    following = scan.character(end + len(name))
    if following in ("{", "[") or (following == "(" and name[-1:].strip()):
        return Span(end + len(name), then=_Arguments())
    if following == "<" or (xml and name[:1].isalpha()):
        closer = re.compile(f"</{re.escape(xml[1])}>", re.IGNORECASE) if xml else _SPECIAL_CLOSER
        return Span(end, then=Until(closer, _LONGEST_CLOSER))
    return (
        None if name.strip() or following.isalpha() else Span(end)
    )  # With words after it, the reply is talking about the tag.


def find_bare(scan: Scan) -> Span | None:
    """A call in JSON with no tag around it."""
    return Span(scan.start, then=_Arguments()) if _JSON_CALL.match(scan.take(_OBJECT, scan.start)) else None


def _tag(scan: Scan) -> str:
    """The tag at the start, if it may be one of ours. Other text causes no wait beyond its first word."""
    found = _TAG.match(scan.text, scan.start)
    assert found
    tag = found[0]
    name, space, _ = tag.partition(" ")
    if space and not _XML.fullmatch(f"{name} >"):
        return ""
    if not tag.endswith((">", "]")):
        scan.character(found.end())
    return tag
