"""Convolutions, and the linear attention of Qwen3-Next."""

import importlib
import inspect
import math
from typing import Any, NamedTuple

import numpy as np

import hotops
from hotops._bench.harness.arrays import float64_of, normal
from hotops._bench.workloads.base import Tensors, Workload, close_to, import_torch


class Layer(NamedTuple):
    input: tuple[int, ...]
    weight: tuple[int, ...]
    stride: int
    padding: int
    groups: int = 1


def layers(quick: bool) -> dict[str, Layer]:
    frames, pixels, channels = (16, 32, 32) if quick else (3000, 224, 2048)
    return {
        "whisper-tiny-conv1": Layer((1, 80, frames), (384, 80, 3), 1, 1),
        "whisper-tiny-conv2": Layer((1, 384, frames), (384, 384, 3), 2, 1),
        "vit-base-patches": Layer((1, 3, pixels, pixels), (768, 3, 16, 16), 16, 0),
        "depthwise-conv1d": Layer((1, channels, channels), (channels, 1, 4), 1, 3, channels),
    }


def convolution(tensors: Tensors, library: str, layer: Layer) -> Workload:
    x = tensors.holding(normal(1, *layer.input), "float32")
    scale = math.prod(layer.weight[1:]) ** -0.5
    weight = tensors.holding(normal(2, *layer.weight) * scale, "float32")
    bias = tensors.holding(normal(3, layer.weight[0]), "float32")
    name, settings = f"conv{len(layer.weight) - 2}d", (layer.stride, layer.padding, 1, layer.groups)
    ours, theirs = getattr(hotops, name), getattr(import_torch()[1], name)
    expected = theirs(x.double(), weight.double(), bias.double(), *settings).numpy()
    out = tensors.unwritten(expected.shape, "float32")
    forms = {name: lambda: ours(x, weight, bias, *settings, out)}
    if library == "torch":
        forms = {name: lambda: theirs(x, weight, bias, *settings)}
    return Workload(forms, close_to(expected, "float32"))


def gated_delta_rule(
    tensors: Tensors, library: str, dtype: str, tokens: int, heads: int, size: int
) -> Workload:
    """One sequence that goes on from a float32 state, with two value heads for each key head."""
    torch, functional = import_torch()
    q, k = (tensors.holding(normal(seed, tokens, heads // 2, size), dtype) for seed in (1, 2))
    v = tensors.holding(normal(3, tokens, heads, size), dtype)
    a, b = (tensors.holding(normal(seed, tokens, heads), dtype) for seed in (4, 5))
    log_rates = tensors.holding(np.linspace(-4, 2, heads, dtype=np.float32), "float32")
    step_biases = tensors.holding(normal(6, heads), "float32")
    first_state = tensors.holding(normal(7, 1, heads, size, size), "float32")

    def decays() -> Any:
        return -log_rates.exp() * functional.softplus(a.float() + step_biases)

    # Only the first key head is checked, since a reference in float64 goes token by token.
    queries, keys = (
        x / np.sqrt(np.square(x).sum(-1, keepdims=True) + 1e-6)
        for x in (float64_of(q[:, 0]), float64_of(k[:, 0]))
    )
    values, state = float64_of(v[:, :2]), float64_of(first_state[0, :2])
    kept, written = float64_of(decays()[:, :2].exp()), float64_of(b[:, :2].double().sigmoid())
    expected = np.empty_like(values)
    for t in range(tokens):
        state = state * kept[t, :, None, None]
        state += ((values[t] - state @ keys[t]) * written[t, :, None])[..., None] * keys[t]
        expected[t] = state @ queries[t] / math.sqrt(size)
    check = close_to(expected, dtype, lambda result: result[:, :2])

    if library == "hotops":
        states, starts = first_state.clone(), torch.tensor([0, tokens])
        out = tensors.unwritten((tokens, heads, size), dtype)
        arguments = (q, k, v, a, b, log_rates, step_biases, states, starts)
        forms = {"gated_delta_rule": lambda: hotops.gated_delta_rule(*arguments, out=out)}
        return Workload(forms, check, lambda: states.copy_(first_state))

    model = importlib.import_module("transformers.models.qwen3_next.modeling_qwen3_next")
    name = f"torch_{'recurrent' if tokens == 1 else 'chunk'}_gated_delta_rule"
    rule, their_state = inspect.unwrap(getattr(model, name)), first_state.mT.contiguous()

    def by_transformers() -> Any:
        repeated = (x.repeat_interleave(2, 1)[None] for x in (q, k))
        return rule(
            *(*repeated, v[None], decays()[None], b.sigmoid()[None]),
            initial_state=their_state,
            output_final_state=True,
            use_qk_l2norm_in_kernel=True,
        )[0][0]

    return Workload({name: by_transformers}, check)
