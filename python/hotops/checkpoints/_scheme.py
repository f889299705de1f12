"""What the schemes share: their interface, and the checks of settings and tensors."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotops._formats import BLOCKS, BlockFormat

Array = NDArray[Any]
Tensors = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Weight:
    """A module's weight, for `hotops.pack(weight.blocks, weight.format)`."""

    blocks: NDArray[np.uint8]  # [..., outputs, bytes per row]
    format: BlockFormat
    input_order: NDArray[np.int64] | None = None  # [..., inputs]: the product takes x[:, order]


class Scheme(ABC):
    """How a checkpoint stores its quantized modules."""

    separator = "."  # between a module's name and a suffix
    suffixes: tuple[str, ...]  # of the tensors that `convert` reads, of which some are optional
    _marks: tuple[str, ...]  # those that a module of floats never has

    def is_quantized(self, names: Collection[str]) -> bool:
        """Whether a module whose tensors have these suffixes is for `convert`."""
        return any(mark in names for mark in self._marks)

    @abstractmethod
    def convert(self, tensors: Tensors) -> Weight:
        """From one module's tensors, by suffix. Others, such as a bias, are ignored."""


def setting(config: Any, key: str, choices: Sequence[Any], default: Any = None) -> Any:
    if not isinstance(config, Mapping):
        raise ValueError(f"quantization_config has {config!r}, expected settings with '{key}'")
    value = default if config.get(key) is None else config[key]
    value = value.lower() if isinstance(value, str) else value
    if value not in choices:
        expected = " or ".join(map(repr, choices))
        raise ValueError(f"quantization_config has {key}={value!r}, expected {expected}")
    return value


def tensor(tensors: Tensors, name: str, dtypes: str, least_rank: int = 0) -> Array:
    """`dtypes` are the starts of their names, such as "float bfloat"."""
    if name not in tensors:
        raise ValueError(f"the module has no '{name}' among {sorted(tensors)}")
    array = np.asarray(tensors[name])
    if not array.dtype.name.startswith(tuple(dtypes.split())):
        raise ValueError(f"'{name}' has dtype {array.dtype}, expected {dtypes.split()[0]}")
    if array.ndim < least_rank:
        raise ValueError(f"'{name}' has shape {array.shape}, expected {least_rank} axes or more")
    return array


def expect_shape(name: str, array: Array, shape: tuple[int, ...], reason: str) -> None:
    if array.shape != shape:
        raise ValueError(f"'{name}' has shape {array.shape}, expected {shape} for {reason}")


def new_blocks(rows: Sequence[int], inputs: int, format: BlockFormat) -> NDArray[np.uint8]:
    """`[*rows, blocks, bytes]`, unwritten."""
    length, size = BLOCKS[format]
    if inputs % length:
        raise ValueError(f"rows have {inputs} inputs, expected a multiple of {length} for {format}")
    return np.empty((*rows, inputs // length, size), np.uint8)


def as_rows(blocks: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return blocks.reshape(*blocks.shape[:-2], blocks.shape[-2] * blocks.shape[-1])


def field(blocks: Array, at: int, dtype: str) -> Array:
    """A view of the one item that each block has from byte `at` on."""
    return blocks[..., at : at + np.dtype(dtype).itemsize].view(dtype)[..., 0]


def bands(outputs: int, inputs: int) -> list[slice]:
    """Ranges of rows whose temporary arrays stay in the cache."""
    height = 128 * max(1, 4096 // max(inputs, 1))
    return [slice(top, top + height) for top in range(0, outputs, height)]
