import json

import numpy as np
import pytest

from firstword.agent.llm import choose_llm
from firstword.agent.llm.convert import MODEL_FILE, converted
from firstword.pipeline.errors import FirstwordError
from firstword.pipeline.inference.decoder import Decoder
from firstword.pipeline.inference.sessions import open_session
from tests.agent.llm.helpers import answer
from tests.agent.llm.tiny_models import reference_logits, write_checkpoint

pytestmark = [pytest.mark.anyio, pytest.mark.peers]

# Over 64 positions, the eight rotary waves of the tiny model make 10.2, 4.7, 2.15, 0.99... turns.
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 64,
}
QWEN3 = {"model_type": "qwen3", "num_attention_heads": 8, "head_dim": 16}  # together wider than the hidden size


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRSTWORD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "model"


def cached(folder):
    return [path for path in folder.parent.glob("cache/llm/*") if path.is_dir()]


def rewrite(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@pytest.mark.parametrize(
    ("options", "slowing"),
    [({}, 1), ({"qwen": True}, 1), (QWEN3, 1), ({"rope_scaling": LLAMA3}, np.array([1, 1, 2.166, 8, 8, 8, 8, 8]))],
    ids=["llama", "sharded qwen2", "qwen3", "llama 3"],
)
def test_logits_match_a_plain_computation_however_the_cache_was_filled(folder, options, slowing):
    weights = write_checkpoint(folder, **options)
    decoder = Decoder(open_session(converted(str(folder)) / MODEL_FILE))
    long = list(range(100, 160))
    for tokens in [long, [*long, 7], long, [*long[:30], 9, 8, 7], [5], [5, 6], list(range(256))]:
        while (logits := decoder.step(tokens)) is None:
            pass
        expected = reference_logits(weights, tokens, slowing)
        assert (logits - expected).std() < 0.08 * expected.std()


def test_a_folder_is_converted_once_and_again_when_it_changes(folder, capsys):
    write_checkpoint(folder)
    assert converted(str(folder)) == converted(f"{folder}/../model")
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    rewrite(folder / "config.json", rope_theta=1000)
    converted(str(folder))
    assert len(cached(folder)) == 2


async def test_the_chat_template_may_be_a_file_of_its_own(folder):
    write_checkpoint(folder)
    rewrite(folder / "tokenizer_config.json", chat_template=None)
    (folder / "chat_template.jinja").write_text("{{ raise_exception('from the file') }}")
    async with choose_llm("local", model=str(folder)) as llm:
        await llm.prepare([])
        with pytest.raises(FirstwordError, match="from the file"):
            await answer(llm)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", b"{oops", "config.json is broken"),
        ("config.json", {"model_type": "gpt2"}, "architecture, gpt2, is not supported"),
        ("config.json", {"rope_scaling": {"type": "yarn"}}, "yarn, is not supported"),
        ("config.json", {"quantization_config": {"quant_method": "awq"}}, "awq, is not supported"),
        ("config.json", {"num_hidden_layers": 3}, "weights lack model.layers.2"),
        ("config.json", {"num_attention_heads": None}, "not as expected"),
        ("config.json", {"num_key_value_heads": 4}, "do not match"),
        ("config.json", {"tie_word_embeddings": False}, "weights lack lm_head"),
        ("tokenizer.json", b"{}", "not as expected"),
        ("tokenizer_config.json", {"chat_template": None}, "no chat template"),
        ("tokenizer_config.json", {"chat_template": "{% if %}"}, "not as expected"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", b"version https://git-lfs", "cannot read .*model.safetensors"),
    ],
)
def test_a_broken_folder_is_explained_and_leaves_nothing_cached(folder, name, damage, message):
    write_checkpoint(folder)
    if damage is None:
        (folder / name).unlink()
    elif isinstance(damage, bytes):
        (folder / name).write_bytes(damage)
    else:
        rewrite(folder / name, **damage)
    with pytest.raises(FirstwordError, match=message) as caught:
        converted(str(folder))
    assert "\n" not in str(caught.value)
    assert not cached(folder)


def test_a_missing_folder_is_not_taken_for_a_repository(folder):
    with pytest.raises(FirstwordError, match="is not a folder"):
        converted(str(folder))


@pytest.mark.parametrize("name", ["weights.bin", "settings.json"])
async def test_a_damaged_cache_says_what_to_delete(folder, name):
    write_checkpoint(folder)
    (converted(str(folder)) / name).write_bytes(b"short")
    with pytest.raises(FirstwordError, match="delete"):
        async with choose_llm(f"local:{folder}"):
            pass
