"""What a transcript says about whose turn it is. The tables are English; other words count as neither kind."""

import re
from collections.abc import Awaitable, Callable

# How much silence ends a turn. A pause in mid-thought seldom lasts over 700 ms, and speech takes a moment to notice.
FINISHED_S, REQUEST_S, LIKELY_S, UNSURE_S, UNFINISHED_S = 0.3, 0.4, 0.65, 0.76, 1.5
# Chances that few parts of a sentence pass: that the sentence has ended, and that the whole message has.
LIKELY_SENTENCE, LIKELY_MESSAGE = 0.02, 0.15


def _either(table: str) -> str:
    return "(?:{})".format("|".join(entry.strip() for entry in table.split(",")))


HESITATION = _either("u+[hm]+, e+r+m?, a+h+, h+m+, m+")
ASIDE = _either(
    f"""{HESITATION}, m+h+m+, h+u+h+, aha, (?:ha ?)+, o+h+, ahem, cough(?:s|ing)?,
    yeah, yep, yup, ok, okay, right, all right, alright, sure, wow, cool, nice, i see, got it, go on"""
)
# Words that hardly ever end a thought.
DANGLING = _either(
    f"""{HESITATION}, and, or, but, because, cause, if, unless, whether, although, while, than, nor, plus,
    a, an, the, my, your, our, their, its, every, very, such,
    of, to, for, with, from, at, into, onto, between, during, without, until, as, via, versus,
    i, i'm, i'd, i'll, i've, we're, we'd, we'll, we've, you're, they're, it's, that's, there's, what's, let's,
    (?:can|could|would|will) you, i (?:want|need|think|mean|was|wonder), i'd like, tell me, let me see"""
)
# Words that seldom do anything else. Not "bye" alone, which is what Whisper often makes of "I" and a pause.
CLOSING = _either("thanks, thank you, (?<= )bye, goodbye, good night, that's all, that's it, never mind")
# Not "yes", "no" or "hello", which people often follow with a pause and more.
WHOLE_COMMAND = _either("stop, stop it, cancel, continue, go on, go ahead, yes please")


def _plain(transcript: str) -> str:
    """Lower-case words alone. Whisper ends anything with a full stop, and names noises in brackets."""
    unbracketed = re.sub(r"\[.*?\]|\(.*?\)|\*.*?\*", " ", transcript.lower().replace("’", "'"))
    return " ".join(re.findall(r"\w+(?:'\w+)*", unbracketed))


def _only(kind: str, transcript: str) -> bool:
    return not re.sub(rf"\b{kind}\b", "", _plain(transcript)).strip()


def is_blank(transcript: str) -> bool:
    return not _plain(transcript)


def is_aside(transcript: str) -> bool:
    """Whether it is only what a listener says to show that they are listening."""
    return _only(ASIDE, transcript)


def unpunctuated(transcript: str) -> str:
    return transcript.rstrip(" .,;:!?…-—")


def patience_s(transcript: str) -> float:
    """How long a silence after these words must last to end the turn."""
    words = _plain(transcript)
    if re.fullmatch(WHOLE_COMMAND, words) or re.search(rf"\b{CLOSING}$", words):
        return FINISHED_S
    return UNFINISHED_S if re.search(rf"(?:^| ){DANGLING}$", words) else UNSURE_S


async def judged_patience_s(
    transcript: str, sounds_ended: float, chance_of_ending: Callable[[str], Awaitable[float]]
) -> float:
    """The silence for words that the tables are unsure of, from how they sounded and how an LLM reads them."""
    sentence = await chance_of_ending(unpunctuated(transcript))
    heard = sentence * sounds_ended
    # A whole sentence may only lead up to the request, as "I need some advice." does. Then the LLM expects more.
    if heard > LIKELY_MESSAGE and heard * await chance_of_ending(transcript) > LIKELY_MESSAGE:
        return REQUEST_S
    return LIKELY_S if sentence > LIKELY_SENTENCE else UNSURE_S
