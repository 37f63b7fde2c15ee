"""Puts words to a call's turns, and tells a filler from the answer. The tables are English."""

import re

import anyio

from firstword.agent.hearing.transcribers import Transcriber
from firstword.agent.profile.recordings.audio_file import AudioFile
from firstword.agent.profile.recordings.speech import Stretch
from firstword.agent.profile.recordings.turns import STALL_S, SpokenTurn, phrases
from firstword.pipeline.errors import contained

PAD_S = 0.1
PAUSE_S = 0.25  # an answer can begin after a pause this long
LONGEST_FILLER_S = 4.0
LONGEST_S = 30.0  # of a request or an answer, only this much is transcribed
TIMEOUT_S = 60.0

_HESITATION = r"u+[hm]+|e+r+m?|a+h+|h+m+|m+|m+h+m+"
_WHILE = r"(?:a|one|just a|just one) (?:moment|second|sec|minute)"
_CHECK = (
    r"(?:just |quickly |go and )?(?:check|look|see|think|find out|have a look|take a look|look into|pull up|verify"
    r"|(?:look|pull) (?:that|it|this) up|double check)(?: (?:on|at|about|up))?"
    r"(?: (?:that|it|this|(?:your|the|our|my) \w+(?: \w+)?))?"
)
HOLDING = (
    rf"{_HESITATION}|(?:give me |wait |hold on )?{_WHILE}(?: while i {_CHECK})?|hold on|hang on|please (?:hold|wait)"
    rf"|bear with me|(?:let me|let's|i'll|i will|i'm going to) {_CHECK}|(?:i'm |just )?(?:checking|looking)(?: that)?"
    r"(?: up)?|(?:that's a )?(?:good|great) question"
)
# These open many a real answer, so alone they count only before a long silence.
ASSENT = r"ok|okay|sure|sure thing|right|all right|alright|well|so|oh|got it|i see|of course|certainly|thanks|thank you"
PADDING = r"please|for you|now|real quick"


def is_filler(text: str, pause_s: float) -> bool:
    """Whether words that are followed by this much silence only play for time."""
    words = " ".join(re.findall(r"\w+(?:'\w+)*", text.lower().replace("’", "'"))) + " "
    if len(words) > 200 or not re.fullmatch(rf"(?:(?:{HOLDING}|{ASSENT}|{PADDING}) )+", words):
        return False
    return pause_s >= STALL_S or bool(re.search(rf"\b(?:{HOLDING}) ", words))


async def add_words(turn: SpokenTurn, audio: AudioFile, caller: int, transcriber: Transcriber) -> None:
    async def transcribe(channel: int, start: float, end: float) -> str:
        samples = audio.excerpt(max(0.0, start - PAD_S), min(end, start + LONGEST_S) + PAD_S)[channel].copy()
        with anyio.fail_after(TIMEOUT_S), contained():
            return " ".join(str(await transcriber(samples)).split())

    turn.prompt = await transcribe(caller, max(turn.start, turn.end - LONGEST_S), turn.end)
    parts = phrases(turn.answer, PAUSE_S)
    filler: list[Stretch] = []
    for part, following in zip(parts, [*parts[1:], None], strict=False):
        if part.end - part.start > LONGEST_FILLER_S:
            break
        text = await transcribe(1 - caller, part.start, part.end)
        # An interrupted answer, or a plain "Okay.", is all that there was to say.
        if not is_filler(text, following.start - part.end if following else 0) or (turn.stop_s and not following):
            break
        filler += part.stretches
        turn.filler_text = f"{turn.filler_text} {text}".strip()
    turn.filler, turn.answer = filler, turn.answer[len(filler) :]
    if spoken := turn.spoken:
        turn.reply = await transcribe(1 - caller, spoken[0].start, spoken[-1].end)
