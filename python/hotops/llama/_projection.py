"""Products with weights of any format."""

from typing import NamedTuple

import hotops
from hotops import Tensor
from hotops._formats import BlockFormat


class Matrix(NamedTuple):
    weight: Tensor
    format: BlockFormat | None  # None for floats
    bias: Tensor | None
    columns: slice  # of the projection's result


# One matrix, unless its parts differ in format.
Projection = list[Matrix]


def project(input: Tensor, projection: Projection, out: Tensor) -> None:
    for weight, format, bias, columns in projection:
        part = out if len(projection) == 1 else out[:, columns]
        if format:
            hotops.quantized_linear(input, weight, format, bias, part)
        else:
            hotops.linear(input, weight, bias, part)


def project_by_expert(input: Tensor, offsets: Tensor, projection: Projection, out: Tensor) -> None:
    for weights, format, _, columns in projection:
        hotops.grouped_linear(input, weights, offsets, format, out[:, columns])
