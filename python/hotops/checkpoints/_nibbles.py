"""Moves 4-bit codes about. A row that is `in order` has code 2i in the low half of its byte i."""

import numpy as np

from hotops.checkpoints._scheme import Array, field

AWQ_OUTPUTS = [0, 2, 4, 6, 1, 3, 5, 7]  # of each nibble of a word, from the lowest


def spread(words: Array) -> Array:
    """A byte for each code of rows in order."""
    wide = np.ascontiguousarray(words).view(np.uint8).astype("<u2")
    codes: Array = ((wide | wide << 4) & 0x0F0F).view(np.uint8)
    return codes


def gathered(words: Array, order: Array) -> Array:
    pairs = np.take(spread(words), order, axis=-1).view("<u2")
    codes: Array = (pairs | pairs >> 4).astype(np.uint8)
    return codes


def rows_of_awq(words: Array) -> Array:
    """Rows in order, from `[inputs, outputs / 8]`: transposes each square of 8 x 8 nibbles."""
    height, width = len(words) // 8, words.shape[1]
    lines = words.reshape(height, 8, width).transpose(1, 0, 2).copy().view("<u4")
    for step, mask in (4, 0x0000FFFF), (2, 0x00FF00FF), (1, 0x0F0F0F0F):
        pairs = lines.reshape(4 // step, 2, step * height * width)
        changes = (pairs[:, 0] >> 4 * step ^ pairs[:, 1]) & mask
        pairs[:, 0] ^= changes << 4 * step
        pairs[:, 1] ^= changes
    rows = np.empty((width, 8, height), "<u4")
    for line, output in zip(lines, AWQ_OUTPUTS, strict=True):
        rows[:, output] = line.T
    return rows.reshape(8 * width, height)


def write_codes(blocks: Array, at: int, words: Array) -> None:
    """Takes rows in order. In a block, byte i of each 16 has codes i and i + 16 of its 32."""
    halves = np.ascontiguousarray(words).reshape(-1).view("<u8")
    first, second = (halves[i::2].copy().view(np.uint8).astype("<u2") for i in (0, 1))
    pairs = (first | first << 4) & 0x0F0F | (second << 4 | second << 8) & 0xF0F0
    codes = f"V{blocks.shape[-1] - at}"
    field(blocks, at, codes)[...] = pairs.view(codes).reshape(blocks.shape[:-1])
