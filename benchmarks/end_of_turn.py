"""How long the end-of-turn rule waits, and how often it talks over people. It is worked out, not run in real time.

    python benchmarks/end_of_turn.py FOLDER --model smart-turn-v3.2-cpu.onnx [--telephone] [--every 2 --first 1]
    python benchmarks/end_of_turn.py --answers --model smart-turn-v3.2-cpu.onnx

FOLDER holds recordings of one request each. The detector finds their pauses, and at each one Whisper and the
end-of-turn model get what a session would give them. For the hesitant figure, each recording's longest pause is drawn
out to four lengths. With --answers, a synthetic voice gives short answers to a question instead.
"""

import argparse
import statistics
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

import anyio
import numpy as np
import soundfile
import soxr

from firstword.agent.hearing import SAMPLE_RATE, Frame, end_of_turn, silero
from firstword.agent.hearing.detector import Detector
from firstword.agent.hearing.smart_turn import SmartTurn
from firstword.agent.hearing.transcribers import Whisper
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError

sys.path.append(str(Path(__file__).parents[1]))  # for the tests' voice

HESITATIONS_S = (0.45, 0.6, 0.8, 1.2)
SHORTEST_HESITATION_S = 0.15
LEAD_IN_S = 0.384
LAG_S = 0.05  # from the user going on until the reply is held back
QUESTION = "And what is your answer?"
ANSWERS = """Yes. No. Four. Seven. Twelve. Tomorrow. Friday. Large. Blue. London. Sure. Okay. Maybe. Both. Chicken.
    Cash. Tonight. Never. Two. Spanish. At seven. The second. For two. No thanks."""


class Pause(NamedTuple):
    text: str
    sounds_ended: float
    logit: float | None
    length_s: float
    """Infinite at the end of the request."""


def recordings(options: argparse.Namespace) -> list[Samples]:
    if options.answers:
        from tests.speaking import silence, spoken

        said = [
            np.concatenate([silence(0.5), spoken(f"{text.strip()}."), silence(1)]) for text in ANSWERS.split(".")[:-1]
        ]
        return [each + np.random.default_rng(0).normal(0, 1e-3, len(each)).astype(np.float32) for each in said]
    files = sorted(file for file in options.folder.iterdir() if file.suffix in (".wav", ".flac"))
    read = (soundfile.read(file, dtype="float32", always_2d=True) for file in files[options.first :: options.every])
    return [soxr.resample(channels.mean(axis=1), rate, SAMPLE_RATE) for channels, rate in read]


def room_tone(samples: Samples) -> Samples:
    """A second of the recording's quietest tenth of a second."""
    tenths = samples[: len(samples) // 1600 * 1600].reshape(-1, 1600)
    tone = tenths[np.square(tenths).sum(axis=1).argmin()]
    return np.resize(np.concatenate([tone, tone[::-1]]), SAMPLE_RATE)


async def pauses_of(samples: Samples, whisper: Whisper, model: SmartTurn) -> AsyncIterator[Pause]:
    tone = room_tone(samples)
    samples = np.concatenate([samples, tone])
    detector = Detector(silero.speech_probability())
    changes = [
        (each.change, each.end, detector.spoke_until) for each in detector.feed(Frame(samples, 0)) if each.change
    ]
    first = int(max(0, changes[0][1] - LEAD_IN_S) * SAMPLE_RATE) if changes else 0
    for at, (change, noticed, stopped) in enumerate(changes):
        if change == "pause":
            length_s = changes[at + 1][1] - stopped if at + 1 < len(changes) else np.inf
            text = await whisper.start_transcription().final(samples[first : int(changes[at - 1][1] * SAMPLE_RATE)])
            # The pause may be drawn out, so the model hears the room in place of whatever came next.
            heard = samples if length_s == np.inf else np.concatenate([samples[: int(noticed * SAMPLE_RATE)], tone])
            logit = await model.logit(heard[first : int((stopped + end_of_turn.HEARD_SILENCE_S) * SAMPLE_RATE)])
            yield Pause(text, text.sounds_ended, logit, length_s)


def report(requests: list[list[Pause]], ready_s: float, question: str, patience: float, with_model: bool) -> str:
    times, fluent, hesitant = [], [], []
    for pauses in requests:
        answered_s = [
            end_of_turn.wait_s(
                pause.text,
                logit=pause.logit if with_model else None,
                sounds_ended=pause.sounds_ended,
                question=question,
                pauses=[earlier.length_s for earlier in pauses[:at]],
                patience=patience,
            )
            for at, pause in enumerate(pauses)
        ]
        *inside, (_, last_s) = [(pause.length_s, max(ready_s, s)) for pause, s in zip(pauses, answered_s, strict=True)]
        times.append(last_s * 1000)
        fluent.append(any(s < length_s + LAG_S for length_s, s in inside))
        if inside and max(inside)[0] >= SHORTEST_HESITATION_S:
            hesitant += [fluent[-1] or max(inside)[1] < drawn_s + LAG_S for drawn_s in HESITATIONS_S]
    return (
        f"p50 {statistics.median(times):4.0f} ms, mean {statistics.mean(times):4.0f} ms; talked over: "
        f"{sum(fluent)} of {len(fluent)} fluent, {sum(hesitant)} of {len(hesitant)} hesitant"
    )


async def measure(options: argparse.Namespace) -> None:
    requests = []
    async with Whisper() as whisper, SmartTurn(options.model) as model:
        for samples in recordings(options):
            if options.telephone:
                samples = soxr.resample(soxr.resample(samples, SAMPLE_RATE, 8_000), 8_000, SAMPLE_RATE)
            if pauses := [pause async for pause in pauses_of(samples, whisper, model)]:
                requests.append(pauses)
            if options.verbose:
                print(pauses)
    if not requests:
        raise FirstwordError("no speech was found; name a folder of .wav or .flac recordings")
    question = QUESTION if options.answers else ""
    for patience in (0, 0.25, 0.5, 0.75, 1):
        print(f"patience {patience:<4}  {report(requests, options.ready_ms / 1000, question, patience, True)}")
    print(f"no model       {report(requests, options.ready_ms / 1000, question, 0.5, False)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    speech = parser.add_mutually_exclusive_group(required=True)
    speech.add_argument("folder", type=Path, nargs="?")
    speech.add_argument("--answers", action="store_true", help="short answers in a synthetic voice")
    parser.add_argument("--model", help="as the setting end_of_turn_model")
    parser.add_argument("--ready-ms", type=float, default=400, help="when a reply can first be heard")
    parser.add_argument("--telephone", action="store_true", help="pass the recordings through 8 kHz first")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth recording")
    parser.add_argument("--first", type=int, default=0, help="and begin with this one")
    parser.add_argument("--verbose", action="store_true", help="print what is known at each pause")
    try:
        anyio.run(measure, parser.parse_args())
    except (FirstwordError, OSError, soundfile.SoundFileError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
