"""moe_permute against a stable sort."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import FLOATS, INDICES, assert_close, assert_same_bits, layouts, random_values
from support.layouts import widths

pytestmark = pytest.mark.operator("moe_permute")


def random_choices(tokens, k, experts, dtype=torch.int32):
    """With repeats within a token, and with -1."""
    return (random_values((tokens, k), torch.int64) % (experts + 1) - 1).to(dtype)


def assert_permuted(results, tokens, choices, experts):
    flat = choices.flatten().long()
    flat = flat.where((flat >= 0) & (flat < experts), experts)
    order = flat.argsort(stable=True)
    copies = tokens.repeat_interleave(choices.shape[1], 0)[order]
    copies[flat[order] == experts] = 0
    out, offsets, rows = results
    assert_same_bits(out, copies)
    assert_close(offsets, torch.searchsorted(flat[order], torch.arange(experts + 1)))
    assert_close(rows, order.argsort().where(flat < experts, -1).view(choices.shape))


@settings(max_examples=25)
@given(data=st.data(), dtype=st.sampled_from(FLOATS), hidden=widths())
def test_any_layout(target, data, dtype, hidden):
    dtype = target.narrowed(dtype)
    tokens, k = data.draw(st.sampled_from([3, 1, 17, 0])), data.draw(st.sampled_from([2, 1, 5, 0]))
    experts = data.draw(st.sampled_from([8, 1, 3, 70, 0]))
    indices = [data.draw(st.sampled_from(INDICES)) for _ in range(3)]
    x = target.input(random_values((tokens, hidden), dtype), data.draw(layouts()))
    choices = target.input(random_choices(tokens, k, experts, indices[0]), data.draw(layouts()))
    described = [((tokens * k, hidden), dtype), ((experts + 1,), indices[1])]
    outputs = [
        target.output(*each, data.draw(layouts(writable=True)))
        for each in [*described, ((tokens, k), indices[2])]
    ]
    target.call(hotops.moe_permute, x, choices, experts, *outputs)
    assert_permuted([each.read() for each in outputs], x.initial, choices.initial, experts)


@pytest.mark.parametrize(
    "tokens, k, experts, hidden",
    [(700, 2, 8, 40), (150, 8, 300, 3), (3, 2, 5000, 1), (2, 2, 2, 5000)],
)
def test_many_tokens_experts_or_columns(target, tokens, k, experts, hidden):
    x, choices = random_values((tokens, hidden), torch.bfloat16), random_choices(tokens, k, experts)
    results = target.call(hotops.moe_permute, target.input(x), target.input(choices), experts)
    assert [str(each.dtype).removeprefix("torch.") for each in results[1:]] == ["int32"] * 2
    assert_permuted(results, x, choices, experts)


@pytest.mark.parametrize("only", [-1, 0, 3])
def test_every_token_on_one_expert_or_none(target, only):
    x, choices = random_values((300, 4)), torch.full((300, 2), only)
    results = target.call(hotops.moe_permute, target.input(x), target.input(choices), 4)
    assert_permuted(results, x, choices, 4)


@pytest.mark.parametrize("bad", [4, -2, 2**32, -(2**63)])
def test_a_bad_expert_raises_on_the_cpu_and_counts_as_none_on_a_device(target, bad):
    x, choices = random_values((3, 5)), torch.tensor([[0, 3], [1, -1], [2, bad]])
    outputs = [
        target.output((6, 5), torch.float32),
        target.output((5,), torch.int32),
        target.output((3, 2), torch.int32),
    ]
    arguments = (target.input(x), target.input(choices), 4, *outputs)
    if target.is_cpu:
        with pytest.raises(IndexError, match=f"^moe_permute: 'topk_indices' holds {bad} .*from -1"):
            target.call(hotops.moe_permute, *arguments)
    else:
        target.call(hotops.moe_permute, *arguments)
        assert_permuted([each.read() for each in outputs], x, choices, 4)


def test_in_place(target):
    x, choices = target.inout(random_values((9, 33))), random_choices(9, 1, 4)
    results = target.call(hotops.moe_permute, x, target.input(choices), 4, x)
    assert_permuted(results, x.initial, choices, 4)


@pytest.mark.parametrize("experts", [-1, 2**63 - 1])
def test_an_impossible_number_of_experts(target, experts):
    x, choices = target.input(torch.ones(1, 2)), target.input(torch.tensor([[-1]]))
    with pytest.raises(ValueError, match=f"^moe_permute: 'experts' is {experts}, expected"):
        target.call(hotops.moe_permute, x, choices, experts)
