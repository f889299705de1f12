"""A row of a norm, activation, rotary or softmax has the same bits wherever it is computed.

Only the CPU promises that. A GPU may sum a softmax in another order when its rows lie side by side.
"""

import pytest
import torch

import hotops
from support import FLOATS, WRITABLE_LAYOUTS, assert_same_bits, dtype_name, random_values, to_torch

TALL = 66_000  # more rows than a GPU's grid has in y or z


def in_place(operator, **attributes):
    return lambda target, x, weight: target.call(operator, x, out=x, **attributes)


def layer_norm(target, x, weight):
    target.call(hotops.layer_norm, x, weight.shape, weight, weight, out=x)


def fused_add_rms_norm(target, x, weight):
    target.call(hotops.fused_add_rms_norm, x, target.inout(x.initial.flip(-1)), weight)


def rotary(is_neox):
    def run(target, x, weight):
        positions = target.input(torch.zeros(x.shape[0], dtype=torch.int32))
        cache = target.input(weight.initial[None, : x.shape[1] // 2 * 2])
        target.call(hotops.rotary_embedding, positions, x, None, cache, x.shape[1], is_neox)

    return run


def causal_softmax(target, x, weight):
    rows = x.tensor[:, None]
    target.call(hotops.causal_softmax, rows, rows)


OPERATORS = {
    "relu": in_place(hotops.relu),
    "silu": in_place(hotops.silu),
    "sigmoid": in_place(hotops.sigmoid),
    "gelu": in_place(hotops.gelu),
    "gelu-tanh": in_place(hotops.gelu, approximate="tanh"),
    "softmax": in_place(hotops.softmax),
    "log_softmax": in_place(hotops.log_softmax),
    "causal_softmax": causal_softmax,
    "layer_norm": layer_norm,
    "fused_add_rms_norm": fused_add_rms_norm,
    "rotary-neox": rotary(True),
    "rotary-interleaved": rotary(False),
}
each_operator = pytest.mark.parametrize("name", OPERATORS)


def compute(target, name, values, layout="contiguous", threads=1):
    hotops.set_num_threads(threads)
    x = target.inout(values, WRITABLE_LAYOUTS[layout])
    OPERATORS[name](target, x, target.input(random_values(values.shape[-1:], values.dtype, 1)))
    return to_torch(x)


@each_operator
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
@pytest.mark.parametrize("width", [46, 769])
def test_alone_and_in_any_batch_or_layout(target, name, dtype, width):
    values = random_values((9, width), dtype, scale=2)
    batch = compute(target, name, values)
    assert not torch.equal(batch, values)
    for rows in (slice(0, 1), slice(8, 9), slice(3, 6)):
        assert_same_bits(compute(target, name, values[rows]), batch[rows])
    for layout in WRITABLE_LAYOUTS:
        if layout == "transposed" and "softmax" in name and not target.is_cpu:
            continue
        assert_same_bits(compute(target, name, values, layout), batch)


@pytest.mark.not_emulated("too large")
@each_operator
@pytest.mark.parametrize("rows, width", [(TALL, 6), (150, 3420), (3, 200_001)])
def test_shared_among_threads(target, name, rows, width):
    distinct = random_values((3, width), scale=2)
    expected = compute(target, name, distinct).repeat(rows // 3, 1)
    assert_same_bits(compute(target, name, distinct.repeat(rows // 3, 1), threads=3), expected)
