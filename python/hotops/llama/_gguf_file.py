"""The settings and the mapped tensors of a GGUF file, whole or split."""

import contextlib
import mmap
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from hotops._formats import BLOCKS, FLOATS, element_dtype, elements_for
from hotops.llama._files import CheckpointError, check_present, require
from hotops.llama._settings import Settings

if TYPE_CHECKING:
    from hotops.llama._gguf_reader import Reader

_PART_NAME = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


class GgufFile:
    def __init__(self, path: Path) -> None:
        self._readers = _open_parts(path)
        self.path = path
        self.settings = Settings(str(path), _Metadata(self._readers[0]))
        self._tensors = {each.name: each for reader in self._readers for each in reader.tensors}
        self.names = self._tensors.keys()

    def describe(self, name: str) -> tuple[str, tuple[int, ...]]:
        """Gives a tensor's format, and its shape in values."""
        if name not in self.names:
            raise CheckpointError(f"{self.path} has no tensor '{name}'")
        tensor = self._tensors[name]
        kind = tensor.tensor_type.name
        if kind not in FLOATS and kind.lower() not in BLOCKS:
            known = ", ".join([*FLOATS, *map(str.upper, BLOCKS)])
            raise CheckpointError(
                f"{self.path}: tensor '{name}' has the type {kind}, expected one of {known}"
            )
        return FLOATS.get(kind, kind.lower()), tuple(tensor.shape.tolist()[::-1])

    def read(self, name: str, window: tuple[slice, ...] = ()) -> NDArray[Any]:
        """Gives a view of the file. `window` has a slice for each axis, which counts values."""
        format, _ = self.describe(name)
        if format == "bfloat16":
            require("ml_dtypes")  # importing it teaches NumPy bfloat16, and is slow
        if window:
            *outer, last = window
            ends = elements_for(last.start, format), elements_for(last.stop, format)
            window = (*outer, slice(*ends))
        return self._tensors[name].data.view(element_dtype(format))[window]

    def advise(self, advice: str) -> None:
        """Gives `madvise` a hint about the whole file, where the system takes that one."""
        for reader in self._readers:
            if hasattr(mmap, advice) and isinstance(reader.data.base, mmap.mmap):
                with contextlib.suppress(OSError):
                    reader.data.base.madvise(getattr(mmap, advice))


class _Metadata(Mapping[str, Any]):
    """Makes Python objects only of what is asked for, as a vocabulary is large."""

    def __init__(self, reader: "Reader") -> None:
        self._reader = reader

    def __getitem__(self, name: str) -> Any:
        return self._reader.value(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._reader.fields)

    def __len__(self) -> int:
        return len(self._reader.fields)


def _open_parts(path: Path) -> list["Reader"]:
    given = _open(path)
    count = Settings(str(path), _Metadata(given)).get("split.count") or 1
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
