"""The files of a converted Whisper model, and how they are made."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from firstword.agent.hearing.transcribers import whisper_encoder
from firstword.pipeline.inference.conversion import Conversion

if TYPE_CHECKING:
    from firstword.pipeline.inference.checkpoint import Checkpoint

ENCODER_FILE, DECODER_FILE, PADDING_FILE = "encoder.onnx", "decoder.onnx", "padding.npy"
TOKENIZER_FILE, CONFIG_FILE = "tokenizer.json", "config.json"


def _write_settings(checkpoint: "Checkpoint", target: Path) -> None:
    from tokenizers import Tokenizer

    config = checkpoint.read_json(CONFIG_FILE)
    if config.get("model_type") != "whisper":
        raise checkpoint.unusable(f"its architecture is {config.get('model_type')}")
    if not config.get("suppress_tokens"):
        config["suppress_tokens"] = checkpoint.read_json("generation_config.json").get("suppress_tokens") or []
    (target / CONFIG_FILE).write_text(json.dumps(config), encoding="utf-8")
    shutil.copyfile(checkpoint.file(TOKENIZER_FILE), target / TOKENIZER_FILE)
    Tokenizer.from_file(target / TOKENIZER_FILE)


def _write_graphs(checkpoint: "Checkpoint", target: Path) -> None:
    from firstword.agent.hearing.transcribers.whisper_graphs import write_graphs

    config = checkpoint.read_json(CONFIG_FILE)
    write_graphs(checkpoint, config, target / ENCODER_FILE, target / DECODER_FILE)
    np.save(target / PADDING_FILE, whisper_encoder.padding_of(target / ENCODER_FILE, config))


_CONVERSION = Conversion(
    kind="whisper",
    recipe=3,
    suffixes=(".json", ".safetensors"),
    advice="name a Whisper model in safetensors, such as openai/whisper-base",
    write_settings=_write_settings,
    write_graphs=_write_graphs,
)
converted, cache_entry = _CONVERSION.converted, _CONVERSION.cache_entry
