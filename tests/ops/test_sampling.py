"""top_k_top_p_sampling_from_logits against a sorted float64 distribution."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import FLOATS, INDICES, assert_same_bits, dtype_name, layouts, random_values

NAME = "top_k_top_p_sampling_from_logits"
pytestmark = pytest.mark.operator(NAME)
each_order = pytest.mark.parametrize("order", ["top_k_first", "joint"])


def sample(target, logits, top_k, top_p, *args, **kwargs):
    function = hotops.top_k_top_p_sampling_from_logits
    return target.call(function, logits, top_k, top_p, *args, **{"seed": 1, "offset": 0} | kwargs)


def draw_many(target, row, draws, top_k, top_p, order="top_k_first", **kwargs):
    indices = target.input(torch.zeros(draws, dtype=torch.int32))
    return sample(target, target.input(row[None]), top_k, top_p, indices, order, **kwargs).cpu()


def distribution(row, top_k, top_p, order):
    """The chance of each token. One is kept if the mass strictly before it is below top_p."""
    logits, tokens = row.double().sort(descending=True, stable=True)
    mass = logits[:top_k].softmax(0) if order == "top_k_first" else logits.softmax(0)[:top_k]
    mass = mass * (mass.cumsum(0) - mass < top_p)
    return torch.zeros(len(row), dtype=torch.float64).scatter(0, tokens[:top_k], mass / mass.sum())


def assert_fits(tokens, chances):
    """No filtered token, and Pearson's test at one in 10,000, with rare tokens pooled."""
    counts = tokens.long().bincount(minlength=len(chances)).double()
    assert not counts[chances == 0].any()
    expected = chances * len(tokens)
    rare = expected < 10
    counts, expected = (torch.cat([x[~rare], x[rare].sum()[None]]) for x in (counts, expected))
    used = expected > 0
    statistic = ((counts - expected)[used].square() / expected[used]).sum()
    assert torch.special.gammaincc((used.sum() - 1).double() / 2, statistic / 2) > 1e-4


@each_order
@pytest.mark.parametrize(
    "vocab, top_k, top_p", [(50, 50, 1.0), (50, 7, 1.0), (300, 300, 0.8), (769, 40, 0.5)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_name)
def test_goodness_of_fit(target, dtype, vocab, top_k, top_p, order):
    row = random_values((vocab,), dtype, scale=1.5)
    tokens = draw_many(target, row, 20_000, top_k, top_p, order)
    assert_fits(tokens, distribution(row, top_k, top_p, order))


@pytest.mark.parametrize("top_k, top_p", [(49_152, 1.0), (49_152, 0.9), (3000, 0.95)])
def test_a_whole_vocabulary(target, top_k, top_p):
    row = random_values((49_152,), scale=3)
    tokens = draw_many(target, row, 600, top_k, top_p)
    assert_fits(tokens, distribution(row, top_k, top_p, "top_k_first"))


@pytest.mark.parametrize("varied", ["seed", "offset"])
def test_consecutive_seeds_and_offsets_are_independent(target, varied):
    row, draws = random_values((6,)), 20_000
    keys = {"seed": torch.full((draws,), 5), "offset": torch.full((draws,), 5)}
    keys[varied] = torch.arange(draws)
    tokens = draw_many(target, row, draws, 6, 1.0, **keys)
    chances = row.double().softmax(0)
    assert_fits(tokens[::2] * 6 + tokens[1::2], chances.outer(chances).flatten())


def test_the_next_offset_does_not_replay_a_neighbouring_row(target):
    first, second = (draw_many(target, torch.zeros(999), 50, 999, 1.0, offset=n) for n in (0, 1))
    assert len(set(first.tolist()) & set(second.tolist())) < 10


@each_order
@given(
    data=st.data(),
    dtype=st.sampled_from(FLOATS),
    vocab=st.sampled_from([1, 2, 7, 16, 33, 65, 769]),
    rows=st.integers(1, 3),
)
def test_draws_every_kept_token_and_no_other(target, order, data, dtype, vocab, rows):
    """Any layout, with many ties, and with each row's own cuts."""
    values = (random_values((rows, vocab), dtype, data.draw(st.integers(0, 9))) * 2).round() / 4
    logits = target.input(values, data.draw(layouts()))
    top_k = torch.tensor([data.draw(st.integers(1, min(vocab, 20) + 2)) for _ in range(rows)])
    # Irrational, so that no sum of equal chances lands on the cut.
    top_p = torch.tensor([data.draw(st.integers(1, 31)) / (10 * math.pi) for _ in range(rows)])
    picks = torch.arange(rows * 1000) % rows
    index_dtype, out_dtype = (data.draw(st.sampled_from(INDICES)) for _ in range(2))
    strided = layouts(writable=True)
    per_draw = [top_k[picks].to(index_dtype), top_p[picks], picks.to(index_dtype)]
    out = target.output(picks.shape, out_dtype, data.draw(strided))
    arguments = [target.input(values, data.draw(strided)) for values in per_draw]
    assert sample(target, logits, *arguments, order, out=out) is out.tensor
    for index, row in enumerate(logits.initial):
        kept = distribution(row, top_k[index], top_p[index], order).nonzero().flatten()
        assert out.read()[picks == index].unique().tolist() == kept.tolist()


@pytest.mark.smoke
@pytest.mark.parametrize(
    "top_k, top_p, order, kept",
    [
        (3, 1.0, "top_k_first", 3),
        (64, 4 / 64, "top_k_first", 4),  # the fifth has exactly top_p before it
        (64, 4.01 / 64, "joint", 5),
        (8, 0.25, "top_k_first", 2),
        (8, 0.25, "joint", 8),
        (2**40, 1e-30, "joint", 1),
        (64, 0.0, "top_k_first", 1),
    ],
)
def test_the_lower_index_wins_a_tie(target, top_k, top_p, order, kept):
    tokens = draw_many(target, torch.full((64,), -6e4), 400, top_k, top_p, order)
    assert tokens.dtype == torch.int32
    assert tokens.unique().tolist() == list(range(kept))


def test_negative_zero_ties_with_zero(target):
    row = torch.tensor([-0.0, -0.0, 0.0, 0.0, -1.0])
    assert draw_many(target, row, 100, 2, 1.0).unique().tolist() == [0, 1]


@each_order
@pytest.mark.parametrize("top_k, top_p", [(999, 1.0), (10, 1.0), (999, 0.999)])
def test_masked_tokens_are_never_drawn(target, top_k, top_p, order):
    row = torch.full((131,), -math.inf).index_fill(0, torch.tensor([5, 64, 129]), 2.0)
    assert draw_many(target, row, 2000, top_k, top_p, order).unique().tolist() == [5, 64, 129]


@each_order
@pytest.mark.parametrize("top_k, top_p", [(999, 1.0), (1, 1.0), (5, 0.5), (999, 0.5)])
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_hopeless_rows_still_give_a_token(target, dtype, top_k, top_p, order):
    values = random_values((6, 37), dtype)
    values[0], values[1], values[2] = math.nan, -math.inf, math.inf
    values[3, ::3], values[4, 36], values[5, 11] = math.nan, math.inf, 200
    tokens = sample(target, target.input(values.repeat(20, 1)), top_k, top_p, None, order)
    tokens = tokens.cpu().view(20, 6)
    assert (tokens[:, [0, 1, 2, 4, 5]] == torch.tensor([0, 0, 0, 36, 11])).all()
    assert values[3, tokens[:, 3]].isfinite().all()


def test_check_nan(target):
    values = random_values((3, 37))
    assert sample(target, target.input(values), 5, 0.5, check_nan=True).shape == (3,)
    values[2, 36] = math.nan
    out = target.output((3,), torch.int32)
    with pytest.raises(ValueError, match=f"^{NAME}: 'logits' .*NaN"):
        sample(target, target.input(values), 5, 0.5, check_nan=True, out=out)


def test_seed_and_offset_decide_the_tokens_and_are_no_cache_miss(target):
    logits = target.input(random_values((40, 300)))

    def tokens(top_k=300, top_p=1.0, **keys):
        return sample(target, logits, top_k, top_p, **keys).tolist()

    first = tokens()
    misses = hotops.cache_info().misses
    others = [tokens(seed=2), tokens(seed=2**32 + 1), tokens(offset=1), tokens(offset=2**32)]
    assert tokens() == first
    assert first not in [*others, tokens(top_k=5), tokens(top_p=0.1)]
    assert hotops.cache_info().misses == misses
    assert tokens(seed=None, offset=None) != tokens(seed=None, offset=None)


def test_with_its_own_seed_and_offset_a_row_draws_the_same_anywhere(target):
    logits, seeds, offsets = random_values((30, 300)), torch.arange(30) % 4, torch.arange(30) * 3

    def tokens(rows):
        seed, offset = target.input(seeds[rows]), target.input(offsets[rows])
        return sample(target, target.input(logits[rows]), 200, 0.9, seed=seed, offset=offset)

    whole = tokens(list(range(30)))
    for rows in (list(range(29, -1, -1)), [17], [4, 4, 9]):
        assert_same_bits(tokens(rows), whole[rows])


def test_same_tokens_on_any_number_of_threads(target):
    logits = target.input(random_values((12, 49_152), scale=2))
    results = []
    for threads in (1, 3):
        hotops.set_num_threads(threads)
        results.append(sample(target, logits, 5000, 0.9))
    assert_same_bits(*results)


def test_no_rows(target):
    assert sample(target, target.input(torch.ones(0, 5)), 2, 0.5).shape == (0,)


@pytest.mark.parametrize(
    "name, value",
    [
        ("top_k", 0),
        ("top_k", -1),
        ("top_k", torch.tensor([1, 0])),
        ("top_k", torch.tensor([1, 1, 1])),
        ("top_p", -0.1),
        ("top_p", math.nan),
        ("top_p", torch.tensor([0.5, math.nan])),
        ("seed", torch.tensor([1, 2, 3])),
        ("filter_apply_order", "top_p_first"),
        ("logits", torch.ones(2, 0)),
    ],
    ids=str,
)
def test_bad_arguments_are_refused_even_on_a_cache_hit(target, name, value):
    good = {"logits": target.input(torch.ones(2, 5)), "top_k": 2, "top_p": 0.5}
    sample(target, **good, out=target.output((2,), torch.int32))
    with pytest.raises(ValueError, match=f"^{NAME}: '{name}' .*expected"):
        sample(target, **good | {name: value}, out=target.output((2,), torch.int32))


@pytest.mark.parametrize("bad", [-1, 2, 2**32])
def test_a_bad_index_raises_before_any_write(target, bad):
    if target.device != "cpu":
        pytest.skip("indices on a device are not checked")
    logits, indices = target.input(torch.ones(2, 5)), target.input(torch.tensor([0, bad]))
    with pytest.raises(IndexError, match=f"^{NAME}: 'indices' .*{bad}"):
        sample(target, logits, 2, 0.5, indices, out=target.output((2,), torch.int32))
