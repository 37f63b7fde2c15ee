"""What a transcript says about whose turn it is.

`language` is a code such as "en" or "de-AT". In one without a table, only murmurs such as "mm-hm" and "okay" are known.
"""

import re
import unicodedata
from collections.abc import Awaitable, Callable
from functools import lru_cache

from firstword.agent.hearing.languages import ANY_LANGUAGE, LANGUAGES, Vocabulary

# How much silence ends a turn. A pause in mid-thought seldom lasts over 700 ms, and speech takes a moment to notice.
FINISHED_S, REQUEST_S, LIKELY_S, UNSURE_S, UNFINISHED_S = 0.3, 0.4, 0.65, 0.76, 1.5
# Chances that few parts of a sentence pass: that the sentence has ended, and that the whole message has.
LIKELY_SENTENCE, LIKELY_MESSAGE = 0.02, 0.15

LONGEST_SHORT = 200  # characters; longer words are no murmur or command, and only this much of an ending is read


@lru_cache(maxsize=256)
def pattern(language: str, *kinds: str) -> str:
    """A regular expression for any entry of these fields of `Vocabulary`, the longest first."""
    own = LANGUAGES.get(re.split("[-_]", language)[0].lower(), Vocabulary())
    listed = ",".join(getattr(table, kind) for table in (own, ANY_LANGUAGE) for kind in kinds)
    entries = sorted(filter(None, map(str.strip, listed.split(","))), key=lambda entry: -entry.count(" "))
    return f"(?:{'|'.join(entries) or '(?!)'})"


def plain(transcript: str) -> str:
    """Lower-case words alone. Whisper ends anything with a full stop, and names noises in brackets."""
    lowered = unicodedata.normalize("NFC", transcript).lower().replace("’", "'").replace("ё", "е")
    return " ".join(re.findall(r"\w+(?:'\w+)*", re.sub(r"\[[^][]*\]|\([^()]*\)|\*[^*]*\*", " ", lowered)))


def _only(transcript: str, language: str, *kinds: str) -> bool:
    words = plain(transcript)
    return len(words) <= LONGEST_SHORT and not re.sub(rf"\b{pattern(language, *kinds)}\b", "", words).strip()


def _has(transcript: str, language: str, *kinds: str) -> bool:
    return bool(re.search(rf"\b{pattern(language, *kinds)}\b", plain(transcript)))


def _ends_in(transcript: str, language: str, *kinds: str) -> bool:
    return bool(re.search(rf"(?:^| ){pattern(language, *kinds)}$", plain(transcript)[-LONGEST_SHORT:]))


def is_blank(transcript: str) -> bool:
    return not plain(transcript)


def same_words(first: str, second: str) -> bool:
    """Whether they differ only in case and punctuation. The marks inside a number count: 1.5 is not 1:5 or 15."""
    numbers = [re.findall(r"(?<![\w-])-\d|\d[.,:/]\d", text) for text in (first, second)]
    return plain(first) == plain(second) and numbers[0] == numbers[1]


def is_aside(transcript: str, language: str = "en") -> bool:
    """Whether it is only what a listener says to show that they are listening."""
    return _only(transcript, language, "hesitations", "agreements", "murmurs")


def is_answer(transcript: str, language: str = "en") -> bool:
    """Whether it answers a question that it follows or overlaps: "sure" and "no" do, but "hmm" and "I see" do not."""
    return not is_aside(transcript, language) or _has(transcript, language, "agreements")


def is_stop(transcript: str, language: str = "en") -> bool:
    """Whether it asks only for silence, as "Okay, stop, please" does and "Stop at the bank" does not."""
    beside = ("courtesies", "hesitations", "agreements", "murmurs")
    return _only(transcript, language, "stops", *beside) and _has(transcript, language, "stops")


def is_question(text: str, language: str = "en") -> bool:
    """Whether its last sentence asks something. One that was broken off is judged by its first words."""
    if ending := re.search(r"[.!?…。！？؟](?=\W*$)\W*", text[-LONGEST_SHORT:]):
        return bool(set(ending[0]) & set("?？؟"))
    last = re.split(r"[.!?…]\s+", text)[-1]
    return "¿" in last or bool(re.match(rf"{pattern(language, 'question_words')}\b", plain(last)))


def is_finished(transcript: str, language: str = "en") -> bool:
    """Whether it is a whole command, or ends in a closing such as "thank you"."""
    is_command = re.fullmatch(pattern(language, "commands"), plain(transcript))
    return bool(is_command) or bool(
        re.search(rf"\b{pattern(language, 'closings')}$", plain(transcript)[-LONGEST_SHORT:])
    )


def leads_on(transcript: str, language: str = "en") -> bool:
    """Whether its last word hardly ever ends a thought."""
    # "Uh-huh" and "mm-hmm" end like a hesitation.
    return _ends_in(transcript, language, "hesitations", "leading_on") and not (
        _ends_in(transcript, language, "agreements") or is_finished(transcript, language)
    )


def unpunctuated(transcript: str) -> str:
    return transcript.rstrip(" .,;:!?…-—")


def patience_s(transcript: str, language: str = "en") -> float:
    """How long a silence after these words must last to end the turn, by the tables alone."""
    if is_finished(transcript, language):
        return FINISHED_S
    return UNFINISHED_S if leads_on(transcript, language) else UNSURE_S


def likely_patience_s(sounds_ended: float, sentence_ends: float, message_ends: float) -> float:
    """The silence for words that the tables are unsure of, from how they sounded and how an LLM reads them."""
    # A whole sentence may only lead up to the request, as "I need some advice." does. Then the LLM expects more.
    if sounds_ended * sentence_ends * message_ends > LIKELY_MESSAGE:
        return REQUEST_S
    return LIKELY_S if sentence_ends > LIKELY_SENTENCE else UNSURE_S


async def llm_chances(
    transcript: str, sounds_ended: float, chance_of_ending: Callable[[str], Awaitable[float]]
) -> tuple[float, float]:
    """That the sentence ends here, and that the message does. The second is asked only if it can matter, or is 0."""
    sentence = await chance_of_ending(unpunctuated(transcript))
    return sentence, await chance_of_ending(transcript) if sentence * sounds_ended > LIKELY_MESSAGE else 0.0
