"""Notices a number, a code or an e-mail address that is being read out in groups, with long pauses between them."""

import re

from firstword.agent.hearing import words

ENDING = 160  # characters that are read
SHORTEST_GROUP = 3  # characters; with fewer, "42" or "B 4" is as a rule a whole answer
LONGEST_LOCAL_PART = 6  # words of an address before any mark

EMAIL = r"\b(?:e ?mail\w*|mail|correo|courriel|почт\w+|имейл|мейл)\b"
YOURS = r"\b(?:your|[st]u|votre|ton|ihre|deine|ваш\w*|тво\w+|tw\w+|[st]ua|[st]eu|uw|je)"
ASKS_FOR_EMAIL = rf"{YOURS} (?:\w+ )?{EMAIL}|{EMAIL} (?:add?res|адрес)|(?:adres\w*|dirección de|indirizzo) {EMAIL}"
DOT = r"(?:\.| (?:dot|punto|point|punkt|точка|kropka|ponto|punt) )"
AT = r"(?:@| (?:at|arroba|arobase|собака|собачка|małpa|chiocciola|apenstaartje) )"
# An address that ends in ".co" or ".ac" has a country still to come.
WHOLE_ADDRESS = rf"{AT}.*\w{DOT}(?!(?:co|ac)\b)[^\W\d]{{2,}}\b|{DOT}(?:com|org|net|edu|gov)\b"
# A time, a price, a share, a decimal, or a number with thousands marked.
QUANTITY = (
    r"(?:\b\d{1,2}[:.h]\d\d|\bat \d{1,2} ?[0-5]\d|[$€£¥] ?[\d.,]+|\d ?[%€$£]|(?<![\d.,-])\d{1,3}(?:,\d{3})+"
    r"|(?<![\d.,-])\d+\.\d{1,2}|\b[ap]\.? ?m)$"
)
ROUND_OR_YEAR = r"[1-9]\d*00|(?:19|20)\d\d"


def is_dictating(transcript: str, question: str = "", language: str = "en") -> bool:
    """Whether more may well follow after a second's silence. `question` is what the agent said last."""
    ending = words.unpunctuated(transcript[-ENDING:]).lower()
    said, asked = words.plain(ending), words.plain(question[-ENDING:])
    if not said or words.is_finished(ending, language):
        return False
    is_code = bool(re.search(rf"\b{words.pattern(language, 'codes')}\b", f"{asked} {said}"))
    if re.search(rf"\w {words.pattern(language, 'symbols')}$", said):  # "dot" and "dash" are plain words too
        return is_code or bool(re.search(rf"{EMAIL}|{AT}|{DOT}|\d", f"{asked} {ending}")) or said.count(" ") == 1
    return _in_address(ending, said, asked, language) or _in_code(ending, said, is_code, language)


def _in_address(ending: str, said: str, asked: str, language: str) -> bool:
    if re.search(WHOLE_ADDRESS, ending):
        return False
    if re.search(rf"@\S*$|[^\W\d]{{2}}{DOT}\w+(?:{AT}\w+)?$|\w{DOT}\w+ at$", ending):
        return True
    # Its first part is a word like any other, so only what was said before can tell.
    if announced := re.search(rf"{EMAIL}(?: \w+)? (?:is|es|est|ist|è|é|to|это) (.+)", said):
        return len(announced[1].split()) <= LONGEST_LOCAL_PART
    is_reply = words.is_aside(said, language) or re.match(r"(?:yes|no|non|nein|нет|nie|não|nee)\b", said)
    return bool(re.search(ASKS_FOR_EMAIL, asked)) and len(said.split()) <= LONGEST_LOCAL_PART and not is_reply


def _in_code(ending: str, said: str, is_code: bool, language: str) -> bool:
    groups = _last_groups(said, language)
    if not groups:
        return False
    length = sum(len(group) for group in groups)
    if is_code:
        return length > 1 and not re.search(r"[$€£¥%:][\d.,]*$", ending)
    if re.search(QUANTITY, ending) or (len(groups) == 1 and re.fullmatch(ROUND_OR_YEAR, groups[0])):
        return False
    if length <= len("1945") and re.search(rf"\b{words.pattern(language, 'tens')}(?: \w+)?$", said):
        return False  # a time or a year in words
    return length >= SHORTEST_GROUP or groups[0].startswith("0")


def _last_groups(said: str, language: str) -> list[str]:
    """The figures and single letters at the end. A number in words becomes as many nines as it has digits."""
    groups: list[str] = []
    for word in reversed(said.split()):
        if re.fullmatch(words.pattern(language, "digits"), word):
            groups.append("9")
        elif re.fullmatch(words.pattern(language, "tens"), word):
            groups.append("9" if groups and word.endswith("ty") else "99")  # "forty two" has two digits
        elif len(word) == 1 or re.fullmatch(r"[a-z]{0,3}\d[\da-z]*(?<!st|nd|rd|th|am|pm)", word):
            groups.append(word)
        elif not (groups and re.fullmatch(words.pattern(language, "symbols"), word)):
            break
    return groups[::-1]
