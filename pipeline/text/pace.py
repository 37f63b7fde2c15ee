"""How fast the LLM writes and the voice responds, as measured. No I/O: time is passed in."""

OPENING_TOKENS = 8  # the gaps among these decide whether an early start stalls
MEMORY = 0.7  # the weight that the past keeps against a new measurement


class Pace:
    """Lasts for a conversation, so that each reply starts with what the earlier ones showed.

    `shared_cores` says that the LLM cannot write while the voice is at work.
    """

    def __init__(self, *, shared_cores: bool = False) -> None:
        self._shared_cores = shared_cores
        self.voice_s = 0.03
        """From giving the voice an urgent phrase to its first audio."""
        self.crowding_s = 0.0
        """How long other replies may keep the voice waiting."""
        self._usual_hiccup_s = 0.0
        self._hiccup_s = 0.0
        self._tokens = 0
        self._first_at = self.last_token_at = 0.0
        self._words = 0
        self._broken = False

    def begin_reply(self) -> None:
        if self._tokens > 1:
            self._usual_hiccup_s = _blend(self._usual_hiccup_s, self._hiccup_s)
        self._tokens, self._words, self._hiccup_s = 0, 0, 0.0

    def note_token(self, words: int, at: float, *, breaks: bool = False) -> None:
        """A token arrived, and settled this many words. The wait after one that `breaks` is a tool's, not the LLM's."""
        if not self._tokens:
            self._first_at = at
        elif self._broken:
            self._first_at += at - self.last_token_at
        elif self._tokens < OPENING_TOKENS:
            self._hiccup_s = max(self._hiccup_s, at - self.last_token_at)
        self._tokens += 1
        self._words += words
        self.last_token_at, self._broken = at, breaks

    def note_voice(self, seconds: float) -> None:
        self.voice_s = max(_blend(self.voice_s, seconds), seconds / 2)  # a machine that has become busy shows at once

    @property
    def token_s(self) -> float:
        return (self.last_token_at - self._first_at) / max(1, self._tokens - 1)

    @property
    def word_s(self) -> float:
        return (self.last_token_at - self._first_at) / max(1, self._words)

    @property
    def next_word_s(self) -> float:
        """A safe guess at how long a phrase must last for the next word to be ready behind it."""
        writing, speaking = max(2.5 * self.word_s, 1.25 * self._usual_hiccup_s), 1.5 * self.voice_s
        return self.crowding_s + (writing + speaking if self._shared_cores else max(writing, speaking))


def _blend(past: float, new: float) -> float:
    return MEMORY * past + (1 - MEMORY) * new
