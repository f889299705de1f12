"""transformers' attention modules, with hotops for the rotation and the attention itself.

Their `forward` finds both among its globals. A copy of it that has other globals runs the installed
version's code, and changes no registry, config or other model.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules import module as hooks

import hotops
from hotops.torch._guards import REFUSALS, is_plain, is_stock, is_watched
from hotops.torch._likeness import is_copy_of

_TORCHS_ATTENTION = torch._C._nn.scaled_dot_product_attention
# Families whose rotation others copy, and whether it may leave the end of a head alone.
_ROTATIONS = {"llama": False, "olmo2": False, "phi3": True, "glm4_moe": True}


@functools.cache
def attention_forward(original: Any) -> Callable[..., Any]:
    family = _Family(inspect.unwrap(original).__globals__)
    replaced = {"apply_rotary_pos_emb": family.rotate, "ALL_ATTENTION_FUNCTIONS": family}
    rebound = _with_globals(original, family.names | replaced)

    def forward(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        # Where `kernels.kernelize` puts another rotation.
        for function in module.__dict__.get("_kernel_funcs", {}).values():
            if not _only_runs_its_class(function):
                return original(module, *args, **kwargs)
        return rebound(module, *args, **kwargs)

    return forward


def _with_globals(function: Any, names: dict[str, Any]) -> Callable[..., Any]:
    """A copy of a function and of the decorators around it."""
    closure = function.__closure__
    if inner := getattr(function, "__wrapped__", None):
        old, new = CellType(inner), CellType(_with_globals(inner, names))
        closure = tuple(new if cell == old else cell for cell in closure or ())
        names = function.__globals__
    copy = FunctionType(function.__code__, names, None, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _only_runs_its_class(module: nn.Module) -> bool:
    return not (
        "forward" in module.__dict__
        or module._forward_hooks
        or module._forward_pre_hooks
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
    )


_is_stock = functools.lru_cache(maxsize=32)(is_stock)


class _Family:
    """Stands in for two globals of a modeling file. It reads the real ones at each call."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def rotate(self, *args: Any, **kwargs: Any) -> Any:
        original = rotate = self.names["apply_rotary_pos_emb"]
        if isinstance(original, nn.Module):  # the `kernels` package makes it one
            rotate = type(original).forward if _only_runs_its_class(original) else None
        if len(args) == 4 and not (kwargs or is_watched()) and all(map(is_plain, args)):
            is_partial = _is_partial_rotation(rotate, self.names.get("rotate_half"))
            if is_partial is not None:
                try:
                    return _rotate(is_partial, *args)
                except REFUSALS:
                    pass
        return original(*args, **kwargs)

    def get_interface(self, name: str, _default: object) -> Any:
        default = self.names["eager_attention_forward"]
        return _faster(self.names["ALL_ATTENTION_FUNCTIONS"].get_interface(name, default))

    def __getitem__(self, name: str) -> Any:
        return _faster(self.names["ALL_ATTENTION_FUNCTIONS"][name])


@functools.lru_cache(maxsize=32)
def _is_partial_rotation(rotate: Any, rotate_half: Any) -> bool | None:
    """None for a rotation of another kind."""
    for family, is_partial in _ROTATIONS.items():
        if is_copy_of(rotate, family, "apply_rotary_pos_emb"):
            return is_partial if is_copy_of(rotate_half, "llama", "rotate_half") else None
    return None


def _rotate(is_partial: bool, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    # `rotary_embedding` would need a table, which goes stale when a hook edits `cos` or `sin`.
    whole = hotops.cat([q, k], 1)
    both = whole[..., : cos.shape[-1]] if is_partial else whole
    size = both.shape[-1]
    first, second = both.split_with_sizes((size // 2, size - size // 2), -1)
    turned = hotops.cat([second.neg(), first], -1)
    if not (cos.ndim == sin.ndim == 3 and cos.shape[0] == sin.shape[0] == 1):  # those broadcast
        cos, sin = cos.unsqueeze(1), sin.unsqueeze(1)
    hotops.mul(turned, sin, turned)
    hotops.mul(both, cos, both)
    hotops.add(both, turned, both)
    return whole.split_with_sizes((q.shape[1], k.shape[1]), 1)


def _faster(attend: Any) -> Any:
    """Eager attention also returns its weights, and the other kinds have masks of their own."""
    if getattr(attend, "__name__", None) == "sdpa_attention_forward" and _is_stock(attend):
        return functools.partial(_attend, attend)
    return attend


def _attend(
    original: Callable[..., Any],
    /,
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *more: Any,
    **options: Any,
) -> Any:
    """The parameters have the original's names, by which some families pass them."""
    mask = attention_mask
    if (
        not (more or options.get("dropout") or options.get("output_attentions") or is_watched())
        and options.get("position_bias") is None
        and options.get("softcap") is None
        and options.get("s_aux") is None
        and functional.scaled_dot_product_attention is _TORCHS_ATTENTION
        and all(map(is_plain, (query, key, value)))
        and query.ndim == key.ndim == value.ndim == 4
        and (mask is None or is_plain(mask))
    ):
        batch, heads, queries, _ = query.shape
        causal = options.get("is_causal")
        if causal is None:
            causal = getattr(module, "is_causal", True)
        # transformers leaves a mask out only where aligning the causal one top left gives the same.
        causal = bool(causal) and mask is None and queries > 1
        out = query.new_empty((batch, queries, heads, value.shape[-1]))
        scale = options.get("scaling")
        try:
            hotops.scaled_dot_product_attention(
                query, key, value, mask, 0.0, causal, scale, True, out.transpose(1, 2)
            )
            return out, None
        except REFUSALS:
            pass
    return original(module, query, key, value, mask, *more, **options)
