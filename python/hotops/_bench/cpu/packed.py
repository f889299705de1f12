"""`bench packed`: products with packed weights beyond the cache, against the machine's limits."""

import itertools
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import Array, check_close, float64_of, repeating
from hotops._bench.harness.bandwidth import Bandwidth, beyond_cache_bytes, probe_bandwidth
from hotops._bench.harness.machine import describe_machine
from hotops._bench.harness.report import Report, Row, Target, with_progress
from hotops._bench.harness.selection import select_rows
from hotops._bench.harness.timing import interleave
from hotops._bench.harness.worker import Worker, thread_environment
from hotops._bench.workloads.quantized import make_ordinary
from hotops._block_formats import BLOCKS
from hotops._formats import elements_for

_KINDS = [*BLOCKS, "float16", "bfloat16", "float32"]
_ROW_COUNTS = [1, 2, 3, 4, 6, 8, 12, 16, 32, 64]
_MANY_ROWS = 512
_TARGET = Target("<=", 1.3)
_SAMPLE_SECONDS = 0.004


def row_needs(threads: int, quick: bool) -> dict[str, str]:
    return {f"{kind}/{rows}": "numpy" for kind in _KINDS for rows in _ROW_COUNTS}


def measure(patterns: list[str], threads: int, quick: bool) -> Report:
    report = Report("packed", describe_machine(threads, ["numpy"]), quick)
    names = select_rows(row_needs(threads, quick), patterns, report.notes)
    wanted = {kind: [n for n in _ROW_COUNTS if f"{kind}/{n}" in names] for kind in _KINDS}
    reached = [probe_bandwidth(threads, quick=quick)]
    sizes, seconds = {}, {}
    with Worker("timing", thread_environment("hotops", threads)) as worker:
        for kind in with_progress([kind for kind in _KINDS if wanted[kind]]):
            counts = [*wanted[kind], _MANY_ROWS]
            sizes[kind], taken = worker.call(_time_products, kind, counts, quick)
            seconds[kind] = dict(zip(counts, taken, strict=True))
            reached.append(Bandwidth(sizes[kind] / min(taken), f"hotops in {kind}"))

    bandwidth, source = max(reached)
    outputs, inputs = _weight_shape(quick)
    report.notes.append(f"Read bandwidth was {bandwidth / 1e9:.1f} GB/s, reached by: {source}.")
    for kind, times in seconds.items():
        per_row = times[_MANY_ROWS] / _MANY_ROWS
        rate = 2 * outputs * inputs / per_row / 1e9
        report.notes.append(f"{kind} at {_MANY_ROWS} rows: {rate:.0f} billion operations a second.")
        for rows in wanted[kind]:
            limit, against = max(
                (sizes[kind] / bandwidth, "reading the weight"),
                (rows * per_row, f"the rate of {_MANY_ROWS} rows"),
            )
            row = Row(f"{kind}/{rows}", times[rows], against, limit, _TARGET, "multiple")
            report.rows.append(row)
    return report


def _weight_shape(quick: bool) -> tuple[int, int]:
    return (128, 512) if quick else (2048, 2048)


def _source(kind: Any, outputs: int, inputs: int) -> tuple[Any, Array]:
    """A weight as `pack` takes it, and its values."""
    if kind in BLOCKS:
        shape = (outputs, elements_for(inputs, kind))
        blocks = np.random.default_rng(1).integers(0, 256, shape, np.uint8)
        make_ordinary(blocks, kind)
        return blocks, float64_of(hotops.dequantize(blocks, kind))
    values = repeating(1, outputs, inputs)
    return hotops.copy(values, hotops.empty(values.shape, kind)), float64_of(values)


def _time_products(kind: Any, counts: list[int], quick: bool) -> tuple[int, list[float]]:
    """The bytes of one weight, and the seconds of a product for each number of rows."""
    outputs, inputs = _weight_shape(quick)
    source, values = _source(kind, outputs, inputs)
    format = [kind] if kind in BLOCKS else []
    operator: Callable[..., object] = hotops.quantized_linear if format else hotops.linear
    size = hotops.pack(source, *format).nbytes
    # Every call takes the next copy, so that each is long out of the cache.
    copies = math.ceil(beyond_cache_bytes(quick=quick) / size)
    weights = itertools.cycle([hotops.pack(source, *format) for _ in range(copies)])

    # Rounding to 8 bits leaves these as they are, so the check can be as tight as for floats.
    codes = np.random.default_rng(2).integers(-127, 128, (max(counts), inputs)).astype(np.float32)
    codes[:, ::32] = 127
    expected = float64_of(codes) @ values.T
    turns = {}
    for rows in counts:
        x = hotops.copy(codes[:rows], hotops.empty((rows, inputs), "float32" if format else kind))
        out = np.full((rows, outputs), np.nan, np.float32)

        def multiply(x: Any = x, out: Array = out) -> None:
            operator(x, next(weights), *format, out=out)

        multiply()
        check_close(f"{kind}/{rows}", out, expected[:rows])
        turns[rows] = partial(_take_turn, multiply, 0 if quick else _SAMPLE_SECONDS)
    return size, list(interleave(turns, 1 if quick else 5).values())


def _take_turn(call: Callable[[], None], least_seconds: float) -> list[float]:
    samples = []
    for _ in range(3):
        start = time.perf_counter()
        for calls in itertools.count(1):
            call()
            if (taken := time.perf_counter() - start) >= least_seconds:
                samples.append(taken / calls)
                break
    return samples
