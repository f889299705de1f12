from hotops.llama._builder import Builder
from hotops.llama._family import Family
from hotops.llama._names import NAMES
from hotops.llama._parts import Norm, Part, attention, head_norms, mlp, rotary


class Qwen3(Family):
    model_type = architecture = "qwen3"
    heeds = ("attention_bias", "sliding_window")
    names = NAMES | {
        "q_norm": ("self_attn.q_norm.weight", "attn_q_norm.weight"),
        "k_norm": ("self_attn.k_norm.weight", "attn_k_norm.weight"),
    }

    def block(self, layer: Builder) -> list[Part]:
        attend = attention(layer, head_norms(layer), rotary(layer))
        return [Norm(layer, "attention_norm"), attend, Norm(layer, "mlp_norm"), mlp(layer)]
