"""hotops has no derivatives, so what a call writes gets a history whose backward pass raises."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch

_autograd: Any = torch._C._autograd
_WRITES = "hotops.writes"
_LEAVES = "hotops.leaves"
_MOST_WRITES = 16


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
        return whole.is_leaf if whole.requires_grad else _is_followed(tensor)


def _is_followed(tensor: torch.Tensor) -> bool:
    """A view goes on requiring grad when its base's history is dropped, but then leads nowhere."""
    if not tensor.requires_grad or _base(tensor).requires_grad or tensor.grad_fn is None:
        return tensor.requires_grad
    return any(node is not None for node, _ in tensor.grad_fn.next_functions)


def refuse_gradients(
    operator: str,
    read: Sequence[object],
    updated: Sequence[object],
    outputs: Sequence[object],
    history: Any = HotopsResult,
) -> None:
    """In grad mode, after a call. The tensors may be any framework's."""
    with torch._C.DisableTorchFunction():
        sources = [each for each in read if isinstance(each, torch.Tensor) and _is_followed(each)]
        for output in outputs:
            if _is_replaced_whole(output, sources):
                output.detach_()  # type: ignore[attr-defined]
        written = [
            each
            for each in (*updated, *outputs)
            if isinstance(each, torch.Tensor) and each.is_floating_point()
            if not each.is_inference() and (sources or _is_followed(each))
        ]
        for tensor in written:
            whole: Any = _base(tensor)
            writes = whole.grad_fn.metadata.get(_WRITES, 0) if whole.grad_fn else 0
            history.apply(_unguarded(tensor), operator, *map(_with_valid_history, sources))
            if writes < _MOST_WRITES and whole.grad_fn is not None:
                whole.grad_fn.metadata[_WRITES] = writes + 1
            elif writes and type(whole) is torch.Tensor:
                leaves = _leaves_under(whole.grad_fn)
                history.apply(whole.detach_(), operator, *leaves.values())


class ReplayHistory:
    """Gives what a graph writes a history, and again whenever one of its tensors has a new one."""

    def __init__(self) -> None:
        self._last: list[object] = []

    def __call__(self, tensors: Sequence[object], written: Sequence[object]) -> None:
        if _histories(tensors) != self._last:
            refuse_gradients("replay", tensors, written, ())
            self._last = _histories(tensors)


def _histories(tensors: Sequence[object]) -> list[object]:
    with torch._C.DisableTorchFunction():
        return [_base(t).grad_fn or t.requires_grad for t in tensors if isinstance(t, torch.Tensor)]


def _leaves_under(last: Any) -> dict[int, torch.Tensor]:
    """They stand for a long history, as a KV cache's would keep every step's activations."""
    leaves: dict[int, torch.Tensor] = {}
    pending = [last]
    while pending:
        node = pending.pop()
        if hasattr(node, "variable"):
            leaves[id(node.variable)] = node.variable
        elif (known := node.metadata.get(_LEAVES)) is None:
            node.metadata[_LEAVES] = leaves  # so that no node is ever walked twice
            pending += (each for each, _ in node.next_functions if each is not None)
        elif known is not leaves:
            leaves |= known
    return leaves


def _is_replaced_whole(output: object, sources: Sequence[torch.Tensor]) -> bool:
    """Its old history is then dropped, or a buffer's would grow with every call."""
    return (
        type(output) is torch.Tensor
        and output.requires_grad
        and output._base is None
        and not any(_base(source) is output for source in sources)
    )


def _base(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def _unguarded(tensor: torch.Tensor) -> torch.Tensor:
    """Torch guards some views against a history that it might differentiate wrongly."""
    if tensor._base is None:
        return tensor
    # Neither a later part of a `split` nor a view that outlived its history can have a new one.
    if tensor.output_nr != 0 or tensor.requires_grad != tensor._base.requires_grad:
        return tensor._base
    _autograd._set_creation_meta(tensor, _autograd.CreationMeta.DEFAULT)
    return tensor


def _with_valid_history(source: torch.Tensor) -> torch.Tensor:
    try:
        _ = source.grad_fn
    except RuntimeError:  # a guarded view whose base has been written
        return _base(source)
    return source
