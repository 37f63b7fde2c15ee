"""Puts a formula in LaTeX into the order in which it is said. The words for its signs come from the language."""

import re
from collections.abc import Mapping

_SIGNS = """×times ×cdot ×ast ÷div ±pm ∓mp ≈approx ≈sim ≈simeq ≠neq ≠ne √sqrt πpi ≤le ≤leq ≤leqslant ≥ge ≥geq
    ≥geqslant <lt >gt ∞infty °circ °degree →to →rightarrow →longrightarrow →mapsto ⇒Rightarrow ⇒implies ⇒therefore
    ⇔iff ⇔Leftrightarrow ≡equiv ≡cong ∝propto ∈in ∉notin ⊂subset ⊂subseteq ∪cup ∩cap ∀forall ∃exists ∂partial
    ∠angle △triangle ⊥perp ∥parallel ∅emptyset …ldots …cdots …dots ∣mid ′prime ∑sum ∏prod ∫int ∫oint ∫iint"""
SIGNS = {entry[1:]: entry[0] for entry in _SIGNS.split()}
_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi rho sigma tau upsilon phi chi psi
    omega nabla hbar ell"""
_FUNCTIONS = "sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh log ln exp lim max min det gcd mod bmod pmod"
_NAMED = frozenset([*_GREEK.split(), *_FUNCTIONS.split()])
_FRACTIONS = frozenset(["frac", "dfrac", "tfrac", "cfrac"])
_ACCENTS = {"bar": "bar", "overline": "bar", "hat": "hat", "tilde": "tilde", "dot": "dot"}
_STYLES = re.compile(
    r"""left|right|middle|[bB]igg?[lr]?|q?quad|(?:display|text)style|(?:no)?limits|boxed|math[a-z]{2,4}|boldsymbol|vec
      |underline|(?:under|over)brace|cancel|nonumber|hline|[lr](?:[vV]ert|angle|floor|ceil)|bf|rm|ce""",
    re.VERBOSE,
)
_TEXT = r"text(?:bf|it|rm|tt|sf)?|mathrm|mbox|operatorname"
_TOKEN = re.compile(
    rf"""\\(?:begin\{{array\}}|begin|end|label|tag|[hv]space|color|phantom)\{{[^{{}}]*\}}
       | \\(?:{_TEXT})[ ]?\{{(?P<text>[^{{}}]*)\}}
       | (?P<other>\\[a-zA-Z]+ | \\. | \d+(?:(?:\.|,(?=\d{{3}}(?!\d))|\{{,\}})\d+)* | \.\.\. | [<>!]=
           | [^\W\d_π²³]+ | \S)""",
    re.VERBOSE | re.DOTALL,
)
_ALIASES = {"-": "−", "–": "−", "*": "×", "·": "×", "⋅": "×", "'": "′", "<=": "≤", ">=": "≥", "!=": "≠", "...": "…"}
_ALIASES |= {"\\%": "%", "\\{": "(", "\\}": ")", "[": "(", "]": ")", "\\\\": ",", ";": ",", "\\|": "|", "\\&": "&&"}
_SILENT = frozenset(["\\,", "\\;", "\\!", "\\:", "\\ ", "&", "~", ".", "$"])
_IS_A_SIGN = frozenset([*SIGNS.values(), *"+−=/!:²³%"])
_SHORT_WORDS = frozenset(["is", "of", "to", "if", "or", "in", "km", "cm", "mm", "kg", "ml", "ft", "pH"])
_QUOTED = '"'  # marks a token as text
_DEEPEST = 12
_LEADS_TO = ("∑", "∏", "∫", "lim")


def knows(command: str) -> bool:
    named = command.lower().removeprefix("var") in _NAMED or command in _FRACTIONS or command in _ACCENTS
    return named or command in (*SIGNS, "binom") or bool(_STYLES.fullmatch(command) or re.fullmatch(_TEXT, command))


def say(source: str, words: Mapping[str, str]) -> tuple[str, ...]:
    """Pieces of plain text. A sign that the language has no word for stays a sign, for the voice to read."""
    pieces: list[str] = []
    glue = False
    for piece in _Parser(source, words).read():
        if piece == ",":
            if pieces and not glue:
                pieces[-1] = pieces[-1].rstrip(",") + ","
        elif piece:
            is_sign = not any(map(str.isalnum, piece)) or piece in "²³"
            if pieces and (glue or is_sign):
                pieces[-1] += piece
            else:
                pieces.append(piece)
            glue = is_sign and piece not in "²³"
    return tuple(piece for piece in pieces if any(map(str.isalnum, piece)))


def _tokens(source: str) -> list[str]:
    tokens = []
    for found in _TOKEN.finditer(source):
        token = found["other"] or ""
        if (found["text"] or "").strip():
            tokens.append(_QUOTED + re.sub(r"\\(?=\W)|[~]", " ", found["text"]).strip())
        elif (
            token
            and token not in _SILENT
            and token != _QUOTED
            and not _STYLES.fullmatch(token[1:] * (token[0] == "\\"))
        ):
            name = token[1:] if token[0] == "\\" else ""
            tokens.append(_ALIASES.get(token) or SIGNS.get(name) or token.replace("{,}", ","))
    return tokens


class _Parser:
    def __init__(self, source: str, words: Mapping[str, str]) -> None:
        self._tokens = _tokens(source)[::-1]
        self._words = words
        self._depth = 0
        self._in_bars = False

    def read(self, closer: str = "") -> list[str]:
        said: list[str] = []
        last = ""
        self._depth += 1
        while self._tokens:
            token = self._tokens.pop()
            if token == closer:
                break
            said += self._bracket(last) if token == "(" and self._depth < _DEEPEST else self._term(token)
            last = token
        self._depth -= 1
        return said

    def _word(self, name: str) -> str:
        """Names in letters are the small words that join a phrase, which a language may go without."""
        return self._words.get(name, "" if name[0].isalpha() and len(name) > 1 else name)

    def _next_is(self, *tokens: str) -> bool:
        if found := tuple(self._tokens[: -len(tokens) - 1 : -1]) == tokens:
            del self._tokens[-len(tokens) :]
        return found

    def _argument(self) -> list[str]:
        if not self._tokens or self._depth >= _DEEPEST:
            return []
        token = self._tokens.pop()
        if token.isalpha() and len(token) > 1:  # "x_ny"
            self._tokens.append(token[1:])
            token = token[0]
        self._depth += 1
        said = self.read("}") if token == "{" else self.read(")") if token == "(" else self._term(token, alone=True)
        self._depth -= 1
        return said

    def _is_compound(self, said: list[str]) -> bool:
        return any(piece in (self._word("+"), self._word("−"), self._word("±")) for piece in said[1:])

    def _grouped(self, said: list[str]) -> list[str]:
        return [self._word("quantity"), *said, ","] if self._is_compound(said) else said

    def _bracket(self, last: str) -> list[str]:
        inside = self.read(")")
        if last in ("f", "g", "h", "F", "P", "O", "′") or last[1:] in _FUNCTIONS.split():
            return [self._word("of"), *inside, *[","] * self._is_compound(inside)]
        is_operand = last[-1:].isalnum() and last[0] not in (_QUOTED, "\\")
        multiplies = is_operand or last in ("(", "{", "^", "√") or last[1:] in _FRACTIONS
        if self._is_compound(inside) and not multiplies and self._tokens[-1:] == ["^"]:
            return [*inside, ",", self._word("all")]
        return [*[self._word("×")] * (multiplies and "," not in inside), *self._grouped(inside)]

    def _term(self, token: str, *, alone: bool = False) -> list[str]:
        name = token.removeprefix("\\")
        if token == "\\$" and self._tokens and self._tokens[-1][0].isdecimal():
            return ["$" + self._tokens.pop()]
        if token[0].isdecimal():
            return [token] if alone else self._number(token)
        if token[0] == _QUOTED:
            return [token[1:]]
        if name in _LEADS_TO:
            return self._limits(name)
        if token[0] == "\\" and name.isalpha():
            return self._command(name)
        if token.isalpha() and token != "π":
            return [self._word(token)] if token in _NAMED and token in self._words else _letters(token)
        return self._sign(token)

    def _number(self, figures: str) -> list[str]:
        """With its unit or its fraction, so that the language makes them agree."""
        following = self._tokens[-1] if self._tokens else ""
        if any(self._next_is(*degrees) for degrees in (("^", "°"), ("^", "{", "°", "}"), ("°",))):
            scale = next((s for s in "CF" if self._next_is(s) or self._next_is(_QUOTED + s)), "")
            return [f"{figures}°{scale}"]
        if self._next_is("%"):
            return [figures + "%"]
        if following[:1] == _QUOTED:
            unit = self._tokens.pop()[1:]
            powers = (sign for digit, sign in zip("23", "²³", strict=True) if self._next_is_power(digit))
            return [f"{figures} {unit}{next(powers, '')}"]
        if following[1:] in _FRACTIONS and figures.isdecimal():
            fraction = self._command(self._tokens.pop()[1:])
            return [f"{figures} {fraction[0]}"] if len(fraction) == 1 else [figures, self._word("×"), *fraction]
        return [figures]

    def _next_is_power(self, digit: str) -> bool:
        return self._next_is("^", digit) or self._next_is("^", "{", digit, "}")

    def _command(self, name: str) -> list[str]:
        if name in _FRACTIONS:
            if self._tokens and re.fullmatch(r"\d\d", self._tokens[-1]):  # "\frac12"
                self._tokens[-1:] = self._tokens[-1][::-1]
            above, below = self._argument(), self._argument()
            if re.fullmatch(r"\d{1,2}⁄\d{1,3}", simple := f"{' '.join(above)}⁄{' '.join(below)}"):
                return [simple]
            over = [",", self._word("all")] * self._is_compound(above) + [self._word("/")]
            return [*above, *over, *self._grouped(below)]
        if name == "binom":
            return [*self._argument(), self._word("choose") or ",", *self._argument()]
        if name in _ACCENTS:
            return [*self._argument(), self._word(_ACCENTS[name])]
        if name == "log" and self._next_is("_"):
            return [name, self._word("base"), *self._argument(), self._word("of")]
        return [self._words.get(name) or name.removeprefix("var")]

    def _limits(self, name: str) -> list[str]:
        limits = {mark: self._argument() for mark in "_^_" if self._next_is(mark)}
        said = [self._word(name) or name]
        if "_" in limits:
            if name == "lim":
                arrow = self._word("→")
                return [
                    *said,
                    self._word("as"),
                    *(self._word("approaches") or p if p == arrow else p for p in limits["_"]),
                    self._word("of"),
                ]
            said += [self._word("from" if "^" in limits else "/") if self._words else ",", *limits["_"]]
        if "^" in limits:
            said += [self._word("to") or ",", *limits["^"]]
        return [*said, self._word("of") or ","]

    def _sign(self, sign: str) -> list[str]:
        if sign == "{":
            return self.read("}") if self._depth < _DEEPEST else []
        if sign == "^":
            power = self._argument()
            if power in (["2"], ["3"]):
                return [self._word("²" if power == ["2"] else "³")]
            if power in ([self._word("°")], [self._word("′")], ["th"], ["t", "h"], []):
                return ["".join(power)]
            return [self._word("^"), *power, *[","] * self._is_compound(power)]
        if sign == "_":
            index = self._argument()
            return (
                index if len(index) == 1 and index[0].isalnum() and len(index[0]) < 3 else [self._word("sub"), *index]
            )
        if sign == "√":
            degree = self.read(")") if self._depth < _DEEPEST and self._next_is("(") else []
            inside = self._argument()
            root = [self._word("√")] if degree in ([], ["2"]) else [self._word("∛")] if degree == ["3"] else None
            root = root or [self._word("root") or self._word("√"), *degree, self._word("of") or ","]
            return [*root, *inside, *[","] * (self._tokens[-1:] not in ([], ["="], ["≈"]))]
        if sign == "|":
            self._in_bars = not self._in_bars and "|" in self._tokens
            return [self._word("absolute")] if self._in_bars else [","]
        if sign == "&&":
            return [self._word("&")]
        if sign in _IS_A_SIGN:
            return [self._word(sign)]
        return [sign] if sign == "," or sign.isalnum() else []


def _letters(run: str) -> list[str]:
    """ "mc" is two variables, and "speed" a word. A voice would take "a" for the article."""
    is_word = len(run) > 3 or run in _SHORT_WORDS or re.fullmatch("(?!abc)[A-Za-z](?:[aeiou][a-z]|[a-z][aeiou])", run)
    return [run] if is_word else ["A" if letter == "a" else letter for letter in run]
