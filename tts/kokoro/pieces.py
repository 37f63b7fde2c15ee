"""Where to divide a sentence for a model that says nothing until a whole piece is ready. No I/O."""

from collections.abc import Sequence

CHARACTERS_A_SECOND = 17
SILENCE_S = 0.75  # it renders this much around every piece
LONGEST_PIECE_S = 10  # memory grows with a piece, and other models wait for it
# A speaker may pause before these with no comma. Not "and" or "that", which often stand inside a phrase.
JOINTS = frozenset({"although", "because", "but", "if", "though", "unless", "until", "when", "where", "which", "while"})
BOUND_TO_A_JOINT = frozenset(
    {"and", "as", "at", "by", "even", "for", "from", "in", "just", "of", "on", "only", "or", "to", "with"}
)
FEWEST_WORDS = 4  # on each side of a joint
PAUSE_S = 0.2


def length_s(words: Sequence[str], speed: float) -> float:
    """About how long words take to say."""
    return sum(len(word) + 1 for word in words) / CHARACTERS_A_SECOND / speed


def first_piece(words: Sequence[str], speed: float, time_left: float, cost: float, crowding_s: float = 0.0) -> int:
    """How many words to render now. `cost` is the seconds that one second of audio takes to render.

    `crowding_s` is how long the next piece may have to wait for the cores.
    """
    inner = range(1, len(words))
    commas = [end for end in inner if words[end - 1][-1] in ",;:"]
    joints = [end for end in inner if _is_joint(words, end, commas)]

    def rendering_s(start: int, end: int) -> float:
        return (length_s(words[start:end], speed) + SILENCE_S) * cost

    ends = sorted([*commas, *joints, len(words)])
    # A piece must play for as long as the next one takes, or the sentence would stall after it.
    lasting = [
        end
        for end, following in zip(ends, [*ends[1:], None], strict=True)
        if following is None
        or max(0, time_left - rendering_s(0, end)) + length_s(words[:end], speed) + PAUSE_S
        >= rendering_s(end, following) + crowding_s
    ]
    in_time = [
        end for end in lasting if rendering_s(0, end) <= time_left and length_s(words[:end], speed) <= LONGEST_PIECE_S
    ]
    return max([end for end in in_time if end not in joints] or in_time or lasting[:1])


def _is_joint(words: Sequence[str], index: int, commas: Sequence[int]) -> bool:
    room = min(abs(index - edge) for edge in (0, *commas, len(words)))
    return words[index] in JOINTS and words[index - 1] not in BOUND_TO_A_JOINT | JOINTS and room >= FEWEST_WORDS
