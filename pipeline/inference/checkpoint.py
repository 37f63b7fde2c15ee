"""A model as it is published, on the Hugging Face hub or in a folder: its settings, tokenizer and weights."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 that most weights come in)
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache


class Checkpoint:
    """Files on the hub are downloaded as they are first needed. `advice` is the fix for a model that cannot run."""

    def __init__(self, source: str, folder: Path | None, advice: str) -> None:
        self._source = source
        self._folder = folder
        self._advice = advice

    def unusable(self, why: str) -> FirstwordError:
        return FirstwordError(f"cannot run {self._source}: {why}; {self._advice}")

    def file(self, name: str) -> Path:
        if self._folder is None:
            return cache.download(self._source, name)
        if not (self._folder / name).is_file():
            raise self.unusable(f"it has no {name}")
        return self._folder / name

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.file(name).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise self.unusable(f"its {name} is broken ({describe(error)})") from error

    def chat_template(self) -> str:
        template = self.read_json("tokenizer_config.json").get("chat_template")
        if isinstance(template, list):
            template = next((each["template"] for each in template if each["name"] == "default"), None)
        if template:
            return str(template)
        if path := self._optional("chat_template.jinja"):
            return path.read_text(encoding="utf-8-sig")
        raise self.unusable("it has no chat template")

    def __contains__(self, tensor: str) -> bool:
        return tensor in self._shards

    def __getitem__(self, tensor: str) -> NDArray[Any]:
        if tensor not in self:
            raise self.unusable(f"its weights lack {tensor}")
        # Opened for each tensor, so that the pages already read do not stay in memory.
        with self._open(self._shards[tensor]) as shard:
            weights: NDArray[Any] = shard.get_tensor(tensor)
        return weights

    @cached_property
    def _shards(self) -> dict[str, Path]:
        """The file that holds each tensor."""
        if whole := self._optional("model.safetensors"):
            paths = [whole]
        elif self._optional("model.safetensors.index.json"):
            names = set(self.read_json("model.safetensors.index.json")["weight_map"].values())
            paths = [self.file(name) for name in sorted(names)]
        else:
            raise self.unusable("it has no model.safetensors")
        shards = {}
        for path in paths:
            with self._open(path) as shard:
                shards.update(dict.fromkeys(shard.keys(), path))
        return shards

    def _open(self, path: Path) -> Any:
        try:
            return safe_open(path, framework="numpy")
        except (SafetensorError, OSError) as error:
            raise FirstwordError(f"cannot read {path} ({describe(error)}); delete it and fetch it again") from error

    def _optional(self, name: str) -> Path | None:
        if self._folder is not None and not (self._folder / name).is_file():
            return None
        try:
            return self.file(name)
        except cache.NotOnHub:
            return None
