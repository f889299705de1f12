"""Reads config.json, and refuses by name what the runner does not implement."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hotops.llama._files import CheckpointError, read_json

Settings = dict[str, Any]

# The values that are implemented. A setting that is absent or null has the first.
_MODEL_CHOICES: dict[str, tuple[object, ...]] = {
    "model_type": ("llama", "mistral", "qwen2"),
    "hidden_act": ("silu", "swish"),
    "quantization_config": (None,),
    "rope_interleaved": (False,),
    "use_sliding_window": (False,),
}
_ROTARY_CHOICES: dict[str, tuple[object, ...]] = {
    "rope_type": ("default", "linear", "llama3"),
    "partial_rotary_factor": (1,),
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
    norm_eps: float
    tied_embeddings: bool
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool
    eos_tokens: tuple[int, ...]
    rotary_frequencies: tuple[float, ...] = field(repr=False)  # radians per position


def read_config(folder: Path) -> Config:
    settings = read_json(folder / "config.json")
    generation = read_json(folder / "generation_config.json", optional=True)
    _check_choices(settings, _MODEL_CHOICES)

    hidden_size = _size(settings, "hidden_size")
    heads = _size(settings, "num_attention_heads")
    kv_heads = _size(settings, "num_key_value_heads", heads)
    head_size = _size(settings, "head_dim", hidden_size // heads)
    context_length = _size(settings, "max_position_embeddings", 2048)
    if heads % kv_heads:
        raise _refusal("num_key_value_heads", kv_heads, f"a divisor of the {heads} heads")
    if head_size % 2 or head_size > 256:
        raise _refusal("head_dim", head_size, "an even number up to 256")
    if settings.get("model_type") == "mistral":
        window = _size({"sliding_window": 4096} | settings, "sliding_window", context_length)
        if window < context_length:
            raise _refusal("sliding_window", window, "null, as windows are not implemented")

    attention_bias = bool(settings.get("attention_bias"))
    return Config(
        vocab_size=_size(settings, "vocab_size"),
        hidden_size=hidden_size,
        intermediate_size=_size(settings, "intermediate_size"),
        layers=_size(settings, "num_hidden_layers"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        context_length=context_length,
        norm_eps=_positive(settings, "rms_norm_eps", 1e-6),
        tied_embeddings=bool(settings.get("tie_word_embeddings")),
        qkv_bias=attention_bias or settings.get("model_type") == "qwen2",
        output_bias=attention_bias,
        mlp_bias=bool(settings.get("mlp_bias")),
        eos_tokens=_eos_tokens(generation) or _eos_tokens(settings),
        rotary_frequencies=_rotary_frequencies(settings, head_size),
    )


def _rotary_frequencies(settings: Settings, head_size: int) -> tuple[float, ...]:
    # transformers 5 keeps everything in rope_parameters. Before it, the base stood at the top
    # level and the rest in rope_scaling, whose rope_type was at first called type.
    group = "rope_scaling" if settings.get("rope_scaling") else "rope_parameters"
    nested = settings.get(group) or {}
    if not isinstance(nested, dict):
        raise _refusal(group, nested, "an object")
    rotary = settings | {"rope_type": nested.get("type")} | nested
    _check_choices(rotary, _ROTARY_CHOICES)

    base = _positive(rotary, "rope_theta", 10000.0)
    frequencies = [base ** (-index / head_size) for index in range(0, head_size, 2)]
    if rotary["rope_type"] == "linear":
        frequencies = [frequency / _positive(rotary, "factor") for frequency in frequencies]
    elif rotary["rope_type"] == "llama3":
        frequencies = [_llama3_frequency(frequency, rotary) for frequency in frequencies]
    return tuple(frequencies)


def _llama3_frequency(frequency: float, rotary: Settings) -> float:
    """Slows the pairs that turned few times in the training context, and keeps the fast ones."""
    few, many = _positive(rotary, "low_freq_factor"), _positive(rotary, "high_freq_factor")
    turns = _size(rotary, "original_max_position_embeddings") * frequency / math.tau
    kept = 0.0 if turns <= few else 1.0 if turns >= many else (turns - few) / (many - few)
    return frequency * (kept + (1 - kept) / _positive(rotary, "factor"))


def _eos_tokens(settings: Settings) -> tuple[int, ...]:
    value = settings.get("eos_token_id")
    tokens = [] if value is None else value if isinstance(value, list) else [value]
    if any(type(token) is not int for token in tokens):
        raise CheckpointError(f"'eos_token_id' is {value!r}, expected an integer or a list of them")
    return tuple(tokens)


def _check_choices(settings: Settings, choices: dict[str, tuple[object, ...]]) -> None:
    for name, implemented in choices.items():
        if settings.get(name) not in (None, *implemented):
            only = " or ".join(map(repr, implemented))
            raise _refusal(name, settings[name], f"{only}, as nothing else is implemented")


def _positive(settings: Settings, name: str, default: float | None = None) -> float:
    value = default if settings.get(name) is None else settings[name]
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise _refusal(name, value, "a positive number")
    return value


def _size(settings: Settings, name: str, default: int | None = None) -> int:
    value = _positive(settings, name, default)
    if value != int(value):
        raise _refusal(name, value, "an integer")
    return int(value)


def _refusal(name: str, value: object, expected: str) -> CheckpointError:
    found = "missing" if value is None else repr(value)
    return CheckpointError(f"config.json: '{name}' is {found}, expected {expected}")
