"""Runs seeded conversations on the virtual clock, and prints each seed that breaks a rule.

python benchmarks/simulate.py 100000            # seeds 0 to 99,999, on every core
python benchmarks/simulate.py 1 --start 4711    # one seed, with its turns and the traceback
"""

import argparse
import gc
import os
import sys
import time
from multiprocessing import Pool
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from firstword.pipeline.errors import describe
from tests.simulation.conversation import simulate


def outcome(seed: int) -> tuple[int, int, str | None]:
    try:
        return seed, len(simulate(seed).turns), None
    except Exception as error:
        return seed, 0, describe(error)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    args = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("FIRSTWORD_")]:
        del os.environ[name]
    if args.count == 1:
        print(*simulate(args.start).turns, sep="\n")
        return 0
    began, turns, faults = time.monotonic(), 0, 0
    gc.freeze()
    gc.set_threshold(200_000)
    with Pool(args.processes) as pool:
        for seed, count, fault in pool.imap(outcome, range(args.start, args.start + args.count), chunksize=50):
            turns += count
            if (seed - args.start + 1) % 5000 == 0:
                print(f"up to seed {seed:,}", file=sys.stderr)
            if fault:
                faults += 1
                print(f"seed {seed}: {fault}", flush=True)
    print(f"{args.count:,} conversations, {turns:,} turns, {faults:,} fault(s), in {time.monotonic() - began:.0f} s")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
