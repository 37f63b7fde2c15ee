"""The recordings that the spoken race is run on."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from caller import PATIENCE_S, Request
from numpy.typing import NDArray

from firstword.agent.hearing import SAMPLE_RATE, Frame, silero
from firstword.agent.hearing.detector import Detector
from firstword.pipeline.audio.formats import FORMATS

HESITATIONS_S = (0.6, 0.8, 1.2, 0.45)
ANSWERS = ("Yes.", "No.", "Large.", "Tomorrow.", "Four.", "Sure.", "Blue.", "Friday.", "Thanks.", "Paris.")


def requests_from(source: str, *, hesitant: bool, telephone: bool) -> Iterator[Request]:
    for request in _one_word() if source == "one-word" else _folder(Path(source), hesitant):
        if telephone:
            law = FORMATS["audio/pcmu"]
            request.audio = law.decode(law.encode(soxr.resample(request.audio, request.rate, law.rate)))
            request.rate = law.rate
        yield request


def _folder(folder: Path, hesitant: bool) -> Iterator[Request]:
    if not (folder / "orders.jsonl").exists():
        for name, text in (line.split("\t") for line in (folder / "transcripts.tsv").read_text().splitlines()):
            if (folder / name).is_file():
                audio, rate = soundfile.read(folder / name, dtype="float32")
                yield _unlabelled(name, soxr.resample(audio, rate, SAMPLE_RATE), text)
        return
    rows = [json.loads(line) for line in (folder / "orders.jsonl").read_text().splitlines()]
    rows = [row for row in rows if not hesitant or any(resumed - stopped >= 0.15 for stopped, resumed in row["pauses"])]
    for number, row in enumerate(rows):
        audio, rate = soundfile.read(folder / row["file"], dtype="float32")
        tone, end = _room_tone(audio[-rate // 2 :], rate), row["end"]
        if hesitant:
            stopped, resumed = max(row["pauses"], key=lambda pause: pause[1] - pause[0])
            cut = int((stopped + 0.08) * rate)
            added = max(0, int((HESITATIONS_S[number % len(HESITATIONS_S)] - (resumed - stopped)) * rate))
            audio, end = np.concatenate([audio[:cut], tone[:added], audio[cut:]]), end + added / rate
        yield Request(row["file"], np.concatenate([audio, tone]), rate, end, row["details"])


def _one_word() -> Iterator[Request]:
    sys.path.append(str(Path(__file__).parents[2]))
    from tests.speaking import silence, spoken

    for answer in ANSWERS:
        audio = np.concatenate([silence(0.5), spoken(answer), silence(0.3)])
        yield _unlabelled(
            answer, audio + np.random.default_rng(0).normal(0, 1e-3, len(audio)).astype(np.float32), answer
        )


def _unlabelled(name: str, audio: NDArray[np.float32], text: str) -> Request:
    """Its quietest tenth of a second is its room tone, and our own detector finds its end."""
    pieces = audio[: len(audio) // 1600 * 1600].reshape(-1, 1600)
    audio = np.concatenate([audio, _room_tone(pieces[pieces.std(axis=1).argmin()], SAMPLE_RATE)])
    detector = Detector(silero.speech_probability())
    for _ in detector.feed(Frame(audio, 0.0)):
        pass
    return Request(name, audio, SAMPLE_RATE, detector.spoke_until, text.split())


def _room_tone(samples: NDArray[np.float32], rate: int) -> NDArray[np.float32]:
    return np.resize(np.concatenate([samples[::-1], samples]), (PATIENCE_S + 2) * rate)
