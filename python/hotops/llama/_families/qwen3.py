from hotops.llama._attention import attention, head_norms, rotary
from hotops.llama._builder import Builder
from hotops.llama._family import Family
from hotops.llama._mlps import mlp
from hotops.llama._parts import Norm, Part


class Qwen3(Family):
    model_type = architecture = "qwen3"
    heeds = ("attention_bias", "sliding_window")

    def block(self, layer: Builder) -> list[Part]:
        attend = attention(layer, head_norms(layer), rotary(layer))
        return [Norm(layer, "attention_norm"), attend, Norm(layer, "mlp_norm"), mlp(layer)]
