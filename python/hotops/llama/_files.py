"""Finds a model's folder and reads its files, with errors that name the file."""

import importlib
import json
import os
from collections.abc import Sequence
from functools import partialmethod
from pathlib import Path
from types import ModuleType
from typing import Any

ModelName = str | os.PathLike[str]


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
    """Gives `model` if it is a folder, else downloads `files` of the Hugging Face model."""
    path = Path(model).expanduser()
    if path.is_dir():
        if not any(path.glob("*.json")) and (found := sorted(path.glob("*.gguf"))):
            raise CheckpointError(f"{path} holds GGUF files: name one, such as {found[0]}")
        return path
    if path.exists() or not isinstance(model, str) or model.startswith((".", "~", os.sep)):
        raise CheckpointError(f"'{model}' is not a folder")
    hub = require("huggingface_hub")
    # A bar that waits a second shows a real download, and nothing for files in the cache.
    bar = require("huggingface_hub.utils").tqdm
    patient = type("PatientBar", (bar,), {"__init__": partialmethod(bar.__init__, delay=1)})
    try:
        return Path(hub.snapshot_download(model, allow_patterns=list(files), tqdm_class=patient))
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        raise CheckpointError(
            f"'{model}' is not a folder, and could not be downloaded: {error}"
        ) from error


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
    except json.JSONDecodeError as error:
        raise CheckpointError(f"{path} is cut off or is not JSON: {error}") from error
    if not isinstance(contents, dict):
        raise CheckpointError(f"{path} does not hold a JSON object")
    return contents
