"""Every kind of checkpoint that the runner reads gives transformers' logits."""

import json

import pytest
import safetensors.torch
import torch

from hotops import PackedWeight
from hotops.llama import Model, _loading
from support.llama_models import (
    EXPERTS,
    LLAMA3,
    assert_refused,
    assert_within_rounding,
    edit_json,
    edit_tensors,
    load_reference,
    random_tokens,
    reference_logits,
    rms_error,
    stepwise_logits,
    write_model,
)

TOKENS = random_tokens(135)
LAST = 10  # so decoding crosses the page boundary at 128
WEIGHT_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def expected_logits(folder, dtype=torch.float32):
    return reference_logits(load_reference(folder, dtype), TOKENS, LAST)


def assert_matches_transformers(folder, device, expected=None):
    model = Model(folder, device=device, dtype="float32", chunk_tokens=50)
    logits = stepwise_logits(model, TOKENS, LAST)
    assert_within_rounding(logits, expected_logits(folder) if expected is None else expected)


def mix_dtypes(tensors):
    for index, name in enumerate(sorted(tensors)):
        tensors[name] = tensors[name].to(WEIGHT_DTYPES[index % 3])


@pytest.mark.smoke
def test_small_model(tiny, target):
    assert_matches_transformers(tiny, target.device)


@pytest.mark.parametrize("dtype", WEIGHT_DTYPES, ids=str)
@pytest.mark.parametrize("tied", [False, True])
def test_weight_dtypes_tied_and_untied(tmp_path, device, dtype, tied):
    write_model(tmp_path, dtype=dtype, tie_word_embeddings=tied)
    assert_matches_transformers(tmp_path, device)


def test_mixed_weight_dtypes(tmp_path, device):
    edit_tensors(write_model(tmp_path, attention_bias=True, mlp_bias=True), mix_dtypes)
    assert_matches_transformers(tmp_path, device)


def test_shards(tmp_path, device):
    write_model(tmp_path, shard_size="10KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 5
    assert_matches_transformers(tmp_path, device)


def test_the_index_says_which_shard_counts(tmp_path):
    expected = expected_logits(write_model(tmp_path, shard_size="40KB"))
    index = tmp_path / "model.safetensors.index.json"
    places = json.loads(index.read_text())["weight_map"]
    name, unlisted = "model.layers.0.mlp.down_proj.weight", "model.norm.weight"
    others = sorted(set(places.values()) - {places[name]})
    assert others[0] < places[name] < others[-1]
    for shard in others:
        stale = safetensors.torch.load((tmp_path / shard).read_bytes())
        safetensors.torch.save_file(stale | {name: torch.zeros(42, 76)}, tmp_path / shard)
    edit_json(index, weight_map={n: shard for n, shard in places.items() if n != unlisted})
    assert_matches_transformers(tmp_path, "cpu", expected)
    edit_json(index, weight_map={n: shard for n, shard in places.items() if n != name})
    assert_refused(tmp_path, index.name, "which shard", name)
    edit_json(index, weight_map=places | {"model.norm.weight": others[0]})
    assert_refused(tmp_path, index.name, "model.norm.weight", others[0], "does not have it")


@pytest.mark.parametrize("differ", [False, True])
def test_tied_matrices_are_loaded_once_unless_they_differ(tmp_path, monkeypatch, differ):
    def store_head(tensors):
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
        tensors["lm_head.weight"][-1] += differ

    monkeypatch.setattr(_loading, "_BAND", 500)
    edit_tensors(write_model(tmp_path, tie_word_embeddings=True), store_head)
    assert_matches_transformers(tmp_path, "cpu")
    network = Model(tmp_path)._engine._network
    assert isinstance(head := network._head.value[0].weight, PackedWeight)
    assert (network._table.value[0].weight is head) != differ


@pytest.mark.parametrize("keep_embedding", [False, True])
def test_tied_matrix_stored_as_the_head(tmp_path, device, keep_embedding):
    def store_head(tensors):
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
        if not keep_embedding:
            del tensors["model.embed_tokens.weight"]

    expected = expected_logits(write_model(tmp_path, tie_word_embeddings=True))
    edit_tensors(tmp_path, store_head)
    assert_matches_transformers(tmp_path, device, expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"attention_bias": True},
        {"mlp_bias": True, "dtype": torch.bfloat16},
        {"num_key_value_heads": 6},
        {"num_key_value_heads": 1},
        {"model_type": "mistral", "sliding_window": None},
        {"model_type": "mistral", "sliding_window": 40},
        {"model_type": "mistral", "sliding_window": 1},
        {"model_type": "qwen2"},
        {"model_type": "qwen2", "sliding_window": 9, "max_window_layers": 0},
        {"model_type": "qwen3"},
        {"model_type": "qwen3", "attention_bias": True, "tie_word_embeddings": True},
        {"num_hidden_layers": 1},
    ],
    ids=str,
)
def test_architectures(tmp_path, device, settings):
    assert_matches_transformers(write_model(tmp_path, **settings), device)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ({"model_type": "qwen2"}, {"attention_bias": True, "mlp_bias": True}),
        (EXPERTS | {"sliding_window": 9}, {"layer_types": ["full_attention"] * 2}),
        (EXPERTS, {"num_local_experts": 8, "num_experts": 5}),
        (
            {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0} | LLAMA3},
            {"original_max_position_embeddings": 16},
        ),
        (
            {"model_type": "mistral", "sliding_window": 9},
            {"layer_types": ["full_attention", "sliding_attention"]},
        ),
        ({}, {"is_causal": True, "rope_theta": 7.0, "auto_map": {"AutoConfig": "own.Config"}}),
    ],
    ids=["biases", "layer types", "alias", "original context", "ministral", "own code"],
)
def test_settings_that_transformers_ignores_or_renames(tmp_path, model, settings):
    edit_json(write_model(tmp_path, **model) / "config.json", **settings)
    (tmp_path / "own.py").write_text("raise SystemExit('a model must not run its own code')")
    assert_matches_transformers(tmp_path, "cpu")


@pytest.mark.parametrize("layer_types", [None, ["sliding_attention", "full_attention"]], ids=str)
def test_window_in_some_layers(tmp_path, device, layer_types):
    window = {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}
    expected = expected_logits(write_model(tmp_path, "qwen3", layer_types=layer_types, **window))
    edit_json(tmp_path / "config.json", layer_types=layer_types)
    assert_matches_transformers(tmp_path, device, expected)


@pytest.mark.parametrize("chosen", [1, 2, 5])
@pytest.mark.parametrize("fused", [False, True])
def test_experts(tmp_path, device, fused, chosen):
    settings = EXPERTS | {"num_experts_per_tok": chosen, "sliding_window": 100}
    reference = load_reference(write_model(tmp_path, **settings))
    reference.save_pretrained(folder := tmp_path / "again", save_original_format=not fused)
    assert (b"experts.gate_up_proj" in (folder / "model.safetensors").read_bytes()) == fused
    assert_matches_transformers(folder, device)


@pytest.mark.parametrize("idle", [0, 2, 4])
def test_expert_that_gets_no_token(tmp_path, device, idle):
    def shun(tensors):
        """With logits of r, -r, s and -s for the others, 0 is never among the best two."""
        for name, tensor in tensors.items():
            if name.endswith("moe.gate.weight"):
                r, s = tensor[:2].clone()
                rows = [r, -r, s, -s]
                tensor.copy_(torch.stack([*rows[:idle], 0 * r, *rows[idle:]]))
            elif f"experts.{idle}." in name:
                tensor.fill_(torch.nan)

    edit_tensors(write_model(tmp_path, **EXPERTS), shun)
    assert_matches_transformers(tmp_path, device)


def test_first_generation_config(tmp_path, device):
    """It names no head size, KV heads or rotary base, and its checkpoint has inv_freq buffers."""
    write_model(tmp_path, hidden_size=48, head_dim=8, num_key_value_heads=6)
    expected = expected_logits(tmp_path)
    newer = ("head_dim", "num_key_value_heads", "rope_parameters", "attention_bias", "mlp_bias")
    edit_json(tmp_path / "config.json", drop=newer)
    buffer = {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(4)}
    edit_tensors(tmp_path, lambda tensors: tensors.update(buffer))
    (tmp_path / "generation_config.json").unlink()
    assert_matches_transformers(tmp_path, device, expected)


@pytest.mark.parametrize("spelling", ["rope_parameters", "rope_type", "type"])
@pytest.mark.parametrize(
    ("kind", "scaling"), [("default", {}), ("linear", {"factor": 4.0}), ("llama3", LLAMA3)]
)
def test_rotary_settings(tmp_path, device, kind, scaling, spelling):
    # With this base, llama3 keeps one frequency, blends two and slows the other three.
    write_model(tmp_path, rope_parameters={"rope_type": kind, "rope_theta": 500.0} | scaling)
    expected = expected_logits(tmp_path)
    if spelling != "rope_parameters":
        old = {"rope_theta": 500, "rope_scaling": {spelling: kind} | scaling if scaling else None}
        edit_json(tmp_path / "config.json", drop=["rope_parameters"], **old)
    assert_matches_transformers(tmp_path, device, expected)


def test_config_with_a_byte_order_mark(tiny, editable, device):
    for path in editable.glob("*config.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert_matches_transformers(editable, device, expected_logits(tiny))


def test_the_largest_head(tmp_path, device):
    sizes = {"head_dim": 576, "num_attention_heads": 2, "num_key_value_heads": 1}
    folder, tokens = write_model(tmp_path, "qwen3", num_hidden_layers=1, **sizes), TOKENS[:5]
    found = stepwise_logits(Model(folder, device=device, cache_tokens=64), tokens, 2)
    assert_within_rounding(found, reference_logits(load_reference(folder), tokens, 2))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("model_type", ["llama", "qwen3"])
def test_16_bit_activations_are_as_close_as_transformers(tmp_path, device, model_type, dtype):
    edit_tensors(write_model(tmp_path, model_type, attention_bias=True), mix_dtypes)
    last = len(TOKENS)  # enough logits for the errors to average out
    exact = reference_logits(load_reference(tmp_path), TOKENS, last)
    theirs = reference_logits(load_reference(tmp_path, getattr(torch, dtype)), TOKENS, last)
    ours = stepwise_logits(Model(tmp_path, device=device, dtype=dtype), TOKENS, last)
    assert 0 < rms_error(ours, exact) <= rms_error(theirs, exact)
