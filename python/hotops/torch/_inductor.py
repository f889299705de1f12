"""Mends the gaps that Inductor has for written tensors of dynamic size."""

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


@functools.cache
def skip_unit_axes_in_copies() -> None:
    """A written input that gains a history is copied first, and torch 2.13 traces that copy twice.

    An axis of length 1 leaves a dead node in only one of the traces, and Inductor then gives up.
    """
    common: Any = importlib.import_module("torch._prims_common")
    original = common.compute_required_storage_length

    def without_unit_axes(shape: Any, strides: Any, storage_offset: Any) -> Any:
        axes = [axis for axis, size in enumerate(shape) if type(size) is not int or size != 1]
        return original([shape[a] for a in axes], [strides[a] for a in axes], storage_offset)

    common.compute_required_storage_length = without_unit_axes
