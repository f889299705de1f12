"""`bench all`, and `calls`, `cache` and `kernels` with `--device`."""

import hotops
from hotops._bench.device.calls import CACHE_ROWS, CALL_ROWS, cache_rows, call_row
from hotops._bench.device.kernels import Kernels, cases
from hotops._bench.device.site import Site
from hotops._bench.harness.report import Report, Row, with_progress
from hotops._bench.harness.selection import matching

_SECOND_IMPLEMENTATION = ("explicit-implementation/1", "implementation-1")


def row_names(site: Site, benchmark: str, quick: bool) -> list[str]:
    names = [*CALL_ROWS, *CACHE_ROWS]
    for name, case in cases(quick or site.is_emulated).items():
        if all(map(site.has_operator, case.operators)):
            names.append(name)
    if 1 not in hotops.Gemm.active_implementation_indices(site.backend):
        names = [name for name in names if not name.endswith(_SECOND_IMPLEMENTATION)]
    return [name for name in names if benchmark == "all" or name.startswith(benchmark)]


class Suite:
    """Measures rows one at a time, and keeps what they share. Notes go into `report`."""

    def __init__(self, site: Site, benchmark: str, quick: bool) -> None:
        self.site, self.report = site, site.start_report(benchmark, ["numpy", "torch"], quick)
        self.kernels = Kernels(site, self.report.notes, self.report.quick)
        self._cache_rows: dict[str, Row] = {}
        if site.peer:
            site.peer.torch.set_float32_matmul_precision("highest")  # hotops never uses TF32

    def row(self, name: str) -> Row:
        if name in CALL_ROWS:
            return call_row(self.site, name, self.report.quick)
        if name not in CACHE_ROWS:
            return self.kernels.row(name)
        if not self._cache_rows:  # the scenarios take turns, so one run gives them all
            self._cache_rows = {row.name: row for row in cache_rows(self.site, self.report.quick)}
        return self._cache_rows[name]


def measure(site: Site, benchmark: str, patterns: list[str], quick: bool) -> Report:
    suite = Suite(site, benchmark, quick)
    names = matching(row_names(site, benchmark, quick), patterns)
    for name in with_progress(names):
        suite.report.add(suite.row(name))
    return suite.report
