"""What `__dlpack__` and raw capsules may hold, as producers really fill them in."""

import datetime
import sys

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import hotops
from support import ExportOnly, dlpack
from support.dlpack import Crafted, capsule_name

X = np.arange(6, dtype=np.float32).reshape(2, 3)
both_versions = pytest.mark.parametrize("version", [(1, 0), None], ids=["versioned", "legacy"])


def read(tensor):
    return np.from_dlpack(hotops.add(tensor, np.zeros((), np.float32)))


def test_a_versioned_export_is_asked_for_and_no_stream_on_the_cpu():
    requests = []

    class Recorder(ExportOnly):
        def __dlpack__(self, **kwargs):
            requests.append(kwargs)
            return super().__dlpack__(**kwargs)

    for stream in (None, 0):
        hotops.add(X, Recorder(X), stream=stream)
    assert [request["max_version"][0] for request in requests] == [1, 1]
    assert [request.get("stream") for request in requests] == [None, None]


def test_a_producer_that_knows_no_versions_is_asked_again():
    class Old(ExportOnly):
        def __dlpack__(self, stream=None):
            return super().__dlpack__()

    out = np.zeros_like(X)
    hotops.add(Old(X), Old(X), Old(out))
    assert_array_equal(out, X + X)


def test_a_jax_array_is_an_input_but_no_output():
    immutable = jax.numpy.zeros((2, 3))
    assert_array_equal(hotops.add(X, immutable), X)
    for out in (immutable, hotops.from_dlpack(immutable)):
        with pytest.raises(ValueError, match=r"^add: 'out' .*(read-only|immutable)"):
            hotops.add(X, X, out)
    assert not immutable.any()


@pytest.mark.parametrize("flags", [dlpack.READ_ONLY, dlpack.IS_COPIED])
def test_a_read_only_or_copied_export_is_no_output(flags):
    memory = X.copy()
    export = Crafted(memory, (2, 3), flags=flags)
    for tensor in (export, export.__dlpack__()):
        assert_array_equal(read(tensor), X)
        with pytest.raises(ValueError, match=r"^add: 'out' .*(read-only|cop)"):
            hotops.add(X, X, tensor)
    assert_array_equal(memory, X)


def test_null_strides_mean_row_major():
    assert_array_equal(read(Crafted(X, (3, 1, 2))), X.reshape(3, 1, 2))


def test_the_byte_offset_is_added():
    assert_array_equal(read(Crafted(X, (2, 3), (3, -1), byte_offset=8)), X[:, ::-1])
    with pytest.raises(ValueError, match="aligned"):
        read(Crafted(X, (2,), byte_offset=2))


@pytest.mark.parametrize(
    "shape, strides",
    [((3,), (2**62 - 1,)), ((3,), (-(2**63),)), ((2**40, 2**40), (0, 0)), ((-1,), (1,))],
)
def test_a_layout_that_cannot_be_addressed_is_refused(shape, strides):
    with pytest.raises(ValueError, match=r"^add: 'input' has shape"):
        read(Crafted(X, shape, strides))


def test_strides_and_data_that_are_never_used_may_be_anything():
    assert_array_equal(read(Crafted(X, (1, 3), (2**63 - 1, 1))), X[:1])
    assert_array_equal(read(Crafted(X, (), byte_offset=4)), np.float32(1), strict=True)
    assert read(Crafted(None, (0, 3), (2**62, -(2**62)))).shape == (0, 3)
    out = np.zeros(3, np.float32)
    hotops.add(X[:1], X[:1], Crafted(out, (1, 3), (0, 1)))
    assert_array_equal(out, 2 * X[0])


@pytest.mark.parametrize("offset", [0, 0x18, 0x3E80000])
def test_null_data_with_elements_is_refused(offset):
    with pytest.raises(ValueError, match=r"^add: 'input' .*null"):
        read(Crafted(None, (3,), byte_offset=offset))


@pytest.mark.parametrize(
    "dtype",
    [(2, 32, 2), (2, 32, 0), (0, 4, 2), (0, 4, 1), (2, 128, 1), (3, 64, 1), (200, 32, 1)],
    ids=str,
)
def test_lanes_and_unknown_types_are_refused(dtype):
    with pytest.raises(TypeError, match=r"^cat: 'tensors.*dtype"):
        hotops.cat([Crafted(X, (1,), dtype=dtype)])


def test_pinned_memory_is_the_cpu_s():
    assert_array_equal(hotops.add(X, Crafted(X, (2, 3), device=(dlpack.PINNED, 0))), X + X)


def test_managed_memory_is_cuda_s():
    managed = Crafted(X, (2, 3), device=(dlpack.MANAGED, 1))
    with pytest.raises(ValueError, match=r"^add: 'other' is on cuda:1, expected cpu"):
        hotops.add(X, managed.__dlpack__())


@pytest.mark.parametrize("device_type", [4, 8, 257, -1], ids=["opencl", "metal", "257", "-1"])
def test_a_device_without_a_back_end(device_type):
    export = Crafted(X, (2, 3), device=(device_type, 0))
    with pytest.raises(NotImplementedError, match=r"^add: 'input' is on"):
        hotops.add(export, export)


@both_versions
def test_a_raw_capsule_is_borrowed_and_then_freed_once(version):
    memory = X.copy()
    references = sys.getrefcount(memory)
    capsule = memory.__dlpack__(max_version=version)
    name = capsule_name(capsule)
    for _ in range(2):
        hotops.add(capsule, capsule, capsule)
    assert_array_equal(memory, 4 * X)
    assert (capsule_name(capsule), sys.getrefcount(memory)) == (name, references + 1)
    del capsule
    assert sys.getrefcount(memory) == references


@both_versions
def test_an_export_is_freed_once_whether_or_not_the_call_succeeds(version):
    class Fixed(ExportOnly):
        def __dlpack__(self, **_):
            return super().__dlpack__(max_version=version)

    memory = X.copy()
    export = Fixed(memory)
    references = sys.getrefcount(memory)
    hotops.add(export, export)
    for wrong in (X.T, "text"):
        with pytest.raises((TypeError, ValueError)):
            hotops.add(export, wrong)
    assert sys.getrefcount(memory) == references


def test_an_export_that_owns_its_memory_lives_until_the_kernel_has_run():
    class Computed(ExportOnly):
        def __dlpack__(self, **kwargs):
            return (self._owner + 1).__dlpack__(**kwargs)

    big = np.ones(2**16, np.float32)
    assert_array_equal(read(hotops.add(Computed(big), Computed(3 * big))), 6 * big)


@both_versions
def test_a_consumed_capsule_is_refused(version):
    capsule = X.copy().__dlpack__(max_version=version)
    torch.from_dlpack(capsule)
    with pytest.raises((TypeError, ValueError), match=r"^add: 'input' .*(used|consumed)"):
        read(capsule)


def test_only_an_unknown_major_version_is_refused():
    assert_array_equal(read(Crafted(X, (2, 3), version=(1, 99))), X)
    future = Crafted(X, (2, 3), version=(2, 0))
    for tensor in (future, future.__dlpack__()):
        with pytest.raises((TypeError, ValueError), match=r"^add: 'input' .*version"):
            read(tensor)


@pytest.mark.parametrize(
    "export", [None, X, datetime.datetime_CAPI], ids=["none", "array", "capsule"]
)
def test_an_export_must_be_a_dlpack_capsule(export):
    class Confused(ExportOnly):
        def __dlpack__(self, **_):
            return export

    with pytest.raises((TypeError, ValueError), match=r"^add: 'input'"):
        read(Confused(X))


def test_an_interrupt_inside_a_producer_stays_an_interrupt():
    class Interrupted(ExportOnly):
        def __dlpack__(self, **_):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read(Interrupted(X))
