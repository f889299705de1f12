"""Rows, their targets, and how they are printed."""

import operator
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hotops._bench.harness.machine import Machine
from hotops._tables import format_table

Unit = Literal["s", "B", "B/s"]
Measure = Literal["speedup", "multiple", "share", "gap", "growth", "figure"]

QUICK_NOTE = "A quick run only shows that the benchmark works, so it gives no verdicts."

_JSON_FIELDS = ("name", "unit", "hotops", "against", "baseline", "ratio", "measure", "result")
_RELATIONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}
_SCALES = {
    "s": [(1e-9, "ns"), (1e-6, "us"), (1e-3, "ms"), (1.0, "s")],
    "B": [(2.0**20, "MiB")],
    "B/s": [(1e9, "GB/s")],
}


class Target(NamedTuple):
    relation: Literal[">=", "<=", "<"]
    bound: float


@dataclass(frozen=True)
class Row:
    """A figure of hotops beside a baseline's, in one unit; `measure` says how they compare.

    There is no baseline where the peer is absent, or where the figure itself is the result.
    """

    name: str
    hotops: float
    against: str
    baseline: float | None
    target: Target | None = None
    measure: Measure = "speedup"
    unit: Unit = "s"

    @property
    def ratio(self) -> float | None:
        if self.baseline is None:
            return None
        if self.measure == "speedup":
            return self.baseline / self.hotops
        return self.hotops / self.baseline

    @property
    def result(self) -> float | None:
        """What the target applies to."""
        if self.baseline is None:
            return self.hotops if self.measure == "figure" else None
        if self.measure == "gap":
            return abs(self.hotops - self.baseline)
        if self.measure == "growth":
            return self.hotops - self.baseline
        return self.ratio

    @property
    def met(self) -> bool | None:
        if self.target is None or self.result is None:
            return None
        return bool(_RELATIONS[self.target.relation](self.result, self.target.bound))


@dataclass
class Report:
    benchmark: str
    machine: Machine
    quick: bool
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, row: Row) -> None:
        """Also shows it at once, so that a run that is cut short has not lost it."""
        self.rows.append(row)
        announce("  ".join(cell.strip() for cell in self._cells(row)))

    def as_json(self) -> dict[str, Any]:
        rows = [
            {
                **{name: getattr(row, name) for name in _JSON_FIELDS},
                "target": row.target._asdict() if row.target else None,
                "met": None if self.quick else row.met,
            }
            for row in self.rows
        ]
        return {
            "benchmark": self.benchmark,
            "machine": self.machine.as_json(),
            "quick": self.quick,
            "rows": rows,
            "notes": self.notes,
        }

    def __str__(self) -> str:
        heading = ["row", "hotops", "against", "its figure", "result", "target", "met"]
        table = format_table([heading, *map(self._cells, self.rows)], "<><>>><")
        verdicts = [row.met for row in self.rows if row.met is not None]
        summary = QUICK_NOTE if self.quick else f"{sum(verdicts)} of {len(verdicts)} targets met."
        return "\n".join([str(self.machine), "", table, "", *self.notes, summary])

    def _cells(self, row: Row) -> list[str]:
        word = {"speedup": " as fast", "multiple": " as much", "gap": " apart", "growth": " more"}
        suffix = {"share": " of it", **word}.get(row.measure, "")
        result = (
            "-".ljust(9)
            if row.result is None
            else _format_result(row, row.result) + suffix.ljust(8)
        )
        target = (
            f"{row.target.relation} {_format_result(row, row.target.bound)}" if row.target else "-"
        )
        return [
            row.name,
            format_quantity(row.hotops, row.unit),
            row.against,
            "-" if row.baseline is None else format_quantity(row.baseline, row.unit),
            result,
            target,
            "-" if self.quick or row.met is None else "yes" if row.met else "NO",
        ]


def format_quantity(value: float, unit: Unit) -> str:
    scales = _SCALES[unit]
    size, suffix = max((scale for scale in scales if scale[0] <= abs(value)), default=scales[0])
    scaled = value / size
    decimals = 0 if abs(scaled) >= 99.95 else 1 if abs(scaled) >= 9.995 else 2
    return f"{scaled:.{decimals}f} {suffix}"


def announce(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def with_progress(names: Sequence[str]) -> Iterator[str]:
    for number, name in enumerate(names, start=1):
        announce(f"[{number}/{len(names)}] {name}")
        yield name


def _format_result(row: Row, result: float) -> str:
    if row.measure in ("gap", "growth", "figure"):
        return format_quantity(result, row.unit)
    return f"{result:.1%}" if row.measure == "share" else f"{result:.2f}x"
