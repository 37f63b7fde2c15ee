"""Finds the converted form of a Whisper model in the cache, and makes it on first use."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from firstword.agent.hearing.transcribers import whisper_encoder
from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache

RECIPE = 2
ENCODER_FILE, DECODER_FILE, PADDING_FILE = "encoder.onnx", "decoder.onnx", "padding.npy"
TOKENIZER_FILE, CONFIG_FILE = "tokenizer.json", "config.json"


def converted(source: str) -> Path:
    """The folder that holds the files above. `source` is a folder or a repository on the hub."""
    path = Path(source).expanduser()
    return cache.built(cache_entry(source), partial(_convert, source, path.resolve() if path.is_dir() else None))


def cache_entry(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        folder = path.resolve()
        files = sorted(file for file in folder.iterdir() if file.suffix in (".json", ".safetensors") and file.is_file())
        return cache.entry("whisper", folder.name, recipe=RECIPE, sources=files)
    if path.exists() or path.is_absolute() or source.startswith("."):
        raise FirstwordError(
            f"{source} is not a folder; name the one that holds Whisper's config.json and safetensors, "
            "or a repository on huggingface.co"
        )
    return cache.entry("whisper", source, recipe=RECIPE)


def _convert(source: str, folder: Path | None, target: Path) -> None:
    from tokenizers import Tokenizer

    from firstword.agent.hearing.transcribers.whisper_graphs import WhisperCheckpoint, write_graphs

    checkpoint = WhisperCheckpoint(source, folder)
    try:
        # The small files go first: a model that cannot run is refused before its weights are downloaded.
        config = checkpoint.read_json(CONFIG_FILE)
        if config.get("model_type") != "whisper":
            raise checkpoint.unusable(f"its architecture is {config.get('model_type')}")
        if not config.get("suppress_tokens"):
            config["suppress_tokens"] = checkpoint.read_json("generation_config.json").get("suppress_tokens") or []
        (target / CONFIG_FILE).write_text(json.dumps(config), encoding="utf-8")
        shutil.copyfile(checkpoint.file(TOKENIZER_FILE), target / TOKENIZER_FILE)
        Tokenizer.from_file(target / TOKENIZER_FILE)

        print(f"Converting {source} for ONNX Runtime. This happens once.", file=sys.stderr)
        write_graphs(checkpoint, config, target / ENCODER_FILE, target / DECODER_FILE)
        np.save(target / PADDING_FILE, whisper_encoder.padding_of(target / ENCODER_FILE, config))
    except (FirstwordError, OSError):
        raise
    except Exception as error:  # a missing setting, or a weight of the wrong shape
        raise checkpoint.unusable(f"its files are not as expected ({describe(error)})") from error
