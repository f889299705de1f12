from hotops.llama._attention import OnHeads, head_norms, rotary
from hotops.llama._builder import Builder
from hotops.llama._families.gemma2 import Gemma2
from hotops.llama._settings import Settings


class Gemma3(Gemma2):
    model_type, wrapper_type, architecture = "gemma3_text", "gemma3", "gemma3"
    heeds = (*Gemma2.heeds, "rope_parameters")
    gguf_window_period, gguf_window_base, gguf_defaults, layers_of_27b = 6, 1e4, {}, 62

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        settings.choice("attn_logit_softcapping", 0)  # transformers and llama.cpp would ignore it
        return super().read_own(settings)

    def on_heads(self, layer: Builder) -> list[OnHeads]:
        return [head_norms(layer), rotary(layer)]
