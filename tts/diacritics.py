"""Restores the short vowels that Arabic is written without. espeak-ng cannot guess them."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference import cache, workers
from firstword.pipeline.logs import get_logger
from firstword.pipeline.text.arabic import SHADDA
from firstword.pipeline.trace import stage

HUB_REPO, HUB_FILE = "TigreGotico/libtashkeel-diacritizer", "libtashkeel.onnx"
VARIABLE = "FIRSTWORD_DIACRITICS"

# libtashkeel's two alphabets, in the order of their ids. The first of each is padding.
LETTERS = "ءآأؤإئابةتثجحخدذرزسشصضطظعغفقكلمنهوىي"
CHARACTERS = {character: index for index, character in enumerate(f'_ #!"()-./:[]«»،؛؟{LETTERS}') if index}
VOWELS, SUKOON = "\u064b\u064c\u064d\u064e\u064f\u0650", "\u0652"
MARKS = ("", "", *VOWELS, *(SHADDA + vowel for vowel in VOWELS), SUKOON, SHADDA)
HINTS = {frozenset(marks): index for index, marks in enumerate(MARKS)}

ARABIC_STOPS = str.maketrans(",;?", "،؛؟")
MARKED = re.compile(f"(.)([{VOWELS}{SHADDA}{SUKOON}]*)", re.DOTALL)
LONG_VOWELS = "آاوىي"

logger = get_logger(__name__)


class Restorer:
    def __init__(self, graph: Path) -> None:
        from firstword.pipeline.inference.sessions import open_session  # other languages need not load the runtime

        self._session = open_session(graph)
        try:
            self._restored(["كتب"])
        except Exception as error:  # the runtime's exceptions share no narrower base
            raise FirstwordError(f"{graph} is not libtashkeel's model; get {HUB_FILE} from {HUB_REPO}") from error

    async def restore(self, words: Sequence[str], deadline: float) -> list[str]:
        """The same words, with their diacritics. Those that the writer gave are kept."""
        if all(map(_has_diacritics, words)):
            return list(words)
        with stage("diacritics"):
            return await workers.run_step(partial(self._restored, words), deadline)

    def _restored(self, words: Sequence[str]) -> list[str]:
        written = [MARKED.findall(f"{word} ") for word in words]
        known = [(letter.translate(ARABIC_STOPS), marks) for word in written for letter, marks in word][:-1]
        known = [(letter, marks) for letter, marks in known if letter in CHARACTERS]
        inputs = {
            "char_inputs": np.array([[CHARACTERS[letter] for letter, _ in known]], np.int64),
            "diac_inputs": np.array([[HINTS.get(frozenset(marks), 1) for _, marks in known]], np.int64),
            "input_lengths": np.array([len(known)], np.int64),
        }
        answers = zip(known, self._session.run(None, inputs)[0].ravel(), strict=True)
        guesses = (MARKS[answer] for (letter, _), answer in answers if letter in LETTERS)
        restored = [
            "".join(letter + (_merged(marks, next(guesses)) if letter in LETTERS else marks) for letter, marks in word)
            for word in written
        ]
        return [word if _has_diacritics(word) else new[:-1] for word, new in zip(words, restored, strict=True)]


def _merged(written: str, guess: str) -> str:
    if written == SHADDA:  # often written without its vowel
        return SHADDA + guess.strip(SHADDA + SUKOON)
    return written or guess


def _has_diacritics(word: str) -> bool:
    """Whether half of its consonants have a vowel. Even full vocalisation leaves some bare, such as in "al-"."""
    letters = [(letter, marks.strip(SHADDA)) for letter, marks in MARKED.findall(word) if letter in LETTERS]
    consonants = [bool(vowel) for letter, vowel in letters if vowel or letter not in LONG_VOWELS]
    return not letters or 2 * sum(consonants) >= max(len(consonants), 1)


async def restorer_for(language: str) -> Restorer | None:
    """None for other languages. Also None, with a notice, if the model cannot be downloaded: the voice still speaks."""
    if re.split(r"[-_]", language)[0].lower() != "ar":
        return None
    return await workers.load(_load)


def _load() -> Restorer | None:
    if chosen := os.environ.get(VARIABLE):
        path = Path(chosen).expanduser()
        if not (found := [each for each in (path, path / HUB_FILE, path / "model.onnx") if each.is_file()]):
            raise FirstwordError(f"{VARIABLE} is {chosen}, which holds no model; name {HUB_FILE} or its folder")
        return Restorer(found[0])
    try:
        graph = cache.download(HUB_REPO, HUB_FILE)
    except FirstwordError as error:
        cause = str(error).rpartition(";")[0]
        logger.warning(f"Arabic without diacritics will be mispronounced: {cause}; set {VARIABLE} to a copy of it")
        return None
    return Restorer(graph)
