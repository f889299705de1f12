"""`bench all`, and `calls`, `cache` and `kernels` with `--device`."""

from __future__ import annotations

import hotops
from hotops._bench.device.calls import CACHE_ROWS, CALL_ROWS, cache_rows, call_row
from hotops._bench.device.kernels import Kernels, cases
from hotops._bench.device.site import Site
from hotops._bench.report import Report, announce, with_progress
from hotops._bench.selection import matching

_SECOND_IMPLEMENTATION = ("explicit-implementation/1", "implementation-1")


def row_names(site: Site, benchmark: str, quick: bool) -> list[str]:
    names = [*CALL_ROWS, *CACHE_ROWS]
    for name, case in cases(quick or site.is_emulated).items():
        if all(map(site.has_operator, case.operators)):
            names.append(name)
    if 1 not in hotops.Gemm.active_implementation_indices(site.backend):
        names = [name for name in names if not name.endswith(_SECOND_IMPLEMENTATION)]
    return [name for name in names if benchmark == "all" or name.startswith(benchmark)]


def measure(site: Site, benchmark: str, patterns: list[str], quick: bool) -> Report:
    report = site.start_report(benchmark, ["numpy", "torch"], quick)
    names = matching(row_names(site, benchmark, quick), patterns)
    if site.peer:
        site.peer.torch.set_float32_matmul_precision("highest")  # hotops never uses TF32
    for name in with_progress({name: name for name in names if name in CALL_ROWS}):
        report.rows.append(call_row(site, name, report.quick))
    if any(name in CACHE_ROWS for name in names):
        announce("the cache's scenarios")
        report.rows += [row for row in cache_rows(site, report.quick) if row.name in names]
    kernels = Kernels(site, report.notes, report.quick)
    for name in with_progress({name: name for name in names if name.startswith("kernels/")}):
        report.rows.append(kernels.row(name))
    return report
