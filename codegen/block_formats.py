"""The block formats, each described once. cpp/ops/block_layout.h says what the parts mean."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Part(NamedTuple):
    role: str
    bits: int  # of each item
    serves: int | None = 1  # how many values share an item; None is the whole block
    run: int = 1


SCALE = Part("scale", 16, serves=None)
WIDE_SCALE = Part("scale", 32, serves=None)
EXPONENT = Part("scale", 8, serves=None)
OFFSET = Part("offset", 16, serves=None)
ZERO_POINT = Part("zero_point", 16, serves=None)
FACTOR_PAIRS = Part("factors", 12, serves=32)
FACTOR_BYTES = Part("factors", 8, serves=16)

NONLINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
TWICE_E2M1 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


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
    factors: Literal["None", "Signed", "Split", "NibblePairs", "Pairs"] = "None"
    codes: Literal["Integer", "Listed", "Float8"] = "Integer"
    table: tuple[int, ...] = ()  # what listed codes stand for
    is_written: bool = False  # by `quantize`

    def bytes_of(self, parts: list[Part]) -> int:
        return sum(self.length // (part.serves or self.length) * part.bits for part in parts) // 8


FORMATS = [
    Format("q8_0", 32, [SCALE, low(8, run=32)], is_written=True),
    Format("q4_0", 32, [SCALE, low(4, run=16)], zero=8, is_written=True),
    Format("q4_1", 32, [SCALE, OFFSET, low(4, run=16)]),
    Format("q5_0", 32, [SCALE, high(1, run=1), low(4, run=16)], zero=16),
    Format("q5_1", 32, [SCALE, OFFSET, high(1, run=1), low(4, run=16)]),
    Format("q4_k", 256, [SCALE, OFFSET, FACTOR_PAIRS, low(4, run=32)], factors="Pairs"),
    Format(
        "q5_k",
        256,
        [SCALE, OFFSET, FACTOR_PAIRS, high(1, run=32), low(4, run=32)],
        factors="Pairs",
    ),
    Format(
        "q6_k",
        256,
        [low(4, run=64), high(2, run=32), FACTOR_BYTES, SCALE],
        zero=32,
        factors="Signed",
    ),
    Format("q2_k", 256, [FACTOR_BYTES, low(2, run=32), SCALE, OFFSET], factors="NibblePairs"),
    Format(
        "q3_k",
        256,
        [
            high(1, run=32),
            low(2, run=32),
            Part("factors", 4, serves=16, run=8),
            Part("high_factors", 2, serves=16, run=4),
            SCALE,
        ],
        zero=4,
        factors="Split",
    ),
    Format("iq4_nl", 32, [SCALE, low(4, run=16)], codes="Listed", table=NONLINEAR),
    Format(
        "iq4_xs",
        256,
        [SCALE, Part("high_factors", 2, serves=32), Part("factors", 4, serves=32), low(4, run=16)],
        factors="Split",
        codes="Listed",
        table=NONLINEAR,
    ),
    Format("mxfp4", 32, [EXPONENT, low(4, run=16)], codes="Listed", table=TWICE_E2M1),
    # These are not GGUF's. hotops.checkpoints writes them.
    Format("int4_g32", 32, [WIDE_SCALE, ZERO_POINT, low(4, run=16)]),
    Format("int4_g128", 128, [WIDE_SCALE, ZERO_POINT, low(4, run=16)]),
    Format("fp8_e4m3", 64, [WIDE_SCALE, low(8, run=64)], codes="Float8"),
]

# What a schema's `choices` may include by name.
CHOICE_SETS = {
    "*block_formats": [format.name for format in FORMATS],
    "*written_formats": [format.name for format in FORMATS if format.is_written],
}
