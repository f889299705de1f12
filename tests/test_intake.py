"""The four routes by which a tensor comes in, and the framework in which a result goes out."""

import gc
import itertools
import sys
import tracemalloc
import weakref

import jax
import numpy as np
import pytest
import torch
import tvm_ffi

import hotops
from support import (
    FLOATS,
    INTEGERS,
    Duck,
    ExportOnly,
    assert_same_bits,
    dtype_name,
    random_values,
    to_numpy,
    to_torch,
)
from support.dtypes import as_bits

# Each presents a torch tensor's own memory.
ROUTES = {
    "torch": lambda tensor: tensor,
    "tvm-ffi": tvm_ffi.from_dlpack,
    "hotops": hotops.from_dlpack,
    "numpy": to_numpy,
    "export": ExportOnly,
    "capsule": lambda tensor: tensor.__dlpack__(max_version=(1, 0)),
    "legacy-capsule": lambda tensor: tensor.__dlpack__(),
    "duck": Duck,
}
each_route = pytest.mark.parametrize("present", ROUTES.values(), ids=ROUTES)


@pytest.mark.smoke
@each_route
def test_every_dtype_in_and_out(present):
    for dtype in (*FLOATS, *INTEGERS, torch.bool):
        x, out = random_values((5, 7), dtype)[1:, ::2].T, torch.zeros(4, 9, dtype=dtype)
        presented = present(out[:, 1:5])
        assert hotops.cat([present(x)], out=presented) is presented
        assert_same_bits(out[:, 1:5], x)
        assert not as_bits(out)[:, 5:].any()


@each_route
def test_every_dtype_keeps_its_name(present):
    for dtype in (*FLOATS, *INTEGERS, torch.bool):
        x = present(random_values((3,), dtype))
        assert to_torch(hotops.cat([x])).dtype == dtype
        with pytest.raises(TypeError, match=rf"'(input|weight)' has dtype {dtype_name(dtype)}\b"):
            hotops.linear(np.ones(3, np.float32 if dtype == torch.float64 else np.float64), x)


@each_route
@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1, 1), (2,) * 8], ids=str)
def test_the_least_and_greatest_ranks(present, shape):
    x = random_values(shape)
    assert_same_bits(hotops.add(present(x), present(x)), x + x)


@each_route
def test_rank_nine_is_refused(present):
    with pytest.raises(ValueError, match="rank 9, expected at most 8"):
        hotops.add(torch.ones(1), present(torch.ones((1,) * 9)))


@pytest.mark.smoke
def test_frameworks_mix_in_one_call():
    x, y = random_values((3, 5), seed=1), random_values((5,), seed=2)
    for first, second, third in itertools.product(ROUTES.values(), repeat=3):
        out = torch.zeros(3, 5)
        hotops.add(first(x), second(y), third(out))
        assert torch.equal(out, x + y)


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_name)
@pytest.mark.parametrize(
    "route, result_type",
    [
        ("torch", torch.Tensor),
        ("numpy", np.ndarray),
        ("tvm-ffi", tvm_ffi.Tensor),
        ("hotops", hotops.Tensor),
        ("export", hotops.Tensor),
        ("capsule", hotops.Tensor),
        ("legacy-capsule", hotops.Tensor),
        ("duck", hotops.Tensor),
    ],
)
def test_the_result_is_in_the_framework_of_the_first_input(route, result_type, dtype):
    x = random_values((3, 5), dtype)
    for other in (x, to_numpy(x)):
        result = hotops.add(ROUTES[route](x), other)
        assert type(result) is result_type
        assert_same_bits(result, x + x)
        assert hotops.mul(x, x, result) is result


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_jax_gets_jax_back(dtype):
    x = jax.numpy.arange(6, dtype=dtype).reshape(2, 3)
    result = hotops.add(x, np.asarray(x))
    assert isinstance(result, jax.Array)
    assert result.dtype == x.dtype
    assert result.tolist() == [[0, 2, 4], [6, 8, 10]]


def test_a_floating_point_input_outranks_an_earlier_index():
    assert type(hotops.embedding(np.arange(2), torch.ones(2, 3))) is torch.Tensor
    assert type(hotops.embedding(torch.arange(2), np.ones((2, 3)))) is np.ndarray
    assert type(hotops.add(np.arange(2), torch.arange(2))) is np.ndarray
    assert type(hotops.cat([torch.ones(2), np.ones(2, np.float32)])) is torch.Tensor


def test_results_are_ordinary_contiguous_tensors():
    x = random_values((3, 5))
    array, tensor = hotops.add(x.numpy().T, x.T), hotops.add(x.T, x.T)
    assert array.flags.c_contiguous and array.flags.writeable and array.flags.aligned
    assert tensor.is_contiguous()
    assert tensor.requires_grad_().sum().grad_fn is not None


def test_torch_s_default_device_and_dtype_do_not_reach_the_result():
    x = torch.ones(3, dtype=torch.float16)
    with torch.device("meta"):
        result = hotops.add(x, x)
    assert_same_bits(result, x + x)


@each_route
def test_calls_keep_no_reference_to_their_arguments(present):
    tensor = torch.ones(4, 4)
    x, out, wrong = present(tensor), present(torch.ones(4, 4)), present(torch.ones(3))
    listed = [x, x]
    watched = (x, out, wrong, listed)
    before = [sys.getrefcount(each) for each in watched], tensor._use_count()
    plan = hotops.Add(x, x, out)
    for _ in range(20):
        hotops.add(x, x, out), hotops.add(input=x, other=x), hotops.cat(listed), plan(x, x, out)
        for failing in ((x, wrong, out), (x, "text", out), (x, x, wrong)):
            with pytest.raises((TypeError, ValueError)):
                hotops.add(*failing)
    del failing
    gc.collect()
    assert ([sys.getrefcount(each) for each in watched], tensor._use_count()) == before


@pytest.mark.parametrize("x", [torch.ones(3), np.ones(3)], ids=["torch", "numpy"])
def test_the_caller_holds_the_only_reference_to_a_result(x):
    result = weakref.ref(hotops.add(x, x))
    assert result() is None


@each_route
def test_calls_leak_no_python_memory(present):
    x, wrong = present(torch.ones(300, 1)), present(torch.ones(7, 1))

    def allocated_after(calls):
        for _ in range(calls):
            hotops.add(x, x, alpha=2.5), hotops.cat([x, x], dim=1)
            with pytest.raises(ValueError):
                hotops.add(x, wrong)
        gc.collect(1)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        # A leak shows in every round; the interpreter's bounded caches fill up in the first few.
        totals = (allocated_after(500) for _ in range(20))
        assert any(after - before < 8 * 500 for before, after in itertools.pairwise(totals))
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@each_route
def test_the_memory_of_results_is_freed(present):
    def mapped_pages():
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[0])

    hotops.set_num_threads(1)
    x = present(torch.ones(2**18))
    before = mapped_pages()
    for _ in range(256):
        hotops.add(x, x)
    assert mapped_pages() - before < 2**15  # half of what 256 results of 1 MiB would take


def test_a_list_may_shrink_while_it_is_read():
    x = np.ones(2, np.float32)

    class Saboteur(ExportOnly):
        def __dlpack__(self, **kwargs):
            parts.clear()
            return super().__dlpack__(**kwargs)

    parts = [np.full(2**16, 2, np.float32), Saboteur(x), np.full(2**16, 3, np.float32)]
    assert hotops.cat(parts).sum() == 5 * 2**16 + 2


def test_a_new_class_at_the_address_of_a_dead_one_gets_its_own_route():
    x = torch.arange(3.0)
    for base in [Duck, ExportOnly, object] * 10:
        kind = type("Passing", (base,), {})
        if base is object:
            with pytest.raises(TypeError, match=r"'other' .*Passing.*expected .*a tensor"):
                hotops.add(x, kind())
        else:
            assert_same_bits(hotops.add(x, kind(x)), x + x)
        del kind
        gc.collect(0)
