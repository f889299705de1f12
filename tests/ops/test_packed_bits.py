"""With a packed weight, a row's result has the same bits in any batch and on any threads."""

import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import FLOATS, assert_same_bits, random_values
from support.blocks import FORMATS, UNLIKE_FORMATS, block_length, random_blocks

pytestmark = pytest.mark.cpu_only("a device chooses its kernel by the number of rows")
each_kind = pytest.mark.parametrize("kind", [*UNLIKE_FORMATS, *FLOATS], ids=str)

# On both sides of the kernels' tiles, of their changes of method, and of a task's height.
ROW_COUNTS = [2, 3, 4, 5, 7, 9, 13, 16, 17, 33, 70, 131, 300]
activations = st.sampled_from(["none", "none", "silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul"])
thread_counts = st.integers(1, 3)


def draw_operands(draw, kind, activation, *experts):
    """An input, a weight that is not packed yet, and the width of the result."""
    rows, n = draw(st.sampled_from(ROW_COUNTS)), draw(st.sampled_from([33, 1, 16, 150]))
    outputs = n if activation == "none" else 2 * n
    if kind in FORMATS:
        length = block_length(kind)
        k = -(-draw(st.sampled_from([576, 32, 1280])) // length) * length
        weight, dtypes = random_blocks((*experts, outputs, k), kind), FLOATS[:3]
    else:
        k = draw(st.sampled_from([576, 1, 45, 2100]))
        weight = random_values((*experts, outputs, k), kind, 1, 0.05)
        dtypes = [kind, torch.promote_types(kind, torch.float32)]
    x = random_values((rows, k), draw(st.sampled_from(dtypes)), 2)
    return x, weight, n


def draw_batches(draw, rows):
    """Indices of finite rows: one alone, and some in another order."""
    order = draw(st.permutations(range(1, rows)))
    return order[:1], order[: draw(st.integers(1, rows - 1))]


def spoil_first_row(draw, x):
    x[0, 0] = draw(st.sampled_from([1.0, 1e4, torch.inf, torch.nan]))


def wide_like(x, *shape):
    """Rounding to 16 bits would hide most changes in the order of a sum."""
    return torch.empty(shape, dtype=torch.promote_types(x.dtype, torch.float32))


@each_kind
@settings(max_examples=10)
@given(data=st.data(), activation=activations, has_terms=st.booleans())
def test_a_row_in_any_batch(target, kind, data, activation, has_terms):
    x, weight, n = draw_operands(data.draw, kind, activation)
    spoil_first_row(data.draw, x)
    format = [kind] if kind in FORMATS else []
    operator = hotops.quantized_linear if format else hotops.linear
    packed = hotops.pack(weight, *format)
    bias = random_values(weight.shape[:1], x.dtype, 3) if has_terms else None
    residual = random_values((len(x), n), x.dtype, 4)

    def multiply(rows):
        hotops.set_num_threads(data.draw(thread_counts))
        epilogue = {"activation": activation, "residual": residual[rows] if has_terms else None}
        return operator(x[rows], packed, *format, bias, wide_like(x, len(rows), n), **epilogue)

    whole = multiply(list(range(len(x))))
    assert whole[1:].isfinite().all()
    for rows in draw_batches(data.draw, len(x)):
        assert_same_bits(multiply(rows), whole[rows])


@each_kind
@settings(max_examples=5)
@given(data=st.data(), activation=activations)
def test_an_experts_rows_are_as_they_are_alone(target, kind, data, activation):
    x, weights, n = draw_operands(data.draw, kind, activation, 3)
    format = [kind] if kind in FORMATS else []
    operator = hotops.quantized_linear if format else hotops.linear
    cuts = data.draw(st.lists(st.integers(0, len(x)), min_size=2, max_size=2))
    offsets = [0, *sorted(cuts), len(x)]

    hotops.set_num_threads(data.draw(thread_counts))
    together = hotops.grouped_linear(
        x,
        hotops.pack(weights, *format),
        torch.tensor(offsets),
        *format,
        out=wide_like(x, len(x), n),
        activation=activation,
    )
    assert together.isfinite().all()
    for weight, (first, end) in zip(weights, itertools.pairwise(offsets), strict=True):
        packed = hotops.pack(weight, *format)
        for rows in (slice(first, end), slice(max(first, end - 1), end)):
            out = wide_like(x, len(x[rows]), n)
            operator(x[rows], packed, *format, out=out, activation=activation)
            assert_same_bits(out, together[rows])
