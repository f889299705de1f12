"""Reads config.json through transformers, and refuses by name what is not implemented."""

from pathlib import Path
from typing import Any

from hotops.checkpoints import Scheme, scheme_of
from hotops.llama._families import FAMILIES
from hotops.llama._family import Family
from hotops.llama._files import CheckpointError, read_json
from hotops.llama._folder_tokenizer import import_transformers
from hotops.llama._rotary import read_rotary
from hotops.llama._settings import Settings
from hotops.llama._sizes import fields_by_layer, read_sizes

# Settings that would change transformers' result, and the values with which they do not.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "attention_chunk_size": (None,),
    "configuration_files": (None,),
    "hidden_act": ("silu", "swish"),
    "is_causal": (True,),
    "kv_sharing_modes": (None,),
    "per_layer_config": (None, {}),
    "rope_interleaved": (False,),
    "transformers_weights": (None,),
    "use_bidirectional_attention": (False,),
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
        quantization=_read_scheme(settings),
    )
    fields |= _by_layer(settings, family, fields) | family.read_own(settings)
    return family(**fields)


def _read_settings(path: Path) -> tuple[type[Family], Settings]:
    """Gives the file's settings as transformers completes and renames them."""
    stored = Settings(path.name, values := read_json(path))
    families = {name: f for f in FAMILIES for name in (f.model_type, f.wrapper_type) if name}
    if stored.get("model_type") is None:
        raise stored.refusal("model_type", " or ".join(map(repr, families)))
    family = families[stored.choice("model_type", *families)]
    if values["model_type"] == family.wrapper_type:
        values = _unwrapped(stored) | {"model_type": family.model_type}
    values = {name: value for name, value in values.items() if name not in _UNUSED}
    stored = Settings(path.name, values)
    family.edit_folder(values)
    for name in sorted(_NEUTRAL.keys() - family.heeds):
        stored.choice(name, *_NEUTRAL[name])
    if not isinstance(stored.get("quantization_config", {}), dict):
        raise stored.refusal("quantization_config", "an object")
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


def _unwrapped(wrapper: Settings) -> dict[str, Any]:
    if not isinstance(text := wrapper.get("text_config", {}), dict):
        raise wrapper.refusal("text_config", "an object")
    outer = {"tie_word_embeddings", "eos_token_id", "quantization_config", *_NEUTRAL}
    return text | {name: value for name, value in wrapper.values.items() if name in outer}


def _read_scheme(settings: Settings) -> Scheme | None:
    if (quantization := settings.get("quantization_config")) is None:
        return None
    try:
        return scheme_of(quantization)
    except ValueError as error:
        raise CheckpointError(f"{settings.file}: {error}") from error


def _by_layer(settings: Settings, family: type[Family], sizes: dict[str, Any]) -> dict[str, Any]:
    context, layers = sizes["context_length"], sizes["layers"]
    window = 0 if settings.get("sliding_window") is None else settings.size("sliding_window")
    if "sliding_window" not in family.heeds and 0 < window < context:
        raise settings.refusal("sliding_window", f"null, as '{family.model_type}' has no window")
    windows = {"full_attention": 0}
    if window:
        windows["sliding_attention"] = window if "sliding_window" in family.heeds else 0
    kinds = settings.get("layer_types", [[*windows][-1]] * layers)
    if not isinstance(kinds, list) or len(kinds) != layers or set(map(str, kinds)) - set(windows):
        raise settings.refusal("layer_types", f"{' or '.join(windows)} for each of {layers} layers")

    rotaries, may_be_partial = {}, "partial_rotary_factor" in family.heeds
    for kind in sorted(set(kinds)):
        values = settings.get("rope_parameters")
        own = settings._replace(
            values=values[kind] if "rope_parameters" in family.heeds else values
        )
        rotaries[kind] = read_rotary(own, sizes["head_size"], context, may_be_partial)
    if len({rotary.short_context for rotary in rotaries.values()} - {0}) > 1:
        raise settings.refusal("rope_parameters", "one original context length for all layers")
    return fields_by_layer(context, [windows[k] for k in kinds], [rotaries[k] for k in kinds])
