"""matmul against torch.matmul in float64."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import FLOATS, assert_close, broadcastable_to, layouts, random_values
from support.layouts import widths
from support.tolerances import slack_of_product

pytestmark = pytest.mark.operator("matmul")


def assert_product(actual, a, b):
    a, b = a.exact, b.exact
    assert_close(actual, a @ b, magnitude=a.abs() @ b.abs(), slack=slack_of_product(a, b))


@pytest.mark.smoke
@pytest.mark.parametrize(
    "left, right",
    [
        ((7,), (7,)),
        ((7,), (7, 5)),
        ((3, 7), (7,)),
        ((3, 7), (7, 5)),
        ((7,), (2, 7, 5)),
        ((2, 3, 7), (7,)),
        ((2, 1, 3, 7), (4, 7, 5)),
        ((2, 1, 2, 1, 2, 1, 3, 7), (2, 1, 2, 1, 2, 7, 5)),
        ((0,), (0,)),
        ((6, 40, 130), (130, 90)),
    ],
    ids=str,
)
def test_ranks_follow_torch(target, left, right):
    a, b = target.input(random_values(left, seed=1)), target.input(random_values(right, seed=2))
    assert_product(target.call(hotops.matmul, a, b), a, b)


@given(data=st.data(), dtype=st.sampled_from(FLOATS), m=widths(), n=widths(), k=widths())
def test_any_layout(target, data, dtype, m, n, k):
    draw, dtype = data.draw, target.narrowed(dtype)
    batch = broadcastable_to(draw(st.sampled_from([(), (3,), (2, 3)])))
    left = draw(st.sampled_from([(*draw(batch), m, k), (k,)]))
    right = draw(st.sampled_from([(*draw(batch), k, n), (k,)]))
    a = target.input(random_values(left, dtype, 1), draw(layouts()))
    b = target.input(random_values(right, dtype, 2), draw(layouts()))
    out = target.output((a.exact @ b.exact).shape, dtype, draw(layouts(writable=True)))
    assert target.call(hotops.matmul, a, b, out) is out.tensor
    assert_product(out, a, b)


def test_out_may_be_the_vector(target):
    matrix, vector = target.input(random_values((33, 33))), target.inout(random_values((33,)))
    target.call(hotops.matmul, matrix, vector, out=vector)
    assert_product(vector, matrix, vector)


def test_infinity_times_zero_is_nan(target):
    a = target.input(torch.tensor([[math.inf, 1.0], [2.0, 3.0]]))
    b = target.input(torch.tensor([[0.0, -1.0], [1.0, 1.0]]))
    assert_close(target.call(hotops.matmul, a, b), torch.tensor([[math.nan, -math.inf], [3, 1]]))


@pytest.mark.parametrize(
    "left, right", [((), (1,)), ((1,), ()), ((3,), (4,)), ((3, 1), (4, 2)), ((2, 3, 4), (3, 4, 5))]
)
def test_shapes_that_torch_refuses(target, left, right):
    with pytest.raises(ValueError, match=r"^matmul: .*'(input|other)'.*expected"):
        target.call(hotops.matmul, target.input(torch.ones(left)), target.input(torch.ones(right)))
