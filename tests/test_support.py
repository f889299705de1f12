"""The suite's own checks must be able to fail."""

import math

import pytest
import torch
from hypothesis import given

import hotops
from support import (
    FLOATS,
    Layout,
    Placed,
    assert_close,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
    to_device,
    to_torch,
)
from support.dtypes import as_bits


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_rounding_passes_and_a_few_steps_more_do_not(dtype):
    exact = random_values((1000,), torch.float64)
    rounded = exact.to(dtype).clone()
    assert_close(rounded, exact)
    as_bits(rounded)[500] += 2 if dtype.itemsize == 2 else 16
    with pytest.raises(AssertionError, match="1 of 1000"):
        assert_close(rounded, exact)


def test_truncating_to_bfloat16_does_not_pass_for_rounding():
    exact = random_values((100,))
    truncated = (as_bits(exact) >> 16).to(torch.int16).view(torch.bfloat16)
    with pytest.raises(AssertionError):
        assert_close(truncated, exact)


@pytest.mark.parametrize("special", [math.nan, math.inf])
def test_special_values_match_only_themselves(special):
    assert_close(torch.tensor(special), torch.tensor(special))
    for actual, expected in ((special, 1.0), (1.0, special), (-math.inf, special)):
        with pytest.raises(AssertionError):
            assert_close(torch.tensor(actual), torch.tensor(expected))


@given(shape=shapes(), layout=layouts(writable=True))
def test_a_placed_tensor_holds_its_values(device, shape, layout):
    values = random_values(shape)
    placed = Placed.holding(values, layout, device)
    assert_same_bits(to_torch(placed.tensor), values)
    assert_same_bits(hotops.from_dlpack(placed.tensor), values)
    assert_same_bits(placed.read(), values)


def test_views_on_a_device_are_torch_s(device):
    values = random_values((6, 8)).T
    tensor = to_device(values, device)
    for view in (lambda x: x.T[1:, ::2], lambda x: x.chunk(2)[1], lambda x: x.T.view(torch.int16)):
        assert view(tensor).stride() == view(values).stride()
        assert_same_bits(view(tensor), view(values))
    tensor[1::2, 2] = values[1::2, 2] = 7
    assert_same_bits(tensor, values)


@pytest.mark.parametrize("stray", [-1, 3, 9])
def test_a_write_before_between_or_after_the_rows_is_seen(device, stray):
    out = Placed((2, 3), torch.float32, Layout(padding=3), device)
    out.tensor[...] = 0
    out.assert_guards_intact()
    out.tensor.as_strided((), (), out.tensor.storage_offset() + stray)[...] = math.nan
    with pytest.raises(AssertionError, match=rf"offsets \[{stray}\]"):
        out.assert_guards_intact()


def test_a_card_that_torch_lacks_is_reached_by_copy(emulator, accelerator, monkeypatch):
    values = random_values((5, 7), torch.bfloat16)
    written_directly = accelerator.input(values)
    monkeypatch.setattr("support.devices.loaded_emulator", lambda: None)
    assert_same_bits(written_directly, values)
    placed = accelerator.input(values, Layout(flipped=(-1,), padding=2))
    monkeypatch.undo()
    assert_same_bits(placed, values)
