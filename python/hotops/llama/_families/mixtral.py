from hotops.llama._attention import attention, rotary
from hotops.llama._builder import Builder
from hotops.llama._families.mistral import Mistral
from hotops.llama._mlps import experts, gated_experts, softmax_route
from hotops.llama._names import NAMES
from hotops.llama._parts import Norm, Part


def _in_moe(*names: str) -> str:
    return " ".join(f"{module}.{name}" for name in names for module in ("block_sparse_moe", "mlp"))


class Mixtral(Mistral):
    model_type, experts_setting = "mixtral", "num_local_experts"
    names = NAMES | {
        "router": (_in_moe("gate.weight"), "ffn_gate_inp.weight"),
        "experts_gate+experts_up": (_in_moe("experts.gate_up_proj"), "ffn_gate_up_exps.weight"),
        **{
            f"experts_{role}": (
                _in_moe(f"experts.{{expert}}.{short}.weight", f"experts.{role}_proj"),
                f"ffn_{role}_exps.weight ffn_{role}.{{expert}}.weight",
            )
            for role, short in [("gate", "w1"), ("up", "w3"), ("down", "w2")]
        },
    }

    @classmethod
    def edit_folder(cls, values: dict[str, object]) -> None:
        values.pop("layer_types", None)  # its window is in every layer or none

    def block(self, layer: Builder) -> list[Part]:
        attend = attention(layer, rotary(layer))
        feed = experts(layer, softmax_route(layer), gated_experts(layer, self.intermediate_size))
        return [Norm(layer, "attention_norm"), attend, Norm(layer, "mlp_norm"), feed]
