"""Reads a GGUF file. The `gguf` package's reader takes seconds over a vocabulary."""

import contextlib
import math
import mmap
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from hotops.llama._files import CheckpointError

_VERSIONS = (2, 3)
# The codes that `struct` and NumPy have for the types of metadata.
_SCALARS = dict(zip([*range(8), 10, 11, 12], "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")
_MOST_AXES = 4


class TensorInfo(NamedTuple):
    kind: str  # such as "Q4_K"
    shape: tuple[int, ...]  # in values, with the rows' length last
    offset: int  # from the start of the tensors' data
    size: int  # in bytes


class Reader(Mapping[str, Any]):
    """The metadata, which is decoded only when asked for, and the tensors' places.

    It keeps no hold on the file.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self._identity = _identify(file)
            _check_start(path, file.read(8))
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                header = _Header(path, data)
                tensors, values = header.scalar("Q"), header.scalar("Q")
                self._values = header.table(values, header.value)
                self.tensors: dict[str, TensorInfo] = header.table(tensors, header.tensor)
                self._data_start = self._check_places(header)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def read_into(self, out: NDArray[np.uint8], offset: int) -> None:
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._data_start + offset)
            if file.readinto(out.data) == out.nbytes and _identify(file) == self._identity:
                return
        raise CheckpointError(f"{self._path} changed while it was being loaded")

    def _check_places(self, header: "_Header") -> int:
        alignment = self.get("general.alignment", gguf.GGUF_DEFAULT_ALIGNMENT)
        if type(alignment) is not int or alignment < 1 or alignment.bit_count() != 1:
            raise header.damaged(f"its alignment is {alignment!r:.50}, and not a power of two")
        start, end = header.position + -header.position % alignment, 0
        for name, tensor in sorted(self.tensors.items(), key=lambda item: item[1].offset):
            if tensor.offset < end or tensor.offset % alignment:
                raise header.damaged(f"tensor '{name}' is misaligned or overlaps another")
            end = tensor.offset + tensor.size
            header.check_within(start + end)
        return start


class _Header:
    """Goes through the start of the file, after its version."""

    def __init__(self, path: Path, data: mmap.mmap) -> None:
        self._path, self._data, self.position = path, data, 8

    def scalar(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self._take(struct.calcsize(f"<{code}")))[0]

    def table(self, count: int, read_entry: Callable[[str], Any]) -> dict[str, Any]:
        entries = {}
        for _ in range(count):
            if (name := self._string()) in entries:
                raise self.damaged(f"it has {name!r:.200} twice")
            entries[name] = read_entry(name)
        return entries

    def value(self, name: str) -> Callable[[], Any]:
        try:
            return self._value(name, self.scalar("I"))
        except RecursionError:
            raise self.damaged(f"{name!r:.200} nests arrays too deeply") from None

    def tensor(self, name: str) -> TensorInfo:
        if not 1 <= (axes := self.scalar("I")) <= _MOST_AXES:
            raise self.damaged(f"tensor {name!r:.200} has {axes} axes")
        shape = tuple(self.scalar("Q") for _ in range(axes))[::-1]
        if (code := self.scalar("I")) not in gguf.GGML_QUANT_SIZES:
            raise CheckpointError(
                f"{self._path}: tensor {name!r:.200} has the unknown block type {code}"
            )
        kind = gguf.GGMLQuantizationType(code)
        length, size = gguf.GGML_QUANT_SIZES[kind]
        if shape[-1] % length:
            raise self.damaged(f"the rows of tensor {name!r:.200} are not whole {kind.name} blocks")
        return TensorInfo(kind.name, shape, self.scalar("Q"), math.prod(shape) // length * size)

    def check_within(self, end: int) -> None:
        if end > len(self._data):
            raise CheckpointError(
                f"{self._path} is cut off or damaged: it has {len(self._data)} bytes, and "
                f"describes at least {end}"
            )

    def damaged(self, cause: str) -> CheckpointError:
        return CheckpointError(f"{self._path} is a damaged GGUF file: {cause}")

    def _value(self, name: str, kind: int) -> Callable[[], Any]:
        if kind != _ARRAY:
            value = self._string() if kind == _STRING else self.scalar(self._code(name, kind))
            return lambda: value
        kind, count = self.scalar("I"), self.scalar("Q")
        self.check_within(self.position + count)
        if kind == _ARRAY:
            items = [self._value(name, kind) for _ in range(count)]
            return lambda: [item() for item in items]
        if kind == _STRING:
            return partial(_decode_strings, self._take(self._size_of_strings(count)))
        dtype = np.dtype(f"<{self._code(name, kind)}")
        return np.frombuffer(self._take(count * dtype.itemsize), dtype).tolist

    def _code(self, name: str, kind: int) -> str:
        if kind not in _SCALARS:
            raise self.damaged(f"{name!r:.200} has the unknown type {kind}")
        return _SCALARS[kind]

    def _string(self) -> str:
        return self._take(self.scalar("Q")).decode(errors="replace")

    def _size_of_strings(self, count: int) -> int:
        data, unpack, size, end = self._data, _LENGTH.unpack_from, _LENGTH.size, self.position
        try:
            for _ in range(count):
                end += size + unpack(data, end)[0]
        except (OverflowError, struct.error):
            self.check_within(end + size)
            raise
        return end - self.position

    def _take(self, size: int) -> bytes:
        self.check_within(self.position + size)
        self.position += size
        return self._data[self.position - size : self.position]


def _decode_strings(data: bytes) -> list[str]:
    strings, end = [], 0
    while end < len(data):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        strings.append(data[start:end].decode(errors="replace"))
    return strings


def _identify(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def _check_start(path: Path, start: bytes) -> None:
    if len(start) < 8 or not start.startswith(b"GGUF"):
        raise CheckpointError(f"{path} is cut off or is not a GGUF file")
    if int.from_bytes(start[4:], "big") in _VERSIONS:
        raise CheckpointError(
            f"{path} is big-endian: convert it with 'gguf-convert-endian FILE little'"
        )
    if (version := int.from_bytes(start[4:], "little")) not in _VERSIONS:
        raise CheckpointError(f"{path} has GGUF version {version}, which cannot be read")
