"""rms_norm against float64."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    WRITABLE_LAYOUTS,
    Layout,
    assert_close,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
    to_torch,
)

pytestmark = pytest.mark.operator("rms_norm")
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


def reference(x, weight, eps=1e-6):
    return x.exact * torch.rsqrt(x.exact.square().mean(-1, keepdim=True) + eps) * weight.exact


@pytest.mark.smoke
@pytest.mark.parametrize("weight_dtype", FLOATS, ids=dtype_name)
@each_float
def test_the_weight_may_be_any_float(target, dtype, weight_dtype):
    x = target.input(random_values((3, 83), dtype, 1))
    weight = target.input(random_values((83,), weight_dtype, 2))
    out = target.output((3, 83), dtype)
    assert target.call(hotops.rms_norm, x, weight, out) is out.tensor
    assert_close(out, reference(x, weight))


@given(data=st.data(), shape=shapes(min_rank=1))
def test_any_layout(target, data, shape):
    dtype = data.draw(st.sampled_from(target.floats))
    x = target.input(random_values(shape, dtype, 1), data.draw(layouts()))
    weight_dtype = data.draw(st.sampled_from([dtype, *target.floats]))
    weight = target.input(random_values(shape[-1:], weight_dtype, 2), data.draw(layouts()))
    out = target.output(shape, dtype, data.draw(layouts(writable=True)))
    target.call(hotops.rms_norm, x, weight, 1e-2, out)
    assert_close(out, reference(x, weight, 1e-2))


@pytest.mark.parametrize("shape", [(2, 769), (130, 3420), (1, 100_003)], ids=str)
@each_float
def test_wide_rows(target, dtype, shape):
    x = target.input(random_values(shape, dtype, 1))
    weight = target.input(random_values(shape[-1:], dtype, 2))
    assert_close(target.call(hotops.rms_norm, x, weight), reference(x, weight), slack=16)


@pytest.mark.accelerator_only("these are the edges of its tiles")
@pytest.mark.parametrize("packs", [1, 3, 17, 128, 129, 513, 4096, 4097])
@each_float
def test_whole_packs_have_the_same_bits_at_any_address(target, dtype, packs):
    values = random_values((3, packs * 16 // dtype.itemsize), dtype, 1)
    factors = random_values(values.shape[-1:], dtype, 2)
    x, weight = target.input(values), target.input(factors)
    result = target.call(hotops.rms_norm, x, weight)
    assert_close(result, reference(x, weight), slack=16)
    for layout in (Layout(offset=1), Layout(padding=1)):
        out = target.output(values.shape, dtype, layout)
        target.call(hotops.rms_norm, x, weight, out)
        assert_same_bits(out, result)
        assert_same_bits(target.call(hotops.rms_norm, target.input(values, layout), weight), result)
        assert_same_bits(target.call(hotops.rms_norm, x, target.input(factors, layout)), result)


def test_a_very_long_row_of_equals_does_not_drift(target):
    x = target.tensor(torch.tensor([1.1])).expand(1 << 23)
    result = to_torch(target.call(hotops.rms_norm, x, x, 0.0))
    assert_close(result[-9:], torch.full((9,), 1.1).double())


def test_eps_defaults_to_a_millionth_and_is_the_third_positional_number(target):
    x, weight = target.input(random_values((2, 20), scale=1e-3)), target.input(torch.ones(20))
    assert_close(target.call(hotops.rms_norm, x, weight), reference(x, weight, 1e-6))
    assert_close(target.call(hotops.rms_norm, x, weight, 1e-5), reference(x, weight, 1e-5))
    assert_close(target.call(hotops.rms_norm, x, weight, eps=0), reference(x, weight, 0))


@pytest.mark.parametrize("scale", [1e4, 1e-5])
def test_squares_beyond_the_range_of_float16(target, scale):
    x = target.input(random_values((2, 64), torch.float16, scale=scale))
    weight = target.input(torch.ones(64, dtype=torch.float16))
    assert_close(target.call(hotops.rms_norm, x, weight, 0.0), reference(x, weight, 0))


@each_float
def test_nan_infinity_and_zero_stay_in_their_rows(target, dtype):
    values = random_values((5, 21), dtype)
    values[0, 20], values[1, 3], values[2] = math.nan, -math.inf, 0
    x, weight = target.input(values), target.input(random_values((21,), dtype, 2))
    assert_close(target.call(hotops.rms_norm, x, weight), reference(x, weight))


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_in_place(target, layout):
    x = target.inout(random_values((4, 70), torch.bfloat16), WRITABLE_LAYOUTS[layout])
    weight = target.input(random_values((70,), torch.bfloat16, 2))
    target.call(hotops.rms_norm, x, weight, x)
    assert_close(x, reference(x, weight))


def test_the_weight_may_be_a_row_of_out(target):
    x = target.inout(random_values((4, 70)))
    target.call(hotops.rms_norm, x, x.tensor[0], out=x)
    assert_close(x, reference(x, target.input(x.initial[0])))


@pytest.mark.parametrize("eps", [-1e-6, math.nan])
def test_a_bad_eps_is_refused_even_on_a_cache_hit(target, eps):
    x, weight = target.input(torch.ones(2, 4)), target.input(torch.ones(4))
    target.call(hotops.rms_norm, x, weight, 1e-6, target.output((2, 4), torch.float32))
    with pytest.raises(ValueError, match=r"^rms_norm: 'eps' .*expected"):
        target.call(hotops.rms_norm, x, weight, eps, target.output((2, 4), torch.float32))


@pytest.mark.parametrize("shape, weight_shape", [((), ()), ((2, 4), (1,)), ((2, 4), (2, 4))])
def test_shapes_that_do_not_fit(target, shape, weight_shape):
    x, weight = target.input(torch.ones(shape)), target.input(torch.ones(weight_shape))
    with pytest.raises(ValueError, match=r"^rms_norm: '(input|weight)' .*expected"):
        target.call(hotops.rms_norm, x, weight)
