"""top_k_top_p_sampling_from_logits against a sorted float64 distribution."""

import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INDICES,
    Placed,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    to_torch,
)

NAME = "top_k_top_p_sampling_from_logits"
pytestmark = pytest.mark.operator(NAME)
each_order = pytest.mark.parametrize("order", ["top_k_first", "joint"])
like_the_cpu = pytest.mark.accelerator_only("the CPU's tokens are the reference")


def sample(target, logits, top_k, top_p, *args, **kwargs):
    function = hotops.top_k_top_p_sampling_from_logits
    result = target.call(function, logits, top_k, top_p, *args, **{"seed": 1, "offset": 0} | kwargs)
    assert "out" not in kwargs or result is kwargs["out"].tensor
    return to_torch(result)


def draw_many(target, row, draws, top_k, top_p, order="top_k_first", **kwargs):
    indices = target.input(torch.zeros(draws, dtype=torch.int32))
    return sample(target, target.input(row[None]), top_k, top_p, indices, order, **kwargs)


def distribution(row, top_k, top_p, order, temperature=1, min_p=0):
    """The chance of each token. One is kept if the mass strictly before it is below top_p."""
    logits, tokens = (row.double() / temperature).sort(descending=True, stable=True)
    top_k = min(top_k, int(((logits - logits[0]).exp() >= min_p).sum()))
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
    tokens = draw_many(target, row, target.sized(20_000, 500), top_k, top_p, order)
    assert_fits(tokens, distribution(row, top_k, top_p, order))


@each_order
@pytest.mark.parametrize(
    "top_k, top_p, temperature, min_p",
    [(99, 1.0, 0.4, 0), (99, 1.0, 1, 0.1), (99, 0.4, 1.7, 0.3), (6, 0.9, 3, 0.02)],
)
def test_temperature_and_min_p_come_before_the_cuts(
    target, top_k, top_p, temperature, min_p, order
):
    row, settings = random_values((99,), scale=1.5), {"temperature": temperature, "min_p": min_p}
    tokens = draw_many(target, row, target.sized(20_000, 500), top_k, top_p, order, **settings)
    assert_fits(tokens, distribution(row, top_k, top_p, order, **settings))


@pytest.mark.parametrize("is_on_host", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_name)
def test_each_draw_has_its_own_temperature_and_min_p(target, dtype, is_on_host):
    row = torch.tensor([-math.inf, 0, 3, 2, 3, -50])
    cases = [(0, 0, [2]), (1e-38, 0, [2, 4]), (1e38, 0, [1, 2, 3, 4, 5]), (1, 1, [2, 4])]
    cases += [(1, 0.3, [2, 3, 4]), (0.5, 0.3, [2, 4]), (4, 0.3, [1, 2, 3, 4])]
    temperature, min_p = torch.tensor([case[:2] for case in cases], dtype=dtype).repeat(50, 1).T
    settings = {"temperature": temperature, "min_p": min_p}
    settings = {name: x if is_on_host else target.input(x) for name, x in settings.items()}
    tokens = draw_many(target, row, len(min_p), 0, 1.0, **settings).view(50, -1)
    assert [each.unique().tolist() for each in tokens.T] == [case[2] for case in cases]


@pytest.mark.parametrize("peak", [0.0, -3e38, 1e-3, 7.0])
def test_temperature_0_takes_the_first_likeliest_token(target, peak):
    row = torch.full((300,), peak).nextafter(torch.tensor(-math.inf)) - float(peak == 0)
    row[[170, 299]] = peak
    assert draw_many(target, row, 3, 0, 1.0, temperature=0, seed=None).tolist() == [170] * 3


def test_the_neutral_temperature_and_min_p_change_no_token(target):
    logits = target.input(random_values((30, 300), scale=2))
    plain = sample(target, logits, 100, 0.9)
    assert_same_bits(sample(target, logits, 100, 0.9, temperature=1, min_p=0), plain)


@pytest.mark.accelerator_only("the CPU raises")
def test_a_bad_temperature_or_min_p_on_the_device_is_clamped(target):
    row = torch.tensor([2.0, 3, 3, -math.inf])
    temperature = torch.tensor([-1, math.nan, math.inf, 1, 1, 1]).repeat(50)
    min_p = torch.tensor([0, 0, 0, 2, -1, math.nan]).repeat(50)
    settings = {"temperature": target.input(temperature), "min_p": target.input(min_p)}
    tokens = draw_many(target, row, 300, 0, 1.0, **settings).view(50, -1)
    expected = [[1], [1], [0, 1, 2], [1, 2], [0, 1, 2], [0, 1, 2]]
    assert [each.unique().tolist() for each in tokens.T] == expected


@pytest.mark.not_emulated("too large")
@pytest.mark.parametrize("top_k, top_p", [(49_152, 1.0), (49_152, 0.9), (3000, 0.95)])
def test_a_whole_vocabulary(target, top_k, top_p):
    row = random_values((49_152,), scale=3)
    tokens = draw_many(target, row, 600, top_k, top_p)
    assert_fits(tokens, distribution(row, top_k, top_p, "top_k_first"))


@pytest.mark.parametrize("varied", ["seed", "offset"])
def test_consecutive_seeds_and_offsets_are_independent(target, varied):
    row, draws = random_values((6,)), target.sized(20_000, 2000)
    keys = {"seed": torch.full((draws,), 5), "offset": torch.full((draws,), 5)}
    keys[varied] = torch.arange(draws)
    tokens = draw_many(target, row, draws, 6, 1.0, **keys)
    chances = row.double().softmax(0)
    assert_fits(tokens[::2] * 6 + tokens[1::2], chances.outer(chances).flatten())


def test_the_next_offset_does_not_replay_a_neighbouring_row(target):
    first, second = (draw_many(target, torch.zeros(999), 50, 999, 1.0, offset=n) for n in (0, 1))
    assert len(set(first.tolist()) & set(second.tolist())) < 10


@pytest.mark.not_emulated("too many draws")
@each_order
@given(
    data=st.data(),
    dtype=st.sampled_from(FLOATS),
    vocab=st.sampled_from([1, 2, 7, 16, 33, 65, 769]),
    rows=st.integers(1, 3),
)
def test_draws_every_kept_token_and_no_other(target, order, data, dtype, vocab, rows):
    """Any layout, with many ties, and with each row's own cuts."""
    dtype = target.narrowed(dtype)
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
    sample(target, logits, *arguments, order, out=out)
    for index, row in enumerate(logits.initial):
        kept = distribution(row, top_k[index], top_p[index], order).nonzero().flatten()
        assert out.read()[picks == index].unique().tolist() == kept.tolist()


@each_order
@pytest.mark.parametrize("top_k, top_p", [(1, 1.0), (4, 1.0), (9, 0.6), (5, 0.8)])
def test_the_kept_tokens_of_a_row_with_ties(target, order, top_k, top_p):
    row = torch.tensor([0.5, -1, 1, 0.5, 0, 1, 0, 0.25, 0.5])
    kept = distribution(row, top_k, top_p, order).nonzero().flatten()
    assert draw_many(target, row, 200, top_k, top_p, order).unique().tolist() == kept.tolist()


def plain_tokens(target, *args, **kwargs):
    """The CPU's. A composed back end has its own random numbers, so its own, on dense tensors."""

    def placed(value):
        is_moved = target.is_composed and isinstance(value, torch.Tensor)
        return target.tensor(value.to(target.narrowed(value.dtype))) if is_moved else value

    kwargs = {name: placed(each) for name, each in ({"seed": 1, "offset": 0} | kwargs).items()}
    return to_torch(hotops.top_k_top_p_sampling_from_logits(*map(placed, args), **kwargs))


@like_the_cpu
@each_order
@given(data=st.data(), vocab=st.sampled_from([1, 2, 7, 16, 33, 65, 769, 4097]))
def test_the_cpu_s_tokens_in_any_layout(target, order, data, vocab):
    """With many ties, and each draw's own arguments on the device or the host."""
    dtype, draws = data.draw(st.sampled_from(target.floats)), 20
    values = (random_values((3, vocab), dtype, data.draw(st.integers(0, 9))) * 2).round() / 4
    logits, picks = target.input(values, data.draw(layouts())), torch.arange(draws) % 3
    indices, out_dtype = (data.draw(st.sampled_from(INDICES)) for _ in range(2))
    chances = torch.linspace(0.0123, 1.2, draws).clamp(max=1).roll(data.draw(st.integers(0, 9)))
    per_draw = {
        "top_k": (torch.arange(draws) ** 3 % (vocab + 2) + 1).to(indices),
        "top_p": chances,
        "seed": random_values((draws,), data.draw(st.sampled_from([*INDICES, torch.uint64]))),
        "offset": torch.arange(draws, dtype=indices),
    }
    placed = {
        name: Placed.holding(
            each, data.draw(layouts()), data.draw(st.sampled_from([target.device, "cpu"]))
        )
        for name, each in per_draw.items()
    }
    as_read = {name: each.initial for name, each in placed.items()}
    rows = target.input(picks.to(indices), data.draw(layouts(writable=True)))
    out = target.output((draws,), out_dtype, data.draw(layouts(writable=True)))
    tokens = sample(target, logits, indices=rows, filter_apply_order=order, out=out, **placed)
    expected = plain_tokens(
        target, logits.initial, indices=picks, filter_apply_order=order, **as_read
    )
    assert tokens.tolist() == expected.tolist()


@like_the_cpu
@each_order
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_the_cpu_s_tokens_from_a_whole_vocabulary(target, dtype, order):
    logits = random_values((1, 151_937), dtype, scale=3)
    top_k, top_p = (
        torch.tensor([2, 50, 3000, 151_936, 151_937]),
        torch.tensor([1, 0.9, 0.5, 0.3, 1]),
    )
    rows = torch.zeros(5, dtype=torch.int32)
    tokens = sample(target, target.input(logits), top_k, top_p, target.input(rows), order)
    assert_same_bits(tokens, plain_tokens(target, logits, top_k, top_p, rows, order))


def test_a_tie_at_the_cut_of_a_whole_vocabulary(target):
    row = torch.zeros(151_937, dtype=torch.bfloat16)
    row[[151_936, 151_935, 131_073, 70_001]] = 1
    assert draw_many(target, row, 24, 3, 1.0).unique().tolist() == [70_001, 131_073, 151_935]


@like_the_cpu
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
@pytest.mark.parametrize("draws", [1, 256, 515])
@pytest.mark.moves_float64
def test_any_number_of_host_values(target, dtype, draws):
    logits, top_p = random_values((draws, 9)), torch.linspace(0.7, 0, draws, dtype=dtype) ** 2
    keys = {"seed": torch.arange(draws), "offset": torch.tensor([7])}
    tokens = sample(target, target.input(logits), 8, top_p, **keys)
    assert_same_bits(tokens, plain_tokens(target, logits, 8, top_p, **keys))


@pytest.mark.accelerator_only("the CPU raises")
def test_bad_values_on_the_device_are_clamped(target):
    logits = random_values((60, 9))
    top_k = torch.tensor([-2, -(2**40), 2**32 + 1, 1 - 2**32, 3]).repeat(12)
    top_p = torch.tensor([-0.5, math.nan, 1.5, math.inf]).repeat(15)
    tokens = sample(target, *map(target.input, (logits, top_k, top_p)))
    assert_same_bits(
        tokens, plain_tokens(target, logits, top_k.clamp(min=-1), top_p.nan_to_num().clamp(0, 1))
    )


@pytest.mark.accelerator_only("the CPU raises")
@pytest.mark.parametrize("rows, expected", [(2, [-1, 4, -1, -1]), (0, [-1] * 4)])
def test_a_bad_index_on_the_device_gives_no_token(target, rows, expected):
    logits = target.input(torch.arange(5.0).repeat(rows, 1))
    indices = target.input(torch.tensor([-1, 1, 2, 2**32]))
    assert sample(target, logits, 1, 1.0, indices).tolist() == expected


def test_a_graph_replays_host_values_and_rereads_device_ones(accelerator, emulator):
    logits, top_k = random_values((40, 50)), torch.arange(40) + 2
    on_device, seed = accelerator.tensor(logits), accelerator.tensor(torch.tensor([1]))
    out, stream = accelerator.tensor(torch.zeros(40, dtype=torch.int32)), emulator.stream()
    captured = top_k.clone()
    arguments = {"seed": seed, "out": out, "stream": stream}
    with emulator.capture(stream) as graph:
        if accelerator.is_composed:
            with pytest.raises(ValueError, match=f"^{NAME}: 'top_k' is on the host.*capturing"):
                hotops.top_k_top_p_sampling_from_logits(on_device, captured, 0.9, **arguments)
            captured, top_k = captured[5:6], top_k[5:6]
        hotops.top_k_top_p_sampling_from_logits(on_device, captured, 0.9, **arguments)
        with pytest.raises(ValueError, match=f"^{NAME}: 'check_nan' .*capturing"):
            hotops.top_k_top_p_sampling_from_logits(on_device, 1, 0.9, check_nan=True, **arguments)
    captured.fill_(1)
    for value in (2, 3):
        seed[0] = value
        graph.launch()
        assert_same_bits(out, plain_tokens(accelerator, logits, top_k, 0.9, seed=value))


def test_a_graph_may_not_repeat_a_fresh_seed(accelerator, emulator):
    logits, offset = accelerator.tensor(torch.zeros(8, 99)), accelerator.tensor(torch.tensor([0]))
    best, drawn = (accelerator.tensor(torch.ones(8, dtype=torch.int32)) for _ in range(2))
    stream = emulator.stream()
    draw = partial(hotops.top_k_top_p_sampling_from_logits, logits, top_p=1.0, stream=stream)
    with emulator.capture(stream) as graph:
        with pytest.raises(ValueError, match=f"^{NAME}: 'seed' is None.*capturing"):
            draw(top_k=0, out=drawn)
        draw(top_k=1, out=best)
        draw(top_k=0, temperature=0, out=best)
        draw(top_k=0, offset=offset, out=drawn)
    graph.launch()
    first = to_torch(drawn).tolist()
    offset[0] = 1
    graph.launch()
    assert to_torch(drawn).tolist() != first
    assert to_torch(best).tolist() == [0] * 8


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
        (10, 0.1, "top_k_first", 1),  # though the nearest double is above a tenth
        (64, 0.0, "top_k_first", 1),
    ],
)
def test_the_lower_index_wins_a_tie(target, top_k, top_p, order, kept):
    tokens = draw_many(target, torch.full((64,), -6e4), target.sized(400, 100), top_k, top_p, order)
    assert tokens.dtype == torch.int32
    assert tokens.unique().tolist() == list(range(kept))


@each_order
@pytest.mark.parametrize("off", [0, -1])
def test_top_k_can_be_off(target, off, order):
    row, top_k = torch.linspace(1, 0, 7), torch.tensor([off, 2]).repeat(60)
    kept = distribution(row, 7, 0.9, order).nonzero().flatten().tolist()
    assert draw_many(target, row, 120, off, 0.9, order).unique().tolist() == kept
    for per_draw in (top_k, target.input(top_k), target.input(top_k.int())):
        tokens = draw_many(target, row, 120, per_draw, 0.9, order)
        assert tokens[::2].unique().tolist() == kept
        assert tokens[1::2].unique().tolist() == [0, 1]


def test_negative_zero_ties_with_zero(target):
    row = torch.tensor([-0.0, -0.0, 0.0, 0.0, -1.0])
    assert draw_many(target, row, 100, 2, 1.0).unique().tolist() == [0, 1]


@each_order
@pytest.mark.parametrize("top_k, top_p", [(999, 1.0), (10, 1.0), (999, 0.999)])
def test_masked_tokens_are_never_drawn(target, top_k, top_p, order):
    row = torch.full((131,), -math.inf).index_fill(0, torch.tensor([5, 64, 129]), 2.0)
    assert draw_many(
        target, row, target.sized(2000, 100), top_k, top_p, order
    ).unique().tolist() == [5, 64, 129]


@pytest.mark.parametrize("top_k, top_p", [(0, 1.0), (1, 1.0), (5, 0.5)])
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_a_row_without_a_softmax_gives_no_token(target, dtype, top_k, top_p):
    values = random_values((8, 137), dtype)
    values[0], values[1], values[2] = math.nan, -math.inf, math.inf
    values[3, 0], values[4, 136], values[5, 70], values[6, 136] = *[math.nan] * 3, math.inf
    values[7, 11] = 200
    logits = target.input(values)
    assert sample(target, logits, top_k, top_p, target.input(torch.tensor([7]))).tolist() == [11]
    if not target.is_cpu:
        for out in (target.output((8,), out_dtype) for out_dtype in INDICES):
            assert sample(target, logits, top_k, top_p, out=out).tolist() == [-1] * 7 + [11]
        return
    for row, content in enumerate(["NaN", "only -inf", r"\+inf", *["NaN"] * 3, r"\+inf"]):
        rows, out = target.input(torch.tensor([7, row])), target.output((2,), torch.int32)
        with pytest.raises(ValueError, match=f"^{NAME}: 'logits' holds {content} in row {row}"):
            sample(target, logits, top_k, top_p, rows, out=out)


def test_check_nan(target):
    values = random_values((3, 37))
    assert sample(target, target.input(values), 5, 0.5, check_nan=True).shape == (3,)
    values[2, 36] = math.nan
    out = target.output((3,), torch.int32)
    with pytest.raises(ValueError, match=f"^{NAME}: 'logits' .*NaN in row 2"):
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


@pytest.mark.cpu_only("a device has no thread count")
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
        ("top_k", -2),
        ("top_k", torch.tensor([1, -2])),
        ("top_k", torch.tensor([1, 1, 1])),
        ("top_p", -0.1),
        ("top_p", math.nan),
        ("top_p", torch.tensor([0.5, math.nan])),
        ("temperature", -0.1),
        ("temperature", math.inf),
        ("temperature", torch.tensor([1, math.nan])),
        ("min_p", 1.1),
        ("min_p", torch.tensor([0, -0.1])),
        ("seed", torch.tensor([1, 2, 3])),
        ("filter_apply_order", "top_p_first"),
        ("logits", torch.ones(2, 0)),
    ],
    ids=str,
)
def test_bad_arguments_are_refused_even_on_a_cache_hit(target, name, value):
    value = target.input(value) if name == "logits" else value
    good = {"logits": target.input(torch.ones(2, 5)), "top_k": 2, "top_p": 0.5}
    sample(target, **good, out=target.output((2,), torch.int32))
    with pytest.raises(ValueError, match=f"^{NAME}: '{name}' .*expected"):
        sample(target, **good | {name: value}, out=target.output((2,), torch.int32))


@pytest.mark.cpu_only("indices on a device are not checked")
@pytest.mark.parametrize("bad", [-1, 2, 2**32])
def test_a_bad_index_raises_before_any_write(target, bad):
    logits, indices = target.input(torch.ones(2, 5)), target.input(torch.tensor([0, bad]))
    with pytest.raises(IndexError, match=f"^{NAME}: 'indices' .*{bad}"):
        sample(target, logits, 2, 0.5, indices, out=target.output((2,), torch.int32))
