"""The KV cache's dtype, and results that do not depend on the batch."""

import pytest
import torch

from hotops import _cli
from hotops.llama import Model
from support import assert_same_bits, to_torch
from support.gguf_models import write_gguf
from support.llama_models import (
    BLOCK_SIZES,
    EXPERTS,
    edit_tensors,
    random_tokens,
    stepwise_logits,
    write_model,
)

TOKENS = random_tokens(70)


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def test_it_is_float16_only_for_a_quantized_model_in_float32(tmp_path):
    folder = write_model(tmp_path, **BLOCK_SIZES)
    for types, expected in ("F16", "float32"), ("Q4_0", "float16"):
        write_gguf(folder, path := tmp_path / "model.gguf", types)
        assert Model(path).cache_dtype == expected
    assert Model(folder).cache_dtype == "float32"
    assert Model(folder, quantize="q8_0").cache_dtype == "float16"
    assert Model(path, dtype="bfloat16").cache_dtype == "bfloat16"
    assert Model(path, cache_dtype="float32").cache_dtype == "float32"


@pytest.mark.parametrize(("cache_dtype", "step"), [("float16", 2**-11), ("bfloat16", 2**-8)])
def test_a_narrow_cache_costs_only_its_rounding(tiny, device, cache_dtype, step):
    model = Model(tiny, device=device, cache_dtype=cache_dtype, cache_tokens=128, chunk_tokens=50)
    found, expected = (stepwise_logits(each, TOKENS, 10) for each in (model, Model(tiny)))
    assert step / 20 < relative_error(found, expected) < 6 * step


def test_dtypes_that_are_refused(tiny, capsys):
    with pytest.raises(ValueError, match="'cache_dtype' is 'int8', expected 'float32'"):
        Model(tiny, cache_dtype="int8")
    words = ["generate", "Hi", f"--model={tiny}", "--dtype=bfloat16", "--cache-dtype=float16"]
    assert _cli.main(words) == 2
    assert "'cache_dtype' is 'float16', expected None or 'bfloat16'" in capsys.readouterr().err


def write_overflowing(folder, role):
    """Token 9 has a key or value beyond float16. A key's score is -inf for every query."""

    def enlarge(tensors):
        layer, table = "model.layers.0.self_attn", tensors["model.embed_tokens.weight"]
        table[:, 0], table[9, 0] = 0, 10
        slowest = BLOCK_SIZES["head_dim"] - 1  # the rotation all but leaves it alone
        tensors[f"{layer}.{role}_proj.weight"][slowest] = 0
        tensors[f"{layer}.{role}_proj.weight"][slowest, 0] = 2e4
        tensors[f"{layer}.q_proj.weight"][slowest :: slowest + 1] = 0
        tensors[f"{layer}.q_proj.bias"][slowest :: slowest + 1] = -1

    edit_tensors(write_model(folder, "qwen2", **BLOCK_SIZES), enlarge)
    return folder


@pytest.mark.parametrize("role", ["k", "v"])
@pytest.mark.parametrize("decoded", [1, 5], ids=["in prefill", "in a replayed step"])
def test_the_default_cache_widens_when_it_overflows(tmp_path, role, decoded):
    folder, tokens = write_overflowing(tmp_path, role), [1, 2, 3, 4, 9, 5, 6]
    model = Model(folder, quantize="q8_0")
    model.prefill([tokens[:4]])
    assert model.cache_dtype == "float16"
    expected = stepwise_logits(
        Model(folder, quantize="q8_0", cache_dtype="float32"), tokens, decoded
    )
    assert relative_error(stepwise_logits(model, tokens, decoded), expected) < 0.02
    assert (model.cache_dtype, model.lengths) == ("float32", (len(tokens),))


@pytest.mark.parametrize("role", ["k", "v"])
@pytest.mark.parametrize("argument", ["cache_dtype", "dtype"])
def test_float16_that_was_asked_for_raises_when_it_overflows(tmp_path, device, role, argument):
    folder = write_overflowing(tmp_path, role)
    model = Model(folder, device=device, cache_tokens=64, **{argument: "float16"})
    model.prefill([[1, 2, 3]])
    for length in 1, 8, 60:  # attention has kernels for few queries and for many
        with pytest.raises(RuntimeError, match=f"beyond 65,504.*use the '?{argument}"):
            model.prefill([[1, 9, *[3] * length]])


@pytest.mark.parametrize(
    ("settings", "types", "options"),
    [
        ({}, ["F32", "F16", "BF16"], {}),
        ({"tie_word_embeddings": True}, ["BF16"], {"dtype": "bfloat16"}),
        ({"tie_word_embeddings": True}, ["Q8_0", "Q4_0", "Q4_K", "Q6_K", "Q5_0"], {}),
        (EXPERTS, ["Q4_0"], {}),
    ],
    ids=["floats", "bfloat16", "blocks", "experts"],
)
def test_a_sequence_has_the_same_logits_alone_and_in_a_batch(tmp_path, settings, types, options):
    folder = write_model(tmp_path, **BLOCK_SIZES | settings | {"hidden_size": 256})
    write_gguf(folder, path := tmp_path / "m.gguf", lambda name: types[len(name) % len(types)])
    model = Model(path, **options)

    def logits(prompts, row):
        steps = [model.prefill(prompts)]
        steps += [model.decode([token] * len(prompts)) for token in range(4)]
        return torch.stack([to_torch(step)[row] for step in steps])

    prompt = random_tokens(62)
    alone = logits([prompt], 0)
    for lengths in [3], [270, 1], [5, 40, 1, 9, 17, 2, 64], [2] * 15:
        others = [random_tokens(length, seed=length) for length in lengths]
        assert_same_bits(logits([others[0], prompt, *others[1:]], 1), alone)
