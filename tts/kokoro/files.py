"""Finds Kokoro's model and a voice for it, and keeps their converted forms in the model cache."""

import json
import re
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache

HUB_REPO = "onnx-community/Kokoro-82M-v1.0-ONNX"
LANGUAGES = {"a": "en-us", "b": "en-gb", "e": "es", "f": "fr-fr", "h": "hi", "i": "it", "p": "pt-br"}
RECIPE = 3
NAME = re.compile(r"[a-z][fm]_[a-z]+")
STYLE_SIZE = 256


def language_of(name: str) -> str:
    """A published voice's first letter is its language. Any other file is taken to be American."""
    stem = Path(name).stem
    if not re.match(r"[a-z][fm]_", stem):
        return LANGUAGES["a"]
    if stem[0] not in LANGUAGES:
        raise FirstwordError(
            f"the Kokoro voice {stem!r} is unknown, or needs Japanese or Chinese phonemes, which are not supported; "
            "`firstword voices --all` lists the others"
        )
    return LANGUAGES[stem[0]]


def styles(name: str) -> NDArray[np.float32]:
    """A voice: one row for each length of text, in phonemes."""
    path = _from_hub(name) if NAME.fullmatch(name) else Path(name).expanduser()
    if not path.is_file():
        raise FirstwordError(f"unknown Kokoro voice {name!r}; give a name such as af_heart, or the path of a .bin file")
    if 0 < (size := path.stat().st_size) <= 2**20 and not size % (4 * STYLE_SIZE):
        rows = np.fromfile(path, "<f4").reshape(-1, 1, STYLE_SIZE)
        if np.abs(rows).max() < 100:  # also false of NaN
            return rows
    raise FirstwordError(f"{path} is not a Kokoro voice; use one of the voices/*.bin files of {HUB_REPO}")


def _from_hub(name: str) -> Path:
    """A copy in the voices folder comes first, for those who cannot reach the hub's."""
    if (own := _own_copy(name)).is_file():
        return own
    try:
        return cache.download(HUB_REPO, f"voices/{name}.bin")
    except FirstwordError as error:
        from firstword.tts.catalogue import KOKORO

        kind, _, speaker = name.partition("_")
        if speaker not in KOKORO.get(kind, "").split() and isinstance(error, cache.NotOnHub):
            raise FirstwordError(f"unknown Kokoro voice {name!r}; `firstword voices --all` lists them") from error
        cause = "is refused" if isinstance(error, cache.NotOnHub) else "fails"
        raise FirstwordError(
            f"cannot download the Kokoro voice {name}, since the request for it {cause}; "
            f"get huggingface.co/{HUB_REPO}/resolve/main/voices/{name}.bin another way, and save it as {own}"
        ) from error


def _own_copy(name: str) -> Path:
    return cache.cache_folder() / "kokoro" / "voices" / f"{name}.bin"


def is_cached(name: str) -> bool:
    if not _entry().is_dir():
        return False
    if not NAME.fullmatch(name) or _own_copy(name).is_file():
        return True
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(HUB_REPO, f"voices/{name}.bin"), str)


def voice_entry(name: str, rows: NDArray[np.float32]) -> Path:
    """Where what is measured of one voice belongs."""
    return cache.entry("kokoro", f"{Path(name).stem}-{zlib.crc32(rows.tobytes()):08x}", recipe=RECIPE)


def _entry() -> Path:
    return cache.entry("kokoro", HUB_REPO, recipe=RECIPE)


def prepared() -> Path:
    """The folder with the graphs and settings.json, downloaded and converted on first use."""
    return cache.built(_entry(), _convert)


def _convert(folder: Path) -> None:
    from firstword.tts.kokoro.graphs import write_graphs

    tokenizer, published = (cache.download(HUB_REPO, name) for name in ("tokenizer.json", "onnx/model.onnx"))
    try:
        settings = write_graphs(published, folder) | {"ids": json.loads(tokenizer.read_bytes())["model"]["vocab"]}
    except OSError:
        raise
    except Exception as error:  # protobuf's errors share no narrower base
        raise FirstwordError(
            f"{published.resolve()} is not Kokoro's graph ({describe(error)}); delete it to have it downloaded again"
        ) from error
    (folder / "settings.json").write_text(json.dumps(settings))
