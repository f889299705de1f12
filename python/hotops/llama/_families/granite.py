from dataclasses import dataclass

import hotops
from hotops import Tensor
from hotops.llama._attention import attention, rotary
from hotops.llama._builder import Builder
from hotops.llama._families.llama import Llama
from hotops.llama._mlps import mlp
from hotops.llama._parts import Norm, Part, scaled_embeddings, scaled_result
from hotops.llama._settings import Settings

# What config.json and a GGUF file call each.
_SCALES = {
    "embedding_scale": ("embedding_multiplier", "embedding_scale"),
    "result_scale": ("residual_multiplier", "residual_scale"),
    "query_scale": ("attention_multiplier", "attention.scale"),
    "logit_divisor": ("logits_scaling", "logit_scale"),
}


@dataclass(frozen=True, kw_only=True)
class Granite(Llama):
    model_type = architecture = "granite"
    heeds = (*Llama.heeds, *(name for _, name in _SCALES.values()))

    embedding_scale: float = 1
    result_scale: float = 1
    query_scale: float | None = None
    logit_divisor: float = 1

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        if not settings.is_gguf:
            return {field: settings.positive(name) for field, (name, _) in _SCALES.items()}
        settings.choice("rope.scaling.finetuned", True)  # llama.cpp's switch for no rotation
        given = {field: name for field, (_, name) in _SCALES.items() if settings.get(name)}
        return {field: settings.positive(name) for field, name in given.items()}

    def beginning(self, model: Builder) -> list[Part]:
        return [scaled_embeddings(self.embedding_scale)]

    def block(self, layer: Builder) -> list[Part]:
        attend = attention(layer, rotary(layer), softmax_scale=self.query_scale)
        scale = scaled_result(self.result_scale)
        return [
            *(Norm(layer, "attention_norm"), attend, scale),
            *(Norm(layer, "mlp_norm"), mlp(layer), scale),
        ]

    def edit_logits(self, logits: Tensor) -> None:
        hotops.mul(logits, 1 / self.logit_divisor, logits)
