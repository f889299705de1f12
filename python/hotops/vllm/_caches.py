"""The memory of the KV cache and of linear attention's states.

It is hotops's own, since a recording would read all of a torch tensor to see if it changed. vLLM
lays it out as views of one meta tensor, and never touches it.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from vllm.config import get_layers_from_vllm_config
from vllm.model_executor.layers.attention_layer_base import AttentionLayerBase

import hotops

_TOKENS = 16384
_STATES = 32  # a request holds two as it goes from one block to the next


def wanted_bytes(config: Any) -> int:
    # The margin is for the block that vLLM keeps empty, and for rounding to blocks.
    tokens = max(_TOKENS, config.model_config.max_model_len) + 4 * config.cache_config.block_size
    return sum(layer.impl.cache_bytes(tokens, _STATES) for layer in _layers(config))


def copies(config: Any) -> int:
    """vLLM lets a block hold keys or a state. Where their dtypes differ, it is there for each."""
    return len({dtype for layer in _layers(config) for dtype in layer.impl.cache_dtypes}) or 1


class Caches:
    def __init__(self, config: Any, device: torch.device) -> None:
        self._device = device
        self._memory: dict[torch.dtype, hotops.Tensor] = {}
        # Keys and a state may start at the same place in a block, and differ in length.
        self._pages: dict[tuple[torch.dtype, int, int], hotops.Tensor] = {}
        for layer in _layers(config):
            layouts = layer.kv_cache if isinstance(layer.kv_cache, tuple) else (layer.kv_cache,)
            if layouts[0].is_meta:  # an encoder has no cache
                layer.impl.bind(*map(self._place, layouts, layer.impl.cache_dtypes))

    def copy_blocks(self, pairs: Iterable[tuple[int, int]]) -> None:
        for source, target in pairs:
            for pages in self._pages.values():
                hotops.copy(pages[source], pages[target])

    def _place(self, layout: torch.Tensor, dtype: torch.dtype) -> hotops.Tensor:
        blocks, page, start = len(layout), layout.stride(0), int(layout.storage_offset())
        if dtype not in self._memory:
            # With a spare page, a view that starts within one can still be cut into whole pages.
            size = layout.untyped_storage().nbytes() // dtype.itemsize + page
            memory = self._memory[dtype] = hotops.empty(size, dtype, self._device)
            hotops.fill(memory, 0, memory)  # a shortage shows now, and not under load
        pages = self._memory[dtype][start : start + blocks * page].reshape(blocks, page)
        length = math.prod(layout.shape[1:])
        used = self._pages[dtype, start, length] = pages[:, :length]
        return used.reshape(layout.shape)


def _layers(config: Any) -> Iterable[Any]:
    return list(get_layers_from_vllm_config(config, AttentionLayerBase).values())
