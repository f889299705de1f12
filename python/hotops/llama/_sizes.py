"""The sizes and settings that every family has, whichever kind of file they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hotops._native import MAX_HEAD_SIZE
from hotops.checkpoints import Scheme
from hotops.llama._rotary import Rotary
from hotops.llama._settings import Settings

# What config.json and a GGUF file call each.
_NAMES = {
    "hidden_size": ("hidden_size", "embedding_length"),
    "intermediate_size": ("intermediate_size", "feed_forward_length"),
    "layers": ("num_hidden_layers", "block_count"),
    "heads": ("num_attention_heads", "attention.head_count"),
    "context_length": ("max_position_embeddings", "context_length"),
}


@dataclass(frozen=True, kw_only=True)
class Config:
    """A model's sizes and settings."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    context_length: int
    experts: int  # 0 for a plain MLP
    experts_per_token: int
    norm_eps: float
    tied_embeddings: bool
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool
    eos_tokens: tuple[int, ...]
    windows: tuple[int, ...] = field(repr=False)  # the most tokens that a query sees, by layer
    rotaries: tuple[Rotary, ...] = field(repr=False)  # by layer
    short_context: int  # a longer sequence takes LongRoPE's other frequencies; 0 without it
    rotary_interleaved: bool = False  # neighbouring features pair, and not those of the two halves
    norm_offset: float = 0  # is added to the weights of norms
    spare_layers: int = 0  # follow the others in the files, to predict further tokens
    quantization: Scheme | None = field(default=None, repr=False, compare=False)  # of a folder


def read_sizes(settings: Settings, experts: int) -> dict[str, Any]:
    """Gives fields of `Config`."""
    is_gguf = settings.is_gguf
    kv_heads = "attention.head_count_kv" if is_gguf else "num_key_value_heads"
    head_size = "attention.key_length" if is_gguf else "head_dim"
    eps = "attention.layer_norm_rms_epsilon" if is_gguf else "rms_norm_eps"
    chosen = "expert_used_count" if is_gguf else "num_experts_per_tok"
    sizes = {size: settings.size(names[is_gguf]) for size, names in _NAMES.items()}
    sizes["kv_heads"] = settings.size(kv_heads, heads := sizes["heads"])
    sizes["head_size"] = size = settings.size(head_size, sizes["hidden_size"] // heads)
    sizes["experts_per_token"] = experts and settings.size(chosen)
    if heads % sizes["kv_heads"]:
        raise settings.refusal(kv_heads, f"a divisor of the {heads} heads")
    if size % 2 or size > MAX_HEAD_SIZE:
        expected = f"an even head size up to {MAX_HEAD_SIZE}, and not {size}"
        raise settings.refusal(head_size, expected)
    if sizes["experts_per_token"] > experts:
        raise settings.refusal(chosen, f"at most the {experts} experts")
    return {**sizes, "experts": experts, "norm_eps": settings.positive(eps)}


def fields_by_layer(
    context: int, windows: Sequence[int], rotaries: Sequence[Rotary]
) -> dict[str, Any]:
    """Gives more fields of `Config`. A window of 0 is none."""
    # Qwen's instructions add YaRN to a model's settings, and leave its context length as it was.
    context = max(context, *(rotary.reach for rotary in rotaries))
    return {
        "context_length": context,
        "windows": tuple(min(window or context, context) for window in windows),
        "rotaries": tuple(rotaries),
        "short_context": max(rotary.short_context for rotary in rotaries),
    }
