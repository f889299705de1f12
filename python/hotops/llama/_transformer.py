"""The forward pass. Prefill and decode are the same code on different numbers of rows."""

from typing import NamedTuple

import numpy as np

import hotops
from hotops import Tensor
from hotops.llama._config import Config
from hotops.llama._paging import PAGE_SIZE, Step
from hotops.llama._weights import Weights


class _Activations(NamedTuple):
    """Buffers with a row for each token, shared by all layers."""

    hidden: Tensor
    wide: Tensor  # hidden in float32, and the same memory if it is so already
    residual: Tensor  # float32: as a running sum, it would gather most of the rounding error
    qkv: Tensor
    q: Tensor  # q, k and v are views of qkv, by head
    k: Tensor
    v: Tensor
    attended: Tensor
    attended_heads: Tensor  # a view of attended
    gate_up: Tensor
    gated: Tensor


class Transformer:
    def __init__(
        self, config: Config, weights: Weights, pages: int, max_rows: int, dtype: str, device: str
    ) -> None:
        self._config = config
        self._weights = weights
        self._narrow = dtype != "float32"
        self._buffers = _make_activations(config, max_rows, dtype, device)
        self._views: dict[int, _Activations] = {}
        self._cos_sin = _make_cos_sin(config, min(config.context_length, pages * PAGE_SIZE), device)
        # The operators index a page by token, then head. In memory the head comes first, so that
        # attention reads each head's keys as one run.
        shape = (config.layers, 2, pages, config.kv_heads, PAGE_SIZE, config.head_size)
        cache = hotops.empty(shape, dtype, device).transpose(3, 4)
        self._caches = [(cache[layer, 0], cache[layer, 1]) for layer in range(config.layers)]

    def forward(self, step: Step) -> Tensor:
        """Gives the final state of each of the step's tokens, in float32, and caches their keys."""
        tokens, positions, slots, query_starts, key_starts, page_table, max_q, max_k = step
        buffers = self._first_rows(tokens.shape[0])
        hidden, wide, residual, qkv, q, k, v, attended, attended_heads, gate_up, gated = buffers
        eps, head_size, narrow = self._config.norm_eps, self._config.head_size, self._narrow

        def add_and_norm(weight: Tensor) -> None:
            """Adds the last block's result to `residual`, and leaves the next one's input."""
            if narrow:
                hotops.cast(hidden, wide)
            hotops.fused_add_rms_norm(wide, residual, weight, eps)
            if narrow:
                hotops.cast(wide, hidden)

        hotops.embedding(tokens, self._weights.embedding, hidden)
        hotops.fill(residual, 0, residual)
        for layer, (keys, values) in zip(self._weights.layers, self._caches, strict=True):
            add_and_norm(layer.attention_norm)
            hotops.linear(hidden, layer.qkv.weight, layer.qkv.bias, qkv)
            hotops.rotary_embedding(positions, q, k, self._cos_sin, head_size, is_neox=True)
            hotops.reshape_and_cache_flash(k, v, slots, None, None, "auto", keys, values)
            hotops.flash_attn_varlen_func(
                q,
                keys,
                values,
                query_starts,
                key_starts,
                block_table=page_table,
                max_seqlen_q=max_q,
                max_seqlen_k=max_k,
                causal=True,
                out=attended_heads,
            )
            hotops.linear(attended, layer.output.weight, layer.output.bias, hidden)

            add_and_norm(layer.mlp_norm)
            hotops.linear(hidden, layer.gate_up.weight, layer.gate_up.bias, gate_up)
            hotops.silu_and_mul(gate_up, gated)
            hotops.linear(gated, layer.down.weight, layer.down.bias, hidden)
        add_and_norm(self._weights.final_norm)
        return wide

    def _first_rows(self, rows: int) -> _Activations:
        if rows not in self._views:
            self._views[rows] = _Activations._make(buffer[:rows] for buffer in self._buffers)
        return self._views[rows]


def _make_activations(config: Config, rows: int, dtype: str, device: str) -> _Activations:
    def make(*shape: int, dtype: str = dtype) -> Tensor:
        return hotops.empty((rows, *shape), dtype, device)

    first_k, first_v = config.heads, config.heads + config.kv_heads
    qkv = make(first_v + config.kv_heads, config.head_size)
    attended = make(config.heads, config.head_size)
    hidden = make(config.hidden_size)
    return _Activations(
        hidden=hidden,
        wide=hidden if dtype == "float32" else make(config.hidden_size, dtype="float32"),
        residual=make(config.hidden_size, dtype="float32"),
        qkv=qkv.reshape((rows, -1)),
        q=qkv[:, :first_k],
        k=qkv[:, first_k:first_v],
        v=qkv[:, first_v:],
        attended=attended.reshape((rows, -1)),
        attended_heads=attended,
        gate_up=make(2 * config.intermediate_size),
        gated=make(config.intermediate_size),
    )


def _make_cos_sin(config: Config, positions: int, device: str) -> Tensor:
    """The rotary table: a constant of the model, like a weight."""
    angles = np.outer(np.arange(positions), config.rotary_frequencies)
    table = np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    on_device = hotops.empty(table.shape, "float32", device)
    hotops.copy(table, on_device)
    return on_device
