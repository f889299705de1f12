"""Norms, activations and softmax. Both libraries get the same torch tensors."""

from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import (
    check_close,
    float64_of,
    normal,
    tensor_of,
    unwritten,
)
from hotops._bench.workloads import references
from hotops._bench.workloads.base import Forms, Workload, close_to, import_torch
from hotops._bench.workloads.references import EPS


def rms_norm(library: str, dtype: str, rows: int, width: int) -> Workload:
    torch, functional = import_torch()
    x, out = _input_and_output(dtype, rows, width)
    weight = _norm_weight(dtype, width)
    forms: Forms = {"rms_norm": lambda: hotops.rms_norm(x, weight, EPS, out)}
    if library == "torch":
        forms = {
            "rms_norm": lambda: functional.rms_norm(x, (width,), weight, EPS),
            "expression": lambda: torch.mul(x, _inverse_rms(x), out=out).mul_(weight),
        }
    return Workload(forms, close_to(references.rms_norm(float64_of(x), float64_of(weight)), dtype))


def fused_add_rms_norm(library: str, dtype: str, rows: int, width: int) -> Workload:
    torch, functional = import_torch()
    x, residual = (tensor_of(normal(seed, rows, width), "torch", dtype) for seed in (1, 2))
    first_x, first_residual = x.clone(), residual.clone()
    weight = _norm_weight(dtype, width)
    total = float64_of(x) + float64_of(residual)

    def check(what: str, result: Any) -> None:
        check_close(what, residual, total, dtype)
        expected = references.rms_norm(total, float64_of(weight))
        check_close(what, x if result is None else result, expected, dtype)

    forms: Forms = {"fused": lambda: hotops.fused_add_rms_norm(x, residual, weight, EPS)}
    if library == "torch":
        forms = {
            "add, rms_norm": lambda: functional.rms_norm(residual.add_(x), (width,), weight, EPS),
            "expression": lambda: torch.mul(residual.add_(x), _inverse_rms(residual), out=x).mul_(
                weight
            ),
        }
    return Workload(forms, check, lambda: (x.copy_(first_x), residual.copy_(first_residual)))


def layer_norm(library: str, dtype: str, rows: int, width: int) -> Workload:
    torch, _ = import_torch()
    x, out = _input_and_output(dtype, rows, width)
    weight, bias = _norm_weight(dtype, width), tensor_of(normal(4, width), "torch", dtype)
    shape = (width,)
    forms: Forms = {"layer_norm": lambda: hotops.layer_norm(x, shape, weight, bias, EPS, out)}
    if library == "torch":
        forms = {"layer_norm": lambda: torch.layer_norm(x, shape, weight, bias, EPS)}
    expected = references.layer_norm(*map(float64_of, (x, weight, bias)))
    return Workload(forms, close_to(expected, dtype))


def silu_and_mul(library: str, dtype: str, rows: int, width: int) -> Workload:
    _, functional = import_torch()
    half = width // 2
    x = tensor_of(normal(1, rows, width), "torch", dtype)
    out = unwritten((rows, half), "torch", dtype)

    def with_chunk() -> Any:
        gate, up = x.chunk(2, -1)
        return functional.silu(gate).mul_(up)

    forms: Forms = {"silu_and_mul": lambda: hotops.silu_and_mul(x, out)}
    if library == "torch":
        forms = {
            "slices, silu, mul": lambda: functional.silu(x[:, :half]).mul_(x[:, half:]),
            "chunk, silu, mul": with_chunk,
        }
    return Workload(forms, close_to(references.silu_and_mul(float64_of(x)), dtype))


def activation(library: str, dtype: str, rows: int, width: int, *, name: str) -> Workload:
    torch, functional = import_torch()
    x, out = _input_and_output(dtype, rows, width)
    ours: Forms = {
        "relu": lambda: hotops.relu(x, out),
        "silu": lambda: hotops.silu(x, out),
        "sigmoid": lambda: hotops.sigmoid(x, out),
        "gelu": lambda: hotops.gelu(x, "none", out),
        "gelu_tanh": lambda: hotops.gelu(x, "tanh", out),
        "softmax": lambda: hotops.softmax(x, -1, None, out),
    }
    theirs: dict[str, Forms] = {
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
    forms = theirs[name] if library == "torch" else {name: ours[name]}
    return Workload(forms, close_to(references.ACTIVATIONS[name](float64_of(x)), dtype))


def causal_softmax(library: str, dtype: str, heads: int, queries: int, keys: int) -> Workload:
    torch, _ = import_torch()
    x, out = _input_and_output(dtype, heads, queries, keys)
    hidden = np.triu(np.full((queries, keys), -np.inf, np.float32), keys - queries + 1)
    mask = tensor_of(hidden, "torch", dtype)
    forms: Forms = {"causal_softmax": lambda: hotops.causal_softmax(x, out)}
    if library == "torch":
        forms = {"add, softmax": lambda: torch.softmax(x + mask, -1, out=out)}
        if queries == 1:  # the mask hides nothing
            forms["softmax"] = lambda: torch.softmax(x, -1, out=out)
    return Workload(forms, close_to(references.softmax(float64_of(x) + hidden), dtype))


def _inverse_rms(x: Any) -> Any:
    return (x * x).mean(-1, keepdim=True).add_(EPS).rsqrt_()


def _input_and_output(dtype: str, *shape: int) -> tuple[Any, Any]:
    return tensor_of(normal(1, *shape), "torch", dtype), unwritten(shape, "torch", dtype)


def _norm_weight(dtype: str, width: int) -> Any:
    return tensor_of(1 + normal(3, width) / 10, "torch", dtype)
