"""moe_align_block_size and get_cutlass_moe_mm_data against Python's lists."""

from itertools import accumulate

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import INDICES, layouts, to_torch

# Tokens, their choices, and experts. A GPU sorts 512 choices at a time.
each_size = pytest.mark.parametrize(
    "tokens, k, experts", [(0, 2, 3), (1, 2, 140), (32, 2, 5), (13, 5, 1), (150, 4, 7)]
)


def random_choices(target, draw, shape, experts):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 9)))
    dtype = draw(st.sampled_from(INDICES))
    values = torch.randint(-1, experts, shape, generator=generator, dtype=dtype)
    return target.input(values, draw(layouts()))


def by_expert(choices, experts):
    return [[i for i, own in enumerate(choices) if own == expert] for expert in range(experts)]


def outputs(target, draw, *shapes):
    layout = layouts(writable=True)
    return [target.output(shape, draw(st.sampled_from(INDICES)), draw(layout)) for shape in shapes]


def as_lists(results):
    return [to_torch(each).tolist() for each in results]


@pytest.mark.operator("moe_align_block_size")
@each_size
@settings(max_examples=4)
@given(data=st.data(), size=st.sampled_from([4, 1, 16]), spare=st.sampled_from([0, 19]))
def test_aligned_lists(target, data, size, spare, tokens, k, experts):
    ids, table = random_choices(target, data.draw, (tokens, k), experts), None
    choices = ids.initial.flatten().tolist()
    if data.draw(st.booleans()):
        table = random_choices(target, data.draw, (experts,), experts)
        choices = [[*table.initial.tolist(), -1][each] for each in choices]
    length = tokens * k + min(tokens * k, experts) * (size - 1) + spare
    blocks = -(-length // size)
    given = outputs(target, data.draw, [length], [blocks], [1]) if spare else []
    results = target.call(hotops.moe_align_block_size, ids, table, experts, size, *given)

    lists = [each + [tokens * k] * (-len(each) % size) for each in by_expert(choices, experts)]
    joined = [choice for each in lists for choice in each]
    owners = [expert for expert, each in enumerate(lists) for _ in each[::size]]
    assert as_lists(results) == [
        joined + [tokens * k] * (length - len(joined)),
        owners + [-1] * (blocks - len(owners)),
        [len(joined)],
    ]


@pytest.mark.operator("get_cutlass_moe_mm_data")
@each_size
@settings(max_examples=4)
@given(data=st.data(), is_gated=st.booleans(), has_scales=st.booleans())
def test_problem_sizes(target, data, is_gated, has_scales, tokens, k, experts):
    ids = random_choices(target, data.draw, (tokens, k), experts)
    shapes = [experts + 1], [experts, 3], [experts, 3], [tokens * k], [tokens * k], [experts + 1]
    given = outputs(target, data.draw, *shapes) if has_scales else []
    # InfiniOps' order without `is_gated` means a gate.
    attributes = [experts, 24, 40] + [is_gated] * (not is_gated or not given)
    results = target.call(hotops.get_cutlass_moe_mm_data, ids, *attributes, *given)

    lists = by_expert(ids.initial.flatten().tolist(), experts)
    counts, order = list(map(len, lists)), [choice for each in lists for choice in each]
    step = -1 if tokens * k <= 64 and not has_scales else 1
    expected = [
        [0, *accumulate(counts)],
        [[*[count, 48 if is_gated else 24][::step], 40] for count in counts],
        [[*[count, 40][::step], 24] for count in counts],
        [choice // k for choice in order] + [-1] * (tokens * k - len(order)),
        [order.index(i) if i in order else len(order) for i in range(tokens * k)],
        [0, *accumulate(count + -count % 128 for count in counts)],
    ]
    assert as_lists(results) == expected[: 5 + has_scales]


@pytest.mark.operator("moe_align_block_size")
@pytest.mark.accelerator_only("the CPU raises")
def test_a_bad_index_counts_as_none(target):
    ids, table = torch.tensor([[0, 3], [-7, 1], [2**40, 2]]), torch.tensor([1, 99, 0])
    results = target.call(hotops.moe_align_block_size, *map(target.input, (ids, table)), 3, 2)
    assert as_lists(results) == [[5, 6, 0, 6, 6, 6, 6, 6, 6], [0, 1, -1, -1, -1], [4]]


@pytest.mark.operator("moe_align_block_size")
def test_lists_without_room(target):
    ids = target.input(torch.zeros(3, 2, dtype=torch.int32))
    for name, least in ("sorted_token_ids", 18), ("experts_ids", 5):
        short = {name: target.output((least - 1,), torch.int32)}
        with pytest.raises(ValueError, match=f"'{name}' .*expected at least {least} elements"):
            target.call(hotops.moe_align_block_size, ids, None, 4, 4, **short)
    with pytest.raises(ValueError, match="'block_size' is 0"):
        target.call(hotops.moe_align_block_size, ids, None, 4, 0)
