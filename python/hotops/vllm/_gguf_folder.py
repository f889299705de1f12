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
from hotops.vllm._quantization import AS_STORED

LOAD_FORMAT = "hotops_gguf"
# For each of the runner's families, the model of vLLM's that serves it. The loader sets rotary
# tables, and so Llama has all that several others need.
_MODELS = {
    **dict.fromkeys(["llama", "qwen2", "phi3", "smollm3"], ("llama", "Llama")),
    **{kind: (kind, kind.capitalize()) for kind in ("mixtral", "qwen3", "gemma2", "granite")},
    "olmo2": ("olmo2", "Olmo2"),
    "qwen3_moe": ("qwen3_moe", "Qwen3Moe"),
    "gemma3_text": ("gemma3_text", "Gemma3"),
    "glm4_moe": ("glm4_moe", "Glm4Moe"),
    "gpt_oss": ("gpt_oss", "GptOss"),
}


def redirect_gguf(arguments: Any) -> None:
    """Points vLLM's arguments at such a folder, if their model is a GGUF file."""
    if (path := find_file(arguments.model)) is None:
        return
    file = GgufFile(path)
    config = read_gguf_config(file, [family for family in FAMILIES if family.model_type in _MODELS])
    files = _model_files(config, file)
    if arguments.tokenizer is None:
        files |= tokenizer_files(file.settings)
    arguments.served_model_name = arguments.served_model_name or [arguments.model]
    arguments.model, arguments.load_format = str(_save(files)), LOAD_FORMAT
    arguments.quantization = arguments.quantization or AS_STORED
    arguments.model_loader_extra_config = {"path": str(path.absolute())}
    if config.short_context and arguments.max_model_len is None:  # as vLLM has LongRoPE in a folder
        arguments.max_model_len = config.short_context
    if arguments.dtype == "auto":  # as llama.cpp computes
        arguments.dtype = "float32"
        if arguments.kv_cache_dtype == "auto":
            arguments.kv_cache_dtype = "float16"


def _model_files(config: Any, file: GgufFile) -> dict[str, str]:
    kind, name = _MODELS[config.model_type]
    ends = {"bos_token_id": None, "eos_token_id": list(config.eos_tokens) or None}
    settings = ends | {
        "architectures": [f"{name}ForCausalLM"],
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
        "attention_bias": config.output_bias if kind == "llama" else config.qkv_bias,
        "qkv_bias": config.qkv_bias,
        "mlp_bias": config.mlp_bias,
        "pad_token_id": None,
    }
    if config.experts:
        settings["num_local_experts"] = config.experts
        settings["num_experts_per_tok"] = config.experts_per_token
    if (window := min(config.windows)) < config.context_length:
        settings |= {"sliding_window": window, "use_sliding_window": True, "max_window_layers": 0}
    if config.gguf_window_period:
        kinds = ["sliding" if each < config.context_length else "full" for each in config.windows]
        settings["layer_types"] = [f"{each}_attention" for each in kinds]
    settings |= _own_settings(config, file)
    return {"config.json": json.dumps(settings), "generation_config.json": json.dumps(ends)}


def _own_settings(config: Any, file: GgufFile) -> dict[str, Any]:
    match config.model_type:
        case "gemma2" | "gemma3_text":
            return {
                "query_pre_attn_scalar": round(config.query_scale**-2),
                "attn_logit_softcapping": float(config.score_cap) or None,
                "final_logit_softcapping": float(config.logit_cap) or None,
            }
        case "granite":
            return {
                "embedding_multiplier": config.embedding_scale,
                "residual_multiplier": config.result_scale,
                "attention_multiplier": config.query_scale or config.head_size**-0.5,
                "logits_scaling": config.logit_divisor,
            }
        case "qwen3_moe":
            return {"moe_intermediate_size": config.expert_size, "norm_topk_prob": True}
        case "glm4_moe":
            return {
                "n_routed_experts": config.experts,
                "moe_intermediate_size": config.expert_size,
                "n_shared_experts": config.shared_experts,
                "first_k_dense_replace": config.dense_layers,
                "n_group": config.groups,
                "topk_group": config.kept_groups,
                "routed_scaling_factor": float(config.share_scale),
                "norm_topk_prob": config.renormalize,
                "use_qk_norm": "blk.0.attn_q_norm.weight" in file.names,
            }
        case "gpt_oss":
            return {"swiglu_alpha": config.alpha, "swiglu_limit": float(config.limit)}
    return {}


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
