"""relu, silu, sigmoid and gelu against float64."""

import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import hotops
from support import (
    FLOATS,
    INTEGERS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
)

ACTIVATIONS = {
    "relu": (hotops.relu, functional.relu),
    "silu": (hotops.silu, functional.silu),
    "sigmoid": (hotops.sigmoid, torch.sigmoid),
    "gelu": (hotops.gelu, functional.gelu),
    "gelu-tanh": tuple(partial(f, approximate="tanh") for f in (hotops.gelu, functional.gelu)),
}
pytestmark = pytest.mark.operator("gelu")
each_activation = pytest.mark.parametrize("name", ACTIVATIONS)
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


def check(target, name, x, **out):
    function, reference = ACTIVATIONS[name]
    result, expected = target.call(function, x, **out), reference(x.exact)
    assert not out or result is out["out"].tensor
    if name == "relu":
        assert_close(result, expected, roundings=0, slack=0)
    elif name.startswith("gelu"):
        # On the left, 1 + erf cancels in torch too: the error is relative to x, not to the result.
        assert_close(result, expected, magnitude=x.exact.clamp(min=-10))
    else:
        # Below -88, exp(-x) overflows float32, so torch gives 0 for results of up to 3e-37.
        assert_close(result, expected, magnitude=expected.abs() + 1e-30)


@each_activation
@given(data=st.data(), dtype=st.sampled_from(FLOATS), shape=shapes())
def test_any_layout(target, name, data, dtype, shape):
    dtype = target.narrowed(dtype)
    x = target.input(random_values(shape, dtype, scale=3), data.draw(layouts()))
    check(target, name, x, out=target.output(shape, dtype, data.draw(layouts(writable=True))))


@each_activation
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_name)
def test_every_16_bit_value(target, name, dtype):
    check(target, name, target.input(torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)))


@each_activation
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_name)
def test_a_fine_sweep(target, name, dtype):
    wide, small = torch.linspace(-110, 110, 150_001), torch.logspace(-30, 30, 10_000)
    check(target, name, target.input(torch.cat([wide, wide / 20, small, -small]).to(dtype)))


@pytest.mark.smoke
@each_activation
@each_float
def test_nan_infinity_and_the_largest_values(target, name, dtype):
    largest = torch.finfo(dtype).max / 2  # torch's float64 gelu doubles x on the way
    values = [math.nan, math.inf, -math.inf, largest, -largest, 0.0, 1.5] * 5
    check(target, name, target.input(torch.tensor(values, dtype=dtype)))


@each_activation
@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_in_place(target, name, layout):
    x = target.inout(random_values((3, 43), torch.float16), WRITABLE_LAYOUTS[layout])
    check(target, name, x, out=x)


@each_activation
def test_out_shifted_over_the_input(target, name):
    function, _ = ACTIVATIONS[name]
    x = target.inout(random_values((100,)))
    expected = target.call(function, x.tensor[:-1])
    target.call(function, x.tensor[:-1], out=x.tensor[1:])
    assert_same_bits(x.read()[1:], expected)


@each_activation
@each_float
def test_the_same_bits_at_any_address(target, name, dtype):
    function, _ = ACTIVATIONS[name]
    values = random_values((4099,), dtype, scale=4)
    aligned, offset = (
        target.call(function, target.input(values, WRITABLE_LAYOUTS[layout]))
        for layout in ("contiguous", "offset")
    )
    assert_same_bits(offset, aligned)


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtype_name)
@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_relu_of_integers(target, dtype, layout):
    limits = torch.iinfo(dtype)
    edges = [limits.min, limits.max, 0, 1, limits.max // 2 + 1, min(2**31, limits.max)]
    values = random_values((3, 131), dtype)
    values[0, : len(edges)] = torch.tensor(edges, dtype=dtype)
    expected = torch.from_numpy(values.numpy().clip(min=0))
    x = target.input(values, WRITABLE_LAYOUTS[layout])
    assert_same_bits(target.call(hotops.relu, x), expected)
    x = target.inout(values, WRITABLE_LAYOUTS[layout])
    target.call(hotops.relu, x, out=x)
    assert_same_bits(x, expected)


def test_relu_refuses_bool(target):
    with pytest.raises(TypeError, match=r"^relu: 'input' has dtype bool"):
        target.call(hotops.relu, target.input(torch.ones(3, dtype=torch.bool)))


def test_gelu_takes_its_form_by_position_and_keeps_a_plan_for_each(target):
    x = target.input(random_values((40,), scale=2))
    for form in ("none", "tanh", "none"):
        expected = functional.gelu(x.exact, approximate=form)
        assert_close(target.call(hotops.gelu, x, form), expected, magnitude=x.exact)
    with pytest.raises(ValueError, match=r"^gelu: 'approximate' .*erf.*expected"):
        target.call(hotops.gelu, x, "erf")
