"""Respells English words that espeak-ng would say in the wrong one of their two ways: "read", "close", the letter "A".

This is done for espeak-ng alone, and not in the text that every voice gets, because cloud voices judge such words
better themselves. It also costs no wait: a voice sees the words ahead, and a guess about them is never played.
"""

import re
from collections.abc import Sequence

_ADVERBS = "(?:not|never|ever|already|just|also|all|still|only|even|always|often|now|then|once|[a-z]{3,}ly)"
_GAP = rf"(?:{_ADVERBS} ){{0,2}}"
_MODAL = (
    r"(?:will|would|can|could|should|shall|may|might|must|do|does|did|cannot|please|let's|\w+'ll"
    r"|(?:do|does|did|wo|ca|could|would|should)n't)"
)
_PRONOUN = "(?:i|you|we|they|he|she|it)"
_OBJECT = "(?:the|a|an|your|my|our|his|her|their|its|it|them|this|that|these|those|all|any|both|every|some|him|me|us)"
_ARTICLE = "(?:the|a|an|your|my|our|his|her|their|its|this|no|any)"
_BE = r"(?:is|are|was|were|be|been|being|am|\w+'re|i'm|it's|that's|(?:is|are|was|were)n't)"
_HAVE = r"(?:have|has|had|having|\w+'ve|(?:have|has|had)n't)"
_OPENING = r"(?:^|[,;:] |\b(?:and|or|then|just|now|simply|first) )"
# What comes before a verb in its plain form.
_PLAIN_VERB = rf"\b(?:{_MODAL} (?:{_PRONOUN} )?|to |(?:let|help) (?:me|us|you) ){_GAP}"
_SUBJECT = rf"\b(?:i|you|we|they|who) {_GAP}"
_PAST = r"(?:yesterday|ago|earlier|last (?:night|week|weekend|month|year|summer|winter|time)|as a (?:child|kid))"
_METAL = (
    r"(?:pipes?|paint|poisoning|exposure|acid|levels?|contamination|content|dust|weights?|shot|bullets?|crystal|solder"
    r"|shielding|apron|oxide|free|based|lined|pencils?|balloon|service lines?"
    r"|is (?:a )?(?:\w+ )?(?:metal|toxic|poisonous))"
)
_METALS = "(?:mercury|arsenic|copper|zinc|tin|cadmium|iron|gold|silver|asbestos|nickel)"
_BROADCAST = (
    "(?:music|show|shows|stream|streams|streaming|broadcast|event|events|chat|agent|agents|performance|performances"
    "|concert|band|coverage|audience|demo|wire|video|feed|updates?|tv|support|person|session|scores?|data|bait|jazz)"
)

# For each word: its spelling for espeak-ng, what comes before it, and what comes after it. The first match wins.
_RULES: dict[str, tuple[tuple[str, str, str], ...]] = {
    "read": (
        ("reed", _PLAIN_VERB, ""),
        ("reed", r"\bdo is ", ""),
        ("reed", r"\b(?:a|good|great|quick|easy|long|light|must)[ -]", ""),
        ("red", rf"\b(?:{_HAVE} (?:{_PRONOUN} )?|{_BE} |(?:he|she)'s |well |widely |as ){_GAP}", "(?! only| access)"),
        ("red", rf"\b(?:he|she|it|someone|somebody|nobody|everyone) {_GAP}", ""),
        ("red", rf"\b{_PAST}\b.*\b{_PRONOUN} {_GAP}", ""),
        ("red", rf"\b{_PRONOUN} {_GAP}", rf"[^,;]*\b{_PAST}\b"),
        ("red", r"\b(?:i|we) (?:just|once|recently|already) ", ""),
        ("red", r"\bi ", " (?:somewhere|that(?! every)|your (?:message|note|email))\\b"),
        ("red", r"\b(?:sign|note|letter|message|headline|label|text) ", "[,:]"),
    ),
    "live": (
        ("lyve", rf"\b(?:{_BE} |go |goes |going |went |gone |{_ARTICLE} ){_GAP}", ""),
        ("liv", rf"(?:{_PLAIN_VERB}(?<!listen to )(?<!access to )|{_SUBJECT})", f"(?! {_BROADCAST}\\b)"),
        ("lyve", "", f"[ -]{_BROADCAST}\\b"),
        ("lyve", r"\b(?:watch|stream|broadcast|air|perform|play|record|see|saw|report|sing)\w* (?:\w+ ){0,2}", ""),
        (
            "liv",
            "",
            r" (?:in|near|on|at|with|here|there|nearby|abroad|alone|together|longer|long|for|up to|by"
            r"|without|a|the|your)\b",
        ),
    ),
    "lives": (
        ("lyves", rf"\b(?:{_ARTICLE}|of|many|nine|save[ds]?|saving|daily|\w+'s|chang\w+|lost|cost|everyday) ", ""),
        ("livs", rf"\b(?:he|she|it|who|that|which) {_GAP}", ""),
        ("livs", "", r" (?:in|near|on|at|with|here|there|alone|next|by|nearby|abroad)\b"),
    ),
    "lead": (
        ("led", "", rf"[ -]{_METAL}\b"),
        (
            "led",
            r"\b(?:made (?:of|from)|contains?|containing|(?:traces|levels?|free) of|exposure to"
            r"|pencil|molten|as heavy as) ",
            "(?! (?:time|singer|role))",
        ),
        ("led", rf"\b{_METALS},? (?:and |or )?", "(?! to\\b)"),
        ("led", "", rf",? (?:and |or |into )?{_METALS}\b"),
        ("led", r"\b(?:for|of|no|remove|removes) ", r"(?: in (?:\w+ )?(?:water|paint|soil|blood)\b)"),
    ),
    "close": (
        ("cloze", rf"\b{_MODAL} {_GAP}", ""),
        ("cloce", "", r" (?:to|by|enough|together|friends?|call|attention|look|second|race|eye|range|family)\b"),
        (
            "cloce",
            rf"\b(?:{_BE} |very |so |too |how |quite |pretty "
            rf"|stay |get |getting |come |came |(?:keep|hold) (?:\w+ ){{1,3}}){_GAP}",
            "",
        ),
        ("cloze", rf"(?:{_PLAIN_VERB}|{_SUBJECT})", ""),
        ("cloze", r"\b(?:do|does|did|will) (?:\w+ ){1,3}", r"(?:[?,]| (?:at|on|today|tonight|tomorrow)\b)"),
        ("cloze", r"\b(?:to a|at the|the|market) ", r"(?: of\b|[,.;!?]|$)"),
        (
            "cloze",
            r"(?<!\ba )(?<!the )",
            rf" (?:{_OBJECT}|down|at|early|on|for|in \w+ minutes|automatically|soon|out)\b",
        ),
        ("cloze", r"\b(?:open (?:and|or)|click|tap|press|select) ", ""),
        ("cloze", _OPENING, r" (?:\w+ )?(?:apps|tabs|windows|doors|programs)\b"),
    ),
    "use": (
        ("yooz", rf"(?:{_PLAIN_VERB}|{_SUBJECT}|{_OPENING})", r"(?! (?:of|cases?)\b)"),
        ("yooz", r"(?<!\bin )(?<!the )(?<!\bof )(?<!for )", rf" {_OBJECT}\b"),
    ),
    "wind": (
        ("wined", rf"(?:{_PLAIN_VERB}|{_SUBJECT})", r" (?!speeds?|power|energy|and)"),
        ("wined", _OPENING, r" (?:up|down|it|the)\b"),
    ),
    "wound": (("wownd", rf"(?:\b{_PRONOUN} |\b{_BE} |tightly )", r"(?! (?:care|healing))"),),
    "tear": (
        ("teer", "", r" (?:gas|ducts?|drops?|rolled|ran|fell|in (?:his|her|my|your) eye)\b"),
        ("tare", rf"(?:{_PLAIN_VERB}|{_SUBJECT}|{_OPENING}|\b(?:muscle|ligament|acl|small|meniscus) )", ""),
        ("tare", "", rf" (?:{_OBJECT}|up|off|down|apart|open|in|out)\b"),
    ),
    "bow": (
        ("bough", r"\b(?:take|takes|took|taking) a ", ""),
        ("bough", "", r" (?:down|out|before|your head|of the (?:ship|boat))\b"),
    ),
    "bass": (
        ("basse", r"\b(?:sea|striped|largemouth|smallmouth|grilled|caught a|catch) ", ""),
        ("basse", "", " fishing"),
    ),
    "minute": (
        ("my-newt", r"(?<!last )(?<!one )", r" (?:details?|amounts?|quantities|particles|traces|differences)\b"),
    ),
    "resume": (("résumé", rf"\b(?:{_ARTICLE}|good|strong|updated) ", "(?! button| link)"),),
    "excuse": (("excuze", "", r" (?:me|us|my)\b"),),
    "dove": (("dohv", "", r" (?:into|under|off|down|right in)\b"),),
}
_BEHIND, _AHEAD = 8, 8
_PARTS = re.compile(r"([A-Za-z]+)(.*)", re.DOTALL)
# The article cannot come before these.
_AFTER_A_LETTER = re.compile(
    r"""(?: is | was | are | and | or | to | through | for | as | in | has | stands | means | comes | plus | minus
        | times | over | equals | squared | cubed | sub | less | greater | divided | [B-HJ-Z] )\b(?!-)""",
    re.VERBOSE,
)
_BEFORE_A_LETTER = re.compile(
    r"""an|plan|option|vitamin|grade|type|letter|gate|seat|row|terminal|group|class|section|exhibit|appendix|building
      |block|point|series|team|hepatitis|size|model|column|zone|unit|part|side|[b-hj-z]""",
    re.VERBOSE,
)


def respelled(words: Sequence[str], language: str) -> list[str]:
    """One word for each word, with its mark. The words start at the start of a sentence."""
    if not language.lower().startswith("en"):
        return list(words)
    return [_respell(words, index) for index in range(len(words))]


def _respell(words: Sequence[str], index: int) -> str:
    word = words[index]
    if word == "A":
        return "A-" if _is_letter(words, index) else word  # a hyphen makes espeak-ng spell it
    parts = _PARTS.fullmatch(word)
    if not parts or parts[2].startswith("'") or not (rules := _RULES.get(parts[1].lower())):
        return word
    before = "".join(f"{each} " for each in words[max(0, index - _BEHIND) : index]).lower()
    after = " ".join([parts[2], *words[index + 1 : index + 1 + _AHEAD]]).lower()
    for spelling, behind, ahead in rules:
        if re.match(ahead, after) and re.search(rf"(?:{behind})\Z", before):
            return spelling + parts[2]
    return word


def _is_letter(words: Sequence[str], index: int) -> bool:
    """Inside a sentence, the article has a capital only in a title."""
    if index + 1 == len(words):
        return index > 0 and words[index - 1][-1].isalnum()
    following = words[index + 1]
    if _AFTER_A_LETTER.match(following):
        return True
    before = words[index - 1] if index else "."
    if not before[-1].isalnum():
        return False
    if _BEFORE_A_LETTER.fullmatch(before.lower()):
        return True
    return following[0].islower()
