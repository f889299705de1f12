"""A Mixtral expert layer, from the router's product to the weighted sum."""

import importlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import hotops
from hotops._bench.harness.arrays import Array, float64_of, repeating
from hotops._bench.workloads import references
from hotops._bench.workloads.base import Forms, Tensors, Workload, close_to, import_torch

EXPERTS, CHOSEN = 8, 2

# Calls take turns on this many inputs, so that no expert is chosen, and cached, every time.
_INPUTS = 16
# Between the logits of the last chosen expert and the next. Rounding then changes no choice.
_LEAST_MARGIN = 0.1
_CHECKED_TOKENS = 32
# transformers' batched_mm copies an expert for each choice: gigabytes for a long input.
_MOST_BATCHED_TOKENS = 8


class _Weights(NamedTuple):
    router: Any  # [experts, hidden]
    gate_up: Any  # [experts, 2 * inner, hidden]
    down: Any  # [experts, hidden, inner]


def expert_layer(
    tensors: Tensors, library: str, dtype: str, tokens: int, hidden: int, inner: int
) -> Workload:
    """Only a form's first call is checked: the later ones go on to other inputs."""
    values = _Weights(
        _weight(1, EXPERTS, hidden),
        _weight(2, EXPERTS, 2 * inner, hidden),
        _weight(3, EXPERTS, hidden, inner),
    )
    batches = _clearly_routed(values.router, _INPUTS * tokens).reshape(_INPUTS, tokens, hidden)
    weights = _Weights(*(tensors.holding(each, dtype) for each in values))
    inputs = [tensors.holding(batch, dtype) for batch in batches]
    forms: Forms
    if library == "hotops":
        forms = {"layer": _in_turn(_hotops_layer(tensors, weights, dtype, tokens), inputs)}
    else:
        kinds = ["eager", "grouped_mm"] + ["batched_mm"] * (tokens <= _MOST_BATCHED_TOKENS)
        forms = {
            f"transformers/{kind}": _in_turn(_transformers_layer(weights, kind), inputs)
            for kind in kinds
        }
    checked = slice(None, None, math.ceil(tokens / _CHECKED_TOKENS))
    expected = _reference(float64_of(batches[0, checked]), values)
    return Workload(forms, close_to(expected, dtype, lambda result: float64_of(result)[checked]))


def _weight(seed: int, *shape: int) -> Array:
    """Scaled by a power of two, to keep the size of an input and the bits of the values."""
    values = repeating(seed, *shape)
    values *= 2.0 ** -round(math.log2(shape[-1]) / 2)
    return values


def _clearly_routed(router: Array, count: int) -> Array:
    candidates = repeating(4, 2 * count + 64, router.shape[1])
    logits = np.sort(candidates @ router.T)
    is_clear = logits[:, -CHOSEN] - logits[:, -CHOSEN - 1] > _LEAST_MARGIN
    return np.asarray(candidates[is_clear][:count])


def _in_turn(layer: Callable[[Any], Any], inputs: Sequence[Any]) -> Callable[[], Any]:
    turns = itertools.cycle(inputs)
    return lambda: layer(next(turns))


def _hotops_layer(
    tensors: Tensors, weights: _Weights, dtype: str, tokens: int
) -> Callable[[Any], Any]:
    router, gate_up, down = weights
    _, hidden, inner = down.shape
    logits = tensors.unwritten((tokens, EXPERTS), dtype)
    shares = tensors.unwritten((tokens, CHOSEN), "float32")
    chosen, places, rows, offsets = (
        hotops.empty(shape, "int32", tensors.device)
        for shape in [*[(tokens, CHOSEN)] * 3, (EXPERTS + 1,)]
    )
    copies, both, gated, results = (
        tensors.unwritten((tokens * CHOSEN, width), dtype)
        for width in (hidden, 2 * inner, inner, hidden)
    )
    out = tensors.unwritten((tokens, hidden), dtype)

    def layer(x: Any) -> Any:
        hotops.linear(x, router, out=logits)
        hotops.topk_softmax(logits, None, None, True, shares, chosen, places)
        hotops.moe_permute(x, chosen, EXPERTS, copies, offsets, rows)
        hotops.grouped_linear(copies, gate_up, offsets, out=both)
        hotops.silu_and_mul(both, gated)
        hotops.grouped_linear(gated, down, offsets, out=results)
        return hotops.moe_unpermute(results, rows, shares, out)

    return layer


def _transformers_layer(weights: _Weights, kind: str) -> Callable[[Any], Any]:
    torch, _ = import_torch()
    mixtral = importlib.import_module("transformers.models.mixtral.modeling_mixtral")
    _, hidden, inner = weights.down.shape
    config = mixtral.MixtralConfig(
        hidden_size=hidden,
        intermediate_size=inner,
        num_local_experts=EXPERTS,
        num_experts_per_tok=CHOSEN,
        experts_implementation=kind,
    )
    with torch.device("meta"):
        block = mixtral.MixtralSparseMoeBlock(config).eval()
    names = ["gate.weight", "experts.gate_up_proj", "experts.down_proj"]
    block.load_state_dict(dict(zip(names, weights, strict=True)), assign=True)
    block.requires_grad_(False)

    def layer(x: Any) -> Any:
        with torch.inference_mode():
            return block(x[None])[0]

    return layer


def _reference(x: Array, weights: _Weights) -> Array:
    logits = x @ weights.router.T
    chosen = np.argsort(logits)[:, -CHOSEN:]
    shares = references.softmax(np.take_along_axis(logits, chosen, 1))
    out = np.zeros_like(x)
    for expert in np.unique(chosen):
        tokens, places = np.nonzero(chosen == expert)
        result = (
            references.silu_and_mul(x[tokens] @ weights.gate_up[expert].T) @ weights.down[expert].T
        )
        out[tokens] += shares[tokens, places, None] * result
    return out
