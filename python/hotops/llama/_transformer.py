"""The forward pass. Prefill and decode are the same code on different numbers of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import hotops
from hotops import Tensor
from hotops.llama._config import Config
from hotops.llama._mlp import Experts, Mlp
from hotops.llama._paging import PAGE_SIZE, Step
from hotops.llama._projection import project
from hotops.llama._weights import Layer, Weights

AddUp = Callable[[Tensor], None]  # replaces each rank's tensor with the sum of them all


class _Activations(NamedTuple):
    """Buffers with a row for each token, shared by all layers."""

    hidden: Tensor
    wide: Tensor  # hidden in float32, and the same memory if it is so already
    residual: Tensor  # float32: as a running sum, it would gather most of the rounding error
    blocks: Tensor  # rows of the embedding table, if that is quantized
    kqv: Tensor
    k: Tensor  # k, q and v are views of kqv, by head
    q: Tensor
    v: Tensor
    attended: Tensor
    attended_heads: Tensor  # a view of attended

    def first_rows(self, rows: int) -> "_Activations":
        return _Activations._make(buffer[:rows] for buffer in self)


class Transformer:
    def __init__(
        self, config: Config, weights: Weights, pages: int, max_rows: int, dtype: str, device: str
    ) -> None:
        self._config = config
        self._weights = weights
        self._narrow = dtype != "float32"
        self._buffers = _make_activations(config, weights, max_rows, dtype, device)
        sizes = len(weights.shard.inner), max_rows, dtype, device
        self._mlp = Experts(config, *sizes) if config.experts else Mlp(*sizes)
        self._cos_sin = _make_cos_sin(config, min(config.context_length, pages * PAGE_SIZE), device)
        # The operators index a page by token, then head. In memory the head comes first, so that
        # attention reads each head's keys as one run.
        shape = (config.layers, 2, pages, len(weights.shard.kv_heads), PAGE_SIZE, config.head_size)
        cache = hotops.empty(shape, dtype, device).transpose(3, 4)
        self._caches = [(cache[layer, 0], cache[layer, 1]) for layer in range(config.layers)]

    def forward(self, step: Step, add_up: AddUp) -> Tensor:
        """Caches the step's keys, and gives the final state of its kept rows, in float32."""
        buffers, layers = self._buffers.first_rows(len(step.tokens)), self._weights.layers
        self._embed(step.tokens, buffers)
        for index, layer in enumerate(layers):
            is_last = layer is layers[-1]
            self._cache_keys(layer, index, step, buffers)
            if is_last and len(step.kept_rows) < len(step.tokens):
                # Of the other rows, no later token reads more than the keys and values.
                buffers = _keep_rows(buffers, step.kept_rows)
                step = step._replace(query_starts=step.kept_starts, longest_query=1)
                if not step.kept_rows:
                    break
            self._attend(layer, index, step, buffers)
            self._add_and_norm(layer.mlp_norm, buffers, add_up)
            self._mlp.apply(layer, buffers.hidden, buffers.wide)
            next_norm = self._weights.final_norm if is_last else layers[index + 1].attention_norm
            self._add_and_norm(next_norm, buffers, add_up, narrows=not is_last)
        return buffers.wide

    def write_logits(self, states: Tensor, logits: Tensor, add_up: AddUp) -> None:
        shard = self._weights.shard
        if shard.is_whole:
            project(states, self._weights.head, logits)
        else:
            # A sum with zeros gathers shares of any size, and is exact.
            hotops.fill(logits, 0, logits)
            project(states, self._weights.head, logits[:, shard.vocab.start : shard.vocab.stop])
            add_up(logits)

    def _embed(self, tokens: Tensor, buffers: _Activations) -> None:
        """Starts `residual`, and leaves the first block's input."""
        table, norm = self._weights.embedding, self._weights.layers[0].attention_norm
        hotops.embedding(tokens, table.weight, buffers.blocks if table.format else buffers.residual)
        if table.format:
            hotops.dequantize(buffers.blocks, table.format, buffers.residual)
        hotops.rms_norm(buffers.residual, norm, self._config.norm_eps, buffers.wide)
        if self._narrow:
            hotops.cast(buffers.wide, buffers.hidden)

    def _cache_keys(self, layer: Layer, index: int, step: Step, buffers: _Activations) -> None:
        config, q, k = self._config, buffers.q, buffers.k
        project(buffers.hidden, layer.kqv, buffers.kqv)
        if layer.qk_norms:
            for heads, weight in zip((q, k), layer.qk_norms, strict=True):
                hotops.rms_norm(heads, weight, config.norm_eps, heads)
        is_neox = not config.rotary_interleaved
        hotops.rotary_embedding(step.positions, q, k, self._cos_sin, config.head_size, is_neox)
        keys, values = self._caches[index]
        hotops.reshape_and_cache_flash(k, buffers.v, step.slots, None, None, "auto", keys, values)

    def _attend(self, layer: Layer, index: int, step: Step, buffers: _Activations) -> None:
        (keys, values), window = self._caches[index], self._config.windows[index]
        hotops.flash_attn_varlen_func(
            buffers.q,
            keys,
            values,
            step.query_starts,
            step.key_starts,
            block_table=step.page_table,
            max_seqlen_q=step.longest_query,
            max_seqlen_k=step.key_bound,
            causal=True,
            window_size=(window - 1, 0) if window < len(self._cos_sin) else (-1, -1),
            out=buffers.attended_heads,
        )
        project(buffers.attended, layer.output, buffers.hidden)

    def _add_and_norm(
        self, weight: Tensor, buffers: _Activations, add_up: AddUp, narrows: bool = True
    ) -> None:
        """Adds the last block's result to `residual`, and leaves the next one's input."""
        if self._narrow:
            hotops.cast(buffers.hidden, buffers.wide)
        if not self._weights.shard.is_whole:
            add_up(buffers.wide)
        hotops.fused_add_rms_norm(buffers.wide, buffers.residual, weight, self._config.norm_eps)
        if self._narrow and narrows:
            hotops.cast(buffers.wide, buffers.hidden)


def _keep_rows(buffers: _Activations, rows: list[int]) -> _Activations:
    """Moves `rows`, which ascend, to the front of the buffers that are still to be read."""
    for place, row in enumerate(rows):
        if place != row:
            hotops.copy(buffers.q[row], buffers.q[place])
            hotops.copy(buffers.residual[row], buffers.residual[place])
    return buffers.first_rows(len(rows))


def _make_activations(
    config: Config, weights: Weights, rows: int, dtype: str, device: str
) -> _Activations:
    def make(*shape: int, dtype: str = dtype) -> Tensor:
        return hotops.empty((rows, *shape), dtype, device)

    heads, kv_heads = len(weights.shard.heads), len(weights.shard.kv_heads)
    kqv = make(heads + 2 * kv_heads, config.head_size)
    attended = make(heads, config.head_size)
    hidden = make(config.hidden_size)
    table = weights.embedding
    return _Activations(
        hidden=hidden,
        wide=hidden if dtype == "float32" else make(config.hidden_size, dtype="float32"),
        residual=make(config.hidden_size, dtype="float32"),
        blocks=make(table.weight.shape[1] if table.format else 0, dtype="uint8"),
        kqv=kqv.reshape((rows, -1)),
        k=kqv[:, :kv_heads],
        q=kqv[:, kv_heads:-kv_heads],
        v=kqv[:, -kv_heads:],
        attended=attended.reshape((rows, -1)),
        attended_heads=attended,
    )


def _make_cos_sin(config: Config, positions: int, device: str) -> Tensor:
    """The rotary table: a constant of the model, like a weight."""
    angles = np.outer(np.arange(positions), config.rotary_frequencies)
    table = np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    on_device = hotops.empty(table.shape, "float32", device)
    hotops.copy(table, on_device)
    return on_device
