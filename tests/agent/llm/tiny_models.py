"""Small random checkpoints, and the same model computed plainly in NumPy."""

import json
import shutil

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from firstword.pipeline.inference import cache
from tests.agent.llm.helpers import SMALL_MODEL

LAYERS, HIDDEN, INNER, HEADS, KV_HEADS, HEAD, VOCABULARY, THETA = 2, 64, 96, 4, 2, 16, 49152, 500.0


# Made up, in the manner of Qwen3's: tags around each call, results from the user, and thinking unless it is turned off.
TAGS = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "<think>", "</think>"]
TAGGED_TEMPLATE = """
{%- if tools %}<|im_start|>system
Tools: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for m in messages %}<|im_start|>{{ "user" if m.role == "tool" else m.role }}
{% if loop.last and m.role == "assistant" %}<think></think>{% endif %}
{{- "<tool_response>%s</tool_response>" % m.content if m.role == "tool" else m.content }}
{%- for call in m.tool_calls %}{{ "" if loop.first else "\\n" }}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{{ "<think></think>" if enable_thinking is false else "" }}{% endif %}"""


def add_tags(folder):
    """Give a checkpoint that template. The tags become tokens, which like Qwen's are not marked as special."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    for token, tag in zip(tokenizer["added_tokens"][-len(TAGS) :], TAGS, strict=True):
        tokenizer["model"]["vocab"][tag] = tokenizer["model"]["vocab"].pop(token["content"])
        token.update(content=tag, special=False)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": TAGGED_TEMPLATE, "eos_token": "<|im_end|>"})
    )


def write_checkpoint(folder, *, qwen=False, **config):
    """Llama in one bfloat16 file with tied embeddings, or Qwen2 in float32 shards with biases. Gives the weights."""
    folder.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(cache.download(SMALL_MODEL, name), folder / name)
    config = {
        "model_type": "qwen2" if qwen else "llama",
        "num_hidden_layers": LAYERS,
        "hidden_size": HIDDEN,
        "intermediate_size": INNER,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "max_position_embeddings": 256,
        "rope_theta": THETA,
        **config,
    }
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")

    shapes = {"model.embed_tokens.weight": (VOCABULARY, HIDDEN), "model.norm.weight": (HIDDEN,)}
    if qwen:
        shapes["lm_head.weight"] = (VOCABULARY, HIDDEN)
    for layer in (f"model.layers.{n}" for n in range(LAYERS)):
        for name in ("input_layernorm", "post_attention_layernorm"):
            shapes[f"{layer}.{name}.weight"] = (HIDDEN,)
        if config["model_type"] == "qwen3":
            shapes |= {f"{layer}.self_attn.{name}_norm.weight": (HEAD,) for name in "qk"}
        for name, shape in {"gate": (INNER, HIDDEN), "up": (INNER, HIDDEN), "down": (HIDDEN, INNER)}.items():
            shapes[f"{layer}.mlp.{name}_proj.weight"] = shape
        queries, keys = config["num_attention_heads"], config["num_key_value_heads"]
        for name, heads in {"q": queries, "k": keys, "v": keys, "o": queries}.items():
            shape = (heads * HEAD, HIDDEN)
            shapes[f"{layer}.self_attn.{name}_proj.weight"] = shape[::-1] if name == "o" else shape
            if qwen and name != "o":
                shapes[f"{layer}.self_attn.{name}_proj.bias"] = (heads * HEAD,)
    random = np.random.default_rng(0)
    weights = {
        name: random.normal("norm" in name, 0.15, shape).astype(np.float32 if qwen else ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }

    shards = {name: f"part-{n % 2}.safetensors" if qwen else "model.safetensors" for n, name in enumerate(weights)}
    for shard in set(shards.values()):
        save_file({name: weights[name] for name in weights if shards[name] == shard}, folder / shard)
    if qwen:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    return {name: array.astype(np.float64) for name, array in weights.items()}


def reference_logits(weights, tokens, slowing=1):
    """`slowing` divides each rotary frequency."""

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def heads(x):
        x = x.reshape(len(tokens), -1, HEAD).swapaxes(0, 1)
        return x.repeat(len(weights["model.layers.0.self_attn.q_proj.weight"]) // HEAD // len(x), axis=0)

    def rotated(x):
        frequencies = THETA ** -np.linspace(0, 1, HEAD // 2, endpoint=False) / slowing
        return (x[..., : HEAD // 2] + 1j * x[..., HEAD // 2 :]) * np.exp(1j * np.outer(range(len(tokens)), frequencies))

    x = weights["model.embed_tokens.weight"][tokens]
    for layer in (f"model.layers.{n}" for n in range(LAYERS)):
        q, k, v = (heads(linear(norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn.{p}_proj")) for p in "qkv")
        if f"{layer}.self_attn.q_norm.weight" in weights:
            q, k = norm(q, f"{layer}.self_attn.q_norm"), norm(k, f"{layer}.self_attn.k_norm")
        attention = np.tril(np.exp((rotated(q) @ rotated(k).conj().swapaxes(1, 2)).real / HEAD**0.5))
        attended = attention / attention.sum(-1, keepdims=True) @ v
        x = x + linear(attended.swapaxes(0, 1).reshape(len(tokens), -1), f"{layer}.self_attn.o_proj")
        gate, up = (
            linear(norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp.{p}_proj") for p in ("gate", "up")
        )
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return linear(norm(x[-1], "model.norm"), "lm_head" if "lm_head.weight" in weights else "model.embed_tokens")
