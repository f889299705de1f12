"""Which rows a run measures."""

from collections.abc import Iterable, Mapping, Sequence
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
    absent = missing(needs[name] for name in wanted)
    runnable = [name for name in wanted if needs[name] not in absent]
    if not runnable:
        raise lack_of(absent)
    for peer in absent:
        count = sum(needs[name] == peer for name in wanted)
        notes.append(f"{peer} is not installed, which leaves out {count} of the rows.")
    return runnable


def missing(peers: Iterable[str]) -> list[str]:
    return sorted(peer for peer in set(peers) if not is_installed(peer))


def lack_of(peers: Sequence[str]) -> BenchError:
    return BenchError(f"these rows need {' and '.join(peers)}: pip install {' '.join(peers)}")


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, f"*{pattern}*")
