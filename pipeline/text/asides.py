"""What a model writes beside its answer, and nobody would read aloud: stage directions and citations.

Emphasis, links and remarks use the same marks, so a span is dropped only when its words or its place give it away.
"""

import re
from collections.abc import Callable

from firstword.pipeline.text.cursor import Vocabulary
from firstword.pipeline.text.spans import Scan, Span
from firstword.pipeline.text.tokens import Token

LONGEST = 80
"""Characters. A mark that has not closed by then opens no aside."""


def _conjugated(verbs: str) -> list[str]:
    return [
        form
        for verb in verbs.split()
        for form in (verb, verb + "s", verb + "es", verb.removesuffix("e") + "ing", verb + verb[-1] + "ing")
    ]


# These make a direction in any brackets.
_SOUNDS = Vocabulary(
    [
        *_conjugated(
            "laugh chuckle giggle snicker snort sigh gasp groan cough sniff sniffle sob yawn whisper inhale exhale "
            "smile grin smirk wink nod shrug blush frown pause gulp scoff mutter mumble murmur stammer hesitate"
        ),
        *"laughter applause silence inaudible crosstalk clears clearing ahem facepalm".split(),  # noqa: SIM905
        *"lacht lächelt seufzt kichert zwinkert rit rire rires sourit soupir soupire ríe risa risas sonríe suspira "  # noqa: SIM905
        "смеётся смеется смех улыбается вздыхает пауза śmiech śmieje uśmiecha wzdycha pausa pauza".split(),
    ]
)
# These do so between asterisks or square brackets.
_ACTIONS = Vocabulary(
    [
        *_conjugated(
            "lean wave clap hum hug bow beam blink glance stretch tilt adjust tap think ponder breathe whistle scream "
            "shout cry cheer squeal purr wince gesture scratch rub roll raise shake sip ring beep knock type sing"
        ),
        *"takes looks checks speaks music noise sound breath beat static tone voice drumroll".split(),  # noqa: SIM905
    ]
)
_MANNERS = Vocabulary(
    "softly gently quietly warmly nervously loudly cheerfully excitedly sadly sarcastically dramatically playfully "
    "soft gentle quiet warm nervous long short brief deep slight awkward dramatic big light with a an in"
)
# Those who do what the span says: "she *laughs* at it".
_SUBJECTS = Vocabulary(
    "i you he she it we they who that a an the to of and or not never always just only his her my your their no "
    "is are was were will would can could should do don't please let's press tap click hit say word"
)
_CLAUSE_WORDS = Vocabulary("is are was were you i we it's will can if not for")
_AFTER_A_VERB = Vocabulary("a an the my your his her you up down away out off over around back at into through head")
_NO_VERBS = Vocabulary("yes this is was has does its his yours ours always thanks perhaps amazing apply only supply")
_PREDICATES = Vocabulary("is are was were means can helps")  # the span is their subject
_NOTES = Vocabulary("your optional required note default new important insert")
_NARRATED = Vocabulary("he she")
_GOES_ON = Vocabulary("but so okay ok well anyway alright oh ah hmm sure yes")
_CITING = Vocabulary("source sources src ref refs citation cite cited doc document footnote via quelle fuente źródło")
# After these, what is in brackets is part of the sentence: "see [notes.pdf]", "the list [1, 2]".
_TAKES_AN_OBJECT = Vocabulary(
    "see in open read from the a of to at on per is are be was as and or with like get gives returns becomes named "
    "called file list array vector interval range set tuple matrix index press option = equals"
)

_OPENER = re.compile(r"\*{1,2}|_")
_CLOSERS = {"[": "]", "(": ")", "<": ">", "【": "】"}
_WORD = re.compile(r"[^\s*\[\]()<>【】]{0,80}")
_LETTERS = re.compile(r"[^\W\d_]{0,30}")
_PADDING = re.compile(r"[ *_]{0,6}")
_DIRECTION = re.compile(r"[^\W\d_]+(?:[ ,;'’-]{1,2}[^\W\d_]+){0,11}[.!…]{0,3}")
_IN_A_REFERENCE = re.compile(
    r"[A-Z\d&§#].*|et|al\.,?|and|of|see|pp?\.|pages?|section|para\.?|ch\.|[-–]|.*\.[a-z]{2,4}\b.*"
)
_FILE = r"[^\n]*\w\.(?:pdf|docx?|txt|md|html?|xlsx?|pptx?|csv|json|rtf|odt)"
_PLACE = r"(?:pp?\.|pages?|section|para\.?|ch\.|§)[ ]?\d[\d.–-]*"
_YEAR = r"(?:1[89]|20)\d\d[a-z]?"
_NUMBERS = re.compile(r"[1-9]\d{0,2}(?:(?:[,;] ?|[-–])[1-9]\d{0,2})*")
_CITATION = re.compile(
    rf"""(?i: (?:sources?|src|refs?|citations?|cite|via|quelle|fuente|źródło)[ ]?:.+
            | (?:source|src|ref|citation|doc|document|footnote|chunk)\.?[ _-]?\#?\d+(?:[,;:].*)?
            | {_FILE}(?:[\#:,].*|[ ]{_PLACE}) )
       | [A-Z][^\d]*[ ](?:et[ ]al\.?,?|(?:&|and)[ ][A-Z]\w+,)[ ]{_YEAR}(?:[,;:].*)?""",
    re.VERBOSE,
)
_SQUARE_CITATION = re.compile(
    rf"""(?i: {_FILE} | citation[ ]needed | sources? | [a-z]\w*_\d+ | [a-z]+:[ ]?\d+(?:,[ ]?\d+)* | \^.+ | \d.*†.*
            | [\w.-]+\.(?:com|org|net|gov|edu|io) | .+,?[ ]{_PLACE} ) | [A-Z][a-z]+,?[ ]{_YEAR}""",
    re.VERBOSE,
)
_SOURCE_LINK = re.compile(r"\((?:\[[^\[\]\s]{0,80}(?:\](?:\([^\s()]{0,1000}\){0,2})?)?)?")
_LINK_TO_A_SITE = re.compile(r"\(\[(?:[\w.-]+\.[a-z]{2,6}|[Ss]ource|\d+)\]\(.*\)\)")
_FEWEST_WORDS_BEFORE = 2  # a citation supports a claim, and the first word must not wait for one


def find_emphasised(scan: Scan) -> Span | None:
    """A stage direction between asterisks or underscores."""
    touches_a_word = scan.before.in_word and not scan.before.unfinished.endswith(("...", "…", "—"))
    if touches_a_word or scan.character_before in "*_":
        return None
    mark = scan.take(_OPENER, scan.start)
    start = scan.start + len(mark)
    first = scan.character(start)
    previous = scan.before.previous
    alone = _ends_sentence(previous)
    # A sentence that opens with emphasis opens with a capital.
    unlike_a_sentence = alone and first.islower() and mark == "*"
    if not first.isalpha() or (mark == "**" and first.isupper()):
        return None
    if not unlike_a_sentence and not _opens_direction(scan, start, (_SOUNDS, _ACTIONS, _MANNERS, _NARRATED)):
        return None
    inside = _inside(scan, start, mark, lambda words: True)
    if not inside or not _DIRECTION.fullmatch(inside):
        return None
    end, words = start + len(inside) + len(mark), _words(inside)
    known = _names_an_action(words, square=True)
    following = _following(scan, end)
    if following in _PREDICATES:
        return None
    opens_sentence = following[:1].isupper() or following in _GOES_ON
    if alone and first.islower():
        acts = _has_the_form_of_an_action(words) and (following in ("", "\n") or len(words) > 2)
        may_act = not inside.isascii() or _is_inflected(words[0]) or any(w in _SOUNDS or w in _ACTIONS for w in words)
        dropped = known or (mark == "*" and (acts or (may_act and opens_sentence)))
    elif alone:
        narrates = words[0] in _NARRATED and len(words) > 1 and _names_an_action(words[1:], square=True)
        goes_on_doing = words[0].endswith("ing") and opens_sentence and inside[-1].isalpha()
        acts = narrates or (known and (goes_on_doing or not _is_a_title(words)))
        dropped = acts and (opens_sentence or following in ("", "\n"))
    else:
        assert previous
        stands_apart = previous.trail.strip()[-1:] in (",", "—", "-", "…", ".") or opens_sentence
        at_the_end = following in ("", "\n", ".", "!") and words[0] in _SOUNDS and words[0].endswith("s")
        is_a_name = previous.core[0].isupper() and previous.core not in _GOES_ON
        is_a_verb = not previous.trail and (previous.core in _SUBJECTS or is_a_name) and following not in ("", "\n")
        dropped = known and first.islower() and (stands_apart or at_the_end) and not is_a_verb
    return Span(end) if dropped else None


def find_bracketed(scan: Scan) -> Span | None:
    """A stage direction or a citation in brackets of any shape."""
    opener, start = scan.text[scan.start], scan.start + 1
    square, previous = opener in "[【", scan.before.previous
    first = scan.character(start)
    if opener == "(" and first == "[":
        link = scan.take(_SOURCE_LINK, scan.start)
        return Span(scan.start + len(link)) if _LINK_TO_A_SITE.fullmatch(link) else None
    if not (first.isalnum() or (square and first == "^")) or (not square and scan.character_before.isalnum()):
        return None
    may_cite = opener != "<" and (previous is not None if square else scan.before.count >= _FEWEST_WORDS_BEFORE)
    may_act = _opens_direction(scan, start, (_SOUNDS, _MANNERS, _CITING, _ACTIONS))
    if not (may_cite or may_act or (square and first.islower())):
        return None

    def may_go_on(words: list[str]) -> bool:
        if may_act or (square and len(words) < 3 and (first.islower() or scan.before.count >= _FEWEST_WORDS_BEFORE)):
            return True
        return scan.before.count >= _FEWEST_WORDS_BEFORE and all(map(_IN_A_REFERENCE.fullmatch, words))

    if not (inside := _inside(scan, start, _CLOSERS[opener], may_go_on)):
        return None
    end = start + len(inside) + 1
    if opener == "[" and scan.character(end) == "(":  # A link: only a bare number is no text.
        return Span(end - 1) if inside.isdecimal() and previous else None
    if _is_citation(scan, inside, end, square=square) or _is_direction(scan, inside, end, square=square):
        return Span(end)
    return None


def _opens_direction(scan: Scan, start: int, vocabularies: tuple[Vocabulary, ...]) -> bool:
    """Whether the first word is in one of the vocabularies. Other words cause no wait."""
    so_far = _LETTERS.match(scan.text, start)
    if not so_far or not any(vocabulary.may_hold(so_far[0]) for vocabulary in vocabularies):
        return False
    word = scan.take(_LETTERS, start)
    if word.istitle() and word in _MANNERS and len(word) <= 4:
        return False  # "*A Tale of Two Cities*"
    return any(word in vocabulary for vocabulary in vocabularies)


def _inside(scan: Scan, start: int, closer: str, may_go_on: Callable[[list[str]], bool]) -> str:
    """The text up to the closing mark, or nothing as soon as its words show that it is no aside."""
    words: list[str] = []
    position = start
    while position - start <= LONGEST:
        word = scan.take(_WORD, position)
        if closer == "_" and "_" in word:
            return scan.text[start : position + word.index("_")] if not word.split("_", 1)[1][:1].isalnum() else ""
        position += len(word)
        if all(scan.character(position + offset) == mark for offset, mark in enumerate(closer)):
            return scan.text[start:position] if word else ""
        words.append(word)
        ends_sentence = word.endswith(("!", "?")) or (word.endswith(".") and len(word) > 5 and word[-2].isalpha())
        if not word or scan.character(position) != " " or ends_sentence or not may_go_on(words):
            break
        position += 1
    return ""


def _is_citation(scan: Scan, inside: str, end: int, *, square: bool) -> bool:
    previous = scan.before.previous
    attached = scan.before.in_word
    is_an_object = previous is None or (square and not attached and _takes_an_object(previous))
    if square and _NUMBERS.fullmatch(inside):
        numbers = [int(number) for number in re.findall(r"\d+", inside)]
        if numbers != sorted(set(numbers)) or scan.character_before in "=(":
            return False
        if attached:
            return True
        return not is_an_object or (
            inside.isdecimal() and previous is not None and scan.character(end) in tuple(".,;[")
        )
    if _CITATION.fullmatch(inside) and (":" in inside or not is_an_object):
        return True
    return square and not is_an_object and bool(_SQUARE_CITATION.fullmatch(inside))


def _takes_an_object(token: Token) -> bool:
    return token.trail.endswith(":") or (not token.trail and token.core in _TAKES_AN_OBJECT)


def _is_direction(scan: Scan, inside: str, end: int, *, square: bool) -> bool:
    if not _DIRECTION.fullmatch(inside) or (scan.before.in_word and scan.character_before.isalnum()):
        return False
    words, previous = _words(inside), scan.before.previous
    if previous and not previous.trail and previous.core in _SUBJECTS and not words[-1].endswith("s"):
        return False  # "Press [Pause]", "the [type] field"
    if (following := _following(scan, end)) in _PREDICATES:
        return False
    alone, sounds = _ends_sentence(previous), any(word in _SOUNDS for word in words)
    if _names_an_action(words, square=square) or (square and sounds):
        if not (square or alone):  # "(smiles help too)"
            return all(word in _SOUNDS or word in _MANNERS or word.endswith(("ly", "throat")) for word in words)
        return alone or (sounds and inside.islower()) or words[-1].endswith(("s", "ing", "music", "laughter"))
    if not alone or any(word in _NOTES for word in words):
        return False
    if square:
        return inside.islower() and (following[:1].isupper() or following == "[" or any(w in _ACTIONS for w in words))
    acts = (words[0] in _ACTIONS and words[0].endswith(("s", "ing"))) or words[-1] in ("voice", "tone", "whisper")
    return acts and inside[-1].isalpha() and not following.islower() and not any(w in _CLAUSE_WORDS for w in words)


def _names_an_action(words: list[str], *, square: bool) -> bool:
    verb = next((word for word in words if word not in _MANNERS), "")
    if any(word in _CLAUSE_WORDS for word in words[1:]) and not verb.endswith("s"):
        return False  # "(pause if you need to)"
    if not verb:
        return words[0].endswith("ly")
    if square:
        return verb in _SOUNDS or verb in _ACTIONS
    return verb in _SOUNDS and (len(words) <= 2 or verb.endswith(("s", "ing"))) and "are" not in words


def _is_inflected(word: str) -> bool:
    return word.endswith(("s", "ing")) and word not in _NO_VERBS and not word.endswith(("ss", "thing"))


def _has_the_form_of_an_action(words: list[str]) -> bool:
    """For verbs that no list has: "fidgets" and "pats your arm", but not "terms apply"."""
    if not _is_inflected(words[0]):
        return False
    return len(words) == 1 or words[1] in _AFTER_A_VERB or (words[1].endswith("ly") and words[1] not in _NO_VERBS)


def _is_a_title(words: list[str]) -> bool:
    """Whether a capitalised span is a heading or an order, as "*Type your name*" is."""
    verb = next((word for word in words if word not in _MANNERS), words[0])
    return not verb.endswith("s") and not (verb in _SOUNDS and len(words) <= 2)


def _words(inside: str) -> list[str]:
    return re.findall(r"[^\W_]+(?:'s)?", inside.lower())


def _ends_sentence(token: Token | None) -> bool:
    return token is None or any(mark in token.trail for mark in ".!?…。！？")


def _following(scan: Scan, position: int) -> str:
    """The next word or mark. Only a short word in lower case is waited for."""
    position += len(scan.take(_PADDING, position))
    first = scan.character(position)
    if not first.islower():
        return "\n" if first == "\r" else first
    return scan.take(_LETTERS, position) if _opens_direction(scan, position, (_GOES_ON, _PREDICATES)) else first
