"""Blocks for tests. The `gguf` package is the reference for its formats, and torch for others."""

from typing import NamedTuple

import gguf
import numpy as np
import torch

from support.dtypes import random_values
from support.frameworks import to_torch


class _Layout(NamedTuple):
    """Stated apart from the library's table."""

    places: list[int]  # of the scale, and of the offset or zero point
    codes: slice
    largest_code: int = 15
    scale_type: type = np.float16
    scale_size: float = 0.02  # gives weights of about 1


_LAYOUTS = {
    "q8_0": _Layout([0], slice(2, None)),
    "q4_0": _Layout([0], slice(2, None)),
    "q4_1": _Layout([0, 2], slice(4, None)),
    "q5_0": _Layout([0], slice(2, None)),
    "q5_1": _Layout([0, 2], slice(4, None), 31),
    "q4_k": _Layout([0, 2], slice(16, None), scale_size=0.0005),
    "q5_k": _Layout([0, 2], slice(16, None), 31, scale_size=0.0005),
    "q6_k": _Layout([208], slice(192), scale_size=0.0005),
    "q2_k": _Layout([80, 82], slice(16, 80), 3),
    "q3_k": _Layout([108], slice(96), scale_size=0.005),
    "iq4_nl": _Layout([0], slice(2, None)),
    "iq4_xs": _Layout([0], slice(8, None), scale_size=0.0005),
    "mxfp4": _Layout([0], slice(1, None), scale_type=np.uint8),
    "int4_g32": _Layout([0, 4], slice(6, None), scale_type=np.float32),
    "int4_g128": _Layout([0, 4], slice(6, None), scale_type=np.float32),
    "fp8_e4m3": _Layout([0], slice(4, None), scale_type=np.float32, scale_size=0.002),
}
_OWN_SIZES = {"int4_g32": (32, 22), "int4_g128": (128, 70), "fp8_e4m3": (64, 68)}
FORMATS = tuple(_LAYOUTS)
# Between them they have every kind of dot product, scale and offset.
UNLIKE_FORMATS = ("q8_0", "q4_0", "q5_k", "q6_k", "q2_k", "iq4_xs", "int4_g128", "fp8_e4m3")


def _kind(format):
    return gguf.GGMLQuantizationType[format.upper()]


def _sizes(format):
    return _OWN_SIZES.get(format) or gguf.GGML_QUANT_SIZES[_kind(format)]


def block_length(format):
    return _sizes(format)[0]


def block_bytes(format):
    return _sizes(format)[1]


def _put(blocks, place, numbers):
    blocks[..., place : place + numbers.itemsize] = numbers[..., None].view(np.uint8)


def _without_nan(blocks, format):
    if format == "fp8_e4m3":
        blocks[..., 4:][blocks[..., 4:] & 127 == 127] -= 1
    return blocks


def random_blocks(shape, format, seed=0):
    """Blocks for values of `shape`: any finite codes and factors, under scales of either sign."""
    generator, layout = np.random.default_rng(seed), _LAYOUTS[format]
    counts = (*shape[:-1], shape[-1] // block_length(format))
    blocks = generator.integers(0, 256, (*counts, block_bytes(format)), np.uint8)
    for place in layout.places:
        if layout.scale_type == np.uint8:
            numbers = generator.integers(120, 125, counts, np.uint8)
        elif place != 0 and format in _OWN_SIZES:
            numbers = generator.integers(0, 16, counts).astype(np.float16)
        else:
            numbers = generator.normal(0, layout.scale_size, counts).astype(layout.scale_type)
        _put(blocks, place, numbers)
    blocks = _without_nan(blocks, format)
    return torch.from_numpy(blocks.reshape(*counts[:-1], counts[-1] * block_bytes(format)))


def spoil_scale(row, format, special):
    """Gives the first block of a row this scale, or this offset or zero point if it has one."""
    layout = _LAYOUTS[format]
    dtype = layout.scale_type if len(layout.places) == 1 else np.float16
    _put(row.numpy(), layout.places[-1], np.array(special, dtype))


def _own_values(blocks, format):
    def numbers(first, end, dtype):
        return blocks[:, first:end].flatten().clone().view(dtype).view(len(blocks), -1).float()

    scales = numbers(0, 4, torch.float32)
    if format == "fp8_e4m3":
        return numbers(4, None, torch.float8_e4m3fn) * scales
    pairs = blocks[:, 6:].unflatten(1, (-1, 16))
    codes = torch.cat([pairs & 15, pairs >> 4], -1).flatten(1)
    return (codes - numbers(4, 6, torch.float16)) * scales


def dequantized(blocks, format):
    length = blocks.shape[-1] // block_bytes(format) * block_length(format)
    if blocks.numel() == 0:
        return torch.zeros(*blocks.shape[:-1], length)
    if format in _OWN_SIZES:
        values = _own_values(blocks.reshape(-1, block_bytes(format)), format)
        return values.reshape(*blocks.shape[:-1], length)
    with np.errstate(all="ignore"):
        return torch.from_numpy(gguf.dequantize(blocks.contiguous().numpy(), _kind(format)))


def quantized(values, format):
    length = values.shape[-1] // block_length(format) * block_bytes(format)
    if values.numel() == 0:
        return torch.zeros(*values.shape[:-1], length, dtype=torch.uint8)
    with np.errstate(all="ignore"):
        return torch.from_numpy(gguf.quantize(values.float().contiguous().numpy(), _kind(format)))


def with_codes(blocks, format, byte):
    """The same scales, with `byte` in place of every byte of codes, or the next that is finite."""
    split = blocks.unflatten(-1, (-1, block_bytes(format))).clone()
    split[..., _LAYOUTS[format].codes] = byte
    return torch.from_numpy(_without_nan(split.numpy(), format)).flatten(-2)


def whole_steps(shape, dtype=torch.float32, seed=0):
    """Values that rounding to 8 bits leaves as they are."""
    codes = (random_values(shape, seed=seed) * 50).round().clamp(-127, 127).view(-1, 32)
    codes[torch.arange(len(codes)), torch.arange(len(codes)) * 7 % 32] = 127
    steps = 2.0 ** (torch.arange(len(codes)) % 3 - 7)
    return (codes * steps[:, None]).view(shape).to(dtype)


def _term_sizes(blocks, format):
    if len(_LAYOUTS[format].places) == 1 or blocks.numel() == 0:
        return dequantized(blocks, format).double().abs()
    offsets, tops = (dequantized(with_codes(blocks, format, b), format).double() for b in (0, 255))
    return 32 * (tops - offsets).abs() / _LAYOUTS[format].largest_code + offsets.abs()


def assert_within_bound(actual, x, blocks, format, bias=0.0, *, is_rounded=True, target=None):
    """The bound of docs/quantization.md. Without `is_rounded`, `x` must be `whole_steps`.

    A `target` that is a device may round the weights to the 16 bits of `x`. Other formats than
    fp8_e4m3 have room for that in what the CPU's rounding of `x` may cost.
    """
    rounds_weights = target and not target.is_cpu and x.dtype.itemsize == 2 and format == "fp8_e4m3"
    weight_error = torch.finfo(x.dtype).eps / 2 if rounds_weights else 0
    actual, x, weight = to_torch(actual), x.double(), dequantized(blocks, format).double()
    k, stored = x.shape[-1], torch.finfo(actual.dtype)
    expected = x @ weight.T + bias
    largest = x.abs().unflatten(-1, (k // 32, 32)).amax(-1).repeat_interleave(32, -1)
    allowed = (k / 16 + 12) * 2.0**-24 * (largest @ _term_sizes(blocks, format).T)
    if is_rounded:
        allowed += (largest / 254 * (format != "fp8_e4m3") + 2.0**-95) @ weight.abs().T
    allowed += weight_error * (x.abs() @ weight.abs().T)
    allowed += stored.eps * (expected.abs() + allowed).clamp(min=stored.smallest_normal)
    assert actual.shape == expected.shape
    got, is_finite = actual.double(), expected.isfinite()
    torch.testing.assert_close(got[~is_finite], expected[~is_finite], equal_nan=True)
    excess = ((got - expected).abs() / allowed)[is_finite]
    assert (excess <= 1).all(), f"an error is {excess.max():.3g} times the bound"
