"""The `gguf` package's reader, made quick on vocabularies and strict about damaged files."""

import struct
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from hotops.llama._files import CheckpointError

_ARRAY, _STRING = gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.STRING
_LENGTH = struct.Struct("<Q")


class Reader(gguf.GGUFReader):
    """Keeps an array in the metadata as one view, where the base class has some for each item.

    For a vocabulary those take seconds, and more memory than a small model's weights.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        _check_start(path)
        try:
            with np.errstate(all="raise"):
                super().__init__(path)
        except CheckpointError:
            raise
        except (ArithmeticError, LookupError, RecursionError, ValueError) as error:
            raise self._damaged(error) from error

    def value(self, name: str) -> Any:
        """Gives the metadata under `name`, which must be there."""
        field = self.fields[name]
        if field.types == [_STRING]:
            return field.parts[-1].tobytes().decode(errors="replace")
        if field.types[0] != _ARRAY:
            return field.contents()
        if field.types[1:] != [_STRING]:
            return field.parts[-1].tolist()
        data, strings, end = field.parts[-1].tobytes(), [], 0
        while end < len(data):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(data, end)[0]
            strings.append(data[start:end].decode(errors="replace"))
        return strings

    def _get(
        self, offset: int, dtype: Any, count: int = 1, override_order: object = None
    ) -> NDArray[Any]:
        offset, count = int(offset), int(count)
        self._check_within(offset + np.dtype(dtype).itemsize * count)
        return np.ndarray(count, dtype, self.data, offset)

    def _get_field_parts(
        self, orig_offs: int, raw_type: int
    ) -> tuple[int, list[NDArray[Any]], list[int], list[gguf.GGUFValueType]]:
        if raw_type != _ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        kind = gguf.GGUFValueType(self._get(orig_offs, np.uint32)[0])
        count, start = int(self._get(orig_offs + 4, np.uint64)[0]), orig_offs + 12
        if kind == _ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        if kind == _STRING:
            items = self._get(start, np.uint8, self._end_of_strings(start, count) - start)
        else:
            items = self._get(start, self.gguf_scalar_to_np[kind], count)
        return start - orig_offs + items.nbytes, [items], [0], [_ARRAY, kind]

    def _end_of_strings(self, end: int, count: int) -> int:
        data, unpack, size = self.data.data, _LENGTH.unpack_from, _LENGTH.size
        try:
            for _ in range(count):
                end += size + unpack(data, end)[0]
        except (OverflowError, struct.error):
            self._check_within(end + size)
            raise
        return end

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        for field in fields:
            if (kind := int(field.parts[-2][0])) not in gguf.GGML_QUANT_SIZES:
                raise CheckpointError(
                    f"{self._path}: tensor '{field.name}' has the unknown block type {kind}"
                )
        super()._build_tensors(start_offs, fields)
        end = int(start_offs)
        for tensor in sorted(self.tensors, key=lambda tensor: tensor.data_offset):
            if tensor.data_offset < end or tensor.data_offset % int(self.alignment):
                raise self._damaged(f"tensor '{tensor.name}' is misaligned or overlaps another")
            end = tensor.data_offset + tensor.n_bytes

    def _check_within(self, end: int) -> None:
        if end > self.data.size:
            raise CheckpointError(
                f"{self._path} is cut off or damaged: it has {self.data.size} bytes, and "
                f"describes at least {end}"
            )

    def _damaged(self, cause: object) -> CheckpointError:
        return CheckpointError(f"{self._path} is a damaged GGUF file: {cause}")


def _check_start(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(8)
    if len(start) < 8 or not start.startswith(b"GGUF"):
        raise CheckpointError(f"{path} is cut off or is not a GGUF file")
    if int.from_bytes(start[4:], "big") in gguf.READER_SUPPORTED_VERSIONS:
        raise CheckpointError(
            f"{path} is big-endian: convert it with 'gguf-convert-endian FILE little'"
        )
    if (version := int.from_bytes(start[4:], "little")) not in gguf.READER_SUPPORTED_VERSIONS:
        raise CheckpointError(f"{path} has GGUF version {version}, which cannot be read")
