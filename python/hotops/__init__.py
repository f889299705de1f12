"""Tensor operators for inference engines: any DLPack tensor, a cached plan, a tuned kernel."""

from hotops import _operators, _threadpoolctl
from hotops._native import (
    TORCH_IMPLEMENTATION,
    Graph,
    Tensor,
    __version__,
    clear_cache,
    empty,
    from_dlpack,
    get_num_threads,
    record,
    set_cache_limit,
    set_num_threads,
)
from hotops._operators import *  # noqa: F403
from hotops._packing import PackedWeight, pack
from hotops._status import BackendStatus, CacheInfo, RangeTotal, backends, cache_info, profile
from hotops._trace import CallTotal, TraceSummary, trace

__all__ = [
    "TORCH_IMPLEMENTATION",
    "BackendStatus",
    "CacheInfo",
    "CallTotal",
    "Graph",
    "PackedWeight",
    "RangeTotal",
    "Tensor",
    "TraceSummary",
    "__version__",
    "backends",
    "cache_info",
    "clear_cache",
    "empty",
    "from_dlpack",
    "get_num_threads",
    "pack",
    "profile",
    "record",
    "set_cache_limit",
    "set_num_threads",
    "trace",
]
__all__ += _operators.__all__

_threadpoolctl.register()
