"""DeepSeek's latent attention (MLA). A token has one key for all heads, and its value is its start.

Prompts too attend to the latent keys: at a step's few hundred tokens, widening a whole context into
heads would cost about as much as it saves.
"""

import inspect
from typing import Any

import torch
from vllm.forward_context import get_forward_context

import hotops
from hotops.vllm._attention import Attention, Backend
from hotops.vllm._products import release


class LatentAttention(Attention):
    def __init__(self, *, kv_lora_rank: int, **settings: Any) -> None:
        usual = inspect.signature(Attention.__init__).parameters.keys() & settings.keys()
        super().__init__(**{name: settings[name] for name in usual})
        self._rank = kv_lora_rank

    def cache_bytes(self, tokens: int, states: int) -> int:
        return tokens * self.head_size * self.cache_dtypes[0].itemsize

    def bind(self, pages: hotops.Tensor) -> None:
        keys = pages[:, :, None]
        self.cache = keys, keys[..., : self._rank]
        self._stored = keys[..., : self._rank], keys[..., self._rank :]

    def set_scales(self, key_scale: torch.Tensor | None, value_scale: torch.Tensor | None) -> None:
        super().set_scales(key_scale, key_scale)

    def adopt(self, layer: Any) -> None:
        """Keeps the halves of `kv_b_proj` that vLLM has split, with a row for each output."""
        self._name = layer.layer_name
        self._to_latent, self._from_latent = (
            half.data.mT.contiguous().mT for half in (layer.W_UK_T, layer.W_UV)
        )
        del layer.W_UK_T, layer.W_UV
        layer.kv_b_proj.quant_method = None
        release(layer.kv_b_proj, "weight")
        layer.forward = self._forward

    def _forward(
        self, q: torch.Tensor, latent: torch.Tensor, rotated: torch.Tensor, **unused: object
    ) -> torch.Tensor:
        (tokens, heads, _), plain = q.shape, self._to_latent.shape[1]
        query = q.new_empty((tokens, heads, self.head_size))
        by_head = query.transpose(0, 1)[..., : self._rank]
        hotops.matmul(q.transpose(0, 1)[..., :plain], self._to_latent, by_head)
        hotops.copy(q[..., plain:], query[..., self._rank :])
        attended = q.new_empty((tokens, heads, self._rank))
        batch = get_forward_context().attn_metadata[self._name]
        self.forward(None, query, latent[:, None], rotated, None, batch, attended)
        out = q.new_empty((tokens, heads, self._from_latent.shape[2]))
        hotops.matmul(attended.transpose(0, 1), self._from_latent, out.transpose(0, 1))
        return out.flatten(1)


class LatentBackend(Backend):
    @staticmethod
    def get_impl_cls() -> type[LatentAttention]:
        return LatentAttention

    @classmethod
    def is_mla(cls) -> bool:
        return True


class NoPrefill:
    """vLLM makes a second back end for prompts, which here is never called."""

    def __init__(self, **settings: object) -> None:
        pass

    @staticmethod
    def get_name() -> str:
        return Backend.get_name()
