"""GGUF blocks for tests, with the `gguf` package as the reference for what they mean."""

import gguf
import numpy as np
import torch

from support.dtypes import random_values
from support.frameworks import to_torch

# Stated apart from the library's table: where a format keeps its float16 scale and offset, the
# bytes of its codes, and the largest code.
_LAYOUTS = {
    "q8_0": ([0], slice(2, None), 127),
    "q4_0": ([0], slice(2, None), 15),
    "q4_1": ([0, 2], slice(4, None), 15),
    "q5_0": ([0], slice(2, None), 31),
    "q5_1": ([0, 2], slice(4, None), 31),
    "q4_k": ([0, 2], slice(16, None), 15),
    "q5_k": ([0, 2], slice(16, None), 31),
    "q6_k": ([208], slice(192), 63),
}
FORMATS = tuple(_LAYOUTS)
SCALE_PLACES = {format: layout[0] for format, layout in _LAYOUTS.items()}


def _kind(format):
    return gguf.GGMLQuantizationType[format.upper()]


def block_length(format):
    return gguf.GGML_QUANT_SIZES[_kind(format)][0]


def block_bytes(format):
    return gguf.GGML_QUANT_SIZES[_kind(format)][1]


def random_blocks(shape, format, seed=0):
    """Blocks for values of `shape`: any codes and factors, under scales of either sign."""
    generator = np.random.default_rng(seed)
    counts = (*shape[:-1], shape[-1] // block_length(format))
    blocks = generator.integers(0, 256, (*counts, block_bytes(format)), np.uint8)
    size = 0.02 if block_length(format) == 32 else 0.0005
    for place in SCALE_PLACES[format]:
        scales = generator.normal(0, size, (*counts, 1)).astype(np.float16)
        blocks[..., place : place + 2] = scales.view(np.uint8)
    return torch.from_numpy(blocks.reshape(*counts[:-1], counts[-1] * block_bytes(format)))


def dequantized(blocks, format):
    length = blocks.shape[-1] // block_bytes(format) * block_length(format)
    if blocks.numel() == 0:
        return torch.zeros(*blocks.shape[:-1], length)
    with np.errstate(all="ignore"):
        return torch.from_numpy(gguf.dequantize(blocks.contiguous().numpy(), _kind(format)))


def quantized(values, format):
    length = values.shape[-1] // block_length(format) * block_bytes(format)
    if values.numel() == 0:
        return torch.zeros(*values.shape[:-1], length, dtype=torch.uint8)
    with np.errstate(all="ignore"):
        return torch.from_numpy(gguf.quantize(values.float().contiguous().numpy(), _kind(format)))


def with_codes(blocks, format, byte):
    """The same scales, with `byte` in place of every byte of codes."""
    split = blocks.unflatten(-1, (-1, block_bytes(format))).clone()
    split[..., _LAYOUTS[format][1]] = byte
    return split.flatten(-2)


def whole_steps(shape, dtype=torch.float32, seed=0):
    """Values that rounding to 8 bits leaves as they are."""
    codes = (random_values(shape, seed=seed) * 50).round().clamp(-127, 127).view(-1, 32)
    codes[torch.arange(len(codes)), torch.arange(len(codes)) * 7 % 32] = 127
    steps = 2.0 ** (torch.arange(len(codes)) % 3 - 7)
    return (codes * steps[:, None]).view(shape).to(dtype)


def _term_sizes(blocks, format):
    if len(SCALE_PLACES[format]) == 1 or blocks.numel() == 0:
        return dequantized(blocks, format).double().abs()
    offsets, tops = (dequantized(with_codes(blocks, format, b), format).double() for b in (0, 255))
    return 32 * (tops - offsets).abs() / _LAYOUTS[format][2] + offsets.abs()


def assert_within_bound(actual, x, blocks, format, bias=0.0, *, is_rounded=True):
    """The bound of docs/quantization.md. Without `is_rounded`, `x` must be `whole_steps`."""
    actual, x, weight = to_torch(actual), x.double(), dequantized(blocks, format).double()
    k, stored = x.shape[-1], torch.finfo(actual.dtype)
    expected = x @ weight.T + bias
    largest = x.abs().unflatten(-1, (k // 32, 32)).amax(-1).repeat_interleave(32, -1)
    allowed = (k / 16 + 12) * 2.0**-24 * (largest @ _term_sizes(blocks, format).T)
    if is_rounded:
        allowed += (largest / 254 + 2.0**-95) @ weight.abs().T
    allowed += stored.eps * (expected.abs() + allowed).clamp(min=stored.smallest_normal)
    assert actual.shape == expected.shape
    got, is_finite = actual.double(), expected.isfinite()
    torch.testing.assert_close(got[~is_finite], expected[~is_finite], equal_nan=True)
    excess = ((got - expected).abs() / allowed)[is_finite]
    assert (excess <= 1).all(), f"an error is {excess.max():.3g} times the bound"
