"""gemm against float64."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    LAYOUTS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_same_bits,
    broadcastable_to,
    dtype_name,
    layouts,
    random_values,
    to_torch,
)
from support.layouts import widths
from support.tolerances import slack_of_product

pytestmark = pytest.mark.operator("gemm")
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


def assert_product(actual, a, b, c=0.0, alpha=1.0, beta=1.0):
    magnitude = abs(alpha) * (a.abs() @ b.abs()) + abs(beta * c)
    assert_close(
        actual, alpha * (a @ b) + beta * c, magnitude=magnitude, slack=slack_of_product(a, b)
    )


@pytest.mark.smoke
@each_float
def test_short_form_writes_and_returns_out(target, dtype):
    a, b = (target.input(random_values((16, 16), dtype, seed)) for seed in (1, 2))
    out = target.output((16, 16), dtype)
    assert target.call(hotops.gemm, a, b, out) is out.tensor
    assert_product(out, a.exact, b.exact)


@given(data=st.data(), dtype=st.sampled_from(FLOATS), m=widths(), n=widths(), k=widths())
def test_any_batch_layout_and_attributes(target, data, dtype, m, n, k):
    draw, dtype = data.draw, target.narrowed(dtype)
    batch = draw(st.sampled_from([(), (), (1,), (3,), (2, 3), (0,)]))
    trans_a, trans_b = draw(st.booleans()), draw(st.booleans())
    alpha, beta = draw(st.sampled_from([1, -0.75, 3])), draw(st.sampled_from([1, 0.5, -2]))
    a_shape = draw(broadcastable_to(batch)) + ((k, m) if trans_a else (m, k))
    b_shape = draw(broadcastable_to(batch)) + ((n, k) if trans_b else (k, n))
    shape = (*torch.broadcast_shapes(a_shape[:-2], b_shape[:-2]), m, n)
    a = target.input(random_values(a_shape, dtype, 1), draw(layouts()))
    b = target.input(random_values(b_shape, dtype, 2), draw(layouts()))
    c = None
    if draw(st.booleans()):
        c = target.input(random_values(draw(broadcastable_to(shape)), dtype, 3), draw(layouts()))
    out = target.output(shape, dtype, draw(layouts(writable=True)))
    target.call(hotops.gemm, a, b, c, alpha, beta, trans_a, trans_b, out)
    left, right = a.exact.mT if trans_a else a.exact, b.exact.mT if trans_b else b.exact
    assert_product(out, left, right, c.exact if c else 0.0, alpha, beta)


# Tiny, a few rows, a few columns, deep, and blocked with ragged edges.
@pytest.mark.parametrize(
    "m, n, k",
    [(4, 4, 4), (1, 769, 300), (5, 257, 515), (300, 3, 200), (9, 7, 3420), (150, 210, 530)],
)
@each_float
def test_each_size_of_problem(target, dtype, m, n, k):
    for layout in (LAYOUTS["contiguous"], LAYOUTS["transposed"]):
        a = target.input(random_values((m, k), dtype, 1))
        b = target.input(random_values((k, n), dtype, 2), layout)
        c = target.input(random_values((n,), dtype, 3))
        result = target.call(hotops.gemm, a, b, c=c, alpha=0.5, beta=-2.0)
        assert to_torch(result).dtype == dtype
        assert_product(result, a.exact, b.exact, c.exact, 0.5, -2.0)


@pytest.mark.parametrize("size", [5, 16, 70])
def test_without_a_second_term_neither_c_nor_out_is_read(target, size):
    a, b = (target.input(random_values((size, size), seed=seed)) for seed in (1, 2))
    poison = target.input(torch.full((size, size), math.nan))
    for second_term in ({"c": poison, "beta": 0}, {"beta": 2.0}):
        out = target.output((size, size), torch.float32)
        target.call(hotops.gemm, a, b, out=out, **second_term)
        assert_product(out, a.exact, b.exact)


def test_an_empty_sum_leaves_the_second_term(target):
    a, b = target.input(torch.empty(3, 0)), target.input(torch.empty(0, 5))
    c = target.input(random_values((3, 5)))
    assert_close(target.call(hotops.gemm, a, b, c=c, beta=-2.0), -2 * c.exact)
    assert_same_bits(target.call(hotops.gemm, a, b), torch.zeros(3, 5))


def test_none_means_the_default(target):
    a, b, c = (target.input(random_values((3, 3), seed=seed)) for seed in (1, 2, 3))
    result = target.call(hotops.gemm, a, b, c, None, None, None, None)
    assert_product(result, a.exact, b.exact, c.exact)


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@pytest.mark.parametrize("m, n, k", [(6, 7, 8), (40, 50, 600)])
def test_c_may_be_out(target, layout, m, n, k):
    a, b = target.input(random_values((m, k), seed=1)), target.input(random_values((k, n), seed=2))
    c = target.inout(random_values((m, n), seed=3), WRITABLE_LAYOUTS[layout])
    target.call(hotops.gemm, a, b, c=c, beta=0.5, out=c)
    assert_product(c, a.exact, b.exact, c.exact, beta=0.5)


@pytest.mark.parametrize("size", [4, 16, 90])
def test_out_may_be_both_factors(target, size):
    a = target.inout(random_values((size, size)))
    target.call(hotops.gemm, a, a, a)
    assert_product(a, a.exact, a.exact)


def test_c_may_be_out_transposed(target):
    a, b = (target.input(random_values((20, 20), seed=seed)) for seed in (1, 2))
    out = target.inout(random_values((20, 20), seed=3))
    target.call(hotops.gemm, a, b, c=out.tensor.T, out=out)
    assert_product(out, a.exact, b.exact, out.exact.T)


@pytest.mark.parametrize("m", [3, 16, 45])
@each_float
def test_nan_and_infinity_spread_only_along_their_row_or_column(target, dtype, m):
    a, b = random_values((m, 19), dtype, 1), random_values((19, 21), dtype, 2)
    a[0, 18], a[2, 3], b[3, 4], b[7, 20] = math.nan, math.inf, 0, -math.inf
    result = target.call(hotops.gemm, target.input(a), target.input(b))
    assert_product(result, a.double(), b.double())


@pytest.mark.parametrize("m", [1, 40])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_name)
def test_16_bit_sums_are_kept_in_float32(target, dtype, m):
    # In either type 4096 + 1 is 4096, so a partial sum that was ever rounded would end wrong.
    a, b = torch.ones(m, 3000, dtype=dtype), torch.zeros(3000, 20, dtype=dtype)
    b[0], b[1:-1:100], b[-1] = 4096, 1, -4096
    result = target.call(hotops.gemm, target.input(a), target.input(b))
    assert_same_bits(result, torch.full((m, 20), 30, dtype=dtype))


def test_a_positional_addend_is_not_mistaken_for_out(target):
    a, addend = target.input(random_values((4, 4))), target.input(torch.ones(4, 4))
    with pytest.raises(TypeError, match="c="):
        target.call(hotops.gemm, a, a, addend, beta=1)


@pytest.mark.parametrize(
    "culprit, shapes",
    [
        ("b", {"b": (5, 6)}),
        ("a", {"a": (4,)}),
        ("b", {"a": (2, 3, 4), "b": (3, 4, 6)}),
        ("c", {"c": (2, 6)}),
        ("c", {"c": (2, 3, 6)}),
        ("out", {"out": (6, 3)}),
        ("out", {"out": (1, 3, 6)}),
    ],
)
def test_shapes_that_do_not_fit(target, culprit, shapes):
    shapes = {"a": (3, 4), "b": (4, 6), "c": (3, 6), "out": (3, 6)} | shapes
    tensors = {name: target.input(torch.ones(shape)) for name, shape in shapes.items()}
    with pytest.raises(ValueError, match=f"^gemm: .*'{culprit}'.*expected") as raised:
        target.call(hotops.gemm, **tensors)
    assert str(shapes[culprit]) in str(raised.value)


def test_integers_are_refused(target):
    a = target.input(torch.ones(2, 2, dtype=torch.int32))
    with pytest.raises(TypeError, match=r"^gemm: 'a' .*int32.*expected"):
        target.call(hotops.gemm, a, a)
