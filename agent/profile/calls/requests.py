"""What the caller says: recordings, or text in a local voice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from firstword.agent.profile.exports import resampled
from firstword.agent.profile.recordings.audio_file import RATE, AudioFile
from firstword.agent.profile.recordings.levels import FRAME_S, powers, smoothed
from firstword.agent.profile.recordings.speech import SpeechFinder, Stretch
from firstword.agent.profile.sound import Sound
from firstword.agent.profile.variants import Variant
from firstword.agent.settings import Settings
from firstword.pipeline.contracts import Samples
from firstword.pipeline.errors import FirstwordError

LONGEST_S = 60
LEAD_S = 0.3
TONE_S = 0.5
HESITATIONS_S = (0.45, 0.6, 0.8, 1.2)
SHORTEST_PAUSE_S, SHORTEST_WORD_S = 0.1, 0.3


@dataclass(frozen=True)
class Request:
    text: str
    samples: Samples
    start: float
    """When its speech begins and ends, in seconds."""
    end: float
    room: Samples
    """Its own silence, which can be looped. A sudden dead line would help the server's detector."""

    def hesitant(self, number: int) -> "Request":
        """With its longest pause drawn out, or else with one put in at its quietest moment near the middle."""
        first, last = round(self.start / FRAME_S), round(self.end / FRAME_S)
        level = smoothed(powers(self.samples), 3)[first:last]
        quiet = np.flatnonzero(np.diff(level < level.max() / 1000, prepend=False, append=False)).reshape(-1, 2)
        edge = SHORTEST_WORD_S / FRAME_S  # the gap before a last consonant is no pause
        pauses = [(end - begin, (begin + end) // 2) for begin, end in quiet if edge < begin and end < len(level) - edge]
        length, middle = max(pauses, default=(0, 0))
        if length * FRAME_S < SHORTEST_PAUSE_S:
            third = len(level) // 3
            length, middle = 0, third + int(level[third : len(level) - third].argmin())
        cut = round((first + middle) * FRAME_S * RATE)
        pause = np.resize(self.room, max(0, round((HESITATIONS_S[number % 4] - length * FRAME_S) * RATE)))
        samples = np.concatenate([self.samples[:cut], pause, self.samples[cut:]])
        return replace(self, samples=samples, end=self.end + len(pause) / RATE)


def recorded_request(path: Path) -> Request:
    audio = AudioFile(path)
    if audio.seconds > LONGEST_S:
        raise FirstwordError(f"{path} is over {LONGEST_S} s long; give one request to a file, or use --recording")
    samples = np.concatenate(list(audio.blocks()), axis=1).mean(axis=0)
    return _request("", samples, str(path))


async def spoken_requests(texts: Sequence[str], settings: Settings) -> dict[str, Request]:
    sound, requests = Sound(), {}
    voice = {name: getattr(settings, name) for name in ("voice", "speed", "device", "precision")}
    caller = Variant("caller", voice | {"llm": False, "chunking": "whole", "stream_audio": False})
    async with caller.agent(sound.sink(settings)) as agent:
        for text in dict.fromkeys(texts):
            turn = await agent.say(text)
            if (clip := sound.take()) is None or turn.error:
                raise FirstwordError(f"the caller's voice could not say {text!r} ({turn.error}); try another --voice")
            samples = np.pad(resampled(clip, RATE).samples, (round(LEAD_S * RATE), round(2 * TONE_S * RATE)))
            requests[text] = _request(text, samples, f"what the caller's voice made of {text!r}")
    return requests


def _request(text: str, samples: Samples, name: str) -> Request:
    speech: list[Stretch] = SpeechFinder().find(samples)
    if not speech:
        raise FirstwordError(f"no speech was found in {name}; leave it out")
    start, end = speech[0].start, min(speech[-1].end, len(samples) / RATE)
    tone = samples[round((end + LEAD_S) * RATE) :][-round(TONE_S * RATE) :]
    room = np.concatenate([tone[::-1], tone]) if len(tone) > RATE // 10 else np.zeros(RATE, np.float32)
    begins = max(0.0, start - TONE_S)
    kept = samples[round(begins * RATE) : round((end + 2 * TONE_S) * RATE)]
    return Request(text, kept, start - begins, end - begins, room)
