"""Gives hotops the sums, scales and copies that a model's own code does between its layers.

It is for a step that is being recorded, since a replay repeats only the calls of hotops.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

import hotops

_aten = torch.ops.aten
_BINARY: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([_aten.add.Tensor, _aten.add_.Tensor], hotops.add),
    **dict.fromkeys([_aten.mul.Tensor, _aten.mul_.Tensor], hotops.mul),
}


class Glue(TorchDispatchMode):  # type: ignore[no-untyped-call]
    lets_hotops_pass = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(
        self, function: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if args and isinstance(args[0], Tensor) and args[0].is_floating_point():
            # What hotops refuses is left to torch, and then the step is not recorded.
            with contextlib.suppress(TypeError, ValueError, NotImplementedError):
                if (result := _on_hotops(function, args, kwargs)) is not None:
                    return result
            with self:  # `reshape` and `to` may come down to a copy
                if (result := function.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        return function(*args, **kwargs)


def _on_hotops(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    x, *others = args
    is_alike = all(not isinstance(t, Tensor) or _kind(t) == _kind(x) for t in others)
    if function in _BINARY and is_alike and not kwargs:
        larger = max((t for t in args if isinstance(t, Tensor)), key=torch.numel)
        out = x if function._schema.is_mutable else torch.empty_like(larger)  # with torch's strides
        return _BINARY[function](x, *others, out=out)
    if function is _aten.copy_.default and is_alike and isinstance(others[0], Tensor):
        return hotops.copy(others[0].expand_as(x), x)
    if function is _aten.sigmoid.default:
        return hotops.sigmoid(x, torch.empty_like(x))
    if function is _aten.clone.default:
        return hotops.copy(x, torch.empty_like(x, **kwargs))
    if function is _aten._to_copy.default and kwargs.keys() == {"dtype"}:
        return hotops.cast(x, torch.empty_like(x, **kwargs))
    return None


def _kind(tensor: Tensor) -> object:
    return tensor.dtype, tensor.device
