from dataclasses import dataclass

import hotops
from hotops import Tensor
from hotops.llama._attention import attention, head_norms, rotary
from hotops.llama._builder import Builder
from hotops.llama._family import Family
from hotops.llama._mlps import Route, experts, gated_experts, mlp, router
from hotops.llama._names import NAMES
from hotops.llama._parts import Norm, Part, State
from hotops.llama._settings import Settings

# What config.json and a GGUF file call each.
_SETTINGS = {
    "expert_size": ("moe_intermediate_size", "expert_feed_forward_length"),
    "shared_experts": ("n_shared_experts", "expert_shared_count"),
    "dense_layers": ("first_k_dense_replace", "leading_dense_block_count"),
    "spare_layers": ("num_nextn_predict_layers", "nextn_predict_layers"),
    "groups": ("n_group", "expert_group_count"),
    "kept_groups": ("topk_group", "expert_group_used_count"),
    "share_scale": ("routed_scaling_factor", "expert_weights_scale"),
    "renormalize": ("norm_topk_prob", "expert_weights_norm"),
}
_SIGMOID_IN_GGUF, _SIGMOID = 2, 1


@dataclass(frozen=True, kw_only=True)
class Glm4Moe(Family):
    model_type, architecture, experts_setting = "glm4_moe", "glm4moe", "n_routed_experts"
    heeds = ("attention_bias", "partial_rotary_factor", *(name for _, name in _SETTINGS.values()))
    names = NAMES | {
        "mlp_norm": ("post_attention_layernorm.weight", "post_attention_norm.weight"),
        "choice_bias": ("mlp.gate.e_score_correction_bias", "exp_probs_b.bias"),
        **{
            f"shared_{role}": (f"mlp.shared_experts.{role}_proj.weight", f"ffn_{role}_shexp.weight")
            for role in ("gate", "up", "down")
        },
    }

    expert_size: int
    shared_experts: int
    dense_layers: int
    groups: int
    kept_groups: int
    share_scale: float
    renormalize: bool
    norms_heads: bool | None  # a GGUF file tells only by its tensors

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        name = {field: names[settings.is_gguf] for field, names in _SETTINGS.items()}
        count = settings.size("expert_count" if settings.is_gguf else "n_routed_experts")
        each = settings.size("expert_used_count" if settings.is_gguf else "num_experts_per_tok")
        groups, kept = settings.count(name["groups"]) or 1, settings.count(name["kept_groups"]) or 1
        if count % groups or 1 < groups == count:
            raise settings.refusal(
                name["groups"], f"equal groups of two or more of {count} experts"
            )
        if kept > groups or kept * count // groups < each:
            raise settings.refusal(name["kept_groups"], f"enough of {groups} for {each} experts")
        settings.choice("expert_gating_func", _SIGMOID_IN_GGUF, 0)
        counts = "shared_experts", "dense_layers", "spare_layers"
        return {field: settings.count(name[field]) for field in counts} | {
            "expert_size": settings.size(name["expert_size"]),
            "groups": groups,
            "kept_groups": kept,
            "share_scale": settings.positive_or(name["share_scale"], 1),
            "renormalize": bool(settings.get(name["renormalize"])),
            "norms_heads": None if settings.is_gguf else bool(settings.get("use_qk_norm")),
            "output_bias": False,
        }

    def block(self, layer: Builder) -> list[Part]:
        is_stored = layer.names.has("q_norm", layer.number)
        norms_heads = is_stored if self.norms_heads is None else self.norms_heads
        attend = attention(layer, *([head_norms(layer)] if norms_heads else []), rotary(layer))
        if layer.number < self.dense_layers:
            feed = mlp(layer)
        else:
            route, size = self._route(layer), self.expert_size
            feed = experts(layer, route, gated_experts(layer, size), size * self.shared_experts)
        return [Norm(layer, "attention_norm"), attend, Norm(layer, "mlp_norm"), feed]

    def _route(self, layer: Builder) -> Route:
        logits, bias = router(layer), layer.vector("choice_bias", self.experts)
        choice = self.groups, self.kept_groups, self.experts_per_token, self.renormalize

        def route(state: State, shares: Tensor, chosen: Tensor) -> None:
            hotops.grouped_topk(
                logits(state), bias.value, *choice, self.share_scale, _SIGMOID, shares, chosen
            )

        return route
