"""vLLM's attention back end: one ragged call for a step's prompts and decodes, on paged caches."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
)
from vllm.v1.kv_cache_interface import KVCacheLayout

import hotops
from hotops.vllm._steps import Staging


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
        sinks: None = None,
    ) -> None:
        self.num_heads, self.num_kv_heads = num_heads, num_kv_heads
        self.head_size, self.scale, self.kv_cache_dtype = head_size, scale, kv_cache_dtype
        self._slopes = None if alibi_slopes is None else torch.tensor(alibi_slopes).float()
        self._reach = -1 if sliding_window is None else sliding_window - 1
        self._soft_cap = logits_soft_cap or 0.0
        self.cache: tuple[hotops.Tensor, hotops.Tensor] | None = None  # an encoder has none
        self._owns_cache = kv_sharing_target_layer_name is None

    def forward(
        self,
        layer: object,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        kv_cache: torch.Tensor,
        attn_metadata: Batch,
        output: torch.Tensor,
        output_scale: None = None,
        output_block_scale: None = None,
    ) -> torch.Tensor:
        batch, (keys, values) = attn_metadata, self.cache or (key, value)
        if self.cache and self._owns_cache and key is not None:
            hotops.reshape_and_cache_flash(
                key, value, batch.slots, None, None, "auto", keys, values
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
            out=output,
        )
        return output


def allocate_caches(layers: Sequence[Any], device: torch.device) -> None:
    """Gives memory to the caches, which vLLM has laid out as views of one meta tensor.

    It is hotops's own, since a recording would read all of a torch tensor to see if it changed.
    vLLM itself touches a cache only for features that the platform refuses.
    """
    dtype, size = layers[0].kv_cache.dtype, layers[0].kv_cache.untyped_storage().nbytes()
    memory = hotops.empty(size // dtype.itemsize, dtype, device)
    hotops.fill(memory, 0, memory)  # a shortage shows now, and not under load
    for layer in layers:
        layout = layer.kv_cache
        (blocks, heads, block, both), page = layout.shape, layout.stride(0)
        pages = memory[layout.storage_offset() :][: blocks * page].reshape(blocks, page)
        # A head's keys in a block lie in one run, and so do its values.
        halves = pages[:, : heads * block * both].reshape(blocks, heads, 2, block, both // 2)
        layer.impl.cache = tuple(halves.transpose(2, 0, 3, 1, 4))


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
