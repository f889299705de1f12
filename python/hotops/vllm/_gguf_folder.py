"""Describes a GGUF file to vLLM, which reads settings and a tokenizer only from a folder."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

from vllm import envs

from hotops.llama._families import FAMILIES
from hotops.llama._files import find_file
from hotops.llama._gguf_config import read_gguf_config
from hotops.llama._gguf_file import GgufFile
from hotops.vllm._gguf_tokenizer import tokenizer_files

LOAD_FORMAT = "hotops_gguf"
_FAMILIES = [f for f in FAMILIES if f.model_type in ("llama", "mixtral", "qwen2", "qwen3")]


def redirect_gguf(arguments: Any) -> None:
    """Points vLLM's arguments at such a folder, if their model is a GGUF file."""
    if (path := find_file(arguments.model)) is None:
        return
    file = GgufFile(path)
    if (config := read_gguf_config(file, _FAMILIES)).short_context:
        raise ValueError(f"{path}: hotops cannot serve a GGUF file that has LongRoPE")
    files = _model_files(config)
    if arguments.tokenizer is None:
        files |= tokenizer_files(file.settings)
    arguments.served_model_name = arguments.served_model_name or [arguments.model]
    arguments.model, arguments.load_format = str(_save(files)), LOAD_FORMAT
    quantize, arguments.quantization = arguments.quantization, None
    arguments.model_loader_extra_config = {"path": str(path.absolute()), "quantize": quantize}
    if arguments.dtype == "auto":  # as llama.cpp computes
        arguments.dtype = "float32"
        if arguments.kv_cache_dtype == "auto":
            arguments.kv_cache_dtype = "float16"


def _model_files(config: Any) -> dict[str, str]:
    # vLLM's Llama has every window and bias of Mistral and Qwen2.
    kind = "mixtral" if config.experts else "qwen3" if config.model_type == "qwen3" else "llama"
    ends = {"bos_token_id": None, "eos_token_id": list(config.eos_tokens) or None}
    settings = ends | {
        "architectures": [f"{kind.capitalize()}ForCausalLM"],
        "model_type": kind,
        "vocab_size": config.vocab_size,
        "hidden_size": config.hidden_size,
        "intermediate_size": config.intermediate_size,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "num_key_value_heads": config.kv_heads,
        "head_dim": config.head_size,
        "max_position_embeddings": config.context_length,
        "rms_norm_eps": config.norm_eps,
        "tie_word_embeddings": config.tied_embeddings,
        "attention_bias": config.qkv_bias if kind == "qwen3" else config.output_bias,
        "qkv_bias": config.qkv_bias,
        "mlp_bias": config.mlp_bias,
    }
    if config.experts:
        settings["num_local_experts"] = config.experts
        settings["num_experts_per_tok"] = config.experts_per_token
    if (window := config.windows[0]) < config.context_length:
        settings |= {"sliding_window": window, "use_sliding_window": True, "max_window_layers": 0}
    return {"config.json": json.dumps(settings), "generation_config.json": json.dumps(ends)}


def _save(files: dict[str, str]) -> Path:
    """The folder is named by its contents, and a file appears only when whole."""
    digest = hashlib.sha256(json.dumps(files).encode()).hexdigest()
    folder = Path(envs.VLLM_CACHE_ROOT, "hotops", digest[:16])
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        for name, text in files.items():
            Path(scratch, name).write_text(text, encoding="utf-8")
            Path(scratch, name).replace(folder / name)
    return folder
