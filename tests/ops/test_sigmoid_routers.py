"""topk_sigmoid and grouped_topk against float64, a token at a time."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import FLOATS, INDICES, assert_close, layouts, random_values, to_torch


def best(merits, among, k):
    """NaN first, and the lower index of equals."""
    return sorted(among, key=lambda i: (0, 0) if math.isnan(merits[i]) else (1, -merits[i]))[:k]


def reference(scores, merits, k, renormalize, factor, groups=1, kept=1):
    experts, chosen = scores.shape[1], []
    members = torch.arange(experts).view(groups, -1).tolist()
    for row in merits.tolist():
        of_groups = [sum(row[i] for i in best(row, each, 2)) for each in members]
        allowed = [i for g in sorted(best(of_groups, range(groups), kept)) for i in members[g]]
        chosen.append(best(row, allowed, k))
    chosen = torch.tensor(chosen, dtype=torch.int64).view(len(scores), k)
    weights = scores.gather(1, chosen)
    return factor * (weights / weights.sum(1, True) if renormalize else weights), chosen


@pytest.mark.operator("topk_sigmoid")
@settings(max_examples=15)
@given(data=st.data(), dtype=st.sampled_from(FLOATS), flags=st.tuples(*[st.booleans()] * 2))
def test_topk_sigmoid_in_any_layout(target, data, dtype, flags):
    dtype, (renormalize, has_bias) = target.narrowed(dtype), flags
    tokens, experts, k = data.draw(st.sampled_from([(3, 8, 2), (1, 1, 1), (5, 130, 8), (0, 4, 2)]))
    logits = target.input(random_values((tokens, experts), dtype), data.draw(layouts()))
    bias = target.input(random_values((experts,), torch.float16, 1, 0.1)) if has_bias else None
    padding = torch.arange(tokens) % 3 == 1
    weights, chosen = (
        target.output((tokens, k), each, data.draw(layouts(writable=True)))
        for each in (torch.promote_types(dtype, torch.float32), data.draw(st.sampled_from(INDICES)))
    )
    arguments = logits, bias, target.input(padding), renormalize, 2.5, weights, chosen
    places = target.call(hotops.topk_sigmoid, *arguments)[2]

    scores = logits.exact.sigmoid()
    merits = scores + bias.exact if has_bias else logits.exact
    expected, expected_experts = reference(scores, merits, k, renormalize, 2.5)
    assert_close(chosen, expected_experts.masked_fill(padding[:, None], -1))
    assert_close(weights, expected, slack=16)
    assert_close(places, torch.arange(k * tokens).view(k, tokens).T)


@pytest.mark.operator("grouped_topk")
@pytest.mark.parametrize(
    "experts, groups, kept, k",
    [(256, 8, 4, 8), (128, 1, 1, 8), (64, 32, 3, 6), (21, 3, 1, 7), (1400, 7, 2, 3)],
)
@settings(max_examples=4)
@given(data=st.data(), dtype=st.sampled_from(FLOATS), sigmoid=st.booleans())
def test_grouped_topk_in_any_layout(target, data, dtype, sigmoid, experts, groups, kept, k):
    dtype = target.narrowed(dtype)
    x = target.input(random_values((3, experts), dtype) + 3 * (not sigmoid), data.draw(layouts()))
    bias = target.input(random_values((experts,), seed=1, scale=0.1), data.draw(layouts()))
    renormalize = data.draw(st.booleans())
    attributes = groups, kept, k, renormalize, 2.5, int(sigmoid)
    weights, chosen = target.call(hotops.grouped_topk, x, bias, *attributes)

    scores = x.exact.sigmoid() if sigmoid else x.exact
    expected = reference(scores, scores + bias.exact, k, renormalize, 2.5, groups, kept)
    assert to_torch(chosen).dtype == torch.int32
    assert_close(chosen, expected[1])
    assert_close(weights, expected[0], slack=16)


@pytest.mark.operator("grouped_topk")
def test_ties_nan_and_infinity_among_groups(target):
    scores = torch.zeros(5, 12)
    scores[1, [1, 4, 5, 9, 10]] = torch.tensor([3.0, 2, 2, 2, 2])  # the best one's group loses
    scores[2, 10], scores[3], scores[4] = math.nan, -math.inf, -1 - torch.arange(12.0).flip(0)
    zeros = target.input(torch.zeros(12))
    weights, chosen = target.call(hotops.grouped_topk, target.input(scores), zeros, 4, 2, 4)
    expected = [[0, 1, 2, 3], [4, 5, 9, 10], [10, 0, 1, 2], [0, 1, 2, 3], [11, 10, 9, 8]]
    assert to_torch(chosen).tolist() == expected
    assert_close(weights, scores.gather(1, torch.tensor(expected)))


@pytest.mark.operator("grouped_topk")
def test_groups_that_do_not_fit(target):
    scores, bias = target.input(torch.zeros(2, 12)), target.input(torch.zeros(12))
    fitting = {"num_expert_group": 4, "topk_group": 2, "topk": 6, "scoring_func": 1}
    for name, wrong in [
        *(("num_expert_group", n) for n in (0, 5, 12)),
        *(("topk_group", 0), ("topk_group", 5), ("topk", 7), ("scoring_func", 2)),
    ]:
        with pytest.raises(ValueError, match=f"^grouped_topk: '{name}' is {wrong}, expected"):
            target.call(hotops.grouped_topk, scores, bias, **fitting | {name: wrong})
