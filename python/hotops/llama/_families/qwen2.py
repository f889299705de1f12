from hotops.llama._families.llama import Llama
from hotops.llama._settings import Settings


class Qwen2(Llama):
    model_type = architecture = "qwen2"
    heeds = ("sliding_window",)
    gguf_interleaves = False

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        return {} if settings.is_gguf else {"qkv_bias": True}
