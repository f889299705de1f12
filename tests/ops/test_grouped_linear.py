"""grouped_linear against a product for each expert."""

from itertools import accumulate, cycle, pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import FLOATS, INDICES, assert_close, layouts, random_values, to_torch
from support.blocks import FORMATS, assert_within_bound, block_length, random_blocks
from support.layouts import widths
from support.tolerances import slack_of_product

pytestmark = pytest.mark.operator("grouped_linear")

# The input's dtype, and the weights'.
DTYPES = [(dtype, dtype) for dtype in FLOATS] + [(torch.float32, half) for half in FLOATS[1:3]]
row_counts = st.sampled_from([0, 0, 1, 1, 2, 5, 9])
both_kinds = pytest.mark.parametrize("format", [None, "q4_0"])


def random_weights(shape, format):
    return random_blocks(shape, format) if format else random_values(shape, seed=2)


def assert_grouped(actual, x, weights, offsets, format, target=None):
    actual = to_torch(actual)
    assert (actual[: offsets[0]] == 0).all() and (actual[offsets[-1] :] == 0).all()
    for weight, (begin, end) in zip(weights, pairwise(offsets), strict=True):
        found, rows = actual[begin:end], x[begin:end].double()
        if format:
            assert_within_bound(found, x[begin:end], weight, format, target=target)
        else:
            columns = weight.double().T
            magnitude, slack = rows.abs() @ columns.abs(), slack_of_product(rows, columns)
            assert_close(found, rows @ columns, magnitude=magnitude, slack=slack)


def check_any_layout(target, draw, dtype, k, make_weights, format=None):
    offsets = list(accumulate(draw(st.lists(row_counts, min_size=1, max_size=6))))
    rows, n = offsets[-1] + draw(row_counts), draw(widths())
    x = target.input(random_values((rows, k), dtype, 1), draw(layouts()))
    layout = draw(layouts().filter(lambda layout: not format or -1 not in layout.broadcast))
    weights = target.input(make_weights((len(offsets) - 1, n, k)), layout)
    indices = torch.tensor(offsets, dtype=draw(st.sampled_from(INDICES)))
    placed = target.input(indices, draw(layouts(writable=True)))
    out = target.output((rows, n), dtype, draw(layouts(writable=True)))
    target.call(hotops.grouped_linear, x, weights, placed, format, out)
    assert_grouped(out, x.initial, weights.initial, offsets, format, target)


@pytest.mark.smoke
@given(data=st.data(), dtypes=st.sampled_from(DTYPES), k=widths())
def test_floats_in_any_layout(target, data, dtypes, k):
    dtype, weight_dtype = map(target.narrowed, dtypes)
    check_any_layout(target, data.draw, dtype, k, lambda shape: random_values(shape, weight_dtype))


@given(data=st.data(), format=st.sampled_from(FORMATS), dtype=st.sampled_from(FLOATS[:3]))
def test_blocks_in_any_layout(target, data, format, dtype):
    k = block_length(format) * data.draw(st.sampled_from([1, 2, 1, 2, 0]))
    check_any_layout(target, data.draw, dtype, k, lambda s: random_blocks(s, format), format)


@both_kinds
@pytest.mark.parametrize("is_packed", [False, True], ids=["plain", "packed"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_each_expert_adds_its_bias_before_the_activation(target, format, is_packed, dtype):
    offsets, experts = torch.tensor([1, 2, 2, 11]), torch.tensor([0] + [2] * 9)
    values = random_weights((3, 38, 64), format)
    weights = target.tensor(values if format else values.to(dtype))
    x, bias = (target.input(random_values(shape, dtype)) for shape in ((13, 64), (3, 38)))
    weights = hotops.pack(weights, format) if is_packed else weights

    def product(width=38, **more):
        out = target.output((13, width), torch.float32)
        target.call(hotops.grouped_linear, x, weights, target.input(offsets), format, out, **more)
        return out.read().double()

    bare = product()
    sums = bare.clone()
    sums[1:11] += bias.exact[experts]
    assert_close(product(bias=bias).float(), sums, magnitude=bare.abs().max())
    gated = product(19, bias=bias, activation="silu_and_mul").float()
    expected = torch.nn.functional.silu(sums[:, :19]) * sums[:, 19:]
    assert_close(gated, expected, magnitude=sums.abs().max() ** 2)


@both_kinds
def test_new_offsets_need_no_new_plan(target, format):
    rows, experts = target.sized(400, 60), 40
    x, weights = random_values((rows, 96)), random_weights((experts, 50, 96), format)
    spread = [rows * expert // experts for expert in range(experts + 1)]
    arguments = target.input(x), target.input(weights)
    plan = target.call(hotops.GroupedLinear, *arguments, target.input(torch.tensor(spread)), format)
    for offsets in (spread, [0] * 7 + [rows - 1] * 33 + [rows], [0] * (experts + 1)):
        result = target.call(plan, *arguments, target.input(torch.tensor(offsets)), format)
        assert_grouped(result, x, weights, offsets, format)


@both_kinds
def test_an_expert_without_rows_has_no_effect(target, format):
    x, weights = random_values((5, 64)), random_weights((3, 20, 64), format)
    weights[1] = 255 if format else torch.nan
    arguments = map(target.input, (x, weights, torch.tensor([0, 2, 2, 5])))
    assert to_torch(target.call(hotops.grouped_linear, *arguments, format)).isfinite().all()


@pytest.mark.cpu_only("a device cannot read offsets without waiting")
@both_kinds
@pytest.mark.parametrize("offsets", [[-1, 2, 5], [0, 2, 6], [0, 4, 3], [3, 2, 5]], ids=str)
def test_bad_offsets_raise_before_anything_is_written(target, format, offsets):
    x, weights = random_values((5, 64)), random_weights((2, 20, 64), format)
    out = target.output((5, 20), torch.float32)
    with pytest.raises(IndexError, match=r"^grouped_linear: 'offsets' holds .*expected"):
        target.call(hotops.grouped_linear, x, weights, torch.tensor(offsets), format, out)


# For three experts. A GPU takes one row at a time, four, or tiles of 64.
each_row_count = pytest.mark.parametrize("rows", [5, 19, 100])


@pytest.mark.accelerator_only("the CPU raises")
@each_row_count
@pytest.mark.parametrize("dtype, format", [(torch.float32, None), (torch.bfloat16, "q4_0")])
def test_bad_offsets_are_clamped_on_a_device(target, rows, dtype, format):
    x, weights = random_values((rows, 32), dtype), random_weights((3, 9, 32), format)
    weights = weights if format else weights.to(dtype)
    for offsets in [
        [-1, 2, 3, rows + 1],
        [1, 4, 2, rows - 1],
        [3, 2, 1, 0],
        [-(2**63), 1, 2**63 - 1, 2],
        [2**32, 0, 1, 2],
        [-5, -(2**32) + 2, 1, 2**32 + 2],
    ]:
        out = target.output((rows, 9), dtype)
        arguments = map(target.input, (x, weights, torch.tensor(offsets)))
        target.call(hotops.grouped_linear, *arguments, format, out)
        clamped = [min(each, rows) for each in accumulate(offsets, max, initial=0)][1:]
        assert_grouped(out, x, weights, clamped, format)


@pytest.mark.parametrize(
    "dtype, weight_kind",
    [
        *((dtype, weights) for dtype, weights in DTYPES if dtype != torch.float64),
        *zip(cycle([torch.bfloat16, torch.float32, torch.float16]), FORMATS),
    ],
    ids=str,
)
def test_experts_with_many_rows(target, dtype, weight_kind):
    """More than a tile along each axis, none of them whole."""
    format = weight_kind if weight_kind in FORMATS else None
    length, offsets = block_length(format) if format else 85, [2, 73, 73, 78]
    k = -(-80 // length) * length
    x = random_values((80, k), dtype)
    weights = random_weights((3, 133, k), format)
    weights = weights if format else weights.to(weight_kind)
    arguments = map(target.input, (x, weights, torch.tensor(offsets)))
    out = target.output((80, 133), dtype)
    target.call(hotops.grouped_linear, *arguments, format, out)
    assert_grouped(out, x, weights, offsets, format, target)


@pytest.mark.accelerator_only("graphs")
@each_row_count
def test_a_graph_reads_the_offsets_when_it_runs(target, emulator, rows):
    x, weights = random_values((rows, 32)), random_weights((3, 9, 32), None)
    offsets, out = target.tensor(torch.tensor([0, 1, 2, rows])), target.output((rows, 9), x.dtype)
    arguments = target.tensor(x), target.tensor(weights), offsets, None, out.tensor
    hotops.grouped_linear(*arguments)
    stream = emulator.stream()
    with emulator.capture(stream) as graph:
        hotops.grouped_linear(*arguments, stream=stream)
    for later in ([0, 0, rows - 1, rows], [1, 3, 3, 4]):
        hotops.copy(torch.tensor(later), offsets)
        graph.launch()
        assert_grouped(out, x, weights, later, None)


def test_blocks_need_their_format(target):
    tensors = torch.ones(1, 32), random_blocks((1, 4, 32), "q8_0"), torch.tensor([0, 1])
    with pytest.raises(TypeError, match=r"^grouped_linear: 'weights' .*uint8.*'format'"):
        target.call(hotops.grouped_linear, *map(target.input, tensors))
