"""layer_norm against float64."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
)

pytestmark = pytest.mark.operator("layer_norm")
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


def assert_normalized(result, x, weight=None, bias=None, eps=1e-5, axes=1):
    dims = tuple(range(-axes, 0))
    weight, bias = weight.exact if weight else 1.0, bias.exact if bias else 0.0
    centred = x.exact - x.exact.mean(dims, keepdim=True)
    scale = (centred.square().mean(dims, keepdim=True) + eps).rsqrt() * weight
    terms = (x.exact.abs() + x.exact.abs().mean(dims, keepdim=True)) * scale.abs() + abs(bias)
    assert_close(result, centred * scale + bias, magnitude=terms)


@given(data=st.data(), shape=shapes(min_rank=1))
def test_any_layout_and_number_of_axes(target, data, shape):
    dtype = data.draw(st.sampled_from(target.floats))
    axes = data.draw(st.integers(1, len(shape)))
    x = target.input(random_values(shape, dtype) + 1, data.draw(layouts()))
    dtypes = st.sampled_from([dtype, *target.floats])
    weight, bias = (
        target.input(random_values(shape[-axes:], data.draw(dtypes), seed), data.draw(layouts()))
        if data.draw(st.booleans())
        else None
        for seed in (1, 2)
    )
    out = target.output(shape, dtype, data.draw(layouts(writable=True)))
    assert target.call(hotops.layer_norm, x, shape[-axes:], weight, bias, 1e-2, out) is out.tensor
    assert_normalized(out, x, weight, bias, 1e-2, axes)


@pytest.mark.parametrize("shape", [(2, 769), (70, 3420), (5, 1032), (1, 100_003)], ids=str)
@each_float
def test_wide_rows(target, dtype, shape):
    x = target.input(random_values(shape, dtype) + 1)
    weight, bias = (target.input(random_values(shape[-1:], dtype, seed)) for seed in (1, 2))
    result = target.call(hotops.layer_norm, x, [shape[-1]], weight, bias)
    assert_normalized(result, x, weight, bias)


@pytest.mark.parametrize("moved", range(4), ids=["input", "weight", "bias", "out"])
@pytest.mark.parametrize("layout", ["offset", "transposed"])
def test_one_tensor_out_of_line_changes_no_bit(target, layout, moved):
    def normalized(placements):
        x, weight, bias = (
            target.input(random_values(shape, torch.float16, seed), placements[seed])
            for seed, shape in enumerate([(3, 5, 24), (5, 24), (5, 24)])
        )
        out = target.output(x.shape, x.dtype, placements[3])
        target.call(hotops.layer_norm, x, (5, 24), weight, bias, out=out)
        assert_normalized(out, x, weight, bias, axes=2)
        return out

    placements = [WRITABLE_LAYOUTS[layout if i == moved else "contiguous"] for i in range(4)]
    assert_same_bits(normalized(placements), normalized([WRITABLE_LAYOUTS["contiguous"]] * 4))


def test_a_large_mean_does_not_swamp_the_variance(target):
    """E[x^2] - E[x]^2 would keep no digit of it in float32."""
    x = target.input(random_values((3, 769)) + 1e4)
    assert_normalized(target.call(hotops.layer_norm, x, (769,)), x)


@pytest.mark.parametrize("length", [21, 769, 4096, 100_003])
@each_float
def test_constant_rows_give_the_bias(target, dtype, length):
    """The least error in the mean would be divided by the root of eps."""
    constants = torch.tensor([0.1, -3.3, 1234.567, 54321.9], dtype=dtype)
    x = target.input(constants[:, None].repeat(1, length))
    bias = target.input(random_values((length,), dtype))
    result = target.call(hotops.layer_norm, x, (length,), bias=bias)
    assert_same_bits(result, bias.initial.repeat(len(constants), 1))


def test_float16_sums_are_float32(target):
    x = target.input(random_values((2, 300), torch.float16, scale=5e3) + 3e4)
    assert_normalized(target.call(hotops.layer_norm, x, (300,)), x)


def test_eps_defaults_to_torch_s(target):
    x = target.input(random_values((2, 20), scale=3e-3))
    assert_normalized(target.call(hotops.layer_norm, x, torch.Size([20])), x, eps=1e-5)


@pytest.mark.smoke
@each_float
def test_nan_infinity_and_constants_stay_in_their_rows(target, dtype):
    values = random_values((5, 21), dtype)
    values[0, 20], values[1, 3], values[2] = math.nan, math.inf, 3
    x = target.input(values)
    assert_normalized(target.call(hotops.layer_norm, x, (21,)), x)


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_in_place(target, layout):
    x = target.inout(random_values((4, 70), torch.bfloat16), WRITABLE_LAYOUTS[layout])
    assert_normalized(target.call(hotops.layer_norm, x, (70,), out=x), x)


def test_weight_and_bias_may_be_rows_of_out(target):
    x = target.inout(random_values((4, 70)))
    target.call(hotops.layer_norm, x, (70,), x.tensor[0], x.tensor[1], out=x)
    assert_normalized(x, x, target.input(x.initial[0]), target.input(x.initial[1]))


def test_normalized_shape_is_part_of_the_plan(target):
    x = target.input(random_values((5, 5)))
    for axes in (1, 2, 1):
        assert_normalized(target.call(hotops.layer_norm, x, (5,) * axes), x, axes=axes)
    with pytest.raises(ValueError, match=r"^layer_norm: '(normalized_shape|input)' .*expected"):
        target.call(hotops.layer_norm, x, (4,))


@pytest.mark.parametrize(
    "changes", [{"normalized_shape": ()}, {"normalized_shape": (1, 2, 4)}, {"eps": -1.0}], ids=str
)
def test_bad_attributes(target, changes):
    x = target.input(torch.ones(2, 4))
    with pytest.raises(ValueError, match=f"^layer_norm: .*'{next(iter(changes))}'"):
        target.call(hotops.layer_norm, x, **{"normalized_shape": (4,)} | changes)


@pytest.mark.parametrize("name", ["weight", "bias"])
def test_parameters_do_not_broadcast(target, name):
    x, parameter = target.input(torch.ones(2, 4)), target.input(torch.ones(4))
    with pytest.raises(ValueError, match=f"^layer_norm: '{name}' .*expected"):
        target.call(hotops.layer_norm, x, (2, 4), **{name: parameter})
