"""The tensors of a folder of safetensors files, one or several."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hotops._formats import FLOATS
from hotops.llama._files import CheckpointError, check_present, read_json, require


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        require("ml_dtypes")  # importing it teaches NumPy bfloat16
        self.path = folder
        self._file_of: dict[str, Any] = {}
        for path in _tensor_files(folder):
            file = _open(path)
            self._file_of.update(dict.fromkeys(file.keys(), file))
        self.names = self._file_of.keys()

    def describe(self, name: str) -> tuple[str, tuple[int, ...]]:
        """Gives a tensor's dtype and shape without reading it."""
        if name not in self.names:
            raise CheckpointError(f"{self.path} has no tensor '{name}'")
        header = self._file_of[name].get_slice(name)
        dtype = header.get_dtype()
        if dtype not in FLOATS:
            raise CheckpointError(f"tensor '{name}' has dtype {dtype}, expected F32, F16 or BF16")
        return FLOATS[dtype], tuple(header.get_shape())

    def read(self, name: str, window: tuple[slice, ...] = ()) -> NDArray[Any]:
        """Gives a copy of a tensor, or of the part that has a slice of each axis."""
        file, (_, shape) = self._file_of[name], self.describe(name)
        is_whole = window in ((), tuple(slice(0, size) for size in shape))
        array: NDArray[Any] = file.get_tensor(name) if is_whole else file.get_slice(name)[window]
        return array


def _tensor_files(folder: Path) -> list[Path]:
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if single.exists():
        return [single]
    if not index.exists():
        raise CheckpointError(f"{folder} has neither {single.name} nor {index.name}")
    shards = read_json(index).get("weight_map")
    if not isinstance(shards, dict):
        raise CheckpointError(f"{index} has no 'weight_map'")
    return sorted({folder / str(shard) for shard in shards.values()})


def _open(path: Path) -> Any:
    safetensors = require("safetensors")
    check_present(path)
    try:
        return safetensors.safe_open(path, framework="numpy")
    except safetensors.SafetensorError as error:
        raise CheckpointError(f"{path} is cut off or is not a safetensors file: {error}") from error
