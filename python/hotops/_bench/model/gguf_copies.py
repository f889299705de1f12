"""GGUF files that `bench model` makes: a folder's for llama.cpp, and one to check logits with."""

import importlib
from pathlib import Path
from typing import Any, cast

import numpy as np

import hotops
from hotops._bench.harness.errors import BenchError
from hotops._formats import BLOCKS, BlockFormat
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._config import read_config
from hotops.llama._gguf_file import GgufFile

_GGUF_TYPES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}


def write_gguf(folder: Path, dtype: str, path: Path) -> None:
    """Writes a file for timing only: it has no tokenizer, and rotary pairs are not reordered."""
    gguf = importlib.import_module("gguf")
    config, checkpoint = read_config(folder), Checkpoint(folder)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.context_length)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.layers)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.kv_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_layer_norm_rms_eps(config.norm_eps)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.layers)
    for name in checkpoint.names:
        if renamed := names.get_name(name, try_suffixes=(".weight", ".bias")):
            values = checkpoint.read(name)
            stored = dtype if values.ndim == 2 else "float32"
            kind = gguf.GGMLQuantizationType[_GGUF_TYPES[stored]]
            writer.add_tensor(renamed, values.astype(stored).view(np.uint8), raw_dtype=kind)
    finish_writing(writer)


def write_dequantized(file: GgufFile, path: Path) -> None:
    """The `gguf` package takes a minute over a large model, so it only checks the last rows."""
    gguf = importlib.import_module("gguf")
    architecture = file.settings.get("general.architecture")
    writer = gguf.GGUFWriter(path, architecture)
    for name, value in file.settings.values.items():
        if name.startswith(f"{architecture}."):
            writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
    for name in file.names:
        (format, shape), values = file.describe(name), file.read(name)
        copy = np.asarray(hotops.empty(shape, "float16" if len(shape) > 1 else "float32"))
        if format in BLOCKS:
            hotops.dequantize(values, cast(BlockFormat, format), copy)
            kind = gguf.GGMLQuantizationType[format.upper()]
            expected = gguf.dequantize(np.ascontiguousarray(values[..., -1:, :]), kind)
            if not np.allclose(copy[..., -1:, :], expected, rtol=2e-3, atol=1e-6):
                raise BenchError(f"hotops and the gguf package dequantize '{name}' differently")
        else:
            hotops.cast(values, copy)
        writer.add_tensor(name, copy)
    finish_writing(writer)


def finish_writing(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
