"""Removes Markdown, HTML, LaTeX and emoji from a stream, and passes on the text and the breaks that they mean.

Text is held only while `*_UNFINISHED` or one of the `_FINDERS` says that more of it could change what it is, and
each has a length limit. Emphasis and links do not wait for their closing marks.
"""

import html
import re
from collections.abc import Callable, Mapping

from firstword.pipeline.text import asides, calls, footnotes, formulas, latex, lists, pictograms
from firstword.pipeline.text.cursor import Unsettled
from firstword.pipeline.text.spans import Scan, Silence, Span, Until
from firstword.pipeline.text.tokens import Gap, Tokenizer

# What a character may open, besides Markdown and HTML.
_FINDERS: dict[str, tuple[Callable[[Scan], Span | None], ...]] = {
    "\\": (latex.find_command,),
    "$": (latex.find_dollars,),
    "{": (calls.find_bare,),
    **dict.fromkeys("<[", (calls.find_tagged, asides.find_bracketed)),
    **dict.fromkeys("(【", (asides.find_bracketed,)),
    **dict.fromkeys("*_", (asides.find_emphasised,)),
    **dict.fromkeys(footnotes.SUPERSCRIPTS, (footnotes.find,)),
    **dict.fromkeys(pictograms.CHARACTERS, (pictograms.find,)),
}
_EMOJI = (
    "\u2139\u231a\u231b\u2328\u23cf\u23e9-\u23fa\u24c2\u25a0-\u27bf\u2934\u2935\u2b00-\u2bff"
    "\u3030\u303d\u3297\u3299\U0001f000-\U0001faff"
)
_INVISIBLE = "\xa9\xad\xae\u200d-\u200f\u202a-\u202e\u2060-\u2069\u20e3\u2122\ufe00-\ufe0f\ufeff\U000e0000-\U000e01ef"
_BLANK = r"\s\x00-\x1f\x7f-\x9f\u200b\u2500-\u259f\ud800-\uf8ff\ufffc\ufffd"
_PLAIN = re.compile(rf"[^{_BLANK}{_EMOJI}{_INVISIBLE}{re.escape(''.join(_FINDERS))}`~\]&|=!:;]+")

_BULLETS = f"-*+◦▪●○■·–—{lists.BULLETS}"
_RULE = r"[-+=|:_*~ \t\r]"
_LINE_START = re.compile(
    rf"""(?P<indent>[ \t\r])
       | (?P<blank>\n)
       | (?P<fence>`{{3,9}}|~{{3,9}})[^`~\n]{{0,80}}\n
       | (?P<rule>{_RULE}{{3,200}}(?=\n|\Z))
       | (?P<quote>>(?![\d$]))
       | (?P<heading>\#{{1,6}}[ \t])
       | (?P<item>[{_BULLETS}][ \t] | \[[ xX]\][ ])
       | (?=\*{{0,2}}(?P<number>\d{{1,3}}|[a-hA-H])[.)][\s*])
       | (?=(?P<bold>\*\*))""",
    re.VERBOSE,
)
_LINE_START_UNFINISHED = re.compile(
    rf"""(?![ \t\r])
       (?: (?:`{{3,9}}|~{{3,9}})[^`~\n]{{0,80}} | `{{1,2}} | {_RULE}{{1,200}} | > | \#{{1,6}} | [{_BULLETS}]
         | \[(?:[ xX]\]?)? | \*{{0,2}}(?:\d{{1,3}}|[a-hA-H])[.)]? )\Z""",
    re.VERBOSE,
)

_TARGET = r"(?:[^\s()]|\([^\s()]{0,100}\)){0,1000}+"
_NAME = r"[A-Za-z][\w:-]{0,30}"
_HIDDEN = r"<(?:!--|(?:script|style|pre)\b)"
_HIDDEN_END = r"(?:-->|</(?:script|style|pre)>)"
_INLINE = re.compile(
    rf"""(?P<newline>[\n\u2028])
       | (?P<keycap>\u20e3)
       | (?P<drop>[{_INVISIBLE}] | \ue200[^\ue201\s]{{0,200}}\ue201
           | :contentReference\[[\w:]{{1,20}}\]\{{index=\d{{1,3}}\}}
           | \x1b\[[\d;]{{0,20}}[A-Za-z] | ~~ | (?<!\S)!(?=\[) | \\[()\[\]] | \$\$(?!\$)
           | \$(?=[\\A-Za-z]) | (?<=[a-z}}])\$
           | \]\({_TARGET}(?:[ ]"[^"\n]{{0,200}}")?\) | <\|[\w-]{{1,30}}\|> | <!(?i:doctype)[ ]html>
           | \[\^\w{{1,20}}\] | 【\d[\d:]{{0,8}}†[^】\n]{{0,100}}】)
       | <sup>(?P<raised>\d{{1,3}}(?:[,–-][ ]?\d{{1,3}}){{0,5}})</sup>
       | (?P<space>[{_BLANK}])
       | (?P<emoji>[{_EMOJI}] | (?<!\S)[:;]-?[()DP](?=\s|\Z))
       | (?P<bracket>[\[\]])
       | (?P<fence>`{{3,9}})[\w+#-]{{0,20}}[ \r]?\n
       | (?P<backticks>`{{1,9}})
       | (?P<operator>(?<=[\d)])\*\*?(?=[\d(]) | (?<=[a-z\d])\*(?=[a-z\d]) | (?<=[ ])\*(?=[ ]))
       | (?P<stars>\*)
       | (?P<hidden>{_HIDDEN}(?s:.{{0,1000}}?){_HIDDEN_END})
       | (?P<tag></?(?P<name>{_NAME})(?:[ ]open|\s[\w:-]{{1,30}}[ ]?=[^<>]{{0,400}})?[ ]?/?>)
       | (?P<entity>&\#?\w{{1,30}};)
       | \\(?P<command>[a-zA-Z]{{2,20}})
       | \\(?P<escaped>[-*_`\#$%&\[\]<>.!|~])
       | (?P<arrow>=>)
       | (?P<cell>\|)""",
    re.VERBOSE,
)
_INLINE_UNFINISHED = re.compile(
    rf"""(?: \x1b(?:\[[\d;]{{0,20}})? | [~=] | \$\$? | (?<!\S)(?:! | [:;]-?[()DP]?)
         | \](?:\({_TARGET}(?:\([^\s()]{{0,100}} | [ ](?:"[^"\n]{{0,200}}"?)?)?)?
         | \[(?:\^\w{{0,20}})? | 【(?:\d[\d:]{{0,8}}(?:†[^】\n]{{0,100}})?)? | \ue200[^\ue201\s]{{0,200}}
         | :(?:c(?:o[a-zR]{{0,14}}(?:\[[\w:\]{{=]{{0,32}})?)?)? | <sup>[\d, –-]{{0,28}}(?:<(?:/(?:s(?:up?)?)?)?)?
         | `{{1,9}} | `{{3,9}}[\w+#-]{{1,20}} | `{{3,9}}[\w+#-]{{0,20}}[ \r]
         | (?<=[a-z\d) ])\* | (?<=[\d)])\*\*
         | <\|[\w-]{{0,30}}\|? | <![\w -]{{0,12}} | {_HIDDEN}(?:(?!{_HIDDEN_END})(?s:.)){{0,1010}}+
         | </?(?:{_NAME}(?:\s[\w:-]{{0,30}}[ ]?(?:=[^<>]{{0,402}})?)?/?)?
         | &\#?\w{{0,30}}
         | \\[a-zA-Z]{{0,20}} )\Z""",
    re.VERBOSE,
)

_TAG_GAPS = {
    name: gap
    for gap, names in {
        Gap.BLOCK: "p div br hr li ul ol dl dt dd h1 h2 h3 h4 h5 h6 tr table thead tbody tfoot caption blockquote pre "
        "section article header footer nav main aside figure figcaption details summary html head body title",
        Gap.CELL: "td th",
        Gap.SPACE: "img input button label form script style break speak answer response output result final",
        Gap.NONE: "a b i u s q em strong span code kbd samp var mark small big sub sup del ins abbr cite font center "
        "time tt strike emphasis prosody",
    }.items()
    for name in names.split()
}
_RAISE = str.maketrans("0123456789", footnotes.SUPERSCRIPTS, " ")
_SHORT_LINE = 36
"""Nobody wraps a paragraph this narrowly, so the writer meant the break."""


class MarkupStripper:
    def __init__(self, out: Tokenizer, words: Mapping[str, str]) -> None:
        self._out, self._words = out, words
        # One character of old text stays in the buffer, for patterns that look behind.
        self._buffer = "\n"
        self._offset = -1
        self._silence: Silence | None = None
        self._in_code = False
        self.after_dollar = False
        """Whether what is held follows a dollar sign, and may be the figures of a price."""
        self._at_line_start = True
        self._line_began = 0
        self._line = self._previous_line = "blank"
        self._indented = False
        self._ends_in_stars = False
        self._numbered = False

    @property
    def held(self) -> str:
        return "" if self._silence else self._buffer[1:]

    def feed(self, text: str, *, final: bool = False) -> None:
        """With `final`, take what is held for what it is now."""
        self._buffer += text
        position = 1
        try:
            while position < len(self._buffer):
                if self._silence:
                    position, ended = self._silence.skip(self._buffer, position)
                    if not ended:
                        break
                    self._silence, self._at_line_start = None, False
                else:
                    position = self._step(position, final)
        except Unsettled:
            pass
        self._buffer = self._buffer[position - 1 :]
        self._offset += position - 1

    def _step(self, position: int, final: bool) -> int:
        buffer = self._buffer
        if self._at_line_start:
            if not final and _LINE_START_UNFINISHED.match(buffer, position):
                raise Unsettled
            return self._line_start(position)
        if self.after_dollar:
            span = latex.find_after_dollar(Scan(buffer, position, final, self._out, self._words))
            self.after_dollar = False
            if span and span.said:
                self._out.stand_in(span.said, self._offset + position, self._offset + span.end, takes_over=True)
                return span.end
        if plain := _PLAIN.match(buffer, position):
            self._out.text(plain[0], self._offset + position)
            self._ends_in_stars = False
            return plain.end()
        if buffer[position] in _FINDERS and not self._in_code:
            scan = Scan(buffer, position, final, self._out, self._words)
            if buffer[position] == "$" and scan.character(position + 1).isdecimal():
                # The sign goes ahead, price or not, because it settles the word before it.
                self.after_dollar = not self._out.in_word
                self._out.text("$", self._offset + position)
                return position + 1
            for find in _FINDERS[buffer[position]]:
                if span := find(scan):
                    return self._take(span, position)
        if not final and _INLINE_UNFINISHED.match(buffer, position):
            raise Unsettled
        return self._inline(position, final)

    def _take(self, span: Span, position: int) -> int:
        start, end = self._offset + position, self._offset + span.end
        if span.said:
            self._out.stand_in(span.said, start, end)
        elif span.then:
            self._out.gap(Gap.BLOCK)
        else:
            self._out.silent(start, end)
        self._silence = span.then
        return span.end

    def _open_fence(self, fence: str) -> None:
        self._out.gap(Gap.BLOCK)
        # A fence with a language or a quote after it is part of the code.
        self._silence = Until(re.compile(rf"""{fence}(?=[^`~a-z"'])"""), len(fence))
        self._in_code = False

    def _line_start(self, position: int) -> int:
        found = _LINE_START.match(self._buffer, position)
        kind = found.lastgroup if found else None
        if found and kind == "number" and self._is_list_number(found["number"]):
            self._numbered = True
            self._out.gap(Gap.BLOCK)
            self._line = "heading" if self._line == "heading" else "item"
        if found is None or kind in ("number", "bold"):
            self._begin_text(self._buffer[position], bold=kind == "bold")
            return position
        if kind == "indent":
            self._indented = True
        elif kind == "quote":
            self._line = "quote"
            if self._previous_line != "quote":
                self._out.gap(Gap.BLOCK)
        elif kind == "fence":
            self._open_fence(found["fence"])
        else:
            self._out.gap(Gap.BLOCK)
            if kind == "blank":
                self._line = "blank"
                self._new_line(found.end())
            elif kind in ("heading", "item"):
                self._line = kind
                if found[0][0] in lists.BULLETS:  # More of them may follow in this line.
                    self._out.text(found[0][0], self._offset + position)
                    self._out.gap(Gap.SPACE)
        return found.end()

    def _is_list_number(self, number: str) -> bool:
        """A wrapped line may begin with the number that ends its sentence."""
        return self._numbered or number in ("1", "a", "A") or self._previous_line not in ("text", "quote")

    def _begin_text(self, first: str, *, bold: bool) -> None:
        self._at_line_start = False
        if self._line != "blank":
            return
        self._line = "bold" if bold else "text"
        if self._previous_line == "item":
            if self._indented and not first.isupper():
                self._line = "item"
            else:
                self._out.gap(Gap.BLOCK)

    def _end_line(self, end: int) -> None:
        if self._line in ("heading", "row") or (self._line == "bold" and self._ends_in_stars):
            self._out.gap(Gap.BLOCK)
        else:
            self._out.gap(Gap.SHORT_LINE if self._offset + end - self._line_began < _SHORT_LINE else Gap.LINE)
        self._new_line(end)

    def _new_line(self, end: int) -> None:
        self._previous_line, self._line = self._line, "blank"
        self._line_began = self._offset + end
        self._at_line_start = True
        self._indented = self._in_code = False

    def _inline(self, position: int, final: bool) -> int:
        out = self._out
        start = self._offset + position
        found = _INLINE.match(self._buffer, position)
        if found is None or self._is_literal(found):
            out.text(self._buffer[position], start)
            return position + 1
        end = self._offset + found.end()
        match found.lastgroup:
            case "newline":
                self._end_line(found.end())
            case "space":
                out.gap(Gap.SPACE)
            case "emoji":
                out.emoji(end)
            case "keycap":
                out.silent(start, end)
                out.gap(Gap.CELL)
            case "fence":
                self._open_fence(found["fence"])
            case "cell":
                out.silent(start, end)
                out.gap(Gap.CELL)
                self._line = self._line if self._in_code else "row"
            case "tag":
                out.silent(start, end)
                if gap := _TAG_GAPS.get(found["name"].lower(), Gap.SPACE):
                    out.gap(gap)
            case "bracket" if found[0] == "[" and self._buffer[position - 1].isalnum():
                out.gap(Gap.SPACE)
            case "operator":
                out.text("^" if found[0] == "**" else "*", start, end)
            case "arrow":
                out.text("→", start, end)
            case "entity":
                self._replace(html.unescape(found[0]), start, end)
            case "escaped":
                out.text(found["escaped"], start, end)
            case "raised":
                marks, scan = found["raised"].translate(_RAISE), Scan(self._buffer, position, final, out, self._words)
                is_power = out.in_word and not footnotes.is_footnote_mark(scan, marks, found.end())
                self._replace(marks * is_power, start, end)
            case "command":
                self._replace(formulas.SIGNS[found["command"]], start, end)
            case kind:
                out.silent(start, end)
                self._in_code ^= kind == "backticks"
                self._ends_in_stars = kind == "stars"
        return found.end()

    def _is_literal(self, found: re.Match[str]) -> bool:
        """Whether this only looks like markup, as `<your_name>` and a Windows path do."""
        match found.lastgroup:
            case "tag":
                tag = found[0]
                return self._in_code or not (found["name"].lower() in _TAG_GAPS or "/" in tag or "=" in tag)
            case "hidden":
                return self._in_code
            case "command":
                return found["command"] not in formulas.SIGNS or latex.is_in_a_path(self._out.unfinished)
        return False

    def _replace(self, characters: str, start: int, end: int) -> None:
        if characters.isspace():
            self._out.gap(Gap.SPACE)
        elif characters.isprintable() and characters:
            self._out.text(characters, start, end)
        else:
            self._out.silent(start, end)
