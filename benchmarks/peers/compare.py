"""Times firstword beside Pipecat, LiveKit Agents, RealtimeTTS and no framework, and writes the table.

    uv run benchmarks/peers/compare.py
    uv run benchmarks/peers/compare.py --only firstword realtimetts:tuned pipecat:tuned --limit 5

The systems run one after another, on the same paced LLM server and the same Piper voice. The first run
installs each peer in its own environment; RealtimeTTS needs PortAudio's headers (portaudio19-dev on Debian).
Keep the machine quiet, and compare figures only within one run.

The table is printed, and saved as table.md beside each row's turns and log. A row that fails is marked
there, the others still run, and the exit status is 1. harness.py gives the method.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import environments
import paced_llm
import rows
import table

HERE = Path(__file__).resolve().parent
ROW_LIMIT_S = 300


def measure(row: rows.Row, llm_url: str, voice: Path, args: argparse.Namespace) -> table.Result:
    saved = args.results / f"{row.system}-{row.mode}.json"
    saved.unlink(missing_ok=True)
    log = saved.with_suffix(".log")
    options = ["--llm", llm_url, "--voice", voice, "--out", saved, "--limit", str(args.limit)]
    variables = os.environ | {"NLTK_DATA": str(environments.nltk_data(args.environments))}
    try:
        python = environments.interpreter(row.system, args.environments)
        with log.open("w") as output:
            command = [str(python), HERE / f"run_{row.system}.py", row.mode, *options]
            ended = subprocess.run(command, env=variables, stdout=output, stderr=output, timeout=ROW_LIMIT_S)
        last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
        failure = f"exit status {ended.returncode}, {last_words or 'no message'} (see {log.name})"
    except subprocess.TimeoutExpired:
        failure = f"it did not end within {ROW_LIMIT_S} s (see {log.name})"
    except (environments.SetupError, OSError) as error:
        failure = str(error)
    if not saved.exists():
        return table.Result(row, failure=failure)
    return table.Result(row, **json.loads(saved.read_text()))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add, folder = parser.add_argument, {"type": lambda text: Path(text).resolve(), "metavar": "FOLDER"}
    add("--only", nargs="+", choices=rows.NAMES, metavar="NAME", help=f"any of {', '.join(rows.NAMES)}")
    add("--limit", type=int, default=len(paced_llm.REPLIES), metavar="N", help="only the first N replies")
    add("--environments", default=HERE, help="holds .venv-*, voices and nltk_data (default: this folder)", **folder)
    add("--results", default=HERE / "results", help="gets the table and the turns (default: results, here)", **folder)
    args = parser.parse_args()
    if args.limit < 1:
        parser.error("--limit should be 1 or more")
    return args


def main() -> int:
    args = parse_arguments()
    args.results.mkdir(parents=True, exist_ok=True)
    try:
        voice = environments.voice(args.environments)  # here, because the runners can only reach loopback
    except environments.SetupError as error:
        sys.exit(str(error))
    results: list[table.Result] = []
    with paced_llm.serving() as llm_url:
        for row in rows.chosen(args.only):
            began = time.monotonic()
            results.append(measure(row, llm_url, voice, args))
            outcome = "failed after" if results[-1].failure else "took"
            print(f"{row.name} {outcome} {time.monotonic() - began:.0f} s", file=sys.stderr)
            # After every row, so that Ctrl-C keeps those that are done.
            (args.results / "table.md").write_text(table.markdown(results, voice.stem), encoding="utf-8")
    print(table.markdown(results, voice.stem), end="")
    return int(any(result.failure for result in results))


if __name__ == "__main__":
    sys.exit(main())
