"""Every formula of the elementwise families, against float64 and Python's integers."""

import math
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import hotops
from hotops._formulas import MEMBERS
from support import (
    FLOATS,
    INTEGERS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
    to_torch,
)

EXACT = SimpleNamespace(
    relu=lambda x: x.clip(min=0),
    at_least=lambda x, bound: x.clip(min=bound),
    at_most=lambda x, bound: x.clip(max=bound),
    exp=torch.exp,
    tanh=torch.tanh,
    sigmoid=torch.sigmoid,
    silu=functional.silu,
    gelu=functional.gelu,
    gelu_tanh=partial(functional.gelu, approximate="tanh"),
)
# What the error of each is relative to, if not to its result.
MAGNITUDES = SimpleNamespace(
    **{
        **vars(EXACT),
        # Below -88, exp(-x) overflows float32, so torch gives 0 for results of up to 3e-37.
        "sigmoid": lambda x: torch.sigmoid(x) + 1e-30,
        "silu": lambda x: functional.silu(x).abs() + 1e-30,
        # On the left, 1 + erf cancels in torch too.
        **dict.fromkeys(["gelu", "gelu_tanh"], lambda x: x.clamp(min=-10)),
    }
)
PAIRED = ("gated", "interleaved")


class Case:
    """A member with one of its formulas."""

    def __init__(self, name, choice):
        self.name, self.member = name, MEMBERS[name]
        self.id = f"{name}-{choice}" if choice else name
        self.formula = self.member.formulas[choice]
        self.numbers = [(), (2,), (1, 3)][len(self.member.numbers)]
        self.attributes = dict(zip(self.member.numbers, self.numbers, strict=True))
        if choice:
            self.attributes[self.member.choice] = choice
        self.has_pairs = self.member.family in PAIRED

    def inputs(self, x, y=None):
        y = random_values(x.shape, x.dtype, 1) if y is None else y
        if self.member.family == "gated":
            return [torch.cat([x, y], -1)]
        if self.member.family == "interleaved":
            return [torch.stack([x, y], -1).flatten(-2)]
        return [x, y] if self.member.family == "binary" else [x]

    def call(self, target, *inputs, **out):
        return target.call(getattr(hotops, self.name), *inputs, **self.attributes, **out)

    def reference(self, functions, *inputs):
        x, y = inputs[0], inputs[-1]
        if self.member.family == "gated":
            x, y = x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]
        elif self.member.family == "interleaved":
            x, y = x[..., 0::2], x[..., 1::2]
        return self.formula(functions, x, y, *self.numbers)

    def check(self, target, *inputs, **out):
        exact = [each.exact for each in inputs]
        expected, magnitude = (self.reference(each, *exact) for each in (EXACT, MAGNITUDES))
        if self.member.family == "binary":  # its terms may cancel
            for sign in (1, -1):
                terms = self.reference(MAGNITUDES, sign * exact[0].abs(), exact[1].abs())
                magnitude = magnitude.abs().maximum(terms.abs())
        result = self.call(target, *inputs, **out)
        assert not out or result is out["out"].tensor
        assert to_torch(result).dtype == inputs[0].initial.dtype
        is_exact = self.name in ("relu", "neg", "clamp")
        assert_close(result, expected, magnitude=magnitude, slack=0 if is_exact else 8)


def each_case(*families, integers=False):
    cases = [
        Case(name, choice)
        for name, member in MEMBERS.items()
        for choice in member.formulas
        if member.family in (families or ["unary", "binary", *PAIRED])
        and member.takes_integers >= integers
    ]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.id)


pytestmark = pytest.mark.operator("gelu")
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)


@each_case()
def test_any_layout(target, case):
    # A family's members share the code for layouts, so one of each tries many.
    is_thorough = case.id in ("add", "silu", "silu_and_mul", "swigluoai_and_mul")

    @settings(max_examples=40 if is_thorough else 8)
    @given(data=st.data(), dtype=st.sampled_from(target.floats))
    def check(data, dtype):
        shape = data.draw(shapes(min_rank=int(case.has_pairs)))
        values = case.inputs(random_values(shape, dtype, scale=3))
        inputs = [target.input(each, data.draw(layouts())) for each in values]
        out = target.output(shape, dtype, data.draw(layouts(writable=True)))
        case.check(target, *inputs, out=out)

    check()


@each_case("unary", *PAIRED)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_name)
def test_every_16_bit_value(target, case, dtype):
    x = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    case.check(target, *map(target.input, case.inputs(x)))


@each_case("unary", *PAIRED)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_name)
def test_a_fine_sweep(target, case, dtype):
    wide, small = torch.linspace(-110, 110, 150_001), torch.logspace(-30, 30, 10_000)
    x = torch.cat([wide, wide / 20, wide[::16] * 7, small, -small]).to(dtype)
    case.check(target, *map(target.input, case.inputs(x)))


@pytest.mark.smoke
@each_case("unary", *PAIRED)
@each_float
def test_nan_infinity_and_the_largest_values(target, case, dtype):
    largest = torch.finfo(dtype).max / 2  # torch's float64 gelu doubles x on the way
    x = torch.tensor([math.nan, math.inf, -math.inf, largest, -largest, 0, 1.5], dtype=dtype)
    y = torch.tensor([1, 0, -2, math.inf, math.nan], dtype=dtype)
    case.check(target, *map(target.input, case.inputs(*torch.cartesian_prod(x, y).T.contiguous())))


@each_case("unary", "binary")
@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_in_place(target, case, layout):
    x, *others = case.inputs(random_values((3, 43), torch.float16))
    x = target.inout(x, WRITABLE_LAYOUTS[layout])
    case.check(target, x, *map(target.input, others), out=x)


@each_case("unary", *PAIRED)
@pytest.mark.parametrize("start", [1, 13, 70])
def test_out_may_lie_across_the_input(target, case, start):
    whole = target.inout(random_values((3, 210)))
    x = whole.tensor[:, :140]
    expected = case.call(target, x)
    place = slice(start, start + expected.shape[1])
    case.call(target, x, out=whole.tensor[:, place])
    assert_same_bits(whole.read()[:, place], expected)


@each_case()
@each_float
def test_the_same_bits_at_any_address(target, case, dtype):
    values = case.inputs(random_values((4104,), dtype, scale=4))
    aligned, offset = (
        case.call(target, *(target.input(each, WRITABLE_LAYOUTS[layout]) for each in values))
        for layout in ("contiguous", "offset")
    )
    assert_same_bits(offset, aligned)


@each_case(integers=True)
@pytest.mark.parametrize("dtype", INTEGERS, ids=dtype_name)
def test_integers_wrap_around(target, case, dtype):
    limits = torch.iinfo(dtype)
    edges = [limits.min, limits.max, 0, 1, limits.max // 2 + 1, min(2**31, limits.max)]
    x = random_values((3, 131), dtype)
    x[0, : len(edges)] = torch.tensor(edges, dtype=dtype)
    values = case.inputs(x)
    exact = case.reference(EXACT, *(each.numpy().astype(object) for each in values))
    expected = torch.from_numpy((exact % 256**dtype.itemsize).astype(f"u{dtype.itemsize}")).view(
        dtype
    )
    for layout in WRITABLE_LAYOUTS.values():
        inputs = [target.inout(each, layout) for each in values]
        assert_same_bits(case.call(target, *inputs), expected)
        if not case.has_pairs:
            case.call(target, *inputs, out=inputs[0])
            assert_same_bits(inputs[0], expected)


@each_case()
def test_other_dtypes_are_refused(target, case):
    dtype = torch.bool if case.member.takes_integers else torch.int32
    x = torch.ones(4, dtype=dtype)
    with pytest.raises(TypeError, match=f"^{case.name}: 'input' has dtype {dtype_name(dtype)}"):
        case.call(target, *map(target.input, case.inputs(x, x)))


@each_case(*PAIRED)
@each_float
@pytest.mark.parametrize("width", [64, 66, 68, 1032])
def test_a_second_half_of_any_alignment(target, case, dtype, width):
    for rows in (1, 9):
        case.check(target, target.input(random_values((rows, 2 * width), dtype, scale=3)))


@each_case(*PAIRED)
@pytest.mark.parametrize("shape", [(), (1,), (2, 7)], ids=str)
def test_the_last_axis_must_be_even(target, case, shape):
    with pytest.raises(ValueError, match=rf"^{case.name}: 'input' .*expected"):
        case.call(target, target.input(torch.ones(shape)))


@pytest.mark.smoke
@each_case("unary", "gated")
def test_the_formula_is_what_torch_means_by_the_name(case):
    x = random_values((3, 40), torch.float64, scale=3)
    name = case.name.removesuffix("_and_mul")
    function = partial(getattr(torch, name, None) or getattr(functional, name), **case.attributes)
    expected = function(x) if name == case.name else function(x[:, :20]) * x[:, 20:]
    assert_close(case.reference(EXACT, x), expected)


def test_swigluoai_is_the_activation_of_gpt_oss(target):
    x = target.input(random_values((3, 74), scale=6))
    gate, up = x.exact[:, ::2].clamp(max=7), x.exact[:, 1::2].clamp(-7, 7)
    expected = (up + 1) * gate * torch.sigmoid(1.702 * gate)
    # The product with alpha is rounded before an exponential magnifies it.
    magnitude = expected * (1 + gate.abs())
    assert_close(target.call(hotops.swigluoai_and_mul, x), expected, magnitude=magnitude)


def test_gelu_takes_its_form_by_position_and_keeps_a_plan_for_each(target):
    x = target.input(random_values((40,), scale=2))
    for form in ("none", "tanh", "none"):
        expected = functional.gelu(x.exact, approximate=form)
        assert_close(target.call(hotops.gelu, x, form), expected, magnitude=x.exact)
    with pytest.raises(ValueError, match=r"^gelu: 'approximate' .*erf.*expected"):
        target.call(hotops.gelu, x, "erf")
