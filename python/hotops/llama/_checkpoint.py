"""The tensors of a folder of safetensors files, one or several."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hotops.llama._files import CheckpointError, check_present, read_json, require

_DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        require("ml_dtypes")  # importing it teaches NumPy bfloat16
        self.folder = folder
        self._file_of: dict[str, Any] = {}
        for path in _tensor_files(folder):
            file = _open(path)
            self._file_of.update(dict.fromkeys(file.keys(), file))
        self.names = self._file_of.keys()

    def describe(self, name: str) -> tuple[str, tuple[int, ...]]:
        """Gives a tensor's dtype and shape without reading it."""
        if name not in self.names:
            raise CheckpointError(f"{self.folder} has no tensor '{name}'")
        header = self._file_of[name].get_slice(name)
        dtype = header.get_dtype()
        if dtype not in _DTYPES:
            raise CheckpointError(f"tensor '{name}' has dtype {dtype}, expected F32, F16 or BF16")
        return _DTYPES[dtype], tuple(header.get_shape())

    def check(self, name: str, shape: tuple[int, ...]) -> str:
        """Checks that the tensor is there, with this shape, and gives its dtype."""
        dtype, found = self.describe(name)
        if found != shape:
            raise CheckpointError(f"tensor '{name}' has shape {found}; config.json implies {shape}")
        return dtype

    def read(self, name: str) -> NDArray[Any]:
        array: NDArray[Any] = self._file_of[name].get_tensor(name)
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
