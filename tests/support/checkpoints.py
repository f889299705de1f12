"""Real checkpoints for tests."""

from pathlib import Path

import pytest

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetch_checkpoint(name):
    """The model's folder, from the local cache or else the hub. Skips if neither has it."""
    from huggingface_hub import snapshot_download

    wanted = ["config.json", "generation_config.json", "model.safetensors", "*token*"]
    failure = None
    for cached_only in (True, False):
        try:
            folder = Path(
                snapshot_download(name, allow_patterns=wanted, local_files_only=cached_only)
            )
        except Exception as error:  # the hub lets errors of its HTTP library through
            failure = f"{type(error).__name__}: {error}"
            continue
        needed = ("config.json", "model.safetensors", "tokenizer.json")
        missing = [file for file in needed if not (folder / file).exists()]
        if not missing:
            return folder
        failure = f"the copy in {folder} lacks {missing}"
    pytest.skip(f"{name} is not cached and cannot be downloaded: {failure}")
