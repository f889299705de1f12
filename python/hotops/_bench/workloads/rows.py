"""Elementwise operators, norms and softmax. Both libraries get the same tensors."""

from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import Array, float64_of, repeating
from hotops._bench.workloads import references
from hotops._bench.workloads.base import (
    Forms,
    Tensors,
    Workload,
    close_to,
    import_torch,
    rows_close_to,
)
from hotops._bench.workloads.references import EPS


def row_wise(
    tensors: Tensors, library: str, dtype: str, rows: int, width: int, *, name: str
) -> Workload:
    values = [repeating(seed, rows, width) for seed in (1, 2)] + list(repeating(3, 2, width))
    x, y, weight, bias = (tensors.holding(each, dtype) for each in values)
    out = tensors.unwritten((rows, width // 2 if name == "silu_and_mul" else width), dtype)
    shape = (width,)
    ours: Forms = {
        "add": lambda: hotops.add(x, y, out),
        "mul": lambda: hotops.mul(x, y, out),
        "rms_norm": lambda: hotops.rms_norm(x, weight, EPS, out),
        "layer_norm": lambda: hotops.layer_norm(x, shape, weight, bias, EPS, out),
        "silu_and_mul": lambda: hotops.silu_and_mul(x, out),
        "relu": lambda: hotops.relu(x, out),
        "silu": lambda: hotops.silu(x, out),
        "sigmoid": lambda: hotops.sigmoid(x, out),
        "gelu": lambda: hotops.gelu(x, "none", out),
        "gelu_tanh": lambda: hotops.gelu(x, "tanh", out),
        "softmax": lambda: hotops.softmax(x, -1, None, out),
    }

    def expected(chosen: list[int]) -> Array:
        a, b = (float64_of(each[chosen]) for each in values[:2])
        more = {"add": [b], "mul": [b], "rms_norm": values[2:3], "layer_norm": values[2:]}
        return references.ROW_WISE[name](a, *more.get(name, []))

    forms = _torch_forms(x, weight, bias, out)[name] if library == "torch" else {name: ours[name]}
    return Workload(forms, rows_close_to(expected, rows, dtype))


def _torch_forms(x: Any, weight: Any, bias: Any, out: Any) -> dict[str, Forms]:
    torch, functional = import_torch()
    shape, half = tuple(weight.shape), len(weight) // 2

    def with_chunk() -> Any:
        gate, up = x.chunk(2, -1)
        return functional.silu(gate).mul_(up)

    return {
        "rms_norm": {
            "rms_norm": lambda: functional.rms_norm(x, shape, weight, EPS),
            "expression": lambda: torch.mul(x, _inverse_rms(x), out=out).mul_(weight),
        },
        "layer_norm": {"layer_norm": lambda: torch.layer_norm(x, shape, weight, bias, EPS)},
        "silu_and_mul": {
            "slices, silu, mul": lambda: functional.silu(x[:, :half]).mul_(x[:, half:]),
            "chunk, silu, mul": with_chunk,
        },
        "relu": {
            "relu": lambda: torch.relu(x),
            "clamp_min(out=)": lambda: torch.clamp_min(x, 0, out=out),
        },
        "silu": {
            "silu": lambda: functional.silu(x),
            "sigmoid, mul": lambda: torch.sigmoid(x, out=out).mul_(x),
        },
        "sigmoid": {
            "sigmoid": lambda: torch.sigmoid(x),
            "sigmoid(out=)": lambda: torch.sigmoid(x, out=out),
        },
        "gelu": {
            "gelu": lambda: functional.gelu(x),
            "gelu(out=)": lambda: functional.gelu(x, out=out),
        },
        "gelu_tanh": {
            "gelu": lambda: functional.gelu(x, approximate="tanh"),
            "gelu(out=)": lambda: functional.gelu(x, approximate="tanh", out=out),
        },
        "softmax": {
            "softmax": lambda: torch.softmax(x, -1),
            "softmax(out=)": lambda: torch.softmax(x, -1, out=out),
        },
    }


def fused_add_rms_norm(
    tensors: Tensors, library: str, dtype: str, rows: int, width: int
) -> Workload:
    first, second, gain = repeating(1, rows, width), repeating(2, rows, width), repeating(3, width)
    x, residual, weight = (tensors.holding(each, dtype) for each in (first, second, gain))

    def total(chosen: list[int]) -> Array:
        return float64_of(first[chosen]) + second[chosen]

    def check(what: str, result: Any) -> None:
        rows_close_to(total, rows, dtype)(what, residual)
        normed = rows_close_to(lambda chosen: references.rms_norm(total(chosen), gain), rows, dtype)
        normed(what, x if result is None else result)

    forms: Forms = {"fused": lambda: hotops.fused_add_rms_norm(x, residual, weight, EPS)}
    if library == "torch":
        torch, functional = import_torch()
        forms = {
            "add, rms_norm": lambda: functional.rms_norm(residual.add_(x), (width,), weight, EPS),
            "expression": lambda: torch.mul(residual.add_(x), _inverse_rms(residual), out=x).mul_(
                weight
            ),
        }
    starts = [tensors.holding(each, dtype) for each in (first, second) if tensors.device == "cpu"]
    return Workload(forms, check, lambda: (x.copy_(starts[0]), residual.copy_(starts[1])))


def causal_softmax(
    tensors: Tensors, library: str, dtype: str, heads: int, queries: int, keys: int
) -> Workload:
    values = repeating(1, heads, queries, keys)
    hidden = np.triu(np.full((queries, keys), -np.inf, np.float32), keys - queries + 1)
    x, out = tensors.holding(values, dtype), tensors.unwritten(values.shape, dtype)
    forms: Forms = {"causal_softmax": lambda: hotops.causal_softmax(x, out)}
    if library == "torch":
        torch, mask = tensors.torch, tensors.holding(hidden, dtype)
        forms = {"add, softmax": lambda: torch.softmax(x + mask, -1, out=out)}
        if queries == 1:  # the mask hides nothing
            forms["softmax"] = lambda: torch.softmax(x, -1, out=out)
    return Workload(forms, close_to(references.softmax(float64_of(values) + hidden), dtype))


def _inverse_rms(x: Any) -> Any:
    return (x * x).mean(-1, keepdim=True).add_(EPS).rsqrt_()
