"""Finds Kokoro's model and a voice for it, and keeps a copy of the graph that also gives its durations."""

import re
import shutil
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache

HUB_REPO = "onnx-community/Kokoro-82M-v1.0-ONNX"
LANGUAGES = {"a": "en-us", "b": "en-gb", "e": "es", "f": "fr-fr", "h": "hi", "i": "it", "p": "pt-br"}
RECIPE = 1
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
    try:
        return cache.download(HUB_REPO, f"voices/{name}.bin")
    except cache.NotOnHub as error:
        raise FirstwordError(
            f"huggingface.co does not serve the Kokoro voice {name!r}; "
            f"check the name with `firstword voices --all`, or give its file as kokoro:FOLDER/{name}.bin"
        ) from error


def is_cached(name: str) -> bool:
    if not _entry().is_dir():
        return False
    from huggingface_hub import try_to_load_from_cache

    return not NAME.fullmatch(name) or isinstance(try_to_load_from_cache(HUB_REPO, f"voices/{name}.bin"), str)


def _entry() -> Path:
    return cache.entry("kokoro", HUB_REPO, recipe=RECIPE)


def prepared() -> Path:
    """The folder with model.onnx and tokenizer.json, downloaded on first use."""
    return cache.built(_entry(), _convert)


def _convert(folder: Path) -> None:
    import onnx

    shutil.copyfile(cache.download(HUB_REPO, "tokenizer.json"), folder / "tokenizer.json")
    published = cache.download(HUB_REPO, "onnx/model.onnx")
    try:
        model = onnx.load(published)
        # Durations are the one thing that it rounds, and it then holds each to one frame or more.
        [rounded] = [node.output[0] for node in model.graph.node if node.op_type == "Round"]
        [durations] = [node.output[0] for node in model.graph.node if rounded in node.input]
    except Exception as error:  # protobuf's errors share no narrower base
        raise FirstwordError(
            f"{published.resolve()} is not Kokoro's graph ({describe(error)}); delete it to have it downloaded again"
        ) from error
    del model.graph.output[1:]
    model.graph.output.append(onnx.helper.make_tensor_value_info(durations, onnx.TensorProto.FLOAT, [1, None]))
    onnx.save(model, folder / "model.onnx")
