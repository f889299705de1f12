"""The faster `forward` of each class that `patch` knows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import hotops
from hotops.torch._attention import attention_forward
from hotops.torch._guards import REFUSALS, is_plain, is_stock

FAMILIES = {"llama": "Llama", "mistral": "Mistral", "qwen2": "Qwen2", "qwen3": "Qwen3"}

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


def _rms_norm(module: Any, hidden_states: Tensor) -> Any:
    weight = module.weight if is_plain(hidden_states) else None  # torch.fx records a read
    if weight is not None and is_plain(weight) and hidden_states.dtype is weight.dtype:
        try:
            return hotops.rms_norm(hidden_states, weight, module.variance_epsilon)
        except REFUSALS:
            pass
    return type(module).forward(module, hidden_states)


def _silu(module: Any, input: Tensor) -> Any:
    is_in_place = module.__dict__.get("inplace")
    if is_plain(input) and functional.silu is _TORCHS_SILU and not is_in_place:
        try:
            return hotops.silu(input)
        except REFUSALS:
            pass
    return type(module).forward(module, input)


def _in_each_family(suffix: str) -> list[str]:
    return [f"transformers.models.{f}.modeling_{f}.{name}{suffix}" for f, name in FAMILIES.items()]


# By name, so that no family is imported for it, and no class that took another's place counts.
_ATTENTIONS = _in_each_family("Attention")
_FORWARDS: dict[str, Callable[..., Any]] = {
    "torch.nn.modules.linear.Linear": _linear,
    "torch.nn.modules.activation.SiLU": _silu,
    "transformers.activations.SiLUActivation": _silu,
}
_FORWARDS.update(dict.fromkeys(_in_each_family("RMSNorm"), _rms_norm))


def fast_forward(cls: type[nn.Module]) -> Callable[..., Any] | None:
    """What does the work of `cls.forward` with hotops, given the same arguments."""
    name = f"{cls.__module__}.{cls.__qualname__}"
    if not is_stock(cls.forward):
        return None
    return attention_forward(cls.forward) if name in _ATTENTIONS else _FORWARDS.get(name)


def __getattr__(name: str) -> type:
    """Pickle looks here for the classes in stored models."""
    if name.startswith("Hotops"):
        from hotops.torch._migration import stored_class

        if cls := stored_class(name):
            return cls
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
