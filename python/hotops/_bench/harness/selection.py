"""Which rows a run measures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import is_installed


def matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """All the names if there is no pattern. A pattern that matches none is an error."""
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in names):
            raise BenchError(f"no row matches '{pattern}'; --list shows the rows")
    return [name for name in names if any(_matches(name, each) for each in patterns or ["*"])]


def select_rows(needs: Mapping[str, str], patterns: Sequence[str], notes: list[str]) -> list[str]:
    """The rows that match a pattern and can run here. `needs` gives each row's framework.

    Rows that are left out for want of their framework are counted in `notes`.
    """
    wanted = matching(list(needs), patterns)
    missing = sorted(peer for peer in {needs[name] for name in wanted} if not is_installed(peer))
    runnable = [name for name in wanted if needs[name] not in missing]
    if not runnable:
        raise BenchError(
            f"these rows need {' and '.join(missing)}: pip install {' '.join(missing)}"
        )
    for peer in missing:
        count = sum(needs[name] == peer for name in wanted)
        notes.append(f"{peer} is not installed, which leaves out {count} of the rows.")
    return runnable


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, f"*{pattern}*")
