"""Read bandwidth: the best that anything reached with the same threads in the same run."""

import os
from pathlib import Path
from typing import NamedTuple

from hotops._bench.harness.programs import run_native

_MIB = 1 << 20


class Bandwidth(NamedTuple):
    bytes_per_second: float
    source: str


def beyond_cache_bytes(*, quick: bool = False) -> int:
    """A size of which the caches hold next to nothing, unless the run is a quick one."""
    if quick:
        return 16 * _MIB
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(512 * _MIB, min(16 * _last_level_cache_bytes(), memory // 16))


def probe_bandwidth(threads: int, *, quick: bool = False) -> Bandwidth:
    """The fastest pass of the vectorised probe. It takes a few seconds."""
    passes = 1 if quick else 3
    best = run_native("bandwidth", threads, beyond_cache_bytes(quick=quick) // _MIB, passes)
    source = f"probe ({best['reader']}; its median pass read {best['median'] / 1e9:.1f} GB/s)"
    return Bandwidth(best["bytes_per_second"], source)


def _last_level_cache_bytes() -> int:
    """Summed over the caches' instances; 0 where the system does not say."""
    sizes = {}
    for cache in Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index3"):
        try:
            owners = (cache / "shared_cpu_list").read_text()
            sizes[owners] = int((cache / "size").read_text().strip().removesuffix("K")) << 10
        except (OSError, ValueError):
            continue
    return sum(sizes.values())
