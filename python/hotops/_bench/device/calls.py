"""The host's time to submit one small call, and the cache's four scenarios."""

import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import hotops
from hotops._bench.device.site import Site
from hotops._bench.harness.arrays import Array, check_close, float64_of, normal
from hotops._bench.harness.report import Measure, Row, Target
from hotops._bench.harness.timing import Stopwatch, call_effort, seconds_per_call
from hotops._bench.workloads import references
from hotops._bench.workloads.base import Tensors
from hotops._bench.workloads.scenarios import SCENARIOS, ScenarioStopwatch, strided_views

_SHAPE = (16, 16)
_GEMM, _TORCH_MM, _BARE = "gemm(a, b, out)", "torch.mm(out=)", "a bare launch"


class _Contest(NamedTuple):
    ours: str
    rival: str | None
    target: Target | None
    measure: Measure
    expected: Callable[[Array, Array], Array] = np.matmul


_NEAR_BARE = Target("<=", 0.6e-6)
_CONTESTS = {
    "gemm/time": _Contest(_GEMM, None, Target("<=", 5e-6), "figure"),
    "gemm/torch": _Contest(_GEMM, _TORCH_MM, Target(">=", 1.5), "speedup"),
    "add": _Contest("add(a, b, out)", _BARE, _NEAR_BARE, "growth", np.add),
    "rms_norm": _Contest(
        "rms_norm(a, weight, out)",
        _BARE,
        _NEAR_BARE,
        "growth",
        lambda a, b: references.rms_norm(a, b[0]),
    ),
    **{
        f"explicit-implementation/{index}": _Contest(
            f"gemm(a, b, out, implementation_index={index})", _GEMM, None, "growth"
        )
        for index in (0, 1)
    },
}
CALL_ROWS = [f"calls/{name}" for name in _CONTESTS]
CACHE_ROWS = [f"cache/{name}" for name in SCENARIOS]


def call_row(site: Site, name: str, quick: bool) -> Row:
    contest = _CONTESTS[name.removeprefix("calls/")]
    stopwatches = {"ours": _checked(contest.ours, site.ours, contest)}
    if contest.rival == _BARE:
        stopwatches["rival"] = partial(_time_bare_launches, site)
    elif contest.rival == _GEMM:
        stopwatches["rival"] = _checked(_GEMM, site.ours, contest)
    elif contest.rival == _TORCH_MM and site.peer:
        stopwatches["rival"] = _checked("mm(a, b, out=out)", site.peer, contest)
    seconds = _host_seconds(site, stopwatches, quick)
    against, theirs = contest.rival or "-", seconds.get("rival")
    return Row(name, seconds["ours"], against, theirs, contest.target, contest.measure)


def cache_rows(site: Site, quick: bool) -> list[Row]:
    stopwatches = {name: _DeviceScenario(name, site.ours) for name in SCENARIOS}
    seconds = _host_seconds(site, dict(stopwatches), quick)
    repeated = seconds.pop("repeated")
    return [Row("cache/repeated", repeated, "-", None, None, "figure")] + [
        Row(f"cache/{name}", taken, "the repeated key", repeated, None, "multiple")
        for name, taken in seconds.items()
    ]


def _host_seconds(site: Site, stopwatches: dict[str, Stopwatch], quick: bool) -> dict[str, float]:
    waiting = {name: site.host_time(stopwatch) for name, stopwatch in stopwatches.items()}
    return seconds_per_call(waiting, call_effort(quick))


def _checked(statement: str, tensors: Tensors, contest: _Contest) -> Stopwatch:
    a, b = normal(1, *_SHAPE), normal(2, *_SHAPE)
    names = {
        "a": tensors.holding(a, "float32"),
        "b": tensors.holding(b, "float32"),
        "weight": tensors.holding(b[0], "float32"),
        "out": tensors.unwritten(_SHAPE, "float32"),
        "mm": tensors.torch and tensors.torch.mm,
        **{name: getattr(hotops, name) for name in ("gemm", "add", "rms_norm")},
    }
    eval(statement, names)
    check_close(statement, names["out"], contest.expected(float64_of(a), float64_of(b)))
    return timeit.Timer(statement, globals=names).timeit


def _time_bare_launches(site: Site, count: int) -> float:
    start = time.perf_counter()
    site.launch_bare(count)
    return time.perf_counter() - start


class _DeviceScenario(ScenarioStopwatch):
    def __init__(self, name: str, tensors: Tensors) -> None:
        self._tensors = tensors
        super().__init__(name, "numpy")

    def matrices(self, count: int, framework: str, seed: int) -> list[Any]:
        memory = normal(seed, _SHAPE[0] * _SHAPE[1] * count)
        return strided_views(self._tensors.holding(memory, "float32"), count)

    def spoil(self, out: Any) -> None:
        hotops.fill(out, np.nan, out=out)

    def read(self, matrix: Any) -> Any:
        return float64_of(matrix)
