from typing import ClassVar

from hotops.llama._attention import attention, rotary
from hotops.llama._builder import Builder
from hotops.llama._family import Family
from hotops.llama._mlps import mlp
from hotops.llama._parts import Norm, Part


class Llama(Family):
    model_type = architecture = "llama"
    heeds: ClassVar[tuple[str, ...]] = ("attention_bias", "mlp_bias")
    gguf_interleaves = True

    def block(self, layer: Builder) -> list[Part]:
        attend = attention(layer, rotary(layer))
        return [Norm(layer, "attention_norm"), attend, Norm(layer, "mlp_norm"), mlp(layer)]
