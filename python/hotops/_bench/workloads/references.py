"""What the operators should give, in NumPy."""

import math
from collections.abc import Callable

import numpy as np

from hotops._bench.harness.arrays import Array

EPS = 1e-6


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def rms_norm(x: Array, weight: Array) -> Array:
    return np.asarray(x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + EPS) * weight)


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    return np.asarray(rms_norm(x - x.mean(axis=-1, keepdims=True), weight) + bias)


def silu_and_mul(x: Array) -> Array:
    gate, up = np.split(x, 2, axis=-1)
    return np.asarray(gate * _sigmoid(gate) * up)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * _sigmoid(x),
    "sigmoid": _sigmoid,
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x)),
    "softmax": softmax,
}
ROW_WISE: dict[str, Callable[..., Array]] = {
    **ACTIVATIONS,
    **{each.__name__: each for each in (rms_norm, layer_norm, silu_and_mul)},
    "add": np.add,
    "mul": np.multiply,
}
