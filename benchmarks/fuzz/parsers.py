"""Fuzzes our own parsers with atheris (`pip install atheris`). Any exception but a FirstwordError is a finding.

    python -m benchmarks.fuzz.parsers text|llm|audio|trace|config [libFuzzer flags, such as -max_total_time=75]

A finding is saved in the working folder; give its path in place of the flags to run it again.
"""

import io
import json
import random
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stdout, suppress
from itertools import pairwise

import atheris
import numpy as np
import soundfile

from benchmarks.fuzz.runner import FOLDER, TESTS, fuzz, pieces

with atheris.instrument_imports(include=["firstword"]):
    from firstword.agent.files import TextDecoder
    from firstword.agent.llm.chunks import BrokenReply, ChunkReader
    from firstword.agent.profile import options, terminal
    from firstword.agent.profile.profiler import Profiler
    from firstword.agent.settings import NAMES, Settings, load_settings
    from firstword.pipeline.errors import FirstwordError
    from firstword.pipeline.text import Reader, ReasoningFilter, sentences
    from firstword.pipeline.text.chunker import Chunker
    from firstword.pipeline.text.pace import Pace
    from firstword.tts.cloud.decoder import Decoder

ODD_LETTERS = "²½⅐Ⅳ①٣۵३〇൰ßİıſKﬁﷺﹰـ\u064b\u0301\u200d\u2028$€%°#:/.,-–'\" \n0"
ODD_TEXT = [*ODD_LETTERS, "9" * 30, "1st", "&#0;", "&nbsp;", "\\pi", *"*[](){}^_★✅❌•"]
LANGUAGES = ("en", "en", "en", "en-GB", "es", "es-MX", "fr", "de", "ru", "pl", "ar", "it", "ja", "xx")


def text(data: bytes) -> None:
    whole, choose = data.decode(errors="ignore"), random.Random(zlib.crc32(data)).choice
    streamed, at_once = ReasoningFilter(), ReasoningFilter()
    written = at_once.feed(whole) + at_once.close()
    assert "".join(map(streamed.feed, pieces(whole, data))) + streamed.close() == written
    language = "ar" if re.search("[\u0600-\u06ff]", whole) else choose(LANGUAGES)
    reader, cut, paused = (Reader(language, {"SQL": "sequel", "New York": "noo york"}) for _ in range(3))
    words = reader.feed(written) + reader.close()
    chunker = Chunker("early", choose(("open_sentences", "phrases", "sentences")), choose((10, 300)), Pace())
    settled, hurried, spoken = [], [], []
    for now, piece in enumerate([*pieces(written, data), None]):
        settled += (new := cut.feed(piece) if piece else cut.close())
        hurried += paused.feed(piece) + paused.pause(long=choose((False, True))) if piece else paused.close()
        chunker.add(new, cut.ahead)
        if not piece:
            chunker.end()
        while phrase := chunker.take(now, choose((0, 0.1, 2))):
            spoken += phrase.words
    assert settled == words
    assert chunker.done
    assert [*filter(str.isalnum, "".join(w.text for w in spoken))] == [
        *filter(str.isalnum, "".join(w.text for w in words))
    ]
    for sequence in (words, hurried, spoken):
        assert all(0 <= word.start < word.end <= len(written) and len(word.text.split()) == 1 for word in sequence)
        assert all((a.start, a.end) == (b.start, b.end) or a.end <= b.start for a, b in pairwise(sequence))
    assert "".join("".join(sentences(whole)).split()) == "".join(whole.split())


def text_seeds() -> Iterator[bytes]:
    for name in ("speakable.jsonl", "speakable-reported.jsonl", "boundaries.jsonl"):
        for line in (TESTS / "pipeline/text" / name).read_bytes().splitlines():
            yield json.loads(line)["text"].encode()
    for path in (TESTS / "pipeline/text").glob("*.txt"):
        yield from (line.partition(b" ==> ")[0] for line in path.read_bytes().splitlines())
    yield "<think>Hm.</think> Am 3. Mai, z.B. 1.200,50 €.".encode()
    yield "قال د. علي: السعر ٢٥٫٥٪ و$3 عند 10:30، بين 5-10؟ ومرحـــبا ½ بـ1,000".encode()


def llm(data: bytes) -> None:
    def read(parts: list[bytes]) -> object:
        reader = ChunkReader()
        try:
            said = "".join(token for part in parts for token in reader.feed(part))
            calls = reader.finish()
        except BrokenReply as error:  # the client makes a FirstwordError of it
            return str(error)
        assert all(isinstance(field, str) for call in calls for field in (call.id, call.name, call.arguments))
        return said.encode(), [(call.name.encode(), call.arguments.encode()) for call in calls]

    assert read([*pieces(data, data)]) == read([data])


def llm_seeds() -> Iterator[bytes]:
    call = {"index": 0, "id": "a", "function": {"name": "add", "arguments": '{"a": 1}'}}
    for deltas in ([{"content": "Hé"}, {"content": [{"text": "llo"}]}], [{"tool_calls": [call]}] * 2):
        chunks = [{"choices": [{"delta": delta, "finish_reason": "stop"}]} for delta in deltas]
        yield "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks).encode() + b"data: [DONE]\n\n"
    yield b'error: {"error": {"message": "full"}}\n'
    yield b'data: {"x_groq": {"error": "full"}}\n'


def audio(data: bytes) -> None:
    def read(parts: list[bytes]) -> np.ndarray:
        decoder = Decoder()
        return np.concatenate([*map(decoder.decode, parts), decoder.decode(b"", last=True)])

    whole = np.zeros(0)
    with suppress(FirstwordError):
        whole = read([data])
    samples = read([*pieces(data, data)])
    assert samples.dtype == np.float32 and (np.abs(samples) <= 1).all()
    assert not len(whole) or (len(whole) == len(samples) and np.allclose(whole, samples, atol=1e-4))


def audio_seeds() -> Iterator[bytes]:
    for form, rate in (("WAV", 24_000), ("WAVEX", 8_000), ("RF64", 44_100)):
        for subtype in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "DOUBLE"):
            soundfile.write(file := io.BytesIO(), np.full((8, 2), 0.3), rate, subtype, format=form)
            yield file.getvalue()
            yield re.sub(rb"(?s)data....", b"data\0\0\0\0", file.getvalue()) * 2
    yield from (b"\xff\xf3\x14\xc4" * 16, b'{"error": "no such voice"}')


def trace(data: bytes) -> None:
    (path := FOLDER / "trace.jsonl").write_bytes(data)
    outputs = {name: FOLDER / name for name in ("csv", "perfetto", "report") if zlib.crc32(data) % 8 == 0}
    with ExitStack() as files, redirect_stdout(io.StringIO()):
        profiler = Profiler(options.Options(saved=path, **outputs), Settings(budgets={"ttfaw": 300}), files)
        profiler.read(path)
        json.dumps(findings := profiler.finish(), allow_nan=False)
        if outputs:
            terminal.show(findings)


def trace_seeds() -> Iterator[bytes]:
    whole = (TESTS / "released/trace-1.jsonl").read_bytes()
    yield from (whole, *whole.splitlines(), whole.decode().encode("utf-16"))


def config(data: bytes) -> None:
    (path := FOLDER / "config.toml").write_bytes(data)
    decoder = TextDecoder("input")
    "".join(map(decoder.decode, [*pieces(data, data), b""])).encode()
    settings = load_settings(path)
    json.dumps(
        [getattr(settings, name) for name in NAMES], allow_nan=False, default=lambda to: str(to.expanduser().resolve())
    )


def config_seeds() -> Iterator[bytes]:
    whole = (TESTS / "released/config-1.toml").read_text()
    yield from (whole.encode(), *whole.encode().splitlines())
    yield from (whole[-80:].encode(encoding, "ignore") for encoding in ("utf-16", "utf-16-be", "utf-32", "cp1252"))


if __name__ == "__main__":
    fuzz(globals(), words={text: ODD_TEXT}, binary={audio}, longest={text: 80})
