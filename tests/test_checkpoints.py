"""hotops.checkpoints keeps every value of each published layout, or says why it cannot."""

import copy

import ml_dtypes
import numpy as np
import pytest
import torch

import hotops
from hotops import checkpoints
from support import published
from support.blocks import dequantized
from support.published import KINDS


def floats(*shape):
    generator = np.random.default_rng(0)
    # Some groups lie to one side of 0, so that zero points reach 0 and 15.
    return generator.normal(generator.normal(0, 3, (*shape[:-1], 1)), 1, shape).astype(np.float32)


def converted(config, tensors):
    return checkpoints.scheme_of(config).convert(tensors)


def assert_stands_for(weight, values):
    if weight.input_order is not None:
        values = np.take_along_axis(values, weight.input_order[..., None, :], -1)
    np.testing.assert_array_equal(dequantized(torch.tensor(weight.blocks), weight.format), values)


@pytest.mark.parametrize("shape", [(136, 576), (2, 3, 8, 256), (136, 4096)], ids=str)
@pytest.mark.parametrize("name", KINDS)
def test_every_value_is_kept(name, shape):
    scheme = checkpoints.scheme_of(KINDS[name].config)
    tensors, values = KINDS[name].make(floats(*shape))
    assert scheme.is_quantized(tensors) and set(tensors) <= set(scheme.suffixes)
    assert not scheme.is_quantized({"weight", "bias"})
    for array in tensors.values():
        array.flags.writeable = False
    weight = scheme.convert({**tensors, "bias": np.ones(3), "input_scale": np.ones(1)})
    assert_stands_for(weight, values)
    assert (weight.input_order is not None) == ("act_order" in name)


@pytest.mark.parametrize(
    ("size", "inputs", "format"),
    [(64, 256, "g32"), (128, 256, "g128"), (256, 512, "g128"), (-1, 256, "g128"), (-1, 96, "g32")],
)
def test_a_product_with_the_inputs_in_order(size, inputs, format):
    kind = published.gptq(size, sym=False, desc_act=True)
    tensors, values = kind.make(floats(21, inputs))
    weight = converted(kind.config, tensors)
    assert weight.format == f"int4_{format}"
    x = np.eye(inputs, dtype=np.float32)
    x = x if weight.input_order is None else x[:, weight.input_order]
    y = hotops.quantized_linear(x, hotops.pack(weight.blocks, weight.format), weight.format)
    np.testing.assert_allclose(y, values.T, atol=1e-5)


def test_mxfp4_is_what_transformers_reads():
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    generator = np.random.default_rng(1)
    blocks = generator.integers(0, 256, (2, 5, 3, 16), np.uint8)
    scales = generator.integers(100, 150, (2, 5, 3), np.uint8)
    expected = convert_moe_packed_tensors(
        torch.tensor(blocks), torch.tensor(scales), dtype=torch.float32
    )
    weight = converted(KINDS["mxfp4"].config, {"blocks": blocks, "scales": scales})
    assert_stands_for(weight, expected.mT.numpy())


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_fp8_blocks_are_what_transformers_reads(dtype):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    tensors, _ = KINDS["fp8_block"].make(floats(256, 384))
    tensors["weight_scale_inv"] = np.arange(120, 126, dtype=dtype).reshape(2, 3)
    codes = torch.tensor(tensors["weight"].view(np.uint8)).view(torch.float8_e4m3fn)
    scales = torch.tensor(tensors["weight_scale_inv"])
    expected = Fp8Dequantize(None)._dequantize_one(codes, scales, torch.float32)
    assert_stands_for(converted(KINDS["fp8_block"].config, tensors), expected.numpy())


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("gptq", lambda t: t.pop("g_idx")),
        ("gptq", lambda t: t["g_idx"].fill(0)),
        ("gptq", lambda t: t.pop("qzeros")),
        ("compressed_int4", lambda t: t.update(weight_g_idx=np.full(64, -1))),
        ("compressed_int4", lambda t: t.update(weight_zero_point=np.zeros((8, 2), np.int8))),
        ("compressed_fp8_channel", lambda t: t.update(weight_scale=t["weight_scale"][:, 0])),
        ("fp8_tensor", lambda t: t.update(weight_scale=t["weight_scale"].reshape(()))),
        ("awq", lambda t: t.update({k: np.asfortranarray(v) for k, v in t.items()})),
        ("gptq", lambda t: t.update({k: np.asfortranarray(v) for k, v in t.items()})),
    ],
)
def test_other_ways_to_save_the_same(name, change):
    tensors, values = KINDS[name].make(floats(8, 64))
    change(tensors)
    assert_stands_for(converted(KINDS[name].config, tensors), values)


def test_modules_of_one_checkpoint_may_differ():
    kinds = [KINDS[f"compressed_{name}"] for name in ("int4", "int4_channel", "fp8_block")]
    groups = {
        str(i): {**kind.config["config_groups"]["group_0"], "format": kind.config["format"]}
        for i, kind in enumerate(kinds)
    }
    config = {**kinds[0].config, "format": "mixed-precision", "config_groups": groups}
    for kind in kinds:
        tensors, values = kind.make(floats(136, 256))
        assert_stands_for(converted(config, tensors), values)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("awq", "quant_method", "bitsandbytes"),
        ("awq", "version", "gemv"),
        ("awq", "bits", 8),
        ("awq", "backend", "llm-awq"),
        ("gptq", "bits", 3),
        ("gptq", "group_size", 16),
        ("gptq", "checkpoint_format", "marlin"),
        ("fp8_block", "weight_block_size", [1, 32]),
        ("fp8_block", "fmt", "e5m2"),
        ("compressed_int4", "format", "marlin-24"),
        ("compressed_int4", "transform_config", {"config_groups": {"u": {}}}),
        ("compressed_int4", "num_bits", 8),
        ("compressed_int4", "strategy", "tensor_group"),
        ("compressed_fp8_tensor", "num_bits", 4),
    ],
)
def test_a_setting_that_is_not_supported_is_named(name, key, value):
    config = copy.deepcopy(KINDS[name].config)
    is_of_group = key in ("num_bits", "strategy")
    (config["config_groups"]["group_0"]["weights"] if is_of_group else config)[key] = value
    with pytest.raises(ValueError, match=key):
        checkpoints.scheme_of(config)


@pytest.mark.parametrize(
    ("name", "suffix", "change", "message"),
    [
        ("awq", "qzeros", None, "no 'qzeros'"),
        ("awq", "scales", lambda t: t[:1], r"'scales' .*expected \(2, 8\)"),
        ("awq", "qweight", lambda t: t.astype(np.float32), "'qweight' has dtype float32"),
        ("gptq", "qweight", lambda t: np.tile(t, (2, 1)), "4-bit codes of 128 inputs"),
        ("gptq", "g_idx", lambda t: t + 1, "groups 1 to 2, but scales have 2"),
        ("gptq_act_order", "g_idx", lambda t: np.arange(64) % 3 // 2, "uneven groups"),
        ("gptq_act_order", "g_idx", None, "no order in 'g_idx'"),
        ("compressed_int4_act_order", "weight_g_idx", None, "no order in 'weight_g_idx'"),
        ("compressed_int4_channel", "weight_zero_point", None, "no 'weight_zero_point'"),
        ("compressed_int4", "weight_shape", lambda t: t // 2, "'weight_shape' is"),
        ("compressed_int4", "weight_scale", lambda t: t[:, :1], "suits no group_size"),
        ("fp8_tensor", "weight", lambda t: t[:, :32], "32 inputs, expected a multiple of 64"),
        ("fp8_tensor", "weight", lambda t: t.view(ml_dtypes.float8_e4m3fnuz), "float8_e4m3fnuz"),
        ("fp8_block", "weight_scale_inv", lambda t: np.ones((2, 2)), r"has shape \(2, 2\)"),
        ("mxfp4", "scales", lambda t: t[:, :1], "'blocks' has shape"),
    ],
)
def test_tensors_that_do_not_agree_are_named(name, suffix, change, message):
    tensors, _ = KINDS[name].make(floats(8, 64))
    own = tensors.pop(suffix)
    with pytest.raises(ValueError, match=message):
        converted(KINDS[name].config, {**tensors, suffix: change(own)} if change else tensors)
