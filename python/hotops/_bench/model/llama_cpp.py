"""The side of llama.cpp and its forks in `bench model`, timed by their own programs."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from hotops._bench.harness.errors import BenchError, process_failure
from hotops._bench.harness.machine import is_installed
from hotops._bench.harness.worker import KEEP_FREED_MEMORY, thread_environment
from hotops._bench.model.options import Peer
from hotops._bench.model.runners import Work

RIVAL = "llama.cpp"  # in a row's name, the best of all the builds
_SINGLE, _BATCHED = "llama-bench", "llama-batched-bench"
_WARM_UP_TOKENS = 7


class Settings(NamedTuple):
    dtype: str
    fa: bool  # flash attention
    mmap: bool  # else it reads the file into memory, which may have larger pages
    blas: bool | None  # whether it may hand large products to a BLAS; None if it has none
    rtr: bool | None  # whether ik_llama.cpp repacks as it loads

    def __str__(self) -> str:
        """The switches are spelled as `--peer` takes them."""
        switches = [(name, on) for name, on in self._asdict().items() if isinstance(on, bool)]
        return f"{self.dtype} " + ",".join(f"{name}={on:d}" for name, on in switches)


def find_peers(given: Sequence[Peer]) -> dict[str, Peer]:
    """Names each build after the folder of its source, where that tells them apart."""
    if not given:
        found = shutil.which(_SINGLE)
        return {RIVAL: Peer(Path(found).absolute().parent, {})} if found else {}
    peers: dict[str, Peer] = {}
    for peer in given:
        name = next(part for part in peer.folder.parts[::-1] if part not in ("bin", "build"))
        peers[f"{name} #{len(peers) + 1}" if name in peers else name] = peer
    return peers


def why_absent(peers: Mapping[str, Peer]) -> str | None:
    if not peers:
        return f"{_SINGLE} is not on the PATH"
    return None if is_installed("gguf") else "the gguf package is not installed"


def why_no_batches(peers: Mapping[str, Peer]) -> str | None:
    lacking = [name for name, peer in peers.items() if not (peer.folder / _BATCHED).is_file()]
    return f"{lacking[0]} has no {_BATCHED}" if lacking else None


class LlamaCpp:
    """One build. Its help says which options it has."""

    def __init__(self, peer: Peer, files: Mapping[str, Path], threads: int) -> None:
        self._folder, self._fixed = peer
        self._files, self._threads = files, threads
        self._options = set(re.findall(r"--?[\w-]+", self._run(_SINGLE, "--help").stdout))
        self._has_blas = (
            "--list-devices" in self._options
            and "BLAS" in self._run(_SINGLE, "--list-devices").stdout
        )
        self.version = "of unknown version"

    def settings(self, phase: str) -> list[Settings]:
        def choices(switch: str, tried: Sequence[bool] = (False, True)) -> Sequence[bool]:
            return [self._fixed[switch]] if switch in self._fixed else tried

        attention = choices("fa", [True] if phase == "load" else [False, True])
        blas = choices("blas") if phase == "prefill" else [False]
        repacks = [True] if phase == "load" else choices("rtr")
        every = product(
            self._files,
            attention,
            choices("mmap"),
            blas if self._has_blas else [None],
            repacks if "-rtr" in self._options else [None],
        )
        # Repacking turns the mapping off.
        return list({Settings(d, fa, m and not rtr, b, rtr): 0 for d, fa, m, b, rtr in every})

    def time_phase(self, settings: Settings, phase: str, work: Work) -> float:
        """One repetition in a new process, after a short warm-up."""
        prompt = len(work.prompt)
        if phase == "load":
            start = time.perf_counter()
            self._time_single(settings, "-p", 0, "-n", 1, *self._no_warm_up())
            return time.perf_counter() - start
        if phase == "prefill":  # llama.cpp's own warm-up is the whole prompt again
            lengths = f"{_WARM_UP_TOKENS},{prompt}"
            return self._time_single(settings, "-p", lengths, "-n", 0, *self._no_warm_up())
        if work.sequences > 1:
            return self._time_batch(settings, work)
        if "-d" in self._options:
            return self._time_single(settings, "-p", 0, "-n", work.steps, "-d", prompt)
        return self._time_single(settings, "-p", 0, "-n", 0, "-gp", f"{prompt},{work.steps}")

    def _no_warm_up(self) -> list[str]:
        if "--no-warmup" in self._options:
            return ["--no-warmup"]
        return ["--warmup", "0"] if "--warmup" in self._options else []

    def _time_single(self, settings: Settings, *lengths: object) -> float:
        words = [*self._common(settings), *lengths, "-r", 1, "-o", "json"]
        if "--load-mode" not in self._options:
            words += ["--mmap", int(settings.mmap)]
        if settings.rtr is not None:
            words += ["-rtr", int(settings.rtr)]
        printed = self._run(_SINGLE, *words).stdout
        try:
            # ik_llama.cpp prints notes before its results, and among them.
            result = json.loads(re.findall(r"\{[^{}]*\"avg_ns\"[^{}]*\}", printed)[-1])
            self.version = f"build {result['build_number']} ({result['build_commit']})"
            return float(result["avg_ns"]) * 1e-9
        except (ValueError, LookupError, TypeError) as error:
            raise BenchError(f"cannot read what {_SINGLE} printed: {printed[-200:]!r}") from error

    def _time_batch(self, settings: Settings, work: Work) -> float:
        prompt, steps, sequences = len(work.prompt), work.steps, work.sequences
        words = [*self._common(settings), "-npp", prompt, "-ntg", steps, "-npl", sequences]
        words += ["-c", sequences * max(256, prompt + steps), "-tb", self._threads]
        if "--load-mode" not in self._options and not settings.mmap:
            words.append("--no-mmap")
        if settings.rtr:
            words.append("-rtr")
        # Of its table's columns, the eighth has the decoded tokens per second.
        row = rf"\| *{prompt} \| *{steps} \| *{sequences} \|(?:[^|\n]*\|){{4}} *(\d+\.\d+) \|"
        for _ in range(3):  # llama.cpp sometimes exits before its logger has written that row
            done = self._run(_BATCHED, *words)
            if (found := re.search(row, done.stdout + done.stderr)) and float(found[1]):
                return steps * sequences / float(found[1])
        raise BenchError(f"cannot read what {_BATCHED} printed: {done.stdout[-200:]!r}")

    def _common(self, settings: Settings) -> list[object]:
        model = self._files[settings.dtype].absolute()
        words: list[object] = ["-m", model, "-t", self._threads, "-ngl", 0, "-fa", int(settings.fa)]
        if "--device" in self._options and not settings.blas:
            words += ["--device", "none"]
        if "--load-mode" in self._options:
            words += ["--load-mode", "mmap" if settings.mmap else "none"]
        return words

    def _run(self, program: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        # It may be built on OpenMP and on any BLAS, as NumPy may.
        environment = {**os.environ, **thread_environment("numpy", self._threads)}
        try:
            with tempfile.TemporaryDirectory(prefix="hotops-") as scratch:  # for its log files
                done = subprocess.run(
                    [self._folder / program, *map(str, arguments)],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    cwd=scratch,
                    env=environment | KEEP_FREED_MEMORY,
                    check=False,
                )
        except OSError as error:
            raise BenchError(f"{program} cannot be started: {error.strerror}") from None
        if done.returncode != 0:
            raise process_failure(str(self._folder / program), done.returncode, done.stderr)
        return done
