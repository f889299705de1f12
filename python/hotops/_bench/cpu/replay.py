"""`bench replay`: what a call costs in a graph, on sums too small to hide it."""

import itertools
from typing import Any

import hotops
from hotops._bench.harness.arrays import check_close, float64_of, normal, unwritten
from hotops._bench.harness.machine import describe_machine
from hotops._bench.harness.report import Report, Row, Target, with_progress
from hotops._bench.harness.selection import select_rows
from hotops._bench.harness.timing import call_effort, seconds_per_call, stopwatch_of
from hotops._bench.harness.worker import Worker, thread_environment

_CALLS = 256
_ELEMENTS = 16
_TARGET = Target("<", 40e-9)
_NEEDS = {"hotops": "numpy", "numpy": "numpy", "torch": "torch"}
# A replay checks each tensor once, so it matters how many the calls go through.
_TENSOR_COUNTS = {"reused": 8, "distinct": _CALLS + 1}


def row_needs(threads: int, quick: bool) -> dict[str, str]:
    return {f"{use}/{kind}": _NEEDS[kind] for use in _TENSOR_COUNTS for kind in _NEEDS}


def measure(patterns: list[str], threads: int, quick: bool) -> Report:
    report = Report("replay", describe_machine(1, ["numpy", "torch"]), quick)
    names = select_rows(row_needs(threads, quick), patterns, report.notes)
    report.notes.append(
        f"Times are per call, kernel included, in a chain of {_CALLS} sums of {_ELEMENTS} floats."
    )
    with Worker("timing", thread_environment("hotops", 1)) as worker:
        for name in with_progress(names):
            replayed, eager = worker.call(_time_chain, *name.split("/"), quick)
            report.rows += [
                Row(f"{name}/time", replayed, "-", None, _TARGET, "figure"),
                Row(f"{name}/eager", replayed, "the calls from Python", eager),
            ]
    return report


def _new_tensor(kind: str) -> Any:
    if kind == "hotops":
        return hotops.empty(_ELEMENTS, "float32")
    # A copy owns its memory, as a framework's results do.
    view = unwritten((_ELEMENTS,), kind)
    return view.clone() if kind == "torch" else view.copy()


def _time_chain(use: str, kind: str, quick: bool) -> tuple[float, float]:
    step, first = _new_tensor(kind), _new_tensor(kind)
    outputs = itertools.cycle([_new_tensor(kind) for _ in range(_TENSOR_COUNTS[use])])
    chain = [first, *itertools.islice(outputs, _CALLS)]
    links, add = list(itertools.pairwise(chain)), hotops.add

    def eager() -> None:
        for total, out in links:
            add(total, step, out)

    with hotops.record() as graph:
        eager()
    for seed, run in enumerate([graph.replay, eager]):
        start, addend = normal(seed, 2, _ELEMENTS)
        hotops.copy(start, first)
        hotops.copy(addend, step)
        run()
        check_close(run.__name__, chain[-1], float64_of(start) + _CALLS * float64_of(addend))

    effort = call_effort(quick)._replace(warm_up_calls=5, calls_per_sample=20)
    stopwatches = {"replay": stopwatch_of(graph.replay), "eager": stopwatch_of(eager)}
    seconds = seconds_per_call(stopwatches, effort)
    return seconds["replay"] / _CALLS, seconds["eager"] / _CALLS
