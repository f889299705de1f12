"""silu_and_mul against float64."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import FLOATS, assert_close, dtype_name, layouts, random_values, shapes, to_torch

pytestmark = pytest.mark.operator("silu_and_mul")
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


def reference(x):
    half = x.shape[-1] // 2
    return torch.nn.functional.silu(x.exact[..., :half]) * x.exact[..., half:]


@pytest.mark.smoke
@each_float
def test_allocates_half_the_width(target, dtype):
    x = target.input(random_values((3, 2 * 83), dtype, scale=3))
    result = target.call(hotops.silu_and_mul, x)
    assert to_torch(result).dtype == dtype
    assert_close(result, reference(x))


@given(data=st.data(), dtype=st.sampled_from(FLOATS), shape=shapes(min_rank=1))
def test_any_layout(target, data, dtype, shape):
    dtype = target.narrowed(dtype)
    values = random_values((*shape[:-1], 2 * shape[-1]), dtype, scale=3)
    x = target.input(values, data.draw(layouts()))
    out = target.output(shape, dtype, data.draw(layouts(writable=True)))
    assert target.call(hotops.silu_and_mul, x, out) is out.tensor
    assert_close(out, reference(x))


@each_float
@pytest.mark.parametrize("width", [64, 66, 68, 1032])
def test_a_second_half_of_any_alignment(target, dtype, width):
    for rows in (1, 9):
        x = target.input(random_values((rows, 2 * width), dtype, scale=3))
        assert_close(target.call(hotops.silu_and_mul, x), reference(x))


@each_float
def test_accurate_across_the_range_of_exp(target, dtype):
    gates = torch.linspace(-80, 80, 200_001, dtype=dtype)
    x = target.input(torch.cat([gates, random_values(gates.shape, dtype)]))
    assert_close(target.call(hotops.silu_and_mul, x), reference(x))


@each_float
def test_extremes_behave_as_in_torch(target, dtype):
    gates = torch.tensor([math.nan, math.inf, -math.inf, 0, 1000, -1000, 1], dtype=dtype)
    factors = torch.tensor([1, 0, -2, math.inf, math.nan], dtype=dtype)
    x = target.input(torch.cat(torch.meshgrid(factors, gates, indexing="ij")[::-1], dim=1))
    assert_close(target.call(hotops.silu_and_mul, x), reference(x))


@pytest.mark.parametrize("start", [0, 13, 70])
def test_out_may_lie_in_the_input(target, start):
    x = target.inout(random_values((3, 140)))
    expected = x.exact
    expected[:, start : start + 70] = reference(x)
    target.call(hotops.silu_and_mul, x, out=x.tensor[:, start : start + 70])
    assert_close(x, expected)


@pytest.mark.parametrize("shape", [(), (1,), (2, 7)], ids=str)
def test_the_last_axis_must_be_even(target, shape):
    with pytest.raises(ValueError, match=r"^silu_and_mul: 'input' .*expected"):
        target.call(hotops.silu_and_mul, target.input(torch.ones(shape)))
