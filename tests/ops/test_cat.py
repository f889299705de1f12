"""cat against torch.cat, bit for bit."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INTEGERS,
    LAYOUTS,
    Layout,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
)
from support.dtypes import as_bits

pytestmark = [pytest.mark.operator("cat"), pytest.mark.moves_float64]
DTYPES = (*FLOATS, *INTEGERS, torch.bool)


def joined(parts, dim=0):
    return torch.cat([as_bits(part.initial) for part in parts], dim).view(parts[0].dtype)


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
def test_each_dtype_from_a_list_or_tuple(target, dtype):
    parts = [target.input(random_values((rows, 19), dtype, rows)) for rows in (2, 1, 4)]
    assert_same_bits(target.call(hotops.cat, parts), joined(parts))
    assert_same_bits(target.call(hotops.cat, tuple(parts)), joined(parts))


@given(data=st.data(), dtype=st.sampled_from(DTYPES), shape=shapes(min_rank=1))
def test_any_axis_and_layout(target, data, dtype, shape):
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    parts = []
    for seed, length in enumerate(data.draw(st.lists(st.integers(0, 9), min_size=1, max_size=5))):
        sizes = list(shape)
        sizes[dim] = length
        parts.append(target.input(random_values(sizes, dtype, seed), data.draw(layouts())))
    expected = joined(parts, dim)
    out = target.output(expected.shape, dtype, data.draw(layouts(writable=True)))
    assert target.call(hotops.cat, parts, dim, out) is out.tensor
    assert_same_bits(out, expected)


@pytest.mark.parametrize("count", [13, 16, 17, 33, 300])
def test_long_lists(target, count):
    parts = [target.input(random_values((2, 1 + seed % 3), seed=seed)) for seed in range(count)]
    assert_same_bits(target.call(hotops.cat, parts, dim=1), joined(parts, 1))


@pytest.mark.parametrize("dim", [0, 1])
def test_work_large_enough_for_threads(target, dim):
    hotops.set_num_threads(3)
    parts = [target.input(random_values((513, 769), seed=seed)) for seed in (1, 2)]
    assert_same_bits(target.call(hotops.cat, parts, dim), joined(parts, dim))


def test_large_pieces_that_are_transposed_or_of_odd_size(target):
    values = random_values((363, 363), torch.int64)
    parts = [target.input(values, LAYOUTS[name]) for name in ("transposed", "offset", "padded")]
    assert_same_bits(target.call(hotops.cat, parts), joined(parts))


def test_pieces_whose_axes_do_not_merge(target):
    values = random_values((2, 3, 4, 5))
    parts = [target.input(values, Layout(padding=padding)) for padding in (1, 0, 2)]
    assert_same_bits(target.call(hotops.cat, parts, 2), joined(parts, 2))


@pytest.mark.own_kernels("a vendor's copy takes one piece")
@pytest.mark.parametrize("count, launches", [(2, 1), (8, 1), (9, 2)])
def test_eight_pieces_share_a_launch(accelerator, emulator, count, launches):
    parts = [accelerator.tensor(torch.ones(3, 1 + width)) for width in range(count)]
    out = hotops.cat(parts, 1)
    assert emulator.counted(lambda: hotops.cat(parts, 1, out)) == {"launches": launches}


@pytest.mark.parametrize("dim", [0, 1, -2, 9])
def test_any_dim_will_do_if_every_piece_is_skipped(target, dim):
    parts = [target.input(torch.ones(0)) for _ in range(2)]
    assert_same_bits(target.call(hotops.cat, parts, dim), joined(parts, dim))


def test_every_bit_pattern_survives(target):
    patterns = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.float16)
    parts = [target.input(patterns), target.input(patterns[:5])]
    assert_same_bits(target.call(hotops.cat, parts), joined(parts))


@pytest.mark.parametrize("pieces", [2, 40])
def test_out_may_hold_its_own_pieces_in_another_order(target, pieces):
    out = target.inout(random_values((80, 3)))
    target.call(hotops.cat, out.tensor.chunk(pieces)[::-1], out=out)
    assert_same_bits(out, torch.cat(out.initial.chunk(pieces)[::-1]))


@pytest.mark.parametrize(
    "sizes, dim, message",
    [
        ([], 0, "'tensors' is empty"),
        ([(), ()], 0, "'(tensors|dim)"),
        ([(2, 3), (2, 4)], 0, r"tensors'?\[1\].*\(2, 4\)"),
        ([(2, 3), (2, 3), (3,)], 0, r"tensors'?\[2\].*\(3,\)"),
        ([(2, 3)], 2, "'dim' is 2"),
        ([(2, 3)], -3, "'dim' is -3"),
    ],
)
def test_pieces_that_do_not_fit(target, sizes, dim, message):
    with pytest.raises(ValueError, match=f"^cat: .*{message}.*expected"):
        target.call(hotops.cat, [target.input(torch.ones(size)) for size in sizes], dim)


def test_only_a_sequence_of_tensors_of_one_dtype_will_do(target):
    x = target.input(torch.ones(2, 3))
    for wrong in (x, [x, None], [x, 1.0], [x, [x]], [x, target.input(torch.ones(2, 3).half())]):
        with pytest.raises(TypeError, match=r"^cat: 'tensors.*expected"):
            target.call(hotops.cat, wrong)
