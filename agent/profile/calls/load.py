"""Many calls, to one server or several, one at a time or several at once."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from firstword.agent.profile.calls.dialing import Dialer
from firstword.agent.profile.calls.requests import Request
from firstword.pipeline.errors import ungrouped
from firstword.pipeline.logs import get_logger
from firstword.pipeline.trace.records import Record

logger = get_logger(__name__)

REDIAL_S = 0.3  # for the server to free the line
SPREAD_S = 3.0  # calls that are placed at once begin over this long, so that their turns do not all end together
LATE_S = 0.1


@dataclass
class Load:
    dialers: Sequence[Dialer]
    requests: Sequence[Request]
    """One for each call, at each level of load."""
    levels: Sequence[int]
    hesitate: bool
    interrupt: bool
    folder: Path
    on_call: Callable[[list[Record], Path], None]
    """Gets each call's turns and its recording, which is missing if the call never began."""

    def __post_init__(self) -> None:
        self._run = secrets.token_hex(4)
        self._placed = 0

    def count(self, level: int) -> int:
        """Whole rounds of calls, so that the load holds to the end."""
        return -(-len(self.requests) // level) * level

    async def run(self) -> None:
        for dialer in self.dialers:
            await dialer.listen_first()
        for level in self.levels:
            if level == 1:  # each request goes to every server in turn, so that a slow minute falls on them all
                await self._line([(n, dialer) for n in range(self.count(1)) for dialer in self.dialers], 1)
                continue
            for dialer in self.dialers:
                calls = iter([(number, dialer) for number in range(self.count(level))])
                with ungrouped():
                    async with anyio.create_task_group() as lines:
                        for line in range(level):
                            lines.start_soon(self._line, calls, level, SPREAD_S * line / level)
        if (late_s := max(dialer.late_s for dialer in self.dialers)) > LATE_S:
            logger.warning("The caller's audio left up to %.0f ms late, which adds to the times", late_s * 1000)

    async def _line(self, calls: Iterable[tuple[int, Dialer]], level: int, delay_s: float = 0.0) -> None:
        await anyio.sleep(delay_s)
        for number, dialer in calls:
            await anyio.sleep(REDIAL_S)
            requests = [self.requests[(number + ahead) % len(self.requests)] for ahead in range(1 + self.interrupt)]
            if self.hesitate:
                requests[0] = requests[0].hesitant(number)
            self._placed += 1
            name, recording = f"call {self._placed}", self.folder / f"{self._placed}.wav"
            records = [
                replace(
                    record,
                    settings=record.settings | {"calls": level},
                    variant=self._variant(dialer, level),
                    round=f"{self._run}-{number}-{place}",
                )
                for place, record in enumerate(await dialer.call(requests, name, recording))
            ]
            self.on_call(records, recording)

    def _variant(self, dialer: Dialer, level: int) -> str:
        server = dialer.address.label
        if sum(other.address.label == server for other in self.dialers) > 1:
            server += f" ({[other is dialer for other in self.dialers].index(True) + 1})"
        parts = [server] * (len(self.dialers) > 1) + [f"{level} at once"] * (len(self.levels) > 1)
        return ", ".join(parts)
