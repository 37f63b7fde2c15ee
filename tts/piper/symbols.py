"""What a Piper graph takes: the numbers of a sentence's sounds, a speaker, and how to vary the speech."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from firstword.pipeline.errors import FirstwordError
from firstword.tts.level import COUNTING
from firstword.tts.phonemes import MARKS, phonemize
from firstword.tts.windowed import Manner


class Spelling(NamedTuple):
    ids: list[int]
    firsts: list[int]
    """Where in `ids` each word starts."""
    lasts: list[int]
    """Where its sounds end, before any mark."""


class Symbols:
    def __init__(self, settings: dict[str, Any], speaker: str = "") -> None:
        self.language: str = settings["language"]
        self.ids: dict[str, int] = settings["ids"]
        self.speaker = {"sid": np.array([_speaker_number(speaker, settings)], np.int64)}
        self._settings = settings
        self._symbol = re.compile("|".join([*map(re.escape, settings["diphthongs"]), "."]))

    def sounds(self, words: Sequence[str]) -> list[str]:
        """One string for each word. A few voices were trained on letters, and not on phonemes."""
        if self._settings["letters"]:
            return [unicodedata.normalize("NFD", f"{word.lower()} ") for word in words]
        return phonemize(words, self.language)

    def sample(self) -> list[str]:
        """Some speech that any voice can say."""
        letters = "".join(symbol for symbol in self.ids if symbol.islower())
        return self.sounds(re.findall(".{1,4}", letters[:32]) if self._settings["letters"] else COUNTING)

    def spell(self, sounds: Sequence[str]) -> Spelling:
        blank = self.ids["_"]
        ids, firsts, lasts = [self.ids["^"], blank], [], []
        for word in sounds:
            known = [symbol for symbol in self._symbol.findall(word) if symbol in self.ids]
            marks = len("".join(known)) - len("".join(known).rstrip(f"{MARKS} "))
            firsts.append(len(ids))
            ids += [value for symbol in known for value in (self.ids[symbol], blank)]
            lasts.append(len(ids) - 2 * marks)
        return Spelling([*ids, self.ids["$"]], firsts, lasts)

    def inputs(self, ids: list[int], manner: Manner, multiple: int = 1) -> dict[str, Any]:
        """The ids are padded to a multiple of `multiple`, which the graph masks off."""
        noise, length, length_noise = (self._settings[name] for name in ("noise", "length", "length_noise"))
        return self.speaker | {
            "input": np.array([ids + ids[1:2] * (-len(ids) % multiple)], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([noise * manner.noise, length / manner.speed, length_noise * manner.noise], np.float32),
        }


def _speaker_number(speaker: str, settings: dict[str, Any]) -> int:
    names: dict[str, int] = settings["speaker_names"]
    if not speaker:
        return int(settings["default_speaker"])
    if speaker in names:
        return names[speaker]
    if re.fullmatch("[0-9]{1,9}", speaker) and int(speaker) < settings["speakers"]:
        return int(speaker)
    if settings["speakers"] == 1:
        raise FirstwordError(f"this Piper voice has only one speaker; leave out #{speaker}")
    some = f", or a name such as {', '.join(list(names)[:5])}" if names else ""
    raise FirstwordError(f"this Piper voice has no speaker {speaker!r}; give 0 to {settings['speakers'] - 1}{some}")
