"""Downloads models once, and keeps their converted forms whole."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from firstword.pipeline.errors import FirstwordError, describe


class NotOnHub(FirstwordError):
    """The hub answered that it has no such file to give."""


def cache_folder() -> Path:
    if chosen := os.environ.get("FIRSTWORD_CACHE"):
        return Path(chosen).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("firstword")


def download(repo: str, filename: str) -> Path:
    """A file from the Hugging Face hub. One that is on disk costs no request."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    found = None  # or a path, or a marker that the hub had no such file when it was last asked
    try:
        if isinstance(found := try_to_load_from_cache(repo, filename), str):
            return Path(found)
        # With no connection this fails at once, where the download would print retries for half a minute.
        with suppress(errors.HfHubHTTPError):
            get_hf_file_metadata(hf_hub_url(repo, filename))
        return Path(hf_hub_download(repo, filename))
    except Exception as error:  # the hub client lets those of its HTTP library through
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        refused = getattr(response, "status_code", 0) in (401, 403, 404)
        if refused or found is not None or isinstance(error, errors.HFValidationError):
            raise NotOnHub(
                f"huggingface.co does not serve {repo}/{filename}; check the name, or set HF_TOKEN if it is private"
            ) from error
        raise FirstwordError(
            f"cannot download {repo}/{filename} ({describe(error)[:120]}); "
            "check the connection to huggingface.co and the free disk space, or name a model on disk"
        ) from error


def entry(kind: str, name: str, *, recipe: int, sources: Iterable[Path] = ()) -> Path:
    """Where a converted model belongs.

    Raise `recipe` when the conversion changes. `sources` are the user's own files: editing one gives a new entry.
    """
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in sources]
    digest = hashlib.sha256(repr((name, recipe, stamps)).encode()).hexdigest()[:10]
    label = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[-60:].strip("-.")
    return cache_folder() / kind / f"{label}-{digest}"


def is_entry(folder: Path) -> bool:
    return folder.parent.parent == cache_folder() and bool(re.search(r"-[0-9a-f]{10}$", folder.name))


def built(folder: Path, build: Callable[[Path], None]) -> Path:
    """Return `folder`, first calling `build` to fill it if it is not there.

    It appears whole or not at all, even if the process is killed or another one builds it at the same time.
    """
    if folder.is_dir():
        return folder
    from filelock import FileLock

    partial = folder.with_name(f"{folder.name}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                try:
                    build(partial)
                    _flush_to_disk(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise FirstwordError(
            f"cannot build a model in {folder.parent} ({error.strerror or error}); "
            "free some space there, or set FIRSTWORD_CACHE to a writable folder"
        ) from error
    return folder


def damaged(folder: Path, error: Exception) -> FirstwordError:
    return FirstwordError(
        f"cannot load the model in {folder} ({describe(error)}); delete that folder to have it built again"
    )


def _flush_to_disk(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
