"""Decides what break follows a token, and the mark that gives the voice its tune."""

import re

from firstword.pipeline.contracts import Boundary
from firstword.pipeline.text import lists, stops
from firstword.pipeline.text.cursor import Cursor, Vocabulary
from firstword.pipeline.text.tokens import Gap, Token

_MARKS = str.maketrans(
    {
        character: mark
        for mark, characters in {
            ".": "。｡．।॥۔։።။។",
            "?": "？؟‽⁇⁈⁉",
            "!": "！‼",
            ",": "，、،—―–→•·",
            ";": "；؛",
            ":": "：",
            "...": "…",
        }.items()
        for character in characters
    }
)
_ELLIPSIS = re.compile(r"\. ?\.")
_DASH_OR_BRACKET = re.compile(r" [->]|--|[()（）]")
_CLOSED = re.compile(r"""[.!?] ?["'”’»)」』）]""")
_DOTTED = re.compile(r"(?:[^\W\d_]{1,2}\.)+[^\W\d_]")
_LIST_MARKER = re.compile(r"\d{1,3}|[a-hA-H]|[ivx]{1,4}")

_OPENING_WORDS = Vocabulary(
    "a an the this that these those there here i you he she it we they my your his her its our their "
    "i'm i'll i've i'd you're you'll you've he's she's it's we're we'll they're that's there's here's let's don't "
    "and but or so yet if when while because although however then now also still just please let "
    "what where why how who which is are was were do does did can could would should have has "
    "in on at for from with after before as by to no not yes some many most all each both "
    "see try take turn go call ask use bring check come get keep make look enjoy thanks nobody everyone "
    "last next first today tomorrow yesterday meanwhile instead otherwise finally later once since sorry"
)
_BEFORE_LETTER = Vocabulary("a an plan option vitamin grade type letter size gate exit group hepatitis")
_ON_A_STREET = Vocabulary("on onto along down off")
_PARTS_OF_ADDRESS = Vocabulary("n s e w ne nw se sw n.e n.w s.e s.w north south east west suite ste apt unit bldg")
_NAMES_WITH_A_MARK = Vocabulary("yahoo jeopardy wham panic yum oklahoma ahoy mia joomla e moulin rouge")
_REPORTING_VERBS = Vocabulary(
    "said says asked asks replied answered shouted yelled cried called whispered exclaimed wondered added muttered"
)
_NEW_CLAUSE = Vocabulary("i i'm how what why where you we it it's let's that's")
_OPENS_A_TIME = Vocabulary("at by around before after until from")
_QUOTING_PARTICLES = "とっなをがの"
_LONGEST_REFERENCE = 6
_LARGER_UNITS = Vocabulary("ft lb lbs hr hrs")
_ALSO_WORDS = frozenset(["no", "art", "fig", "sec", "ex", "chap"])
_UNFINISHED_PHRASE = Vocabulary("a an the of to in on at by for from with and or but is are was were that as")


def break_after(cursor: Cursor) -> tuple[str, Boundary]:
    token = cursor.token
    lead, character = cursor.following()
    trail = token.trail.translate(_MARKS)
    if not trail and not lead and character and token.gap is Gap.SPACE and token.place.next_marker[:1] != character:
        return "", "word"
    stop = "?" if "?" in trail else "!" if "!" in trail else "." if "." in trail else ""
    pause = next((mark for mark in ";:," if mark in trail), "," if _DASH_OR_BRACKET.search(trail) else "")
    if not character:
        return stop or (":" if pause == ":" else "." if token.gap is Gap.BLOCK else pause), "sentence"
    if token.place.is_marker and token.gap <= Gap.SPACE and _is_followed_as_a_marker(cursor):
        return ",", "clause"
    if token.place.next_marker and (boundary := _break_before_item(cursor, lead, character, stop, pause)):
        return stop or ("." if boundary == "sentence" else pause or ","), boundary
    if stop and not trail.rstrip('"”’)').endswith((",", ";", ":")):
        if _is_list_marker(cursor):
            return ",", "clause"
        if _ends_sentence(cursor, trail, stop):
            return stop, "sentence"
        if trail in ("!", "?") and _is_name_with_a_mark(cursor):
            return "", "word"
        if stop != "." or (_CLOSED.search(trail) and "(" in lead) or _ELLIPSIS.search(trail):
            return ",", "clause"
    if pause:
        return pause, "clause"
    return _break_without_mark(cursor, lead, character)


def looks_finished(cursor: Cursor) -> bool:
    """Whether the last token so far ends a sentence or a line, whatever may come after it."""
    token = cursor.token
    trail = token.trail.translate(_MARKS)
    if token.gap is Gap.NONE and token.trail == "?" and "/" in token.core and "." in token.core:
        return False  # The query of a web address may follow.
    if token.gap in (Gap.LINE, Gap.SHORT_LINE, Gap.BLOCK) or "?" in trail or "!" in trail:
        return True
    if "." not in trail or _ELLIPSIS.search(trail) or token.trail.endswith((",", ";", ":")):
        return False
    if token.place.is_marker:
        return False
    if token.trail[0] != "." or _CLOSED.search(trail):
        return True
    word = token.core
    # With no space after it, the stop may be a decimal point or a dot in an address.
    if token.gap is Gap.NONE and (word[-1].isdigit() or word == "www" or any(mark in word for mark in ".@/")):
        return False
    if word in stops.BEFORE_NUMBER:
        return word in _ALSO_WORDS or (word == "No" and _opens_sentence(cursor))
    if word in stops.WEEKDAYS:
        return word.islower()
    tables = (stops.TITLES, stops.LEADS_ON, stops.BEFORE_LOWER_CASE, stops.INSIDE_NAMES)
    return not (any(word in table for table in tables) or _is_initials(word) or _is_list_marker(cursor))


def follows_a_name(cursor: Cursor) -> bool:
    """Whether a word such as "St." closes a name, as in "Elm St.", rather than opens one."""
    before = cursor.before()
    if before is None or before.trail not in ("", "."):
        return False
    if before.core[0].isdigit():
        return not before.trail and before.core.endswith(("st", "nd", "rd", "th"))
    return before.core[0].isupper() and not before.trail and before.core not in _OPENING_WORDS


def is_in_an_address(cursor: Cursor) -> bool:
    """Whether the name that "St." or "Dr." closes is surely a street's: "on Elm St.", "12 Elm Dr."."""
    if not follows_a_name(cursor):
        return False
    lead_in = next((token.core for token in cursor.recent(4)[1:] if not token.core[0].isupper()), "")
    return cursor.word_before(2) in _ON_A_STREET or lead_in.isdecimal()


def precedes_part_of_address(cursor: Cursor) -> bool:
    """As "Dr." does in "Oak Dr. NW", and not in "Ask Dr. West" or "Ask Dr. N. Rao"."""
    word = cursor.next_word(_PARTS_OF_ADDRESS)
    return len(word) > 1 and word not in ("North", "South", "East", "West")


def opens_new_sentence(cursor: Cursor) -> bool:
    """Whether the next word is one that begins sentences and not names."""
    if not cursor.next_character.isupper() or not (word := cursor.next_word(_OPENING_WORDS)):
        return False
    return len(word) > 1 or not cursor.advance().token.trail.startswith(".")


def _ends_sentence(cursor: Cursor, trail: str, stop: str) -> bool:
    character = cursor.next_character
    if stop == "." and _ELLIPSIS.search(trail):
        if cursor.token.trail[-1] in '"”' and _precedes_reference(cursor):
            return False
        return character.isupper() and (character != "I" or cursor.token.gap > Gap.SPACE)
    if _CLOSED.search(trail):
        if character in _QUOTING_PARTICLES and cursor.token.gap is Gap.NONE:
            return not cursor.next_word().startswith(("と", "って", "など", "を", "が", "の")) or _opens_anew(cursor)
        return not (character.islower() or _precedes_reference(cursor) or (stop != "." and _is_reported(cursor)))
    if trail in ("!", "?") and _is_name_with_a_mark(cursor):
        return False
    if stop != "." or cursor.token.trail[0] != ".":
        return True
    return _full_stop_ends_sentence(cursor)


def _full_stop_ends_sentence(cursor: Cursor) -> bool:
    word, character = cursor.token.core, cursor.next_character
    if word in stops.LEADS_ON or (word in stops.BEFORE_NUMBER and character.isdigit()):
        return False
    if word in ("St", "Dr") and is_in_an_address(cursor):
        return character.isupper() and not cursor.next_word(_PARTS_OF_ADDRESS)
    after_number = cursor.word_before()[-1:].isdigit()
    if word in stops.BEFORE_NAME and word.islower() and not after_number:
        return False
    if word in stops.TITLES and word.istitle():
        return (follows_a_name(cursor) or word not in ("Mr", "Mrs", "Ms", "Dr")) and opens_new_sentence(cursor)
    if word.lower().endswith(("a.m", "p.m")):
        opener = cursor.before(2)
        if opener and opener.core.istitle() and opener.core in _OPENS_A_TIME:
            return False  # "At 5 a.m." is no sentence yet.
        return character.isupper() and not cursor.next_word(stops.AFTER_A_TIME)
    if word in stops.WEEKDAYS and word.istitle():
        return character.isupper() and not cursor.next_word(stops.MONTHS)
    if word in stops.BEFORE_LOWER_CASE or (after_number and word in stops.UNITS_AFTER_NUMBER):
        if character.isdigit():
            return word not in _LARGER_UNITS and not cursor.following()[0]
        return not character.islower() and character != "$"
    if word.isdecimal() and len(word) <= 2:
        is_ordinal = cursor.word_before() in stops.GERMAN_ARTICLES and not any(t.core == "I" for t in cursor.recent(3))
        return not (is_ordinal or cursor.next_word(stops.GERMAN_MONTHS))
    if len(word) == 1 and (cursor.word_before() in _BEFORE_LETTER or (after_number and word in "CFKLVWhlrsгчмслр")):
        return not character.islower()
    if word in stops.INSIDE_NAMES or _is_initials(word):
        if word == "I" and not cursor.word_before()[:1].isupper() and cursor.before():
            return character.isupper()
        return opens_new_sentence(cursor)
    return True


def _break_without_mark(cursor: Cursor, lead: str, character: str) -> tuple[str, Boundary]:
    token = cursor.token
    if token.gap is Gap.CELL or any(mark in lead for mark in "(（—" + lists.BULLETS):
        return ",", "clause"
    if token.gap >= Gap.LINE and character.isupper() and token.core not in _UNFINISHED_PHRASE:
        if (character != "I" or token.gap is Gap.EMOJI) and opens_new_sentence(cursor):
            return ".", "sentence"
        if token.gap is not Gap.LINE:
            return ",", "clause"
    return "", "word"


def _is_followed_as_a_marker(cursor: Cursor) -> bool:
    """Not the initial of "a. B. Smith", nor the end of a remark in brackets."""
    token = cursor.token
    return (
        token.trail[0] == "."
        or "(" in token.lead
        or not any("(" in t.lead and ")" not in t.trail for t in cursor.recent(3))
    )


def _break_before_item(cursor: Cursor, lead: str, character: str, stop: str, pause: str) -> Boundary | None:
    """Where the next item of a list follows in the same line."""
    marker = cursor.token.place.next_marker
    bulleted = any(mark in lead for mark in lists.BULLETS)
    if marker[0] in lists.BULLETS:
        return "sentence" if bulleted and not character.islower() else None
    if character != marker[0] or not cursor.next_word(Vocabulary([marker.rstrip(".)")])):
        return None
    item = cursor.advance()
    if not (item.token.place.is_marker and item.next_character and _is_followed_as_a_marker(item)):
        return None
    if stop or (item.next_character.isupper() and pause != "," and cursor.token.core not in ("and", "or")):
        return "sentence"
    return None if cursor.token.core in ("and", "or") else "clause"


def _is_name_with_a_mark(cursor: Cursor) -> bool:
    """As in "We watch Jeopardy! every night" and "Yahoo! Mail"."""
    token, character = cursor.token, cursor.next_character
    if token.gap is not Gap.SPACE or not token.core[0].isupper():
        return False
    known = token.core in _NAMES_WITH_A_MARK
    if character.islower():
        before = cursor.before()
        return known or (before is not None and before.trail in ("", ",") and not cursor.next_word(_NEW_CLAUSE))
    if token.core == "Panic":
        return cursor.next_word() == "At"
    return token.core in ("Yahoo", "Yum", "Jeopardy") and character.isupper() and not opens_new_sentence(cursor)


def _precedes_reference(cursor: Cursor) -> bool:
    """Whether a short remark in brackets follows that is no sentence by itself: (Hale 41)."""
    if "(" not in cursor.following()[0] or cursor.token.trail[-1] == ")":
        return False
    for _ in range(_LONGEST_REFERENCE):
        if not cursor.next_character:
            break
        cursor = cursor.advance()
        if ")" in cursor.token.trail:
            return cursor.token.trail[0] == ")"
    return False


def _is_reported(cursor: Cursor) -> bool:
    """Whether the speaker follows a quotation: "Is it done?" Tom asked."""
    if cursor.following()[0] or cursor.token.gap is not Gap.SPACE or not cursor.next_character.isupper():
        return False
    if cursor.next_character != "I" and opens_new_sentence(cursor):
        return False
    speaker = cursor.advance()
    if speaker.token.core in stops.TITLES and speaker.next_character:
        speaker = speaker.advance()
    if not (speaker.runs_on and speaker.next_word(_REPORTING_VERBS)):
        return False
    verb = speaker.advance()
    return (
        (verb.token.trail[:1] in (".", ",") and verb.following()[0] == "")
        or verb.token.trail == "."
        or (verb.runs_on and verb.next_word().endswith("ly"))
    )


def _opens_anew(cursor: Cursor) -> bool:
    """Japanese words that only begin like a particle."""
    return cursor.next_word().startswith(("ところ", "とても", "とにかく", "とりあえず", "ともかく", "とうとう"))


def _is_initials(word: str) -> bool:
    return (len(word) == 1 and word.lower() != word.upper()) or _DOTTED.fullmatch(word) is not None


def _opens_sentence(cursor: Cursor) -> bool:
    before = cursor.before()
    return before is None or before.trail.endswith((".", "!", "?"))


def _is_list_marker(cursor: Cursor) -> bool:
    token = cursor.token
    if token.trail != "." or not _LIST_MARKER.fullmatch(token.core):
        return False
    before = cursor.before()
    if token.core.isupper():
        return before is None and not _precedes_initial(cursor)
    if before is None:
        return True
    # A list can run on in one line: "Steps: 1. Rinse. 2. Boil."
    return len(token.core) == 1 and token.core.isdigit() and _introduces_item(before, token)


def _precedes_initial(cursor: Cursor) -> bool:
    return cursor.next_character.isupper() and len(cursor.next_word()) == 1 and cursor.advance().token.trail == "."


def _introduces_item(before: Token, marker: Token) -> bool:
    if marker.core == "1":
        return before.trail in (":", ".") and before.core not in stops.BEFORE_NUMBER
    return before.trail == "." and before.core not in stops.BEFORE_NUMBER
