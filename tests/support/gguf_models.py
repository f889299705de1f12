"""GGUF files written with the `gguf` package, laid out as llama.cpp's converter does."""

import json
import shutil

import gguf
import numpy as np
import pytest
import torch
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from support.llama_models import load_reference

Type = gguf.GGMLQuantizationType
# The package cannot make these, so they get random blocks: the places of their float16 scales,
# and values that give weights of about the size of the others.
RANDOM_BLOCKS = {
    Type.Q4_K: {0: 2e-4, 2: 1.5e-3},
    Type.Q5_K: {0: 1e-4, 2: 1.5e-3},
    Type.Q6_K: {208: 4e-5},
    Type.Q2_K: {80: 4e-3, 82: 6e-3},
    Type.Q3_K: {108: 1.4e-3},
    Type.IQ4_NL: {0: 9e-4},
    Type.IQ4_XS: {0: 5e-5},
}
ARCHITECTURES = {
    **dict.fromkeys(["mistral", "mixtral"], "llama"),
    **{"qwen3_moe": "qwen3moe", "gemma3_text": "gemma3"},
    **{"glm4_moe": "glm4moe", "gpt_oss": "gpt-oss"},
}
# For each key, the setting that a family may have for it.
_OWN_SETTINGS = {
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "attention.scale": "attention_multiplier",
    "logit_scale": "logits_scaling",
    "expert_count": "num_local_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_count": "n_shared_experts",
    "expert_group_count": "n_group",
    "expert_group_used_count": "topk_group",
    "expert_weights_scale": "routed_scaling_factor",
    "leading_dense_block_count": "first_k_dense_replace",
}


def llama_cpp_tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH; llama.cpp has it")


def write_gguf(folder, path, types="F32", settings=(), edit=None, **writer_options):
    """Converts a transformers folder, and gives that model with the weights that the file has.

    `types` names the type of every matrix, or is a function that does so for a tensor's name.
    `settings` overrides the metadata, where None removes. `edit` may change the tensors, a
    dictionary of pairs of bytes and type.
    """
    model = load_reference(folder)
    config = model.config
    architecture = architecture_of(config)
    tensors = _tensors(model, architecture, types if callable(types) else lambda _: types)
    if edit:
        edit(tensors)
    metadata = _model_settings(config, architecture) | tokenizer_settings(folder) | dict(settings)
    write_file(path, metadata, tensors, architecture, **writer_options)
    return model


def write_file(path, metadata, tensors=(), architecture="llama", **writer_options):
    metadata = dict(metadata)
    architecture = metadata.pop("general.architecture", architecture)
    writer = gguf.GGUFWriter(path, architecture, **writer_options)
    for name, value in metadata.items():
        if type(value) is int:
            writer.add_uint32(name, value)
        elif value is not None:
            writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
    for name, (data, kind) in dict(tensors).items():
        writer.add_tensor(name, np.ascontiguousarray(data).view(np.uint8), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def tokenizer_settings(folder):
    """For a byte-level tokenizer that splits text as SmolLM's does."""
    definition = json.loads((folder / "tokenizer.json").read_text())
    added = {token["content"]: token["id"] for token in definition["added_tokens"]}
    ids = definition["model"]["vocab"] | added
    texts = sorted(ids, key=ids.get)
    merges = [m if isinstance(m, str) else " ".join(m) for m in definition["model"]["merges"]]
    config_file = folder / "tokenizer_config.json"
    config = json.loads(config_file.read_text()) if config_file.exists() else {}
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": texts,
        "tokenizer.ggml.token_type": [3 if text in added else 1 for text in texts],
        "tokenizer.ggml.merges": merges or None,
        "tokenizer.chat_template": config.get("chat_template"),
    }


def _model_settings(config, architecture):
    settings = {
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "block_count": config.num_hidden_layers,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": config.head_dim,
        "attention.value_length": config.head_dim,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        **{key: getattr(config, name, None) for key, name in _OWN_SETTINGS.items()},
        **_rotary_settings(config),
    }
    if architecture in ("gemma2", "gemma3", "phi3", "gpt-oss"):
        settings["attention.sliding_window"] = config.sliding_window
    if architecture == "gpt-oss":
        settings["expert_feed_forward_length"] = config.intermediate_size
    if architecture == "glm4moe":
        settings["expert_weights_norm"] = config.norm_topk_prob
    return {f"{architecture}.{name}": value for name, value in settings.items()} | {
        "tokenizer.ggml.bos_token_id": config.bos_token_id,
        "tokenizer.ggml.eos_token_id": config.eos_token_id,
    }


def _rotary_settings(config):
    rotary = config.rope_parameters.get("full_attention", config.rope_parameters)
    settings = {
        "dimension_count": int(config.head_dim * rotary.get("partial_rotary_factor", 1)),
        "freq_base": float(rotary["rope_theta"]),
        "freq_base_swa": config.rope_parameters.get("sliding_attention", {}).get("rope_theta"),
    }
    if (kind := rotary["rope_type"]) in ("linear", "yarn"):
        settings |= {"scaling.type": kind, "scaling.factor": rotary["factor"]}
        for name in "beta_fast", "beta_slow", "truncate":
            settings[f"scaling.yarn_{name}"] = rotary.get(name)
        settings["scaling.yarn_attn_factor"] = rotary.get("attention_factor")
    if kind in ("yarn", "longrope"):
        settings["scaling.original_context_length"] = rotary["original_max_position_embeddings"]
    if kind == "longrope":
        settings["scaling.attn_factor"] = ROPE_INIT_FUNCTIONS[kind](config)[1]
    return {f"rope.{name}": value for name, value in settings.items()}


def architecture_of(config):
    return ARCHITECTURES.get(config.model_type, config.model_type)


def _tensors(model, architecture, type_of):
    rotary = model.config.rope_parameters
    tensors = {
        f"rope_factors_{which}.weight": (np.float32(rotary[f"{which}_factor"]), Type.F32)
        for which in ("long", "short")
        if f"{which}_factor" in rotary
    }
    for name, weight in sorted(gguf_weights(model).items()):
        is_matrix = weight.ndim > 1 and "gate_inp" not in name and name.endswith("weight")
        kind = Type[type_of(name)] if is_matrix else Type.F32
        data = _encode(weight.contiguous().numpy(), kind).copy()
        weight.copy_(torch.from_numpy(gguf.dequantize(data, kind)))
        if architecture.startswith("gemma") and name.endswith("norm.weight"):
            data += 1
        is_interleaved = architecture in ("llama", "granite", "smollm3")
        if is_interleaved and name.split(".")[-2] in ("attn_q", "attn_k"):
            data = data[interleaving(len(data), model.config.head_dim)]
        tensors[name] = data, kind
    return tensors


def gguf_weights(model):
    """Views of the model's parameters, by their names in a GGUF file."""
    architectures = {name: each for each, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(
        architectures[architecture_of(model.config)], model.config.num_hidden_layers
    )
    buffers = [each for each in model.named_buffers() if each[0].endswith("correction_bias")]
    weights, is_gpt_oss = {}, model.config.model_type == "gpt_oss"
    for name, parameter in [*model.named_parameters(), *buffers]:
        values, block = parameter.data, f"blk.{name.split('.')[2]}" if "layers" in name else ""
        kind = "bias" if name.endswith("bias") else "weight"
        if is_gpt_oss and values.ndim == 3:
            values = values.mT
        if "mlp.experts.gate_up_proj" in name:
            halves = (values[:, ::2], values[:, 1::2]) if is_gpt_oss else values.chunk(2, dim=1)
            for part, half in zip(("gate", "up"), halves, strict=True):
                weights[f"{block}.ffn_{part}_exps.{kind}"] = half
        elif "mlp.experts.down_proj" in name:
            weights[f"{block}.ffn_down_exps.{kind}"] = values
        elif name.endswith("sinks"):
            weights[f"{block}.attn_sinks.weight"] = values
        elif name.endswith("correction_bias"):
            weights[f"{block}.exp_probs_b.bias"] = values
        elif name.endswith("mlp.gate.weight"):
            weights[f"{block}.ffn_gate_inp.weight"] = values
        else:
            weights[names.get_name(name, try_suffixes=(".weight", ".bias"))] = values
    return weights


def interleaving(rows, head_size):
    """The order of rows that puts each feature of a head's first half beside its partner."""
    return np.arange(rows).reshape(-1, 2, head_size // 2).swapaxes(1, 2).ravel()


def _encode(values, kind):
    if kind not in RANDOM_BLOCKS:
        return gguf.quantize(values, kind)
    length, size = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.default_rng(values.ravel()[:4].view(np.uint32))
    blocks = random.integers(256, size=(values.size // length, size), dtype=np.uint8)
    for place, scale in RANDOM_BLOCKS[kind].items():
        blocks[:, place : place + 2] = np.array([scale], np.float16).view(np.uint8)
    return blocks.reshape(*values.shape[:-1], -1)
