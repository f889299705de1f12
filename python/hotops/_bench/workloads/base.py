"""The shape of a workload, its tensors, and its checks."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import hotops
from hotops._bench.harness.arrays import Array, check_close, float64_of, tensor_of

Forms = dict[str, Callable[[], Any]]
Check = Callable[[str, Any], None]  # given a name and a form's result; raises if it is wrong


class Workload(NamedTuple):
    """One library's ways to compute one thing. The fastest form stands for the library."""

    forms: Forms
    check: Check
    restore: Callable[[], object] = lambda: None  # undoes updates in place, between samples


class Tensors(NamedTuple):
    """Makes torch's tensors on a device, or without `torch` hotops' own."""

    device: str
    torch: Any = None

    def holding(self, values: Array, dtype: str) -> Any:
        if self.device == "cpu" and dtype in ("float32", "bfloat16"):
            return tensor_of(values, "torch", dtype)
        if self.torch:
            return self.torch.tensor(values, device=self.device).to(getattr(self.torch, dtype))
        return hotops.copy(values, out=hotops.empty(values.shape, dtype, self.device))

    def unwritten(self, shape: tuple[int, ...], dtype: str) -> Any:
        """An output that fails its check unless it is written."""
        if self.device == "cpu":
            return self.holding(np.broadcast_to(np.float32("nan"), shape), dtype)
        if self.torch:
            kind = getattr(self.torch, dtype)
            return self.torch.full(shape, np.nan, dtype=kind, device=self.device)
        tensor = hotops.empty(shape, dtype, self.device)
        return hotops.fill(tensor, np.nan, out=tensor)


def close_to(
    expected: Array, dtype: str, part: Callable[[Any], Any] = lambda result: result
) -> Check:
    return lambda what, result: check_close(what, part(result), expected, dtype)


def sample_of(count: int) -> list[int]:
    """The rows that are checked: all of them, or a few of thousands."""
    return list(range(count)) if count <= 512 else [(count - 1) * i // 6 for i in range(7)]


def rows_close_to(expected: Callable[[list[int]], Array], count: int, dtype: str) -> Check:
    rows = sample_of(count)
    return close_to(expected(rows), dtype, lambda result: [float64_of(result[i]) for i in rows])


def import_torch() -> tuple[Any, Any]:
    """torch and torch.nn.functional."""
    torch = importlib.import_module("torch")
    return torch, torch.nn.functional
