"""Opens an ONNX file that is the user's own."""

from pathlib import Path

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference.cache import damaged
from firstword.pipeline.inference.sessions import Session, open_session


def open_own_session(path: Path) -> Session:
    """A broken graph in our cache is mended by deleting its folder. Nobody must be told that of their own."""
    try:
        return open_session(path)
    except FirstwordError as error:
        cause = error.__cause__
        if isinstance(cause, Exception) and error.args == damaged(path.parent, cause).args:
            raise FirstwordError(
                f"cannot load {path} ({describe(cause)[-200:]}); download or export it again"
            ) from cause
        raise
