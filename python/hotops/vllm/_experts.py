"""A layer of experts: routing, then two grouped products."""

from typing import Any

import torch
from vllm.model_executor.layers.fused_moe import UnquantizedFusedMoEMethod
from vllm.model_executor.layers.fused_moe.router.cpu_router import select_experts
from vllm.model_executor.model_loader.reload.layerwise import initialize_online_processing

import hotops
from hotops._formats import QuantizeFormat
from hotops.vllm._products import Activation, Rows, release

_GATES: dict[str, Activation] = {
    "silu": "silu_and_mul",
    "gelu": "gelu_and_mul",
    "gelu_tanh": "gelu_tanh_and_mul",
}


@UnquantizedFusedMoEMethod.register_oot
class Experts(UnquantizedFusedMoEMethod):
    is_monolithic = True  # it does its own routing

    def __init__(self, moe: Any, format: QuantizeFormat | None = None) -> None:
        super().__init__(moe)
        self._format = format
        self._weights: list[hotops.PackedWeight] = []
        self.uses_meta_device = format is not None

    def create_weights(self, layer: Any, **options: Any) -> None:
        refused = {
            f"the activation {layer.activation.value}": layer.activation.value not in _GATES,
            "a clamped activation": layer.swiglu_limit or layer.swiglu_alpha or layer.swiglu_beta,
            "biases": self.moe.has_bias,
            "weighted inputs": layer.apply_router_weight_on_input,
        }
        if names := [name for name, is_asked_for in refused.items() if is_asked_for]:
            raise ValueError(f"hotops cannot serve experts with {', or '.join(names)}")
        with torch.device("meta" if self._format else torch.get_default_device()):
            super().create_weights(layer, **options)
        if self._format:
            initialize_online_processing(layer)

    def process_weights_after_loading(self, layer: Any) -> None:
        if not self._weights:
            floats = Rows(layer.w13_weight.data), Rows(layer.w2_weight.data)
            self.install(
                layer, *(rows.quantized(self._format, layer.layer_name) for rows in floats)
            )

    def install(self, layer: Any, gate_and_up: Rows, down: Rows) -> None:
        for name, rows in ("w13_weight", gate_and_up), ("w2_weight", down):
            self._weights.append(rows.packed())
            release(layer, name)

    def apply_monolithic(
        self, layer: Any, x: torch.Tensor, router_logits: torch.Tensor, input_ids: Any = None
    ) -> Any:
        shares, chosen = _route(layer, x, router_logits, input_ids)
        if layer.expert_map is not None:
            chosen = layer.expert_map[chosen]  # -1 for those of other ranks
        first, second = self._weights
        tokens, offsets, rows = hotops.moe_permute(x, chosen, layer.local_num_experts)
        gate = _GATES[layer.activation.value]
        inner = hotops.grouped_linear(
            tokens, first, offsets, first.format or "float", activation=gate
        )
        results = hotops.grouped_linear(inner, second, offsets, second.format or "float")
        return hotops.moe_unpermute(results, rows, shares)


def routes_on_hotops(layer: Any) -> bool:
    is_plain = not (layer.use_grouped_topk or layer.custom_routing_function)
    return is_plain and layer.scoring_func == "softmax"


def _route(
    layer: Any, x: torch.Tensor, logits: torch.Tensor, input_ids: Any
) -> tuple[torch.Tensor, torch.Tensor]:
    if routes_on_hotops(layer):
        shares = x.new_empty((len(x), layer.top_k), dtype=torch.float32)
        chosen = torch.empty_like(shares, dtype=torch.int32)
        bias = layer.e_score_correction_bias  # vLLM's torch code would drop it
        hotops.topk_softmax(logits, bias, None, layer.renormalize, shares, chosen)
        if bias is not None and layer.routed_scaling_factor != 1:  # as vLLM's routers do
            shares *= layer.routed_scaling_factor
        return shares, chosen
    names = "top_k use_grouped_topk renormalize topk_group num_expert_group custom_routing_function"
    names += " scoring_func routed_scaling_factor e_score_correction_bias hash_indices_table"
    settings = {name: getattr(layer, name) for name in names.split()}
    shares, chosen = select_experts(x, logits, input_ids=input_ids, **settings)
    return shares, chosen
