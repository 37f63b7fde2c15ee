"""A long spoken conversation, all local, on a real PortAudio device that is recorded. It needs PulseAudio.

    python benchmarks/endurance.py [--minutes 30] [-- FLAGS FOR `firstword talk`]

For each sixth of the time it gives the memory, the stalls, and how far the reported TTFAW lies from the recording's.
That distance holds the virtual microphone's own delay; a clock that drifts would make it grow.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
from talk import UTTERANCES

sys.path.append(str(Path(__file__).parents[1]))
from tests.room import talking
from tests.speaking import RATE, spoken

PARTS = 6


def megabytes(pid):
    [line] = [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmRSS")]
    return int(line.split()[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("flags", nargs="*")
    given = parser.parse_args()
    utterances = itertools.cycle([spoken(text) for text in UTTERANCES])
    with talking(*given.flags) as room:
        for part in range(1, PARTS + 1):
            first, distances = len(room.turns), []
            while room.now < given.minutes * 60 * part / PARTS:
                samples, number = next(utterances), len(room.turns)
                ended = room.say(samples) + np.flatnonzero(np.abs(samples) > 0.02 * np.abs(samples).max())[-1] / RATE
                while len(room.turns) == number:
                    room.wait(0.5)
                room.wait(0.8)
                turn, sounding = room.turns[-1], room.sounding(ended, room.now)
                if turn["ttfaw_ms"] and len(sounding) and len(room.turns) == number + 1:
                    distances.append((sounding[0] - ended) * 1000 - turn["ttfaw_ms"])
            turns = room.turns[first:]
            stalls = [turn["stall_ms"] for turn in turns if turn["stall_ms"]]
            print(
                f"{room.now / 60:4.1f} min: {len(turns)} turns, {sum(bool(turn['error']) for turn in turns)} failed, "
                f"{len(stalls)} stalled (worst {max(stalls, default=0):.0f} ms), {megabytes(room.process.pid):.0f} MB, "
                f"TTFAW p50 {np.median([turn['ttfaw_ms'] for turn in turns if turn['ttfaw_ms']]):.0f} ms, "
                f"recording less reported {np.median(distances):.1f} ms",
                flush=True,
            )


if __name__ == "__main__":
    main()
