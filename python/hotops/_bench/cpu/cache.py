"""`bench cache`: the four scenarios from Python and in isolated C++, and the bound on memory."""

import itertools

import hotops
from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import describe_machine
from hotops._bench.harness.memory import resident_bytes
from hotops._bench.harness.programs import run_native
from hotops._bench.harness.report import Report, Row, Target
from hotops._bench.harness.selection import select_rows
from hotops._bench.harness.timing import call_effort, seconds_per_call
from hotops._bench.harness.worker import Worker, thread_environment
from hotops._bench.workloads.scenarios import SCENARIOS, ScenarioStopwatch, strided_matrices

_MOST_OVER_REPEATED = {"alternating": 1.05, "64-warm": 1.15, "new": 4.0}
_LEAST_SPEEDUP = {"repeated": 3.0, "alternating": 3.0, "64-warm": 2.0, "new": 1.0}
_MOST_GROWTH = 16 << 20
_FRAMEWORKS = ("torch", "numpy")


def row_needs(threads: int, quick: bool) -> dict[str, str]:
    return {
        **{f"python/{each}/{name}": each for each in _FRAMEWORKS for name in _MOST_OVER_REPEATED},
        **{f"c++/{name}": "numpy" for name in SCENARIOS},
        _memory_row_name(quick): "numpy",
    }


def measure(patterns: list[str], threads: int, quick: bool) -> Report:
    report = Report("cache", describe_machine(1, ["numpy", "torch"]), quick)
    names = select_rows(row_needs(threads, quick), patterns, report.notes)

    def wanted(prefix: str) -> bool:
        return any(name.startswith(prefix) for name in names)

    rows = []
    for framework in _FRAMEWORKS:
        if wanted(f"python/{framework}/"):
            rows += _python_rows(framework, quick)
    if wanted("c++/"):
        rows += _native_rows(quick)
    if wanted("memory/"):
        rows.append(_memory_row(quick))
    report.rows = [row for row in rows if row.name in names]
    return report


def _python_rows(framework: str, quick: bool) -> list[Row]:
    with Worker("timing", thread_environment("hotops", 1)) as worker:
        seconds = worker.call(_time_scenarios, framework, quick)
    return [
        Row(
            f"python/{framework}/{name}",
            seconds[name],
            "the repeated key",
            seconds["repeated"],
            Target("<=", most) if framework == "torch" else None,
            "multiple",
        )
        for name, most in _MOST_OVER_REPEATED.items()
    ]


def _time_scenarios(framework: str, quick: bool) -> dict[str, float]:
    stopwatches = {name: ScenarioStopwatch(name, framework) for name in SCENARIOS}
    return seconds_per_call(stopwatches, call_effort(quick))


def _native_rows(quick: bool) -> list[Row]:
    seconds = run_native("cache", *call_effort(quick))
    return [
        Row(
            f"c++/{name}",
            seconds[name]["plan_cache"],
            "owning key, unordered_map",
            seconds[name]["owning_key"],
            Target(">=", least),
        )
        for name, least in _LEAST_SPEEDUP.items()
    ]


def _strides_per_tensor(quick: bool) -> int:
    return 20 if quick else 100


def _memory_row_name(quick: bool) -> str:
    return f"memory/{_strides_per_tensor(quick) ** 3}-keys"


def _memory_row(quick: bool) -> Row:
    # A fresh process has little freed memory that growth could hide in.
    with Worker("memory", thread_environment("hotops", 1)) as worker:
        before, after = worker.call(_resident_around_distinct_keys, _strides_per_tensor(quick))
    target = Target("<", _MOST_GROWTH)
    return Row(_memory_row_name(quick), after, "resident before", before, target, "growth", "B")


def _resident_around_distinct_keys(strides: int) -> tuple[int, int]:
    matrices = [strided_matrices(strides, "numpy", seed) for seed in range(3)]
    misses_before = hotops.cache_info().misses
    before = resident_bytes()
    for a, b, out in itertools.product(*matrices):
        hotops.gemm(a, b, out)
    after = resident_bytes()
    misses = hotops.cache_info().misses - misses_before
    if misses != strides**3:
        raise BenchError(f"{strides**3} distinct keys made {misses} cache misses")
    return before, after
