from dataclasses import dataclass

from hotops.llama._attention import attention, rotary
from hotops.llama._builder import Builder
from hotops.llama._families.llama import Llama
from hotops.llama._mlps import mlp
from hotops.llama._parts import Norm, Part
from hotops.llama._settings import Settings
from hotops.llama._sizes import read_sizes


@dataclass(frozen=True, kw_only=True)
class SmolLm3(Llama):
    model_type = architecture = "smollm3"
    heeds = (*Llama.heeds, "sliding_window", "attention.rope_pattern")

    rotates: tuple[bool, ...]  # by layer

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        # Despite its name, transformers' list has 1 for a layer that rotates.
        name = "attention.rope_pattern" if settings.is_gguf else "no_rope_layers"
        return {"rotates": settings.pattern(name, read_sizes(settings, 0)["layers"], period=4)}

    def block(self, layer: Builder) -> list[Part]:
        steps = [rotary(layer)] if self.rotates[layer.number] else []
        attend = attention(layer, *steps)
        return [Norm(layer, "attention_norm"), attend, Norm(layer, "mlp_norm"), mlp(layer)]
