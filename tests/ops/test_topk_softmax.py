"""topk_softmax against a float64 softmax and a stable sort."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INDICES,
    assert_close,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    to_torch,
)

pytestmark = pytest.mark.operator("topk_softmax")


def routed(target, logits, k, bias=None, renormalize=False):
    """The weights and the experts."""
    weights = target.output((len(logits), k), torch.float32)
    bias = None if bias is None else target.input(bias)
    result = target.call(
        hotops.topk_softmax, target.input(logits), bias, None, renormalize, weights
    )
    return weights.read(), to_torch(result[1])


def reference(logits, k, bias=None, renormalize=False):
    probabilities = logits.double().softmax(-1)
    scores = logits.double() if bias is None else probabilities + bias.double()
    experts = scores.argsort(dim=-1, descending=True, stable=True)[:, :k]
    weights = probabilities.gather(1, experts)
    return weights / weights.sum(-1, keepdim=True) if renormalize else weights, experts


@settings(max_examples=25)
@given(data=st.data(), dtype=st.sampled_from(FLOATS), renormalize=st.booleans())
def test_any_layout(target, data, dtype, renormalize):
    dtype = target.narrowed(dtype)
    tokens = data.draw(st.sampled_from([3, 1, 9, 0]))
    experts = data.draw(st.sampled_from([8, 1, 3, 33, 60, 130]))
    k = min(data.draw(st.sampled_from([2, 1, 8, 0])), experts)
    logits = target.input(random_values((tokens, experts), dtype), data.draw(layouts()))
    bias = padding = None
    if data.draw(st.booleans()):
        values = random_values((experts,), data.draw(st.sampled_from(target.floats)), 1, 0.1)
        bias = target.input(values, data.draw(layouts()))
    if data.draw(st.booleans()):
        padding = target.input(random_values((tokens,), torch.bool), data.draw(layouts()))
    dtypes = [torch.promote_types(dtype, torch.float32)]
    dtypes += [data.draw(st.sampled_from(INDICES)) for _ in range(2)]
    weights, chosen, places = (
        target.output((tokens, k), each, data.draw(layouts(writable=True))) for each in dtypes
    )

    target.call(hotops.topk_softmax, logits, bias, padding, renormalize, weights, chosen, places)

    expected, expected_experts = reference(logits.initial, k, bias and bias.initial, renormalize)
    if padding:
        expected_experts[padding.initial] = -1
    assert_close(chosen.read(), expected_experts)
    assert_close(weights.read(), expected, slack=16)
    assert_close(places.read(), torch.arange(k * tokens).view(k, tokens).T)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_name)
@pytest.mark.parametrize("tokens, experts, k", [(70, 8, 2), (5, 256, 8), (2, 1500, 3), (2, 40, 40)])
def test_routers_of_real_sizes_and_beyond(target, dtype, tokens, experts, k):
    logits = random_values((tokens, experts), dtype)
    weights, chosen = routed(target, logits, k, renormalize=True)
    expected, expected_experts = reference(logits, k, renormalize=True)
    assert_same_bits(chosen, expected_experts.int())
    assert_close(weights, expected, slack=16)


@pytest.mark.parametrize("bias", [None, torch.zeros(70)], ids=["plain", "biased"])
def test_the_lower_index_wins_a_tie(target, bias):
    logits = torch.zeros(3, 70)
    logits[0, 0] = -0.0
    logits[1, [69, 33, 5]] = 1
    logits[2] = -math.inf
    logits[2, 40] = 0
    chosen = routed(target, logits, 4, bias)[1]
    assert chosen.tolist() == [[0, 1, 2, 3], [5, 33, 69, 0], [40, 0, 1, 2]]


def test_bias_changes_the_choice_but_not_the_weight(target):
    logits = torch.tensor([[2.0, 0.0, 1.0]])
    weights, chosen = routed(target, logits, 2, torch.tensor([0.0, 5.0, 0.0]))
    assert chosen.tolist() == [[1, 0]]
    assert_close(weights, logits.double().softmax(-1)[:, [1, 0]])


def test_weights_that_sum_to_zero_are_not_renormalized(target):
    logits, bias = torch.tensor([[0.0, -math.inf]]), torch.tensor([0.0, 2.0])
    weights, chosen = routed(target, logits, 1, bias, renormalize=True)
    assert (weights.item(), chosen.item()) == (0, 1)


@pytest.mark.parametrize("bias", [None, torch.zeros(9)], ids=["plain", "biased"])
def test_a_row_without_a_softmax_gets_distinct_experts_and_harms_no_other(target, bias):
    logits = random_values((5, 9))
    logits[0], logits[1, 4], logits[2, 7], logits[3] = math.nan, math.nan, math.inf, -math.inf
    weights, chosen = routed(target, logits, 3, bias, renormalize=True)
    expected, expected_experts = reference(logits, 3, bias, renormalize=True)
    assert weights[:4].isnan().all()
    assert_close(weights, expected)
    assert_close(chosen, expected_experts)


def test_a_nan_bias_ranks_first(target):
    bias = torch.tensor([-math.inf, math.inf, -math.nan, -math.inf, math.nan])
    assert routed(target, random_values((1, 5)), 5, bias)[1].tolist() == [[2, 4, 1, 0, 3]]


def test_weights_over_their_own_logits(target):
    logits = target.inout(random_values((6, 4)))
    target.call(hotops.topk_softmax, logits, topk_weights=logits)
    assert_close(logits.read(), reference(logits.initial, 4)[0])


def test_the_weights_must_be_given_and_no_wider_than_the_logits(target):
    logits = target.input(random_values((2, 3)))
    with pytest.raises(TypeError, match=r"^topk_softmax: .*'topk_weights'"):
        target.call(hotops.topk_softmax, logits)
    with pytest.raises(ValueError, match=r"^topk_softmax: 'topk_weights' .*at most 3"):
        target.call(hotops.topk_softmax, logits, topk_weights=target.output((2, 4), torch.float32))
