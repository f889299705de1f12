"""How a weight's values are stored: as floats, or in the blocks that the operators take."""

from typing import Literal, get_args

QuantizeFormat = Literal["q8_0", "q4_0"]
BlockFormat = Literal[QuantizeFormat, "q4_1", "q5_0", "q4_k", "q5_k", "q6_k"]

FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}  # by their name in a file
QUANTIZE_FORMATS = get_args(QuantizeFormat)

# The values in a block, and its bytes.
BLOCKS = {
    "q8_0": (32, 34),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
}


def block_length(format: str) -> int:
    return BLOCKS[format][0] if format in BLOCKS else 1


def element_dtype(format: str) -> str:
    return "uint8" if format in BLOCKS else format


def elements_for(values: int, format: str) -> int:
    length, size = BLOCKS.get(format, (1, 1))
    return values // length * size
