"""Arithmetic with tensors and numbers, the clamped SwiGLU, and reductions."""

from collections.abc import Callable
from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import Array, float64_of, repeating
from hotops._bench.workloads.base import Forms, Tensors, Workload, close_to, rows_close_to

_FACTOR, _BOUND = 0.3, 0.5
_ALPHA, _LIMIT = 1.702, 7.0

REFERENCES: dict[str, Callable[[Array, Array], Array]] = {
    "sub": np.subtract,
    "div": np.divide,
    "add-number": lambda x, _: x + _FACTOR,
    "mul-number": lambda x, _: x * _FACTOR,
    "div-number": lambda x, _: x / _FACTOR,
    "clamp": lambda x, _: x.clip(-_BOUND, _BOUND),
}


def elementwise(
    tensors: Tensors, library: str, dtype: str, rows: int, width: int, *, name: str
) -> Workload:
    values = repeating(1, rows, width), np.where(repeating(2, rows, width) < 0, -0.75, 1.5)
    x, y = (tensors.holding(each.astype(np.float32), dtype) for each in values)
    out = tensors.unwritten((rows, width), dtype)
    operator = name.removesuffix("-number")
    function = getattr(hotops if library == "hotops" else tensors.torch, operator)
    other = y if name == operator else _FACTOR
    forms: Forms = {"out=": lambda: function(x, other, out=out), "new": lambda: function(x, other)}
    if name == "clamp":
        forms = {
            "out=": lambda: function(x, -_BOUND, _BOUND, out=out),
            "new": lambda: function(x, -_BOUND, _BOUND),
        }
    if library == "hotops":
        del forms["new"]

    def expected(chosen: list[int]) -> Array:
        return REFERENCES[name](*(float64_of(each[chosen]) for each in values))

    return Workload(forms, rows_close_to(expected, rows, dtype))


def swigluoai_and_mul(
    tensors: Tensors, library: str, dtype: str, rows: int, width: int
) -> Workload:
    values = repeating(1, rows, width) * np.float32(4)
    x, out = tensors.holding(values, dtype), tensors.unwritten((rows, width // 2), dtype)

    def in_torch() -> Any:
        gate, up = x[:, ::2].clamp(max=_LIMIT), x[:, 1::2].clamp(-_LIMIT, _LIMIT)
        return (gate * _ALPHA).sigmoid_().mul_(gate).mul_(up.add_(1))

    def expected(chosen: list[int]) -> Array:
        pairs = float64_of(values[chosen])
        gate, up = pairs[:, ::2].clip(max=_LIMIT), pairs[:, 1::2].clip(-_LIMIT, _LIMIT)
        return np.asarray((up + 1) * gate / (1 + np.exp(-_ALPHA * gate)))

    forms: Forms = {"swigluoai_and_mul": lambda: hotops.swigluoai_and_mul(x, _ALPHA, _LIMIT, out)}
    if library == "torch":
        forms = {"clamp, sigmoid, mul": in_torch}
    return Workload(forms, rows_close_to(expected, rows, dtype))


def reduction(
    tensors: Tensors, library: str, dtype: str, rows: int, width: int, *, name: str, dim: int
) -> Workload:
    values = repeating(1, rows, width)
    expected = getattr(float64_of(values), name)(dim)
    x, out = tensors.holding(values, dtype), tensors.unwritten(expected.shape, dtype)
    function = getattr(hotops if library == "hotops" else tensors.torch, name)
    forms: Forms = {f"{name}(out=)": lambda: function(x, dim, out=out)}
    if library == "torch":
        forms[name] = lambda: function(x, dim)
    return Workload(forms, close_to(expected, dtype))
