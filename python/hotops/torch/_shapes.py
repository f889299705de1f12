"""What the `results` of a schema are computed with, for sizes that may be symbols.

cpp/ops/results.h has the same for numbers. These trust their arguments: the checks come first.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from hotops._formats import BLOCKS, elements_for


def is_given(value: object) -> bool:
    return value is not None and value is not False


def index_dtype(default: torch.dtype, limit: Any) -> torch.dtype:
    return torch.int64 if statically_known_true(limit > 2**31) else default


def broadcast(*arguments: Any) -> Any:
    core_rank = arguments[-1] if len(arguments) > 2 else 0
    shapes = (t.shape[: -core_rank or None] for t in arguments if isinstance(t, Tensor))
    return torch.broadcast_shapes(*shapes)  # type: ignore[no-untyped-call]


def joined(tensors: Sequence[Tensor], dim: int) -> list[Any]:
    kept = [t for t in tensors if not (t.ndim == 1 and statically_known_true(t.shape[0] == 0))]
    if not kept:
        return [0]
    shape = list(kept[0].shape)
    shape[dim] = sum(t.shape[dim] for t in kept)
    return shape


def convolved(
    input: Tensor,
    weight: Tensor,
    _bias: Tensor | None,
    stride: list[Any],
    padding: list[Any] | str,
    dilation: list[Any],
    groups: Any,
    transposed: bool = False,
    output_padding: Sequence[Any] = (0,),
) -> list[Any]:
    rank = weight.ndim - 2
    shape = [*input.shape[: -rank - 1], weight.shape[1] * groups if transposed else weight.shape[0]]
    sides = [0] if isinstance(padding, str) else padding
    for axis in range(rank):
        step, side, gap, extra = (
            x[axis % len(x)] for x in (stride, sides, dilation, output_padding)
        )
        length, reach = input.shape[axis - rank], gap * (weight.shape[2 + axis] - 1)
        if transposed:
            length = (length - 1) * step - 2 * side + reach + extra + 1
        elif padding != "same":
            length = (length + 2 * side - reach - 1) // step + 1
        shape.append(length)
    return shape


def half_length(input: Tensor) -> Any:
    return input.shape[-1] // 2


def activated_length(weight: Tensor, activation: str) -> Any:
    return weight.shape[-2] if activation == "none" else weight.shape[-2] // 2


def accumulation_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def padded_choices(choices: Any, experts: Any, block_size: Any) -> Any:
    count = choices.numel()
    return count + torch.sym_min(count, experts) * (block_size - 1)  # type: ignore[no-untyped-call]


def reduced(input: Tensor, dim: Any, keepdim: bool) -> list[Any]:
    named = [] if dim is None else dim if isinstance(dim, list) else [dim]
    axes = range(input.ndim)
    stays = [bool(named) and all(axis != each % input.ndim for each in named) for axis in axes]
    return [n if own else 1 for n, own in zip(input.shape, stays, strict=True) if own or keepdim]


def resized(input: Tensor, dim: int, length: Any) -> list[Any]:
    return [length if axis == dim % input.ndim else n for axis, n in enumerate(input.shape)]


def packed_length(values: Tensor, format: str) -> Any:
    return elements_for(values.shape[-1], format)


def unpacked_length(blocks: Tensor, format: str) -> Any:
    length, size = BLOCKS[format]
    return blocks.shape[-1] // size * length
