"""Finds the converted form of an embedded model in the cache, and makes it on first use."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache

RECIPE = 1
MODEL_FILE, TOKENIZER_FILE, SETTINGS_FILE = "model.onnx", "tokenizer.json", "settings.json"


def converted(source: str) -> Path:
    """The folder that holds the three files above. `source` is a folder or a repository on the hub."""
    return cache.built(cache_entry(source), partial(_convert, source, _folder(source)))


def cache_entry(source: str) -> Path:
    if (folder := _folder(source)) is None:
        return cache.entry("llm", source, recipe=RECIPE)
    files = [file for file in folder.iterdir() if file.suffix in (".json", ".jinja", ".safetensors")]
    return cache.entry("llm", folder.name, recipe=RECIPE, sources=sorted(filter(Path.is_file, files)))


def _folder(source: str) -> Path | None:
    path = Path(source).expanduser()
    if path.is_dir():
        return path.resolve()
    if path.exists() or path.is_absolute() or source.startswith("."):
        raise FirstwordError(
            f"{source} is not a folder; name the one that holds the model's config.json and safetensors, "
            "or a repository on huggingface.co"
        )
    return None


def _convert(source: str, folder: Path | None, target: Path) -> None:
    from firstword.agent.llm.checkpoint import Checkpoint
    from firstword.agent.llm.llama import Architecture, write_model
    from firstword.agent.llm.prompts import Prompts

    checkpoint = Checkpoint(source, folder)
    try:
        # The small files go first: a model that cannot run is refused before its weights are downloaded.
        shape = Architecture.of(checkpoint)
        named = checkpoint.read_json("tokenizer_config.json")
        marks = {name: named.get(name) or "" for name in ("bos_token", "eos_token")}
        chat: dict[str, Any] = {
            "template": checkpoint.chat_template(),
            "marks": {name: mark["content"] if isinstance(mark, dict) else mark for name, mark in marks.items()},
        }
        shutil.copyfile(checkpoint.file(TOKENIZER_FILE), target / TOKENIZER_FILE)
        Prompts(target / TOKENIZER_FILE, **chat)

        print(f"Converting {source} for ONNX Runtime. This happens once.", file=sys.stderr)
        write_model(checkpoint, shape, target / MODEL_FILE)
    except (FirstwordError, OSError):
        raise
    except Exception as error:  # a missing setting, a weight of the wrong shape, a template that does not parse
        raise checkpoint.unusable(f"its files are not as expected ({describe(error)})") from error
    (target / SETTINGS_FILE).write_text(json.dumps(chat), encoding="utf-8")
