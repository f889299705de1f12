"""Products with blocks."""

import numpy as np

import hotops
from hotops._bench.harness.arrays import Array, aligned_empty, float64_of, tensor_of, unwritten
from hotops._bench.workloads.base import Workload, close_to
from hotops._bench.workloads.products import STREAMED_WEIGHT_SHAPE
from hotops._formats import BLOCKS, BlockFormat, elements_for

# The byte of a scale that has more than float16's range, and what makes that scale about 1/128.
_WIDE_EXPONENTS = {
    "mxfp4": (0, 121),
    "int4_g32": (3, 0x3C),
    "int4_g128": (3, 0x3C),
    "fp8_e4m3": (3, 0x3C),
}


def make_ordinary(blocks: Array, format: str) -> None:
    """Changes rows of random bytes so that no value is huge, tiny or NaN."""
    blocks &= 0xBF  # without bit 6, any two bytes are a finite float16
    if format in _WIDE_EXPONENTS:
        place, byte = _WIDE_EXPONENTS[format]
        blocks[..., place :: BLOCKS[format][1]] = byte


def streamed_matrix_bytes(format: str) -> int:
    outputs, inputs = STREAMED_WEIGHT_SHAPE
    return outputs * elements_for(inputs, format)


def streamed_linear(_library: str, format: BlockFormat, matrices: int) -> Workload:
    """One row goes through all the matrices, so that each is long out of the cache."""
    outputs, inputs = STREAMED_WEIGHT_SHAPE
    generator, size = np.random.default_rng(1), streamed_matrix_bytes(format)
    drawn = generator.integers(0, 256, size + matrices, np.uint8)
    blocks = aligned_empty((matrices, outputs, size // outputs), "uint8")
    for first, matrix in enumerate(blocks):  # no two pages match
        matrix.reshape(-1)[:] = drawn[first:][:size]
        make_ordinary(matrix, format)
    # Rounding to 8 bits leaves these as they are, so the check can be as tight as for floats.
    codes = generator.integers(-127, 128, (1, inputs))
    codes[:, ::32] = 127
    x, out, weights = tensor_of(codes, "numpy"), unwritten((1, outputs), "numpy"), list(blocks)

    def through_all() -> object:
        return [hotops.quantized_linear(x, weight, format, out=out) for weight in weights][-1]

    expected = float64_of(x) @ float64_of(hotops.dequantize(weights[-1], format)).T
    return Workload({"quantized_linear": through_all}, close_to(expected, "float32"))
