"""GGUF files written with the `gguf` package, laid out as llama.cpp's converter does."""

import json
import shutil

import gguf
import numpy as np
import pytest
import torch

from support.llama_models import load_reference

Type = gguf.GGMLQuantizationType
# The package cannot make these, so they get random blocks: the places of their float16 scales,
# and values that give weights of about the size of the others.
RANDOM_BLOCKS = {
    Type.Q4_K: {0: 2e-4, 2: 1.5e-3},
    Type.Q5_K: {0: 1e-4, 2: 1.5e-3},
    Type.Q6_K: {208: 4e-5},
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
    architecture = config.model_type if config.model_type.startswith("qwen") else "llama"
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
        "rope.dimension_count": config.head_dim,
        "rope.freq_base": float(config.rope_parameters["rope_theta"]),
        "expert_count": getattr(config, "num_local_experts", None),
        "expert_used_count": getattr(config, "num_experts_per_tok", None),
    }
    return {f"{architecture}.{name}": value for name, value in settings.items()} | {
        "tokenizer.ggml.bos_token_id": config.bos_token_id,
        "tokenizer.ggml.eos_token_id": config.eos_token_id,
    }


def _tensors(model, architecture, type_of):
    tensors = {}
    for name, weight in sorted(gguf_weights(model).items()):
        is_matrix = weight.ndim > 1 and "gate_inp" not in name
        kind = Type[type_of(name)] if is_matrix else Type.F32
        data = _encode(weight.numpy(), kind).copy()
        weight.copy_(torch.from_numpy(gguf.dequantize(data, kind)))
        if architecture == "llama" and name.split(".")[-2] in ("attn_q", "attn_k"):
            data = data[interleaving(len(data), model.config.head_dim)]
        tensors[name] = data, kind
    return tensors


def gguf_weights(model):
    """Views of the model's parameters, by their names in a GGUF file."""
    architecture = gguf.MODEL_ARCH.QWEN3 if model.config.model_type == "qwen3" else None
    names = gguf.get_tensor_name_map(
        architecture or gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers
    )
    weights = {}
    for name, parameter in model.named_parameters():
        values, block = parameter.data, f"blk.{name.split('.')[2]}" if "layers" in name else ""
        if name.endswith("experts.gate_up_proj"):
            for part, half in zip(("gate", "up"), values.chunk(2, dim=1), strict=True):
                weights[f"{block}.ffn_{part}_exps.weight"] = half
        elif name.endswith("experts.down_proj"):
            weights[f"{block}.ffn_down_exps.weight"] = values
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
