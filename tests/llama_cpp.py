"""llama.cpp's own server, on loopback, with a model that is converted for it.

    with llama_server("HuggingFaceTB/SmolLM2-135M-Instruct") as url:
        llm = choose_llm(url)

The program is `LLAMA_SERVER`, or `llama-server` on the PATH. To install it:

    micromamba create -y -p .venv-llama -c conda-forge 'llama.cpp=*=cpu*'
"""

import contextlib
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import httpx2
import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 that the weights come in)
import numpy as np
from safetensors import safe_open

from firstword.pipeline.inference import cache
from tests.system import require, running, until

INSTALLED = Path(__file__).parents[1] / ".venv-llama/bin/llama-server"


def program():
    found = shutil.which(os.environ.get("LLAMA_SERVER", "llama-server")) or shutil.which(INSTALLED)
    require(found, "needs llama.cpp's llama-server, on the PATH or in LLAMA_SERVER")
    return found


def gguf_file(repo):
    """A SmolLM2 model from the hub as 8-bit GGUF (Q8_0). It is converted once, and kept in firstword's cache."""
    entry = cache.entry("tests", f"{repo}-gguf", recipe=1)
    return cache.built(entry, lambda folder: _convert(repo, folder / "model.gguf")) / "model.gguf"


@contextlib.contextmanager
def llama_server(repo, *arguments, context=2048, threads=2):
    """Gives the base URL, once the model has loaded. `arguments` are added to the command."""
    command = [program(), "--model", gguf_file(repo), "--jinja", "--offline", "--host", "127.0.0.1", "--port", 0]
    command += ["--ctx-size", context, "--threads", threads, *arguments]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with log.open("w") as file, running([*map(str, command)], stdout=file, stderr=file) as server:

            def root():
                said = log.read_text(errors="replace")
                assert server.poll() is None, f"llama-server ended: {said[-2000:]}"
                return (found := re.search(r"listening on (http://127\.0\.0\.1:[1-9]\d*)\s", said)) and found[1]

            until(lambda: root() and httpx2.get(f"{root()}/health", trust_env=False).is_success, 120)
            yield f"{root()}/v1"


def _convert(repo, path):
    import gguf

    config, settings, tokenizer = (
        json.loads(cache.download(repo, f"{name}.json").read_bytes())
        for name in ("config", "tokenizer_config", "tokenizer")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama", use_temp_file=True)
    writer.add_name(repo)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(cache.download(repo, "model.safetensors"), "numpy") as checkpoint:
        for name in checkpoint.keys():  # noqa: SIM118  (it is no dict)
            weights, theirs = checkpoint.get_tensor(name).astype(np.float32), names.get_name(name, (".weight",))
            if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring rows, not a head's two halves
                weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
            if weights.ndim == 1:
                writer.add_tensor(theirs, weights)
            else:
                q8 = gguf.GGMLQuantizationType.Q8_0
                writer.add_tensor(theirs, gguf.quantize(weights, q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
