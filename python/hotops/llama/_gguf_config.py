"""Reads a GGUF file's settings, and refuses by name what the runner does not implement."""

import math
from collections import ChainMap
from collections.abc import Sequence
from typing import Any, cast

from hotops._formats import FLOATS
from hotops.llama._families import FAMILIES
from hotops.llama._family import Family
from hotops.llama._files import CheckpointError
from hotops.llama._gguf_file import GgufFile
from hotops.llama._gguf_vocabulary import Vocabulary
from hotops.llama._names import LONG_ROPE_FACTORS, ROTARY_FACTORS
from hotops.llama._rotary import Rotary, plain_frequencies, slowed, yarn
from hotops.llama._settings import Settings
from hotops.llama._sizes import fields_by_layer, read_sizes

# Settings that would change the result, and the values with which they do not.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "attention.causal": (True,),
    **dict.fromkeys(["attention.rope_pattern", "rope.dimension_sections"], (None,)),
    **dict.fromkeys(["swiglu_clamp", "swiglu_clamp_exp", "swiglu_clamp_shexp"], (None,)),
    **dict.fromkeys(["rope.scaling.alpha", "rope.scaling.yarn_log_multiplier"], (0,)),
    "rope.scaling.yarn_ext_factor": (1, -1),
    **dict.fromkeys(["attention.clamp_kqv", "attention.max_alibi_bias", "attention.scale"], (0,)),
    **dict.fromkeys(["attn_logit_softcapping", "final_logit_softcapping"], (0,)),
    **dict.fromkeys(["embedding_scale", "residual_scale", "logit_scale"], (0, 1)),
    **dict.fromkeys(["expert_weights_scale", "expert_group_count"], (0, 1)),
    "nextn_predict_layers": (0,),
}


def read_gguf_config(file: GgufFile, families: Sequence[type[Family]] = FAMILIES) -> Family:
    """An engine that has only some `families` names them, and the others are refused."""
    file.settings.choice("general.type", "model")
    file.settings.choice("prism.hadamard.version", None)  # weights that are stored rotated
    known = dict.fromkeys(each.architecture for each in families if each.architecture)
    architecture = file.settings.choice("general.architecture", *known)
    settings = file.settings._replace(prefix=f"{architecture}.", is_gguf=True)
    experts = settings.count("expert_count")
    fitting = (f for f in families if bool(f.experts_setting) == bool(experts))
    if not (family := next((f for f in fitting if f.architecture == architecture), None)):
        raise settings.refusal("expert_count", "0" if experts else "a positive number")
    defaults = {settings.prefix + name: value for name, value in family.gguf_defaults.items()}
    settings = settings._replace(values=ChainMap(cast(Any, settings.values), defaults))
    fields = read_sizes(settings, experts)
    head = {"attention.value_length": (fields["head_size"],)}
    for name in sorted((neutral := _NEUTRAL | head).keys() - family.heeds):
        settings.choice(name, *neutral[name])
    if fields["layers"] > len(file.names):
        raise settings.refusal("block_count", f"fewer, as there are {len(file.names)} tensors")
    if (spare := settings.count("nextn_predict_layers")) >= fields["layers"]:
        raise settings.refusal("nextn_predict_layers", f"fewer than the {fields['layers']} layers")
    fields["layers"] -= spare
    if not (vocab_size := math.prod(file.describe("token_embd.weight")[1][:-1])):
        raise CheckpointError(f"{file.path}: tensor 'token_embd.weight' is empty")
    fields.update(
        vocab_size=vocab_size,
        tied_embeddings="output.weight" not in file.names,
        qkv_bias="blk.0.attn_q.bias" in file.names,
        output_bias="blk.0.attn_output.bias" in file.names,
        mlp_bias="blk.0.ffn_down.bias" in file.names,
        eos_tokens=Vocabulary(file.settings).end_tokens,
        rotary_interleaved=family.gguf_interleaves,
    )
    fields |= family.read_own(settings)
    fields |= _by_layer(file, settings, family, fields)
    return family(**fields)


def _by_layer(
    file: GgufFile, settings: Settings, family: type[Family], sizes: dict[str, Any]
) -> dict[str, Any]:
    context, size = sizes["context_length"], sizes["head_size"]
    if "partial_rotary_factor" in family.heeds:
        size = settings.size("rope.dimension_count", size, most=size)
    if size % 2:
        raise settings.refusal("rope.dimension_count", "an even number")
    for name in "rope.dimension_count", "rope.dimension_count_swa":
        settings.choice(name, size)
    if not (period := family.gguf_window_period):
        for name in "attention.sliding_window_pattern", "rope.freq_base_swa":
            settings.choice(name, None)
    window = settings.count("attention.sliding_window")
    pattern = settings.pattern("attention.sliding_window_pattern", sizes["layers"], period)
    windows = [window * is_sliding for is_sliding in pattern]
    base = settings.positive("rope.freq_base", 1e4)
    near_base = settings.positive("rope.freq_base_swa", family.gguf_window_base or base)
    far, near = (_read_rotary(file, settings, each, size, context) for each in (base, near_base))
    if family.gguf_window_base:
        near = Rotary(plain_frequencies(near_base, size))
    return fields_by_layer(context, windows, [near if each else far for each in windows])


def _read_rotary(
    file: GgufFile, settings: Settings, base: float, size: int, context: int
) -> Rotary:
    scaling = settings._replace(prefix=f"{settings.prefix}rope.scaling.")
    kind = scaling.choice("type", "linear", "none", "yarn", "longrope")
    if scaling.get("factor") is None:
        factor = settings.positive_or("rope.scale_linear", 1)
    else:
        factor = scaling.positive_or("factor", 1)
    original = scaling.count("original_context_length") or context
    if kind == "yarn":
        turns = scaling.positive_or("yarn_beta_fast", 32), scaling.positive_or("yarn_beta_slow", 1)
        rotary = yarn(base, size, factor, original, turns, scaling.get("yarn_truncate", True))
        # The converter stores transformers' `attention_factor` here. One below 1 is vLLM's
        # `attn_factor`, which neither transformers nor llama.cpp applies.
        if (magnitude := scaling.positive_or("yarn_attn_factor", 0)) >= 1:
            rotary = rotary._replace(magnitude=magnitude)
    else:
        rotary = Rotary(slowed(plain_frequencies(base, size), factor if kind == "linear" else 1))
    plain, magnitude = rotary.frequencies, rotary.magnitude * scaling.positive("attn_factor", 1)
    if ROTARY_FACTORS in file.names:  # Llama 3's scaling is stored as its result
        rotary = rotary._replace(frequencies=_slowed_by(file, ROTARY_FACTORS, plain))
    elif kind == "longrope" or file.names & set(LONG_ROPE_FACTORS):
        short, long = (_slowed_by(file, name, plain) for name in LONG_ROPE_FACTORS)
        rotary = Rotary(short, long_frequencies=long, short_context=original)
    return rotary._replace(magnitude=magnitude)


def _slowed_by(file: GgufFile, name: str, frequencies: tuple[float, ...]) -> tuple[float, ...]:
    format, shape = file.describe(name)
    fits = format in FLOATS.values() and shape == (len(frequencies),)
    if not fits or not ((factors := file.read(name)) > 0).all():
        raise CheckpointError(
            f"{file.path}: tensor '{name}' is not {len(frequencies)} positive floats"
        )
    return slowed(frequencies, factors.tolist())
