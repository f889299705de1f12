"""The tensors of a folder of safetensors files, one or several."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hotops._formats import FLOATS
from hotops.llama._files import (
    WEIGHT_INDEX,
    WEIGHTS,
    CheckpointError,
    check_present,
    read_weight_map,
    require,
)


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        require("ml_dtypes")  # importing it teaches NumPy bfloat16
        self.path = folder
        if (adapter := folder / "adapter_config.json").exists():
            raise CheckpointError(f"{adapter} describes an adapter: merge it into the weights")
        if (folder / WEIGHTS).exists():
            file = _open(folder / WEIGHTS)
            self._file_of = dict.fromkeys(file.keys(), file)
        elif (folder / WEIGHT_INDEX).exists():
            self._file_of = _open_shards(folder / WEIGHT_INDEX)
        else:
            raise CheckpointError(
                f"{folder} has neither {WEIGHTS} nor {WEIGHT_INDEX}. Weights in .bin files are not "
                "read, and a GGUF file must be named by its path"
            )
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


def _open_shards(index: Path) -> dict[str, Any]:
    """Gives each tensor's file."""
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
            file_of[name] = file
    if missing := sorted(listed.keys() - file_of.keys()):
        raise CheckpointError(
            f"{index} puts tensor '{missing[0]}' in {listed[missing[0]]}, which does not have it"
        )
    return file_of


def _open(path: Path) -> Any:
    safetensors = require("safetensors")
    check_present(path)
    try:
        return safetensors.safe_open(path, framework="numpy")
    except safetensors.SafetensorError as error:
        raise CheckpointError(f"{path} is cut off or is not a safetensors file: {error}") from error
