"""Splits the wait for an answer by the events that the server sent."""

from collections.abc import Sequence

from firstword.agent.profile.calls.line import Milestone
from firstword.pipeline.trace.turn import rounded


def split_by_events(milestones: Sequence[tuple[float, Milestone]], end: float, heard: float) -> dict[str, float]:
    """The waits from the `end` of speech until a word was `heard`. What no event explains is `response`."""

    def latest(kind: Milestone, until: float) -> float | None:
        return max((at for at, each in milestones if each == kind and end < at <= until), default=None)

    audio = latest("audio", heard + 0.01)  # the first word is placed only to a few milliseconds
    arrived = heard if audio is None else min(audio, heard)
    response = latest("response", arrived)
    stopped, text = latest("speech_stopped", response or arrived), latest("text", arrived)
    # A transcript that comes once the response has begun did not hold it up.
    transcript = latest("transcript", response or arrived)
    ends = {"endpoint": stopped or transcript, "transcribe": stopped and transcript}
    ends |= {"llm_first_token": text, "tts": arrived} if text else {"response": arrived}
    ends["leading_silence"] = None if audio is None else heard

    waits, reached = {}, end
    for name, until in ends.items():
        if until is not None:
            waits[name], reached = rounded(max(0.0, until - reached) * 1000), max(reached, until)
    return waits
