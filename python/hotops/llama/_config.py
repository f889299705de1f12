"""Reads config.json through transformers, and refuses by name what is not implemented."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from hotops.llama._files import CheckpointError, read_json
from hotops.llama._folder_tokenizer import import_transformers
from hotops.llama._settings import Settings

_MODEL_TYPES = ("llama", "mistral", "mixtral", "qwen2", "qwen3")
# Settings that would change transformers' result, and the values with which they do not.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "attention_chunk_size": (None,),
    "configuration_files": (None,),
    "hidden_act": ("silu", "swish"),
    "is_causal": (True,),
    "kv_sharing_modes": (None,),
    "per_layer_config": (None, {}),
    "quantization_config": (None,),
    "rope_interleaved": (False,),
    "transformers_weights": (None,),
}
# These change no logit, and transformers would import torch for them or make a table of any size.
_UNUSED = ("dtype", "torch_dtype", "num_labels")
_MOST_LAYERS = 4096  # lists of this length are made before any weight is seen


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
    qk_norm: bool
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool
    eos_tokens: tuple[int, ...]
    windows: tuple[int, ...] = field(repr=False)  # the most tokens that a query sees, by layer
    rotary_frequencies: tuple[float, ...] = field(repr=False)  # radians per position
    rotary_interleaved: bool  # neighbouring features pair, and not those of the two halves


def read_config(folder: Path) -> Config:
    settings = _read_settings(folder / "config.json")
    model_type = settings.get("model_type")
    generation_file = folder / "generation_config.json"
    generation = Settings(generation_file.name, read_json(generation_file, optional=True))

    heads, kv_heads, head_size = read_heads(
        settings, "hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim"
    )
    layers = settings.size("num_hidden_layers")
    context_length = settings.size("max_position_embeddings")
    experts = experts_per_token = 0
    if model_type == "mixtral":
        experts, experts_per_token = read_experts(
            settings, "num_local_experts", "num_experts_per_tok"
        )
    # The other types ignore these two settings.
    attention_bias = model_type in ("llama", "qwen3") and bool(settings.get("attention_bias"))
    return Config(
        vocab_size=settings.size("vocab_size"),
        hidden_size=settings.size("hidden_size"),
        intermediate_size=settings.size("intermediate_size"),
        layers=layers,
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        context_length=context_length,
        experts=experts,
        experts_per_token=experts_per_token,
        norm_eps=settings.positive("rms_norm_eps"),
        tied_embeddings=bool(settings.get("tie_word_embeddings")),
        qk_norm=model_type == "qwen3",
        qkv_bias=attention_bias or model_type == "qwen2",
        output_bias=attention_bias,
        mlp_bias=model_type == "llama" and bool(settings.get("mlp_bias")),
        eos_tokens=generation.tokens("eos_token_id") or settings.tokens("eos_token_id"),
        windows=_windows(settings, model_type, layers, context_length),
        rotary_frequencies=_rotary_frequencies(settings, head_size),
        rotary_interleaved=False,
    )


def read_heads(
    settings: Settings, hidden_name: str, heads_name: str, kv_heads_name: str, size_name: str
) -> tuple[int, int, int]:
    """Gives the numbers of heads and of KV heads, and their size."""
    heads = settings.size(heads_name)
    kv_heads = settings.size(kv_heads_name, heads)
    head_size = settings.size(size_name, settings.size(hidden_name) // heads)
    if heads % kv_heads:
        raise settings.refusal(kv_heads_name, f"a divisor of the {heads} heads")
    if head_size % 2 or head_size > 256:
        raise settings.refusal(size_name, f"an even head size up to 256, and not {head_size}")
    return heads, kv_heads, head_size


def read_experts(settings: Settings, experts_name: str, chosen_name: str) -> tuple[int, int]:
    """Gives the number of experts, and how many of them a token goes to."""
    experts = settings.size(experts_name)
    chosen = settings.size(chosen_name)
    if chosen > experts:
        raise settings.refusal(chosen_name, f"at most the {experts} experts")
    return experts, chosen


def plain_frequencies(base: float, head_size: int) -> list[float]:
    return [base ** (-index / head_size) for index in range(0, head_size, 2)]


def _read_settings(path: Path) -> Settings:
    """Gives the file's settings as transformers completes and renames them."""
    stored = Settings(path.name, read_json(path))
    model_type = stored.choice("model_type", *_MODEL_TYPES)
    if stored.get("model_type") is None:
        raise stored.refusal("model_type", " or ".join(map(repr, _MODEL_TYPES)))
    for name, neutral in _NEUTRAL.items():
        stored.choice(name, *neutral)
    stored.size("num_hidden_layers", 1, _MOST_LAYERS)
    stored.size("num_attention_heads", 1)
    for name in ("rope_scaling", "rope_parameters"):
        rotary = stored.get(name, {})
        if not isinstance(rotary, dict) or any(isinstance(v, dict) for v in rotary.values()):
            raise stored.refusal(name, "one object of settings for all layers")

    if model_type == "mistral" and "layer_types" in stored.values:
        model_type = "ministral"  # as transformers does when it reads a file
    # Given values and no path, transformers cannot find a model's own code to run.
    values = {name: value for name, value in stored.values.items() if name not in _UNUSED}
    auto_config = import_transformers().AutoConfig
    try:
        config = auto_config.for_model(**values | {"model_type": model_type})
        config.standardize_rope_params()  # as its models do, once every setting is in place
    except Exception as error:  # its checks raise many kinds
        raise CheckpointError(f"{path.name}: {' '.join(str(error).split())}") from error
    return Settings(path.name, config.to_dict())


def _windows(settings: Settings, model_type: str, layers: int, context: int) -> tuple[int, ...]:
    is_on = settings.get("sliding_window") is not None
    window = min(settings.size("sliding_window"), context) if is_on else context
    if model_type == "llama" and window < context:
        raise settings.refusal("sliding_window", "null, as the type 'llama' has no window")
    windows = {"full_attention": context} | ({"sliding_attention": window} if is_on else {})
    kinds = None if model_type == "mixtral" else settings.get("layer_types")
    if kinds is None:
        return (window,) * layers
    if not isinstance(kinds, list) or len(kinds) != layers or set(map(str, kinds)) - set(windows):
        raise settings.refusal("layer_types", f"{' or '.join(windows)} for each of {layers} layers")
    return tuple(windows[kind] for kind in kinds)


def _rotary_frequencies(settings: Settings, head_size: int) -> tuple[float, ...]:
    rotary = settings._replace(values=settings.get("rope_parameters"))
    kind = rotary.choice("rope_type", "default", "linear", "llama3")
    rotary.choice("partial_rotary_factor", 1)

    frequencies = plain_frequencies(rotary.positive("rope_theta"), head_size)
    if kind == "linear":
        frequencies = [frequency / rotary.positive("factor") for frequency in frequencies]
    elif kind == "llama3":
        frequencies = [_llama3_frequency(frequency, rotary) for frequency in frequencies]
    return tuple(frequencies)


def _llama3_frequency(frequency: float, rotary: Settings) -> float:
    """Slows the pairs that turned few times in the training context, and keeps the fast ones."""
    few, many = rotary.positive("low_freq_factor"), rotary.positive("high_freq_factor")
    turns = rotary.size("original_max_position_embeddings") * frequency / math.tau
    kept = 0.0 if turns <= few else 1.0 if turns >= many else (turns - few) / (many - few)
    return frequency * (kept + (1 - kept) / rotary.positive("factor"))
