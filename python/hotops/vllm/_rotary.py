"""Rotary embeddings, in vLLM's own models and in those of its transformers back end."""

import inspect
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor

import hotops

# Their (cos, sin) goes only to an `apply_rotary_pos_emb` that pairs a head's halves.
_OF_TRANSFORMERS = ("Olmo2RotaryEmbedding", "Phi3RotaryEmbedding", "SmolLM3RotaryEmbedding")
_APPLY = "apply_rotary_pos_emb"


def rotate(layer: Any, positions: Tensor, query: Tensor, key: Tensor | None = None) -> Any:
    options = {}
    if positions.ndim == 2 and (sections := getattr(layer, "mrope_section", None)):
        options = {"sections": tuple(sections), "interleaved_sections": layer.mrope_interleaved}
    table, size = layer.cos_sin_cache, layer.head_size
    hotops.rotary_embedding(positions, query, key, table, size, layer.is_neox_style, **options)
    return query, key


def rotate_long(layer: Any, positions: Tensor, query: Tensor, key: Tensor) -> Any:
    """LongRoPE's table has the rows of the short factors, and then those of the long ones."""
    start = layer.original_max_position_embeddings if layer.use_long_rope else 0
    table = layer.long_short_cos_sin_cache[start:]
    hotops.rotary_embedding(positions, query, key, table, layer.head_size, True)
    return query, key


def adopt_transformers(model: Any, longest: int) -> None:
    """Makes the embedding give (positions, table) for (cos, sin), and the layers expect that."""
    for body in list(model.modules()):
        embedding: Any = getattr(body, "rotary_emb", None)
        if type(embedding).__name__ not in _OF_TRANSFORMERS or embedding.rope_type == "dynamic":
            continue
        body.rotary_emb = Lookup(_table_of(embedding, longest))
        for attention in (layer.self_attn for layer in body.layers if hasattr(layer, "self_attn")):
            old = inspect.unwrap(attention.forward.__func__)
            names = old.__globals__ | {_APPLY: _apply}
            new = FunctionType(old.__code__, names, old.__name__, old.__defaults__, old.__closure__)
            attention.forward = MethodType(new, attention)


def _table_of(embedding: Any, longest: int) -> Any:
    if hasattr(embedding, "cos_sin_cache"):  # a GGUF file's
        return embedding.cos_sin_cache
    frequencies = embedding.inv_freq.float()
    angles = torch.arange(longest, device=frequencies.device).outer(frequencies)
    return torch.cat([angles.cos(), angles.sin()], 1) * embedding.attention_scaling


class Table(torch.nn.Module):
    """Takes the place of vLLM's embedding."""

    def __init__(self, table: Tensor, head_size: int, is_neox: bool) -> None:
        super().__init__()
        self.cos_sin_cache, self.head_size, self.is_neox_style = table, head_size, is_neox

    forward = rotate


class Lookup(torch.nn.Module):
    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.cos_sin_cache = table

    def forward(self, hidden_states: Tensor, position_ids: Tensor) -> tuple[Tensor, Tensor]:
        return position_ids, self.cos_sin_cache


def _apply(q: Tensor, k: Tensor, positions: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    size = q.shape[-1]
    hotops.rotary_embedding(positions, q.transpose(1, 2), k.transpose(1, 2), table, size, True)
    return q, k
