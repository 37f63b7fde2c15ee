"""Splits a turn's time to first audible word into consecutive waits that add up to it."""

import itertools
from collections.abc import Iterable

from firstword.pipeline.trace.marks import Span

OTHER = "other"


def split(
    spans: Iterable[Span], *, queued_ms: float, silence_ms: float, heard_ms: float, held_ms: float = 0.0
) -> dict[str, float]:
    """The waits, in the order in which they began, then `other`.

    Until the sound was queued, each moment belongs to the stage that began last among those at work: one
    nested in another, or further down the line. After that only the sink held the sound up, whatever else ran.
    Work before `held_ms` delayed nothing, since the reply had to wait for the end of the user's turn anyway.
    """
    queued_ms = max(queued_ms, held_ms)
    before = [span for span in spans if span.start_ms < queued_ms and span.end_ms >= 0]
    before.sort(key=lambda span: (span.start_ms, -span.end_ms))
    edges = {0.0, held_ms, queued_ms} | {min(max(edge, 0.0), queued_ms) for span in before for edge in span[1:]}
    waits = dict.fromkeys((span.name for span in before), 0.0)
    waits["leading_silence"] = silence_ms
    waits["playback"] = waits.get("playback", 0.0) + heard_ms - queued_ms - silence_ms
    waits.setdefault(OTHER, 0.0)
    for start, end in itertools.pairwise(sorted(edges)):
        owner = next((span.name for span in reversed(before) if span.start_ms <= start and end <= span.end_ms), OTHER)
        owner = "endpoint" if end <= held_ms else owner
        waits[owner] = waits.get(owner, 0.0) + end - start
    return waits
