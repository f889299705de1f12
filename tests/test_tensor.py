"""hotops.Tensor: making one, its views, and its export."""

import gc
import math
import sys
import weakref

import jax
import ml_dtypes
import numpy as np
import pytest
import torch
import tvm_ffi
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from numpy.testing import assert_array_equal

import hotops
from support import FLOATS, INTEGERS, Duck, ExportOnly, assert_same_bits, dtype_name, random_values
from support.dlpack import capsule_name

small_shapes = array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)


def numbered(*shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


def assert_same_view(tensor, expected):
    """Values say which element is which, so equal values in shared memory are the same view."""
    assert type(tensor) is hotops.Tensor
    assert tensor.shape == expected.shape
    array = np.from_dlpack(tensor)
    assert_array_equal(array, expected, strict=True)
    assert expected.size == 0 or array.ctypes.data == expected.ctypes.data


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, torch.bool], ids=dtype_name)
def test_empty(dtype):
    name = dtype_name(dtype)
    numpy_type = ml_dtypes.bfloat16 if name == "bfloat16" else np.dtype(name).type
    for spelling in (name, dtype, numpy_type, np.dtype(numpy_type)):
        tensor = hotops.empty((2, 3, 4), spelling)
        assert (tensor.shape, tensor.strides) == ((2, 3, 4), (12, 4, 1))
        assert (tensor.dtype, tensor.device) == (name, "cpu")
    values = random_values((2, 3, 4), dtype)
    hotops.cat([values], out=tensor)
    assert_same_bits(torch.from_dlpack(tensor), values)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), [2, 3], torch.Size([4]), (1,) * 8], ids=str)
def test_empty_of_any_shape(shape):
    tensor = hotops.empty(shape=shape, dtype="float32", device="cpu")
    assert np.from_dlpack(tensor).shape == tensor.shape == tuple(shape)


@pytest.mark.parametrize(
    "wrong, error",
    [
        ({"shape": (2, -1)}, ValueError),
        ({"shape": (1,) * 9}, ValueError),
        ({"shape": (2**40, 2**40)}, (ValueError, MemoryError)),
        ({"shape": (2**50,)}, MemoryError),
        ({"shape": (2.5,)}, TypeError),
        ({"shape": None}, TypeError),
        ({"dtype": "float33"}, TypeError),
        ({"dtype": np.complex64}, TypeError),
        ({"device": "abacus"}, ValueError),
        ({"device": "metal:0"}, NotImplementedError),
    ],
    ids=str,
)
def test_empty_refuses(wrong, error):
    with pytest.raises(error):
        hotops.empty(**{"shape": (2,), "dtype": "float32"} | wrong)


def test_repr_tells_the_metadata():
    text = repr(hotops.empty((2, 3), "bfloat16"))
    assert "(2, 3)" in text and "bfloat16" in text and "cpu" in text


def test_there_is_no_arithmetic():
    tensor = hotops.empty((2,), "float32")
    with pytest.raises(TypeError):
        tensor + tensor


@pytest.mark.parametrize(
    "present",
    [torch.from_numpy, np.asarray, ExportOnly, hotops.from_dlpack, tvm_ffi.from_dlpack],
)
def test_from_dlpack_shares_memory_and_keeps_it_alive(present):
    memory = numbered(4, 6).copy()
    alive = weakref.ref(memory)
    tensor = hotops.from_dlpack(present(memory[1:, ::2].T))
    assert (tensor.shape, tensor.strides) == ((3, 3), (2, 6))
    assert_same_view(tensor, memory[1:, ::2].T)
    exported = np.from_dlpack(tensor[1:].transpose(0, 1))
    del memory, tensor
    gc.collect(0)
    assert alive() is not None
    assert_array_equal(exported, numbered(4, 6)[1:, 2::2])
    del exported
    assert alive() is None


def test_from_dlpack_of_a_capsule_or_a_duck_keeps_the_memory_alive():
    for present in (np.ndarray.__dlpack__, lambda array: Duck(torch.from_numpy(array))):
        memory = numbered(5).copy()
        alive = weakref.ref(memory)
        tensor = hotops.from_dlpack(present(memory))
        del memory
        assert_same_view(tensor, alive())
        del tensor
        assert alive() is None


@pytest.mark.parametrize("wrong", [None, 3.0, [1.0], np.zeros(2, np.complex64)], ids=repr)
def test_from_dlpack_refuses(wrong):
    with pytest.raises(TypeError, match=r"^from_dlpack: "):
        hotops.from_dlpack(wrong)


def test_read_only_memory_stays_so_in_views_and_exports():
    frozen = numbered(2, 3)
    frozen.flags.writeable = False
    tensor = hotops.from_dlpack(frozen)
    for view in (tensor, tensor[1:], tensor.reshape((6,)), tensor.transpose(0, 1)):
        assert not np.from_dlpack(view).flags.writeable
        with pytest.raises(ValueError, match="read-only"):
            hotops.add(view, view, view)
    with pytest.raises(BufferError):
        tensor.__dlpack__()  # a legacy capsule cannot carry the flag


@pytest.mark.parametrize(
    "consume", [torch.from_dlpack, jax.dlpack.from_dlpack, tvm_ffi.from_dlpack]
)
def test_every_framework_imports_it(consume):
    tensor = hotops.cat([numbered(2, 3)], out=hotops.empty((2, 3), "float32"))
    assert_array_equal(np.from_dlpack(consume(tensor)), numbered(2, 3))


def test_the_export_protocol():
    memory = numbered(3)
    tensor = hotops.from_dlpack(memory)
    references = sys.getrefcount(tensor), sys.getrefcount(memory)
    assert tuple(tensor.__dlpack_device__()) == (1, 0)
    assert capsule_name(tensor.__dlpack__()) == "dltensor"
    assert capsule_name(tensor.__dlpack__(max_version=(0, 8))) == "dltensor"
    assert capsule_name(tensor.__dlpack__(max_version=(1, 0))) == "dltensor_versioned"
    assert_same_view(hotops.from_dlpack(np.from_dlpack(tensor, device="cpu", copy=False)), memory)
    with pytest.raises(BufferError):
        tensor.__dlpack__(max_version=(1, 0), dl_device=(2, 0))
    assert (sys.getrefcount(tensor), sys.getrefcount(memory)) == references


def test_an_export_that_must_be_a_copy_never_shares_memory():
    memory = numbered(2, 3).T
    try:
        copied = np.from_dlpack(hotops.from_dlpack(memory), copy=True)
    except BufferError:  # the protocol lets a producer decline
        return
    assert_array_equal(copied, memory)
    assert not np.shares_memory(copied, memory)


@settings(max_examples=200)
@given(data=st.data(), shape=small_shapes)
def test_indexing_follows_numpy(data, shape):
    array = numbered(*shape)
    tensor = hotops.from_dlpack(array)
    for _ in range(2):
        index = data.draw(basic_indices(array.shape, allow_newaxis=True, max_dims=6))
        parts = index if isinstance(index, tuple) else (index,)
        # With an ellipsis NumPy gives a 0-d view instead of a scalar.
        tensor, array = tensor[index], array[parts if ... in parts else (*parts, ...)]
        assert_same_view(tensor, array)


@pytest.mark.parametrize(
    "index", [np.s_[-(2**70) : 2**70], np.s_[:: 2**62], np.s_[:: -(2**70)], np.int64(1)], ids=str
)
def test_extreme_indices_follow_numpy(index):
    array = numbered(3, 4)
    assert_same_view(hotops.from_dlpack(array)[index], array[index])


@pytest.mark.parametrize(
    "index, error",
    [
        (2, IndexError),
        (-3, IndexError),
        (2**70, IndexError),
        ((0, 0, 0), IndexError),
        ((..., ...), IndexError),
        ((None,) * 7, (IndexError, ValueError)),
        (np.s_[::0], ValueError),
        ([0, 1], (IndexError, TypeError)),
        (1.0, (IndexError, TypeError)),
        (True, (IndexError, TypeError)),
    ],
    ids=str,
)
def test_indexing_refuses(index, error):
    with pytest.raises(error):
        hotops.empty((2, 3), "float32")[index]


@settings(max_examples=200)
@given(
    order=st.permutations(range(3)),
    steps=st.tuples(*[st.sampled_from([1, 1, -1, 2])] * 3),
    sizes=st.lists(st.sampled_from([1, 2, 2, 3, 4]), max_size=3),
    place=st.integers(0, 3),
)
@example(order=[0, 1, 2], steps=(1, 1, 2), sizes=[], place=0)
def test_reshape_is_a_view_wherever_numpy_s_is(order, steps, sizes, place):
    array = numbered(4, 6, 4).transpose(order)[tuple(slice(None, None, step) for step in steps)]
    shape = (*sizes[:place], -1, *sizes[place:])
    tensor = hotops.from_dlpack(array)
    if array.size % math.prod(sizes) == 0 and np.shares_memory(array.reshape(shape), array):
        assert_same_view(tensor.reshape(shape), array.reshape(shape))
        assert_same_view(tensor.reshape(*shape), array.reshape(shape))
    else:
        with pytest.raises(ValueError):
            tensor.reshape(shape)


@pytest.mark.parametrize("old, new", [((), (1, 1)), ((1,), ()), ((0, 3), (5, 0)), ((0, 3), (-1,))])
def test_reshape_of_one_element_or_none(old, new):
    array = numbered(*old)
    assert_same_view(hotops.from_dlpack(array).reshape(new), array.reshape(new))


@pytest.mark.parametrize(
    "shape",
    [
        (5,),
        (-1, -1),
        (-2, -3),
        (0, -1),
        (6,) + (1,) * 8,
        (2**62 + 1, 4, 6),
        (2**63 - 1,) * 2 + (6,),
    ],
)
def test_reshape_refuses(shape):
    with pytest.raises(ValueError):
        hotops.empty((2, 3), "float32").reshape(shape)


def test_transpose_swaps_two_axes():
    array = numbered(2, 3, 4)
    tensor = hotops.from_dlpack(array)
    for first in range(-3, 3):
        for second in range(-3, 3):
            assert_same_view(tensor.transpose(first, second), array.swapaxes(first, second))
    with pytest.raises((IndexError, ValueError)):
        tensor.transpose(0, 3)


def test_a_long_chain_of_views_is_freed_without_recursion():
    tensor = hotops.empty((200_001,), "int8")
    for _ in range(200_000):
        tensor = tensor[1:]
    assert tensor.shape == (1,)
    del tensor


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_numpy_sees_the_same_memory(dtype):
    source = np.arange(12).astype(dtype).reshape(3, 4)
    tensor = hotops.from_dlpack(source)[::-1, 1::2]
    seen = np.asarray(tensor)
    np.testing.assert_array_equal(seen, source[::-1, 1::2], strict=True)
    assert np.shares_memory(seen, source)
    assert not np.shares_memory(np.array(tensor), source)
    assert np.asarray(tensor, np.int8).tolist() == [[9, 11], [5, 7], [1, 3]]
    source.flags.writeable = False
    assert not np.asarray(hotops.from_dlpack(source)).flags.writeable


def test_iteration_gives_rows_and_needs_an_axis():
    tensor = hotops.from_dlpack(np.arange(4).reshape(2, 2))
    assert [np.asarray(row).tolist() for row in tensor] == [[0, 1], [2, 3]]
    with pytest.raises(TypeError, match="0-d"):
        iter(tensor[0, 0])
