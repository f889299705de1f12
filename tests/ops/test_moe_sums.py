"""moe_unpermute and moe_sum against sums in float64."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import FLOATS, INDICES, assert_close, layouts, random_values, to_torch
from support.layouts import widths

unpermute = pytest.mark.operator("moe_unpermute")
token_counts = st.sampled_from([3, 1, 9, 0])
term_counts = st.sampled_from([2, 1, 8, 9, 19, 0])


def assert_weighted_sum(out, x, rows, weights):
    padded = torch.cat([x.double(), x.new_zeros((1, x.shape[1])).double()])
    terms = padded[rows.long()] * weights.double().where(rows >= 0, 0)[..., None]
    assert_close(out, terms.sum(1), magnitude=terms.abs().sum(1))


@unpermute
@settings(max_examples=25)
@given(st.data(), st.sampled_from(FLOATS), token_counts, term_counts, widths())
def test_unpermute_in_any_layout(target, data, dtype, tokens, k, hidden):
    dtype, count = target.narrowed(dtype), data.draw(st.sampled_from([11, 1, 0]))
    x = target.input(random_values((count, hidden), dtype), data.draw(layouts()))
    sources = random_values((tokens, k), torch.int64) % (count + 1) - 1
    rows = target.input(sources.to(data.draw(st.sampled_from(INDICES))), data.draw(layouts()))
    values = random_values((tokens, k), data.draw(st.sampled_from(target.floats)), 1)
    weights = target.input(values, data.draw(layouts()))
    out = target.output((tokens, hidden), dtype, data.draw(layouts(writable=True)))
    target.call(hotops.moe_unpermute, x, rows, weights, out)
    assert_weighted_sum(out.read(), x.initial, rows.initial, weights.initial)


@unpermute
def test_skipped_weights_and_unused_rows_may_hold_nan(target):
    x, rows = random_values((3, 2100), torch.bfloat16), torch.tensor([[-1, -1], [1, -1], [1, 1]])
    x[::2] = math.nan
    weights = torch.tensor([[math.nan, math.inf], [0.5, math.nan], [0.25, 2.0]])
    out = to_torch(target.call(hotops.moe_unpermute, *map(target.input, (x, rows, weights))))
    assert not out[0].any()
    assert out.isfinite().all()
    assert_weighted_sum(out, x, rows, weights)


@unpermute
@pytest.mark.parametrize("bad", [4, -2, 2**32, -(2**63)])
def test_a_bad_row_raises_on_the_cpu_and_gives_nan_on_a_device(target, bad):
    x, rows, weights = random_values((4, 16)), torch.tensor([[0, 3], [1, bad]]), torch.ones(2, 2)
    out = target.output((2, 16), torch.float32)
    arguments = (*map(target.input, (x, rows, weights)), out)
    if target.is_cpu:
        with pytest.raises(IndexError, match=f"^moe_unpermute: 'rows' holds {bad} "):
            target.call(hotops.moe_unpermute, *arguments)
    else:
        arguments = (*arguments[:3], target.tensor(torch.zeros(2, 16)))
        result = to_torch(target.call(hotops.moe_unpermute, *arguments))
        assert result[1].isnan().all()
        assert_weighted_sum(result[:1], x, rows[:1], weights[:1])


@unpermute
def test_unpermute_in_place(target):
    x, rows = target.inout(random_values((3, 33))), torch.tensor([[2, 1], [0, 2], [0, 1]])
    weights = random_values((3, 2), seed=1)
    target.call(hotops.moe_unpermute, x, target.input(rows), target.input(weights), x)
    assert_weighted_sum(x.read(), x.initial, rows, weights)


@pytest.mark.operator("moe_sum")
@settings(max_examples=25)
@given(st.data(), st.sampled_from(FLOATS), token_counts, term_counts, widths())
def test_sum_in_any_layout(target, data, dtype, tokens, k, hidden):
    dtype = target.narrowed(dtype)
    x = target.input(random_values((tokens, k, hidden), dtype), data.draw(layouts()))
    out = target.output((tokens, hidden), dtype, data.draw(layouts(writable=True)))
    target.call(hotops.moe_sum, x, out)
    assert_close(out.read(), x.exact.sum(1), magnitude=x.exact.abs().sum(1))


@pytest.mark.operator("moe_sum")
def test_a_16_bit_sum_is_rounded_only_at_its_end(target):
    x = torch.ones((2, 20, 40), dtype=torch.float16)
    x[:, :2], x[:, -2:] = 60000, -60000
    assert (to_torch(target.call(hotops.moe_sum, target.input(x))) == 16).all()
