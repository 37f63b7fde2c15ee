"""What the parsers' fuzzers share: the mutator, and the run of one target from its seeds."""

import logging
import random
import re
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

import atheris

Target = Callable[[bytes], None]

TESTS = Path(__file__).parents[2] / "tests"
SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
# Random bytes rarely make valid JSON or TOML, or a rare letter, so half of all mutations put in one of these.
SCALAR = rb'"(?:[^"\\\n]|\\.)*"|[-\d.]+|true|false|null'
VALUES = [re.compile(each) for each in (SCALAR, SCALAR, rb"\[[^][]*\]", rb"\{[^{}]*\}")]  # apart, since they nest
ODD_LITERALS = r"""
    0 -1 1e308 -1e308 1e-320 1e18 1e999 nan inf NaN Infinity null true [] {} [[]] [1] {"a":1} {a=1} 1979-05-27
    "" "\ud800" "\u0000" "\n" "~nobody/x" "0001-01-01T00:00:00+23:00" "9999-12-31T23:59:59-23:00"
"""
ODD_VALUES = [*ODD_LITERALS.split(), "9" * 400, "9" * 5000, "0x" + "f" * 5000, "[" * 3000, "[" * 600 + "]" * 600]


def pieces(whole: str | bytes, data: bytes) -> Iterator:
    """`whole`, cut in a way that depends only on `data`."""
    sizes, start = random.Random(zlib.crc32(data)), 0
    while start < len(whole):
        yield whole[start : (start := start + sizes.choice((1, 1, 2, 3, 5, 8, 40)))]


def fuzz(
    names: Mapping[str, Callable],
    *,
    words: Mapping[Target, Sequence[str]],
    binary: Collection[Target],
    longest: Mapping[Target, int],
) -> None:
    """Runs the target that the command names, which `names` holds beside its `NAME_seeds`.

    A target has its `words` put into its input or, unless it is `binary`, odd values in place of the input's own.
    """
    from firstword.pipeline.errors import FirstwordError  # only now, so that the caller can instrument the package

    target, seeds = names[sys.argv[1]], names[f"{sys.argv[1]}_seeds"]
    (corpus := FOLDER / "corpus").mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed)

    def run(data: bytes) -> None:
        try:
            target(data)
        except FirstwordError as error:
            assert "\n" not in str(error)

    def mutate(data: bytes, size: int, seed: int) -> bytes:
        choose = random.Random(seed).choice
        if seed % 2 and target in words:
            at = choose(range(len(data) + 1))
            return (data[:at] + choose(words[target]).encode() + data[at:])[:size]
        if seed % 2 and target not in binary and (values := list(choose(VALUES).finditer(data))):
            start, end = choose(values).span()
            return (data[:start] + choose(ODD_VALUES).encode() + data[end:])[:size]
        return atheris.Mutate(data, size)

    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)
    flags = [f"-max_len={longest.get(target, 8000)}", "-timeout=20", "-print_final_stats=1", *sys.argv[2:]]
    inputs = [] if any(not flag.startswith("-") for flag in flags) else [str(corpus)]
    atheris.Setup([sys.argv[0], *flags, *inputs], run, custom_mutator=mutate)
    atheris.Fuzz()
