"""The files of a converted embedded model, and how they are made."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firstword.pipeline.inference.conversion import Conversion

if TYPE_CHECKING:
    from firstword.pipeline.inference.checkpoint import Checkpoint

MODEL_FILE, TOKENIZER_FILE, SETTINGS_FILE = "model.onnx", "tokenizer.json", "settings.json"


def _write_settings(checkpoint: "Checkpoint", target: Path) -> None:
    from firstword.agent.llm.llama import Architecture
    from firstword.agent.llm.prompts import Prompts

    Architecture.of(checkpoint)
    named = checkpoint.read_json("tokenizer_config.json")
    marks = {name: named.get(name) or "" for name in ("bos_token", "eos_token")}
    chat: dict[str, Any] = {
        "template": checkpoint.chat_template(),
        "marks": {name: mark["content"] if isinstance(mark, dict) else mark for name, mark in marks.items()},
    }
    shutil.copyfile(checkpoint.file(TOKENIZER_FILE), target / TOKENIZER_FILE)
    Prompts(target / TOKENIZER_FILE, **chat)
    (target / SETTINGS_FILE).write_text(json.dumps(chat), encoding="utf-8")


def _write_graph(checkpoint: "Checkpoint", target: Path) -> None:
    from firstword.agent.llm.llama import write_model

    write_model(checkpoint, target / MODEL_FILE)


_CONVERSION = Conversion(
    kind="llm",
    recipe=1,
    suffixes=(".json", ".jinja", ".safetensors"),
    advice="name a Llama, Qwen2 or Qwen3 chat model in safetensors, or serve this one with Ollama or llama.cpp",
    write_settings=_write_settings,
    write_graphs=_write_graph,
)
converted, cache_entry = _CONVERSION.converted, _CONVERSION.cache_entry
