"""Causal attention and rotary embedding."""

import importlib
import math
from functools import partial
from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import check_close, float64_of, normal, repeating
from hotops._bench.harness.memory import peak_resident_bytes, resident_bytes
from hotops._bench.workloads import references
from hotops._bench.workloads.base import Forms, Tensors, Workload, import_torch

HEAD_SIZE = 128
_QUERY_HEADS, _KEY_HEADS = 32, 8


def causal_attention(
    tensors: Tensors,
    library: str,
    dtype: str,
    heads: int,
    tokens: int,
    head_size: int,
    back_ends: tuple[str, ...] = ("flash",),
) -> Workload:
    """Both allocate the result, since torch has no `out` here."""
    inputs = [repeating(seed, 1, heads, tokens, head_size) for seed in (1, 2, 3)]
    q, k, v = (tensors.holding(each, dtype) for each in inputs)
    attend = (hotops if library == "hotops" else import_torch()[1]).scaled_dot_product_attention
    forms: Forms = {"sdpa": lambda: attend(q, k, v, is_causal=True)}
    if library == "torch":  # it would fall back to a slow kernel unnoticed
        kernels = importlib.import_module("torch.nn.attention")

        def by(back_end: str) -> Any:
            with kernels.sdpa_kernel(getattr(kernels.SDPBackend, back_end)):
                return attend(q, k, v, is_causal=True)

        forms = {
            f"{name} attention": partial(by, f"{name.upper()}_ATTENTION") for name in back_ends
        }
    return Workload(forms, lambda what, result: _check_causal(what, result, inputs, dtype))


def attention_peak_bytes(heads: int, tokens: int) -> int:
    """All that the inputs, the result and the call add to a fresh process at their peak."""
    normal(0, 1)  # loads NumPy's generator, which is no part of attention
    before = resident_bytes()
    q, k, v = (normal(seed, 1, heads, tokens, HEAD_SIZE) for seed in (1, 2, 3))
    result = hotops.scaled_dot_product_attention(q, k, v, is_causal=True)
    peak = peak_resident_bytes()
    _check_causal("scaled_dot_product_attention", result, [q, k, v], "float32")
    return peak - before


def _check_causal(what: str, result: Any, inputs: list[Any], dtype: str) -> None:
    q, k, v = inputs
    _, heads, tokens, head_size = q.shape
    rows = np.linspace(0, tokens - 1, 9).astype(int).tolist()
    hidden = np.arange(tokens) > np.array(rows)[:, None]
    for head in range(heads):
        scores = float64_of(q[0, head][rows]) @ float64_of(k[0, head]).T / math.sqrt(head_size)
        expected = references.softmax(np.where(hidden, -np.inf, scores)) @ float64_of(v[0, head])
        for row, values in zip(rows, expected, strict=True):  # late rows are small beside row 0
            check_close(what, result[0, head, row], values, dtype)


def rotary_embedding(tensors: Tensors, library: str, dtype: str, tokens: int) -> Workload:
    torch, half = tensors.torch, HEAD_SIZE // 2
    query = tensors.holding(normal(1, tokens, _QUERY_HEADS, HEAD_SIZE), dtype)
    key = tensors.holding(normal(2, tokens, _KEY_HEADS, HEAD_SIZE), dtype)
    first_query, first_key = query.clone(), key.clone()
    positions = torch.arange(100, 100 + tokens)
    angles = np.arange(100 + tokens)[:, None] * 10_000.0 ** (-np.arange(half) / half)
    cache = tensors.holding(np.concatenate([np.cos(angles), np.sin(angles)], axis=-1), dtype)
    # A model looks these up once for all its layers, so torch is not charged for that.
    cos, sin = (part.contiguous() for part in cache[positions, None].chunk(2, -1))
    both_cos, signed_sin = torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)
    query_out, key_out = (tensors.unwritten(tuple(x.shape), dtype) for x in (query, key))

    def swapping_halves(x: Any) -> Any:
        return x.roll(half, -1).mul_(signed_sin).addcmul_(x, both_cos)

    def by_halves(x: Any, out: Any) -> Any:
        (low, high), (out_low, out_high) = x.chunk(2, -1), out.chunk(2, -1)
        torch.mul(x, both_cos, out=out)
        out_low.addcmul_(high, sin, value=-1)
        out_high.addcmul_(low, sin)
        return out

    def check(what: str, result: Any) -> None:
        c, s = float64_of(cos), float64_of(sin)
        for got, first in zip(result or (query, key), (first_query, first_key), strict=True):
            low, high = np.split(float64_of(first), 2, axis=-1)
            expected = np.concatenate([low * c - high * s, high * c + low * s], axis=-1)
            check_close(what, got, expected, dtype)

    if library == "torch":
        forms: Forms = {
            "roll, mul, addcmul": lambda: (swapping_halves(query), swapping_halves(key)),
            "mul, addcmul by halves": lambda: (
                by_halves(query, query_out),
                by_halves(key, key_out),
            ),
        }
        return Workload(forms, check)
    return Workload(
        {"rotary": lambda: hotops.rotary_embedding(positions, query, key, cache, HEAD_SIZE, True)},
        check,
        lambda: (query.copy_(first_query), key.copy_(first_key)),
    )
