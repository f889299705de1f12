"""One library's side of a case. This runs inside that library's own process."""

from dataclasses import dataclass

from hotops._bench.cpu.cases import all_cases
from hotops._bench.harness.timing import Stopwatch, calls_to_fill, stopwatch_of, wait_until_idle
from hotops._bench.workloads.base import Workload, import_torch

# A form or a thread count that is this much slower in its trial is not timed further.
OUTCLASSED = 1.5


@dataclass
class _Entry:
    workload: Workload
    stopwatch: Stopwatch
    calls_per_sample: int
    seconds_per_call: float


_entries: dict[str, _Entry] = {}


def enter(name: str, library: str, all_threads: int, threads: int, quick: bool) -> dict[str, float]:
    """Builds the case and checks each form. Gives the seconds per call of each one's trial."""
    _entries.clear()
    if library == "torch":
        import_torch()[0].set_grad_enabled(False)
    workload = all_cases(all_threads, quick)[name].build(library)
    sample_seconds = 0.0002 if quick else 0.004
    for form, call in workload.forms.items():
        workload.restore()
        workload.check(f"{library} {form} in {name}", call())
        stopwatch = stopwatch_of(call)
        calls, seconds = calls_to_fill(stopwatch, sample_seconds)
        if seconds < 0.05:  # one short trial is too easily disturbed
            seconds = min(seconds, stopwatch(calls) / calls, stopwatch(calls) / calls)
        _entries[form] = _Entry(workload, stopwatch, calls, seconds)
    _rest(threads, quick)
    return {form: entry.seconds_per_call for form, entry in _entries.items()}


def take_turn(form: str, threads: int, quick: bool) -> list[float]:
    entry = _entries[form]
    calls = entry.calls_per_sample
    # The first sample wakes threads and fills caches. A call that takes long needs neither.
    warm_up, count = (1, 3) if entry.seconds_per_call < 0.01 else (0, 1)
    samples = []
    for _ in range(warm_up + count):
        entry.workload.restore()
        samples.append(entry.stopwatch(calls) / calls)
    _rest(threads, quick)
    return samples[warm_up:]


def _rest(threads: int, quick: bool) -> None:
    if threads > 1 and not quick:
        wait_until_idle()
