"""fill against torch.full."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INTEGERS,
    Layout,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
    to_torch,
)

pytestmark = [pytest.mark.operator("fill"), pytest.mark.moves_float64]


@given(data=st.data(), dtype=st.sampled_from([*FLOATS, *INTEGERS, torch.bool]), shape=shapes())
def test_any_layout_with_a_number_or_a_tensor(target, data, dtype, shape):
    value = random_values((), dtype, seed=data.draw(st.integers(0, 9)))
    x = target.input(random_values(shape, dtype), data.draw(layouts()))
    out = target.output(shape, dtype, data.draw(layouts(writable=True)))
    given_value = data.draw(st.sampled_from([target.input(value), value, value.item()]))
    assert target.call(hotops.fill, x, given_value, out) is out.tensor
    assert_same_bits(out, value.expand(shape))


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_special_values_are_no_cache_miss(target, dtype):
    x = target.inout(torch.ones(3, 21, dtype=dtype))
    target.call(hotops.fill, x, 2.5, x)
    misses = hotops.cache_info().misses
    for value in (0.1, -0.0, 3, math.inf, -math.inf):
        target.call(hotops.fill, x, value, x)
        assert_same_bits(x, torch.full((3, 21), value, dtype=dtype))
    target.call(hotops.fill, x, math.nan, x)
    assert x.read().isnan().all()
    assert hotops.cache_info().misses == misses


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtype_name)
def test_integers_are_exact_to_their_limits(target, dtype):
    x = target.input(random_values((19,), dtype))
    for value in (torch.iinfo(dtype).min, torch.iinfo(dtype).max - 1, torch.iinfo(dtype).max):
        assert to_torch(target.call(hotops.fill, x, value)).tolist() == [value] * 19


@pytest.mark.parametrize(
    "dtype, value", [(torch.int8, 300), (torch.int32, math.nan), (torch.int64, 1e30)], ids=str
)
def test_a_number_that_the_dtype_cannot_hold(target, dtype, value):
    x = target.inout(random_values((4,), dtype))
    with pytest.raises((ValueError, TypeError), match=r"^fill: 'value'"):
        target.call(hotops.fill, x, value, x)


def test_a_value_tensor_is_converted(target):
    x, value = target.input(torch.ones(9, dtype=torch.bfloat16)), torch.tensor(0.1)
    for given_value in (target.input(value), value, value.double()):
        assert_same_bits(target.call(hotops.fill, x, given_value), value.bfloat16().expand(9))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int64], ids=dtype_name)
@pytest.mark.parametrize("flipped", [(), (-1,)], ids=["forward", "backward"])
def test_rows_that_start_and_end_anywhere(target, dtype, flipped):
    for offset, width, padding in [(0, 48, 16), (1, 48, 16), (15, 34, 14), (0, 33, 2), (3, 2, 1)]:
        out = target.output(
            (17, width), dtype, Layout(flipped=flipped, padding=padding, offset=offset)
        )
        target.call(hotops.fill, out, -3, out)
        assert_same_bits(out, torch.full(out.shape, -3, dtype=dtype))


def test_a_graph_rereads_only_a_value_on_the_device(accelerator, emulator):
    on_host, stream = torch.tensor(1.0), emulator.stream()
    on_device = accelerator.tensor(on_host)
    first, second = (accelerator.tensor(torch.zeros(5)) for _ in range(2))
    with emulator.capture(stream) as graph:
        hotops.fill(first, on_host, first, stream=stream)
        hotops.fill(second, on_device, second, stream=stream)
    on_device.copy_(on_host.fill_(2))
    graph.launch()
    assert (first.cpu().tolist(), second.cpu().tolist()) == ([1] * 5, [2] * 5)


def test_the_value_may_be_an_element_of_out(target):
    x = target.inout(random_values((300_001,)))
    target.call(hotops.fill, x, x.tensor[7], x)
    assert_same_bits(x, x.initial[7].expand(x.shape))


def test_a_value_tensor_must_be_0_d(target):
    x = target.inout(torch.ones(4))
    with pytest.raises(ValueError, match=r"^fill: 'value' .*expected"):
        target.call(hotops.fill, x, target.input(torch.zeros(4)), x)
