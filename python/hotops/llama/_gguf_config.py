"""Reads a GGUF file's settings, and refuses by name what the runner does not implement."""

import math

from hotops._formats import FLOATS
from hotops.llama._families import FAMILIES
from hotops.llama._family import Family
from hotops.llama._files import CheckpointError
from hotops.llama._gguf_file import GgufFile
from hotops.llama._gguf_vocabulary import Vocabulary
from hotops.llama._names import ROTARY_FACTORS
from hotops.llama._settings import Settings
from hotops.llama._sizes import plain_frequencies, read_sizes

# Settings that would change the result, and the values with which they do not.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "attention.causal": (True,),
    "attention.sliding_window_pattern": (None,),
    "rope.scaling.attn_factor": (1,),
    **dict.fromkeys(["attention.clamp_kqv", "attention.max_alibi_bias", "attention.scale"], (0,)),
    **dict.fromkeys(["attn_logit_softcapping", "final_logit_softcapping"], (0,)),
    **dict.fromkeys(["embedding_scale", "residual_scale", "logit_scale"], (0, 1)),
    **dict.fromkeys(["expert_weights_scale", "expert_group_count"], (0, 1)),
    "nextn_predict_layers": (0,),
}


def read_gguf_config(file: GgufFile) -> Family:
    file.settings.choice("general.type", "model")
    file.settings.choice("prism.hadamard.version", None)  # weights that are stored rotated
    known = dict.fromkeys(each.architecture for each in FAMILIES if each.architecture)
    architecture = file.settings.choice("general.architecture", *known)
    settings = file.settings._replace(prefix=f"{architecture}.", is_gguf=True)
    experts = settings.size("expert_count") if settings.get("expert_count") else 0
    fitting = (f for f in FAMILIES if bool(f.experts_setting) == bool(experts))
    if not (family := next((f for f in fitting if f.architecture == architecture), None)):
        raise settings.refusal("expert_count", "0" if experts else "a positive number")
    fields = read_sizes(settings, experts)
    head = dict.fromkeys(["attention.value_length", "rope.dimension_count"], (fields["head_size"],))
    for name in sorted((neutral := _NEUTRAL | head).keys() - family.heeds):
        settings.choice(name, *neutral[name])
    if fields["layers"] > len(file.names):
        raise settings.refusal("block_count", f"fewer, as there are {len(file.names)} tensors")
    window = fields["context_length"]
    if settings.get("attention.sliding_window"):
        window = min(window, settings.size("attention.sliding_window"))
    if not (vocab_size := math.prod(file.describe("token_embd.weight")[1][:-1])):
        raise CheckpointError(f"{file.path}: tensor 'token_embd.weight' is empty")
    fields.update(
        vocab_size=vocab_size,
        tied_embeddings="output.weight" not in file.names,
        qkv_bias="blk.0.attn_q.bias" in file.names,
        output_bias="blk.0.attn_output.bias" in file.names,
        mlp_bias="blk.0.ffn_down.bias" in file.names,
        eos_tokens=Vocabulary(file.settings).end_tokens,
        windows=(window,) * fields["layers"],
        rotary_frequencies=_rotary_frequencies(file, settings, fields["head_size"]),
        rotary_interleaved=family.gguf_interleaves,
    )
    fields |= family.read_own(settings)
    return family(**fields)


def _rotary_frequencies(file: GgufFile, settings: Settings, head_size: int) -> tuple[float, ...]:
    name = "rope.scaling.factor"
    if settings.get(name) is None:
        name = "rope.scale_linear"
    is_linear = settings.choice("rope.scaling.type", "linear", "none") == "linear"
    slowing = settings.positive(name) if is_linear and settings.get(name) else 1
    frequencies = plain_frequencies(settings.positive("rope.freq_base", 1e4), head_size, slowing)
    if ROTARY_FACTORS not in file.names:
        return tuple(frequencies)
    # Llama 3's scaling is stored as its result, a divisor for each frequency.
    format, shape = file.describe(ROTARY_FACTORS)
    fits = format in FLOATS.values() and shape == (len(frequencies),)
    if not fits or not ((factors := file.read(ROTARY_FACTORS)) > 0).all():
        raise CheckpointError(
            f"{file.path}: tensor '{ROTARY_FACTORS}' is not {len(frequencies)} positive floats"
        )
    return tuple(f / factor for f, factor in zip(frequencies, factors.tolist(), strict=True))
