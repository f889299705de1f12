"""add and mul against float64, and against NumPy's wrapping integers."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INTEGERS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_same_bits,
    broadcastable_to,
    dtype_name,
    layouts,
    random_values,
    shapes,
    to_torch,
)

# A back end gives `mul` the same implementations as `add`.
pytestmark = pytest.mark.operator("add")
ADD = pytest.param(hotops.add, np.add, id="add")
MUL = pytest.param(hotops.mul, np.multiply, id="mul")
both_operators = pytest.mark.parametrize("function, reference", [ADD, MUL])


def assert_matches(actual, reference, a, b):
    if a.dtype.is_floating_point:
        a, b = a.double(), b.double()
    with np.errstate(all="ignore"):
        assert_close(actual, reference(a.numpy(), b.numpy()), slack=1)


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=dtype_name)
@both_operators
def test_each_dtype(target, function, reference, dtype):
    a, b = (target.input(random_values((3, 141), dtype, seed)) for seed in (1, 2))
    out = target.output((3, 141), dtype)
    assert target.call(function, a, b, out) is out.tensor
    assert_matches(out, reference, a.initial, b.initial)


@both_operators
@given(data=st.data(), dtype=st.sampled_from(FLOATS + INTEGERS), shape=shapes())
def test_any_broadcast_and_layout(target, function, reference, data, dtype, shape):
    dtype = target.narrowed(dtype)
    a, b = (
        target.input(
            random_values(data.draw(broadcastable_to(shape)), dtype, seed), data.draw(layouts())
        )
        for seed in (1, 2)
    )
    shape = torch.broadcast_shapes(a.shape, b.shape)
    out = target.output(shape, dtype, data.draw(layouts(writable=True)))
    target.call(function, a, b, out=out)
    assert_matches(out, reference, a.initial, b.initial)


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.bfloat16, torch.int32, torch.int64], ids=dtype_name
)
@pytest.mark.parametrize(
    "left, right",
    [
        ((8229,), ()),
        ((70, 144), (144,)),
        ((70, 144), (70, 1)),
        ((2, 3, 5, 32), (3, 1, 32)),
        ((2, 3, 2, 3, 16), (3, 1, 3, 1)),
        ((2, 3, 2, 2, 3, 2, 2, 3), (3, 1, 2, 1, 2, 1, 3)),
    ],
    ids=str,
)
@both_operators
def test_broadcasts_of_whole_vectors_and_many_axes(target, function, reference, dtype, left, right):
    a, b = target.input(random_values(left, dtype, 1)), target.input(random_values(right, dtype, 2))
    for first, second in ((a, b), (b, a)):
        out = target.output(left, dtype)
        target.call(function, first, second, out)
        assert_matches(out, reference, first.initial, second.initial)


@pytest.mark.parametrize(
    "left, right", [((700_001,), (700_001,)), ((601, 769), (769,)), ((90_001, 3), (90_001, 1))]
)
@both_operators
def test_work_large_enough_for_threads(target, function, reference, left, right):
    hotops.set_num_threads(3)
    a, b = target.input(random_values(left, seed=1)), target.input(random_values(right, seed=2))
    assert_matches(target.call(function, a, b), reference, a.initial, b.initial)


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
@both_operators
def test_special_values_have_the_bits_of_torch(target, function, reference, dtype):
    limits = torch.finfo(dtype)
    special = [0, -0.0, 1, -3, math.inf, -math.inf, math.nan, limits.max, limits.min]
    special = torch.tensor([*special, limits.smallest_normal * limits.eps], dtype=dtype)
    a, b = special[:, None], special
    result = to_torch(target.call(function, target.input(a), target.input(b)))
    expected = a + b if reference is np.add else a * b
    assert torch.equal(result.isnan(), expected.isnan())
    assert_same_bits(result[~expected.isnan()], expected[~expected.isnan()])


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@both_operators
def test_in_place(target, function, reference, layout):
    for first, second in ("xy", "yx", "xx"):
        x = target.inout(random_values((5, 37), seed=1), WRITABLE_LAYOUTS[layout])
        tensors = {"x": x, "y": target.input(random_values((5, 37), seed=2))}
        target.call(function, tensors[first], tensors[second], x)
        assert_matches(x, reference, tensors[first].initial, tensors[second].initial)


@both_operators
def test_other_may_be_a_row_of_out(target, function, reference):
    x = target.inout(random_values((6, 40)))
    target.call(function, x, x.tensor[0], x)
    assert_matches(x, reference, x.initial, x.initial[0])


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
@pytest.mark.parametrize("alpha", [0, -1, 0.3, np.float32(2.5), np.int64(3)])
def test_alpha_scales_other(target, dtype, alpha):
    a, b = (target.input(random_values((2, 67), dtype, seed)) for seed in (1, 2))
    term = float(alpha) * b.exact
    result = target.call(hotops.add, a, b, alpha)
    assert_close(result, a.exact + term, magnitude=a.exact.abs() + term.abs(), slack=2)


@pytest.mark.parametrize(
    "dtype, alpha", [(torch.int8, -3), (torch.uint16, 7), (torch.int64, 2**53 + 1)], ids=str
)
def test_an_integer_alpha_is_exact(target, dtype, alpha):
    a, b = (target.input(random_values((70,), dtype, seed)) for seed in (1, 2))
    expected = a.initial.numpy() + b.initial.numpy() * alpha
    assert_same_bits(target.call(hotops.add, a, b, alpha=alpha), expected)


def test_integers_refuse_a_fractional_alpha_even_on_a_cache_hit(target):
    a, out = target.input(torch.arange(4)), target.output((4,), torch.int64)
    target.call(hotops.add, a, a, 2, target.output((4,), torch.int64))
    with pytest.raises((TypeError, ValueError), match=r"^add: 'alpha' .*0\.5.*expected"):
        target.call(hotops.add, a, a, 0.5, out)


def test_alpha_zero_does_not_hide_nan(target):
    a, b = torch.ones(3), torch.tensor([math.nan, math.inf, 1])
    result = target.call(hotops.add, target.input(a), target.input(b), alpha=0)
    assert_close(result, torch.add(a, b, alpha=0))


@pytest.mark.parametrize("function", [hotops.add, hotops.mul], ids=["add", "mul"])
def test_nothing_is_promoted_and_out_is_not_broadcast(target, function):
    x = target.input(torch.ones(2, 3))
    with pytest.raises(TypeError, match=r"'other' .*float64.*expected float32"):
        target.call(function, x, target.input(torch.ones(2, 3, dtype=torch.float64)))
    with pytest.raises(ValueError, match=r"'other' .*\(2,\).*expected"):
        target.call(function, x, target.input(torch.ones(2)))
    with pytest.raises(ValueError, match=r"'out' .*\(3,\).*expected .*\(2, 3\)"):
        target.call(function, x, x, target.output((3,), torch.float32))
