"""Floats of 8 and 4 bits, with scales."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hotops._formats import BLOCKS
from hotops.checkpoints._nibbles import write_codes
from hotops.checkpoints._scheme import (
    Array,
    Scheme,
    Tensors,
    Weight,
    as_rows,
    bands,
    expect_shape,
    field,
    new_blocks,
    setting,
    tensor,
)

Tile = tuple[int, int]  # the outputs and inputs that share a scale


def tile_of(key: str, size: Any) -> Tile:
    length = BLOCKS["fp8_e4m3"][0]
    match size:
        case [int(outputs), int(inputs)] if outputs > 0 and inputs > 0 and inputs % length == 0:
            return outputs, inputs
    raise ValueError(
        f"quantization_config has {key}={size!r}, expected scales for a multiple of {length} inputs"
    )


def _tile_for(name: str, scales: Array, shape: tuple[int, ...], tiles: Sequence[Tile]) -> Tile:
    """Scales are by tensor, by channel, or by one of `tiles`."""
    *stack, outputs, inputs = shape
    if scales.shape[: len(stack)] == tuple(stack):
        own = scales.shape[len(stack) :]
        if own in [(), (1,), (1, 1)]:
            return max(outputs, 1), max(inputs, 1)
        if own in [(outputs,), (outputs, 1)]:
            return 1, max(inputs, 1)
        for height, width in tiles:
            if own == (-(-outputs // height), -(-inputs // width)):
                return height, width
    kinds = " or ".join(["tensor", "channel", *(f"block of {tile}" for tile in tiles)])
    raise ValueError(
        f"'{name}' has shape {scales.shape}, expected a scale for each {kinds} of 'weight' {shape}"
    )


def fp8_weight(tensors: Tensors, name: str, tiles: Sequence[Tile]) -> Weight:
    codes = tensor(tensors, "weight", "float8_e4m3fn", 2)
    if codes.dtype.name != "float8_e4m3fn":
        raise ValueError(f"'weight' has dtype {codes.dtype}, expected float8_e4m3fn")
    scales = tensor(tensors, name, "float bfloat uint8")
    *stack, outputs, inputs = codes.shape
    blocks = new_blocks((*stack, outputs), inputs, "fp8_e4m3")
    if scales.size == 1:
        scales = np.broadcast_to(scales.reshape(()), stack)
    height, width = _tile_for(name, scales, codes.shape, tiles)
    if scales.dtype == np.uint8:  # exponents
        scales = np.ldexp(1.0, scales.astype(np.int32) - 127)
    grid = scales.astype(np.float32).reshape(*stack, -(-outputs // height), -(-inputs // width))
    length = BLOCKS["fp8_e4m3"][0]
    down, across = np.arange(outputs) // height, np.arange(0, inputs, length) // width
    for matrix in np.ndindex(*stack):
        for band in bands(outputs, inputs):
            part, own = blocks[matrix][band], codes[matrix][band].view(np.uint8)
            field(part, 0, "<f4")[...] = grid[matrix][down[band]][:, across]
            part[..., 4:] = own.reshape(*part.shape[:-1], length)
    return Weight(as_rows(blocks), "fp8_e4m3")


class Fp8(Scheme):
    """Both names of the scale are for a factor of the codes: neither is a divisor."""

    suffixes = ("weight", "weight_scale", "weight_scale_inv")
    _marks = ("weight_scale", "weight_scale_inv")

    def __init__(self, config: Mapping[str, Any]) -> None:
        setting(config, "fmt", ["e4m3"], "e4m3")
        size = config.get("weight_block_size")
        self._tiles = [] if size is None else [tile_of("weight_block_size", size)]

    def convert(self, tensors: Tensors) -> Weight:
        name = "weight_scale_inv" if "weight_scale_inv" in tensors else "weight_scale"
        return fp8_weight(tensors, name, self._tiles)


class Mxfp4(Scheme):
    """gpt-oss's experts, such as `down_proj_blocks`: `[experts, outputs, inputs / 32, 16]`."""

    separator = "_"
    suffixes = _marks = ("blocks", "scales")

    def __init__(self, config: Mapping[str, Any]) -> None:
        """No setting changes the layout."""

    def convert(self, tensors: Tensors) -> Weight:
        codes, scales = tensor(tensors, "blocks", "uint8"), tensor(tensors, "scales", "uint8", 2)
        expect_shape("blocks", codes, (*scales.shape, 16), f"'scales' of shape {scales.shape}")
        *stack, outputs, count = scales.shape
        blocks = new_blocks((*stack, outputs), 32 * count, "mxfp4")
        blocks[..., 0] = scales
        for matrix in np.ndindex(*stack):
            for band in bands(outputs, 32 * count):
                write_codes(blocks[matrix][band], 1, codes[matrix][band])
        return Weight(as_rows(blocks), "mxfp4")
