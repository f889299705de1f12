"""GGUF's block formats, each described once. cpp/ops/block_layout.h says what the parts mean."""

from dataclasses import dataclass
from typing import NamedTuple


class Part(NamedTuple):
    role: str
    bits: int  # of each item
    serves: int | None = 1  # how many values share an item; None is the whole block
    run: int = 1


SCALE = Part("scale", 16, serves=None)
OFFSET = Part("offset", 16, serves=None)
FACTOR_PAIRS = Part("factors", 12, serves=32)
SIGNED_FACTORS = Part("factors", 8, serves=16)


def low(bits: int, run: int) -> Part:
    return Part("low", bits, run=run)


def high(bits: int, run: int) -> Part:
    return Part("high", bits, run=run)


@dataclass(frozen=True)
class Format:
    name: str
    length: int
    parts: list[Part]  # in the order of their bytes
    zero: int = 0
    is_written: bool = False  # by `quantize`

    def bytes_of(self, parts: list[Part]) -> int:
        return sum(self.length // (part.serves or self.length) * part.bits for part in parts) // 8


FORMATS = [
    Format("q8_0", 32, [SCALE, low(8, run=32)], is_written=True),
    Format("q4_0", 32, [SCALE, low(4, run=16)], zero=8, is_written=True),
    Format("q4_1", 32, [SCALE, OFFSET, low(4, run=16)]),
    Format("q5_0", 32, [SCALE, high(1, run=1), low(4, run=16)], zero=16),
    Format("q5_1", 32, [SCALE, OFFSET, high(1, run=1), low(4, run=16)]),
    Format("q4_k", 256, [SCALE, OFFSET, FACTOR_PAIRS, low(4, run=32)]),
    Format("q5_k", 256, [SCALE, OFFSET, FACTOR_PAIRS, high(1, run=32), low(4, run=32)]),
    Format("q6_k", 256, [low(4, run=64), high(2, run=32), SIGNED_FACTORS, SCALE], zero=32),
]

# What a schema's `choices` may include by name.
CHOICE_SETS = {
    "*block_formats": [format.name for format in FORMATS],
    "*written_formats": [format.name for format in FORMATS if format.is_written],
}
