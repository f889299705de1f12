"""vLLM's attention back end: one ragged call for a step's prompts and decodes, on paged caches."""

from typing import Any, ClassVar, NamedTuple

import torch
from vllm.config import get_current_vllm_config
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
)
from vllm.v1.kv_cache_interface import KVCacheLayout

import hotops
from hotops.vllm._steps import Staging

_FLOAT8 = dict.fromkeys(["fp8", "fp8_e4m3"], torch.float8_e4m3fn) | {"fp8_e5m2": torch.float8_e5m2}


class Batch(NamedTuple):
    """A step's sequences. The tensors keep their memory from step to step."""

    query_starts: torch.Tensor
    key_starts: torch.Tensor
    block_table: torch.Tensor
    slots: torch.Tensor
    max_query_len: int
    context_length: int  # stands for the most keys, so that a longer sequence is no new plan
    causal: bool


class Builder(AttentionMetadataBuilder):
    def __init__(
        self, kv_cache_spec: Any, layer_names: list[str], vllm_config: Any, device: torch.device
    ) -> None:
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)
        limits, place = vllm_config.scheduler_config, vllm_config.device_config.device
        self._query_starts = Staging(limits.max_num_seqs + 1, place)
        self._key_starts = Staging(limits.max_num_seqs + 1, place)
        self._block_table = Staging(limits.max_num_seqs, place)
        self._slots = Staging(limits.max_num_batched_tokens, place)

    def build(
        self, common_prefix_len: int, common_attn_metadata: Any, fast_build: bool = False
    ) -> Batch:
        step = common_attn_metadata
        key_starts = step.query_start_loc.new_zeros(step.num_reqs + 1)
        torch.cumsum(step.seq_lens, 0, out=key_starts[1:])
        return Batch(
            self._query_starts(step.query_start_loc),
            self._key_starts(key_starts),
            self._block_table(step.block_table_tensor),
            self._slots(step.slot_mapping),
            step.max_query_len,
            max(self.vllm_config.model_config.max_model_len, step.max_seq_len),
            step.causal,
        )


class Attention(AttentionImpl):
    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int,
        alibi_slopes: list[float] | None,
        sliding_window: int | None,
        kv_cache_dtype: str,
        logits_soft_cap: float | None,
        attn_type: str,
        kv_sharing_target_layer_name: str | None,
        sinks: torch.Tensor | None = None,
    ) -> None:
        self.num_heads, self.num_kv_heads = num_heads, num_kv_heads
        self.head_size, self.scale, self.kv_cache_dtype = head_size, scale, kv_cache_dtype
        self._slopes = None if alibi_slopes is None else torch.tensor(alibi_slopes).float()
        self._reach = -1 if sliding_window is None else sliding_window - 1
        self._soft_cap = logits_soft_cap or 0.0
        self._sinks = None if sinks is None else sinks.data
        own = get_current_vllm_config().model_config.dtype
        self.cache_dtypes = (_FLOAT8.get(kv_cache_dtype) or getattr(torch, kv_cache_dtype, own),)
        self._kind: Any = kv_cache_dtype if kv_cache_dtype in _FLOAT8 else "auto"
        self._scales: tuple[torch.Tensor | None, torch.Tensor | None] = None, None
        self.cache: tuple[hotops.Tensor, hotops.Tensor] | None = None  # an encoder has none
        self._owns_cache = kv_sharing_target_layer_name is None

    def cache_bytes(self, tokens: int, states: int) -> int:
        return 2 * tokens * self.num_kv_heads * self.head_size * self.cache_dtypes[0].itemsize

    def bind(self, pages: hotops.Tensor) -> None:
        """A head's keys in a block lie in one run, and so do its values."""
        (blocks, heads, block, _), size = pages.shape, self.head_size
        runs = pages.reshape(blocks, heads, -1)
        keys, values = (
            run.reshape(blocks, heads, block, -1).transpose(1, 2)
            for run in (runs[..., : block * size], runs[..., block * size :])
        )
        self.cache = self._stored = keys, values

    def set_scales(self, key_scale: torch.Tensor | None, value_scale: torch.Tensor | None) -> None:
        """Takes those with which a checkpoint would have a float8 cache filled."""
        if self._kind != "auto":
            self._scales = key_scale, value_scale

    def forward(
        self,
        layer: object,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        kv_cache: object,
        attn_metadata: Batch,
        output: torch.Tensor,
        output_scale: None = None,
        output_block_scale: None = None,
    ) -> torch.Tensor:
        batch, (keys, values) = attn_metadata, self.cache or (key, value)
        if self.cache and self._owns_cache and key is not None:
            hotops.reshape_and_cache_flash(
                key, value, batch.slots, *self._scales, self._kind, *self._stored
            )
        hotops.flash_attn_varlen_func(
            query,
            keys,
            values,
            batch.query_starts,
            batch.key_starts,
            alibi_slopes=self._slopes,
            block_table=batch.block_table if self.cache else None,
            max_seqlen_q=batch.max_query_len,
            max_seqlen_k=batch.context_length,
            softmax_scale=self.scale,
            causal=batch.causal,
            window_size=(self._reach, -1 if batch.causal else self._reach),
            softcap=self._soft_cap,
            sinks=self._sinks,
            k_descale=self._scales[0],
            v_descale=self._scales[1],
            out=output,
        )
        return output


def attend_within_images(
    layer: Any, query: Any, key: Any, value: Any, cu_seqlens: Any = None, **unused: object
) -> Any:
    """For a vision encoder, whose tensors are `[batch, tokens, ...]`."""
    q, k, v = (x.reshape(len(x) * x.shape[1], -1, layer.head_size) for x in (query, key, value))
    starts = [
        torch.arange(len(x) + 1, device=x.device) * x.shape[1] if cu_seqlens is None else cu_seqlens
        for x in (query, key)
    ]
    limits: Any = {"max_seqlen_q": query.shape[1], "max_seqlen_k": key.shape[1]}
    out = hotops.flash_attn_varlen_func(q, k, v, *starts, softmax_scale=layer.scale, **limits)
    return out.view(query.shape)


class Backend(AttentionBackend):
    supported_dtypes: ClassVar[list[torch.dtype]] = [torch.float16, torch.bfloat16, torch.float32]

    @staticmethod
    def get_name() -> str:
        return "CUSTOM"

    @staticmethod
    def get_impl_cls() -> type[Attention]:
        return Attention

    @staticmethod
    def get_builder_cls() -> type[Builder]:
        return Builder

    @classmethod
    def supported_kv_cache_layouts(cls) -> tuple[Any, ...]:
        return (KVCacheLayout.LBHNC,)

    @classmethod
    def supports_sliding_window(cls) -> bool:
        return True

    @classmethod
    def supports_attn_type(cls, attn_type: str) -> bool:
        return attn_type in (AttentionType.DECODER, AttentionType.ENCODER_ONLY)
