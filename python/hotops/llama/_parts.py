"""What blocks are made of. Each function asks for its weights and buffers, and gives what runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import hotops
from hotops import Tensor
from hotops.llama._builder import Builder, Later, Projection
from hotops.llama._paging import PAGE_SIZE, Step
from hotops.llama._ranks import AddUp
from hotops.llama._sharding import share_features, share_heads, whole


@dataclass
class State:
    """What goes from part to part, with a row for each token."""

    step: Step
    add_up: AddUp | None  # None on a single rank
    residual: Tensor  # float32: as a running sum, it would gather most of the rounding error
    wide: Tensor  # float32: a norm's result, or one that is still to be added to `residual`
    hidden: Tensor  # `wide` in the model's dtype, and the same memory if that is float32
    has_result: bool = False

    def rows_of(self, buffer: Later[Tensor]) -> Tensor:
        return buffer.value[: len(self.hidden)]

    def narrow(self) -> None:
        if self.hidden.dtype != "float32":
            hotops.cast(self.wide, self.hidden)

    def gather(self) -> None:
        """Makes `wide` the sum of the ranks' results in `hidden`."""
        if self.hidden.dtype != "float32":
            hotops.cast(self.hidden, self.wide)
        if self.add_up:
            self.add_up(self.wide)
        self.has_result = True

    def drop_rows(self, q: Tensor) -> None:
        """Goes on with the step's kept rows alone, which ascend."""
        kept = self.step.kept_rows
        for place, row in enumerate(kept):
            if place != row:
                hotops.copy(q[row], q[place])
                hotops.copy(self.residual[row], self.residual[place])
        self.step = self.step._replace(query_starts=self.step.kept_starts, longest_query=1)
        self.residual, self.wide, self.hidden = (
            tensor[: len(kept)] for tensor in (self.residual, self.wide, self.hidden)
        )


Part = Callable[[State], None]
Operator = Callable[..., object]
OnHeads = Callable[[State, Tensor, Tensor], object]  # changes queries and keys in place


def project(input: Tensor, projection: Projection, out: Tensor) -> None:
    for weight, format, columns, bias in projection.value:
        part = out if len(projection.value) == 1 else out[:, columns]
        if format:
            hotops.quantized_linear(input, weight, format, bias, part)
        else:
            hotops.linear(input, weight, bias, part)


def norm(layer: Builder, role: str) -> Part:
    """Adds the last result to the residual stream, and leaves its norm for the next part."""
    weight, eps = layer.vector(role, layer.config.hidden_size), layer.config.norm_eps
    is_final = layer.index is None

    def run(state: State) -> None:
        if state.has_result:
            hotops.fused_add_rms_norm(state.wide, state.residual, weight.value, eps)
        else:
            hotops.rms_norm(state.residual, weight.value, eps, state.wide)
        state.has_result = False
        if not is_final:
            state.narrow()

    return run


def head_norms(layer: Builder) -> OnHeads:
    config = layer.config
    weights = [layer.vector(role, config.head_size) for role in ("q_norm", "k_norm")]

    def run(state: State, q: Tensor, k: Tensor) -> None:
        for heads, weight in zip((q, k), weights, strict=True):
            hotops.rms_norm(heads, weight.value, config.norm_eps, heads)

    return run


def rotary(layer: Builder, frequencies: tuple[float, ...] = ()) -> OnHeads:
    frequencies = frequencies or layer.config.rotary_frequencies
    size, is_neox = layer.config.head_size, not layer.config.rotary_interleaved

    def make_table() -> Tensor:
        angles = np.outer(np.arange(layer.longest), frequencies)
        values = np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)
        hotops.copy(values, table := hotops.empty(values.shape, "float32", layer.ranks.device))
        return table

    table = layer.later(make_table, ("rotary", frequencies))
    return lambda state, q, k: hotops.rotary_embedding(
        state.step.positions, q, k, table.value, size, is_neox
    )


def attention(layer: Builder, *on_heads: OnHeads, **options: Any) -> Part:
    """`options` go to `flash_attn_varlen_func`."""
    config, index, size = layer.config, layer.index or 0, layer.config.head_size
    q_axis, kv_axis = share_heads(config, layer.ranks, layer.block_of("output"))
    heads, kv_heads = len(q_axis.share) // size, len(kv_axis.share) // size
    hidden = whole(config.hidden_size)
    # In this order because GGUF files often give the values another format.
    inputs = layer.projection({"k": kv_axis, "q": q_axis, "v": kv_axis}, hidden, config.qkv_bias)
    output = layer.projection({"output": hidden}, q_axis, config.output_bias)
    kqv_buffer = layer.buffer("kqv", heads + 2 * kv_heads, size)
    attended_buffer = layer.buffer("attended", heads, size)
    # The operators index a page by token, then head. In memory the head comes first, so that
    # attention reads each head's keys as one run.
    shape = (config.layers, 2, layer.pages, kv_heads, PAGE_SIZE, size)
    caches = layer.empty("caches", shape, layer.dtype)
    cache = layer.later(lambda: [caches.value[index, half].transpose(1, 2) for half in (0, 1)])
    window = config.windows[index]
    options["window_size"] = (window - 1, 0) if window < layer.longest else (-1, -1)

    def run(state: State) -> None:
        kqv, (keys, values) = state.rows_of(kqv_buffer), cache.value
        k, q, v = kqv[:, :kv_heads], kqv[:, kv_heads:-kv_heads], kqv[:, -kv_heads:]
        project(state.hidden, inputs, kqv.reshape((len(kqv), -1)))
        for change in on_heads:
            change(state, q, k)
        hotops.reshape_and_cache_flash(k, v, state.step.slots, None, None, "auto", keys, values)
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
            **options,
        )
        project(attended.reshape((len(q), -1)), output, state.hidden)
        state.gather()

    return run


def mlp(layer: Builder, activate: Operator = hotops.silu_and_mul, width: int = 0) -> Part:
    inner, gate_up, down = _gated_weights(layer, "", width, layer.config.mlp_bias)
    buffers = layer.buffer("gate_up", 2 * inner), layer.buffer("gated", inner)

    def run(state: State) -> None:
        both, gated = map(state.rows_of, buffers)
        project(state.hidden, gate_up, both)
        activate(both, out=gated)
        project(gated, down, state.hidden)
        state.gather()

    return run


def _softmax_route(logits: Tensor, shares: Tensor, chosen: Tensor, unused: Tensor) -> None:
    hotops.topk_softmax(logits, None, None, True, shares, chosen, unused)


def experts(
    layer: Builder, activate: Operator = hotops.silu_and_mul, route: Operator = _softmax_route
) -> Part:
    """Routing stays on the device, and no shape depends on it, so a step can be replayed."""
    count, each = layer.config.experts, layer.config.experts_per_token
    # The router stays as it is stored: a rounding there can send a token to another expert.
    router = layer.stack({"router": whole(count)}, whole(layer.config.hidden_size), "float32")
    inner, gate_up, down = _gated_weights(layer, "experts_", 0, False, count)
    offsets = layer.empty("offsets", (count + 1,), "int32")
    by_token = [
        layer.buffer("router", count, dtype="float32"),
        layer.buffer("shares", each, dtype="float32"),
        *(layer.buffer(name, each, dtype="int32") for name in ("chosen", "unused", "places")),
    ]
    widths = {"copies": layer.config.hidden_size, "gate_up": 2 * inner, "gated": inner}
    by_copy = [layer.buffer(name, each, size) for name, size in widths.items()]

    def by_expert(input: Tensor, projection: Projection, out: Tensor) -> None:
        for weights, format, columns, _ in projection.value:
            hotops.grouped_linear(input, weights, offsets.value, format, out[:, columns])

    def run(state: State) -> None:
        logits, shares, chosen, unused, places = map(state.rows_of, by_token)
        copies, both, gated = (state.rows_of(b).reshape((len(logits) * each, -1)) for b in by_copy)
        project(state.wide, router, logits)
        route(logits, shares, chosen, unused)
        hotops.moe_permute(state.hidden, chosen, count, copies, offsets.value, places)
        by_expert(copies, gate_up, both)
        activate(both, out=gated)
        by_expert(gated, down, copies)
        hotops.moe_unpermute(copies, places, shares, state.hidden)
        state.gather()

    return run


def _gated_weights(
    layer: Builder, prefix: str, width: int, bias: bool, count: int = 0
) -> tuple[int, Projection, Projection]:
    """Gives the rank's share of `width`, the gate stacked on up, and down."""
    gate, up, down = (prefix + role for role in ("gate", "up", "down"))
    width = width or layer.config.intermediate_size
    inner = share_features("an MLP", width, layer.ranks, layer.block_of(down))
    hidden = whole(layer.config.hidden_size)
    gate_up = layer.projection({gate: inner, up: inner}, hidden, bias, count)
    return len(inner.share), gate_up, layer.projection({down: hidden}, inner, bias, count)
