"""Smart Turn v3.2, by Daily (BSD 2-Clause): hears from the last 8 s of speech whether the turn is over."""

import math
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import anyio
import numpy as np
from anyio import to_thread
from numpy.typing import NDArray

from firstword.agent.hearing.transcribers.contract import SAMPLE_RATE
from firstword.agent.hearing.transcribers.mels import HOP, RANGE, log_mels
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache, workers
from firstword.pipeline.logs import get_logger

if TYPE_CHECKING:
    from firstword.pipeline.inference.sessions import Session

logger = get_logger(__name__)

DEFAULT_REPO, PUBLISHED_FILE = "pipecat-ai/smart-turn-v3", "smart-turn-v3.2-cpu.onnx"
OFF = "off"
RECIPE, GRAPH_FILE = 1, "model.onnx"
RETRY_S = 24 * 3600

WINDOW = 8 * SAMPLE_RATE
FRAME, BANDS = 2 * HOP, 80
# Shorter speech is padded on the left. Every eighth frame of the padding stands for eight, but for those near speech.
STRIDE, MARGIN = 8, 8


class SmartTurn:
    """`source` is a repository on the hub, a file or a folder, "off", or None for the makers' repository."""

    def __init__(self, source: str | None = None) -> None:
        self._source = source
        self._session: Session | None = None

    @property
    def available(self) -> bool:
        """Whether `logit` gives numbers: this is entered and not off, and the model was to be had."""
        return self._session is not None

    async def __aenter__(self) -> Self:
        # It takes no claim on the cores, so that it can run beside Whisper. This keeps it from crowding out voices.
        self._threads = anyio.CapacityLimiter(max(1, workers.thread_count() // 2))
        if self._source != OFF:
            self._session = await workers.load(partial(_load, self._source) if self._source else _load_default)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._session = None

    async def logit(self, samples: Samples) -> float | None:
        """The log odds that the turn is over. `samples` is the turn so far at 16 kHz, with the silence after it."""
        if self._session is None:
            return None
        return await to_thread.run_sync(_run, self._session, samples, limiter=self._threads, abandon_on_cancel=True)


def features(samples: Samples) -> dict[str, NDArray[Any]]:
    """The graph's inputs: the last 8 s at unit variance as Whisper's log-mels, with the padding thinned out."""
    speech = np.nan_to_num(samples[-WINDOW:], posinf=0, neginf=0).astype(np.float64)
    mean = speech.sum() / WINDOW
    deviation = math.sqrt(max(0, np.square(speech).sum() / WINDOW - mean**2) + 1e-7)

    # The first frame is unlike the rest of the padding, and stands only for itself.
    groups = max(0, (WINDOW - len(speech)) // FRAME - MARGIN - 1) // STRIDE
    sampled = 1 + STRIDE // 2 + STRIDE * np.arange(groups)
    positions = np.concatenate([[0], sampled, np.arange(1 + groups * STRIDE, WINDOW // FRAME)])
    bias = np.zeros(len(positions), np.float32)
    bias[1 : 1 + groups] = math.log(STRIDE)

    padded = np.pad(speech, (len(positions) * FRAME - len(speech), 0))
    mels = log_mels(((padded - mean) / deviation).astype(np.float32), BANDS)
    mels = np.maximum(mels, max(mels.max() - RANGE, -2.5)) + 1
    return {"input_features": mels[None], "positions": positions.astype(np.int64), "bias": bias}


def _run(session: "Session", samples: Samples) -> float:
    return float(session.run(None, features(samples))[0].item())


def _load(source: str) -> "Session":
    folder = _converted(source)
    try:
        return _open(folder / GRAPH_FILE)
    except Exception as error:  # the runtime's exceptions share no narrower base
        raise cache.damaged(folder, error) from error


def _load_default() -> "Session | None":
    """A failure is told once and noted on disk. Later starts wait for nothing, and one a day tries again unseen."""
    folder = _entry(DEFAULT_REPO)
    note = folder.with_name(f"{folder.name}.unavailable")
    if note.exists() and not folder.is_dir():
        with suppress(OSError):
            if time.time() - note.stat().st_mtime > RETRY_S:
                note.touch()
                threading.Thread(target=_try_again, name="firstword-smart-turn", daemon=True).start()
        return None
    try:
        return _load(DEFAULT_REPO)
    except FirstwordError as error:
        logger.warning(
            "Turns will end after a longer silence, since the end-of-turn model is not to be had: %s. "
            "The setting end_of_turn_model can name a copy of %s.",
            str(error).partition("; ")[0] if not folder.is_dir() else error,
            PUBLISHED_FILE,
        )
        with suppress(OSError):
            note.touch()
        return None


def _try_again() -> None:
    with suppress(FirstwordError):
        _converted(DEFAULT_REPO)


def _entry(name: str, *files: Path) -> Path:
    return cache.entry("smart-turn", name, recipe=RECIPE, sources=files)


def _converted(source: str) -> Path:
    path = Path(source).expanduser()
    if not (path.exists() or path.is_absolute() or source.startswith(".") or path.suffix == ".onnx"):
        return cache.built(_entry(source), lambda folder: _convert(cache.download(source, PUBLISHED_FILE), folder))
    file = path / PUBLISHED_FILE if path.is_dir() else path
    if not file.is_file():
        raise FirstwordError(
            f"there is no end-of-turn model at {file}; "
            f"set end_of_turn_model to a copy of {PUBLISHED_FILE}, a repository on huggingface.co, or {OFF}"
        )
    return cache.built(_entry(file.stem, file), partial(_convert, file))


def _convert(published: Path, folder: Path) -> None:
    from firstword.agent.hearing.smart_turn_graph import rewrite

    try:
        rewrite(published, folder / GRAPH_FILE)
        _open(folder / GRAPH_FILE)
    except Exception as error:  # neither onnx nor the runtime has a base of its own
        if isinstance(error, OSError) and error.filename != str(published):
            raise  # the cache is at fault
        raise FirstwordError(
            f"{published} is damaged, or is not Smart Turn v3.2 ({describe(error)[-120:]}); "
            f"download {PUBLISHED_FILE} again from huggingface.co/{DEFAULT_REPO}"
        ) from error


def _open(path: Path) -> "Session":
    from firstword.pipeline.inference.sessions import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # shapes change with every call
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # the weights become float32 once, as it loads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    if not math.isfinite(_run(session, np.zeros(FRAME, np.float32))):
        raise ValueError("it gives no number")
    return session
