"""hotops has no derivatives, so what a call writes gets a history whose backward pass raises."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, NoReturn

import torch

_autograd: Any = torch._C._autograd
# Torch forbids giving these views, or their bases, a new history that it could not differentiate.
_GUARDED_VIEWS = tuple(
    getattr(_autograd.CreationMeta, name)
    for name in ("MULTI_OUTPUT_NODE", "NO_GRAD_MODE", "INFERENCE_MODE")
)


def raise_for_gradient(operator: str) -> NoReturn:
    raise RuntimeError(
        f"{operator}: hotops has no derivatives, and a gradient was asked through its result. "
        "Call it under torch.no_grad() if none should flow there"
    )


class HotopsResult(torch.autograd.Function):
    """Joins a tensor to each input, so that no gradient of theirs can be found without it."""

    @staticmethod
    def forward(ctx: Any, written: torch.Tensor, operator: str, *_: torch.Tensor) -> torch.Tensor:
        ctx.operator = operator
        ctx.mark_dirty(written)
        return written

    @staticmethod
    def backward(ctx: Any, *_: torch.Tensor) -> Any:
        raise_for_gradient(ctx.operator)


def is_protected(tensor: torch.Tensor) -> bool:
    """Whether writing it would change a leaf that requires grad."""
    with torch._C.DisableTorchFunction():
        whole = _base(tensor)
        return whole.is_leaf if whole.requires_grad else tensor.requires_grad


def refuse_gradients(
    operator: str,
    read: Sequence[object],
    updated: Sequence[object],
    outputs: Sequence[object],
    history: Any = HotopsResult,
) -> None:
    """In grad mode, after a call. The tensors may be any framework's."""
    with torch._C.DisableTorchFunction():
        sources = [each for each in read if isinstance(each, torch.Tensor) and each.requires_grad]
        for output in outputs:
            if _is_replaced_whole(output, sources):
                output.detach_()  # type: ignore[attr-defined]
        written = [
            each
            for each in (*updated, *outputs)
            if isinstance(each, torch.Tensor) and each.is_floating_point()
            if sources or each.requires_grad
        ]
        for tensor in written:
            with _may_write(tensor):
                history.apply(_unguarded(tensor), operator, *map(_with_valid_history, sources))


def _is_replaced_whole(output: object, sources: Sequence[torch.Tensor]) -> bool:
    """Its old history is then dropped, or a buffer's would grow with every call."""
    return (
        type(output) is torch.Tensor
        and output.requires_grad
        and output._base is None
        and not output.is_inference()
        and not any(_base(source) is output for source in sources)
    )


def _base(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def _unguarded(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, made fit for a new history. Of a `split`, only the first part can be."""
    if tensor._base is None or _autograd._get_creation_meta(tensor) not in _GUARDED_VIEWS:
        return tensor
    if tensor.output_nr != 0:
        return tensor._base
    _autograd._set_creation_meta(tensor, _autograd.CreationMeta.DEFAULT)
    return tensor


def _with_valid_history(source: torch.Tensor) -> torch.Tensor:
    try:
        _ = source.grad_fn
    except RuntimeError:  # a guarded view whose base has been written
        return _unguarded(source)
    return source


def _may_write(tensor: torch.Tensor) -> contextlib.AbstractContextManager[object]:
    scope = contextlib.ExitStack()
    if tensor.is_inference():
        scope.enter_context(torch.inference_mode())
        scope.enter_context(torch.enable_grad())
    return scope
