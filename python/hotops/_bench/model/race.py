"""The race of `bench model`: every library's settings are tried, and its best ones timed."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hotops._bench.harness.bandwidth import Bandwidth, probe_bandwidth
from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.report import Report, Row, Target, announce
from hotops._bench.harness.timing import interleave
from hotops._bench.harness.worker import KEEP_FREED_MEMORY, Worker, thread_environment
from hotops._bench.model import runners
from hotops._bench.model.llama_cpp import LlamaCpp
from hotops._bench.model.runners import Work
from hotops.llama import Config
from hotops.llama._config import read_config
from hotops.llama._files import find_folder
from hotops.llama._model import CONFIG_FILES, WEIGHT_FILES

BANDWIDTH_ROW = "decode/bandwidth"
# Settings this much slower than their library's best, in the trial, are not timed further.
_OUTCLASSED = 1.15


class _Entrant(NamedTuple):
    library: str
    settings: str
    weight_bytes: int  # read for each decoded token
    time: Callable[[], float]


class Field(ExitStack):
    """Every library's settings for each phase, with the processes that they need.

    `sizes` gives, for each dtype that a library is tried with, the weight bytes read for a token.
    """

    def __init__(self, work: Work, report: Report) -> None:
        super().__init__()
        self._work, self._report = work, report
        self._entrants: dict[str, list[_Entrant]] = {"prefill": [], "decode": []}
        self._llama_cpp: LlamaCpp | None = None
        self.logits: dict[tuple[str, str], list[float]] = {}

    def add_python(self, library: str, sizes: Mapping[str, int]) -> None:
        worker = self.enter_context(start_worker(library, self._report.machine.threads))
        for dtype, size in sizes.items():
            announce(f"loading {library}, {dtype}")
            self.logits[library, dtype] = worker.call(runners.load, library, dtype, self._work)
            for phase, entrants in self._entrants.items():
                time = partial(worker.call, runners.time_phase, dtype, phase)
                entrants.append(_Entrant(library, dtype, size, time))

    def add_llama_cpp(self, files: Mapping[str, Path], sizes: Mapping[str, int]) -> None:
        self._llama_cpp = peer = LlamaCpp(self._work, files, self._report.machine.threads)
        for phase, entrants in self._entrants.items():
            for settings in peer.settings(phase):
                time = partial(peer.time_phase, settings, phase)
                entrants.append(_Entrant("llama.cpp", str(settings), sizes[settings.dtype], time))

    def add_rows(self, targets: Mapping[str, float]) -> None:
        """Runs the races for these rows, each named by its phase and its rival."""
        report = self._report
        for phase, tokens in ("prefill", len(self._work.prompt)), ("decode", self._work.steps):
            if wanted := [name for name in targets if name.startswith(phase)]:
                libraries = {"hotops", *(name.split("/")[1] for name in wanted)}
                entrants = [who for who in self._entrants[phase] if who.library in libraries]
                times = {who: t / tokens for who, t in _race(phase, entrants, report.quick).items()}
                report.rows += [_row(name, targets[name], times, report) for name in wanted]
                report.notes.append(_summary(phase, times))
        if self._llama_cpp:
            report.machine.versions["llama.cpp"] = self._llama_cpp.version


def runnable(names: list[str], obstacles: Mapping[str, str | None], notes: list[str]) -> list[str]:
    """Leaves out the rows whose name ends with a key of `obstacles` that has a reason."""
    for ending, reason in obstacles.items():
        if reason and (left_out := [name for name in names if name.endswith(ending)]):
            notes.append(f"Left out, since {reason}: {', '.join(left_out)}.")
            names = [name for name in names if name not in left_out]
    if not names:
        raise BenchError(" ".join(notes))
    return names


def make_work(path: Path, config: Config, quick: bool) -> Work:
    prompt, steps = (8, 4) if quick else (256, 64)
    if config.context_length < prompt + steps:
        raise BenchError(f"the model's context length is under the {prompt + steps} tokens needed")
    tokens = np.random.default_rng(0).integers(config.vocab_size, size=prompt)
    return Work(str(path), tokens.tolist(), steps)


def open_folder(model: str, quick: bool) -> tuple[Config, Work]:
    config = read_config(find_folder(model, CONFIG_FILES))
    return config, make_work(find_folder(model, WEIGHT_FILES), config, quick)


def check_logits(logits: dict[tuple[str, str], list[float]]) -> None:
    exact = np.array(logits["transformers", "float32"])
    errors = {who: np.linalg.norm(values - exact) for who, values in logits.items()}
    for (library, dtype), error in errors.items():
        # One position is a noisy sample of 16-bit rounding, hence the margin.
        rounding = 3 * errors["transformers", "bfloat16"] * (dtype != "float32")
        if not error <= rounding + 1e-3 * np.linalg.norm(exact):
            raise BenchError(f"the logits of {library} in {dtype} differ from transformers'")


def _race(phase: str, entrants: list[_Entrant], quick: bool) -> dict[_Entrant, float]:
    """Tries every setting once, then times each library's best ones in turn."""
    trials = {}
    for number, who in enumerate(entrants, start=1):
        announce(f"[{number}/{len(entrants)}] {phase} trial: {who.library}, {who.settings}")
        trials[who] = who.time()
    if quick:
        return trials
    finalists = [
        who for who in trials if trials[who] <= _OUTCLASSED * trials[_best(trials, who.library)]
    ]
    announce(f"{phase}: timing the {len(finalists)} best in turn")
    return interleave({who: partial(_one_sample, who.time) for who in finalists}, rounds=3)


def _one_sample(time: Callable[[], float]) -> list[float]:
    return [time()]


def _best(times: dict[_Entrant, float], library: str) -> _Entrant:
    return min((who for who in times if who.library == library), key=times.__getitem__)


def _row(name: str, bound: float, times: dict[_Entrant, float], report: Report) -> Row:
    ours, target = _best(times, "hotops"), Target(">=", bound)
    if name != BANDWIDTH_ROW:
        rival = _best(times, name.split("/")[1])
        return Row(name, times[ours], f"{rival.library} {rival.settings}", times[rival], target)
    reached = [Bandwidth(e.weight_bytes / t, f"{e.library} {e.settings}") for e, t in times.items()]
    best = max(probe_bandwidth(report.machine.threads, quick=report.quick), *reached)
    report.notes.append(
        f"The read bandwidth was reached by: {best.source}. Only weights count as read."
    )
    rate = ours.weight_bytes / times[ours]
    return Row(name, rate, "read bandwidth", best.bytes_per_second, target, "share", "B/s")


def _summary(phase: str, times: dict[_Entrant, float]) -> str:
    winners = [_best(times, library) for library in dict.fromkeys(who.library for who in times)]
    rates = "; ".join(f"{who.library} {1 / times[who]:.1f} ({who.settings})" for who in winners)
    return f"{phase.capitalize()}, in tokens/s: {rates}."


def start_worker(library: str, threads: int) -> Worker:
    owner = "torch" if library == "transformers" else library
    return Worker(library, thread_environment(owner, threads) | KEEP_FREED_MEMORY)
