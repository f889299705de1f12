"""transformers' experts, of any family that describes them for its own grouped products."""

from __future__ import annotations

from typing import Any

from torch import Tensor

import hotops
from hotops.torch._guards import REFUSALS, is_plain, is_stock

_STOCK_IMPLEMENTATIONS = ("auto", "grouped_mm", "batched_mm")


def experts_forward(module: Any, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 3 and not kwargs and all(map(is_plain, args)) and _is_ordinary(module):
        try:
            return _routed(module, *args)
        except (*REFUSALS, IndexError):
            pass
    return type(module).forward(module, *args, **kwargs)


def _is_ordinary(module: Any) -> bool:
    state = module.__dict__
    return bool(
        state.get("has_gate")
        and not (state.get("has_post_expert_norm") or state.get("_is_expert_parallel"))
        and _is_stock_implementation(module.config._experts_implementation)
        and is_stock(getattr(module._apply_gate, "__func__", None))
        and all(map(is_plain, module.parameters()))
    )


def _is_stock_implementation(name: str | None) -> bool:
    from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

    if name not in ALL_EXPERTS_FUNCTIONS:
        return name == "eager"
    return name in _STOCK_IMPLEMENTATIONS and is_stock(ALL_EXPERTS_FUNCTIONS[name])


def _routed(module: Any, tokens: Tensor, chosen: Tensor, weights: Tensor) -> Any:
    copies, offsets, rows = hotops.moe_permute(tokens, chosen, module.num_experts)

    def project(x: Tensor, name: str) -> Any:
        weight = getattr(module, name)
        bias = getattr(module, f"{name}_bias") if module.has_bias else None
        if not is_plain(weight) or weight.dtype is not x.dtype:
            raise TypeError(name)
        weight = weight.transpose(1, 2) if module.is_transposed else weight
        return hotops.grouped_linear(x, weight, offsets, bias=bias)

    gated = module._apply_gate(project(copies, "gate_up_proj"))
    return hotops.moe_unpermute(project(gated, "down_proj"), rows, weights)
