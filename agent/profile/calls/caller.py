"""One call: wait out the greeting, speak in real time, and listen to the answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import anyio
import numpy as np
import soxr

from firstword.agent.profile.calls.line import HungUp, Line
from firstword.agent.profile.calls.requests import Request
from firstword.agent.profile.recordings.audio_file import RATE, Channels
from firstword.agent.profile.recordings.levels import FRAME_S, powers
from firstword.agent.profile.recordings.speech import SpeechFinder, Stretch
from firstword.agent.profile.recordings.turns import LINGERS_S, SpokenTurn, find_turns
from firstword.pipeline.audio.onset import AUDIBLE
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, ungrouped

PACKET_S = 0.02
POLL_S, JUDGE_EVERY_S = 0.05, 0.5
LONGEST_GREETING_S = 30.0
GREETING_PAUSE_S = 1.2
HEARD_FOR_S = 10.0  # of each answer
QUIET_S, DONE_S = 2.5, 0.3  # the silence that ends an answer: without the server's word for it, and with it
INTERRUPT_AFTER_S = 1.0


@dataclass(frozen=True)
class Manner:
    answer_within_s: float = 10.0
    any_sound: bool = False
    """Whether sound that holds no words counts as an answer."""
    expects_fillers: bool = False
    """Whether to wait for more after an answer that may only be a filler."""


class Call:
    """Its times are seconds from its first sample."""

    def __init__(self, line: Line, manner: Manner) -> None:
        self.line, self._manner = line, manner
        self.began = anyio.current_time()
        self.requests: list[Stretch] = []
        self.late_s = 0.0
        """The most by which a packet left late."""
        self.hung_up: HungUp | None = None
        self._sent: list[Samples] = []
        self._unsent = self._room = np.zeros(0, np.float32)
        self._packet = round(PACKET_S * line.sends.rate)

    @property
    def now(self) -> float:
        return anyio.current_time() - self.began

    @property
    def sounded_until(self) -> float:
        return self.line.speaker.audible_until - self.began

    async def hold(self, requests: Sequence[Request], greeting_within_s: float) -> None:
        """Say the first request once any greeting is over, and each later one over the answer to the one before."""
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._send)
                tasks.start_soon(self._listen)
                await self._until(lambda: self.sounded_until > 0 or bool(self.line.responding), greeting_within_s)
                if requests:
                    await self._converse(requests)
                tasks.cancel_scope.cancel()

    async def turns(self) -> list[SpokenTurn]:
        """One for each request so far."""
        if not self.requests:
            return []
        since, now = max(0.0, self.requests[0].start - LINGERS_S), self.now
        sound = self.line.speaker.heard(self.began + since, self.began + now)
        found = _sounds(sound) if self._manner.any_sound else await anyio.to_thread.run_sync(_speech, sound)
        agent = [Stretch(start + since, end + since, peak) for start, end, peak in found]
        return find_turns(self.requests, agent, now, scripted=True)

    def recording(self) -> Channels:
        caller = soxr.resample(np.concatenate([self._unsent[:0], *self._sent]), self.line.sends.rate, RATE)
        agent = self.line.speaker.heard(self.began, anyio.current_time())
        return np.stack([np.pad(caller, (0, len(agent)))[: len(agent)], agent])

    async def _converse(self, requests: Sequence[Request]) -> None:
        await self._until(lambda: self._is_quiet(GREETING_PAUSE_S), self.now + LONGEST_GREETING_S)
        answered_at = None
        for request in requests:
            if answered_at is not None:
                await anyio.sleep(max(0.0, answered_at + INTERRUPT_AFTER_S - request.start - self.now))
            if self.hung_up:
                return
            await self._say(request)
            if (answered_at := await self._answer()) is None:
                return
        quiet_s = QUIET_S if self.line.responding is None else DONE_S
        if self._manner.expects_fillers:
            quiet_s = max(QUIET_S, self._manner.answer_within_s / 2)
        await self._until(lambda: self._is_quiet(quiet_s), (answered_at or 0) + HEARD_FOR_S)

    async def _say(self, request: Request) -> None:
        self._unsent, self._room = (
            soxr.resample(samples, RATE, self.line.sends.rate) for samples in (request.samples, request.room)
        )
        at = len(self._sent) * self._packet / self.line.sends.rate
        self.requests.append(Stretch(at + request.start, at + request.end))
        await anyio.sleep_until(self.began + at + request.end + PACKET_S)
        if not self.hung_up:
            await self.line.end_request()

    async def _answer(self) -> float | None:
        """When the first word of the answer was heard, if one comes in time."""
        end, judged_until = self.requests[-1].end, self.requests[-1].end
        deadline = end + self._manner.answer_within_s
        while self.now < deadline + JUDGE_EVERY_S:
            await anyio.sleep(JUDGE_EVERY_S)
            if self.sounded_until > judged_until:
                judged_until, answer = self.now, (await self.turns())[-1].answer
                # One that began before the caller had finished may yet be given up, and made again.
                if answer and (answer[0].start >= end or answer[-1].end > end + LINGERS_S):
                    return max(end, answer[0].start)
            elif self.hung_up:
                break
        return None

    def _is_quiet(self, seconds: float) -> bool:
        over = self.hung_up is not None
        return self.now - self.sounded_until > (0 if over else seconds) and (over or not self.line.responding)

    async def _until(self, condition: Callable[[], bool], deadline: float) -> None:
        while not condition() and self.now < deadline:  # noqa: ASYNC110
            await anyio.sleep(POLL_S)

    async def _send(self) -> None:
        """A packet leaves once it has been spoken."""
        while not self.hung_up:
            due = (len(self._sent) + 1) * self._packet / self.line.sends.rate
            await anyio.sleep_until(self.began + due)
            self.late_s = max(self.late_s, self.now - due)
            while len(self._unsent) < self._packet:
                room = self._room if len(self._room) else np.zeros(self._packet, np.float32)
                self._unsent = np.concatenate([self._unsent, room])
            packet, self._unsent = self._unsent[: self._packet], self._unsent[self._packet :]
            self._sent.append(packet)
            try:
                with anyio.fail_after(self._manner.answer_within_s):
                    await self.line.send_audio(packet)
            except HungUp as error:
                self.hung_up = error
            except TimeoutError:
                raise FirstwordError("it stopped reading the caller's audio; see the server's log") from None

    async def _listen(self) -> None:
        try:
            await self.line.listen()
        except HungUp as error:  # what it has sent still plays
            self.hung_up = error


def _speech(sound: Samples) -> list[Stretch]:
    return SpeechFinder().find(sound)


def _sounds(sound: Samples) -> list[Stretch]:
    edges = np.flatnonzero(np.diff(powers(sound) > AUDIBLE**2, prepend=False, append=False)) * FRAME_S
    return [Stretch(start, end) for start, end in edges.reshape(-1, 2).tolist()]
