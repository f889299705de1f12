from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import hotops
from hotops import Tensor
from hotops.llama._attention import OnHeads, attention, rotary
from hotops.llama._builder import Builder
from hotops.llama._family import Family
from hotops.llama._mlps import mlp
from hotops.llama._names import NAMES
from hotops.llama._parts import Norm, Part, result_norm, scaled_embeddings
from hotops.llama._settings import Settings
from hotops.llama._sizes import read_sizes


@dataclass(frozen=True, kw_only=True)
class Gemma2(Family):
    model_type = architecture = "gemma2"
    heeds: ClassVar[tuple[str, ...]] = (
        *("attention_bias", "sliding_window", "hidden_act"),  # transformers ignores the last
        *("attn_logit_softcapping", "final_logit_softcapping"),
    )
    names = NAMES | {"mlp_norm": ("pre_feedforward_layernorm.weight", "ffn_norm.weight")}
    gguf_window_period, outgrows_float16 = 2, True
    gguf_defaults: ClassVar[Mapping[str, object]] = {
        "attention.sliding_window": 4096,
        "attn_logit_softcapping": 50,
        "final_logit_softcapping": 30,
    }
    layers_of_27b: ClassVar[int] = 46

    query_scale: float
    score_cap: float
    logit_cap: float

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        if settings.is_gguf:  # which has no scale, so llama.cpp knows the one odd model by its size
            sizes = read_sizes(settings, 0)
            is_27b = sizes["layers"] == cls.layers_of_27b
            divisor = sizes["hidden_size"] / sizes["heads"] if is_27b else sizes["head_size"]
        else:
            settings.choice("hidden_activation", "gelu_pytorch_tanh", "gelu_new")
            divisor = settings.positive("query_pre_attn_scalar")
        return {
            "query_scale": divisor**-0.5,
            "score_cap": settings.positive_or("attn_logit_softcapping", 0),
            "logit_cap": settings.positive_or("final_logit_softcapping", 0),
            "norm_offset": 0 if settings.is_gguf else 1,  # the converter has added it
        }

    def beginning(self, model: Builder) -> list[Part]:
        return [scaled_embeddings(self.hidden_size**0.5)]

    def on_heads(self, layer: Builder) -> list[OnHeads]:
        return [rotary(layer)]

    def block(self, layer: Builder) -> list[Part]:
        steps = self.on_heads(layer)
        return [
            Norm(layer, "attention_norm"),
            attention(layer, *steps, softmax_scale=self.query_scale, softcap=self.score_cap),
            result_norm(layer, "attention_result_norm"),
            Norm(layer, "mlp_norm"),
            mlp(layer, "gelu_tanh_and_mul"),
            result_norm(layer, "mlp_result_norm"),
        ]

    def edit_logits(self, logits: Tensor) -> None:
        if self.logit_cap:
            hotops.mul(logits, 1 / self.logit_cap, logits)
            hotops.tanh(logits, logits)
            hotops.mul(logits, self.logit_cap, logits)
