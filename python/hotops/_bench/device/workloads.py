"""Work that is large enough to fill a device. A sample of each result's rows is checked."""

import math
from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import check_close, float64_of, normal, repeating
from hotops._bench.harness.errors import BenchError
from hotops._bench.workloads import references
from hotops._bench.workloads.base import (
    Forms,
    Tensors,
    Workload,
    close_to,
    rows_close_to,
    sample_of,
)
from hotops._formats import QuantizeFormat

LATENT_KEY, _LATENT_VALUE = 576, 512


def copy(tensors: Tensors, library: str, dtype: str, rows: int, width: int) -> Workload:
    values = repeating(1, rows, width)
    x, out = tensors.holding(values, dtype), tensors.unwritten((rows, width), dtype)
    forms: Forms = {"copy": lambda: hotops.copy(x, out)}
    if library == "torch":
        forms = {"copy_": lambda: out.copy_(x)}
    return Workload(forms, rows_close_to(lambda chosen: values[chosen], rows, dtype))


def decode_attention(
    tensors: Tensors, dtype: str, batch: int, context: int, key_heads: int, head_size: int
) -> Workload:
    """One token for each sequence, with four heads to a key head, on shuffled pages."""
    page, group = min(256, context // 2), 4
    pages = batch * context // page
    table = np.random.default_rng(0).permutation(pages).astype(np.int32).reshape(batch, -1)
    queries = repeating(1, batch, 1, group * key_heads, head_size)
    keys, values = (repeating(seed, pages, page, key_heads, head_size) for seed in (2, 3))
    q, k, v = (tensors.holding(each, dtype) for each in (queries, keys, values))
    options = {
        "cache_seqlens": tensors.holding(np.full(batch, context, np.int32), "int32"),
        "block_table": tensors.holding(table, "int32"),
        "out": tensors.unwritten(queries.shape, dtype),
    }

    def check(what: str, result: Any) -> None:
        for sequence, head in zip((0, batch - 1), (0, group * key_heads - 1), strict=True):
            own_keys, own_values = (
                float64_of(each[table[sequence], :, head // group]).reshape(context, head_size)
                for each in (keys, values)
            )
            weights = references.softmax(
                own_keys @ queries[sequence, 0, head] / math.sqrt(head_size)
            )
            check_close(what, result[sequence, 0, head], weights @ own_values, dtype)

    return Workload({"decode": lambda: hotops.flash_attn_with_kvcache(q, k, v, **options)}, check)


def latent_attention(tensors: Tensors, batch: int, context: int, heads: int) -> Workload:
    """DeepSeek's decoding: all heads share one key, whose first 512 elements are the value."""
    page = min(64, context // 2)
    pages = batch * context // page
    table = np.random.default_rng(0).permutation(pages).astype(np.int32).reshape(batch, -1)
    queries, latents = (
        repeating(1, batch, 1, heads, LATENT_KEY),
        repeating(2, pages, page, 1, LATENT_KEY),
    )
    q, k = (tensors.holding(each, "bfloat16") for each in (queries, latents))
    v = k[:, :, :, :_LATENT_VALUE]
    options = {
        "cache_seqlens": tensors.holding(np.full(batch, context, np.int32), "int32"),
        "block_table": tensors.holding(table, "int32"),
        "out": tensors.unwritten((batch, 1, heads, _LATENT_VALUE), "bfloat16"),
    }

    def check(what: str, result: Any) -> None:
        for sequence in (0, batch - 1):
            keys = float64_of(latents[table[sequence]]).reshape(context, LATENT_KEY)
            weights = references.softmax(queries[sequence, 0] @ keys.T / math.sqrt(LATENT_KEY))
            check_close(what, result[sequence, 0], weights @ keys[:, :_LATENT_VALUE], "bfloat16")

    return Workload({"decode": lambda: hotops.flash_attn_with_kvcache(q, k, v, **options)}, check)


def decode_linear(tensors: Tensors, rows: int, outputs: int, width: int) -> Workload:
    """A float32 input meets a bfloat16 weight."""
    inputs, weights = normal(1, rows, width), repeating(2, outputs, width)
    x, weight = tensors.holding(inputs, "float32"), tensors.holding(weights, "bfloat16")
    out = tensors.unwritten((rows, outputs), "float32")
    columns = sample_of(outputs)
    expected = float64_of(inputs) @ float64_of(weights[columns]).T
    check = close_to(expected, "float32", lambda result: float64_of(result)[:, columns])
    return Workload({"linear": lambda: hotops.linear(x, weight, out=out)}, check)


def quantize(tensors: Tensors, format: QuantizeFormat, rows: int, width: int) -> Workload:
    """The CPU's bytes are the reference."""
    values = repeating(1, rows, width)
    x, chosen = tensors.holding(values, "bfloat16"), sample_of(rows)
    expected = hotops.quantize(values[chosen], format)
    out = tensors.holding(np.zeros((rows, expected.shape[1]), np.uint8), "uint8")

    def check(what: str, result: Any) -> None:
        if not np.array_equal([float64_of(result[row]) for row in chosen], expected):
            raise BenchError(f"{what} gave a wrong result: its bytes are not the CPU's")

    return Workload({"quantize": lambda: hotops.quantize(x, format, out)}, check)


def dequantize(tensors: Tensors, format: QuantizeFormat, rows: int, width: int) -> Workload:
    stored = hotops.quantize(repeating(1, rows, width), format)
    blocks, out = tensors.holding(stored, "uint8"), tensors.unwritten((rows, width), "bfloat16")
    check = rows_close_to(
        lambda chosen: hotops.dequantize(stored[chosen], format), rows, "bfloat16"
    )
    return Workload({"dequantize": lambda: hotops.dequantize(blocks, format, out)}, check)


def quantized_linear(tensors: Tensors, format: QuantizeFormat, rows: int, width: int) -> Workload:
    """One row of bfloat16 meets `rows` of blocks."""
    inputs, stored = repeating(1, 1, width), hotops.quantize(repeating(2, rows, width), format)
    x, blocks = tensors.holding(inputs, "bfloat16"), tensors.holding(stored, "uint8")
    out, columns = tensors.unwritten((1, rows), "bfloat16"), sample_of(rows)
    expected = float64_of(inputs) @ hotops.dequantize(stored[columns], format).T
    return Workload(
        {"quantized_linear": lambda: hotops.quantized_linear(x, blocks, format, out=out)},
        close_to(expected, "bfloat16", lambda result: float64_of(result)[:, columns]),
    )


def gemm(tensors: Tensors, library: str, dtype: str, size: int) -> Workload:
    left, right = repeating(1, size, size), repeating(2, size, size)
    a, b = tensors.holding(left, dtype), tensors.holding(right, dtype)
    out = tensors.unwritten((size, size), dtype)
    forms: Forms = {"gemm": lambda: hotops.gemm(a, b, out)}
    if library == "torch":
        forms = {"mm": lambda: tensors.torch.mm(a, b, out=out)}
    check = rows_close_to(lambda rows: float64_of(left[rows]) @ right, size, dtype)
    return Workload(forms, check)


def linear(
    tensors: Tensors, library: str, dtype: str, size: int, *, implementation: int
) -> Workload:
    """With a bias, as large as the sums so that the check notices it."""
    inputs, weights = repeating(1, size, size), repeating(2, 3 * size, size)
    offsets = repeating(3, 3 * size) * 64
    x, weight, bias = (tensors.holding(each, dtype) for each in (inputs, weights, offsets))
    out = tensors.unwritten((size, 3 * size), dtype)
    forms: Forms = {
        "linear": lambda: hotops.linear(x, weight, bias, out, implementation_index=implementation)
    }
    if library == "torch":
        torch, transposed = tensors.torch, weight.T
        forms = {
            "linear": lambda: torch.nn.functional.linear(x, weight, bias),
            "addmm": lambda: torch.addmm(bias, x, transposed, out=out),
        }
    check = rows_close_to(lambda rows: float64_of(inputs[rows]) @ weights.T + offsets, size, dtype)
    return Workload(forms, check)
