"""When a patched module may call hotops in place of its own code."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from hotops import _torch_rules

REFUSALS = (TypeError, ValueError, NotImplementedError, BufferError)
"""What hotops raises for a sparse tensor, a large head and the like, having written nothing.

The original code then gives the result, or its own error.
"""

_AUTHORS = ("torch", "transformers", "kernels")

_is_compiling = torch.compiler.is_compiling
_is_grad_enabled = torch.is_grad_enabled
_is_autocasting = torch._C._is_any_autocast_enabled
_is_tracing = torch._C._is_tracing
_is_transforming = torch._C._are_functorch_transforms_active
_dispatch_modes = torch._C._len_torch_dispatch_stack
_function_modes = torch._C._len_torch_function_stack


def is_watched() -> bool:
    """Whether something follows or alters torch's operators, which a hotops call would evade."""
    return bool(
        _is_compiling()
        or _is_transforming()
        or _is_tracing()
        or _is_autocasting()
        or forward_ad._current_level >= 0
        or ((_dispatch_modes() or _function_modes()) and _torch_rules.is_watched())
    )


def is_plain(x: Any) -> bool:
    """Whether this is a tensor of no subclass that needs no gradient."""
    cls = type(x)
    return (cls is Tensor or cls is Parameter) and not (_is_grad_enabled() and x.requires_grad)


def is_stock(function: Any) -> bool:
    """Whether nobody has replaced or wrapped this function of torch or transformers."""
    if not inspect.isfunction(function):
        return False
    if function.__globals__.get("__name__", "").partition(".")[0] not in _AUTHORS:
        return False
    return not hasattr(function, "__wrapped__") or is_stock(function.__wrapped__)
