"""topk against a stable sort."""

import math
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INDICES,
    INTEGERS,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
    to_torch,
)

pytestmark = pytest.mark.operator("topk")
each_end = pytest.mark.parametrize("largest", [True, False], ids=["largest", "smallest"])


def assert_best(found, values, k, dim=-1, largest=True):
    expected = values.sort(dim=dim, descending=largest, stable=True)
    for each, whole in zip(map(to_torch, found), expected, strict=True):
        assert_same_bits(each, (whole.narrow(dim, 0, k) if values.ndim else whole).to(each.dtype))


@given(data=st.data(), shape=shapes(), largest=st.booleans())
def test_any_layout_axis_and_k(target, data, shape, largest):
    dtype = data.draw(st.sampled_from([*target.floats, *INTEGERS]))
    rank = max(len(shape), 1)
    dim = data.draw(st.integers(-rank, rank - 1))
    k = data.draw(st.integers(0, shape[dim])) if shape else 1
    x = target.input(random_values(shape, dtype), data.draw(layouts()))
    result = [k if axis == dim % rank else n for axis, n in enumerate(shape)]
    outputs = [
        target.output(result, each, data.draw(layouts(writable=True)))
        for each in (dtype, data.draw(st.sampled_from(INDICES)))
    ]
    target.call(hotops.topk, x, k, dim, largest, True, *outputs)
    assert_best(outputs, x.initial, k, dim, largest)


@pytest.mark.smoke
@each_end
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS], ids=dtype_name)
def test_long_rows_of_every_dtype(target, dtype, largest):
    values = random_values((2, 2051), dtype)
    for k in (3, 150):
        found = target.call(hotops.topk, target.input(values), k, largest=largest)
        assert to_torch(found[1]).dtype == torch.int64
        assert_best(found, values, k, largest=largest)


@pytest.mark.parametrize("k", [1, 20, 500, 9000])
def test_a_vocabulary_in_any_order(target, k):
    """Random, rising, falling, all equal, and masked down to fewer tokens than `k`."""
    row = random_values((target.sized(151_937, 9001),), scale=3)
    rising, masked = row.sort().values, row.masked_fill(row < 10, -math.inf)
    values = torch.stack([row, rising, -rising, row * 0, masked])
    found = target.call(hotops.topk, target.input(values), k, sorted=False)
    assert_best(found, values, k)
    assert torch.equal(to_torch(found[0]), values.topk(k).values)


@each_end
@pytest.mark.parametrize("length", [40, 1100])
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_nan_is_above_infinity_and_zeros_are_equal(target, dtype, length, largest):
    special = torch.tensor([math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 1, -1])
    values = special[random_values((length,), torch.uint8).long() % 8].to(dtype)
    for k in (2, length // 3, length * 5 // 8, length):
        found = target.call(hotops.topk, target.input(values), k, 0, largest)
        assert_best(found, values, k, 0, largest)


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint64, torch.int32], ids=dtype_name)
def test_integers_that_a_float_cannot_tell_apart(target, dtype):
    limits = torch.iinfo(dtype)
    edges = [limits.max - 1, limits.min + 1, limits.max, 2**24 + 1, limits.min, 2**24, 2**16]
    values = torch.tensor(edges * 50, dtype=dtype)
    assert_best(target.call(hotops.topk, target.input(values), 320), values, 320)


def test_more_rows_than_run_at_once(target):
    values = random_values((target.sized(20_000, 600), 5))
    assert_best(target.call(hotops.topk, target.input(values), 2), values, 2)


@pytest.mark.cpu_only("a device has its own threads")
def test_a_row_that_another_thread_changes_gives_distinct_places(target):
    row, is_done = np.zeros(200_000, np.float32), threading.Event()

    def change():
        while not is_done.is_set():
            row[:] = 1
            row[:] = 0

    changer = threading.Thread(target=change)
    changer.start()
    try:
        for _ in range(20):
            places = hotops.topk(row, 3000)[1]
            assert len(set(places[(places >= 0) & (places < len(row))].tolist())) == 3000
    finally:
        is_done.set()
        changer.join()


@pytest.mark.parametrize(
    "shape, k, dim, name",
    [((2, 3), 4, 1, "k"), ((3,), -1, 0, "k"), ((), 0, 0, "k"), ((3,), 1, 1, "dim")],
)
def test_no_such_k_or_axis(target, shape, k, dim, name):
    with pytest.raises(ValueError, match=f"^topk: '{name}' .*expected"):
        target.call(hotops.topk, target.input(torch.ones(shape)), k, dim)
