"""Seeded inputs, laid out alike for every contender, and the check of results."""

import importlib
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotops
from hotops._bench.harness.errors import BenchError

Array = NDArray[Any]

ITEM_SIZES = {"float32": 4, "float16": 2, "bfloat16": 2}

# The largest error allowed, as a share of the largest expected value. The peers must pass too,
# and their 16-bit expressions round after every step.
_TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
_POOL_SIZE = 1_000_003  # a prime, so that no two rows start at the same value


def aligned_empty(shape: tuple[int, ...], dtype: str) -> Array:
    """On a cache line, as torch's own tensors are, and in huge pages where NumPy gets them."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def normal(seed: int, *shape: int) -> Array:
    values = aligned_empty(shape, "float32")
    np.random.default_rng(seed).standard_normal(dtype=np.float32, out=values)
    return values


@lru_cache(maxsize=4)
def _pool(seed: int) -> Array:
    bits = normal(seed, _POOL_SIZE).view(np.int32)
    return np.bitwise_and(bits, -1 << 16).view(np.float32)


def repeating(seed: int, *shape: int) -> Array:
    """Normal values that 16 bits hold. Repeating a pool is far quicker than drawing them all."""
    return np.resize(_pool(seed), shape)


def to_framework(array: Array, framework: str) -> Any:
    """NumPy and torch share the array's memory."""
    if framework == "torch":
        return importlib.import_module("torch").from_numpy(array)
    if framework == "jax":
        jax = importlib.import_module("jax")
        return jax.device_put(array, jax.devices("cpu")[0])
    return array


def tensor_of(values: Array, framework: str, dtype: str = "float32") -> Any:
    """A copy of `values`, which may be a broadcast view. Only torch has bfloat16."""
    if dtype == "float32":
        memory = aligned_empty(values.shape, dtype)
        memory[...] = values
        return to_framework(memory, framework)
    bits = aligned_empty(values.shape, "int16")
    np.right_shift(values.astype("float32", copy=False).view("int32"), 16, bits, casting="unsafe")
    return to_framework(bits, framework).view(importlib.import_module("torch").bfloat16)


def unwritten(shape: tuple[int, ...], framework: str, dtype: str = "float32") -> Any:
    """An output that fails its check unless it is written."""
    return tensor_of(np.broadcast_to(np.float32("nan"), shape), framework, dtype)


def float64_of(tensor: Any) -> Array:
    if isinstance(tensor, hotops.Tensor) and tensor.device != "cpu":
        tensor = hotops.copy(tensor, out=np.empty(tensor.shape, np.float32))
    elif hasattr(tensor, "double"):
        tensor = tensor.cpu().double().numpy()
    return np.array(tensor, np.float64)


def check_close(what: str, result: Any, expected: Array, dtype: str = "float32") -> None:
    actual = float64_of(result)
    if actual.shape != expected.shape:
        raise BenchError(f"{what} gave the shape {actual.shape}, expected {expected.shape}")
    error = np.abs(actual - expected).max()
    allowed = _TOLERANCES[dtype] * np.abs(expected).max()
    if not error <= allowed:  # NaN fails too
        raise BenchError(f"{what} gave a wrong result: off by {error:.3g}, allowed {allowed:.3g}")
