"""Matrix products."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import float64_of, normal, tensor_of, unwritten
from hotops._bench.workloads.base import Forms, Workload, close_to, import_torch

STREAMED_WEIGHT_SHAPE = (1024, 4096)


def gemm(library: str, size: int) -> Workload:
    framework = "torch" if library == "torch" else "numpy"
    a, b = (tensor_of(normal(seed, size, size), framework) for seed in (1, 2))
    out = unwritten((size, size), framework)
    forms: Forms
    if library == "hotops":
        forms = {"gemm": lambda: hotops.gemm(a, b, out)}
    elif library == "torch":
        torch, _ = import_torch()
        forms = {"mm": lambda: torch.mm(a, b, out=out)}
    else:
        forms = {"dot": lambda: np.dot(a, b, out), "matmul": lambda: np.matmul(a, b, out)}
    # Projecting the result on a few vectors checks every element without a second product.
    vectors = float64_of(normal(3, size, 4))
    expected = float64_of(a) @ (float64_of(b) @ vectors)
    return Workload(forms, close_to(expected, "float32", lambda got: float64_of(got) @ vectors))


def linear(library: str, dtype: str, rows: int, width: int) -> Workload:
    x = tensor_of(normal(1, rows, width), "torch", dtype)
    weight = tensor_of(normal(2, width, width), "torch", dtype)
    out = unwritten((rows, width), "torch", dtype)
    torch, functional = import_torch()
    forms: Forms = {"linear": lambda: hotops.linear(x, weight, out=out)}
    if library == "torch":
        transposed = weight.T
        forms = {
            "linear": lambda: functional.linear(x, weight),
            "mm": lambda: torch.mm(x, transposed, out=out),
        }
    return Workload(forms, close_to(float64_of(x) @ float64_of(weight).T, dtype))


def streamed_linear(library: str, dtype: str, rows: int, matrices: int) -> Workload:
    """One call goes through all the matrices, so that each is long out of the cache."""
    framework = "torch" if library == "torch" or dtype != "float32" else "numpy"
    weights = _weights(framework, dtype, matrices)
    outputs, inputs = STREAMED_WEIGHT_SHAPE
    x = tensor_of(normal(1, rows, inputs), framework, dtype)
    out = unwritten((rows, outputs), framework, dtype)

    def through_all(product: Callable[[Any], Any]) -> Callable[[], Any]:
        return lambda: [product(weight) for weight in weights][-1]

    products: dict[str, Callable[[Any], Any]]
    if library == "hotops":
        products = {"linear": lambda weight: hotops.linear(x, weight, out=out)}
    elif library == "torch":
        _, functional = import_torch()
        products = {"linear": lambda weight: functional.linear(x, weight)}
    else:
        products = {"dot": lambda weight: np.dot(x, weight.T, out)}
    forms = {name: through_all(product) for name, product in products.items()}
    return Workload(forms, close_to(float64_of(x) @ float64_of(weights[-1]).T, dtype))


@lru_cache(maxsize=1)
def _weights(framework: str, dtype: str, matrices: int) -> list[Any]:
    # Each matrix starts one value later: quicker than drawing them all, and no two pages match.
    outputs, inputs = STREAMED_WEIGHT_SHAPE
    values = normal(2, outputs * inputs + matrices)
    return [
        tensor_of(values[first:][: outputs * inputs].reshape(outputs, inputs), framework, dtype)
        for first in range(matrices)
    ]
