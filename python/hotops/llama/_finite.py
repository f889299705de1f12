"""Finds numbers that have left the range of their type: in weights as they load, and in logits."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotops
from hotops import Tensor
from hotops.llama._mirror import Mirror

# The least magnitude that becomes infinite.
_OVERFLOWS = {"float16": 65520.0, "bfloat16": 2.0**128 - 2.0**119}


def find_overflow(values: NDArray[Any], dtype: str) -> float | None:
    """Gives the largest finite magnitude of float `values`, if `dtype` cannot hold it."""
    if dtype not in _OVERFLOWS or values.dtype.name in (dtype, "float16"):
        return None
    # Magnitudes order as their bits do, and NumPy is quick with integers but not with bfloat16.
    bits = values.view(f"i{values.itemsize}")
    magnitudes = bits & np.iinfo(bits.dtype).max
    largest, infinity = magnitudes.max(), np.array(math.inf, values.dtype).view(bits.dtype)
    if largest >= infinity:
        largest = magnitudes.max(where=magnitudes < infinity, initial=0)
    value = float(np.array(largest).view(values.dtype))
    return value if value >= _OVERFLOWS[dtype] else None


class LogitCheck:
    """Each row's mean is finite only if all the row is, so one number leaves the device for it."""

    def __init__(self, max_batch: int, vocab_size: int, device: str) -> None:
        self._weights = hotops.empty((1, vocab_size), "float32", device)
        hotops.fill(self._weights, 1 / vocab_size, self._weights)
        self._means = Mirror((max_batch,), "float32", device)
        self._host_means = self._means.array.data

    def submit(self, logits: Tensor) -> None:
        hotops.linear(logits, self._weights, out=self._means.tensor[: len(logits), None])

    def bad_rows(self, rows: int) -> list[int]:
        """Of the logits that were last submitted. It waits for the device."""
        self._means.download()
        means = self._host_means[:rows]
        if math.isfinite(sum(means)):
            return []
        return [row for row, mean in enumerate(means) if not math.isfinite(mean)]
