"""argmax against torch."""

import math
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INTEGERS,
    WRITABLE_LAYOUTS,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
    to_torch,
)
from support.processes import run_python

pytestmark = [pytest.mark.operator("argmax"), pytest.mark.moves_float64]
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


@settings(max_examples=100)
@given(data=st.data(), dtype=st.sampled_from(FLOATS), shape=shapes(allow_empty=False))
def test_any_layout_and_axis_with_many_ties(target, data, dtype, shape):
    rank = max(len(shape), 1)
    dim, keepdim = data.draw(st.none() | st.integers(-rank, rank - 1)), data.draw(st.booleans())
    x = target.input(random_values(shape, dtype).round() - 5, data.draw(layouts()))
    expected = x.initial.argmax(dim, keepdim)
    out = target.output(expected.shape, torch.int64, data.draw(layouts(writable=True)))
    assert target.call(hotops.argmax, x, dim, keepdim, out) is out.tensor
    assert_same_bits(out, expected)


@pytest.mark.smoke
@pytest.mark.parametrize(
    "rest, winner",
    [(-2, -1), (-math.inf, -6e4), (6e4, math.inf), (math.inf, math.nan), (-1, -math.nan)],
)
@each_float
def test_the_first_winner_at_every_place(target, dtype, rest, winner):
    places = torch.arange(131)
    for wins in (places == places[:, None], places >= places[:, None]):
        x = target.input(torch.where(wins, float(winner), float(rest)).to(dtype))
        assert_same_bits(target.call(hotops.argmax, x, -1), places)


@each_float
def test_rows_of_equals_give_0(target, dtype):
    values = torch.tensor([-math.inf, math.nan, 0.0], dtype=dtype)[:, None].repeat(1, 70)
    values[2, 0] = -0.0
    assert to_torch(target.call(hotops.argmax, target.input(values), 1)).tolist() == [0, 0, 0]


@each_float
def test_a_vocabulary(target, dtype):
    values = random_values((3, 151_937), dtype)
    values[0, -1] = values[1, 70_001] = values[1, 140_000] = 9
    for dim in (1, None):
        assert_same_bits(target.call(hotops.argmax, target.input(values), dim), values.argmax(dim))


@pytest.mark.parametrize("shape", [(3, 2500), (1500, 3), (7, 9, 80)], ids=str)
@pytest.mark.parametrize("winner", [9.0, math.nan])
def test_the_first_winner_of_a_whole_strided_tensor(target, shape, winner):
    count = math.prod(shape)
    for place in (0, 1023, 1024, 1025, 2047, 2048, 2500, count - 1):
        values = random_values((count,))
        values[place::701] = winner
        stored = target.tensor(values.view(shape).transpose(0, -1).contiguous())
        assert to_torch(target.call(hotops.argmax, stored.transpose(0, -1))).item() == place


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.int8], ids=dtype_name)
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_ties_between_the_pieces_of_long_rows(target, dtype, layout):
    """The last row is as low as can be throughout."""
    lowest = -math.inf if dtype.is_floating_point else torch.iinfo(dtype).min
    places = torch.tensor([70_000, 65_536, 65_535, 4096, 1, 0])
    values = torch.full((6, 70_001), lowest, dtype=dtype)
    for row, place in enumerate(places[:-1]):
        values[row, place::4093] = -3
    x = target.input(values, WRITABLE_LAYOUTS[layout])
    out = target.output((6,), torch.int32, WRITABLE_LAYOUTS["stepped"])
    target.call(hotops.argmax, x, 1, out=out)
    assert_same_bits(out, places.int())
    assert_same_bits(target.call(hotops.argmax, x), places[0])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_a_whole_strided_tensor_is_not_copied():
    finished = run_python("""
        import re
        import numpy as np
        import hotops

        def peak_kib():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

        row = np.arange(4096, dtype=np.float32)
        before = peak_kib()
        assert hotops.argmax(np.broadcast_to(row, (8192, 4096))) == 4095
        print(peak_kib() - before)
    """)
    assert int(finished.stdout) < 16 << 10  # a copy would take 128 MiB


def test_an_index_that_float32_cannot_hold(target):
    values = torch.zeros(2**24 + 9, dtype=torch.bfloat16)
    values[2**24 + 1] = 1
    assert to_torch(target.call(hotops.argmax, target.tensor(values))).item() == 2**24 + 1


def test_float64_is_compared_in_full(target):
    values = 1 + torch.arange(40, dtype=torch.float64) * 2**-50
    assert to_torch(target.call(hotops.argmax, target.input(values))).item() == 39


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtype_name)
def test_integers_into_int32(target, dtype):
    values, out = random_values((5, 70), dtype), target.output((5,), torch.int32)
    target.call(hotops.argmax, target.input(values), 1, out=out)
    assert out.read().tolist() == values.numpy().argmax(1).tolist()


def test_no_rows(target):
    assert target.call(hotops.argmax, target.input(torch.ones(0, 3)), 1).shape == (0,)


@pytest.mark.parametrize("shape, dim", [((3, 0), 1), ((3, 0), None), ((3, 2), 2), ((3, 2), -3)])
def test_nothing_to_choose_from(target, shape, dim):
    with pytest.raises(ValueError, match=r"^argmax: '(input|dim)' .*expected"):
        target.call(hotops.argmax, target.input(torch.ones(shape)), dim)
