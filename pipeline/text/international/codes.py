"""Numbers that name something and count nothing: phones and codes."""

import re

from firstword.pipeline.text.cursor import Cursor, Spoken
from firstword.pipeline.text.international.grammar import Grammar

_GROUP = re.compile(r"\+?\d{1,15}(?:[-./)]{1,2}\d{1,10}){0,5}")
_MOST_GROUPS = 7


def say(grammar: Grammar, cursor: Cursor) -> Spoken | None:
    if not _GROUP.fullmatch(cursor.token.core):
        return None
    tokens, last = [cursor.token.core], cursor
    while len(tokens) < _MOST_GROUPS and last.token.trail in ("", ")", " /") and last.next_character.isdecimal():
        if not _GROUP.fullmatch(last.next_word()):
            break
        last = last.advance()
        tokens.append(last.token.core)
    written = " ".join(tokens)
    groups = re.findall(r"\d+", written)
    figures = sum(map(len, groups))
    if figures < 4 or (last.runs_on and last.next_word(grammar.after_number)) or re.fullmatch(r"\d+\.\d+", written):
        return None
    in_thousands = len(groups[0]) <= 3 and all(len(group) == 3 for group in groups[1:]) and groups[0][0] != "0"
    if in_thousands and groups[-1] == "000":
        return None
    announced = any(token.core in grammar.CODE_WORDS for token in cursor.recent(4))
    dialled = figures >= 7 and (written[0] in "+0" or (len(groups) > 2 and not in_thousands and "." not in written))
    # Three groups of three are how Spanish and Polish phones are written, and are clear either way.
    dialled |= in_thousands and figures == 9 and "." not in written and not grammar.noun_after(last)
    if not (announced or dialled):
        return None
    said = [grammar.number(group) if len(group) <= 2 else grammar.digits(group) for group in groups]
    return Spoken(f"{grammar.words['+'] * (written[0] == '+')} {', '.join(said)}", last)
