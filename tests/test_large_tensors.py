"""Counts and offsets that do not fit in 32 bits."""

import mmap
import sys

import numpy as np
import pytest
import torch

import hotops
from hotops import _native
from support import empty_on, to_torch
from support.examples import example_of, map_uses, names_with_role

LIMIT = 2**31
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


def untouched(count, dtype):
    """Zeros that take no memory until they are written."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    return torch.frombuffer(mmap.mmap(-1, count * dtype.itemsize, flags=flags), dtype=dtype)


def spread(target, values, step):
    """A copy of `values` whose first axis has a stride of at least `step`."""
    if values.ndim == 0:
        return target.tensor(values)
    step += -step % (64 * values[0].numel())  # so that a composed back end can index whole rows
    strides = (step, *values.contiguous().stride()[1:])
    count, dtype = len(values) * step, values.dtype
    memory = untouched(count, dtype) if target.is_cpu else empty_on(target.device, (count,), dtype)
    tensor = memory.as_strided(values.shape, strides)
    for index, row in enumerate(values):
        tensor[index] = row
    return tensor


def gathered(tensor):
    return torch.stack([to_torch(row) for row in tensor.unbind()])


@pytest.mark.parametrize("operator", _native.operator_names())
def test_rows_more_than_32_bits_apart(target, operator):
    if not target.is_cpu and not target.is_emulated:
        pytest.skip("needs memory that is mapped but never touched")
    example = example_of(operator)
    near = map_uses(example, lambda use: spread(target, use.values, 4096 + 64))
    far = map_uses(example, lambda use: spread(target, use.values, LIMIT + 64))
    target.call(getattr(hotops, operator), **near)
    if target.is_composed and operator == "reshape_and_cache":  # the manual's limit
        with pytest.raises(NotImplementedError, match=r"fewer than 2\*\*31"):
            target.call(hotops.reshape_and_cache, **far)
        return
    target.call(getattr(hotops, operator), **far)
    for name in names_with_role(example, "updated", "output"):
        torch.testing.assert_close(gathered(far[name]), gathered(near[name]))


def test_more_than_two_billion_elements():
    out = np.zeros(LIMIT + 4099, np.int8)
    source = np.zeros(out.shape, np.int8)  # mostly never written, so only `out` takes memory
    marks = [0, LIMIT - 1, LIMIT, len(out) - 1]
    source[marks] = [1, 2, 3, 4]
    hotops.add(source, np.ones((), np.int8), out)
    assert out[marks].tolist() == [2, 3, 4, 5]
    assert np.count_nonzero(out) == len(out)

    hotops.cat([source[LIMIT:], source[:LIMIT]], out=out)
    assert out[[0, 4098, 4099, -1]].tolist() == [3, 4, 1, 2]
    assert np.count_nonzero(out) == 4


def test_views_beyond_32_bits():
    memory = untouched(2 * LIMIT + 10, torch.int8)
    memory[-3] = 7
    tensor = hotops.from_dlpack(memory).reshape((2, LIMIT + 5))
    assert tensor.strides == (LIMIT + 5, 1)
    assert np.from_dlpack(tensor[1, LIMIT + 2]) == 7
