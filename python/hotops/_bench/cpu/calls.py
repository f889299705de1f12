"""`bench calls`: what one call costs, on a product too small to hide it."""

import importlib
import timeit
from typing import Any, NamedTuple

import hotops
from hotops import _native
from hotops._bench.harness.arrays import check_close, float64_of, normal, to_framework, unwritten
from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import describe_machine
from hotops._bench.harness.report import Measure, Report, Row, Target, with_progress
from hotops._bench.harness.selection import select_rows
from hotops._bench.harness.timing import Stopwatch, call_effort, seconds_per_call
from hotops._bench.harness.worker import Worker, thread_environment

_DUCK_CACHE_LIMIT = 256
_FULL_CONVERSION = "full conversion"
_INTO_OUT = "gemm(a, b, out)"
_ALLOCATING = "gemm(a, b)"


class _Contest(NamedTuple):
    framework: str
    ours: str
    rivals: tuple[str, ...]  # the fastest counts
    target: Target | None
    measure: Measure = "speedup"


_CONTESTS = {
    "into-out/torch": _Contest("torch", _INTO_OUT, ("mm(a, b, out=out)",), Target(">=", 3.5)),
    "into-out/numpy": _Contest("numpy", _INTO_OUT, ("dot(a, b, out=out)",), Target(">=", 4)),
    "allocating/torch": _Contest("torch", _ALLOCATING, ("mm(a, b)", "a @ b"), Target(">=", 1.5)),
    "allocating/numpy": _Contest(
        "numpy", _ALLOCATING, ("dot(a, b)", "a.dot(b)", "a @ b"), Target(">=", 1.5)
    ),
    "allocating/jax": _Contest(
        "jax",
        f"{_ALLOCATING}.block_until_ready()",
        ("jit_dot(a, b).block_until_ready()", "(a @ b).block_until_ready()"),
        None,
    ),
    **{
        f"explicit-implementation/{framework}": _Contest(
            framework,
            "gemm(a, b, out, implementation_index=0)",
            (_INTO_OUT,),
            Target("<=", 25e-9),
            "gap",
        )
        for framework in ("torch", "numpy")
    },
    **{
        f"duck-cache-hit/{framework}": _Contest(
            framework, "gemm(duck_a, duck_b, duck_out)", (_FULL_CONVERSION,), Target(">=", 1.2)
        )
        for framework in ("torch", "numpy")
    },
    "fixed-plan/numpy": _Contest("numpy", "plan(a, b, out)", (_INTO_OUT,), None),
}


class _Duck:
    """A tensor without DLPack. It has torch's own members, or plain Python values for NumPy."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.shape = tensor.shape
        if hasattr(tensor, "data_ptr"):
            self.data_ptr, self.stride = tensor.data_ptr, tensor.stride
            self.dtype, self.device = tensor.dtype, tensor.device
        else:
            address = tensor.ctypes.data
            strides = tuple(stride // tensor.itemsize for stride in tensor.strides)
            self.data_ptr, self.stride = lambda: address, lambda: strides
            self.dtype, self.device = tensor.dtype.name, "cpu"


def row_needs(threads: int, quick: bool) -> dict[str, str]:
    return {name: contest.framework for name, contest in _CONTESTS.items()}


def measure(patterns: list[str], threads: int, quick: bool) -> Report:
    report = Report("calls", describe_machine(1, ["numpy", "torch", "jax"]), quick)
    names = select_rows(row_needs(threads, quick), patterns, report.notes)
    report.notes.append("Each row is one float32 16x16 product.")
    # One thread is every library's best setting at this size.
    with Worker("timing", thread_environment("hotops", 1)) as worker:
        for name in with_progress(names):
            contest = _CONTESTS[name]
            seconds = worker.call(_time_contest, name, quick)
            rival = min(contest.rivals, key=seconds.__getitem__)
            label = rival.removesuffix(".block_until_ready()")
            ours, theirs = seconds[contest.ours], seconds[rival]
            report.add(Row(name, ours, label, theirs, contest.target, contest.measure))
    return report


def _time_contest(name: str, quick: bool) -> dict[str, float]:
    contest = _CONTESTS[name]
    stopwatches: dict[str, Stopwatch] = {}
    for label in (contest.ours, *contest.rivals):
        statement = contest.ours if label == _FULL_CONVERSION else label
        names = _namespace(contest.framework)
        result = eval(statement, names)
        expected = float64_of(names["a"]) @ float64_of(names["b"])
        check_close(statement, getattr(result, "tensor", result), expected)
        # Timing a statement, not a function, adds no Python call to either side.
        stopwatches[label] = timeit.Timer(statement, globals=names).timeit
        if _FULL_CONVERSION in contest.rivals:
            stopwatches[label] = _with_duck_cache(stopwatches[label], label != _FULL_CONVERSION)
    return seconds_per_call(stopwatches, call_effort(quick))


def _with_duck_cache(stopwatch: Stopwatch, enabled: bool) -> Stopwatch:
    def timed(calls: int) -> float:
        _native.set_duck_cache_limit(_DUCK_CACHE_LIMIT if enabled else 0)
        stopwatch(1)
        hits_before = _native.duck_cache_info()[0]
        seconds = stopwatch(calls)
        hits, expected = _native.duck_cache_info()[0] - hits_before, 3 * calls * enabled
        if hits != expected:
            raise BenchError(f"the conversion cache had {hits} hits, expected {expected}")
        return seconds

    return timed


def _namespace(framework: str) -> dict[str, Any]:
    a, b = (to_framework(normal(seed, 16, 16), framework) for seed in (1, 2))
    names: dict[str, Any] = {"gemm": hotops.gemm, "a": a, "b": b}
    module = importlib.import_module(framework)
    if framework == "jax":
        return {**names, "jit_dot": module.jit(module.numpy.dot)}
    out = unwritten((16, 16), framework)
    product = "mm" if framework == "torch" else "dot"
    return {
        **names,
        "out": out,
        product: getattr(module, product),
        "plan": hotops.Gemm(a, b, out),
        "duck_a": _Duck(a),
        "duck_b": _Duck(b),
        "duck_out": _Duck(out),
    }
