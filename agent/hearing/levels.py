"""Tells the user's voice from far talk, such as a television, by its level. No I/O: it counts time in chunks."""

from collections import deque
from itertools import islice

USER_CHUNKS = 100  # about 3 s of their latest speech
LOUDEST_CHUNKS = 3  # a click is shorter, and so does not set the level
NEAR = 10 ** (-16 / 20)  # far talk is 20 dB down, and its peaks vary

# Once far talk has been heard, the user must stand out from its peaks, though never by being loud.
FAR_CHUNKS, FAR_MEMORY_CHUNKS = 10, 300
OVER_FAR, ALWAYS_NEAR = 10 ** (4 / 20), 10 ** (-10 / 20)
ONSET_CHUNKS = 12  # soft sound so soon before the user's voice was the start of their word
MISTAKEN_CHUNKS = 25  # longer than the user's voice stays soft

# After half a minute of silence the level fades by half a decibel a second, so that nobody is shut out for good.
KEPT_CHUNKS, FADE = 940, 10 ** (-0.016 / 20)


class Levels:
    """Each chunk's level goes to exactly one of `add_user`, `add_far_talk` and `add_silence`."""

    def __init__(self) -> None:
        self._user: deque[float] = deque(maxlen=USER_CHUNKS)
        self._far: list[tuple[int, float]] = []
        self._chunks = self._silent_chunks = 0

    @property
    def far_talk(self) -> bool:
        """Whether there has been any in the last ten seconds."""
        return len(self._far) >= FAR_CHUNKS

    def is_near(self, level: float) -> bool:
        """Whether it is loud enough to be the user. Until they have spoken, anything is."""
        if len(self._user) < LOUDEST_CHUNKS:
            return True
        user = sorted(self._user)[-LOUDEST_CHUNKS] * FADE ** max(0, self._silent_chunks - KEPT_CHUNKS)
        far = max(level for _, level in self._far) if self.far_talk else 0.0
        return level >= max(NEAR * user, min(OVER_FAR * far, ALWAYS_NEAR * user))

    def add_user(self, level: float) -> None:
        if self._silent_chunks > KEPT_CHUNKS:
            fade = FADE ** (self._silent_chunks - KEPT_CHUNKS)
            self._user = deque((each * fade for each in self._user), USER_CHUNKS)
        self._silent_chunks = 0
        self._user.append(level)
        while self._far and self._far[-1][0] > self._chunks - ONSET_CHUNKS:
            self._far.pop()
        # What came first was taken for the user, until somebody much nearer spoke.
        if len(self._user) > MISTAKEN_CHUNKS and not self.is_near(max(islice(self._user, MISTAKEN_CHUNKS))):
            self._far += [(self._chunks - ONSET_CHUNKS, self._user.popleft()) for _ in range(MISTAKEN_CHUNKS)]
        self._advance()

    def add_far_talk(self, level: float) -> None:
        self._far.append((self._chunks, level))
        self._advance()

    def add_silence(self) -> None:
        self._silent_chunks += 1
        self._advance()

    def _advance(self) -> None:
        self._chunks += 1
        self._far = [(chunk, level) for chunk, level in self._far if chunk > self._chunks - FAR_MEMORY_CHUNKS]
