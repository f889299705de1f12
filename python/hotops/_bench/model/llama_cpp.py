"""llama.cpp's side of `bench model`: GGUF files, timed by `llama-bench`."""

import importlib
import json
import shutil
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import is_installed
from hotops._bench.harness.programs import output_of
from hotops._bench.harness.worker import KEEP_FREED_MEMORY, thread_environment
from hotops._bench.model.runners import Work
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._config import read_config

_PROGRAM = "llama-bench"
_GGUF_TYPES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}


class Settings(NamedTuple):
    dtype: str
    flash_attention: bool
    blas: bool  # whether it may hand large products to a BLAS, if it was built with one
    mapped: bool  # else it reads the file into memory, which may have larger pages

    def __str__(self) -> str:
        choices = {"flash attention": self.flash_attention, "BLAS": self.blas, "mmap": self.mapped}
        return ", ".join([self.dtype, *(name for name, is_on in choices.items() if is_on)])


def why_absent() -> str | None:
    if shutil.which(_PROGRAM) is None:
        return f"{_PROGRAM} is not on the PATH"
    return None if is_installed("gguf") else "the gguf package is not installed"


class LlamaCpp:
    def __init__(self, work: Work, files: Mapping[str, Path], threads: int) -> None:
        self._work, self._files, self._threads = work, files, threads
        self._has_load_mode = "--load-mode" in self._run("--help")
        self._has_blas = "BLAS" in self._run("--list-devices")
        self.version = ""

    def settings(self, phase: str) -> list[Settings]:
        both = [False, True]
        blas = both if phase == "prefill" and self._has_blas else [False]
        return [Settings(*choice) for choice in product(self._files, both, blas, both)]

    def time_phase(self, settings: Settings, phase: str) -> float:
        """One repetition in a new process, after llama-bench's own warm-up."""
        prompt, steps = len(self._work.prompt), self._work.steps
        options = {
            "--model": self._files[settings.dtype],
            "--flash-attn": int(settings.flash_attention),
            "--n-prompt": prompt if phase == "prefill" else 0,
            "--n-gen": 0 if phase == "prefill" else steps,
            "--n-depth": 0 if phase == "prefill" else prompt,
            "--threads": self._threads,
            "--device": "auto" if settings.blas else "none",
            "--n-gpu-layers": 0,
            "--repetitions": 1,
            "--output": "json",
        }
        if self._has_load_mode:
            options["--load-mode"] = "mmap" if settings.mapped else "none"
        else:
            options["--mmap"] = int(settings.mapped)
        printed = self._run(*(word for option in options.items() for word in option))
        try:
            (result,) = json.loads(printed)
            self.version = f"build {result['build_number']} ({result['build_commit']})"
            return float(result["avg_ns"]) * 1e-9
        except (ValueError, KeyError, TypeError) as error:
            raise BenchError(f"cannot read what {_PROGRAM} printed: {error}") from error

    def _run(self, *arguments: object) -> str:
        # It may be built on OpenMP and on any BLAS, as NumPy may.
        environment = thread_environment("numpy", self._threads) | KEEP_FREED_MEMORY
        return output_of(_PROGRAM, [_PROGRAM, *arguments], environment)


def write_gguf(folder: Path, dtype: str, path: Path) -> None:
    """Writes a file for timing only: it has no tokenizer, and rotary pairs are not reordered."""
    gguf = importlib.import_module("gguf")
    config, checkpoint = read_config(folder), Checkpoint(folder)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.context_length)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.layers)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.kv_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_layer_norm_rms_eps(config.norm_eps)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.layers)
    for name in checkpoint.names:
        if renamed := names.get_name(name, try_suffixes=(".weight", ".bias")):
            values = checkpoint.read(name)
            stored = dtype if values.ndim == 2 else "float32"
            kind = gguf.GGMLQuantizationType[_GGUF_TYPES[stored]]
            writer.add_tensor(renamed, values.astype(stored).view(np.uint8), raw_dtype=kind)
    finish_writing(writer)


def finish_writing(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
