"""Finds a model's folder and reads its files, with errors that name the file."""

import importlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

ModelName = str | os.PathLike[str]

WEIGHTS, WEIGHT_INDEX = "model.safetensors", "model.safetensors.index.json"


class CheckpointError(ValueError):
    """A model's files are missing or damaged, or ask for something that is not implemented."""


def require(module: str) -> ModuleType:
    """Imports one of the libraries of the `llm` extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"hotops.llama needs {package}: install hotops with its 'llm' extra", name=package
        ) from error


def find_file(model: ModelName) -> Path | None:
    """Gives `model` if it names a file, and not a folder or a model to download."""
    path = Path(model).expanduser()
    is_file = path.is_file() or (path.suffix.lower() in (".gguf", ".json") and not path.is_dir())
    if is_file and path.suffix.lower() == ".safetensors":
        raise CheckpointError(f"{path} holds only weights: name its folder, which has config.json")
    return path if is_file else None


def find_folder(model: ModelName, files: Sequence[str]) -> Path:
    """Gives `model` if it is a folder, else downloads those of `files` that the hub's model has.

    An index of weights brings its shards, unless the weights came as one file.
    """
    path = Path(model).expanduser()
    if path.is_dir():
        if not any((path / name).exists() for name in (*files, WEIGHTS, WEIGHT_INDEX)):
            _refuse_gguf_folder(path)
        return path
    if path.exists() or not isinstance(model, str) or model.startswith((".", "~", os.sep)):
        raise CheckpointError(f"'{model}' is not a folder")
    require("huggingface_hub")
    from hotops.llama._hub import Download

    download = Download(model)
    fetched: dict[str, Path | None] = {}
    for name in files:
        if name == WEIGHT_INDEX and fetched.get(WEIGHTS):
            continue
        found = fetched[name] = download.fetch(name)
        if found and name == WEIGHT_INDEX:
            for shard in sorted(set(read_weight_map(found).values())):
                download.fetch(shard, required=True)
    return download.folder()


def _refuse_gguf_folder(folder: Path) -> None:
    if found := sorted(path for path in folder.iterdir() if path.suffix.lower() == ".gguf"):
        raise CheckpointError(f"{folder} holds GGUF files: name one, such as {found[0]}")


def read_weight_map(index: Path) -> dict[str, str]:
    """Gives the name of each tensor's file."""
    shards = read_json(index).get("weight_map")
    if not isinstance(shards, dict) or not all(isinstance(s, str) for s in shards.values()):
        raise CheckpointError(f"{index} has no 'weight_map' from tensors to files")
    return shards


def check_present(path: Path) -> None:
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error.strerror}") from error
    if start.startswith(b"version https://git-lfs"):
        raise CheckpointError(f"{path} is a Git LFS pointer: run 'git lfs pull' in its folder")


def read_text(path: Path) -> str:
    check_present(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise CheckpointError(f"{path} is not UTF-8 text: {error}") from error


def read_json(path: Path, *, optional: bool = False) -> dict[str, Any]:
    if optional and not path.exists():
        return {}
    try:
        contents = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise CheckpointError(f"{path} is cut off or is not JSON: {error}") from error
    if not isinstance(contents, dict):
        raise CheckpointError(f"{path} does not hold a JSON object")
    return contents
