"""The race of `bench model`: every library's settings are tried, and its best ones timed."""

import statistics
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hotops._bench.harness.bandwidth import Bandwidth, probe_bandwidth
from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.report import Report, Row, Target, announce
from hotops._bench.harness.worker import KEEP_FREED_MEMORY, Worker, thread_environment
from hotops._bench.model import runners
from hotops._bench.model.llama_cpp import RIVAL, LlamaCpp, Settings
from hotops._bench.model.options import Peer
from hotops._bench.model.runners import Work
from hotops.llama import Config
from hotops.llama._config import read_config
from hotops.llama._files import find_folder
from hotops.llama._model import CONFIG_FILES, WEIGHT_FILES

BANDWIDTH_ROW = "decode/bandwidth"
# Each sample of it follows a long prefill, so it has one round, and tries fewer settings.
DEEP_PHASE = "decode-after-4096"
# Settings this much slower than their library's best, in the first round, are not timed further.
_OUTCLASSED = 1.15


class Entrant(NamedTuple):
    library: str
    rival: str  # what rows call it
    settings: str | Settings
    weight_bytes: int  # read for each decoded token
    time: Callable[[], float]


Times = dict[Entrant, float]


class Field(ExitStack):
    """Every library's settings for each phase, with the processes that they need.

    `sizes` gives, for each dtype that a library is tried with, the weight bytes read for a token.
    """

    def __init__(self, phases: Mapping[str, Work], rounds: int, report: Report) -> None:
        super().__init__()
        self._phases, self._rounds, self._report = phases, 1 if report.quick else rounds, report
        self._builds: dict[str, LlamaCpp] = {}
        self.entrants: dict[str, list[Entrant]] = {phase: [] for phase in phases}
        self.logits: dict[tuple[str, str], list[float]] = {}

    def add_python(
        self, library: str, sizes: Mapping[str, int], checked: Work, **options: object
    ) -> None:
        """Notes its logits after `checked`. `options` go to its runner."""
        worker = self.enter_context(start_worker(library, self._report.machine.threads))
        for dtype, size in sizes.items():
            announce(f"loading {library}, {dtype}")
            self.logits[library, dtype] = worker.call(
                runners.load, library, dtype, checked, options
            )
            for phase in self._phases.keys() - {"load"}:
                time = partial(worker.call, runners.time_phase, dtype, phase, self._phases[phase])
                self.entrants[phase].append(Entrant(library, library, dtype, size, time))

    def add_builds(
        self, peers: Mapping[str, Peer], files: Mapping[str, Path], sizes: Mapping[str, int]
    ) -> None:
        for name, peer in peers.items():
            build = self._builds[name] = LlamaCpp(peer, files, self._report.machine.threads)
            for phase, entrants in self.entrants.items():
                for settings in build.settings(phase):
                    time = partial(build.time_phase, settings, phase, self._phases[phase])
                    entrants.append(Entrant(name, RIVAL, settings, sizes[settings.dtype], time))

    def add_rows(self, targets: Mapping[str, float | None]) -> None:
        """Runs the races for these rows, each named by its phase and its rival."""
        report, decoded = self._report, Times()
        for phase, work in self._phases.items():
            if not (wanted := [name for name in targets if phase_of(name) == phase]):
                continue
            rivals = {"hotops", *(name.split("/")[1] for name in wanted)}
            entrants = [who for who in self.entrants[phase] if who.rival in rivals]
            if phase == DEEP_PHASE:
                entrants = [who for who in entrants if _is_as_in_decode(who, decoded)]
            seconds = _race(phase, entrants, 1 if phase == DEEP_PHASE else self._rounds)
            tokens = {"load": 1, "prefill": len(work.prompt)}.get(
                phase, work.steps * work.sequences
            )
            times = {who: each / tokens for who, each in seconds.items()}
            decoded = times if phase == "decode" else decoded
            for name in wanted:
                report.add(_row(name, targets[name], times, report))
            report.notes.append(_summary(phase, times))
        for name, build in self._builds.items():
            report.machine.versions[name] = build.version


def phase_of(row: str) -> str:
    return row.partition("/")[0]


def runnable(names: list[str], obstacles: Mapping[str, str | None], notes: list[str]) -> list[str]:
    """Leaves out the rows whose name ends with a key of `obstacles` that has a reason."""
    for ending, reason in obstacles.items():
        if reason and (left_out := [name for name in names if name.endswith(ending)]):
            notes.append(f"Left out, since {reason}: {', '.join(left_out)}.")
            names = [name for name in names if name not in left_out]
    if not names:
        raise BenchError(" ".join(notes))
    return names


def make_work(path: Path, config: Config, prompt: int, steps: int, sequences: int = 1) -> Work:
    tokens = np.random.default_rng(0).integers(config.vocab_size, size=prompt)
    return Work(str(path), tokens.tolist(), steps, sequences)


def why_too_long(work: Work, config: Config) -> str | None:
    if config.context_length >= work.length:
        return None
    return f"the model's context length is under the {work.length} tokens needed"


def open_folder(model: str, quick: bool) -> tuple[Config, Work]:
    config = read_config(find_folder(model, CONFIG_FILES))
    prompt, steps = (8, 4) if quick else (256, 64)
    work = make_work(find_folder(model, WEIGHT_FILES), config, prompt, steps)
    if reason := why_too_long(work, config):
        raise BenchError(reason)
    return config, work


def check_logits(logits: dict[tuple[str, str], list[float]]) -> None:
    exact = np.array(logits["transformers", "float32"])
    # A shift of them all changes no probability, and its size in 16 bits varies tenfold by chance.
    errors = {who: np.std(values - exact) for who, values in logits.items()}
    for (library, dtype), error in errors.items():
        # One position is a noisy sample of 16-bit rounding, hence the margin.
        rounding = 3 * errors["transformers", "bfloat16"] * (dtype != "float32")
        if not error <= rounding + 1e-3 * np.std(exact):
            raise BenchError(f"the logits of {library} in {dtype} differ from transformers'")


def _is_as_in_decode(who: Entrant, decoded: Times) -> bool:
    """Whether it differs from its library's best in decode by no more than the attention."""
    if isinstance(who.settings, str) or all(other.library != who.library for other in decoded):
        return True
    best = _best(decoded, who.library).settings
    return best in (who.settings._replace(fa=False), who.settings._replace(fa=True))


def _race(phase: str, entrants: list[Entrant], rounds: int) -> Times:
    """Each round goes through the entrants the other way, so that a drift weighs on all alike."""
    samples: dict[Entrant, list[float]] = {who: [] for who in entrants}
    for round in range(rounds):
        for who in entrants:
            announce(f"{phase}, round {round + 1} of {rounds}: {who.library}, {who.settings}")
            samples[who].append(who.time())
        first = {who: samples[who][0] for who in reversed(entrants)}
        entrants = [w for w in first if first[w] <= _OUTCLASSED * first[_best(first, w.library)]]
    return {who: statistics.median(taken) for who, taken in samples.items() if who in entrants}


def _best(times: Times, library: str) -> Entrant:
    return min((who for who in times if who.library == library), key=times.__getitem__)


def _row(name: str, bound: float | None, times: Times, report: Report) -> Row:
    ours, target = _best(times, "hotops"), Target(">=", bound) if bound else None
    if name != BANDWIDTH_ROW:
        rivals = (who for who in times if who.rival == name.split("/")[1])
        rival = min(rivals, key=times.__getitem__)
        return Row(name, times[ours], f"{rival.library} {rival.settings}", times[rival], target)
    reached = [Bandwidth(e.weight_bytes / t, f"{e.library} {e.settings}") for e, t in times.items()]
    best = max(probe_bandwidth(report.machine.threads, quick=report.quick), *reached)
    report.notes.append(
        f"The read bandwidth was reached by: {best.source}. Only weights count as read."
    )
    rate = ours.weight_bytes / times[ours]
    return Row(name, rate, "read bandwidth", best.bytes_per_second, target, "share", "B/s")


def _summary(phase: str, times: Times) -> str:
    figures = []
    for library in dict.fromkeys(who.library for who in times):
        who = _best(times, library)
        figure = f"{times[who]:.2f}" if phase == "load" else f"{1 / times[who]:.1f}"
        figures.append(f"{library} {figure} ({who.settings})")
    return f"{phase}, in {'seconds' if phase == 'load' else 'tokens/s'}: {'; '.join(figures)}."


def start_worker(library: str, threads: int) -> Worker:
    owner = "torch" if library == "transformers" else library
    return Worker(library, thread_environment(owner, threads) | KEEP_FREED_MEMORY)
