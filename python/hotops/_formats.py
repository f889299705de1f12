"""How a weight's values are stored: as floats, or in the blocks that the operators take."""

from typing import get_args

from hotops._block_formats import BLOCKS as BLOCKS
from hotops._block_formats import BlockFormat as BlockFormat
from hotops._block_formats import QuantizeFormat as QuantizeFormat

FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}  # by their name in a file
QUANTIZE_FORMATS = get_args(QuantizeFormat)


def block_length(format: str) -> int:
    return BLOCKS[format][0] if format in BLOCKS else 1


def element_dtype(format: str) -> str:
    return "uint8" if format in BLOCKS else format


def elements_for(values: int, format: str) -> int:
    length, size = BLOCKS.get(format, (1, 1))
    return values // length * size
