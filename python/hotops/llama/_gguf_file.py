"""The settings and the tensors of a GGUF file, whole or split."""

import functools
import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import numpy as np
from numpy.typing import NDArray

import hotops
from hotops import Tensor
from hotops._formats import BLOCKS, FLOATS, element_dtype, elements_for
from hotops.llama._files import CheckpointError, check_present, require
from hotops.llama._settings import Settings

if TYPE_CHECKING:
    from hotops.llama._gguf_reader import Reader

_PART_NAME = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
_STAND_IN: Final = "q8_0"  # for the types that have no kernel
_BAND = 1 << 20  # values of those that are converted at a time


class GgufFile:
    def __init__(self, path: Path) -> None:
        readers = _open_parts(path)
        self.path = path
        self._has_announced = False
        self.settings = Settings(str(path), readers[0])
        self._reader_of: dict[str, Reader] = {}
        for reader in readers:
            if twice := self._reader_of.keys() & reader.tensors.keys():
                raise CheckpointError(f"{path}: two of its parts have tensor '{min(twice)}'")
            self._reader_of |= dict.fromkeys(reader.tensors, reader)
        self.names = self._reader_of.keys()
        if len(readers) > 1 and self.settings.get("split.tensors.count") != len(self.names):
            raise self.settings.refusal(
                "split.tensors.count", f"{len(self.names)}, which its parts have together"
            )

    def describe(self, name: str) -> tuple[str, tuple[int, ...]]:
        """Gives a tensor's format, and its shape in values."""
        if name not in self.names:
            raise CheckpointError(f"{self.path} has no tensor '{name}'")
        kind, shape, *_ = self._reader_of[name].tensors[name]
        if _has_kernel(kind):
            return FLOATS.get(kind, kind.lower()), shape
        if not _can_convert(kind):
            raise CheckpointError(
                f"{self.path}: tensor '{name}' has the type {kind}, expected floats or blocks that "
                "the gguf package can dequantize"
            )
        self._announce_conversion()
        return _STAND_IN, shape

    def input_order(self, name: str) -> None:
        """As in a folder, but a file's columns are always in order."""

    def size_of(self, name: str) -> int:
        """In bytes."""
        return self._reader_of[name].tensors[name].size

    def read(self, name: str, window: tuple[slice, ...] = ()) -> NDArray[Any]:
        """Gives a copy of a tensor. `window` has a slice for each axis, which counts values."""
        format, shape = self.describe(name)
        *outer, last = window or [slice(0, size) for size in shape]
        sizes = [axis.stop - axis.start for axis in outer]
        rows = hotops.empty((*sizes, elements_for(shape[-1], format)), element_dtype(format))
        start, stop = (elements_for(end, format) for end in (last.start, last.stop))
        return self.read_rows(name, [axis.start for axis in outer], rows)[..., start:stop]

    def read_rows(self, name: str, starts: Sequence[int], out: Tensor) -> NDArray[Any]:
        """Fills `out`, dense and on the CPU, with whole rows from `starts` on the other axes."""
        if out.dtype == "bfloat16":
            require("ml_dtypes")  # importing it teaches NumPy bfloat16, and is slow
        reader, array = self._reader_of[name], np.asarray(out)
        data, (kind, shape, offset, _) = array.view(np.uint8), reader.tensors[name]
        for matrix in np.ndindex(data.shape[:-2]):
            row = 0
            # `out` may lack the first axes, and then takes one index of each.
            indices = (*[0] * (len(shape) - data.ndim), *matrix, 0)
            for size, start, index in zip(shape, starts, indices, strict=False):
                row = row * size + start + index
            if _has_kernel(kind):
                reader.read_into(data[matrix], offset + row * data.shape[-1])
            else:
                self._convert_rows(name, row, np.atleast_2d(data[matrix]))
        return array

    def _convert_rows(self, name: str, first: int, out: NDArray[np.uint8]) -> None:
        gguf, reader = require("gguf"), self._reader_of[name]
        kind, shape, offset, size = reader.tensors[name]
        row_size, step = size // math.prod(shape[:-1]), max(1, _BAND // shape[-1])
        for start in range(0, len(out), step):
            band = out[start : start + step]
            stored = np.empty((len(band), row_size), np.uint8)
            reader.read_into(stored, offset + (first + start) * row_size)
            values = gguf.dequantize(stored, gguf.GGMLQuantizationType[kind])
            try:
                hotops.quantize(values, _STAND_IN, band)
            except ValueError as error:
                raise CheckpointError(f"{self.path}: tensor '{name}': {error}") from error

    def _announce_conversion(self) -> None:
        if not self._has_announced:
            self._has_announced = True
            kinds = {reader.tensors[name].kind for name, reader in self._reader_of.items()}
            lacking = ", ".join(sorted(kind for kind in kinds if not _has_kernel(kind)))
            logging.getLogger("hotops").warning(
                "hotops has no kernel for %s, so those tensors of %s load as %s, which is larger",
                *(lacking, self.path.name, _STAND_IN),
            )


def _has_kernel(kind: str) -> bool:
    return kind in FLOATS or kind.lower() in BLOCKS


@functools.cache
def _can_convert(name: str) -> bool:
    gguf = require("gguf")
    kind = gguf.GGMLQuantizationType[name]
    try:
        gguf.dequantize(np.zeros(gguf.GGML_QUANT_SIZES[kind][1], np.uint8), kind)
    except NotImplementedError:
        return False
    return True


def _open_parts(path: Path) -> list["Reader"]:
    given = _open(path)
    count = Settings(str(path), given).get("split.count") or 1
    if count == 1:
        return [given]
    match = _PART_NAME.fullmatch(path.name)
    if not match or int(match[2]) != count:
        raise CheckpointError(
            f"{path} is one of {count} parts, so its name must end as '-00001-of-{count:0>5}.gguf'"
        )
    paths = [path.with_name(f"{match[1]}-{n + 1:05}-of-{match[2]}.gguf") for n in range(int(count))]
    return [given if part == path else _open(part) for part in paths]


def _open(path: Path) -> "Reader":
    require("gguf")
    from hotops.llama._gguf_reader import Reader

    check_present(path)
    return Reader(path)
