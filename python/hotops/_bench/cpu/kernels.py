"""`bench kernels`: the operators against torch, NumPy and the memory's bandwidth."""

from contextlib import ExitStack
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

from hotops._bench.cpu import contender
from hotops._bench.cpu.cases import Case, all_cases, gemm_cases
from hotops._bench.harness.bandwidth import Bandwidth, probe_bandwidth
from hotops._bench.harness.machine import describe_machine, is_installed
from hotops._bench.harness.report import Report, Row, Target, with_progress
from hotops._bench.harness.selection import select_rows
from hotops._bench.harness.timing import interleave
from hotops._bench.harness.worker import KEEP_FREED_MEMORY, Worker, thread_environment
from hotops._bench.workloads.attention import HEAD_SIZE, attention_peak_bytes

_MEMORY_ROW = "attention-memory/float32/10x-length"
# If any library is this quick, a peer may do better with one thread, so that is tried too.
_SHORT_CALL_SECONDS = 0.002


class _Entrant(NamedTuple):
    library: str
    threads: int
    form: str


class _Arena(ExitStack):
    """Holds a process for each library and thread count, and lets one of them run at a time."""

    def __init__(self, threads: int, quick: bool) -> None:
        super().__init__()
        self._threads, self._quick = threads, quick
        self._workers: dict[tuple[str, int], Worker] = {}

    def race(self, case: Case) -> dict[_Entrant, float]:
        """Seconds per call, of hotops and of each peer's settings that might be its best."""
        trials = self._enter(case, "hotops", case.threads)
        for peer in filter(is_installed, case.peers):
            tried = self._enter(case, peer, case.threads)
            if case.threads > 1 and min((trials | tried).values()) < _SHORT_CALL_SECONDS:
                tried |= self._enter(case, peer, 1)
            limit = contender.OUTCLASSED * min(tried.values())
            trials |= {entrant: seconds for entrant, seconds in tried.items() if seconds <= limit}
        rounds = 1 if self._quick else 3 if max(trials.values()) > 0.1 else 5
        return interleave({entrant: partial(self._turn, entrant) for entrant in trials}, rounds)

    def _enter(self, case: Case, library: str, threads: int) -> dict[_Entrant, float]:
        if (library, threads) not in self._workers:
            environment = thread_environment(library, threads) | KEEP_FREED_MEMORY
            self._workers[library, threads] = self.enter_context(Worker(library, environment))
        trials = self._workers[library, threads].call(
            contender.enter, case.name, library, self._threads, threads, self._quick
        )
        return {_Entrant(library, threads, form): seconds for form, seconds in trials.items()}

    def _turn(self, entrant: _Entrant) -> list[float]:
        worker = self._workers[entrant.library, entrant.threads]
        return list(worker.call(contender.take_turn, entrant.form, entrant.threads, self._quick))


def row_needs(threads: int, quick: bool) -> dict[str, str]:
    cases = all_cases(threads, quick)
    return {**{name: case.needs for name, case in cases.items()}, _MEMORY_ROW: "numpy"}


def measure(patterns: list[str], threads: int, quick: bool) -> Report:
    report = Report("kernels", describe_machine(threads, ["numpy", "torch", "transformers"]), quick)
    names = select_rows(row_needs(threads, quick), patterns, report.notes)
    cases = all_cases(threads, quick)
    rows: dict[str, Row] = {}
    streamed: dict[str, float] = {}
    reached: list[Bandwidth] = []
    with _Arena(threads, quick) as arena:
        for name in with_progress(names):
            if name == _MEMORY_ROW:
                rows[name] = _memory_row(threads, quick, report.notes)
                continue
            case = cases[name]
            if case.streamed_bytes and not reached:
                reached.append(probe_bandwidth(threads, quick=quick))
            times = arena.race(case)
            if case.streamed_bytes:
                rates = {who.library: case.streamed_bytes / taken for who, taken in times.items()}
                reached += [Bandwidth(rate, f"{who} in {name}") for who, rate in rates.items()]
                streamed[name] = rates["hotops"]
            else:
                rows[name] = _speedup_row(case, times)
    if streamed:
        best = max(reached)
        report.notes.append(f"The read bandwidth was reached by: {best.source}.")
        for name, rate in streamed.items():
            target = Target(">=", cases[name].least)
            rows[name] = Row(name, rate, "read bandwidth", best[0], target, "share", "B/s")
    report.rows = _with_gemm_means([rows[name] for name in names], threads, quick)
    return report


def _speedup_row(case: Case, times: dict[_Entrant, float]) -> Row:
    ours = min(seconds for who, seconds in times.items() if who.library == "hotops")
    theirs, rival = min((seconds, who) for who, seconds in times.items() if who.library != "hotops")
    label = f"{rival.library} {rival.form}" + (", 1 thread" if rival.threads < case.threads else "")
    return Row(case.name, ours, label, theirs, Target(">=", case.least))


def _with_gemm_means(rows: list[Row], threads: int, quick: bool) -> list[Row]:
    """Follows each complete series of sizes with its geometric mean."""
    for count in {1, threads}:
        names = [case.name for case in gemm_cases(count, quick)]
        series = [row for row in rows if row.name in names]
        if len(series) == len(names):
            mean = Row(
                f"gemm/float32/{count}-thread/geometric-mean",
                geometric_mean(row.hotops for row in series),
                "the faster peer at each size",
                geometric_mean(row.baseline for row in series if row.baseline),
                Target(">=", 1.0),
            )
            rows.insert(rows.index(series[-1]) + 1, mean)
    return rows


def _memory_row(threads: int, quick: bool, notes: list[str]) -> Row:
    heads, tokens = (4, 128) if quick else (4, 2048)
    peaks = []
    for length in (tokens, 10 * tokens):
        with Worker("memory", thread_environment("hotops", threads)) as worker:
            peaks.append(worker.call(attention_peak_bytes, heads, length))
    notes.append(
        f"Attention's memory is the peak of tensors and workspace at {10 * tokens} tokens, "
        f"with only {heads} heads of {HEAD_SIZE} at both lengths to save time."
    )
    against = f"itself at {tokens} tokens"
    return Row(_MEMORY_ROW, peaks[1], against, peaks[0], Target("<=", 10.0), "multiple", "B")
