"""Every member of the reducing family, against its formula in float64."""

import math
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from hotops._formulas import MEMBERS
from ops.test_families import EXACT
from support import (
    CONTIGUOUS,
    FLOATS,
    Layout,
    assert_close,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
    to_torch,
)

pytestmark = pytest.mark.operator("sum")
each_member = pytest.mark.parametrize(
    "name", [name for name, member in MEMBERS.items() if member.family == "reducing"]
)
# Around the lengths at which rows are cut into pieces, and results into strips.
LONG = [
    ((3, 16385), -1),
    ((70_001,), None),
    ((5, 3, 7001), (0, 2)),
    ((2, 513, 1030), 1),
    ((40_003, 3), 0),
    ((2, 300, 3), 1),
    ((300, 11), 0),
    ((30, 2, 20, 9), (0, 2)),
    ((2100, 5), 1),
]


def reference(name, x, dim, keepdim, of_terms=lambda terms: terms):
    def over(reduce, terms):
        return reduce(of_terms(terms), dim, keepdim)

    reductions = {each: partial(over, getattr(torch, each)) for each in ("sum", "mean")}
    formula = next(iter(MEMBERS[name].formulas.values()))
    return formula(SimpleNamespace(**vars(EXACT), **reductions), x, None)


def check(target, name, x, dim=None, keepdim=False, layout=None):
    expected = reference(name, x.exact, dim, keepdim)
    out = layout and target.output(expected.shape, x.initial.dtype, layout)
    result = target.call(getattr(hotops, name), x, dim, keepdim, out)
    assert to_torch(result).dtype == x.initial.dtype
    assert_close(result, expected, magnitude=reference(name, x.exact, dim, keepdim, torch.abs))
    return result


@each_member
@given(data=st.data(), dtype=st.sampled_from(FLOATS), keepdim=st.booleans())
def test_any_axes_and_layout(target, name, data, dtype, keepdim):
    shape = data.draw(shapes())
    rank = max(len(shape), 1)
    axes = st.lists(st.integers(-rank, rank - 1), unique_by=lambda axis: axis % rank)
    dim = data.draw(st.none() | st.integers(-rank, rank - 1) | axes)
    x = target.input(random_values(shape, target.narrowed(dtype)), data.draw(layouts()))
    check(target, name, x, dim, keepdim, data.draw(st.none() | layouts(writable=True)))


@each_member
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_name)
@pytest.mark.parametrize(("shape", "dim"), LONG, ids=str)
def test_long_rows(target, name, shape, dim, dtype):
    check(target, name, target.input(random_values(shape, dtype) + 3), dim)


@pytest.mark.cpu_only("a device's order may follow the strides")
@pytest.mark.parametrize(("shape", "dim"), LONG, ids=str)
def test_neither_strides_nor_threads_change_a_bit(target, shape, dim):
    if target.implementation == hotops.TORCH_IMPLEMENTATION:
        pytest.skip("PyTorch's order follows the strides")
    x = random_values(shape, torch.float64)
    hotops.set_num_threads(1)
    expected = check(target, "sum", target.input(x), dim)
    hotops.set_num_threads(3)
    for layout in CONTIGUOUS, Layout(innermost=(0,)), Layout(stepped=(-1,), flipped=(0,), offset=1):
        assert_same_bits(
            check(target, "sum", target.input(x, layout), dim, False, layout), expected
        )


@pytest.mark.cpu_only("a device's order may follow the strides")
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_rows_give_the_same_bits_where_they_lie_or_copied(target, dtype):
    if target.implementation == hotops.TORCH_IMPLEMENTATION:
        pytest.skip("PyTorch's order follows the strides")
    for runs, rows in (1, 1), (1, 7), (2, 3), (3, 13):
        x = random_values((runs, 2, rows, 53), dtype)
        x[..., 0] = -0.0
        dense, stepped = (
            check(target, "mean", target.input(x, layout), (0, 2))
            for layout in (CONTIGUOUS, Layout(stepped=(-1,)))
        )
        assert_same_bits(dense, stepped)


@pytest.mark.cpu_only("too long for an emulated device")
@pytest.mark.parametrize("dim", [0, 1])
def test_millions_of_equal_terms_do_not_drift(dim):
    x = torch.tensor(0.1).expand(5_000_000, 2).transpose(0, dim)
    assert_close(hotops.mean(x, dim), x[:2, :2].double().mean(dim), slack=16)


@pytest.mark.parametrize("dim", [0, 1])
def test_16_bits_are_summed_in_float32(target, dim):
    x = torch.full((300, 300), 60000, dtype=torch.float16)
    assert_same_bits(target.call(hotops.mean, target.input(x), dim), x[0])


@each_member
@pytest.mark.parametrize("dim", [0, 1])
def test_nan_infinity_and_nothing(target, name, dim):
    edges = torch.tensor([math.nan, math.inf, -math.inf, 1])
    check(target, name, target.input(torch.cartesian_prod(edges, edges).transpose(1, dim)), dim)
    check(target, name, target.input(torch.ones(0, 3)), dim)


@pytest.mark.parametrize("dim", [0, 1])
def test_out_may_lie_in_the_input(target, dim):
    x = target.inout(random_values((40, 40)))
    expected = target.call(hotops.sum, x.tensor, dim)
    target.call(hotops.sum, x.tensor, dim, out=x.tensor[3])
    assert_same_bits(x.read()[3], expected)


@pytest.mark.parametrize("name", ["sum", "mean"])
def test_the_formula_is_what_torch_means_by_the_name(name):
    x = random_values((3, 4, 5), torch.float64)
    assert_same_bits(reference(name, x, (0, 2), True), getattr(x, name)((0, 2), True))


@each_member
def test_bad_input(target, name):
    function, x = getattr(hotops, name), target.input(torch.ones(2, 3))
    with pytest.raises(TypeError, match=f"^{name}: 'input' has dtype int32, expected a float"):
        target.call(function, target.input(torch.ones(3, dtype=torch.int32)))
    with pytest.raises(ValueError, match=rf"^{name}: 'dim' is \(1, -1\), expected each axis"):
        target.call(function, x, (1, -1))
    for dim in (True, (0, True)):
        with pytest.raises(TypeError, match=f"^{name}: 'dim' is of type bool"):
            target.call(function, x, dim)
    with pytest.raises(ValueError, match=f"^{name}: 'dim' is 2, expected -2 to 1"):
        target.call(function, x, (0, 2))
