"""Reads a GGUF file's settings, and refuses by name what the runner does not implement."""

import math

from hotops._formats import FLOATS
from hotops.llama._config import Config, plain_frequencies, read_experts, read_heads
from hotops.llama._files import CheckpointError
from hotops.llama._gguf_file import GgufFile
from hotops.llama._gguf_tokenizer import end_tokens
from hotops.llama._names import ROTARY_FACTORS
from hotops.llama._settings import Settings

# Settings that would change the result, and the values with which they do not.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "attention.causal": (True,),
    "attention.clamp_kqv": (0,),
    "attention.max_alibi_bias": (0,),
    "attention.scale": (0,),
    "attention.sliding_window_pattern": (None,),
    "attn_logit_softcapping": (0,),
    "final_logit_softcapping": (0,),
    "embedding_scale": (0, 1),
    "residual_scale": (0, 1),
    "logit_scale": (0, 1),
    "expert_weights_scale": (0, 1),
    "expert_group_count": (0, 1),
    "nextn_predict_layers": (0,),
    "rope.scaling.attn_factor": (1,),
}


def read_gguf_config(file: GgufFile) -> Config:
    file.settings.choice("general.type", "model")
    file.settings.choice("prism.hadamard.version", None)  # weights that are stored rotated
    architecture = file.settings.choice("general.architecture", "llama", "qwen2", "qwen3")
    settings = file.settings._replace(prefix=f"{architecture}.")
    heads, kv_heads, head_size = read_heads(
        settings,
        "embedding_length",
        "attention.head_count",
        "attention.head_count_kv",
        "attention.key_length",
    )
    settings.choice("attention.value_length", head_size)
    settings.choice("rope.dimension_count", head_size)
    for name, values in _NEUTRAL.items():
        settings.choice(name, *values)

    layers, context_length = settings.size("block_count"), settings.size("context_length")
    if layers > len(file.names):
        raise settings.refusal("block_count", f"fewer, as there are {len(file.names)} tensors")
    window = context_length
    if settings.get("attention.sliding_window"):
        window = min(window, settings.size("attention.sliding_window"))
    experts = experts_per_token = 0
    if settings.get("expert_count"):
        experts, experts_per_token = read_experts(settings, "expert_count", "expert_used_count")
    _, embedding_shape = file.describe("token_embd.weight")
    if not (vocab_size := math.prod(embedding_shape[:-1])):
        raise CheckpointError(f"{file.path}: tensor 'token_embd.weight' is empty")
    return Config(
        vocab_size=vocab_size,
        hidden_size=settings.size("embedding_length"),
        intermediate_size=settings.size("feed_forward_length"),
        layers=layers,
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        context_length=context_length,
        experts=experts,
        experts_per_token=experts_per_token,
        norm_eps=settings.positive("attention.layer_norm_rms_epsilon"),
        tied_embeddings="output.weight" not in file.names,
        qk_norm=architecture == "qwen3",
        qkv_bias="blk.0.attn_q.bias" in file.names,
        output_bias="blk.0.attn_output.bias" in file.names,
        mlp_bias="blk.0.ffn_down.bias" in file.names,
        eos_tokens=end_tokens(file.settings),
        windows=(window,) * layers,
        rotary_frequencies=_rotary_frequencies(file, settings, head_size),
        # For this architecture, llama.cpp's converter reorders the rows of queries and keys.
        rotary_interleaved=architecture == "llama",
    )


def _rotary_frequencies(file: GgufFile, settings: Settings, head_size: int) -> tuple[float, ...]:
    frequencies = plain_frequencies(settings.positive("rope.freq_base", 10000.0), head_size)
    name = "rope.scaling.factor"
    if settings.get(name) is None:
        name = "rope.scale_linear"
    if settings.choice("rope.scaling.type", "linear", "none") == "linear" and settings.get(name):
        frequencies = [frequency / settings.positive(name) for frequency in frequencies]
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
