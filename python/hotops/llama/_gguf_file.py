"""The settings and the tensors of a GGUF file, whole or split."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hotops._formats import BLOCKS, FLOATS, element_dtype, elements_for
from hotops.llama._files import CheckpointError, check_present, require
from hotops.llama._settings import Settings

if TYPE_CHECKING:
    from hotops.llama._gguf_reader import Reader

_PART_NAME = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


class GgufFile:
    def __init__(self, path: Path) -> None:
        readers = _open_parts(path)
        self.path = path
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
        if kind not in FLOATS and kind.lower() not in BLOCKS:
            known = ", ".join([*FLOATS, *map(str.upper, BLOCKS)])
            raise CheckpointError(
                f"{self.path}: tensor '{name}' has the type {kind}, expected one of {known}"
            )
        return FLOATS.get(kind, kind.lower()), shape

    def size_of(self, name: str) -> int:
        """In bytes."""
        return self._reader_of[name].tensors[name].size

    def read(self, name: str, window: tuple[slice, ...] = ()) -> NDArray[Any]:
        """Gives a copy of a tensor. `window` has a slice for each axis, which counts values."""
        format, shape = self.describe(name)
        if format == "bfloat16":
            require("ml_dtypes")  # importing it teaches NumPy bfloat16, and is slow
        *outer, last = window or [slice(0, size) for size in shape]
        reader, dtype = self._reader_of[name], np.dtype(element_dtype(format))
        row_size = elements_for(shape[-1], format) * dtype.itemsize
        data = np.empty([*(axis.stop - axis.start for axis in outer), row_size], np.uint8)
        # Whole rows follow each other in the file, in one run for each matrix.
        for matrix in np.ndindex(data.shape[:-2]):
            indices = enumerate(zip(outer, (*matrix, 0), strict=False))
            row = sum((axis.start + i) * math.prod(shape[n + 1 : -1]) for n, (axis, i) in indices)
            reader.read_into(data[matrix], reader.tensors[name].offset + row * row_size)
        start, stop = (elements_for(end, format) for end in (last.start, last.stop))
        return data.view(dtype)[..., start:stop]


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
