"""The four cache scenarios, as Python calls.

`bench compare` runs this very file under other builds. So it uses only the public API of hotops,
and imports nothing else from this package.
"""

import gc
import importlib
import itertools
import time
from typing import Any, NamedTuple

import numpy as np

import hotops

_SIDE = 16


class Scenario(NamedTuple):
    keys: int
    strides_per_tensor: int
    counter: str  # the field of cache_info() that every call must add to


# Cycling through more than twice the cache's limit outlasts a second chance, so each key is new.
SCENARIOS = {
    "repeated": Scenario(1, 1, "hot_hits"),
    "alternating": Scenario(2, 2, "hot_hits"),
    "64-warm": Scenario(64, 4, "table_hits"),
    "new": Scenario(13**3, 13, "misses"),
}


def strided_views(memory: Any, count: int) -> list[Any]:
    """16x16 views of one buffer. They differ in the row stride, so in the key but not in work."""
    return [
        memory[: _SIDE * stride].reshape(_SIDE, stride)[:, :_SIDE]
        for stride in range(_SIDE, _SIDE * count + 1, _SIDE)
    ]


def strided_matrices(count: int, framework: str, seed: int) -> list[Any]:
    size = _SIDE * _SIDE * count
    memory = np.random.default_rng(seed).standard_normal(size + 16, np.float32)
    views = strided_views(memory[-memory.ctypes.data % 64 // 4 :], count)
    if framework == "torch":
        return list(map(importlib.import_module("torch").from_numpy, views))
    return views


class ScenarioStopwatch:
    """Calls `gemm` with a scenario's keys in turn, once its results and counters are checked."""

    def __init__(self, name: str, framework: str) -> None:
        keys, strides, counter = SCENARIOS[name]
        matrices = (self.matrices(strides, framework, seed) for seed in range(3))
        calls = [(a, b, out) for out, b, a in itertools.product(*matrices)][:keys]
        self._calls = itertools.cycle(calls)

        hotops.clear_cache()
        for a, b, out in calls:
            self.spoil(out)
            hotops.gemm(a, b, out)
            expected = self.read(a) @ self.read(b)
            if not np.abs(self.read(out) - expected).max() < 1e-4:
                raise RuntimeError(f"gemm gave a wrong result in the scenario '{name}'")
        before = getattr(hotops.cache_info(), counter)
        self(keys)
        counted = getattr(hotops.cache_info(), counter) - before
        if counted != keys:
            raise RuntimeError(f"the scenario '{name}' had {counted} {counter} in {keys} calls")

    def matrices(self, count: int, framework: str, seed: int) -> list[Any]:
        return strided_matrices(count, framework, seed)

    def spoil(self, out: Any) -> None:
        np.asarray(out)[...] = np.nan

    def read(self, matrix: Any) -> Any:
        return np.asarray(matrix).astype(np.float64)

    def __call__(self, count: int) -> float:
        gemm = hotops.gemm
        calls = itertools.islice(self._calls, count)
        gc.disable()
        try:
            start = time.perf_counter()
            for a, b, out in calls:
                gemm(a, b, out)
            return time.perf_counter() - start
        finally:
            gc.enable()
