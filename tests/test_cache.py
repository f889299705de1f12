"""The cache's public controls, across threads and over a long life."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hotops
from support import run_python
from support.cache_model import counted
from support.threads import on_new_thread


@pytest.fixture(autouse=True)
def empty_cache():
    hotops.clear_cache()


def use(function, *lengths):
    for length in lengths:
        function(np.ones(length, np.float32), np.ones(length, np.float32))


@pytest.mark.smoke
@pytest.mark.parametrize(
    "lengths, expected",
    [
        ([1] * 6, {"misses": 1, "hot_hits": 5}),
        ([1, 2] * 3, {"misses": 2, "hot_hits": 4}),
        ([*range(1, 65)] * 2, {"misses": 64, "table_hits": 64}),
        ([1, 2, 1, 3, 1], {"misses": 3, "hot_hits": 2}),
    ],
    ids=["repeated", "alternating", "warm", "promoted"],
)
def test_which_level_serves_a_sequence(lengths, expected):
    assert counted(lambda: use(hotops.add, *lengths)) == expected


def test_a_new_thread_starts_empty_with_the_default_limit():
    use(hotops.add, 1, 1)
    assert on_new_thread(hotops.cache_info) == (0, 0, 0, 0, 0, 1024)


def test_other_threads_leave_the_counters_alone():
    assert counted(lambda: on_new_thread(lambda: use(hotops.add, 1, 1))) == {}
    assert hotops.cache_info().size == 0


def test_controls_reach_a_thread_that_is_idle():
    with ThreadPoolExecutor(1) as thread:

        def size_there():
            return thread.submit(hotops.cache_info).result().size

        thread.submit(use, hotops.add, 1, 2, 3).result()
        thread.submit(use, hotops.mul, 1, 2).result()
        assert size_there() == 5
        hotops.Mul.clear_cache()
        assert size_there() == 3
        hotops.set_cache_limit(2)
        assert size_there() == 2
        hotops.clear_cache()
        assert thread.submit(counted, lambda: use(hotops.add, 3)).result() == {"misses": 1}


def test_a_limit_of_zero_turns_caching_off():
    hotops.set_cache_limit(0)
    assert counted(lambda: use(hotops.add, 1, 1, 1)) == {"misses": 3}
    assert hotops.cache_info().size == 0


@pytest.mark.parametrize("limit, error", [(-1, ValueError), (1.5, TypeError), (None, TypeError)])
def test_a_bad_limit_changes_nothing(limit, error):
    hotops.set_cache_limit(7)
    with pytest.raises(error):
        hotops.set_cache_limit(limit)
    assert hotops.cache_info().limit == 7


def test_a_producer_may_use_and_clear_the_cache_during_a_call():
    x = np.arange(6, dtype=np.float32)

    class Meddler:
        def __dlpack__(self, **kwargs):
            hotops.clear_cache()
            use(hotops.add, 2, 3, 6)
            return hotops.mul(x, x).__dlpack__(**kwargs)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    np.testing.assert_array_equal(hotops.add(x, Meddler()), x + x * x)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("route", ["numpy", "duck"])
def test_a_million_distinct_keys_take_bounded_memory(route):
    finished = run_python(f"""
        import mmap
        import numpy as np
        import hotops

        memory, out = np.ones(1_001_000, np.float32), np.empty(2, np.float32)

        class Duck:
            shape, dtype, device, address = (2,), "float32", "cpu", memory.ctypes.data
            def __init__(self, step): self.step = step
            def data_ptr(self): return self.address
            def stride(self): return (self.step,)

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE

        pair = Duck if {route!r} == "duck" else lambda step: memory[: step + 1 : step]
        hotops.add(out, out, out)
        before, misses = resident(), hotops.cache_info().misses
        for step in range(2, 1_000_002):
            hotops.add(pair(step), memory[:2], out)
        print(resident() - before, hotops.cache_info().misses - misses, hotops.cache_info().size)
    """)
    growth, misses, size = map(int, finished.stdout.split())
    assert (misses, size) == (1_000_000, 1024)
    assert growth < 16 * 2**20
