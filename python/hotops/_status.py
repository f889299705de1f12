"""What a program can ask about the cache, the back ends and where its time goes."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from hotops import _native


class CacheInfo(NamedTuple):
    """One thread's plan cache. The first four count from the start of the thread."""

    hot_hits: int
    table_hits: int
    misses: int
    evictions: int
    size: int
    limit: int


class BackendStatus(NamedTuple):
    """Whether a back end loaded, and if not, why. An emulated one runs on the CPU, for tests."""

    loaded: bool
    reason: str | None
    emulated: bool


class RangeTotal(NamedTuple):
    """How often a profiling range ran, and for how long in all."""

    count: int  # type: ignore[assignment]  # hides tuple.count
    seconds: float


def cache_info() -> CacheInfo:
    """Describes the calling thread's plan cache."""
    return CacheInfo(*_native.cache_info())


def backends() -> dict[str, BackendStatus]:
    """Maps each back end in this build to whether it loaded. This opens their drivers."""
    return {
        name: BackendStatus(not reason, reason.decode(errors="replace") or None, emulated)
        for name, reason, emulated in _native.backends()
    }


@contextlib.contextmanager
def profile() -> Iterator[dict[str, RangeTotal]]:
    """Times the calls of all threads during the block, and fills the dictionary when it ends.

    The ranges are "tensor.convert", "cache.lookup", "cache.construct" and "kernel".
    """
    ranges: dict[str, RangeTotal] = {}
    before = _native.range_totals()
    _native.add_active_profiles(1)
    try:
        yield ranges
    finally:
        _native.add_active_profiles(-1)
        for name, (count, nanoseconds) in _native.range_totals().items():
            ranges[name] = RangeTotal(
                count - before[name][0], (nanoseconds - before[name][1]) / 1e9
            )
