"""A module of a quantized checkpoint, whose several tensors stand for one matrix of blocks."""

import json
import math
from collections.abc import Collection, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotops._formats import BLOCKS, FLOATS
from hotops.checkpoints import Scheme, Weight
from hotops.llama._files import CheckpointError

_DTYPES = FLOATS | {
    **{f"{kind[0].upper()}{n}": f"{kind}{n}" for kind in ("int", "uint") for n in (8, 16, 32, 64)},
    **{"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "F8_E8M0": "uint8"},
}
# For an engine that rounds its activations or its KV cache to 8 bits.
_UNUSED = tuple(
    f".{what}_{part}"
    for what in ("input", "output", "q", "k", "v", "kv", "prob")
    for part in ("scale", "zero_point")
)


class _Stored(NamedTuple):
    """safetensors gives NumPy no float8, so these are read by their place in the file."""

    path: Path
    dtype: str
    shape: tuple[int, ...]
    offset: int

    def read(self) -> NDArray[Any]:
        values = np.fromfile(self.path, self.dtype, math.prod(self.shape), offset=self.offset)
        return values.reshape(self.shape)

    def without(self, axis: int) -> NDArray[Any]:
        """Gives an array like it, but with length 0 on `axis`."""
        shape = [n * (at != len(self.shape) + axis) for at, n in enumerate(self.shape)]
        return np.zeros(shape, self.dtype)


class Description(NamedTuple):
    format: str
    shape: tuple[int, ...]  # in values
    input_order: NDArray[np.int64] | None = None


class QuantizedModule:
    def __init__(self, name: str, scheme: Scheme, tensors: Mapping[str, _Stored]) -> None:
        self._name, self._scheme, self._tensors = name, scheme, tensors

    @cached_property
    def description(self) -> Description:
        """Converts no weight."""
        try:
            return self._describe()
        except (LookupError, ValueError):  # the real tensors give the clearer message
            return _description_of(self._convert())

    def convert(self) -> NDArray[np.uint8]:
        return self._convert().blocks

    def _convert(self) -> Weight:
        try:
            return self._scheme.convert({suffix: t.read() for suffix, t in self._tensors.items()})
        except ValueError as error:
            raise CheckpointError(f"module '{self._name}': {error}") from error

    def _describe(self) -> Description:
        tensors = self._tensors
        if "blocks" in tensors:
            *rows, count = tensors["scales"].shape
            return Description("mxfp4", (*rows, count * BLOCKS["mxfp4"][0]))
        if "qweight" in tensors:
            axis, outputs = -1, tensors["scales"].shape[-1]
        elif "weight_packed" in tensors:
            axis, outputs = -2, tensors["weight_packed"].shape[-2]
        else:
            return Description("fp8_e4m3", tensors["weight"].shape)
        # The groups decide the format and the order, so a matrix of no outputs shows both.
        empty = {
            suffix: tensor.read() if suffix.endswith("g_idx") else tensor.without(axis)
            for suffix, tensor in tensors.items()
            if suffix != "weight_shape"
        }
        format, (*stack, _, inputs), order = _description_of(self._scheme.convert(empty))
        return Description(format, (*stack, outputs, inputs), order)


def find_modules(
    scheme: Scheme, path_of: Mapping[str, Path]
) -> tuple[dict[str, QuantizedModule], Collection[str]]:
    """Gives them by the name of their weight as floats, and the tensors that they replace."""
    candidates: dict[str, dict[str, str]] = {}
    for name in path_of:
        module, _, suffix = name.rpartition(scheme.separator)
        if suffix in scheme.suffixes:
            candidates.setdefault(module, {})[suffix] = name
    read_header = cache(_read_header)

    def stored(name: str) -> _Stored:
        entries, start = read_header(path := path_of[name])
        if (dtype := (entry := entries[name])["dtype"]) not in _DTYPES:
            raise CheckpointError(f"tensor '{name}' has dtype {dtype}, which cannot be read")
        return _Stored(
            path, _DTYPES[dtype], tuple(entry["shape"]), start + entry["data_offsets"][0]
        )

    modules, replaced = {}, {name for name in path_of if name.endswith(_UNUSED)}
    for module, names in candidates.items():
        if scheme.is_quantized(names):
            weight = f"{module}.weight" if scheme.separator == "." else module
            tensors = {suffix: stored(name) for suffix, name in names.items()}
            modules[weight] = QuantizedModule(module, scheme, tensors)
            replaced.update(names.values())
    return modules, replaced


def _description_of(weight: Weight) -> Description:
    (*rows, row_size), (length, size) = weight.blocks.shape, BLOCKS[weight.format]
    return Description(weight.format, (*rows, row_size // size * length), weight.input_order)


def _read_header(path: Path) -> tuple[dict[str, Any], int]:
    """Of a file that safetensors has checked. Also gives where the data starts."""
    with path.open("rb") as file:
        return json.loads(file.read(int.from_bytes(file.read(8), "little"))), file.tell()
