"""The gated delta rule of Qwen3-Next and Qwen3.5. A step's prompts and decodes share each call."""

import math
from typing import Any, NamedTuple

import torch
from vllm.forward_context import get_forward_context
from vllm.model_executor.layers.mamba.mamba_utils import is_conv_state_dim_first
from vllm.v1.attention.backend import AttentionMetadataBuilder

import hotops
from hotops.vllm import _private
from hotops.vllm._attention import Backend
from hotops.vllm._steps import Staging


class Batch(NamedTuple):
    """A step's sequences. The tensors keep their memory from step to step."""

    starts: torch.Tensor
    slots: torch.Tensor
    has_state: torch.Tensor  # false at a prompt's start, where the slot holds what another left
    max_query_len: int


class Builder(AttentionMetadataBuilder):
    def __init__(
        self, kv_cache_spec: Any, layer_names: list[str], vllm_config: Any, device: torch.device
    ) -> None:
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)
        rows, place = vllm_config.scheduler_config.max_num_seqs, vllm_config.device_config.device
        self._stagings = [Staging(rows + 1, place) for _ in range(3)]
        layers = vllm_config.compilation_config.static_forward_context
        self._rules = [layers[name].impl for name in layer_names]

    def build(
        self, common_prefix_len: int, common_attn_metadata: Any, fast_build: bool = False
    ) -> Batch:
        """A state lies in the block of its last token. It leaves a copy there for later prompts."""
        step = common_attn_metadata
        computed = step.seq_lens - step.query_start_loc.diff()
        lasts = torch.stack([computed, step.seq_lens], 1).sub(1).clamp(min=0).long()
        blocks = step.block_table_tensor.gather(1, lasts // self.kv_cache_spec.block_size)
        has_state = computed > 0
        for before, now in blocks[has_state & (blocks[:, 0] != blocks[:, 1])].tolist():
            for state in (state for rule in self._rules for state in rule.states):
                hotops.copy(state[before], state[now])
        slots = blocks[:, 1].where(blocks[:, 1] > 0, -1)  # a trial step has the empty block
        tensors = zip(self._stagings, (step.query_start_loc, slots, has_state), strict=True)
        starts, slots, has_state = (staging(tensor) for staging, tensor in tensors)
        return Batch(starts, slots, has_state, step.max_query_len)


class StateBackend(Backend):
    @staticmethod
    def get_builder_cls() -> type[Any]:
        return Builder

    @classmethod
    def is_ssm(cls) -> bool:
        return True


class DeltaRule:
    """Qwen3-Next's projections lie in a group for each key head, and its successors' in one."""

    def __init__(self, layer: Any) -> None:
        kind = type(layer).__name__
        if kind != "QwenGatedDeltaNetAttention" or layer.beta_scale != 1:
            raise ValueError(f"hotops cannot serve the linear attention of this model's {kind}")
        self._layer, self.cache_dtypes = layer, layer.get_state_dtype()
        self._groups = layer.num_k_heads // layer.tp_size if layer.gqa_interleaved_layout else 1
        keys, values = (size // layer.tp_size for size in (layer.key_dim, layer.value_dim))
        self._widths = [size // self._groups for size in (keys, keys, values)]
        parts = layer.conv1d.weight.data[:, 0].split([keys, keys, values])
        self._filters = torch.cat([part.unflatten(0, (self._groups, -1)) for part in parts], 1)
        self._gate: Any = "sigmoid" if layer.norm.activation == "sigmoid" else "silu"
        layer.impl, layer.get_attn_backend = self, lambda: StateBackend
        layer.conv1d.quant_method = None
        del layer.chunk_gated_delta_rule
        _private.set_forward(layer, self._forward)

    def cache_bytes(self, tokens: int, states: int) -> int:
        sizes = zip(self._layer.get_state_shape(), self.cache_dtypes, strict=True)
        return states * sum(math.prod(shape) * int(dtype.itemsize) for shape, dtype in sizes)

    def bind(self, recent: hotops.Tensor, matrices: hotops.Tensor) -> None:
        recent = recent if is_conv_state_dim_first() else recent.transpose(1, 2)
        self.states = recent.reshape(len(recent), self._groups, -1, recent.shape[2]), matrices

    def _forward(self, hidden_states: torch.Tensor) -> Any:
        layer, tokens, (recent, matrices) = self._layer, len(hidden_states), self.states
        batch = get_forward_context().attn_metadata[layer.prefix][:3]
        projected = layer.in_proj_qkvz(hidden_states)[0].view(tokens, self._groups, -1)
        inputs, gate = projected.split([sum(self._widths), self._widths[2]], -1)
        mixed = hotops.causal_conv1d(inputs, self._filters, None, recent, *batch)
        q, k, v = mixed.split(self._widths, -1)
        q, k = (each.view(tokens, -1, layer.head_k_dim) for each in (q, k))
        v, gate = (each.unflatten(-1, (-1, layer.head_v_dim)) for each in (v, gate))
        b, a = layer.in_proj_ba(hidden_states)[0].view(tokens, self._groups, -1).chunk(2, -1)
        if self._groups == 1:
            v, gate, b, a = (each[:, 0] for each in (v, gate, b, a))
        decay = layer.A_log.data, layer.dt_bias.data
        out = hotops.gated_delta_rule(q, k, v, a, b, *decay, matrices, *batch)
        hotops.gated_rms_norm(out, gate, layer.norm.weight.data, layer.norm.eps, self._gate, out)
        return layer.out_proj(out.view(tokens, -1))[0]
