"""A layer of experts: routing, then two grouped products."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from vllm.model_executor.layers.fused_moe import UnquantizedFusedMoEMethod
from vllm.model_executor.layers.fused_moe.router.cpu_router import select_experts

import hotops
from hotops.vllm._products import Product, Rows, release

WEIGHTS = "w13_weight", "w2_weight"
_GATES = {
    "silu": "silu_and_mul",
    "gelu": "gelu_and_mul",
    "gelu_tanh": "gelu_tanh_and_mul",
    "swigluoai": "none",  # its gates lie between the other rows, so a call of its own applies it
}
_SIGMOID = 1  # as `grouped_topk` numbers it


@UnquantizedFusedMoEMethod.register_oot
class Experts(UnquantizedFusedMoEMethod):
    is_monolithic = True  # it does its own routing

    def __init__(self, moe: Any, is_deferred: bool = False) -> None:
        super().__init__(moe)
        self.products: dict[str, Product] = {}
        self._is_deferred = is_deferred

    def create_weights(self, layer: Any, **options: Any) -> None:
        activation = layer.activation.value
        is_clamped = layer.swiglu_limit or layer.swiglu_alpha or layer.swiglu_beta
        refused = {
            f"the activation {activation}": activation not in _GATES,
            "a clamped activation other than gpt-oss's": is_clamped,
            "weighted inputs": layer.apply_router_weight_on_input,
        }
        if names := [name for name, is_asked_for in refused.items() if is_asked_for]:
            raise ValueError(f"hotops cannot serve experts with {', or '.join(names)}")
        with torch.device("meta" if self._is_deferred else torch.get_default_device()):
            super().create_weights(layer, **options)
        for name in ("w13_bias", "w2_bias") if self.moe.has_bias else ():
            blank = getattr(layer, name)
            zeros = torch.zeros(blank.shape, dtype=blank.dtype)
            setattr(layer, name, bias := torch.nn.Parameter(zeros, requires_grad=False))
            vars(bias).update(vars(blank))

    def process_weights_after_loading(self, layer: Any) -> None:
        for name in WEIGHTS:
            if name not in self.products:
                self.install(layer, name, [Rows(getattr(layer, name).data)])
        self.products[WEIGHTS[0]].activation = _GATES[layer.activation.value]
        self.route = _router(layer)

    def install(self, layer: Any, name: str, stack: Sequence[Rows]) -> None:
        self.products[name] = Product(stack)
        release(layer, name)

    def left_to_torch(self) -> list[str]:
        orders = [order for product in self.products.values() for _, order in product.parts]
        left = {
            "the experts' router": self.route is None,
            "the experts' activation order": any(order is not None for order in orders),
        }
        return [name for name, is_left in left.items() if is_left]

    def apply_monolithic(
        self, layer: Any, x: torch.Tensor, router_logits: torch.Tensor, input_ids: Any = None
    ) -> Any:
        if self.route:
            shares = x.new_empty((len(x), layer.top_k), dtype=torch.float32)
            self.route(router_logits, shares, chosen := torch.empty_like(shares, dtype=torch.int32))
        else:
            shares, chosen = _route_on_torch(layer, x, router_logits, input_ids)
        if layer.expert_map is not None:
            chosen = layer.expert_map[chosen]  # -1 for those of other ranks
        first, second = (self.products[name] for name in WEIGHTS)
        biases = (layer.w13_bias.data, layer.w2_bias.data) if self.moe.has_bias else (None, None)
        tokens, offsets, rows = hotops.moe_permute(x, chosen, layer.local_num_experts)
        inner = first.apply(layer, tokens, biases[0], offsets)
        if first.activation == "none":
            inner = hotops.swigluoai_and_mul(inner)
        return hotops.moe_unpermute(second.apply(layer, inner, biases[1], offsets), rows, shares)


def _router(layer: Any) -> Callable[[torch.Tensor, torch.Tensor, torch.Tensor], object] | None:
    """Gives what fills the shares and the chosen experts from the logits, if hotops has it."""
    bias, scale = layer.e_score_correction_bias, layer.routed_scaling_factor
    bias = None if bias is None else bias.data
    has_groups = layer.use_grouped_topk and layer.topk_group < layer.num_expert_group
    if layer.custom_routing_function:
        return None
    if layer.scoring_func == "softmax" and not has_groups:
        scales = layer.use_grouped_topk or bias is not None  # as vLLM's routers do
        return partial(_softmax_route, bias, layer.renormalize, scale if scales else 1)
    if layer.scoring_func == "sigmoid" and not has_groups:
        return lambda logits, *out: hotops.topk_sigmoid(
            logits, bias, None, layer.renormalize, scale, *out
        )
    if layer.scoring_func == "sigmoid" and bias is not None:
        counts = layer.num_expert_group, layer.topk_group, layer.top_k
        return lambda logits, *out: hotops.grouped_topk(
            logits, bias, *counts, layer.renormalize, scale, _SIGMOID, *out
        )
    return None


def _softmax_route(
    bias: Any, renormalize: bool, scale: float, logits: Any, shares: Any, chosen: Any
) -> None:
    hotops.topk_softmax(logits, bias, None, renormalize, shares, chosen)
    if scale != 1:
        hotops.mul(shares, scale, shares)


def _route_on_torch(layer: Any, x: torch.Tensor, logits: torch.Tensor, input_ids: Any) -> Any:
    names = "top_k use_grouped_topk renormalize topk_group num_expert_group custom_routing_function"
    names += " scoring_func routed_scaling_factor e_score_correction_bias hash_indices_table"
    settings = {name: getattr(layer, name) for name in names.split()}
    return select_experts(x, logits, input_ids=input_ids, **settings)
