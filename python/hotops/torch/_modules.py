"""The faster `forward` of each class that `patch` knows."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import hotops
from hotops.torch._attention import attention_forward
from hotops.torch._experts import experts_forward
from hotops.torch._guards import REFUSALS, is_plain, is_stock
from hotops.torch._likeness import is_copy_of

_TORCHS_LINEAR = torch._C._nn.linear
_TORCHS_SILU = functional.silu if is_stock(functional.silu) else None


def _linear(module: Any, input: Tensor) -> Any:
    state, parameters = module.__dict__, module._parameters
    is_shadowed = "weight" in state or "bias" in state
    if "weight" in parameters and "bias" in parameters and not is_shadowed:
        weight, bias = parameters["weight"], parameters["bias"]  # `getattr` takes a microsecond
    else:
        weight, bias = module.weight, module.bias
    if (
        is_plain(input)
        and is_plain(weight)
        and input.dtype is weight.dtype
        and (bias is None or is_plain(bias))
        and functional.linear is _TORCHS_LINEAR
    ):
        try:
            return hotops.linear(input, weight, bias)
        except REFUSALS:
            pass
    return type(module).forward(module, input)


def _out_for(x: Tensor) -> Tensor | None:
    """torch keeps the order of the axes in memory, on which a later `view` may rely."""
    return None if x.is_contiguous() else torch.empty_like(x)


def _rms_norm(module: Any, hidden_states: Tensor) -> Any:
    weight = module.weight if is_plain(hidden_states) else None  # torch.fx records a read
    if weight is not None and is_plain(weight) and hidden_states.dtype is weight.dtype:
        try:
            eps = module.variance_epsilon
            return hotops.rms_norm(hidden_states, weight, eps, _out_for(hidden_states))
        except REFUSALS:
            pass
    return type(module).forward(module, hidden_states)


def _gemma_norm(module: Any, x: Tensor) -> Any:
    weight = module.weight if is_plain(x) else None
    if (
        weight is not None
        and is_plain(weight)
        and x.dtype is not torch.float64  # which the original narrows
        and is_copy_of(getattr(module._norm, "__func__", None), "gemma2", "Gemma2RMSNorm._norm")
    ):
        try:
            return hotops.rms_norm(x, hotops.add(weight.float(), 1.0), module.eps, _out_for(x))
        except REFUSALS:
            pass
    return type(module).forward(module, x)


def _silu(module: Any, input: Tensor) -> Any:
    is_in_place = module.__dict__.get("inplace")
    if is_plain(input) and functional.silu is _TORCHS_SILU and not is_in_place:
        try:
            return hotops.silu(input, _out_for(input))
        except REFUSALS:
            pass
    return type(module).forward(module, input)


# By name, so that no class that took another's place counts.
_FORWARDS: dict[str, Callable[..., Any]] = {
    "torch.nn.modules.linear.Linear": _linear,
    "torch.nn.modules.activation.SiLU": _silu,
    "transformers.activations.SiLUActivation": _silu,
}
# Other families' norms are copies of these.
_NORMS = [
    ("llama", "LlamaRMSNorm.forward", _rms_norm),
    ("olmo2", "Olmo2RMSNorm.forward", _rms_norm),
    ("gemma2", "Gemma2RMSNorm.forward", _gemma_norm),
]


def is_of_a_family(cls: type[nn.Module]) -> bool:
    return cls.__module__.startswith("transformers.models.")


def fast_forward(cls: type[nn.Module]) -> Callable[..., Any] | None:
    """What does the work of `cls.forward` with hotops, given the same arguments."""
    if not is_stock(cls.forward):
        return None
    if not is_of_a_family(cls):
        return _FORWARDS.get(f"{cls.__module__}.{cls.__qualname__}")
    names = inspect.unwrap(cls.forward).__code__.co_names
    if "apply_rotary_pos_emb" in names and "ALL_ATTENTION_FUNCTIONS" in names:
        return attention_forward(cls.forward)
    if cls.__name__.endswith("RMSNorm"):
        return next((f for file, name, f in _NORMS if is_copy_of(cls.forward, file, name)), None)
    return experts_forward if hasattr(cls, "_apply_gate") else None


def __getattr__(name: str) -> type:
    """Pickle looks here for the classes in stored models."""
    if name.startswith("Hotops"):
        from hotops.torch._migration import stored_class

        if cls := stored_class(name):
            return cls
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
