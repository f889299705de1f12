"""`bench model`: prefill and decode of a whole model, beside transformers and llama.cpp."""

from __future__ import annotations

import math
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hotops._bench import model_llama_cpp, model_runners
from hotops._bench.bandwidth import read_bandwidth
from hotops._bench.errors import BenchError
from hotops._bench.machine import describe_machine, is_installed
from hotops._bench.model_runners import Work
from hotops._bench.report import Report, Row, Target, announce
from hotops._bench.selection import matching
from hotops._bench.timing import interleave
from hotops._bench.worker import KEEP_FREED_MEMORY, Worker, thread_environment
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._config import Config, read_config
from hotops.llama._files import find_folder
from hotops.llama._model import CONFIG_FILES, WEIGHT_FILES

_BANDWIDTH_ROW, _BUSY_ROW = "decode/bandwidth", "decode/2-threads-beside-a-busy-process"
ROWS = {  # each with its target
    "prefill/transformers": 1.2,
    "prefill/llama.cpp": 1.2,
    "decode/transformers": 2.5,
    "decode/llama.cpp": 1.1,
    _BANDWIDTH_ROW: 0.8,
    _BUSY_ROW: 0.8,
}
_ITEM_SIZES = {"float32": 4, "float16": 2, "bfloat16": 2}
# Settings this much slower than their library's best, in the trial, are not timed further.
_OUTCLASSED = 1.15
_SPIN = "import os; parent = os.getppid()\nwhile os.getppid() == parent: sum(range(100000))"


class _Entrant(NamedTuple):
    library: str
    settings: str
    weight_bytes: int  # read for each decoded token
    time: Callable[[], float]


class _Field(ExitStack):
    """Every library's settings for each phase, with the processes and files that they need."""

    def __init__(self, work: Work, weights: Counter[str], threads: int) -> None:
        super().__init__()
        self._work, self._weights, self._threads = work, weights, threads
        self.entrants: dict[str, list[_Entrant]] = {"prefill": [], "decode": []}
        self.logits: dict[tuple[str, str], list[float]] = {}

    def add_python(self, library: str, dtypes: list[str]) -> None:
        worker = self.enter_context(_start(library, self._threads))
        for dtype in dtypes:
            announce(f"loading {library}, {dtype}")
            self.logits[library, dtype] = worker.call(
                model_runners.load, library, dtype, self._work
            )
            size = self._bytes(None if (library, dtype) == ("hotops", "float32") else dtype)
            for phase, entrants in self.entrants.items():
                time = partial(worker.call, model_runners.time_phase, dtype, phase)
                entrants.append(_Entrant(library, dtype, size, time))

    def add_llama_cpp(self, dtypes: list[str]) -> model_llama_cpp.LlamaCpp:
        announce("writing GGUF files for llama.cpp")
        scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="hotops-")))
        peer = model_llama_cpp.LlamaCpp(self._work, dtypes, self._threads, scratch)
        for phase, entrants in self.entrants.items():
            for settings in peer.settings(phase):
                size, time = self._bytes(settings.dtype), partial(peer.time_phase, settings, phase)
                entrants.append(_Entrant("llama.cpp", str(settings), size, time))
        return peer

    def _bytes(self, dtype: str | None) -> int:
        return sum(n * _ITEM_SIZES[dtype or stored] for stored, n in self._weights.items())


def measure(model: str, patterns: list[str], threads: int, quick: bool) -> Report:
    report = Report("model", describe_machine(threads, ["torch", "transformers"]), quick)
    names = _runnable(matching(list(ROWS), patterns), report.notes)
    config = read_config(find_folder(model, CONFIG_FILES))
    folder = find_folder(model, WEIGHT_FILES)
    weights = _count_weights(Checkpoint(folder), config)
    work = make_work(folder, config, quick)
    report.notes.append(
        f"{model}, {' and '.join(weights)} weights. Times are per token, for a prompt of "
        f"{len(work.prompt)} tokens and the {work.steps} decoded after it."
    )
    if raced := [name for name in names if name != _BUSY_ROW]:
        _add_races(report, raced, work, weights)
    if _BUSY_ROW in names:
        report.rows.append(_busy_row(work, quick))
    return report


def _runnable(names: list[str], notes: list[str]) -> list[str]:
    absent = [name for name in ("torch", "transformers") if not is_installed(name)]
    obstacles = {
        "transformers": f"{absent[0]} is not installed" if absent else None,
        "llama.cpp": model_llama_cpp.why_absent(),
        "busy-process": None if _two_cores() else "this process cannot be held to two cores",
    }
    for ending, reason in obstacles.items():
        if reason and (left_out := [name for name in names if name.endswith(ending)]):
            notes.append(f"Left out, since {reason}: {', '.join(left_out)}.")
            names = [name for name in names if name not in left_out]
    if not names:
        raise BenchError(" ".join(notes))
    return names


def _count_weights(checkpoint: Checkpoint, config: Config) -> Counter[str]:
    """The elements of each dtype in the matrices that decoding reads whole."""
    names = [name for name in checkpoint.names if name.endswith("_proj.weight")]
    tied = config.tied_embeddings and "lm_head.weight" not in checkpoint.names
    counts: Counter[str] = Counter()
    for name in [*names, "model.embed_tokens.weight" if tied else "lm_head.weight"]:
        dtype, shape = checkpoint.describe(name)
        counts[dtype] += math.prod(shape)
    return counts


def make_work(folder: Path, config: Config, quick: bool) -> Work:
    prompt, steps = (8, 4) if quick else (256, 64)
    if config.context_length < prompt + steps:
        raise BenchError(f"the model's context length is under the {prompt + steps} tokens needed")
    tokens = np.random.default_rng(0).integers(config.vocab_size, size=prompt)
    return Work(str(folder), tokens.tolist(), steps)


def _add_races(report: Report, names: list[str], work: Work, weights: Counter[str]) -> None:
    threads, quick = report.machine.threads, report.quick
    stored = weights.most_common(1)[0][0]
    rivals = {name.split("/")[1] for name in names}
    with _Field(work, weights, threads) as field:
        field.add_python("hotops", list(dict.fromkeys(["float32", stored])))
        if "transformers" in rivals:
            field.add_python("transformers", ["float32", "bfloat16"])
            check_logits(field.logits)
            report.notes.append("hotops' logits were checked against transformers'.")
        if "llama.cpp" in rivals:
            peer = field.add_llama_cpp([stored] if stored == "float32" else ["float16", "bfloat16"])
        for phase, tokens in ("prefill", len(work.prompt)), ("decode", work.steps):
            wanted = [name for name in names if name.startswith(phase)]
            libraries = {"hotops", *(name.split("/")[1] for name in wanted)}
            if wanted:
                entrants = [who for who in field.entrants[phase] if who.library in libraries]
                times = {
                    who: total / tokens for who, total in _race(phase, entrants, quick).items()
                }
                report.rows += [_row(name, times, report) for name in wanted]
                report.notes.append(_summary(phase, times))
        if "llama.cpp" in rivals:
            report.machine.versions["llama.cpp"] = peer.version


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


def _row(name: str, times: dict[_Entrant, float], report: Report) -> Row:
    ours, target = _best(times, "hotops"), Target(">=", ROWS[name])
    if name != _BANDWIDTH_ROW:
        rival = _best(times, name.split("/")[1])
        return Row(name, times[ours], f"{rival.library} {rival.settings}", times[rival], target)
    rates = {f"{who.library} {who.settings}": who.weight_bytes / t for who, t in times.items()}
    best = read_bandwidth(report.machine.threads, rates, quick=report.quick)
    report.notes.append(
        f"The read bandwidth was reached by: {best.source}. Only weights count as read."
    )
    rate = ours.weight_bytes / times[ours]
    return Row(name, rate, "read bandwidth", best.bytes_per_second, target, "share", "B/s")


def _summary(phase: str, times: dict[_Entrant, float]) -> str:
    winners = [_best(times, library) for library in dict.fromkeys(who.library for who in times)]
    rates = "; ".join(f"{who.library} {1 / times[who]:.1f} ({who.settings})" for who in winners)
    return f"{phase.capitalize()}, in tokens/s: {rates}."


def _busy_row(work: Work, quick: bool) -> Row:
    announce("decode beside a busy process")
    with _held_to_two_cores(), _start("hotops", 1) as alone, _start("hotops", 2) as pair:
        for worker in (alone, pair):
            worker.call(model_runners.load, "hotops", "float32", work)

        def turn(worker: Worker) -> list[float]:
            with ExitStack() as stack:
                if worker is pair:
                    spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN]))
                    stack.callback(spinner.kill)
                return [worker.call(model_runners.time_phase, "float32", "decode") / work.steps]

        times = interleave({w: partial(turn, w) for w in (alone, pair)}, 1 if quick else 3)
    against, target = "itself on one quiet thread", Target(">=", ROWS[_BUSY_ROW])
    return Row(_BUSY_ROW, times[pair], against, times[alone], target)


def _start(library: str, threads: int) -> Worker:
    owner = "torch" if library == "transformers" else library
    return Worker(library, thread_environment(owner, threads) | KEEP_FREED_MEMORY)


def _two_cores() -> list[int]:
    allowed = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    return allowed[:2] if len(allowed) >= 2 else []


@contextmanager
def _held_to_two_cores() -> Iterator[None]:
    """Children inherit this. With a core to spare, the busy process would disturb nothing."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, _two_cores())
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
