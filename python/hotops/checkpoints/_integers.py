"""4-bit integers in groups, each with a scale and a zero point: AWQ and GPTQ."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hotops._formats import BLOCKS, BlockFormat
from hotops.checkpoints._nibbles import AWQ_OUTPUTS, gathered, rows_of_awq, spread, write_codes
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

MIDDLE = 8  # the zero point of a symmetric scheme


def group_size_of(config: Mapping[str, Any], key: str = "group_size", default: Any = 128) -> int:
    """It is -1 for a whole row."""
    size = config.get(key, default)
    if not isinstance(size, int) or (size != -1 and (size <= 0 or size % 32)):
        raise ValueError(f"quantization_config has {key}={size!r}, expected -1 or a multiple of 32")
    return size


def consecutive_groups(inputs: int, size: int) -> Array:
    return np.arange(inputs) // (max(inputs, 1) if size == -1 else size)


def stored_groups(tensors: Tensors, name: str, shape: tuple[int, ...]) -> Array | None:
    """The group of each input. Writers that keep no order leave it out, empty, or all 0 or -1."""
    if name not in tensors or not ((groups := tensor(tensors, name, "int uint")) > 0).any():
        return None
    expect_shape(name, groups, shape, f"4-bit codes of {shape[-1]} inputs")
    return groups.astype(np.int64)


def int4_weight(
    rows: Callable[[tuple[int, ...], slice], Array], scales: Array, zeros: Array, groups: Array
) -> Weight:
    """`rows(matrix, band)` gives codes in order. `scales` and `zeros` are `[..., outputs, groups]`,
    and `groups` is `[inputs]` or `[..., inputs]`."""
    *stack, outputs, count = scales.shape
    inputs = groups.shape[-1]
    groups = np.broadcast_to(groups, (*stack, inputs))
    order = np.argsort(groups, axis=-1, kind="stable")
    ordered = np.take_along_axis(groups, order, -1)
    if groups.size and (groups.min() != 0 or groups.max() != count - 1):
        raise ValueError(
            f"the inputs are in groups {groups.min()} to {groups.max()}, but scales have {count}"
        )
    starts = np.nonzero(np.diff(ordered))[-1] + 1
    format: BlockFormat = "int4_g32" if inputs % 128 or (starts % 128).any() else "int4_g128"
    blocks = new_blocks((*stack, outputs), inputs, format)
    if (starts % 32).any():
        raise ValueError(
            "the activation order has uneven groups, expected a multiple of 32 inputs in each"
        )
    is_reordered = not np.array_equal(groups, ordered)
    for matrix in np.ndindex(*stack):
        own = ordered[matrix][:: BLOCKS[format][0]]
        for band in bands(outputs, inputs):
            part, codes = blocks[matrix][band], rows(matrix, band)
            field(part, 0, "<f4")[...] = scales[matrix][band].astype(np.float32)[:, own]
            field(part, 4, "<f2")[...] = zeros[matrix][band].astype(np.float16)[:, own]
            write_codes(part, 6, gathered(codes, order[matrix]) if is_reordered else codes)
    return Weight(as_rows(blocks), format, order if is_reordered else None)


def _zero_words(tensors: Tensors, scales: Array) -> Array:
    words = tensor(tensors, "qzeros", "int32 uint32")
    shape = (*scales.shape[:-1], -(-scales.shape[-1] // 8))
    expect_shape("qzeros", words, shape, f"4 bits and 'scales' of shape {scales.shape}")
    return words.view("<u4")


class Awq(Scheme):
    """`qweight` is `[inputs, outputs / 8]`, and `qzeros` is packed like it."""

    suffixes = ("qweight", "qzeros", "scales")
    _marks = ("qweight", "qzeros")

    def __init__(self, config: Mapping[str, Any]) -> None:
        setting(config, "w_bit" if "w_bit" in config else "bits", [4], 4)
        for key in "version", "format", "checkpoint_format":
            setting(config, key, ["gemm"], "gemm")
        if config.get("backend") == "llm-awq":
            raise ValueError("quantization_config has backend='llm-awq', expected AutoAWQ's layout")
        self._has_zeros = setting(config, "zero_point", [True, False], True)
        key = "q_group_size" if "q_group_size" in config else "group_size"
        self._group_size = group_size_of(config, key)

    def convert(self, tensors: Tensors) -> Weight:
        words = tensor(tensors, "qweight", "int32 uint32", 2)
        scales = tensor(tensors, "scales", "float bfloat")
        *stack, inputs, width = words.shape
        groups = consecutive_groups(inputs, self._group_size)
        shape = (*stack, groups.max(initial=-1).item() + 1, 8 * width)
        reason = f"4 bits, group_size={self._group_size} and 'qweight' of shape {words.shape}"
        expect_shape("scales", scales, shape, reason)
        zeros = np.broadcast_to(np.uint8(MIDDLE), shape)
        if self._has_zeros or "qzeros" in tensors:
            nibbles = spread(_zero_words(tensors, scales)).reshape(*shape[:-1], width, 8)
            zeros = nibbles[..., np.argsort(AWQ_OUTPUTS)].reshape(shape)
        return int4_weight(
            lambda matrix, band: rows_of_awq(words[matrix][:, band.start // 8 : band.stop // 8]),
            scales.swapaxes(-1, -2),
            zeros.swapaxes(-1, -2),
            groups,
        )


class Gptq(Scheme):
    """`qweight` is `[inputs / 8, outputs]`, and `qzeros` is `[groups, outputs / 8]`."""

    suffixes = ("qweight", "qzeros", "scales", "g_idx")
    _marks = ("qweight", "qzeros")

    def __init__(self, config: Mapping[str, Any]) -> None:
        setting(config, "bits", [4])
        setting(config, "is_marlin_format", [False], False)
        setting(config, "pack_dtype", ["int32"], "int32")
        if config.get("adapter"):
            raise ValueError("quantization_config has an adapter, expected weights that need none")
        key = "checkpoint_format" if config.get("checkpoint_format") else "format"
        self._is_v1 = setting(config, key, ["gptq", "gptq_v2"], "gptq") == "gptq"
        self._is_symmetric = setting(config, "sym", [True, False], True)
        self._has_order = setting(config, "desc_act", [True, False], False)
        self._group_size = group_size_of(config)

    def convert(self, tensors: Tensors) -> Weight:
        words = tensor(tensors, "qweight", "int32 uint32", 2)
        scales = tensor(tensors, "scales", "float bfloat", 2)
        *stack, height, outputs = words.shape
        reason = f"'qweight' of shape {words.shape}"
        count, groups = scales.shape[-2], stored_groups(tensors, "g_idx", (*stack, 8 * height))
        if groups is None:
            if self._has_order and count > 1:
                raise ValueError("the module has no order in 'g_idx', though desc_act is true")
            groups = consecutive_groups(8 * height, self._group_size)
            count = groups.max(initial=-1).item() + 1
            reason = f"4 bits, group_size={self._group_size} and {reason}"
        expect_shape("scales", scales, (*stack, count, outputs), reason)
        zeros = np.broadcast_to(np.uint8(MIDDLE), scales.shape)
        if not self._is_symmetric or "qzeros" in tensors:
            # The first version took 1 from each nibble of a word, so a zero of 0 borrowed.
            ones = np.uint32(0x11111111 if self._is_v1 else 0)
            zeros = spread(_zero_words(tensors, scales) + ones)[..., :outputs]
        return int4_weight(
            lambda matrix, band: words[matrix][:, band].copy().T,
            scales.swapaxes(-1, -2),
            zeros.swapaxes(-1, -2),
            groups,
        )
