from hotops.llama._attention import attention, joint_norms, rotary
from hotops.llama._builder import Builder
from hotops.llama._family import Family
from hotops.llama._mlps import mlp
from hotops.llama._parts import Part, no_norm, result_norm
from hotops.llama._settings import Settings


class Olmo2(Family):
    model_type = architecture = "olmo2"
    heeds = ("attention_bias",)

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        settings.choice("attention.sliding_window", 0)  # OLMo 3's files have this architecture
        return {}

    def block(self, layer: Builder) -> list[Part]:
        attend = attention(layer, joint_norms(layer), rotary(layer), needs_all_heads=True)
        return [
            *(no_norm, attend, result_norm(layer, "attention_result_norm")),
            *(no_norm, mlp(layer), result_norm(layer, "mlp_result_norm")),
        ]
