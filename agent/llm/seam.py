"""Leaves out what one model repeats of another's broken reply."""

import re

LONG_MATCH = 12  # letters; fewer may be the same by chance
WORD = re.compile(r"(?=\w)[\u3040-\u9fff]|[^\W_]+")  # Chinese and Japanese have no spaces, so each sign is one
SENTENCE_END = re.compile(r"[.!?]\W*\s|[。！？\n]")


class Seam:
    """Joins one model's text to another's. Asked to go on, many begin the sentence or the whole answer again."""

    def __init__(self, written: str) -> None:
        self._written, self._held, self._joined = written, "", not written.strip()
        self._letters = ""
        self._words: list[tuple[int, int]] = []  # where each starts, in the text and in its letters
        for word in WORD.finditer(written):
            self._words.append((word.start(), len(self._letters)))
            self._letters += _letters(word[0])

    def feed(self, text: str) -> str:
        """The new text, held back for as long as it may be a repeat."""
        if self._joined:
            return text
        self._held += text
        held = _letters(self._held)
        if not held or any(self._letters.startswith(held, offset) for _, offset in self._words):
            return ""
        return self._join(held)

    def close(self) -> str:
        held = _letters(self._held)
        if self._joined or len(held) >= LONG_MATCH:
            return ""
        return self._join(held) if held else self._held

    def _join(self, held: str) -> str:
        self._joined = True
        alike = [(start, offset) for start, offset in self._words if self._letters[offset] == held[0]]
        repeated = max((self._repeat(start, self._letters[offset:], held) for start, offset in alike), default=0)
        rest, written = self._held[repeated:], self._written
        if repeated and not written[-1].isalnum():  # the marks after the last word have been written too
            gap, rest = re.split(r"(?=[^\W_]|\Z)", rest, maxsplit=1)
            return (" " if re.search(r"\s", gap) and not written[-1].isspace() else "") + rest
        return f" {rest}" if not repeated and rest[:1].isalnum() and not written[-1].isspace() else rest

    def _repeat(self, start: int, ending: str, held: str) -> int:
        """How many of the held characters say again what was written from `start`."""
        same = next((count for count, (a, b) in enumerate(zip(ending, held, strict=False)) if a != b), None)
        places = [index for index, character in enumerate(self._held) if character.isalnum()]
        if same is None:
            return places[len(ending) - 1] + 1 if len(ending) <= len(held) else 0
        text = self._held[: places[same]]
        if ends := [*SENTENCE_END.finditer(text)]:  # whole sentences, and then something new
            return ends[-1].start()
        in_last_sentence = not SENTENCE_END.search(self._written[start:] + " ")
        return len(re.sub(r"\W*\w*\Z", "", text)) if in_last_sentence and same >= LONG_MATCH else 0


def _letters(text: str) -> str:
    return "".join(character.lower()[0] for character in text if character.isalnum())
