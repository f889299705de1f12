"""Small random checkpoints written by transformers, ways to alter them, and reference results."""

import copy
import json
import re

import pytest
import safetensors.numpy
import safetensors.torch
import tokenizers
import torch
import transformers
from tokenizers import decoders, models, pre_tokenizers

from hotops.llama import CheckpointError, Model
from support.frameworks import to_torch
from support.published import KINDS

VOCAB = 260  # 256 bytes, then the special tokens
SPECIAL_TOKENS = ["<s>", "</s>", "<turn>", "<pad>"]
BOS, EOS, TURN = 256, 257, 258
CONTEXT = 300
# No size is a multiple of a wide vector, and the heads do not add up to the hidden size.
SIZES = {
    "vocab_size": VOCAB,
    "hidden_size": 42,
    "intermediate_size": 76,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 12,
    "max_position_embeddings": CONTEXT,
    "rms_norm_eps": 1e-3,
    "bos_token_id": BOS,
    "eos_token_id": EOS,
    "pad_token_id": None,
}
# Rows that are whole blocks of quantized weights. With a hidden size of 256, all are of any type.
BLOCK_SIZES = {
    "hidden_size": 96,
    "intermediate_size": 256,
    "num_attention_heads": 8,
    "head_dim": 32,
    "spread": 0.06,
}
EXPERTS = {"model_type": "mixtral", "num_local_experts": 5, "num_experts_per_tok": 2}
# Rounding can send a token to another expert, and move its logits by any amount. Here it cannot.
ALL_EXPERTS = EXPERTS | {"num_experts_per_tok": 5}
LLAMA3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 9.375}
YARN |= {"original_max_position_embeddings": 32}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 500.0, "original_max_position_embeddings": 64}
LONG_ROPE |= {"short_factor": [1, 1.1, 1.2, 1.4, 1.7, 2], "long_factor": [1.3, 2, 3, 4, 5, 6]}
_GEMMA = {"sliding_window": 9, "query_pre_attn_scalar": 12, "final_logit_softcapping": 3.0}
_NO_HEAD_SIZE = {"hidden_size": 72}  # which their GGUF files lack
# Much of what each family can do, as far as its GGUF files can state it.
FAMILIES = {
    "qwen3_moe": {
        **{"num_experts": 5, "num_experts_per_tok": 2, "norm_topk_prob": True},
        **{"moe_intermediate_size": 22, "rope_parameters": YARN},
    },
    "gemma2": _GEMMA | {"attn_logit_softcapping": 2.0},
    "gemma3_text": {
        **_GEMMA,
        "num_hidden_layers": 6,
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "rope_theta": 900.0, "factor": 8.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        },
    },
    "phi3": {
        **_NO_HEAD_SIZE,
        **{"sliding_window": 40, "original_max_position_embeddings": 64},
        "rope_parameters": LONG_ROPE
        | {"partial_rotary_factor": 0.5, "short_factor": [1, 1.2, 2], "long_factor": [1.3, 3, 6]},
    },
    "granite": {
        **_NO_HEAD_SIZE,
        **{"embedding_multiplier": 3.0, "residual_multiplier": 0.4},
        **{"attention_multiplier": 0.1, "logits_scaling": 2.5},
    },
    "smollm3": {"num_hidden_layers": 4, "rope_parameters": YARN},
    "olmo2": {},
    "glm4_moe": {
        **{"n_routed_experts": 12, "num_experts_per_tok": 3, "n_group": 3, "topk_group": 2},
        **{"moe_intermediate_size": 22, "n_shared_experts": 2, "routed_scaling_factor": 2.5},
        **{"num_hidden_layers": 3, "attention_bias": True, "use_qk_norm": True},
    },
    "gpt_oss": {
        **{"num_local_experts": 5, "num_experts_per_tok": 2, "sliding_window": 9},
        "rope_parameters": YARN | {"truncate": False, "beta_fast": 4.0},
    },
}


def write_model(
    folder, model_type="llama", dtype=torch.float32, shard_size="1GB", spread=0.2, **settings
):
    config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(SIZES | settings))
    model = transformers.AutoModelForCausalLM.from_config(config)
    generator = torch.Generator().manual_seed(0)
    # transformers starts with unit norms, zero biases and flat attention, which hide mistakes.
    for name, parameter in model.named_parameters():
        mean, deviation = ("gemma" not in model_type, 0.2) if "norm" in name else (0, spread)
        parameter.data.normal_(mean, deviation, generator=generator)
    for name, buffer in model.named_buffers():
        if name.endswith("correction_bias"):
            buffer.normal_(0, 0.2, generator=generator)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    write_byte_tokenizer(folder)
    return folder


def write_published(folder, kind, model_type="llama", **settings):
    """Quantizes a model as `KINDS[kind]`, and gives transformers' model of the same weights.

    Every token goes to all the experts, since rounding could change a choice among them.
    """
    sizes = BLOCK_SIZES | {"hidden_size": 192, "num_attention_heads": 4, "intermediate_size": 128}
    if model_type in ("qwen3_moe", "gpt_oss"):
        sizes |= {"num_local_experts": 3, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
    write_model(folder, model_type, **sizes | settings)
    kind, is_mxfp4 = KINDS[kind], kind == "mxfp4"
    tensors = {}

    def quantize(floats):
        for name, weight in floats.items():
            if not name.endswith("_proj" if is_mxfp4 else "_proj.weight"):
                tensors[name] = weight.numpy()
                continue
            matrix = weight.mT if is_mxfp4 else weight
            stored, values = kind.make(matrix.numpy())
            matrix.copy_(torch.from_numpy(values))
            prefix = f"{name}_" if is_mxfp4 else name.removesuffix("weight")
            tensors.update({prefix + suffix: each for suffix, each in stored.items()})

    edit_tensors(folder, quantize)
    reference = copy.deepcopy(load_reference(folder))  # which may be a map of the file
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    edit_json(folder / "config.json", quantization_config=kind.config)
    return reference


def write_byte_tokenizer(folder):
    """One token for each byte, so that any other character than ASCII spans several."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(models.BPE({c: i for i, c in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))


def edit_json(path, drop=(), **changes):
    contents = json.loads(path.read_text()) if path.exists() else {}
    kept = {name: value for name, value in contents.items() if name not in drop}
    path.write_text(json.dumps(kept | changes))


def edit_tensors(folder, edit):
    """Calls `edit` on the dictionary of a one-file checkpoint's tensors, and saves it."""
    path = folder / "model.safetensors"
    tensors = safetensors.torch.load(path.read_bytes())
    edit(tensors)
    safetensors.torch.save_file(tensors, path, metadata={"format": "pt"})


def random_tokens(count, seed=0, vocab=256):
    return torch.randint(vocab, (count,), generator=torch.Generator().manual_seed(seed)).tolist()


def load_reference(folder, dtype=torch.float32):
    # By default the experts refuse rows of odd sizes, and attention ignores Gemma's soft cap.
    is_capped = transformers.AutoConfig.from_pretrained(folder).model_type == "gemma2"
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=dtype,
        experts_implementation="eager",
        attn_implementation="eager" if is_capped else None,
    ).eval()


@torch.no_grad()
def reference_logits(reference, tokens, last):
    """The logits after each of the `last` tokens, from one pass without a cache."""
    return reference(torch.tensor([tokens]), logits_to_keep=last).logits[0].float()


def stepwise_logits(model, tokens, last):
    """The same from the runner: a prefill, and then a decode step for each remaining token."""
    split = len(tokens) - last + 1
    rows = [to_torch(model.prefill([tokens[:split]]))]
    rows += [to_torch(model.decode([token])) for token in tokens[split:]]
    return torch.cat(rows)


def assert_within_rounding(logits, expected):
    """Float32 rounding comes to some 1e-6 of the largest logit; one bfloat16 step to 1e-3."""
    torch.testing.assert_close(logits, expected, rtol=0, atol=5e-5 * expected.abs().max().item())


def assert_near_quantized(logits, expected):
    """Rounding inputs to 8 bits moves logits by 1 to 3%, and weights to 4 by 15 or more."""
    errors = (logits - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert errors.max() < 0.04, errors
    torch.testing.assert_close(logits, expected, rtol=0, atol=0.05 * expected.abs().max().item())


def assert_refused(model, *words, load=Model):
    with pytest.raises(CheckpointError, match=".*".join(map(re.escape, words))):
        load(model)


def rms_error(logits, expected):
    return (logits - expected).square().mean().sqrt().item()


def columns(steps):
    """Each sequence's tokens, from the steps that `generate` yields."""
    return [[t for t in column if t is not None] for column in zip(*steps, strict=True)]
