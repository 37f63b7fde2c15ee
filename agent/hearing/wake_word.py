"""Hears a wake word with microWakeWord, and finds where it ended."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from firstword.agent.files import read_text
from firstword.agent.hearing.detector import OVER_FLOOR
from firstword.agent.hearing.frames import SAMPLE_RATE
from firstword.pipeline.audio.pcm import to_pcm
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError, describe

if TYPE_CHECKING:
    from pymicro_wakeword import MicroWakeWord

# How long after its word each model usually fires. One utterance may be 250 ms from that, either way.
DELAYS_S = {"okay_nabu": 0.14, "hey_jarvis": 0.11, "hey_mycroft": 0.0, "alexa": 0.18}
USUAL_DELAY_S = 0.11
BEFORE_S, AFTER_S = 1.5, 0.3  # of audio around a detection, in which the word's end is looked for

TICK_S = 0.01
TICK = round(TICK_S * SAMPLE_RATE)
PAUSE_TICKS = 12  # longer than the closure of the "t" in "Mycroft"
PAUSE_WITHIN_TICKS = 20  # of the usual end; one that is later may follow a short request, such as "stop"
UNDER_PEAK = 0.03
EARLIEST_TICKS, LATEST_TICKS = 10, 3  # without a pause, it is better to keep the word's tail than to lose the next


class WakeWord:
    """`name` is a built-in model's, or the path of a model's JSON file. One of these follows one stream."""

    def __init__(self, name: str) -> None:
        built_in = "_".join(name.lower().replace("-", " ").replace("_", " ").split())
        if built_in not in DELAYS_S and not name.lower().endswith(".json"):
            raise FirstwordError(
                f"unknown wake word {name!r}; choose {', '.join(DELAYS_S)}, or a microWakeWord model's JSON file"
            )
        try:
            from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model
        except ImportError:
            raise FirstwordError("a wake word needs the extra `wake-word`; install firstword with it") from None
        try:
            model = MicroWakeWord.from_builtin(Model(built_in if built_in in DELAYS_S else "alexa"))
        except (OSError, ValueError) as error:
            raise FirstwordError(
                f"the wake word library cannot run here ({describe(error)}); use --push-to-talk, or a newer system"
            ) from error
        self._model = model if built_in in DELAYS_S else _own_model(Path(name), model)
        self._features = MicroWakeWordFeatures()
        self._delay_s = DELAYS_S.get(self._model.id, USUAL_DELAY_S)
        self.phrase = self._model.wake_word

    def find(self, samples: Samples) -> int | None:
        """Take the stream's next samples. If the word has just been said, this is where among them it was noticed."""
        pcm, found = to_pcm(np.nan_to_num(samples)), None
        for at in range(0, len(samples), TICK):
            for features in self._features.process_streaming(pcm[2 * at : 2 * (at + TICK)]):
                if self._model.process_streaming(features):
                    self._model.reset()  # or one utterance would fire dozens of times
                    found = min(at + TICK, len(samples))
        return found

    def end(self, samples: Samples, found: int) -> int:
        """Where the request begins in `samples`, which reach from `BEFORE_S` before a detection to `AFTER_S` after."""
        levels = np.sqrt(np.square(samples[: len(samples) // TICK * TICK]).reshape(-1, TICK).mean(axis=1))
        usual = found // TICK - round(self._delay_s / TICK_S)
        if usual < EARLIEST_TICKS:
            return found
        peak = levels[:usual].max()
        quiet = levels < min(max(OVER_FLOOR * np.percentile(levels, 5), UNDER_PEAK * peak), peak / 4)
        for at in range(max(0, usual - PAUSE_WITHIN_TICKS), usual + PAUSE_WITHIN_TICKS):
            if quiet[at : at + PAUSE_TICKS].sum() == PAUSE_TICKS:
                return (at + PAUSE_TICKS // 2) * TICK
        first = usual - EARLIEST_TICKS
        return (first + int(levels[first : usual + LATEST_TICKS].argmin())) * TICK


def _own_model(path: Path, built_in: "MicroWakeWord") -> "MicroWakeWord":
    """`built_in` has the library open, to try the file with: the package would crash on one that is no model."""
    fix = "give the JSON file of a microWakeWord model, with its .tflite file beside it"
    try:
        config = json.loads(read_text(path))
        file, micro = path.expanduser().parent / config["model"], config["micro"]
        cutoff, window = float(micro["probability_cutoff"]), int(micro["sliding_window_size"])
        if not (0 < cutoff < 1 and window > 0):
            raise FirstwordError(f"{path} has a probability_cutoff or a sliding_window_size out of range; correct it")
        library = built_in.lib
        if not (file.is_file() and (loaded := library.TfLiteModelCreateFromFile(os.fsencode(file)))):
            raise FirstwordError(f"{file} is missing, or is no TensorFlow Lite model; {fix}")
        interpreter = library.TfLiteInterpreterCreate(loaded, None)
        library.TfLiteInterpreterDelete(interpreter)
        library.TfLiteModelDelete(loaded)
        if not interpreter:
            raise FirstwordError(f"{file} cannot be run; {fix}")
        return type(built_in)(
            file.stem,
            wake_word=str(config["wake_word"]).encode(errors="replace").decode(),
            tflite_model=file,
            probability_cutoff=cutoff,
            sliding_window_size=window,
            trained_languages=[],
            libtensorflowlite_c_path=built_in.libtensorflowlite_c_path,
        )
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, OverflowError) as error:
        raise FirstwordError(f"cannot use {path} as a wake word ({describe(error)}); {fix}") from error
