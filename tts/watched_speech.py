"""One voice's attempt at a reply, watched so that another can take over at any moment."""

import math
from collections import deque
from collections.abc import AsyncIterator, Sequence
from typing import Self

import anyio
import numpy as np
from anyio.lowlevel import checkpoint_if_cancelled

from firstword.pipeline.audio.resample import Resampler
from firstword.pipeline.contracts import Phrase, Samples, Speech, Voice, Word, WordTime
from firstword.pipeline.errors import FirstwordError, contained
from firstword.pipeline.voice_stage import require_samples
from firstword.tts.timing import SLOW_CHARACTERS_A_SECOND

HANDOVER_S = 0.3  # what the next voice is given to make its first sound before the listener runs dry
FADE_S = 0.004
# Without word times, audio is taken to hold as few words as it might: a repeat is better than a gap.
LONGEST_PAUSE_S = 1.0


class PendingWords:
    """The words that no voice has yet, cut into phrases to suit whichever one asks."""

    def __init__(self, phrases: AsyncIterator[Phrase]) -> None:
        self.words: deque[tuple[Word, bool]] = deque()
        """Each, with whether its phrase was final and ended there."""
        self._phrases, self._latest, self._ended = phrases, Phrase(()), False

    @property
    def finished(self) -> bool:
        return self._ended and not self.words

    async def next(self, voice: Voice, sent: int) -> Phrase | None:
        """`sent` is how many characters of the open sentence the voice has."""
        while not (phrase := self._cut(voice, sent)) and not self._ended:
            if more := await anext(self._phrases, None):
                self.words += _marked(more)
                self._latest = more
            else:
                self._ended = True
        return phrase

    def _cut(self, voice: Voice, length: int) -> Phrase | None:
        count, final = 0, self._ended
        for word, ends in self.words:
            length += len(word.text) + 1
            if count and length - 1 > voice.longest_phrase:
                final = True
                break
            count += 1
            if ends:
                final = True
                break
        if not count:
            return None
        at_clause = voice.accepts == "phrases" and self.words[count - 1][0].boundary == "clause"
        if not (final or at_clause or voice.accepts == "open_sentences"):
            return None
        words = tuple(self.words.popleft()[0] for _ in range(count))
        return Phrase(words, final, "" if final or at_clause else self._latest.ahead, self._latest.hurry)


def _marked(phrase: Phrase) -> list[tuple[Word, bool]]:
    return [(word, phrase.final and count == len(phrase.words)) for count, word in enumerate(phrase.words, 1)]


class WatchedSpeech:
    """To the voice it is both the phrases and the `Speech`, in the voice's own rate and from its own first sample.

    The voice has `deadline_s` for its first audio. After that it has until a stall is coming, or `longest_s`.
    One that is silent until it has rendered a long piece names that time as `rendering_s`, and gets it on top.
    """

    def __init__(
        self, voice: Voice, pending: PendingWords, speech: Speech, rate: int, deadline_s: float, longest_s: float
    ) -> None:
        self.owing_since = anyio.current_time()
        self.too_slow: str | None = None
        self.listener_error: Exception | None = None
        self._voice, self._pending, self._speech, self._rate = voice, pending, speech, rate
        self._deadline_s, self._longest_s, self._least_s = deadline_s, longest_s, deadline_s
        self._rendering_s: float = getattr(voice, "rendering_s", 0.0)
        self._resampler = Resampler(voice.sample_rate, rate)
        self._offset = speech.duration
        self._samples, self._last_sample = 0, 0.0
        self._unsaid: deque[tuple[Word, bool]] = deque()  # the voice has them, but the listener does not
        self._placed: deque[WordTime] = deque()  # their times, where the audio has not got that far
        self._said_until = 0.0
        self._sent = 0
        self._asking = self._playing = self._has_sentence = self._exhausted = False
        self._dry_at, self._stalled_s = math.inf, 0.0
        self._watchdog = anyio.CancelScope()

    async def run(self) -> bool:
        """Whether the voice kept up to the end."""
        with self._watchdog:
            self._watch()
            with contained():
                await self._voice.speak(self, self)
            if not self._exhausted or (self._unsaid and not self._samples):
                raise FirstwordError("it stopped before the end of the reply")
        if self._watchdog.cancelled_caught:
            return False
        await self._pass_on(self._rest(), placed_before=math.inf)
        return True

    async def hand_back(self, speed: float) -> None:
        """Make each word pending again if the listener gets no more than half of it."""
        if not self._placed:
            self._guess_times(SLOW_CHARACTERS_A_SECOND * min(speed, 1.0))
        self._place(self.duration)
        self._pending.words.extendleft(reversed(self._unsaid))
        rest = self._rest()
        last = rest[-1] if len(rest) else self._last_sample
        fade = np.linspace(last, 0, round(FADE_S * self._rate) if last else 0, dtype=np.float32)  # or it would click
        await self._pass_on(np.concatenate([rest, fade]), placed_before=0.0)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Phrase:
        await checkpoint_if_cancelled()
        self._asking, asked_at = True, anyio.current_time()
        self._watch()
        try:
            phrase = await self._pending.next(self._voice, self._sent)
        except Exception as error:
            self.listener_error = error
            raise
        finally:
            self._asking, self._dry_at = False, math.inf
            if not self._has_sentence:  # the wait for text is not the voice's, but earlier delay over words is
                overdue_s = max(0.0, asked_at - self.owing_since) if self._unsaid else 0.0
                self.owing_since = anyio.current_time() - overdue_s
        if phrase:
            self._unsaid += _marked(phrase)
            self._sent = 0 if phrase.final else self._sent + len(phrase.text) + 1
            self._has_sentence = self._has_sentence or phrase.final
        self._exhausted = not phrase
        self._watch()
        if not phrase:
            raise StopAsyncIteration
        return phrase

    @property
    def duration(self) -> float:
        return self._samples / self._voice.sample_rate

    @property
    def deadline(self) -> float:
        return self._speech.deadline

    def place(self, words: Sequence[WordTime]) -> None:
        self._placed += words
        self._place(self.duration)

    async def play(self, samples: Samples) -> None:
        await checkpoint_if_cancelled()  # a step on a worker thread may end after the deadline
        require_samples(samples)
        if not len(samples):
            return
        now = anyio.current_time()
        if not self._samples:  # later phrases may take about as long as the first did
            self._least_s = min(self._deadline_s, max(self._deadline_s / 4, 2 * (now - self.owing_since)))
        self._stalled_s += max(0.0, now - self._dry_at)
        self._samples += len(samples)
        self._playing, self._has_sentence = True, False
        self._watch()
        try:
            await self._pass_on(self._resampler.process(samples.astype(np.float32, copy=False)), self.duration)
        finally:
            self._playing, self.owing_since = False, anyio.current_time()
        self._dry_at = self._speech.deadline
        self._watch()
        if self._stalled_s > self._deadline_s + self._rendering_s:
            self.too_slow = "it is slower than speech; give it more cores, or raise voice_deadline_ms"
            self._watchdog.cancel()

    def _watch(self) -> None:
        """A voice that is asking for words is only late if it has a whole sentence and has done nothing with it."""
        if self._playing or (self._asking and not self._has_sentence):
            self._watchdog.deadline = math.inf
            return
        in_hand_s = self._speech.deadline - HANDOVER_S - self.owing_since
        if math.isinf(in_hand_s) and not self._samples:  # nothing plays until the phrase is whole
            in_hand_s = 0.0
        least_s = self._least_s if self._unsaid else self._deadline_s
        self._watchdog.deadline = self.owing_since + min(max(least_s + self._rendering_s, in_hand_s), self._longest_s)

    async def _pass_on(self, samples: Samples, placed_before: float) -> None:
        self._place(placed_before)
        if len(samples):
            self._last_sample = float(samples[-1])
            try:
                await self._speech.play(samples)
            except Exception as error:
                self.listener_error = error
                raise

    def _place(self, before: float) -> None:
        """Tell the listener's side of each word whose middle lies before that second."""
        while self._placed and (self._placed[0].start + self._placed[0].end) / 2 < before:
            time = self._placed.popleft()
            if any(word == time.word for word, _ in self._unsaid):
                while self._unsaid.popleft()[0] != time.word:  # those before it will never be placed
                    pass
            self._said_until = time.end
            self._speech.place([WordTime(time.word, self._offset + time.start, self._offset + time.end)])

    def _guess_times(self, characters_a_second: float) -> None:
        start = self._said_until
        for word, _ in self._unsaid:
            end = start + (len(word.text) + 1) / characters_a_second
            if end > self.duration - LONGEST_PAUSE_S:
                break
            self._placed.append(WordTime(word, start, end))
            start = end

    def _rest(self) -> Samples:
        nothing: Samples = np.zeros(0, np.float32)
        return self._resampler.process(nothing, last=True) if self._samples else nothing
