"""A block's attention, and the steps that it may take on queries and keys first."""

from collections.abc import Callable
from typing import Any

import numpy as np

import hotops
from hotops import Tensor
from hotops.llama._builder import Builder
from hotops.llama._paging import PAGE_SIZE
from hotops.llama._parts import Part, State, project
from hotops.llama._sharding import Axis, share_heads, whole

OnHeads = Callable[[State, Tensor, Tensor], object]  # changes queries and keys in place


def head_norms(layer: Builder) -> OnHeads:
    config = layer.config
    weights = [layer.norm_weight(role, config.head_size) for role in ("q_norm", "k_norm")]

    def run(state: State, q: Tensor, k: Tensor) -> None:
        for heads, weight in zip((q, k), weights, strict=True):
            hotops.rms_norm(heads, weight.value, config.norm_eps, heads)

    return run


def joint_norms(layer: Builder) -> OnHeads:
    """One norm over all the heads, which `attention` must be told it needs."""
    config = layer.config
    counts = {"q_norm": config.heads, "k_norm": config.kv_heads}
    weights = [layer.norm_weight(role, n * config.head_size) for role, n in counts.items()]

    def run(state: State, q: Tensor, k: Tensor) -> None:
        for heads, weight in zip((q, k), weights, strict=True):
            rows = heads.reshape((len(heads), -1))
            hotops.rms_norm(rows, weight.value, config.norm_eps, rows)

    return run


def rotary(layer: Builder) -> OnHeads:
    config, turning = layer.config, layer.config.rotaries[layer.number]
    size, is_neox = config.head_size, not config.rotary_interleaved

    def make_table() -> Tensor:
        if 0 < config.short_context < layer.longest:  # a longer sequence has rows of its own
            halves = turning.table(config.short_context), turning.table(layer.longest, True)
            values = np.vstack(halves)
        else:
            values = turning.table(layer.longest)
        hotops.copy(values, table := hotops.empty(values.shape, "float32", layer.ranks.device))
        return table

    table = layer.later(make_table, turning)
    return lambda state, q, k: hotops.rotary_embedding(
        state.step.positions, q, k, table.value, size, is_neox
    )


def attention(
    layer: Builder,
    *on_heads: OnHeads,
    needs_all_heads: bool = False,  # in `on_heads`, so every rank computes them
    has_sinks: bool = False,
    **options: Any,  # for `flash_attn_varlen_func`
) -> Part:
    config, index, size = layer.config, layer.number, layer.config.head_size
    q_axis, kv_axis = share_heads(config, layer.ranks, layer.block_of("output"))
    q_heads, kv_heads = (range(a.share[0] // size, a.share.stop // size) for a in (q_axis, kv_axis))
    # In this order because GGUF files often give the values another format.
    axes = {"k": kv_axis, "q": q_axis, "v": kv_axis}
    if needs_all_heads:
        axes |= {role: whole(axes[role].size) for role in "kq"}
    k_end, q_end, v_end = np.cumsum([len(axis.share) // size for axis in axes.values()]).tolist()
    hidden = whole(config.hidden_size)
    inputs = layer.projection(axes, hidden, config.qkv_bias)
    output = layer.projection({"output": hidden}, q_axis, config.output_bias)
    sinks = layer.vector("sinks", Axis(config.heads, q_heads)) if has_sinks else None
    kqv_buffer = layer.buffer("kqv", v_end, size)
    attended_buffer = layer.buffer("attended", len(q_heads), size)
    shape = (config.layers, 2, layer.pages, len(kv_heads), PAGE_SIZE, size)
    cache = layer.cache
    layer.later(lambda: cache.allocate(shape, layer.ranks.device, layer.is_quantized), "cache")
    window = config.windows[index]
    options["window_size"] = (window - 1, 0) if window < layer.longest else (-1, -1)

    def run(state: State) -> None:
        kqv = state.rows_of(kqv_buffer)
        k, q, v = kqv[:, :k_end], kqv[:, k_end:q_end], kqv[:, q_end:]
        project(state.hidden, inputs, kqv.reshape((len(kqv), -1)))
        for change in on_heads:
            change(state, q, k)
        if needs_all_heads:
            q, k = q[:, q_heads.start : q_heads.stop], k[:, kv_heads.start : kv_heads.stop]
        keys, values = cache.store(index, k, v, state.step.slots)
        if index == config.layers - 1 and (kept := len(state.step.kept_rows)) < len(q):
            state.drop_rows(q)  # of the others, no later token reads more than keys and values
            if not len(q := q[:kept]):
                return
        step, attended = state.step, state.rows_of(attended_buffer)
        hotops.flash_attn_varlen_func(
            q,
            keys,
            values,
            step.query_starts,
            step.key_starts,
            block_table=step.page_table,
            max_seqlen_q=step.longest_query,
            max_seqlen_k=step.key_bound,
            causal=True,
            out=attended,
            sinks=sinks.value if sinks else None,
            **options,
        )
        state.end_with(attended.reshape((len(q), -1)), output)

    return run
