"""What the model's tensors are called in safetensors and in GGUF files."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

ROTARY_FACTORS = "rope_freqs.weight"
# transformers finds a tensor also without the "model." before its name.
_OWN = ("model.", "lm_head.", "embed_tokens.", "layers.", "norm.")

# For each role: its name in a folder, and in a GGUF file. Spaces part alternatives.
NAMES = {
    "embedding": ("model.embed_tokens.weight", "token_embd.weight"),
    "final_norm": ("model.norm.weight", "output_norm.weight"),
    "head": ("lm_head.weight", "output.weight"),
    # These follow the prefix of a layer.
    "attention_norm": ("input_layernorm.weight", "attn_norm.weight"),
    "q": ("self_attn.q_proj.weight", "attn_q.weight"),
    "k": ("self_attn.k_proj.weight", "attn_k.weight"),
    "v": ("self_attn.v_proj.weight", "attn_v.weight"),
    "output": ("self_attn.o_proj.weight", "attn_output.weight"),
    "mlp_norm": ("post_attention_layernorm.weight", "ffn_norm.weight"),
    "gate": ("mlp.gate_proj.weight", "ffn_gate.weight"),
    "up": ("mlp.up_proj.weight", "ffn_up.weight"),
    "down": ("mlp.down_proj.weight", "ffn_down.weight"),
}


class Names(NamedTuple):
    table: Mapping[str, tuple[str, str]]
    present: Collection[str]
    is_gguf: bool

    def of(self, role: str, layer: int | None = None) -> str:
        """The name may hold "{expert}". If the file has none of the alternatives, the first."""
        prefix = "" if layer is None else f"{'blk' if self.is_gguf else 'model.layers'}.{layer}."
        names = [prefix + name for name in self.table[role][self.is_gguf].split()]
        return next((name for name in names if name.format(expert=0) in self.present), names[0])

    def has(self, role: str, layer: int | None = None) -> bool:
        return self.of(role, layer).format(expert=0) in self.present

    def left_over(self, used: Iterable[str]) -> list[str]:
        """Gives the tensors that belong to the model, and are not among `used`."""
        known = {*used, ROTARY_FACTORS, self.of("embedding")}  # a tied head may stand in for that
        return [
            name
            for name in sorted(set(self.present) - known)
            if self.is_gguf or name.startswith(_OWN)
            if not name.endswith("rotary_emb.inv_freq")
        ]
