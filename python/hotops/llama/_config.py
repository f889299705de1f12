"""Reads config.json through transformers, and refuses by name what is not implemented."""

import math
from pathlib import Path

from hotops.llama._families import FAMILIES
from hotops.llama._family import Family
from hotops.llama._files import CheckpointError, read_json
from hotops.llama._folder_tokenizer import import_transformers
from hotops.llama._settings import Settings
from hotops.llama._sizes import plain_frequencies, read_sizes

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


def read_config(folder: Path) -> Family:
    family, settings = _read_settings(folder / "config.json")
    generation_file = folder / "generation_config.json"
    generation = Settings(generation_file.name, read_json(generation_file, optional=True))
    experts = settings.size(family.experts_setting) if family.experts_setting else 0
    fields = read_sizes(settings, experts)
    heeded = {name for name in family.heeds if settings.get(name)}
    fields.update(
        vocab_size=settings.size("vocab_size"),
        tied_embeddings=bool(settings.get("tie_word_embeddings")),
        qkv_bias="attention_bias" in heeded,
        output_bias="attention_bias" in heeded,
        mlp_bias="mlp_bias" in heeded,
        eos_tokens=generation.tokens("eos_token_id") or settings.tokens("eos_token_id"),
        windows=_windows(settings, family, fields["layers"]),
    )
    fields |= family.read_own(settings)
    if "rotary_frequencies" not in fields:
        fields["rotary_frequencies"] = _rotary_frequencies(settings, fields["head_size"])
    return family(**fields)


def _read_settings(path: Path) -> tuple[type[Family], Settings]:
    """Gives the file's settings as transformers completes and renames them."""
    values = {name: value for name, value in read_json(path).items() if name not in _UNUSED}
    stored, families = Settings(path.name, values), {each.model_type: each for each in FAMILIES}
    if stored.get("model_type") is None:
        raise stored.refusal("model_type", " or ".join(map(repr, families)))
    family = families[stored.choice("model_type", *families)]
    family.edit_folder(values)
    for name in sorted(_NEUTRAL.keys() - family.heeds):
        stored.choice(name, *_NEUTRAL[name])
    stored.size("num_hidden_layers", 1, _MOST_LAYERS)
    stored.size("num_attention_heads", 1)
    for name in {"rope_scaling", "rope_parameters"}.difference(family.heeds):
        rotary = stored.get(name, {})
        if not isinstance(rotary, dict) or any(isinstance(v, dict) for v in rotary.values()):
            raise stored.refusal(name, "one object of settings for all layers")

    auto_config = import_transformers().AutoConfig
    try:
        config = auto_config.for_model(**values)  # with no path, it finds no model's code to run
        config.standardize_rope_params()  # as its models do, once every setting is in place
    except Exception as error:  # its checks raise many kinds
        raise CheckpointError(f"{path.name}: {' '.join(str(error).split())}") from error
    return family, Settings(path.name, config.to_dict())


def _windows(settings: Settings, family: type[Family], layers: int) -> tuple[int, ...]:
    context = settings.size("max_position_embeddings")
    is_on = settings.get("sliding_window") is not None
    window = min(settings.size("sliding_window"), context) if is_on else context
    if window < context and "sliding_window" not in family.heeds:
        raise settings.refusal("sliding_window", f"null, as '{family.model_type}' has no window")
    windows = {"full_attention": context} | ({"sliding_attention": window} if is_on else {})
    if (kinds := settings.get("layer_types")) is None:
        return (window,) * layers
    if not isinstance(kinds, list) or len(kinds) != layers or set(map(str, kinds)) - set(windows):
        raise settings.refusal("layer_types", f"{' or '.join(windows)} for each of {layers} layers")
    return tuple(windows[kind] for kind in kinds)


def _rotary_frequencies(settings: Settings, head_size: int) -> tuple[float, ...]:
    rotary = settings._replace(values=settings.get("rope_parameters"))
    kind = rotary.choice("rope_type", "default", "linear", "llama3")
    rotary.choice("partial_rotary_factor", 1)
    slowing = rotary.positive("factor") if kind == "linear" else 1
    frequencies = plain_frequencies(rotary.positive("rope_theta"), head_size, slowing)
    return tuple(_llama3_frequency(f, rotary) if kind == "llama3" else f for f in frequencies)


def _llama3_frequency(frequency: float, rotary: Settings) -> float:
    """Slows the pairs that turned few times in the training context, and keeps the fast ones."""
    few, many = rotary.positive("low_freq_factor"), rotary.positive("high_freq_factor")
    turns = rotary.size("original_max_position_embeddings") * frequency / math.tau
    kept = 0.0 if turns <= few else 1.0 if turns >= many else (turns - few) / (many - few)
    return frequency * (kept + (1 - kept) / rotary.positive("factor"))
