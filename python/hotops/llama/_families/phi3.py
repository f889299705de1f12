from hotops.llama._families.llama import Llama
from hotops.llama._names import NAMES


class Phi3(Llama):
    model_type = architecture = "phi3"
    heeds = ("sliding_window", "partial_rotary_factor")
    gguf_interleaves = False
    names = NAMES | {
        "q+k+v": ("self_attn.qkv_proj.weight", "attn_qkv.weight"),
        "gate+up": ("mlp.gate_up_proj.weight", "ffn_up.weight"),
    }

    @classmethod
    def edit_folder(cls, values: dict[str, object]) -> None:
        values.pop("layer_types", None)  # its window is in every layer or none
