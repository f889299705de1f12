"""log_softmax against float64."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import FLOATS, assert_close, dtype_name, layouts, random_values, shapes, to_torch

pytestmark = pytest.mark.operator("log_softmax")
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


def assert_log_softmax(result, scores, dim=-1):
    expected = scores.log_softmax(dim)
    # The sum's relative error is the logarithm's absolute one.
    assert_close(result, expected, magnitude=1 + expected.abs(), slack=16)


@given(data=st.data(), shape=shapes())
def test_any_layout_and_axis(target, data, shape):
    dtype = data.draw(st.sampled_from(target.floats))
    rank = max(len(shape), 1)
    dim = data.draw(st.integers(-rank, rank - 1))
    x = target.input(random_values(shape, dtype, scale=3), data.draw(layouts()))
    out = target.output(shape, dtype, data.draw(layouts(writable=True)))
    assert target.call(hotops.log_softmax, x, dim, None, out) is out.tensor
    assert_log_softmax(out, x.exact, dim)


@pytest.mark.parametrize("shape, dim", [((2, 49_153), 1), ((769, 20), 0)])
@each_float
def test_long_rows_in_place(target, dtype, shape, dim):
    x = target.inout(random_values(shape, dtype, scale=3))
    assert_log_softmax(target.call(hotops.log_softmax, x, dim, out=x), x.exact, dim)


@pytest.mark.parametrize(
    "dtype, result", [(torch.bfloat16, torch.float32), (torch.float32, torch.float16)], ids=str
)
def test_dtype_converts_the_input_first_as_in_torch(target, dtype, result):
    x = target.input(random_values((3, 46), dtype, scale=3))
    out = to_torch(target.call(hotops.log_softmax, x, dtype=result))
    assert out.dtype == result
    assert_log_softmax(out, x.initial.to(result).double())


@pytest.mark.smoke
@each_float
def test_extreme_rows(target, dtype):
    """The last has probabilities that underflow, whose logarithms do not."""
    values = random_values((7, 21), dtype, scale=3)
    values[0, 20], values[1, 3], values[2] = math.nan, math.inf, -math.inf
    values[3, :17] = -math.inf
    values[4] -= 6e4
    values[5] += 6e4
    values[6] *= 1000
    x = target.input(values)
    assert_log_softmax(target.call(hotops.log_softmax, x), x.exact)
