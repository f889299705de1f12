"""softmax and causal_softmax against float64."""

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
    to_torch,
)

pytestmark = pytest.mark.operator("softmax")
causal = pytest.mark.operator("causal_softmax")
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


def assert_softmax(result, scores, dim=-1, visible=True):
    expected = scores.softmax(dim)
    expected /= expected.sum(dim, keepdim=True)  # torch's softmax sums a long row less exactly
    expected = torch.where(torch.as_tensor(visible), expected, 0)
    # Rounding x - max moves its exponential in proportion to that distance.
    distance = -expected.log().nan_to_num(0, 0, 0)
    assert_close(result, expected, magnitude=expected * (1 + distance / 8), slack=16)


def causal_mask(queries, keys):
    return torch.arange(keys) <= torch.arange(queries)[:, None] + keys - queries


def assert_causal_softmax(result, scores):
    visible = causal_mask(*scores.shape[-2:])
    assert_softmax(result, scores.masked_fill(~visible, -math.inf), visible=visible)


@given(data=st.data(), shape=shapes())
def test_any_layout_and_axis(target, data, shape):
    dtype = data.draw(st.sampled_from(target.floats))
    rank = max(len(shape), 1)
    dim = data.draw(st.integers(-rank, rank - 1))
    x = target.input(random_values(shape, dtype, scale=3), data.draw(layouts()))
    out = target.output(shape, dtype, data.draw(layouts(writable=True)))
    assert target.call(hotops.softmax, x, dim, None, out) is out.tensor
    assert_softmax(out, x.exact, dim)


@pytest.mark.parametrize("shape, dim", [((90, 3420), -1), ((1, 128_256), 1), ((769, 70), 0)])
@each_float
def test_long_rows(target, dtype, shape, dim):
    x = target.input(random_values(shape, dtype, scale=3))
    assert_softmax(target.call(hotops.softmax, x, dim), x.exact, dim)


@pytest.mark.accelerator_only("these are the edges of its tiles")
@pytest.mark.parametrize(
    "outer, packs, inner",
    [(3, packs, 1) for packs in (3, 129, 4096, 4097)]
    + [(2, 1, 3), (1, 256, 21), (1, 257, 21), (2, 2049, 2), (1, 5, 5000)],
)
@each_float
def test_the_same_bits_at_any_address(target, dtype, outer, packs, inner):
    values = random_values((outer, packs * 16 // dtype.itemsize, inner), dtype, scale=3)
    result = target.call(hotops.softmax, target.input(values), 1)
    assert_softmax(result, values.double(), 1)
    x = target.inout(values, WRITABLE_LAYOUTS["offset"])
    assert_same_bits(target.call(hotops.softmax, x, 1, out=x), result)


def test_dtype_converts_integers_along_any_axis(target):
    x = target.input(random_values((9, 5), torch.int8) // 16)
    assert_softmax(target.call(hotops.softmax, x, 0, torch.float32), x.exact, 0)


@pytest.mark.parametrize("result", FLOATS, ids=dtype_name)
@each_float
def test_dtype_converts_the_input_first_as_in_torch(target, dtype, result):
    x = target.input(random_values((3, 46), dtype, scale=3))
    out = to_torch(target.call(hotops.softmax, x, dtype=result))
    assert out.dtype == result
    assert_softmax(out, x.initial.to(result).double())


@pytest.mark.smoke
@each_float
def test_extreme_rows(target, dtype):
    values = random_values((7, 21), dtype, scale=3)
    values[0, 20], values[1, 3], values[2] = math.nan, math.inf, -math.inf
    values[3, :17] = -math.inf
    values[4] -= 6e4
    values[5] += 6e4
    values[6, 0], values[6, 1] = torch.finfo(dtype).max, torch.finfo(dtype).min
    x = target.input(values)
    result = to_torch(target.call(hotops.softmax, x))
    assert_softmax(result, x.exact)
    assert not result[3, :17].any()


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_in_place(target, layout):
    values = random_values((2, 5, 43), torch.bfloat16, scale=3)
    x, y = (target.inout(values, WRITABLE_LAYOUTS[layout]) for _ in range(2))
    assert_softmax(target.call(hotops.softmax, x, out=x), x.exact)
    assert_causal_softmax(target.call(hotops.causal_softmax, y, y), y.exact)


def test_out_shifted_a_row_over_the_input(target):
    x = target.inout(random_values((5, 43)))
    assert_softmax(target.call(hotops.softmax, x.tensor[:-1], out=x.tensor[1:]), x.exact[:-1])


@pytest.mark.parametrize("dim", [2, -3])
def test_no_such_axis(target, dim):
    with pytest.raises(ValueError, match=f"^softmax: 'dim' .*{dim}.*expected"):
        target.call(hotops.softmax, target.input(torch.ones(2, 3)), dim)


@causal
@given(data=st.data(), shape=shapes(min_rank=2))
def test_causal_any_layout(target, data, shape):
    dtype = data.draw(st.sampled_from(target.floats))
    x = target.input(random_values(shape, dtype, scale=3), data.draw(layouts()))
    out = target.output(shape, dtype, data.draw(layouts(writable=True)))
    assert target.call(hotops.causal_softmax, x, out) is out.tensor
    assert_causal_softmax(out, x.exact)


@causal
@pytest.mark.parametrize("shape", [(6, 200, 200), (1, 769), (70, 33), (11, 32_771)], ids=str)
@each_float
def test_causal_mask_is_exact_whatever_lies_under_it(target, dtype, shape):
    """With more queries than keys, the first rows see nothing and are all 0."""
    hidden = ~causal_mask(*shape[-2:])
    values = (random_values(shape, scale=100) - 6e4).masked_fill(hidden, math.nan)
    x = target.input(values.to(dtype))
    result = to_torch(target.call(hotops.causal_softmax, x))
    assert_causal_softmax(result, x.exact)
    assert not result[..., hidden].any()


@causal
def test_causal_needs_two_axes(target):
    with pytest.raises(ValueError, match=r"^causal_softmax: 'input' .*expected"):
        target.call(hotops.causal_softmax, target.input(torch.ones(3)))
