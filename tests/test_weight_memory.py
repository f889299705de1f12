"""Packed weights on the CPU share regions of memory, and still come and go one by one."""

import sys

import numpy as np
import pytest

import hotops
from hotops._bench.harness.memory import resident_bytes
from support.threads import on_new_thread

MIB = 1 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_dropping_weights_frees_their_memory_and_spares_their_neighbours():
    source = np.random.default_rng(0).random((1001, 999), np.float32)
    weights = on_new_thread(lambda: [hotops.pack(source + index) for index in range(20)])
    kept, before = {index: weights[index] for index in (1, 15, 18)}, resident_bytes()
    weights.clear()
    assert before - resident_bytes() > 17 * source.nbytes - 16 * MIB
    for index, weight in kept.items():
        np.testing.assert_array_equal(weight.unpack(), source + index)
