"""Traces of calls, and their summaries."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from hotops import _native
from hotops._tables import format_table

_MOST_MISSING_SHAPES = 10


class CallTotal(NamedTuple):
    """The calls of an operator: all of them if `tensors` is empty, else those of these shapes."""

    operator: str
    tensors: str
    calls: int
    misses: int
    failures: int
    seconds: float
    kernels: tuple[str, ...]


class TraceSummary:
    """What a trace saw, filled in when its block ends. It prints as a table."""

    def __init__(self) -> None:
        self.shapes: list[CallTotal] = []
        """For each operator and set of shapes and dtypes, the slowest first."""
        self.dropped_events = 0
        """How many the file lacks. Their calls are counted here all the same."""

    @property
    def operators(self) -> list[CallTotal]:
        """For each operator, the slowest first."""
        groups: dict[str, list[CallTotal]] = {}
        for total in self.shapes:
            groups.setdefault(total.operator, []).append(total)
        totals = [
            CallTotal(
                operator,
                "",
                sum(total.calls for total in group),
                sum(total.misses for total in group),
                sum(total.failures for total in group),
                sum(total.seconds for total in group),
                tuple(sorted({kernel for total in group for kernel in total.kernels})),
            )
            for operator, group in groups.items()
        ]
        return sorted(totals, key=lambda total: -total.seconds)

    def __str__(self) -> str:
        whole = sum(total.seconds for total in self.shapes) or 1.0
        rows = [("operator", "calls", "misses", "failed", "ms", "share", "kernels")]
        for operator, _, calls, misses, failures, seconds, kernels in self.operators:
            counts = (str(calls), str(misses), str(failures))
            times = (f"{seconds * 1e3:.3f}", f"{seconds / whole:.1%}")
            rows.append((operator, *counts, *times, ", ".join(kernels)))
        parts = [format_table(rows, "<>>>>><")]

        missing = sorted((t for t in self.shapes if t.misses), key=lambda total: -total.misses)
        if missing:
            shown = missing[:_MOST_MISSING_SHAPES]
            listed = [(t.operator, str(t.calls), str(t.misses), t.tensors) for t in shown]
            parts.append(format_table([("missed", "calls", "misses", "tensors"), *listed], "<>><"))
            if len(missing) > len(shown):
                parts[-1] += f"\nand {len(missing) - len(shown)} more shapes"
        if self.dropped_events:
            parts.append(f"The file lacks the last {self.dropped_events} events: see max_events.")
        return "\n\n".join(parts)


@contextlib.contextmanager
def trace(
    path: str | os.PathLike[str], *, max_events: int = _native.DEFAULT_MAX_EVENTS
) -> Iterator[TraceSummary]:
    """Writes the calls of all threads during the block to a JSON file that Perfetto opens.

    The file has the first `max_events` calls and ranges, and the summary counts every call.
    """
    summary = TraceSummary()
    running = _native.Trace(os.fspath(path), max_events)
    try:
        yield summary
    finally:
        totals, summary.dropped_events = running.finish()
        shapes = [
            CallTotal(*total[:5], total[5] / 1e9, tuple(sorted(total[6]))) for total in totals
        ]
        summary.shapes = sorted(shapes, key=lambda total: -total.seconds)
