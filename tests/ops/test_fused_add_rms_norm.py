"""fused_add_rms_norm against float64."""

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

pytestmark = pytest.mark.operator("fused_add_rms_norm")
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


def reference(x, residual, weight=1.0, eps=1e-6):
    """The norm is of the residual as it is stored, rounded to its dtype."""
    total = (x + residual).double()
    return total * (total.square().mean(-1, keepdim=True) + eps).rsqrt() * weight, total


def check(target, x, residual, weight=None, *eps):
    assert target.call(hotops.fused_add_rms_norm, x, residual, weight, *eps) is None
    normed, total = reference(x.initial, residual.initial, weight.exact if weight else 1.0, *eps)
    assert_close(residual, total, roundings=0, slack=0)
    assert_close(x, normed, slack=16)


@given(data=st.data(), shape=shapes(min_rank=1))
def test_any_layout(target, data, shape):
    dtype = data.draw(st.sampled_from(target.floats))
    x, residual = (
        target.inout(random_values(shape, dtype, seed), data.draw(layouts(writable=True)))
        for seed in (1, 2)
    )
    weight_dtype = data.draw(st.sampled_from([dtype, *target.floats]))
    weight = target.input(random_values(shape[-1:], weight_dtype, 3), data.draw(layouts()))
    check(target, x, residual, data.draw(st.sampled_from([weight, None])), 1e-2)


@pytest.mark.parametrize("shape", [(2, 769), (70, 3420), (5, 1032), (2, 33_000)], ids=str)
@each_float
def test_same_bits_as_add_then_rms_norm(target, dtype, shape):
    x, residual = (target.inout(random_values(shape, dtype, seed)) for seed in (1, 2))
    weight = target.input(random_values(shape[-1:], dtype, 3))
    check(target, x, residual, weight)
    assert_same_bits(x, target.call(hotops.rms_norm, residual.tensor, weight))


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_only_the_residual_has_another_layout(target, layout):
    x = target.inout(random_values((5, 64), torch.float16, 1))
    check(target, x, target.inout(random_values((5, 64), x.dtype, 2), WRITABLE_LAYOUTS[layout]))


@pytest.mark.parametrize("scale", [5e3, 1e-3])
def test_float16_squares_and_the_default_epsilon(target, scale):
    check(target, *(target.inout(random_values((2, 64), torch.float16, n, scale)) for n in (1, 2)))


@pytest.mark.smoke
@each_float
def test_nan_infinity_and_overflow_stay_in_their_rows(target, dtype):
    x, residual = (random_values((5, 21), dtype, seed) for seed in (1, 2))
    x[0, 20], residual[1, 3], x[2] = math.nan, -math.inf, -residual[2]
    x[3, 0] = residual[3, 0] = torch.finfo(dtype).max
    check(target, target.inout(x), target.inout(residual))


def test_interleaved_halves_of_one_buffer(target):
    both = target.inout(random_values((4, 2, 33)))
    target.call(hotops.fused_add_rms_norm, both.tensor[:, 0], both.tensor[:, 1])
    assert_close(both, torch.stack(reference(*both.initial.unbind(1)), dim=1))


def test_the_weight_may_be_a_row_of_the_residual(target):
    x, residual = (target.inout(random_values((4, 33), seed=seed)) for seed in (1, 2))
    target.call(hotops.fused_add_rms_norm, x, residual, residual.tensor[0])
    assert_close(x, reference(x.initial, residual.initial, residual.exact[0])[0])


@pytest.mark.parametrize("shift", [0, 3])
def test_input_and_residual_may_not_share_an_element(target, shift):
    both = target.inout(random_values((7, 8)))
    target.call(hotops.fused_add_rms_norm, *(target.inout(torch.ones(4, 8)) for _ in range(2)))
    with pytest.raises(ValueError, match=r"^fused_add_rms_norm: .*'residual'"):
        target.call(hotops.fused_add_rms_norm, both.tensor[:4], both.tensor[shift : shift + 4])
    both.assert_unchanged()


@pytest.mark.parametrize(
    "name, residual_shape, weight_shape, epsilon",
    [("residual", (1, 4), (4,), 0), ("weight", (2, 4), (3,), 0), ("epsilon", (2, 4), (4,), -1)],
)
def test_bad_arguments(target, name, residual_shape, weight_shape, epsilon):
    x, residual = target.inout(torch.ones(2, 4)), target.inout(torch.ones(residual_shape))
    weight = target.input(torch.ones(weight_shape))
    with pytest.raises(ValueError, match=f"^fused_add_rms_norm: '{name}' .*expected"):
        target.call(hotops.fused_add_rms_norm, x, residual, weight, epsilon)
