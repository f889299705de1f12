"""Profiling ranges."""

import time

import numpy as np
import pytest

import hotops
from support.threads import on_new_thread

pytestmark = pytest.mark.smoke
RANGES = ("tensor.convert", "cache.lookup", "cache.construct", "kernel")
X, OUT = np.ones((8, 8), np.float32), np.empty((8, 8), np.float32)


@pytest.fixture(autouse=True)
def empty_cache():
    hotops.clear_cache()


def counts(ranges):
    assert set(ranges) == set(RANGES)
    return tuple(ranges[name].count for name in RANGES)


@pytest.mark.parametrize("implementation", [None, 0])
def test_each_tensor_is_converted_once_and_each_key_planned_once(implementation):
    with hotops.profile() as ranges:
        for _ in range(5):
            hotops.gemm(X, X, OUT, implementation_index=implementation)
    assert counts(ranges) == (15, 5, 1, 5)


def test_each_item_of_a_list_is_converted_once():
    with hotops.profile() as ranges:
        hotops.cat([X[:1]] * 8, out=OUT)
    assert counts(ranges) == (9, 1, 1, 1)


def test_a_class_never_touches_the_cache():
    plan = hotops.Gemm(X, X, OUT)
    with hotops.profile() as ranges:
        plan(X, X, OUT)
    assert counts(ranges) == (3, 0, 0, 1)


def test_times_are_seconds_of_ranges_that_do_not_overlap():
    start = time.perf_counter()
    with hotops.profile() as ranges:
        for _ in range(100):
            hotops.gemm(X, X, OUT)
    elapsed = time.perf_counter() - start
    assert all(total.seconds > 0 for total in ranges.values())
    assert sum(total.seconds for total in ranges.values()) <= elapsed


def test_only_calls_inside_the_block_count_and_blocks_nest():
    hotops.add(X, X, OUT)
    with hotops.profile() as outer:
        hotops.add(X, X, OUT)
        with hotops.profile() as inner:
            hotops.add(X, X, OUT)
        hotops.add(X, X, OUT)
    hotops.add(X, X, OUT)
    assert (counts(inner), counts(outer)) == ((3, 1, 0, 1), (9, 3, 0, 3))


def test_calls_on_other_threads_count():
    with hotops.profile() as ranges:
        on_new_thread(lambda: hotops.add(X, X, OUT))
    assert counts(ranges) == (3, 1, 1, 1)


def test_a_block_left_by_an_error_still_reports():
    with pytest.raises(ValueError), hotops.profile() as ranges:
        hotops.gemm(X, X[:3], OUT)
    assert counts(ranges) == (3, 1, 1, 0)
