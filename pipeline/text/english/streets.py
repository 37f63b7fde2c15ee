"""Postal addresses: house numbers, points of the compass, kinds of street, and states."""

import re

from firstword.pipeline.text.boundaries import follows_a_name
from firstword.pipeline.text.cursor import Cursor, Spoken, Vocabulary, table
from firstword.pipeline.text.english import numbers

_COMPASS = table("N North, S South, E East, W West, NE Northeast, NW Northwest, SE Southeast, SW Southwest")
_COMPASS_WORDS = Vocabulary([*_COMPASS, "N.E", "N.W", "S.E", "S.W"])
# These are short for a kind of street only after its name.
_AFTER_NAME = table(
    """Ct Court, Pl Place, Sq Square, Cir Circle, Ter Terrace, Terr Terrace, Trl Trail, Plz Plaza, Aly Alley,
    Expy Expressway, Expwy Expressway, Fwy Freeway, Tpke Turnpike, Pky Parkway, Xing Crossing, Cres Crescent,
    Hts Heights, Ctr Center, Wy Way, Av Avenue, Cv Cove, Gdns Gardens, Jct Junction, Rte Route, Cswy Causeway"""
)
# In capitals or in lower case, these are so only in an address.
_IN_ANY_CASE = table("st Street, ave Avenue, rd Road, blvd Boulevard, dr Drive, ln Lane, pkwy Parkway, hwy Highway")
_STREET_TYPES = Vocabulary(
    [*_AFTER_NAME, *_AFTER_NAME.values(), *_IN_ANY_CASE, *_IN_ANY_CASE.values(), "loop", "row", "pike", "broadway"]
)
_BEFORE_NUMBER = table(
    """Ste Suite, Apt Apartment, Bldg Building, Blg Building, Fl Floor, Flr Floor, Rm Room, Rte Route, Rt Route,
    Spc Space, Ofc Office, Lvl Level, Blk Block, Trlr Trailer"""
)
_ROADS = Vocabulary("route highway hwy interstate rte")
_LEADS_TO_A_STREET = Vocabulary("on onto at along down off to of and & near via")
_ORDINAL = re.compile(r"\d+(?:st|nd|rd|th)", re.IGNORECASE)
_LONGEST_NAME = 4

_STATES = table(
    """AL Alabama, AK Alaska, AZ Arizona, AR Arkansas, CA California, CO Colorado, CT Connecticut, DE Delaware,
    FL Florida, GA Georgia, HI Hawaii, ID Idaho, IL Illinois, IN Indiana, IA Iowa, KS Kansas, KY Kentucky,
    LA Louisiana, ME Maine, MD Maryland, MA Massachusetts, MI Michigan, MN Minnesota, MS Mississippi, MO Missouri,
    MT Montana, NE Nebraska, NV Nevada, NH New Hampshire, NJ New Jersey, NM New Mexico, NY New York,
    NC North Carolina, ND North Dakota, OH Ohio, OK Oklahoma, OR Oregon, PA Pennsylvania, RI Rhode Island,
    SC South Carolina, SD South Dakota, TN Tennessee, TX Texas, UT Utah, VT Vermont, VA Virginia, WA Washington,
    WV West Virginia, WI Wisconsin, WY Wyoming, PR Puerto Rico, ON Ontario, QC Quebec, BC British Columbia,
    AB Alberta, MB Manitoba, SK Saskatchewan, NS Nova Scotia, NB New Brunswick"""
)
_ALSO_WORDS = frozenset(["OK", "OR", "IN", "ME", "HI", "OH", "ID", "ON", "PR", "AR", "CT", "MB", "NB", "CO"])
_ALSO_DEGREES = frozenset(["MD", "PA", "MA", "MS", "ND"])
_BEFORE_PLACE = Vocabulary("in near outside around downtown")
_BEFORE_PLACE_OR_PERSON = Vocabulary(
    "to from at of via and or is visit visited visiting flying driving leaving for between toward like"
)
_FORM_FIELDS = Vocabulary("settings name passport account profile license")
_OPENS_A_TOWN = Vocabulary("new san fort ft st south north east west lake little")
_ENDS_A_TOWN = Vocabulary("city springs falls beach heights park harbor")
_NO_PLACE = Vocabulary("yes no well sure thanks hello hi hey oh okay ok so also then now however please sorry great")
# The same letters stand for their countries.
_ABROAD = Vocabulary(
    "berlin munich hamburg frankfurt cologne stuttgart toronto vancouver montreal ottawa calgary mumbai delhi "
    "bangalore bengaluru chennai hyderabad pune jakarta bali bogota bogotá aviv jerusalem aires casablanca tunis perth"
)
_ZIP = re.compile(r"\d{5}(?:-\d{4})?")


def say_number(cursor: Cursor) -> Spoken | None:
    """A house number before a point of the compass, which would otherwise be a unit: "418 W Cedar Street"."""
    core = cursor.token.core
    if not (core.isdecimal() and len(core) <= 5 and cursor.runs_on and _point(cursor.next_word(_COMPASS_WORDS))):
        return None
    point = cursor.advance()
    if not (_precedes_street(point) or _follows_road(point)):
        return None
    return Spoken(numbers.in_pairs(core), cursor)


def say_word(cursor: Cursor) -> Spoken | None:
    core, trail = cursor.token.core, cursor.token.trail
    if len(core) > 5:
        return None
    if (point := _point(core)) and _is_compass_point(cursor):
        return Spoken(point, cursor, flows_on=trail == "." and _precedes_street(cursor))
    if core in _STATES and _is_state(cursor):
        return Spoken(_STATES[core], cursor)
    if (name := _BEFORE_NUMBER.get(core.title())) and not core.islower() and _is_numbered(cursor):
        return Spoken(name, cursor, flows_on=trail == "." and not _ORDINAL.fullmatch(cursor.word_before()))
    if core in _AFTER_NAME and follows_a_name(cursor):
        return Spoken(_AFTER_NAME[core], cursor)
    if not core.istitle() and (name := _IN_ANY_CASE.get(core.lower()) or _AFTER_NAME.get(core.title())):
        numbered = _ORDINAL.fullmatch(cursor.word_before()) or (follows_a_name(cursor) and _has_house_number(cursor))
        return Spoken(name, cursor) if numbered else None
    return None


def precedes_street_name(cursor: Cursor) -> bool:
    """Whether a few capitalised words follow, of which the last is a kind of street."""
    for count in range(_LONGEST_NAME + 1):
        lead, character = cursor.following()
        dotted = cursor.token.trail == "." and len(cursor.token.core) <= 3 and not cursor.token.core.isdecimal()
        if lead or (cursor.token.trail and not dotted) or not (character.isupper() or character.isdecimal()):
            return False
        word = cursor.next_word()
        if (count and word in _STREET_TYPES) or word in ("Broadway", "Main"):
            return True
        if character.isdecimal() and not _ORDINAL.fullmatch(word):
            return False
        cursor = cursor.advance()
    return False


def _point(written: str) -> str:
    return _COMPASS.get(written.replace(".", ""), "")


def _precedes_street(point: Cursor) -> bool:
    if precedes_street_name(point):
        return True
    # With no kind of street, it takes more: "at 418 W Cedar", but "a 60 W Philips bulb".
    if point.token.trail not in ("", ".") or not point.word_before().isdecimal():
        return False
    if point.next_character.isdecimal():
        return bool(_ORDINAL.fullmatch(point.next_word()))
    introduced = point.word_before(2).lower() in ("at", "to", "address") or point.word_before(3).lower() == "address"
    return introduced and not point.token.trail and point.next_character.isupper() and point.next_word().istitle()


def _follows_road(point: Cursor) -> bool:
    before = point.word_before()
    return bool(re.fullmatch(r"(?:I|US|SR)-\d+", before)) or (before.isdecimal() and point.word_before(2) in _ROADS)


def _is_compass_point(cursor: Cursor) -> bool:
    before = cursor.before()
    if before is None:
        return False
    if before.core in _STREET_TYPES and before.core[0].isupper() and cursor.before(2):
        after_comma = before.trail in (",", ".,") and len(cursor.token.core) > 1
        return before.trail == "" or after_comma or (before.trail == "." and len(before.core) <= 4)
    if before.trail:
        return False
    if before.core.isdecimal() or before.core in _LEADS_TO_A_STREET:
        return _follows_road(cursor) or _precedes_street(cursor)
    return _follows_road(cursor)


def _has_house_number(cursor: Cursor) -> bool:
    for token in cursor.recent(_LONGEST_NAME):
        if token.core.isdecimal() or not token.core[0].isupper():
            return token.core[0].isdecimal()
    return False


def _is_numbered(cursor: Cursor) -> bool:
    if _ORDINAL.fullmatch(cursor.word_before()):
        return True
    if cursor.token.trail not in ("", ".") or cursor.token.core == "FL":
        return False
    character = cursor.next_character
    if character.isupper():
        return bool(re.fullmatch(r"[A-HJ-Z](?:-?\d+)?", cursor.next_word()))
    return character.isdecimal() or character == "#"


def _is_state(cursor: Cursor) -> bool:
    code, town = cursor.token.core, cursor.before()
    if town is None or not town.core[0].isupper() or town.trail not in ("", ","):
        return False
    if cursor.next_character.isdecimal() and not cursor.token.trail and _ZIP.fullmatch(cursor.next_word()):
        return True
    if (
        not town.trail
        or town.core.isupper()
        or town.core in _NO_PLACE
        or (town.core in _ABROAD and code not in ("ON", "QC", "BC", "AB"))
    ):
        return False
    if town.core in _STATES.values() and town.core not in ("New York", "Washington"):
        return False
    # The town's name is the capitalised words before the comma.
    length = 1
    while (word := cursor.before(length + 1)) and length < 3 and word.core.istitle() and word.core not in _BEFORE_PLACE:
        if word.core in _BEFORE_PLACE_OR_PERSON or (word.trail and word.core not in ("St", "Ft", "Mt", "Dr")):
            break
        length += 1
    if cursor.word_before(length) == "Dr" or (code == "OK" and "?" in cursor.token.trail and length == 1):
        return False
    lead_in = cursor.before(length + 1)
    if lead_in and (lead_in.core in _BEFORE_PLACE or lead_in.core in _STREET_TYPES or lead_in.core[0].isdecimal()):
        return True
    if code in _ALSO_DEGREES:
        return length == 1
    if code not in _ALSO_WORDS:
        return code != "LA" or _ends_list(cursor)
    if lead_in is None or lead_in.trail:
        if length > 1 and not (town.core in _ENDS_A_TOWN or cursor.word_before(length) in _OPENS_A_TOWN):
            return False  # "Call Sam, ME or Jo"
        return code not in ("ID", "OK") or (cursor.next_character.islower() and _ends_list(cursor))
    return lead_in.core in _BEFORE_PLACE_OR_PERSON and town.core not in _FORM_FIELDS


def _ends_list(cursor: Cursor) -> bool:
    """ "Chicago, LA and Miami" are three cities."""
    return cursor.token.trail != "," and cursor.next_word(_LEADS_TO_A_STREET) != "and"
