"""Quantized checkpoints, as they are published, give the logits of the same weights as floats."""

import numpy as np
import pytest
import safetensors.numpy

from hotops.checkpoints import scheme_of
from hotops.llama import Model, _model
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._ranks import OneRank
from support.llama_models import (
    assert_near_quantized,
    assert_refused,
    edit_json,
    random_tokens,
    reference_logits,
    stepwise_logits,
    write_published,
)
from support.published import KINDS

TOKENS = random_tokens(12)
DOWN = "model.layers.1.mlp.down_proj"


def assert_matches(folder, reference, **options):
    model = Model(folder, cache_tokens=64, chunk_tokens=16, **options)
    assert_near_quantized(stepwise_logits(model, TOKENS, 3), reference_logits(reference, TOKENS, 3))


def edit_arrays(folder, edit):
    tensors = safetensors.numpy.load((path := folder / "model.safetensors").read_bytes())
    edit(tensors)
    safetensors.numpy.save_file(tensors, path)


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"mxfp4"}))
def test_each_kind(tmp_path, kind):
    assert_matches(tmp_path, write_published(tmp_path, kind))


@pytest.mark.parametrize(
    ("kind", "family"),
    [
        ("gptq", "qwen3_moe"),
        ("fp8_block", "qwen3_moe"),
        ("awq", "phi3"),
        ("gptq_act_order", "phi3"),
    ],
)
def test_experts_and_fused_tensors(tmp_path, kind, family):
    assert_matches(tmp_path, write_published(tmp_path, kind, family))


@pytest.mark.parametrize(("kind", "family"), [("gptq_act_order", "qwen2"), ("mxfp4", "gpt_oss")])
def test_in_16_bits_on_each_device(tmp_path, device, kind, family):
    reference = write_published(tmp_path, kind, family, num_hidden_layers=1)
    assert_matches(tmp_path, reference, device=device, dtype="float16")


def test_modules_that_share_an_input_may_differ_in_its_order(tmp_path):
    def reverse_groups(tensors):
        for name, array in tensors.items():
            if ("q_proj" in name or "up_proj" in name) and not name.endswith("qweight"):
                is_order = name.endswith("g_idx")
                tensors[name] = array.max() - array if is_order else array[::-1].copy()

    reference = write_published(tmp_path, "gptq_act_order")
    edit_arrays(tmp_path, reverse_groups)
    assert_matches(tmp_path, reference)


def test_tensors_without_effect(tmp_path):
    reference = write_published(tmp_path, "gptq")
    idle = {f"{DOWN}.bias": np.zeros(192, np.float16), f"{DOWN}.input_scale": np.ones(1, "f4")}
    edit_arrays(tmp_path, lambda tensors: tensors.update(idle))
    assert_matches(tmp_path, reference)
    edit_arrays(tmp_path, lambda tensors: tensors.update({f"{DOWN}.bias": np.ones(192, "f2")}))
    assert_refused(tmp_path, f"{DOWN}.bias", "no place")


def test_a_module_is_described_without_converting_it(tmp_path, monkeypatch):
    for kind in "awq_g128", "gptq_v2", "compressed_int4_act_order":
        write_published(folder := tmp_path / kind, kind, num_hidden_layers=1)
        scheme, sizes = scheme_of(KINDS[kind].config), []

        def convert(tensors, original=scheme.convert, sizes=sizes):
            sizes.append((weight := original(tensors)).blocks.size)
            return weight

        monkeypatch.setattr(scheme, "convert", convert)
        _, shape = Checkpoint(folder, scheme).describe("model.layers.0.mlp.down_proj.weight")
        assert (shape, sizes) == ((192, 128), [0])


def test_damaged_modules(tmp_path):
    write_published(tmp_path, "awq")
    assert_refused(tmp_path, "INT4_G32 already", load=lambda f: Model(f, quantize="q4_0"))
    edit_arrays(tmp_path, lambda t: t.update({f"{DOWN}.qzeros": t[f"{DOWN}.qzeros"][1:]}))
    assert_refused(tmp_path, DOWN, "'qzeros' has shape (3, 24)")
    edit_arrays(tmp_path, lambda tensors: tensors.pop(f"{DOWN}.scales"))
    assert_refused(tmp_path, DOWN, "no 'scales'")
    edit_json(tmp_path / "config.json", drop=["quantization_config"])
    assert_refused(tmp_path, "no tensor", "k_proj.weight")


def test_where_an_activation_order_is_refused(tmp_path, monkeypatch):
    write_published(tmp_path / "experts", "gptq_act_order", "qwen3_moe")
    assert_refused(tmp_path / "experts", "experts.0.gate_proj", "desc_act", "experts")
    write_published(tmp_path / "dense", "gptq_act_order")
    monkeypatch.setattr(_model, "OneRank", type("TwoRanks", (OneRank,), {"count": 2}))
    assert_refused(tmp_path / "dense", "o_proj", "desc_act", "ranks cannot share")
