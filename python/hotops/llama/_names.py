"""What the model's tensors are called in safetensors and in GGUF files."""

from collections.abc import Collection, Iterable

ROTARY_FACTORS = "rope_freqs.weight"

_LAYER, _BLOCK = "model.layers.{layer}.", "blk.{layer}."
# transformers finds a tensor also without the "model." before its name.
_OWN = ("model.", "lm_head.", "embed_tokens.", "layers.", "norm.")
_MOE = (_LAYER + "block_sparse_moe.", _LAYER + "mlp.")

# For each role: its spellings in safetensors, and those in GGUF. "{kind}" is "weight" or "bias".
_SPELLINGS: dict[str, tuple[list[str], list[str]]] = {
    "embedding": (["model.embed_tokens.{kind}"], ["token_embd.{kind}"]),
    "final_norm": (["model.norm.{kind}"], ["output_norm.{kind}"]),
    "head": (["lm_head.{kind}"], ["output.{kind}"]),
    **{
        role: ([f"{_LAYER}{safetensors}.{{kind}}"], [f"{_BLOCK}{gguf}.{{kind}}"])
        for role, safetensors, gguf in [
            ("attention_norm", "input_layernorm", "attn_norm"),
            ("q", "self_attn.q_proj", "attn_q"),
            ("k", "self_attn.k_proj", "attn_k"),
            ("v", "self_attn.v_proj", "attn_v"),
            ("q_norm", "self_attn.q_norm", "attn_q_norm"),
            ("k_norm", "self_attn.k_norm", "attn_k_norm"),
            ("output", "self_attn.o_proj", "attn_output"),
            ("mlp_norm", "post_attention_layernorm", "ffn_norm"),
            ("gate", "mlp.gate_proj", "ffn_gate"),
            ("up", "mlp.up_proj", "ffn_up"),
            ("down", "mlp.down_proj", "ffn_down"),
        ]
    },
    "router": ([block + "gate.{kind}" for block in _MOE], [_BLOCK + "ffn_gate_inp.{kind}"]),
    "experts_gate_up": (
        [block + "experts.gate_up_proj" for block in _MOE],
        [_BLOCK + "ffn_gate_up_exps.{kind}"],
    ),
    **{
        f"experts_{part}": (
            [f"{block}experts.{{expert}}.{short}.{{kind}}" for block in _MOE]
            + [f"{block}experts.{part}_proj" for block in _MOE],
            [f"{_BLOCK}ffn_{part}_exps.{{kind}}", f"{_BLOCK}ffn_{part}.{{expert}}.{{kind}}"],
        )
        for part, short in [("gate", "w1"), ("up", "w3"), ("down", "w2")]
    },
}


class Names:
    def __init__(self, present: Collection[str], is_gguf: bool, experts: int) -> None:
        self._present, self._is_gguf, self._experts = present, is_gguf, experts

    def has(self, role: str, layer: int = 0) -> bool:
        return self.of(role, layer)[0] in self._present

    def of(self, role: str, layer: int = 0, kind: str = "weight") -> tuple[str, ...]:
        """Gives one name, or one for each expert where those are stored apart."""
        spelling = self._spelling(role, layer, kind)
        # A damaged file may claim more experts than it has tensors.
        count = min(self._experts, len(self._present)) if "{expert}" in spelling else 1
        return tuple(spelling.format(layer=layer, kind=kind, expert=e) for e in range(count))

    def has_experts_apart(self, role: str, layer: int) -> bool:
        return "{expert}" in self._spelling(role, layer, "weight")

    def left_over(self, used: Iterable[str]) -> list[str]:
        """Gives the tensors that belong to the model, and are not among `used`."""
        return [
            name
            for name in sorted(set(self._present).difference(used, [ROTARY_FACTORS]))
            if self._is_gguf or name.startswith(_OWN)
            if not name.endswith("rotary_emb.inv_freq")
        ]

    def _spelling(self, role: str, layer: int, kind: str) -> str:
        spellings = _SPELLINGS[role][self._is_gguf]
        found = (
            s for s in spellings if s.format(layer=layer, kind=kind, expert=0) in self._present
        )
        return next(found, spellings[0])
