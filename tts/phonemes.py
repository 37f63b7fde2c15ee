"""A sentence's phonemes, word by word."""

import itertools
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from firstword.tts import espeak
from firstword.tts.heteronyms import respelled

MARKS = ",;:.!?"
UNSTRESSED = str.maketrans("ˌ", "ˈ")


def phonemize(words: Sequence[str], language: str) -> list[str]:
    """One string for each word, with its mark and the space after it. Joined, they are the sentence."""
    result: list[str] = []
    for clause in _clauses(respelled(words, language)):
        bare = [word.rstrip(MARKS) for word in clause]
        sounds = _by_word(espeak.phonemes(" ".join(bare), language), bare, language)
        sounds[-1] += clause[-1][len(bare[-1]) :][:1] + " "
        result += sounds
    if result:
        result[-1] = result[-1].removesuffix(" ")
    return result


def _clauses(words: Sequence[str]) -> Iterator[Sequence[str]]:
    start = 0
    for end, word in enumerate(words, 1):
        if word[-1] in MARKS or end == len(words):
            yield words[start:end]
            start = end


def _by_word(together: str, words: Sequence[str], language: str) -> list[str]:
    """Share out a clause's phonemes among its words.

    Spaces cannot be trusted for this: espeak-ng joins "from the", and splits "iPhone".
    So each word is also said alone, and the two versions are matched up.
    """
    alone = [espeak.phonemes(word, language) for word in words]
    groups = [len(sounds.split()) for sounds in alone]
    group_starts = [0, *(index + 1 for index, sound in enumerate(together) if sound == " "), len(together)]
    if sum(groups) == len(group_starts) - 1:
        starts = [group_starts[count] for count in itertools.accumulate(groups, initial=0)]
    else:
        starts = [*_matched_starts(alone, together), len(together)]
    return [together[start:end] for start, end in itertools.pairwise(starts)]


def _matched_starts(alone: Sequence[str], together: str) -> Iterator[int]:
    # Stress moves about in a sentence, so the two kinds count as alike.
    matcher = SequenceMatcher(None, " ".join(alone).translate(UNSTRESSED), together.translate(UNSTRESSED), False)
    edits = matcher.get_opcodes()
    yield 0
    for start in itertools.accumulate(len(sounds) + 1 for sounds in alone[:-1]):
        space = start - 1
        kind, begin, end, other_begin, other_end = next(edit for edit in edits if edit[1] <= space < edit[2])
        if kind == "equal":
            yield other_begin + start - begin
        else:
            yield other_begin + round((other_end - other_begin) * (space - begin) / max(end - begin - 1, 1))
