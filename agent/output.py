"""Chooses where the sound goes."""

import itertools
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from firstword.agent.settings import Settings
from firstword.pipeline.audio import DeviceSink, FileSink, NoDevice
from firstword.pipeline.contracts import Sink
from firstword.pipeline.logs import get_logger

logger = get_logger(__name__)


def speaker(settings: Settings) -> DeviceSink:
    return DeviceSink(settings.speaker, buffer_ms=settings.buffer_ms)


@asynccontextmanager
async def open_sink(settings: Settings) -> AsyncIterator[Sink]:
    """The file that the settings name, or else the speaker, or else a new file."""
    async with AsyncExitStack() as stack:
        sink: Sink
        try:
            sink = await stack.enter_async_context(FileSink(settings.out) if settings.out else speaker(settings))
        except NoDevice as error:
            path = _unused_path()
            sink = await stack.enter_async_context(FileSink(path))
            logger.warning("Writing the sound to %s, because %s", path, error)
        yield sink


def _unused_path() -> Path:
    folder = Path.cwd() if os.access(Path.cwd(), os.W_OK) else Path(tempfile.gettempdir())
    paths = (folder / f"firstword-{number}.wav" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())
