"""Short and awkward texts, which a detector of encodings is apt to misread."""

import gzip
import random
from contextlib import suppress

import pytest

from firstword.agent import FirstwordError
from firstword.agent.files import BLOCK, TextDecoder, read_text

SHORT = ["a", "Hi!\n", "Café", "£5", "It’s 20°C…", "½ × ¾", "Ça va", "!!!???***", "\x1b[1mBold\x1b[0m", "Hi 😀 there"]
CUT_BY_A_BLOCK = ["x" * (BLOCK - 1) + "é.", "word " * BLOCK + "Café", *("a" * n + "😀😀" for n in (2046, 2047))]


@pytest.mark.parametrize("text", [*SHORT, *CUT_BY_A_BLOCK], ids=lambda text: ascii(text[-10:]))
def test_every_encoding_gives_the_same_text(tmp_path, text):
    saved = [text.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "utf-32")]
    saved += [f"\ufeff{text}".encode(encoding) for encoding in ("utf-16-le", "utf-16-be", "utf-32-be")]
    with suppress(UnicodeEncodeError):
        saved.append(text.encode("cp1252"))
    for data in saved:
        (tmp_path / "a").write_bytes(data)
        assert read_text(tmp_path / "a") == text


@pytest.mark.parametrize(
    "data",
    [b"%PDF-1.4\n1 0 obj\n<< >>\n", bytes(BLOCK), gzip.compress(b"Hello", mtime=0), random.Random(0).randbytes(BLOCK)],
    ids=["pdf", "zeros", "gzip", "noise"],
)
def test_other_files_are_refused(data):
    with pytest.raises(FirstwordError, match="not a text file"):
        TextDecoder("input").decode(data)


def test_a_pipes_first_word_is_not_held_back():
    decoder = TextDecoder("input")
    assert [decoder.decode(piece) for piece in (b"Hi", b" caf\xe9 ", "é".encode())] == ["Hi", " café ", "é"]
