"""A number for `other`, and the bounds of clamp, against PyTorch and Python's integers."""

import math

import numpy as np
import pytest
import torch

import hotops
from support import (
    FLOATS,
    INTEGERS,
    WRITABLE_LAYOUTS,
    Layout,
    assert_close,
    assert_same_bits,
    dtype_name,
    random_values,
    to_torch,
)

pytestmark = pytest.mark.operator("add")
SPECIAL = torch.tensor([math.nan, math.inf, -math.inf, 0, -0.0, 1.5, -3, 7] * 3)


@pytest.mark.smoke
@pytest.mark.parametrize("name", ["add", "sub", "mul", "div"])
def test_a_number_keeps_its_precision_beside_any_float(target, name):
    function = getattr(hotops, name)
    for dtype in target.floats:
        for layout, number in (Layout(), 0.3), (Layout(stepped=(-1,)), np.int64(-1001)):
            x = target.input(random_values((2, 67), dtype), layout)
            out = target.output(x.shape, dtype, layout)
            assert target.call(function, x, number, out) is out.tensor
            expected = getattr(torch, name)(x.exact, float(number))
            magnitude = x.exact.abs() + abs(number) if name in ("add", "sub") else None
            assert_close(out, expected, magnitude=magnitude, slack=2)


@pytest.mark.parametrize("name", ["add", "sub"])
def test_alpha_scales_a_number(target, name):
    x = target.input(random_values((9,)))
    result = target.call(getattr(hotops, name), x, 0.75, alpha=4)
    assert_close(result, getattr(torch, name)(x.exact, 3))


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtype_name)
def test_an_integer_is_exact_and_wraps_around(target, dtype):
    x, number, size = random_values((37,), dtype), 2**63 + 2**40 + 77, dtype.itemsize
    for function, attributes, exact in [
        (hotops.add, {}, lambda n: n + number),
        (hotops.sub, {"alpha": 3}, lambda n: n - 3 * number),
        (hotops.mul, {}, lambda n: n * number),
    ]:
        if target.implementation == hotops.TORCH_IMPLEMENTATION and dtype in INTEGERS[5:]:
            pytest.skip("PyTorch has no such arithmetic")
        wrapped = np.array([exact(n) % 256**size for n in x.tolist()], f"u{size}")
        result = target.call(function, target.input(x), number, **attributes)
        assert_same_bits(result, torch.from_numpy(wrapped).view(dtype))


def test_a_number_needs_no_new_plan_and_a_class_keeps_its_own(target):
    x = target.input(random_values((5,)))
    plan = target.call(hotops.Mul, x, 2.0)
    assert_close(target.call(plan, x), 2 * x.exact)
    assert_close(target.call(plan, x, -4), -4 * x.exact)
    with pytest.raises(ValueError, match=r"^mul: 'other'"):
        target.call(plan, x, x)


def test_nothing_is_promoted(target):
    x = target.input(torch.arange(4))
    target.call(hotops.mul, x, 2)
    with pytest.raises(ValueError, match=r"^mul: 'other' is the float 0.5, expected an integer"):
        target.call(hotops.mul, x, 0.5)
    with pytest.raises(TypeError, match=r"^div: 'input' has dtype int64, expected a float"):
        target.call(hotops.div, x, 2)
    with pytest.raises(TypeError, match=r"^sub: 'input' is of type int"):
        hotops.sub(1, 2)


def test_division_by_zero_and_infinity(target):
    a, b = SPECIAL[:, None], SPECIAL
    assert_close(target.call(hotops.div, target.input(a), target.input(b)), a.double() / b)
    for number in 0, -0.0, math.inf, math.nan:
        assert_close(target.call(hotops.div, target.input(b), number), b.double() / number)


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_clamp_of_floats_is_pytorchs(target, dtype):
    x = SPECIAL.to(dtype)
    for bounds in [
        *((-1, 2.3), (0.1, None), (None, -0.7), (5, 1)),
        *((math.nan, 1), (None, math.nan), (-math.inf, math.inf)),
    ]:
        assert_close(target.call(hotops.clamp, target.input(x), *bounds), x.clamp(*bounds), slack=0)


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtype_name)
def test_clamp_of_integers_compares_exactly(target, dtype):
    if target.implementation == hotops.TORCH_IMPLEMENTATION and dtype in INTEGERS[5:]:
        pytest.skip("PyTorch has no such arithmetic")
    limits = torch.iinfo(dtype)
    x, high = random_values((70,), dtype), limits.max // 4 * 3
    x[:5] = torch.tensor([limits.min, limits.max, high - 1, high, high + 1], dtype=dtype)
    for low, top in (limits.min // 2 + 1, high), (None, high), (1, None), (-(2**63), 2**64 - 1):
        exact = [min(max(n, n if low is None else low), top or limits.max) for n in x.tolist()]
        for layout in WRITABLE_LAYOUTS["contiguous"], WRITABLE_LAYOUTS["offset"]:
            result = target.call(hotops.clamp, target.input(x, layout), low, top)
            assert to_torch(result).tolist() == exact


def test_bounds_that_give_no_value(target):
    x = target.input(torch.arange(4, dtype=torch.uint8))
    for bounds, error, message in [
        ((), ValueError, "'min' and 'max' are both None"),
        ((256,), ValueError, "'min' is 256"),
        ((None, -1), ValueError, "'max' is -1"),
        ((0.5,), ValueError, "'min' is the float 0.5"),
        ((x,), TypeError, "'min' is of type .*expected a number"),
    ]:
        with pytest.raises(error, match=f"^clamp: {message}"):
            target.call(hotops.clamp, x, *bounds)
