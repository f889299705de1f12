"""Mends a gap in Inductor that would send a write to the wrong place."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import torch


@functools.cache
def keep_symbolic_offsets() -> None:
    """torch 2.13 takes the offset of a written view such as `cache[1]` for 0 if sizes are dynamic.

    It has no rule for that offset, so this adds one where there is none.
    """
    lowering: Any = importlib.import_module("torch._inductor.lowering")
    query = torch.ops.aten.sym_storage_offset.default

    def offset_from_tracing(*_: Any) -> Any:
        offset = lowering.V.graph.current_node.meta["val"]
        return offset.node.expr if isinstance(offset, torch.SymInt) else offset

    lowering.lowerings.setdefault(query, offset_from_tracing)
