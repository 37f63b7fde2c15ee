"""Finds the converted form of a published model in the cache, and makes it on first use."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache

if TYPE_CHECKING:
    from firstword.pipeline.inference.checkpoint import Checkpoint


@dataclass(frozen=True)
class Conversion:
    """How one kind of model is converted. A `source` is a folder, or a repository on the hub."""

    kind: str
    recipe: int
    """Raise it when the converted files change."""
    suffixes: tuple[str, ...]
    """Editing such a file in a user's folder has the model converted again."""
    advice: str
    """The fix for a model that cannot run."""
    write_settings: "Callable[[Checkpoint, Path], None]"
    """Checks and writes the small files, so that a model that cannot run is refused before its weights are fetched."""
    write_graphs: "Callable[[Checkpoint, Path], None]"

    def converted(self, source: str) -> Path:
        return cache.built(self.cache_entry(source), partial(self._convert, source))

    def cache_entry(self, source: str) -> Path:
        if (folder := _folder(source)) is None:
            return cache.entry(self.kind, source, recipe=self.recipe)
        files = sorted(file for file in folder.iterdir() if file.suffix in self.suffixes and file.is_file())
        return cache.entry(self.kind, folder.name, recipe=self.recipe, sources=files)

    def _convert(self, source: str, target: Path) -> None:
        from firstword.pipeline.inference.checkpoint import Checkpoint

        checkpoint = Checkpoint(source, _folder(source), self.advice)
        try:
            self.write_settings(checkpoint, target)
            print(f"Converting {source} for ONNX Runtime. This happens once.", file=sys.stderr)
            self.write_graphs(checkpoint, target)
        except (FirstwordError, OSError):
            raise
        except Exception as error:  # a missing setting, a weight of the wrong shape, a template that does not parse
            raise checkpoint.unusable(f"its files are not as expected ({describe(error)})") from error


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
