"""Places a call, and makes records of its turns. Whatever the server does, a call gives at least one."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import soundfile

from firstword.agent.hearing.transcribers import Transcriber
from firstword.agent.profile.calls.address import Address, Protocol
from firstword.agent.profile.calls.caller import Call, Manner
from firstword.agent.profile.calls.line import Line
from firstword.agent.profile.calls.realtime import RealtimeLine
from firstword.agent.profile.calls.requests import Request
from firstword.agent.profile.calls.twilio import TwilioLine, stream_for
from firstword.agent.profile.calls.waits import split_by_events
from firstword.agent.profile.recordings.analysis import as_record, try_words
from firstword.agent.profile.recordings.audio_file import RATE, AudioFile
from firstword.agent.profile.recordings.turns import SpokenTurn
from firstword.agent.profile.summary import UNANSWERED
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.trace.records import CallTurn, Record
from firstword.pipeline.trace.turn import Turn, rounded

SPEAKS_FIRST_S = 2.0  # a Realtime server opens with an event, and a media socket waits for one
GREETS_WITHIN_S = 3.0
SETTLE_S = 0.3
CLOSE_WITHIN_S = 1.0


@dataclass
class Dialer:
    address: Address
    manner: Manner
    transcriber: Transcriber | None = None
    late_s: float = 0.0

    async def listen_first(self) -> None:
        """A silent call, to learn whether the agent greets. If it fails, so will the calls that count."""
        with suppress(FirstwordError):
            async with self._line() as line:
                call = Call(line, self.manner)
                await call.hold([], GREETS_WITHIN_S)
                self.address.greets = call.sounded_until > 0 or bool(line.responding)

    async def call(self, requests: Sequence[Request], name: str, recording: Path) -> list[Record]:
        """The call's sound is saved as `recording`, with the caller on the left."""
        greeting_s = {True: self.manner.answer_within_s, False: SETTLE_S, None: GREETS_WITHIN_S}[self.address.greets]
        try:
            async with self._line() as line:
                call, began = Call(line, self.manner), time.time()
                await call.hold(requests, greeting_s)
                if call.hung_up and not call.requests:
                    raise call.hung_up
                turns, sound = await call.turns(), call.recording()
        except FirstwordError as error:
            turn = Turn(prompt=requests[0].text, error=self.address.safe(str(error)))
            return [Record(turn, self._settings, call=CallTurn(name=name))]
        self.late_s = max(self.late_s, call.late_s)
        soundfile.write(recording, sound.T.clip(-1, 1), RATE, "PCM_16")
        records = []
        for number, (spoken, request) in enumerate(zip(turns, requests, strict=False)):
            until = turns[number + 1].start if number + 1 < len(turns) else call.now
            prompt, reply = line.words(call.began + spoken.start, call.began + until)
            self.transcriber = await try_words(spoken, AudioFile(recording), 0, self.transcriber)
            spoken.prompt = prompt or spoken.prompt or request.text
            records.append(record := self._refined(as_record(spoken, name, began, self._settings), spoken, call))
            record.turn.reply = reply or record.turn.reply  # all that was written, of which less may have been heard
        return records

    @property
    def _settings(self) -> dict[str, object]:
        return {"source": "call", "address": self.address.label, "protocol": self.address.protocol or "unknown"}

    def _refined(self, record: Record, spoken: SpokenTurn, call: Call) -> Record:
        """With what the line knows and the sound does not."""
        turn, end = record.turn, call.began + spoken.end
        turn.estimated = True
        if turn.waits:
            heard = end + turn.waits.pop("response") / 1000
            turn.waits = split_by_events(call.line.milestones, end, heard) | turn.waits
        if arrivals := [at for at, kind in call.line.milestones if kind == "audio" and at > end]:
            turn.first_byte_ms = rounded((arrivals[0] - end) * 1000)
        if answer := spoken.spoken:
            starved = call.line.speaker.starved(call.began + answer[0].start, call.began + answer[-1].end)
            turn.stall_ms = max(turn.stall_ms, rounded(starved * 1000))
        elif not spoken.filler:
            turn.error = self.address.safe(f"{UNANSWERED}{self._why_unanswered(spoken, call)}")
        return record

    def _why_unanswered(self, spoken: SpokenTurn, call: Call) -> str:
        if cause := call.hung_up or call.line.complaint:
            return f": {cause}"
        if call.sounded_until > spoken.end and not self.manner.any_sound:
            return ": the sound that came held no words; to time any sound, add --any-sound"
        return f" within {self.manner.answer_within_s:g} s; see the server's log, or raise --answer-within"

    @asynccontextmanager
    async def _line(self) -> AsyncIterator[Line]:
        async with AsyncExitStack() as stack:
            detecting_s = 0 if self.address.protocol else SPEAKS_FIRST_S
            with anyio.move_on_after(self.manner.answer_within_s + detecting_s) as wait:
                line = await self._open(stack)
                await line.start()
            if wait.cancelled_caught:
                raise FirstwordError(
                    f"it did not pick up within {self.manner.answer_within_s:g} s; check the address and --protocol"
                )
            yield line
            with suppress(FirstwordError), anyio.move_on_after(CLOSE_WITHIN_S):
                await line.hang_up()

    async def _open(self, stack: AsyncExitStack) -> Line:
        address = self.address
        bearer = {"Authorization": f"Bearer {address.key}"} if address.key else {}
        address.protocol = address.protocol or await self._detect()
        if address.protocol == "realtime":
            return RealtimeLine(await stack.enter_async_context(address.connected(bearer)))
        stream = await stream_for(address)
        return TwilioLine(await stack.enter_async_context(address.connected(stream.headers, stream.url)), stream)

    async def _detect(self) -> Protocol:
        async with self.address.connected({}) as socket:
            with anyio.move_on_after(SPEAKS_FIRST_S):
                return "realtime" if "type" in await RealtimeLine(socket).receive() else "twilio"
        return "twilio"
