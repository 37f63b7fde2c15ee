"""Finds a Piper voice, by name or path, and keeps its cut form in the model cache."""

import json
import re
from pathlib import Path
from typing import Any

from firstword.pipeline.errors import FirstwordError, describe
from firstword.pipeline.inference import cache
from firstword.pipeline.inference.placement import placed
from firstword.tts.local import text_of

HUB_REPO = "rhasspy/piper-voices"
NAME = re.compile(r"(?P<locale>(?P<language>[a-z]{2,3})_[A-Z]{2})-(?P<speaker>\w+)-(?P<quality>x_low|low|medium|high)")
PHONEME_TYPES = ("espeak", "text")
RECIPE = 4


def cache_entry(name: str) -> Path:
    if NAME.fullmatch(name):
        return cache.entry("piper", name, recipe=RECIPE)
    return cache.entry("piper", Path(name).stem, recipe=RECIPE, sources=_on_disk(name))


def prepared(name: str) -> Path:
    """The folder with the voice's graphs and its settings, downloaded and cut on first use."""
    return cache.built(cache_entry(name), lambda folder: _convert(name, folder))


def _convert(name: str, folder: Path) -> None:
    from firstword.pipeline.inference.sessions import simplify
    from firstword.tts.piper.cuts import cut
    from firstword.tts.piper.model import Model
    from firstword.tts.piper.whole import WholeModel

    graph, config = _from_hub(name) if NAME.fullmatch(name) else _on_disk(name)
    settings = _settings(config) | cut(graph, folder)
    try:
        for part in list(folder.glob("*.onnx")):
            simplify(part)
        with placed("cpu"):
            settings |= (WholeModel if "whole" in settings else Model)(folder, settings).measure()
    except FirstwordError:
        raise
    except Exception as error:  # the runtime's exceptions share no narrower base
        raise FirstwordError(f"{graph} does not run ({describe(error)[:160]}); check it and {config.name}") from error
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
        config = json.loads(text_of(path))
        if (kind := config.get("phoneme_type", "espeak").removeprefix("PhonemeType.").lower()) not in PHONEME_TYPES:
            raise FirstwordError(
                f"{path.name} needs {kind} phonemes, which espeak-ng cannot give; choose another voice"
            )
        inference = {"noise_scale": 0.667, "length_scale": 1, "noise_w": 0.8} | (config.get("inference") or {})
        return {
            "sample_rate": int(_number(config["audio"], "sample_rate", 8_000, 96_000)),
            "language": str(config["espeak"]["voice"]),
            "ids": {sound: int(ids[0]) for sound, ids in config["phoneme_id_map"].items()},
            "letters": kind == "text",
            "diphthongs": ["".join(vowels) for vowels in config.get("vowel_clusters") or ()],
            "speakers": int(config.get("num_speakers", 1)),
            "speaker_names": {name: int(number) for name, number in (config.get("speaker_id_map") or {}).items()},
            "default_speaker": int(config.get("default_speaker_id", 0)),
            "noise": _number(inference, "noise_scale", 0, 3),
            "length": _number(inference, "length_scale", 0.2, 5),
            "length_noise": _number(inference, "noise_w", 0, 3),
        }
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise FirstwordError(
            f"{path} is not a Piper voice's config ({describe(error)[:120]}); correct it, or download it again"
        ) from error


def _number(table: dict[str, Any], key: str, least: float, most: float) -> float:
    if not least <= (number := float(table[key])) <= most:
        raise ValueError(f"{key} is {number:g}, and should be from {least} to {most}")
    return number
