"""The tensors of a folder of safetensors files, one or several."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotops._formats import FLOATS, elements_for
from hotops.checkpoints import Scheme
from hotops.llama._files import (
    WEIGHT_INDEX,
    WEIGHTS,
    CheckpointError,
    check_present,
    read_weight_map,
    require,
)
from hotops.llama._quantized_module import find_modules


class Checkpoint:
    """A quantized module appears as its weight alone, and a matrix whose name ends with one of
    `transposed` with its last two axes swapped."""

    def __init__(
        self, folder: Path, scheme: Scheme | None = None, transposed: tuple[str, ...] = ()
    ) -> None:
        require("ml_dtypes")  # importing it teaches NumPy bfloat16
        self.path = folder
        if (adapter := folder / "adapter_config.json").exists():
            raise CheckpointError(f"{adapter} describes an adapter: merge it into the weights")
        if (folder / WEIGHTS).exists():
            self._files = {folder / WEIGHTS: (file := _open(folder / WEIGHTS))}
            self._path_of = dict.fromkeys(file.keys(), folder / WEIGHTS)
        elif (folder / WEIGHT_INDEX).exists():
            self._files, self._path_of = _open_shards(folder / WEIGHT_INDEX)
        else:
            raise CheckpointError(
                f"{folder} has neither {WEIGHTS} nor {WEIGHT_INDEX}. Weights in .bin files are not "
                "read, and a GGUF file must be named by its path"
            )
        self._modules, replaced = find_modules(scheme, self._path_of) if scheme else ({}, ())
        self.names = self._path_of.keys() - replaced | self._modules.keys()
        self._transposed = transposed
        self._converted: dict[str, NDArray[np.uint8]] = {}  # the latest, which is read in parts

    def describe(self, name: str) -> tuple[str, tuple[int, ...]]:
        """Gives a tensor's format and its shape in values, without reading it."""
        if name not in self.names:
            raise CheckpointError(f"{self.path} has no tensor '{name}'")
        if name in self._modules:
            return self._modules[name].description[:2]
        header = self._files[self._path_of[name]].get_slice(name)
        dtype = header.get_dtype()
        if dtype not in FLOATS:
            raise CheckpointError(f"tensor '{name}' has dtype {dtype}, expected F32, F16 or BF16")
        return FLOATS[dtype], self._turned(name, tuple(header.get_shape()))

    def input_order(self, name: str) -> NDArray[np.int64] | None:
        """Gives the input that each column of a matrix is for, unless they are in order."""
        return self._modules[name].description.input_order if name in self._modules else None

    def read(self, name: str, window: tuple[slice, ...] = ()) -> NDArray[Any]:
        """Gives a tensor, or of the part that has a slice of each axis."""
        format, shape = self.describe(name)
        whole = tuple(slice(0, size) for size in shape)
        if name in self._modules:
            if name not in self._converted:
                self._converted.clear()
                self._converted[name] = self._modules[name].convert()
            *outer, last = window or whole
            columns = slice(elements_for(last.start, format), elements_for(last.stop, format))
            return self._converted[name][(*outer, columns)]
        file = self._files[self._path_of[name]]
        if window in ((), whole):
            array: NDArray[Any] = file.get_tensor(name)
        else:
            array = file.get_slice(name)[self._turned(name, window)]
        return array.transpose(self._turned(name, tuple(range(array.ndim))))

    def _turned(self, name: str, axes: tuple[Any, ...]) -> tuple[Any, ...]:
        return (*axes[:-2], *axes[:-3:-1]) if name.endswith(self._transposed) else axes


def _open_shards(index: Path) -> tuple[dict[Path, Any], dict[str, Path]]:
    """Gives the files, and each tensor's."""
    listed = read_weight_map(index)
    files = {shard: _open(index.parent / shard) for shard in sorted(set(listed.values()))}
    file_of = {}
    for shard, file in files.items():
        # transformers also loads a tensor that the index leaves out.
        for name in file.keys():  # noqa: SIM118
            if listed.get(name, shard) != shard:
                continue
            if name in file_of:
                raise CheckpointError(f"{index} does not say which shard's tensor '{name}' counts")
            file_of[name] = index.parent / shard
    if missing := sorted(listed.keys() - file_of.keys()):
        raise CheckpointError(
            f"{index} puts tensor '{missing[0]}' in {listed[missing[0]]}, which does not have it"
        )
    return {index.parent / shard: file for shard, file in files.items()}, file_of


def _open(path: Path) -> Any:
    safetensors = require("safetensors")
    check_present(path)
    try:
        return safetensors.safe_open(path, framework="numpy")
    except safetensors.SafetensorError as error:
        raise CheckpointError(f"{path} is cut off or is not a safetensors file: {error}") from error
