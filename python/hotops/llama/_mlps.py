"""A block's MLP, or its experts and their routing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import hotops
from hotops import Tensor
from hotops.llama._builder import Builder, Projection
from hotops.llama._parts import Part, State, project
from hotops.llama._sharding import share_features, whole

Route = Callable[[State, Tensor, Tensor], None]  # writes each token's shares, and its experts
Experts = Callable[[Tensor, Tensor], None]  # replaces the rows that `moe_permute` gives

_ACTIVATIONS: dict[str, Callable[..., object]] = {
    "silu_and_mul": hotops.silu_and_mul,
    "gelu_tanh_and_mul": partial(hotops.gelu_and_mul, approximate="tanh"),
}


def mlp(layer: Builder, activation: str = "silu_and_mul") -> Part:
    gate, down = _first_half(layer, activation, "", layer.config.intermediate_size)
    return lambda state: state.end_with(gate(state), down)


def router(layer: Builder, bias: bool = False) -> Callable[[State], Tensor]:
    """It is never quantized, and gives float32: a rounding can send a token to another expert."""
    count, hidden = layer.config.experts, whole(layer.config.hidden_size)
    weight = layer.projection({"router": whole(count)}, hidden, bias, may_quantize=False)
    buffer = layer.buffer("router", count, dtype="float32")

    def logits(state: State) -> Tensor:
        project(state.hidden, weight, out := state.rows_of(buffer))
        return out

    return logits


def softmax_route(layer: Builder, renormalize: bool = True, bias: bool = False) -> Route:
    logits = router(layer, bias)
    unused = layer.buffer("unused", layer.config.experts_per_token, dtype="int32")

    def route(state: State, shares: Tensor, chosen: Tensor) -> None:
        outputs = shares, chosen, state.rows_of(unused)
        hotops.topk_softmax(logits(state), None, None, renormalize, *outputs)

    return route


def gated_experts(layer: Builder, width: int) -> Experts:
    inner, gate_up, down = _gated_weights(layer, "experts_", width, layer.config.experts)
    buffers = layer.copies("gate_up", 2 * inner), layer.copies("gated", inner)

    def run(copies: Tensor, offsets: Tensor) -> None:
        both, gated = (buffer.value[: len(copies)] for buffer in buffers)
        _gate(partial(by_expert, copies, offsets), gate_up, "silu_and_mul", both, gated)
        by_expert(gated, offsets, down, copies)

    return run


def experts(layer: Builder, route: Route, compute: Experts, shared_width: int = 0) -> Part:
    """Routing stays on the device, and no shape depends on it, so a step can be replayed."""
    count, each = layer.config.experts, layer.config.experts_per_token
    offsets = layer.empty("offsets", (count + 1,), "int32")
    dtypes = {"shares": "float32", "chosen": "int32", "places": "int32"}
    by_token = [layer.buffer(name, each, dtype=dtype) for name, dtype in dtypes.items()]
    buffer = layer.copies("copies", layer.config.hidden_size)
    shared = _first_half(layer, "silu_and_mul", "shared_", shared_width) if shared_width else None

    def run(state: State) -> None:
        shares, chosen, places = map(state.rows_of, by_token)
        hidden, copies = state.hidden, buffer.value[: len(shares) * each]
        route(state, shares, chosen)
        hotops.moe_permute(hidden, chosen, count, copies, offsets.value, places)
        compute(copies, offsets.value)
        if shared:
            gate, down = shared
            gated = gate(state)
        hotops.moe_unpermute(copies, places, shares, hidden)
        if shared:
            project(gated, down, hidden, residual=hidden)
        state.gather()

    return run


def by_expert(
    input: Tensor, offsets: Tensor, projection: Projection, out: Tensor, **epilogue: Any
) -> None:
    for weights, format, columns, bias, _ in projection.value:
        part = out if len(projection.value) == 1 else out[:, columns]
        hotops.grouped_linear(input, weights, offsets, format, part, bias=bias, **epilogue)


def _first_half(
    layer: Builder, activation: str, prefix: str, width: int
) -> tuple[Callable[[State], Tensor], Projection]:
    """Gives what computes an MLP up to its last product, and the weight of that."""
    inner, gate_up, down = _gated_weights(layer, prefix, width)
    buffers = layer.buffer("gate_up", 2 * inner), layer.buffer("gated", inner)

    def gate(state: State) -> Tensor:
        both, gated = map(state.rows_of, buffers)
        _gate(partial(project, state.hidden), gate_up, activation, both, gated)
        return gated

    return gate, down


def _gate(
    product: Callable[..., None], gate_up: Projection, activation: str, both: Tensor, out: Tensor
) -> None:
    if len(gate_up.value) == 1:
        product(gate_up, out, activation=activation)
    else:  # the gate and up differ in format
        product(gate_up, both)
        _ACTIVATIONS[activation](both, out=out)


def _gated_weights(
    layer: Builder, prefix: str, width: int, count: int = 0
) -> tuple[int, Projection, Projection]:
    """Gives the rank's share of `width`, the gate stacked on up, and down."""
    gate, up, down = (prefix + role for role in ("gate", "up", "down"))
    inner = share_features("an MLP", width, layer.ranks, layer.block_of(down))
    hidden, bias = whole(layer.config.hidden_size), layer.config.mlp_bias
    gate_up = layer.projection({gate: inner, up: inner}, hidden, bias, count)
    return len(inner.share), gate_up, layer.projection({down: hidden}, inner, bias, count)
