"""causal_conv1d and gated_delta_rule against float64, and a whole layer against transformers."""

import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import hotops
from support import assert_close, assert_same_bits, layouts, random_values, to_torch
from support.examples import example_of, map_uses

DTYPES = st.sampled_from([torch.float32, torch.float16, torch.bfloat16])
each_operator = pytest.mark.parametrize("operator", ["causal_conv1d", "gated_delta_rule"])


class Batch:
    """Random sequences, with padding, empty ones, and tokens before and after them."""

    def __init__(self, target, data):
        self.target, self.data, self._seeds = target, data, itertools.count()
        lengths = data.draw(st.lists(st.sampled_from([1, 2, 0, 5, 35]), min_size=1, max_size=3))
        self.starts = list(itertools.accumulate(lengths, initial=data.draw(st.integers(0, 1))))
        self.tokens, self.slot_count = self.starts[-1] + data.draw(st.integers(0, 1)), 3
        self.slots, self.flags = list(range(len(lengths))), [True] * len(lengths)
        index = data.draw(st.sampled_from([torch.int32, torch.int64]))
        self.arguments = {"cu_seqlens": self._place(self.starts, index)}
        if data.draw(st.integers(0, 3)) < 3:
            self.slots = data.draw(st.permutations([2, 0, 1, -1]))[: len(lengths)]
            self.flags = [data.draw(st.booleans()) for _ in lengths]
            self.arguments["state_indices"] = self._place(self.slots, index)
            self.arguments["has_initial_state"] = self._place(self.flags, torch.bool)

    def _place(self, values, dtype):
        layout = self.data.draw(layouts(writable=True))
        return self.target.input(torch.tensor(values, dtype=dtype), layout)

    def floats(self, *shape, dtype=None):
        values = random_values(shape, dtype or self.data.draw(DTYPES), next(self._seeds))
        return self.target.input(values, self.data.draw(layouts()))

    def states(self, *shape):
        values = random_values((self.slot_count, *shape), self.data.draw(DTYPES), 99)
        for slot, flag in zip(self.slots, self.flags, strict=True):
            if slot >= 0 and not flag:
                values[slot] = math.nan
        return self.target.inout(values, self.data.draw(layouts(writable=True)))

    def out(self, like):
        layout = self.data.draw(layouts(writable=True))
        return self.target.output(like.initial.shape, like.initial.dtype, layout)

    def expected(self, step, states, shape):
        """By `step(token, state)`, which gives the token's result and the next state."""
        out, states = torch.zeros(shape, dtype=torch.float64), states.exact.clone()
        spans = itertools.pairwise(self.starts)
        for (begin, end), slot, flag in zip(spans, self.slots, self.flags, strict=True):
            for token in range(begin, end) if slot >= 0 else ():
                state = states[slot] if flag or token > begin else torch.zeros_like(states[slot])
                out[token], states[slot] = step(token, state)
        return out, states


@pytest.mark.operator("causal_conv1d")
@settings(max_examples=15)
@given(
    data=st.data(),
    channels=st.sampled_from([(37,), (1,), (2, 40), (3, 1), (1100,), (0,)]),
    width=st.sampled_from([4, 1, 2, 7]),
    activation=st.sampled_from(["silu", "none"]),
)
def test_any_causal_convolution(target, data, channels, width, activation):
    batch = Batch(target, data)
    x, weight = batch.floats(batch.tokens, *channels), batch.floats(*channels, width)
    bias = batch.floats(*channels) if data.draw(st.booleans()) else None
    states, out = batch.states(*channels, width - 1), batch.out(x)
    options = {**batch.arguments, "activation": activation, "out": out}
    target.call(hotops.causal_conv1d, x, weight, bias, states, **options)
    tokens, taps, start = x.exact, weight.exact, 0 if bias is None else bias.exact

    def step(token, state):
        window = torch.cat([state, tokens[token, ..., None]], -1)
        total = (window * taps).sum(-1) + start
        return functional.silu(total) if activation == "silu" else total, window[..., 1:]

    expected, expected_states = batch.expected(step, states, tokens.shape)
    assert_close(out, expected, magnitude=expected.abs() + width)
    assert_close(states, expected_states, slack=0)


@pytest.mark.operator("gated_delta_rule")
@settings(max_examples=15)
@given(
    data=st.data(),
    heads=st.sampled_from([(2, 2), (1, 1), (1, 3), (2, 1)]),
    sizes=st.sampled_from([(16, 16), (5, 19), (128, 32), (1, 1), (256, 3), (70, 6), (0, 2)]),
    scale=st.sampled_from([None, 0.7]),
)
def test_any_delta_rule(target, data, heads, sizes, scale):
    batch, dtype = Batch(target, data), data.draw(DTYPES)
    (key_size, value_size), count = sizes, math.prod(heads)
    q, k = (batch.floats(batch.tokens, heads[0], key_size, dtype=dtype) for _ in range(2))
    forms = st.sampled_from([(count,), heads])
    v = batch.floats(batch.tokens, *data.draw(forms), value_size, dtype=dtype)
    a, b = (batch.floats(batch.tokens, *data.draw(forms)) for _ in range(2))
    log_rate, step_bias = batch.floats(count), batch.floats(count)
    states, out = batch.states(count, value_size, key_size), batch.out(v)
    options = {**batch.arguments, "scale": scale, "out": out}
    target.call(hotops.gated_delta_rule, q, k, v, a, b, log_rate, step_bias, states, **options)

    queries, keys = (
        (x / (x.square().sum(-1, keepdim=True) + 1e-6).sqrt()).repeat_interleave(heads[1], 1)
        for x in (q.exact, k.exact)
    )
    queries = queries * (scale or max(key_size, 1) ** -0.5)
    values, betas = v.exact.flatten(1, -2), b.exact.flatten(1).sigmoid()
    steps = functional.softplus(a.exact.flatten(1) + step_bias.exact)
    decays = torch.exp(-log_rate.exact.exp() * steps)

    def step(t, state):
        state = state * decays[t, :, None, None]
        delta = (values[t] - torch.einsum("hvk,hk->hv", state, keys[t])) * betas[t, :, None]
        state = state + delta[..., None] * keys[t, :, None]
        return torch.einsum("hvk,hk->hv", state, queries[t]), state

    expected, expected_states = batch.expected(step, states, values.shape)
    assert_close(out, expected.view(v.initial.shape), magnitude=4)
    assert_close(states, expected_states, magnitude=4)


def tensors_of(target, operator, **sizes):
    example = example_of(operator, **sizes)
    return map_uses(example, lambda use: target.tensor(use.values.clone()))


@pytest.mark.own_kernels("a vendor's products may sum in another order")
@each_operator
def test_prefill_and_decode_give_the_same_bits(target, operator):
    def run(*cuts):
        arguments = tensors_of(target, operator, tokens=37, head_size=32)
        arguments.update(state_indices=None, has_initial_state=None)
        results = []
        for span in itertools.pairwise(cuts):
            arguments["cu_seqlens"] = target.tensor(torch.tensor(span))
            out = to_torch(target.call(getattr(hotops, operator), **arguments))
            results.append(out[slice(*span)].clone())
        return torch.cat(results), arguments["states"]

    for whole, in_pieces in zip(run(0, 37), run(0, 1, 3, 36, 37), strict=True):
        assert_same_bits(in_pieces, whole)


@pytest.mark.operator("gated_delta_rule")
def test_extreme_gates_and_a_late_nan(target):
    example = example_of("gated_delta_rule", tokens=6)
    example["a"].values[2], example["a"].values[3] = 1e30, -math.inf  # forget all, and nothing
    example["b"].values[3] = -math.inf
    example["q"].values[3] = example["q"].values[2]
    example["v"].values[5, 1, 0] = math.nan
    arguments = map_uses(example, lambda use: use.place(target))
    target.call(hotops.gated_delta_rule, **arguments)
    out = arguments["out"].read()
    assert out[5, 1, 0].isnan()
    assert out[:5].isfinite().all()
    assert_close(out[3], out[2], magnitude=1)
    shares = out[2] / example["v"].values[2]  # only its own value is left
    assert_close(shares, shares[:, :1].expand_as(shares), magnitude=1)


@pytest.mark.cpu_only("a device cannot read indices without waiting")
@pytest.mark.parametrize(
    ("name", "values", "error", "message"),
    [
        ("cu_seqlens", [0, 2, 1], ValueError, "has 1 at index 2, expected at least the 2"),
        ("cu_seqlens", [0, 1, 4], IndexError, "has 4 at index 2, expected 0 to 3"),
        ("cu_seqlens", [-1, 1, 3], IndexError, "has -1 at index 0"),
        ("state_indices", [1, 1], ValueError, "holds 1 twice"),
        ("state_indices", [0, 3], IndexError, "holds 3 as its element 1"),
    ],
)
@each_operator
def test_a_bad_batch_writes_nothing(target, operator, name, values, error, message):
    arguments = map_uses(example_of(operator), lambda use: use.place(target))
    arguments[name] = target.input(torch.tensor(values))
    with pytest.raises(error, match=f"^{operator}: '{name}' {message}"):
        target.call(getattr(hotops, operator), **arguments)


@pytest.mark.accelerator_only("the CPU raises")
@each_operator
def test_a_bad_batch_stays_within_its_tensors(target, operator):
    arguments = map_uses(example_of(operator), lambda use: use.place(target))
    arguments["state_indices"] = target.input(torch.tensor([3, 2**40]))
    target.call(getattr(hotops, operator), **arguments)
    assert arguments["out"].read().isnan().all()
    arguments["states"].assert_unchanged()
    arguments["state_indices"] = None
    for starts in ([-9, 2**40, 1], [2, 1, 99]):
        arguments["cu_seqlens"] = target.input(torch.tensor(starts))
        target.call(getattr(hotops, operator), **arguments)


def test_a_layer_of_qwen3_next_on_its_interleaved_projections():
    from transformers.models.qwen3_next import modeling_qwen3_next as model

    heads, group, keys, values = 2, 3, 16, 8
    config = model.Qwen3NextConfig(
        hidden_size=32,
        linear_num_key_heads=heads,
        linear_num_value_heads=heads * group,
        linear_key_head_dim=keys,
        linear_value_head_dim=values,
    )
    torch.manual_seed(0)
    layer = model.Qwen3NextGatedDeltaNet(config, 0).requires_grad_(False)
    layer.A_log -= 4  # so that it remembers
    layer.norm.weight.normal_()
    hidden = random_values((70, 32))

    parts = layer.conv1d.weight[:, 0].split([heads * keys, heads * keys, heads * group * values])
    taps = torch.cat([part.unflatten(0, (heads, -1)) for part in parts], 1)
    pasts = torch.zeros(1, 3, *taps.shape[:2]).permute(0, 2, 3, 1)
    states = torch.zeros(1, heads * group, values, keys)

    def forward(x):
        starts = torch.tensor([0, len(x)])
        projected = layer.in_proj_qkvz(x).unflatten(1, (heads, -1))
        mixed, z = projected.split([taps.shape[1], group * values], -1)
        mixed = hotops.causal_conv1d(mixed, taps, None, pasts, starts)
        q, k, v = mixed.split([keys, keys, group * values], -1)
        v, z = (each.unflatten(-1, (group, values)) for each in (v, z))
        b, a = layer.in_proj_ba(x).unflatten(1, (heads, -1)).chunk(2, -1)
        out = hotops.gated_delta_rule(q, k, v, a, b, layer.A_log, layer.dt_bias, states, starts)
        return layer.out_proj(hotops.gated_rms_norm(out, z, layer.norm.weight).flatten(1))

    found = torch.cat([forward(x) for x in hidden.split([68, 1, 1])])
    torch.testing.assert_close(found, layer(hidden[None])[0], rtol=1e-4, atol=1e-5)
