"""The few pictures that carry meaning: ratings in stars, ticks and crosses as answers, arrows before a figure."""

import re

from firstword.pipeline.text.cursor import Vocabulary
from firstword.pipeline.text.spans import Scan, Span
from firstword.pipeline.text.tokens import Gap, Token

_FULL, _EMPTY, _HALF = "★⭐🌟", "☆✩", "½⯨⯪"
_YES, _NO = "✅✓✔☑🗸", "❌✗✘✖❎☒🚫⛔"
_ARROWS = dict.fromkeys("↑⬆▲🔺", "up") | dict.fromkeys("↓⬇▼🔻", "down")
_HEARTS = "❤♥"
CHARACTERS = _FULL + _EMPTY + _YES + _NO + "".join(_ARROWS) + _HEARTS

_STARS = re.compile(rf"(?:[{_FULL}{_EMPTY}{_HALF}]\ufe0f? ?){{1,10}}")
_PADDING = re.compile(r"[ *\ufe0f]{0,6}")
_LABEL = re.compile(r"[ *\ufe0f]{0,6}(?:[\w'’*-]{1,24} ?){0,4}")
# Text that says for itself what the cross does.
_NEGATIVE = re.compile(r"\b(?:no|not|non|never|avoid|wrong|bad|myth|false|error|sorry|(?:un|in)\w+|\w+ed)\b|n['’]t")
_CELEBRATED = Vocabulary("done set ready good great complete sent paid ok okay yes correct right it you thanks")


def find(scan: Scan) -> Span | None:
    picture, previous = scan.text[scan.start], scan.before.previous
    end = scan.start + 1
    if picture in _FULL + _EMPTY:
        return _rating(scan, previous)
    if picture in _YES + _NO:
        return _answer(scan, previous)
    following = scan.character(end + len(scan.take(_PADDING, end)))
    if picture in _ARROWS:
        return _said(scan, _ARROWS[picture]) if following.isdecimal() or following in ("$", "€", "£") else None
    loves = previous and previous.core in ("I", "We", "we") and not previous.trail and following.isalpha()
    return _said(scan, "love") if loves else None


def _said(scan: Scan, name: str, mark: str = "") -> Span | None:
    return Span(scan.start + 1, (scan.words[name] + mark,)) if name in scan.words else None


def _rating(scan: Scan, previous: Token | None) -> Span | None:
    stars = scan.take(_STARS, scan.start).rstrip()
    full, empty, half = (sum(map(stars.count, kind)) for kind in (_FULL, _EMPTY, _HALF))
    end = scan.start + len(stars)
    after_number = previous is not None and not previous.trail and previous.core[-1].isdecimal()
    if full + empty + half == 1:
        if after_number and previous and len(previous.core) <= 3:
            label = scan.take(_LABEL, end).replace("\ufe0f", "").split()
            describes = previous.core.isdecimal() and label and label[0].islower() and len(label[0]) > 4
            return _said(scan, "star" if previous.core == "1" or describes else "stars")  # "a 5★ hotel"
        if not (previous and previous.trail == ":" and _ends_a_value(scan, end)):
            return None
    # Stars after an exclamation are applause.
    if not empty and "★" not in stars and ("!" in previous.trail if previous else full < 3):
        return Span(end)
    score = f"{full} 1⁄2" if half and full else "1⁄2" if half else str(full)
    if not empty and "stars" in scan.words:
        return Span(end, (score, scan.words["star" if score == "1" else "stars"]))
    pattern = scan.words.get("rating", "{}/{}")
    return Span(end, (pattern.format(score, max(5, full + empty + half) if not empty else full + empty + half),))


def _answer(scan: Scan, previous: Token | None) -> Span | None:
    name = "yes" if scan.text[scan.start] in _YES else "no"
    end = scan.start + 1
    if previous and previous.said and previous.gap is Gap.NONE and not previous.trail:
        return None  # It is repeated.
    labelled = previous is not None and (
        previous.gap is Gap.CELL or (previous.gap <= Gap.SPACE and previous.trail.strip() in (":", "-", "–", "—", "?"))
    )
    after_word = previous is not None and previous.gap <= Gap.SPACE and not previous.trail
    scan.before.ticks_lead |= not (after_word or labelled)
    after_word &= not scan.before.ticks_lead
    if labelled and _ends_a_value(scan, end):
        return _said(scan, name, "," * any(map(str.isalnum, scan.take(_LABEL, end))))
    if after_word and previous and not (previous.core in _CELEBRATED or previous.core.endswith("ed")):
        # A tick after a sentence is decoration, and one after a short label is an answer.
        following = scan.character(end + len(scan.take(_PADDING, end)))
        in_a_list = following in (",", ";", "/", "|") or scan.before.since_said <= 4 or following in ("\n", "\r")
        if (name == "no" and scan.before.since_break <= 4) or (in_a_list and scan.before.since_break <= 3):
            return _said(scan, name, "," if following.isalnum() else "")
    if name == "no" and not after_word:
        label = scan.take(_LABEL, end)
        is_short = any(map(str.isalpha, label)) and not scan.character(end + len(label)).isalnum()
        if is_short and name in scan.words and not _NEGATIVE.search(label.lower()):
            scan.before.gap(Gap.EMOJI)
            return _said(scan, name)
    return None


def _ends_a_value(scan: Scan, end: int) -> bool:
    """Whether no words of its own follow, as they do in "Status: ✅ Confirmed". Another label may."""
    label = scan.take(_LABEL, end)
    return not any(map(str.isalnum, label)) or scan.character(end + len(label)) == ":"
