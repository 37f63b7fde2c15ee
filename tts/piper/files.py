"""Finds a Piper voice, by name or path, and keeps its cut form in the model cache."""

import json
import re
from pathlib import Path
from typing import Any

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache

HUB_REPO = "rhasspy/piper-voices"
NAME = re.compile(r"(?P<locale>(?P<language>[a-z]{2,3})_[A-Z]{2})-(?P<speaker>\w+)-(?P<quality>x_low|low|medium|high)")
RECIPE = 2


def cache_entry(name: str) -> Path:
    if NAME.fullmatch(name):
        return cache.entry("piper", name, recipe=RECIPE)
    return cache.entry("piper", Path(name).stem, recipe=RECIPE, sources=_on_disk(name))


def prepared(name: str) -> Path:
    """The folder with the voice's three graphs and its settings, downloaded and cut on first use."""
    return cache.built(cache_entry(name), lambda folder: _convert(name, folder))


def _convert(name: str, folder: Path) -> None:
    from firstword.pipeline.inference.sessions import simplify
    from firstword.tts.piper.cuts import cut
    from firstword.tts.piper.model import PARTS, Model

    graph, config = _from_hub(name) if NAME.fullmatch(name) else _on_disk(name)
    settings = _settings(config)
    reach = cut(graph, folder)
    for part in PARTS:
        simplify(folder / f"{part}.onnx")
    settings |= {"flow_reach": reach.flow, "vocoder_reach": reach.vocoder}
    settings |= Model(folder, settings).measure()
    (folder / "voice.json").write_text(json.dumps(settings))


def _from_hub(name: str) -> tuple[Path, Path]:
    parts = NAME.fullmatch(name)
    assert parts
    stem = "/".join([*parts.group("language", "locale", "speaker", "quality"), name])
    try:
        config = cache.download(HUB_REPO, f"{stem}.onnx.json")
    except cache.NotOnHub as error:
        raise FirstwordError(f"unknown Piper voice {name!r}; see the names at huggingface.co/{HUB_REPO}") from error
    return cache.download(HUB_REPO, f"{stem}.onnx"), config


def _on_disk(name: str) -> tuple[Path, Path]:
    graph = Path(name).expanduser()
    config = graph.with_name(f"{graph.name}.json") if graph.name else graph
    if not graph.is_file():
        raise FirstwordError(
            f"unknown Piper voice {name!r}; give a name such as en_US-ljspeech-medium, or the path of an .onnx file"
        )
    if not config.is_file():
        raise FirstwordError(f"{config} is missing; a Piper voice needs it beside its .onnx file")
    return graph, config


def _settings(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
        if config.get("phoneme_type", "espeak") != "espeak":
            raise ValueError("only espeak phonemes are supported")
        inference = config.get("inference", {})
        return {
            "sample_rate": int(config["audio"]["sample_rate"]),
            "language": str(config["espeak"]["voice"]),
            "ids": {sound: int(ids[0]) for sound, ids in config["phoneme_id_map"].items()},
            "noise": float(inference.get("noise_scale", 0.667)),
            "length": float(inference.get("length_scale", 1)),
            "length_noise": float(inference.get("noise_w", 0.8)),
        }
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise FirstwordError(f"{path} is not a Piper voice's config ({describe(error)}); download it again") from error
