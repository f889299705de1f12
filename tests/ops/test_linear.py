"""linear against float64."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import FLOATS, assert_close, layouts, random_values, shapes, to_torch
from support.layouts import widths
from support.tolerances import slack_of_product

pytestmark = pytest.mark.operator("linear")

# The input's dtype, and the weight's.
DTYPES = [(dtype, dtype) for dtype in FLOATS] + [
    (torch.float32, torch.bfloat16),
    (torch.float32, torch.float16),
]
each_pair = pytest.mark.parametrize("dtype, weight_dtype", DTYPES, ids=str)


def assert_linear(actual, x, weight, bias=None):
    offset = bias.exact if bias else 0.0
    magnitude = x.exact.abs() @ weight.exact.abs().T + abs(offset)
    slack = slack_of_product(x.exact, weight.exact.T)
    assert_close(actual, x.exact @ weight.exact.T + offset, magnitude=magnitude, slack=slack)


@pytest.mark.smoke
@each_pair
def test_result_has_the_dtype_of_the_input(target, dtype, weight_dtype):
    x = target.input(random_values((2, 3, 40), dtype, 1))
    weight = target.input(random_values((24, 40), weight_dtype, 2))
    result = target.call(hotops.linear, x, weight)
    assert to_torch(result).dtype == dtype
    assert_linear(result, x, weight)


@given(data=st.data(), dtypes=st.sampled_from(DTYPES), shape=shapes(min_rank=1), n=widths())
def test_any_layout(target, data, dtypes, shape, n):
    draw, dtypes = data.draw, [target.narrowed(dtype) for dtype in dtypes]
    x = target.input(random_values(shape, dtypes[0], 1), draw(layouts()))
    weight = target.input(random_values((n, shape[-1]), dtypes[1], 2), draw(layouts()))
    bias = None
    if draw(st.booleans()):
        bias = target.input(random_values((n,), dtypes[0], 3), draw(layouts()))
    out = target.output((*shape[:-1], n), dtypes[0], draw(layouts(writable=True)))
    assert target.call(hotops.linear, x, weight, bias, out) is out.tensor
    assert_linear(out, x, weight, bias)


@each_pair
def test_from_decoding_to_prefill(target, dtype, weight_dtype):
    weight = target.input(random_values((203, 769), weight_dtype, 2))
    bias = target.input(random_values((203,), dtype, 3))
    for rows in (*range(1, 10), 13, 16, 17, 33, 100):
        x = target.input(random_values((rows, 769), dtype, rows))
        out = target.output((rows, 203), dtype)
        target.call(hotops.linear, x, weight, bias=bias, out=out)
        assert_linear(out, x, weight, bias)


def test_a_third_positional_tensor_is_the_bias(target):
    x, weight = target.input(random_values((8,), seed=1)), target.input(random_values((5, 8)))
    bias = target.input(random_values((5,), seed=2))
    assert_linear(target.call(hotops.linear, x, weight, bias), x, weight, bias)


@pytest.mark.parametrize("rows", [1, 50])
def test_out_may_be_the_input(target, rows):
    x, weight = target.inout(random_values((rows, 96))), target.input(random_values((96, 96)))
    target.call(hotops.linear, x, weight, out=x)
    assert_linear(x, x, weight)


@pytest.mark.parametrize("rows", [3, 20])
@each_pair
def test_nan_and_infinity(target, dtype, weight_dtype, rows):
    x, weight = random_values((rows, 37), dtype, 1), random_values((11, 37), weight_dtype, 2)
    x[1, 36], x[2, 0], weight[4, 0], weight[10, 35] = math.inf, math.nan, 0, -math.inf
    x, weight = target.input(x), target.input(weight)
    assert_linear(target.call(hotops.linear, x, weight), x, weight)


@pytest.mark.parametrize(
    "dtype, weight_dtype",
    [
        (torch.bfloat16, torch.float32),
        (torch.float16, torch.bfloat16),
        (torch.float64, torch.float32),
        (torch.float32, torch.float64),
        (torch.float32, torch.int8),
    ],
    ids=str,
)
def test_nothing_else_is_promoted(target, dtype, weight_dtype):
    x = target.input(torch.ones(2, 4, dtype=dtype))
    with pytest.raises(TypeError, match=r"^linear: 'weight' .*expected"):
        target.call(hotops.linear, x, target.input(torch.ones(3, 4, dtype=weight_dtype)))


@pytest.mark.parametrize(
    "culprit, shape", [("input", ()), ("weight", (4, 3)), ("weight", (1, 3, 4)), ("bias", (4,))]
)
def test_shapes_that_do_not_fit(target, culprit, shape):
    sizes = {"input": (2, 4), "weight": (3, 4), "bias": (3,), culprit: shape}
    with pytest.raises(ValueError, match=f"^linear: .*'{culprit}'.*expected"):
        target.call(hotops.linear, **{k: target.input(torch.ones(v)) for k, v in sizes.items()})
