"""What the model's tensors are called in safetensors and in GGUF files."""

import re
from collections.abc import Collection, Iterable, Mapping

ROTARY_FACTORS = "rope_freqs.weight"
LONG_ROPE_FACTORS = ("rope_factors_short.weight", "rope_factors_long.weight")
# What stands for "model." in the folder of a model that also takes images.
_WRAPPED = ("language_model.model.", "model.language_model.")
# transformers finds a tensor also without the "model." before its name.
_OWN = ("lm_head.", "embed_tokens.", "layers.", "norm.")

# For each role: its name in a folder, and in a GGUF file. Spaces part alternatives.
NAMES = {
    "embedding": ("model.embed_tokens.weight", "token_embd.weight"),
    "final_norm": ("model.norm.weight", "output_norm.weight"),
    "head": ("lm_head.weight language_model.lm_head.weight", "output.weight"),
    # These follow the prefix of a layer.
    "attention_norm": ("input_layernorm.weight", "attn_norm.weight"),
    "q": ("self_attn.q_proj.weight", "attn_q.weight"),
    "k": ("self_attn.k_proj.weight", "attn_k.weight"),
    "v": ("self_attn.v_proj.weight", "attn_v.weight"),
    "q_norm": ("self_attn.q_norm.weight", "attn_q_norm.weight"),
    "k_norm": ("self_attn.k_norm.weight", "attn_k_norm.weight"),
    "sinks": ("self_attn.sinks", "attn_sinks.weight"),
    "output": ("self_attn.o_proj.weight", "attn_output.weight"),
    "attention_result_norm": ("post_attention_layernorm.weight", "post_attention_norm.weight"),
    "mlp_norm": ("post_attention_layernorm.weight", "ffn_norm.weight"),
    "gate": ("mlp.gate_proj.weight", "ffn_gate.weight"),
    "up": ("mlp.up_proj.weight", "ffn_up.weight"),
    "down": ("mlp.down_proj.weight", "ffn_down.weight"),
    "mlp_result_norm": ("post_feedforward_layernorm.weight", "post_ffw_norm.weight"),
    "router": ("mlp.gate.weight", "ffn_gate_inp.weight"),
    "experts_gate+experts_up": ("mlp.experts.gate_up_proj", "ffn_gate_up_exps.weight"),
    **{
        f"experts_{role}": (
            f"mlp.experts.{{expert}}.{role}_proj.weight mlp.experts.{role}_proj",
            f"ffn_{role}_exps.weight ffn_{role}.{{expert}}.weight",
        )
        for role in ("gate", "up", "down")
    },
}


class Names:
    def __init__(
        self, table: Mapping[str, tuple[str, str]], present: Collection[str], is_gguf: bool
    ) -> None:
        self.table, self.is_gguf, self._present = table, is_gguf, present
        self._body = next((body for body in _WRAPPED if f"{body}norm.weight" in present), "model.")

    def of(self, role: str, layer: int | None = None) -> str:
        """The name may hold "{expert}". If the file has none of the alternatives, the first."""
        names = self.table[role][self.is_gguf].split()
        if layer is None:
            names = [re.sub(r"^model\.", self._body, name) for name in names]
        else:
            names = [self._prefix(layer) + name for name in names]
        return next((name for name in names if name.format(expert=0) in self._present), names[0])

    def has(self, role: str, layer: int | None = None) -> bool:
        return self.of(role, layer).format(expert=0) in self._present

    def left_over(self, used: Iterable[str], spare_layers: range) -> list[str]:
        """Gives the tensors that belong to the model, and are not among `used`."""
        # A tied head may stand in for the embeddings.
        known = {*used, ROTARY_FACTORS, *LONG_ROPE_FACTORS, self.of("embedding")}
        spare = tuple(map(self._prefix, spare_layers[: len(self._present)]))
        return [
            name
            for name in sorted(set(self._present) - known)
            if self.is_gguf or name.startswith((self._body, *_OWN))
            if not name.startswith(spare) and not name.endswith("rotary_emb.inv_freq")
        ]

    def _prefix(self, layer: int) -> str:
        return f"blk.{layer}." if self.is_gguf else f"{self._body}layers.{layer}."
