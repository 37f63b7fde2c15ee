"""Keeps time moving for a listener whose source has gaps, or ends."""

from collections.abc import AsyncIterable, Callable

import anyio
import numpy as np

from firstword.agent.hearing.frames import SAMPLE_RATE, Frame, opened
from firstword.pipeline.streams import closing

GAP_S = 1.0  # a shorter one may be only a delay, with speech behind it
SILENCE = np.zeros(SAMPLE_RATE * 16 // 1000, np.float32)


async def steady_frames(
    source: AsyncIterable[Frame], hear: Callable[[Frame], None], *, until: Callable[[], bool]
) -> None:
    """Pass on the frames, and silence where they stop. After the last one, go on with silence `until` it is enough."""
    heard_to = arrived_at = anyio.current_time()
    pressed: bool | None = None

    def pass_on(frame: Frame) -> None:
        nonlocal heard_to
        heard_to = frame.end
        hear(frame)

    async def add_silence() -> None:
        frame = Frame(SILENCE, max(heard_to, anyio.current_time() - 2 * GAP_S), None if pressed is None else False)
        await anyio.sleep_until(frame.end)
        if heard_to <= frame.at:
            pass_on(frame)

    async def fill_gaps() -> None:
        while True:
            if anyio.current_time() < (gap_at := arrived_at + GAP_S):
                await anyio.sleep_until(gap_at)
            else:
                await add_silence()

    async with opened(source), anyio.create_task_group() as tasks, closing(aiter(source)) as frames:
        tasks.start_soon(fill_gaps)
        async for frame in frames:
            arrived_at, pressed = anyio.current_time(), frame.pressed
            pass_on(frame)
        tasks.cancel_scope.cancel()
    for _ in range(4):  # speech at the very end is only noticed a little later
        await add_silence()
    while not until():
        await add_silence()
