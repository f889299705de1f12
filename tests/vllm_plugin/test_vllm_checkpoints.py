"""Quantized checkpoints and GGUF files give the logprobs of the floats that they stand for."""

import pytest
import safetensors.torch
import torch

from support.gguf_models import write_gguf
from support.llama_models import (
    BLOCK_SIZES,
    FAMILIES,
    edit_tensors,
    write_model,
    write_published,
)
from support.serving import MERGES, PROMPTS, RANKS, STEPS, all_logprobs, in_engine, logprob_error

NEW_TOKENS = 3
ALL_EXPERTS = {"num_local_experts": 3, "num_experts_per_tok": 3}  # rounding could change a choice
GPT_OSS = {"rms_norm_eps": 1e-5}
DEEPSEEK = {
    **{"n_routed_experts": 2, "num_experts_per_tok": 2, "n_group": 1, "topk_group": 1},
    **{"first_k_dense_replace": 1, "moe_intermediate_size": 64, "num_key_value_heads": 4},
    **{"q_lora_rank": 64, "kv_lora_rank": 64, "qk_rope_head_dim": 32, "rms_norm_eps": 1e-6},
    **{"qk_nope_head_dim": 24, "v_head_dim": 16},
}


def run(model, prompts=PROMPTS, **options):
    return in_engine(model, lambda e: all_logprobs(e, prompts, NEW_TOKENS), **STEPS | options)


@pytest.mark.parametrize(
    ("kind", "family", "settings", "ranks"),
    [
        ("awq", "qwen3_moe", {}, "tensor"),
        ("gptq_act_order", "qwen3_moe", {}, "one"),
        ("compressed_int4", "phi3", {}, "tensor"),  # fused in the files, on transformers' code
        ("compressed_fp8_channel", "qwen2", {}, "pipeline"),
        ("fp8_block", "deepseek_v3", DEEPSEEK, "one"),
        ("mxfp4", "gpt_oss", GPT_OSS, "tensor"),
    ],
)
def test_published(tmp_path, kind, family, settings, ranks):
    reference = write_published(tmp_path, kind, family, **settings)
    results, (calls, *_) = run(tmp_path, **RANKS[ranks])
    assert logprob_error(results, reference) < 0.02
    layers = calls["flash_attn_varlen_func"]
    if family in ("qwen3_moe", "gpt_oss"):
        assert calls["grouped_linear"] == 2 * layers
    dense = {"qwen3_moe": 2, "gpt_oss": 0, "deepseek_v3": 5}.get(family, 4)
    assert calls.get("quantized_linear", 0) == dense * layers


def test_a_module_in_two_files_and_the_scales_of_a_float8_cache(tmp_path):
    # Only by their scale do these values fit the cache.
    reference = write_published(tmp_path, "fp8_tensor")
    tensors = safetensors.torch.load((tmp_path / "model.safetensors").read_bytes())
    for layer in "model.layers.0.self_attn", "model.layers.1.self_attn":
        tensors[f"{layer}.v_proj.weight_scale"] *= 4096
        tensors[f"{layer}.o_proj.weight_scale"] /= 4096
        tensors[f"{layer}.v_scale"] = torch.tensor(64.0)
        tensors[f"{layer}.k_proj.k_scale"] = torch.tensor(0.5)
        tensors[f"{layer}.q_proj.input_scale"] = torch.tensor(0.1)
    (tmp_path / "model.safetensors").unlink()
    for part in False, True:
        own = {name: each for name, each in tensors.items() if name.endswith("scale") == part}
        safetensors.torch.save_file(own, tmp_path / f"model-{part:d}.safetensors")
    results, _ = run(tmp_path, kv_cache_dtype="fp8")
    assert logprob_error(results, reference) < 0.05


def without(*endings):
    return lambda tensors: [tensors.pop(name) for name in list(tensors) if name.endswith(endings)]


@pytest.mark.parametrize(
    ("kind", "edit", "message"),
    [
        ("awq", without("k_proj.scales"), "layers.0.self_attn.k_proj: the module has no 'scales'"),
        ("fp8_tensor", without("up_proj.weight_scale"), "no scales for the torch.float8_e4m3fn"),
        ("fp8_tensor", without("k_proj.weight", "k_proj.weight_scale"), "qkv_proj"),
    ],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, kind, edit, message):
    write_published(tmp_path, kind)
    edit_tensors(tmp_path, edit)
    with pytest.raises(RuntimeError, match=message):
        run(tmp_path)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("gptq_act_order", "cannot serve the activation order of model.layers.0.mlp.down_proj"),
        ("awq_g128", "cannot share the int4_g128 blocks of model.layers.0.mlp.down_proj"),
    ],
)
def test_what_two_ranks_cannot_share_is_refused(tmp_path, capfd, kind, message):
    write_published(tmp_path, kind)
    with pytest.raises(RuntimeError):
        run(tmp_path, **RANKS["tensor"])
    assert message in "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("family", "settings", "format", "ranks"),
    [
        ("qwen2", {}, "q8_0", "one"),
        ("mixtral", ALL_EXPERTS, "q4_0", "tensor"),
        ("gpt_oss", ALL_EXPERTS | GPT_OSS, "q8_0", "one"),
    ],
)
def test_quantizing_on_loading(tmp_path, family, settings, format, ranks):
    folder = write_model(tmp_path, family, **BLOCK_SIZES | settings)
    results, (calls, *_) = run(folder, quantization=format, **RANKS[ranks])
    is_vocabulary = ("token_embd.weight", "output.weight").__contains__
    types = lambda name: "Q8_0" if is_vocabulary(name) else format.upper()  # noqa: E731
    assert logprob_error(results, write_gguf(folder, tmp_path / "rounded.gguf", types)) < 0.02
    layers = calls["flash_attn_varlen_func"]
    assert calls["quantized_linear"] > (2 if settings else 4) * layers
    assert calls.get("linear", 0) == (layers if settings else 0)  # routers


def mixed_types(name):
    """TQ2_0 has no kernel."""
    special = {"attn_v": "Q6_K", "ffn_up": "F16", "ffn_down": "TQ2_0"}
    return next((kind for part, kind in special.items() if part in name), "Q8_0")


@pytest.mark.parametrize(
    ("family", "settings", "types", "options"),
    [
        ("llama", {"attention_bias": True, "rope_theta": 500.0}, "F16", RANKS["tensor"]),
        ("qwen2", {"tie_word_embeddings": True}, "BF16", RANKS["pipeline"]),
        ("qwen3", {"hidden_size": 256}, mixed_types, RANKS["tensor"]),
        ("mixtral", ALL_EXPERTS | {"hidden_size": 256}, mixed_types, {}),
    ],
)
def test_gguf(tmp_path, family, settings, types, options):
    folder, path = write_model(tmp_path, family, **BLOCK_SIZES | settings), tmp_path / "model.gguf"
    reference = write_gguf(folder, path, types, MERGES)
    results, calls = run(path, dtype="auto", **options)
    is_float = types in ("F16", "BF16")
    assert logprob_error(results, reference) < (1e-3 if is_float else 0.03)
    assert calls[0]["linear" if is_float else "quantized_linear"] > NEW_TOKENS


@pytest.mark.parametrize("family", FAMILIES)
def test_gguf_architectures(tmp_path, family):
    settings = FAMILIES[family] | (GPT_OSS if family == "gpt_oss" else {})
    folder, path = write_model(tmp_path, family, **settings), tmp_path / "model.gguf"
    reference = write_gguf(folder, path, settings=MERGES)
    results, _ = run(
        path, [max(PROMPTS, key=len)], max_model_len=128
    )  # past LongRoPE's short context
    assert logprob_error(results, reference) < 2e-5


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("blk.1.attn_gate.weight", r"no place for tensor 'blk\.1\.attn_gate\.weight'"),
        ("blk.0.attn_output.bias", "has no tensor for model.layers.1.self_attn.o_proj.bias"),
        ("blk.1.attn_q.bias", r"no place for tensor 'blk\.1\.attn_q\.bias'"),
    ],
)
def test_a_gguf_tensor_without_a_place_or_a_fellow_is_refused(tmp_path, name, message):
    def add(tensors):
        tensors[name] = tensors["blk.1.attn_norm.weight"]

    write_gguf(write_model(tmp_path), path := tmp_path / "model.gguf", edit=add)
    with pytest.raises(RuntimeError, match=message):
        run(path)
