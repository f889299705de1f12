from dataclasses import dataclass

from hotops.llama._attention import attention, head_norms, rotary
from hotops.llama._builder import Builder
from hotops.llama._family import Family
from hotops.llama._mlps import experts, gated_experts, mlp, softmax_route
from hotops.llama._parts import Norm, Part
from hotops.llama._settings import Settings


@dataclass(frozen=True, kw_only=True)
class Qwen3Moe(Family):
    model_type, architecture, experts_setting = "qwen3_moe", "qwen3moe", "num_local_experts"
    heeds = ("attention_bias", "sliding_window")

    expert_size: int
    renormalize: bool = True
    sparse_step: int = 1
    dense_layers: tuple[int, ...] = ()

    @classmethod
    def edit_folder(cls, values: dict[str, object]) -> None:
        values.pop("layer_types", None)  # its window is in every layer or none

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        if settings.is_gguf:
            return {"expert_size": settings.size("expert_feed_forward_length")}
        return {
            "expert_size": settings.size("moe_intermediate_size"),
            "renormalize": bool(settings.get("norm_topk_prob")),
            "sparse_step": settings.size("decoder_sparse_step"),
            "dense_layers": settings.tokens("mlp_only_layers"),
        }

    def block(self, layer: Builder) -> list[Part]:
        attend = attention(layer, head_norms(layer), rotary(layer))
        if layer.number in self.dense_layers or (layer.number + 1) % self.sparse_step:
            feed = mlp(layer)
        else:
            route = softmax_route(layer, self.renormalize)
            feed = experts(layer, route, gated_experts(layer, self.expert_size))
        return [Norm(layer, "attention_norm"), attend, Norm(layer, "mlp_norm"), feed]
