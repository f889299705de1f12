"""What blocks are made of. Each function asks for its weights and buffers, and gives what runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
    wide: Tensor  # float32: a part's result, for the next to change or to add to `residual`
    hidden: Tensor  # a norm's result in the model's dtype; the same memory if that is float32
    result: Tensor | None = None  # whichever of the two is still to be added
    next_part: "Part | None" = None

    def rows_of(self, buffer: Later[Tensor]) -> Tensor:
        return buffer.value[: len(self.hidden)]

    def end_with(self, input: Tensor, projection: Projection) -> None:
        """Makes the product the part's result, by the shortest way to the next part."""
        norm = self.next_part if isinstance(self.next_part, Norm) and not self.add_up else None
        if norm and self.hidden.dtype == "float32":
            project(input, projection, self.residual, residual=self.residual)
        elif norm and not norm.is_wide:
            project(input, projection, self.hidden)
            self.result = self.hidden
        else:
            project(input, projection, self.wide)
            self.gather()

    def gather(self) -> None:
        """Makes the sum of the ranks' `wide` the part's result."""
        if self.add_up:
            self.add_up(self.wide)
        self.result = self.wide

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


def project(input: Tensor, projection: Projection, out: Tensor, **epilogue: Any) -> None:
    for weight, format, columns, bias in projection.value:
        part = out if len(projection.value) == 1 else out[:, columns]
        if format:
            hotops.quantized_linear(input, weight, format, bias, part, **epilogue)
        else:
            hotops.linear(input, weight, bias, part, **epilogue)


class Norm:
    """Adds the last result to the residual stream, and leaves its norm for the next part."""

    def __init__(self, layer: Builder, role: str) -> None:
        self._weight, self._eps = (
            layer.vector(role, layer.config.hidden_size),
            layer.config.norm_eps,
        )
        self._is_final = layer.index is None
        # The vocabulary's projection and the experts' routers read it in float32, from `wide`.
        self.is_wide = self._is_final or layer.config.experts > 0

    def __call__(self, state: State) -> None:
        result, state.result = state.result, None
        if result is None:
            hotops.rms_norm(state.residual, self._weight.value, self._eps, result := state.wide)
        else:
            hotops.fused_add_rms_norm(result, state.residual, self._weight.value, self._eps)
        if result.dtype != state.hidden.dtype and not self._is_final:
            hotops.cast(result, state.hidden)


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
    shape = (config.layers, 2, layer.pages, kv_heads, PAGE_SIZE, size)
    cache = layer.cache
    layer.later(lambda: cache.allocate(shape, layer.ranks.device, layer.is_quantized), "cache")
    window = config.windows[index]
    options["window_size"] = (window - 1, 0) if window < layer.longest else (-1, -1)

    def run(state: State) -> None:
        kqv = state.rows_of(kqv_buffer)
        k, q, v = kqv[:, :kv_heads], kqv[:, kv_heads:-kv_heads], kqv[:, -kv_heads:]
        project(state.hidden, inputs, kqv.reshape((len(kqv), -1)))
        for change in on_heads:
            change(state, q, k)
        spare = state.rows_of(attended_buffer)[:, :kv_heads]
        keys, values = cache.store(index, k, v, state.step.slots, spare)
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
        state.end_with(attended.reshape((len(q), -1)), output)

    return run


def mlp(layer: Builder, activation: str = "silu_and_mul", width: int = 0) -> Part:
    inner, gate_up, down = _gated_weights(layer, "", width, layer.config.mlp_bias)
    buffers = layer.buffer("gate_up", 2 * inner), layer.buffer("gated", inner)

    def run(state: State) -> None:
        both, gated = map(state.rows_of, buffers)
        _gate(partial(project, state.hidden), gate_up, activation, both, gated)
        state.end_with(gated, down)

    return run


def _softmax_route(logits: Tensor, shares: Tensor, chosen: Tensor, unused: Tensor) -> None:
    hotops.topk_softmax(logits, None, None, True, shares, chosen, unused)


def experts(
    layer: Builder, activation: str = "silu_and_mul", route: Operator = _softmax_route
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

    def by_expert(input: Tensor, projection: Projection, out: Tensor, **epilogue: Any) -> None:
        for weights, format, columns, _ in projection.value:
            part = out if len(projection.value) == 1 else out[:, columns]
            hotops.grouped_linear(input, weights, offsets.value, format, part, **epilogue)

    def run(state: State) -> None:
        logits, shares, chosen, unused, places = map(state.rows_of, by_token)
        copies, both, gated = (state.rows_of(b).reshape((len(logits) * each, -1)) for b in by_copy)
        project(state.wide, router, logits)
        route(logits, shares, chosen, unused)
        hotops.moe_permute(state.hidden, chosen, count, copies, offsets.value, places)
        _gate(partial(by_expert, copies), gate_up, activation, both, gated)
        by_expert(gated, down, copies)
        hotops.moe_unpermute(copies, places, shares, state.hidden)
        if state.hidden.dtype != "float32":
            hotops.cast(state.hidden, state.wide)
        state.gather()

    return run


def _gate(
    product: Operator, gate_up: Projection, activation: str, both: Tensor, out: Tensor
) -> None:
    if len(gate_up.value) == 1:
        product(gate_up, out, activation=activation)
    else:  # the gate and up differ in format
        product(gate_up, both)
        getattr(hotops, activation)(both, out=out)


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
