"""The activation, residual and float32 output of the products, against float64."""

import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import hotops
from support import (
    FLOATS,
    assert_close,
    broadcastable_to,
    dtype_name,
    layouts,
    random_values,
    to_torch,
)
from support.blocks import quantized, whole_steps

GATES = {
    "silu_and_mul": functional.silu,
    "gelu_and_mul": functional.gelu,
    "gelu_tanh_and_mul": partial(functional.gelu, approximate="tanh"),
}
ACTIVATIONS = ["none", *GATES]
packed_or_not = pytest.mark.parametrize("is_packed", [False, True], ids=["plain", "packed"])
of_linear = pytest.mark.operator("linear")


def assert_finished(out, sums, magnitude, activation="none", residual=0.0):
    """A 16-bit result must be rounded once. `magnitude` is that of the terms of the sums."""
    if activation != "none":
        gate, up = sums.tensor_split(2, -1)
        sums, magnitude = GATES[activation](gate) * up, 3 * math.prod(magnitude.tensor_split(2, -1))
    assert_close(out, sums + residual, magnitude=magnitude + abs(residual), slack=32)


def assert_linear(out, x, weight, bias=0.0, activation="none", residual=0.0):
    magnitude = x.abs() @ weight.abs().T + abs(bias)
    assert_finished(out, x @ weight.T + bias, magnitude, activation, residual)


def as_weight(target, values, is_packed, format=None):
    return hotops.pack(target.tensor(values), format) if is_packed else target.input(values)


def check_any_call(target, draw, dtype, k, weight_of):
    """`weight_of(n)` gives the operator, bound to a weight of `n` rows, and the weight's values."""
    rows = draw(st.lists(st.sampled_from([1, 2, 3, 5, 19, 0]), max_size=2))
    n, activation = draw(st.sampled_from([1, 3, 8, 17, 40])), draw(st.sampled_from(ACTIVATIONS))
    outputs = n if activation == "none" else 2 * n
    x = target.input(whole_steps((*rows, 96), dtype, 1)[..., :k], draw(layouts()))
    multiply, weight = weight_of(outputs)
    either = st.sampled_from([dtype, torch.promote_types(dtype, torch.float32)])
    out = target.output((*rows, n), draw(either), draw(layouts(writable=True)))
    bias = residual = None
    if draw(st.booleans()):
        shape = draw(broadcastable_to((*rows, outputs)))
        bias = target.input(random_values(shape, dtype, 3), draw(layouts()))
    if (kind := draw(st.sampled_from(["none", "apart", "in place"]))) != "none":
        values = random_values((*rows, n), draw(either), 4)
        if kind == "apart":
            residual = target.input(values, draw(layouts()))
        else:
            out = residual = target.inout(values, draw(layouts(writable=True)))
    assert multiply(x, bias=bias, out=out, activation=activation, residual=residual) is out.tensor
    bias, residual = (each.exact if each else 0.0 for each in (bias, residual))
    assert_linear(out, x.exact, weight.double(), bias, activation, residual)


@of_linear
@packed_or_not
@given(data=st.data(), dtype=st.sampled_from(FLOATS), k=st.sampled_from([96, 33, 5, 0]))
def test_linear(target, is_packed, data, dtype, k):
    dtype = target.narrowed(dtype)
    stored = data.draw(st.sampled_from([dtype, torch.bfloat16])) if dtype.itemsize == 4 else dtype

    def weight_of(n):
        values = random_values((n, k), stored, 2, 0.1)
        weight = as_weight(target, values, is_packed)
        return lambda x, **rest: target.call(hotops.linear, x, weight, **rest), values

    check_any_call(target, data.draw, dtype, k, weight_of)


@pytest.mark.operator("quantized_linear")
@packed_or_not
@given(data=st.data(), dtype=st.sampled_from(FLOATS[:3]))
def test_quantized_linear(target, is_packed, data, dtype):
    def weight_of(n):
        values = whole_steps((n, 96), seed=2) / 8
        blocks = as_weight(target, quantized(values, "q8_0"), is_packed, "q8_0")
        call = partial(target.call, hotops.quantized_linear, blocks=blocks, format="q8_0")
        return call, values

    check_any_call(target, data.draw, dtype, 96, weight_of)


@pytest.mark.operator("grouped_linear")
@packed_or_not
@pytest.mark.parametrize("format", [None, "q8_0"])
@pytest.mark.parametrize(
    "activation, out_dtype, rows",
    [
        ("silu_and_mul", torch.bfloat16, 9),
        ("gelu_and_mul", torch.float32, 70),
        ("none", torch.float32, 9),
    ],
)
def test_grouped_linear(target, is_packed, format, activation, out_dtype, rows):
    values = whole_steps((3, 38, 64), torch.bfloat16, 2) / 8
    weights = as_weight(target, quantized(values, format) if format else values, is_packed, format)
    x, offsets = target.input(whole_steps((rows, 64), torch.bfloat16)), [1, 4, 4, rows - 2]
    out = target.output((rows, 38 if activation == "none" else 19), out_dtype)
    arguments = x, weights, target.input(torch.tensor(offsets)), format, out
    target.call(hotops.grouped_linear, *arguments, activation=activation)
    result = out.read()
    for expert, weight in enumerate(values.double()):
        own = slice(*offsets[expert : expert + 2])
        assert_linear(result[own], x.exact[own], weight, activation=activation)
    assert not result[:1].any()
    assert not result[-2:].any()


@of_linear
@packed_or_not
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_name)
def test_a_float32_output_is_not_rounded_on_any_path(target, is_packed, dtype):
    values = random_values((target.sized(203, 40), 261), dtype, 2)
    weight = as_weight(target, values, is_packed)
    bias = target.input(random_values(values.shape[:1], dtype, 3))
    for rows in (1, 4, 17, target.sized(100, 33)):
        x = target.input(random_values((rows, 261), dtype, rows))
        out = target.output((rows, len(values)), torch.float32)
        target.call(hotops.linear, x, weight, bias, out)
        assert_linear(out, x.exact, values.double(), bias.exact)


@of_linear
def test_a_new_result_is_like_the_residual(target):
    x, weight = (target.input(random_values((n, 8), torch.float16, n)) for n in (3, 10))
    residual = target.input(random_values((3, 5)))
    result = target.call(hotops.linear, x, weight, activation="silu_and_mul", residual=residual)
    assert to_torch(result).dtype == torch.float32
    assert_linear(result, x.exact, weight.exact, 0.0, "silu_and_mul", residual.exact)


@of_linear
@packed_or_not
def test_the_output_may_overlap_the_input_and_the_residual(target, is_packed):
    values = random_values((48, 24), seed=2, scale=0.2)
    weight, both = as_weight(target, values, is_packed), target.inout(random_values((21, 24)))
    x, residual = both.tensor[1:], both.tensor[:-1]
    target.call(hotops.linear, x, weight, out=x, activation="silu_and_mul", residual=residual)
    old = both.exact
    assert_linear(both.read()[1:], old[1:], values.double(), 0.0, "silu_and_mul", old[:-1])


@of_linear
@packed_or_not
def test_nan_stays_in_its_row_or_element(target, is_packed):
    x, values, residual = (random_values(shape) for shape in [(3, 8), (10, 8), (3, 5)])
    x[0, 7], residual[1, 2], residual[2, 4] = math.nan, math.nan, -math.inf
    weight = as_weight(target, values, is_packed)
    epilogue = {"activation": "silu_and_mul", "residual": target.input(residual)}
    result = target.call(hotops.linear, target.input(x), weight, **epilogue)
    assert_linear(result, x.double(), values.double(), 0.0, "silu_and_mul", residual.double())


@of_linear
@pytest.mark.parametrize(
    "culprit, shape, dtype, error",
    [
        ("weight", (7, 4), torch.float16, ValueError),
        ("bias", (3,), torch.float16, ValueError),
        ("residual", (2, 6), torch.float16, ValueError),
        ("residual", (3,), torch.float16, ValueError),
        ("residual", (2, 3), torch.bfloat16, TypeError),
        ("out", (2, 6), torch.float16, ValueError),
        ("out", (2, 3), torch.bfloat16, TypeError),
    ],
)
def test_tensors_that_do_not_fit(target, culprit, shape, dtype, error):
    sizes = {"input": (2, 4), "weight": (6, 4), "residual": (2, 3), "out": (2, 3)}
    tensors = {name: torch.ones(size, dtype=torch.float16) for name, size in sizes.items()}
    tensors[culprit] = torch.ones(shape, dtype=dtype)
    placed = {name: target.inout(values) for name, values in tensors.items()}
    with pytest.raises(error, match=f"^linear: '{culprit}' .*expected"):
        target.call(hotops.linear, **placed, activation="silu_and_mul")


@pytest.mark.operator("fused_add_rms_norm")
@given(data=st.data(), shape=st.sampled_from([(5,), (3, 64), (2, 2, 333), (0, 4)]))
def test_a_norm_with_a_float32_residual(target, data, shape):
    dtype, layout = (
        data.draw(st.sampled_from([torch.float16, torch.bfloat16])),
        layouts(writable=True),
    )
    x = target.inout(random_values(shape, dtype, 1), data.draw(layout))
    residual = target.inout(random_values(shape, seed=2, scale=1e5), data.draw(layout))
    weight = data.draw(st.sampled_from([None, target.input(random_values(shape[-1:], dtype, 3))]))
    target.call(hotops.fused_add_rms_norm, x, residual, weight)
    total = (x.initial + residual.initial).double()
    assert_close(residual, total, roundings=0, slack=0)
    normal = total * (total.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    assert_close(x, normal * (weight.exact if weight else 1), slack=16)
