from dataclasses import dataclass

import hotops
from hotops import Tensor
from hotops.llama._attention import attention, rotary
from hotops.llama._builder import Builder
from hotops.llama._family import Family
from hotops.llama._mlps import Experts, by_expert, experts, softmax_route
from hotops.llama._names import NAMES
from hotops.llama._parts import Norm, Part
from hotops.llama._settings import Settings
from hotops.llama._sharding import Axis, share_features, whole


@dataclass(frozen=True, kw_only=True)
class GptOss(Family):
    model_type, architecture, experts_setting = "gpt_oss", "gpt-oss", "num_local_experts"
    heeds = ("attention_bias", "sliding_window")
    names = NAMES | {
        "mlp_norm": ("post_attention_layernorm.weight", "post_attention_norm.weight"),
        "router": ("mlp.router.weight", "ffn_gate_inp.weight"),
        "experts_pairs": ("mlp.experts.gate_up_proj", ""),
        "experts_down": ("mlp.experts.down_proj", "ffn_down_exps.weight"),
    }
    transposed = ("mlp.experts.gate_up_proj", "mlp.experts.down_proj")
    gguf_window_period, gguf_defaults = 2, {"rope.scaling.yarn_truncate": False}

    alpha: float
    limit: float

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        width = "expert_feed_forward_length" if settings.is_gguf else "intermediate_size"
        return {
            "intermediate_size": settings.size(width),
            "alpha": settings.positive("swiglu_alpha", 1.702),
            "limit": settings.positive("swiglu_limit", 7),
        }

    def block(self, layer: Builder) -> list[Part]:
        attend = attention(layer, rotary(layer), has_sinks=True)
        feed = experts(layer, softmax_route(layer, bias=True), self._experts(layer))
        return [Norm(layer, "attention_norm"), attend, Norm(layer, "mlp_norm"), feed]

    def _experts(self, layer: Builder) -> Experts:
        """Each row of the gate lies beside its row of up, as `swigluoai_and_mul` takes them."""
        block, hidden = layer.block_of("experts_down"), whole(self.hidden_size)
        inner = share_features("an MLP", self.intermediate_size, layer.ranks, block)
        if layer.names.is_gguf:
            rows = {"experts_gate": inner, "experts_up": inner}
        else:
            share = range(2 * inner.share.start, 2 * inner.share.stop)
            rows = {"experts_pairs": Axis(2 * inner.size, share)}
        pairs = layer.projection(rows, hidden, True, self.experts, alternates=True)
        down = layer.projection({"experts_down": hidden}, inner, True, self.experts)
        width = len(inner.share)
        both, gated = layer.copies("gate_up", 2 * width), layer.copies("gated", width)

        def run(copies: Tensor, offsets: Tensor) -> None:
            before, after = both.value[: len(copies)], gated.value[: len(copies)]
            by_expert(copies, offsets, pairs, before)
            hotops.swigluoai_and_mul(before, self.alpha, self.limit, after)
            by_expert(after, offsets, down, copies)

        return run
