"""Tensor operators for inference engines: any DLPack tensor, a cached plan, a tuned kernel."""

from hotops import _operators
from hotops._native import (
    TORCH_IMPLEMENTATION,
    Tensor,
    __version__,
    clear_cache,
    empty,
    from_dlpack,
    get_num_threads,
    set_cache_limit,
    set_num_threads,
)
from hotops._operators import *  # noqa: F403
from hotops._status import BackendStatus, CacheInfo, RangeTotal, backends, cache_info, profile

__all__ = [
    "TORCH_IMPLEMENTATION",
    "BackendStatus",
    "CacheInfo",
    "RangeTotal",
    "Tensor",
    "__version__",
    "backends",
    "cache_info",
    "clear_cache",
    "empty",
    "from_dlpack",
    "get_num_threads",
    "profile",
    "set_cache_limit",
    "set_num_threads",
]
__all__ += _operators.__all__
