"""A checkpoint that cannot run is refused, with the name of what is wrong."""

import itertools

import pytest
import torch

import hotops
from hotops.llama import CheckpointError, Model, Tokenizer
from support.llama_models import (
    EXPERTS,
    LONG_ROPE,
    assert_refused,
    edit_json,
    edit_tensors,
    write_model,
)

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 269060552\n"
KEY_WEIGHT = "model.layers.1.self_attn.k_proj.weight"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "falcon"}, ["model_type", "falcon"]),
        ({"hidden_act": "gelu"}, ["hidden_act", "gelu"]),
        ({"quantization_config": {"quant_method": "hqq"}}, ["config.json", "quant_method", "hqq"]),
        ({"quantization_config": "awq"}, ["quantization_config", "awq"]),
        ({"use_bidirectional_attention": True}, ["use_bidirectional_attention"]),
        ({"model_type": "gemma2", "hidden_activation": "relu"}, ["hidden_activation", "relu"]),
        ({"model_type": "gemma3", "text_config": 5}, ["text_config", "5"]),
        ({"model_type": "glm4_moe", "n_group": 3}, ["n_group", "3", "128 experts"]),
        ({"model_type": "glm4_moe", "n_group": 32}, ["topk_group", "1", "8 experts"]),
        ({"model_type": "phi3", "partial_rotary_factor": 0.25}, ["partial_rotary_factor", "even"]),
        ({"model_type": "smollm3", "no_rope_layers": [1, 2]}, ["no_rope_layers", "0 or 1"]),
        ({"rope_interleaved": True}, ["rope_interleaved"]),
        ({"partial_rotary_factor": 0.5}, ["partial_rotary_factor", "0.5"]),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, ["partial_rotary_factor"]),
        ({"rope_parameters": {"rope_type": "yarn", "factor": -4}}, ["factor", "-4"]),
        ({"rope_scaling": LONG_ROPE | {"long_factor": [1, 2]}}, ["long_factor", "6 positive"]),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, ["rope_type", "dynamic"]),
        ({"rope_scaling": {"type": "linear"}}, ["Missing", "factor"]),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, ["Missing", "low_freq_factor"]),
        ({"rope_scaling": "linear"}, ["rope_scaling", "linear"]),
        ({"sliding_window": 16}, ["sliding_window", "16"]),
        ({"model_type": "mistral", "sliding_window": 0}, ["sliding_window", "0"]),
        ({"layer_types": ["full_attention", "linear_attention"]}, ["layer_types", "linear_att"]),
        ({"model_type": "qwen3", "layer_types": ["sliding_attention"] * 2}, ["layer_types"]),
        ({"model_type": "mixtral", "num_experts_per_tok": 9}, ["per_tok", "9", "8 experts"]),
        ({"model_type": "mixtral"}, ["no tensor", "block_sparse_moe.gate"]),
        ({"hidden_size": None}, ["hidden_size", "None"]),
        ({"model_type": None}, ["model_type", "missing"]),
        ({"is_causal": False}, ["is_causal", "False"]),
        ({"attention_chunk_size": 8}, ["attention_chunk_size", "8"]),
        ({"kv_sharing_modes": ["own", "reuse"]}, ["kv_sharing_modes"]),
        ({"per_layer_config": {"1": {"rms_norm_eps": 1.0}}}, ["per_layer_config"]),
        ({"transformers_weights": "other.safetensors"}, ["transformers_weights"]),
        ({"configuration_files": ["config.5.0.0.json"]}, ["configuration_files"]),
        ({"rope_parameters": {"full_attention": {"rope_theta": 9}}}, ["rope_parameters", "full"]),
        ({"tie_word_embeddings": "false"}, ["tie_word_embeddings"]),
        ({"vocab_size": "260"}, ["vocab_size", "'260'"]),
        ({"num_hidden_layers": 1.5}, ["num_hidden_layers", "1.5"]),
        ({"num_attention_heads": 0}, ["num_attention_heads", "0"]),
        ({"num_key_value_heads": 4}, ["num_key_value_heads", "4"]),
        ({"head_dim": 578}, ["head_dim", "578", "576"]),
        ({"rms_norm_eps": -1}, ["rms_norm_eps", "-1"]),
        ({"attention_bias": True}, ["no tensor", "model.layers.0.self_attn.k_proj.bias"]),
        ({"num_hidden_layers": 3}, ["no tensor", "model.layers.2."]),
        ({"num_hidden_layers": 1}, ["model.layers.1.", "no place"]),
        ({"intermediate_size": 80}, ["gate_proj.weight", "(76, 42)", "(80, 42)"]),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_settings(editable, changes, words):
    edit_json(editable / "config.json", **changes)
    assert_refused(editable, *words)


@pytest.mark.parametrize("model_type", ["mixtral", "qwen2"])
def test_sizes_are_checked_before_anything_is_allocated(tmp_path, monkeypatch, model_type):
    settings = EXPERTS if model_type == "mixtral" else {"model_type": model_type}
    path = write_model(tmp_path, **settings) / "config.json"
    stored = path.read_text()
    monkeypatch.delattr(hotops, "empty")
    names = ["vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "head_dim"]
    names += ["num_attention_heads"] + ["num_local_experts"] * (model_type == "mixtral")
    for name, size in itertools.product(names, [2**31, 2**64, 10**400]):
        path.write_text(stored)
        edit_json(path, drop=["layer_types"], **{name: size})
        with pytest.raises(CheckpointError, match=rf"{name}|tensor 'model"):
            Model(tmp_path)


def test_adapter(editable):
    edit_json(editable / "adapter_config.json", peft_type="LORA")
    assert_refused(editable, "adapter_config.json", "merge")


@pytest.mark.parametrize("name", [KEY_WEIGHT, "model.embed_tokens.weight", "lm_head.weight"])
def test_missing_tensor(editable, name):
    edit_tensors(editable, lambda tensors: tensors.pop(name))
    assert_refused(editable, "no tensor", name)


@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        (KEY_WEIGHT, torch.zeros(42, 24), ["(42, 24)", "(24, 42)"]),
        (KEY_WEIGHT, torch.zeros(1, 42), ["(1, 42)"]),  # which `copy` would broadcast
        (KEY_WEIGHT, torch.zeros(24, 42, dtype=torch.int8), ["I8"]),
        (KEY_WEIGHT, torch.zeros(24, 42, dtype=torch.float8_e4m3fn), ["F8_E4M3"]),
        ("model.layers.0.self_attn.q_norm.weight", torch.ones(12), ["no place"]),
        (KEY_WEIGHT.removeprefix("model."), torch.zeros(24, 42), ["no place"]),
    ],
)
def test_wrong_tensor(editable, name, tensor, words):
    edit_tensors(editable, lambda tensors: tensors.update({name: tensor}))
    assert_refused(editable, name, *words)


@pytest.mark.parametrize(
    ("name", "load"),
    [("model.safetensors", Model), ("config.json", Model), ("tokenizer.json", Tokenizer)],
)
def test_damaged_file(editable, name, load):
    path = editable / name
    whole = path.read_bytes().rstrip()
    for kept in (0, 5, 100, len(whole) - 1):
        path.write_bytes(whole[:kept])
        assert_refused(editable, name, "cut off", load=load)
    path.write_bytes(LFS_POINTER)
    assert_refused(editable, name, "Git LFS pointer", load=load)
    for other in (b"\xff\xfe{\x00", b"[]"):
        path.write_bytes(other)
        assert_refused(editable, name, load=load)
    path.unlink()
    assert_refused(editable, name, load=load)


def test_json_that_is_no_tokenizer(editable):
    (editable / "tokenizer.json").write_text("{}")
    assert_refused(editable, "tokenizer.json", "does not describe a tokenizer", load=Tokenizer)


def test_damaged_shards(tmp_path):
    shard = sorted(write_model(tmp_path, shard_size="40KB").glob("*.safetensors"))[1]
    shard.write_bytes(shard.read_bytes()[:-1])
    assert_refused(tmp_path, shard.name, "cut off")
    shard.unlink()
    assert_refused(tmp_path, shard.name, "No such file")
    edit_json(tmp_path / "model.safetensors.index.json", drop=["weight_map"])
    assert_refused(tmp_path, "model.safetensors.index.json", "weight_map")
