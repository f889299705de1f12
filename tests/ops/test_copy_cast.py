"""copy and cast: moving, broadcasting and converting."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INTEGERS,
    LAYOUTS,
    Layout,
    assert_same_bits,
    broadcastable_to,
    dtype_name,
    layouts,
    random_values,
    shapes,
)
from support.dlpack import address_of

pytestmark = [pytest.mark.operator("copy"), pytest.mark.moves_float64]
DTYPES = (*FLOATS, *INTEGERS, torch.bool)
each_half = pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=dtype_name)
each_operator = pytest.mark.parametrize("operator", ["copy", "cast"])


def convert(target, values, dtype, operator="cast", layout="contiguous"):
    out = target.output(values.shape, dtype)
    target.call(getattr(hotops, operator), target.input(values, LAYOUTS[layout]), out)
    return out.read()


def assert_same_values(actual, expected):
    """The same bits, except that any NaN stands for another."""
    if expected.dtype.is_floating_point:
        assert torch.equal(actual.isnan(), expected.isnan())
        actual, expected = (x.masked_fill(x.isnan(), 0) for x in (actual, expected))
    assert_same_bits(actual, expected)


def convertible_values(shape, source, result):
    """Values for which torch's conversion is defined, and rounds only once."""
    if source.is_floating_point:
        values = random_values(shape, scale=20).clamp(-100, 100)
        return (values if result.is_signed else values.abs()).to(source)
    if result in (torch.float16, torch.bfloat16) and source.itemsize > 2:
        return (
            random_values(shape, torch.int16)
            .to(source if source.is_signed else torch.uint16)
            .to(source)
        )
    return random_values(shape, source)


def skip_if_missing(target, source, result):
    if not target.casts(source, result):
        pytest.skip("the support table lists this cast as missing")


def every_value(half):
    return torch.arange(-(2**15), 2**15).to(torch.int16).view(half)


@pytest.mark.smoke
@each_operator
@pytest.mark.parametrize("source", DTYPES, ids=dtype_name)
def test_every_pair_of_dtypes(target, operator, source):
    for result in DTYPES:
        values = convertible_values((2, 37), source, result)
        if not target.casts(source, result):
            with pytest.raises(NotImplementedError, match=f"^{operator}: .*cannot convert"):
                convert(target, values, result, operator)
            continue
        assert_same_bits(convert(target, values, result, operator), values.to(result))


@each_operator
@given(data=st.data(), source=st.sampled_from(DTYPES), shape=shapes())
def test_any_layout(target, operator, data, source, shape):
    results = [dtype for dtype in DTYPES if target.casts(source, dtype)]
    result = data.draw(st.just(source) | st.sampled_from(results))
    source_shape = data.draw(broadcastable_to(shape)) if operator == "copy" else shape
    x = target.input(convertible_values(source_shape, source, result), data.draw(layouts()))
    out = target.output(shape, result, data.draw(layouts(writable=True)))
    assert target.call(getattr(hotops, operator), x, out) is out.tensor
    assert_same_bits(out, x.initial.to(result).expand(shape))


@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
@pytest.mark.parametrize("result", [torch.float32, torch.bfloat16], ids=dtype_name)
def test_large_enough_for_threads(target, layout, result):
    values = random_values((301, 1031))
    assert_same_bits(convert(target, values, result, "copy", layout), values.to(result))


@pytest.mark.parametrize(
    "source", [torch.uint8, torch.bfloat16, torch.int32, torch.float64], ids=dtype_name
)
@pytest.mark.parametrize("shape", [(15, 16), (16, 16), (65, 3, 130), (2, 33, 64)], ids=str)
def test_transposing_in_tiles(target, source, shape):
    transposed = Layout(innermost=(-3, -2) if shape[0] > 2 else (-2,), flipped=(-2,), padding=1)
    for result, layout, out_layout in [
        (source, transposed, Layout()),
        (torch.float32, Layout(stepped=(-1,)), transposed),
    ]:
        x = target.input(convertible_values(shape, source, result), layout)
        out = target.output(shape, result, out_layout)
        target.call(hotops.copy, x, out)
        assert_same_bits(out, x.initial.to(result))


@pytest.mark.parametrize("step", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("result", [torch.float16, torch.float32], ids=dtype_name)
def test_rows_of_any_alignment(target, step, result):
    aligned = Layout(padding=16)
    for width, layout, out_layout in [
        (48 + step, Layout(padding=16 - step), Layout(padding=32 - step)),
        (48, Layout(padding=step), aligned),
        (48, aligned, Layout(padding=step)),
        (48, Layout(offset=step), aligned),
        (48, aligned, Layout(offset=step)),
    ]:
        x = target.input(random_values((90, width), torch.float16), layout)
        out = target.output(x.shape, result, out_layout)
        target.call(hotops.copy, x, out)
        assert_same_bits(out, x.initial.to(result))


@pytest.mark.accelerator_only("it compares with the CPU back end")
@pytest.mark.parametrize("source", DTYPES, ids=dtype_name)
def test_any_bits_convert_as_on_the_cpu(target, source):
    bits = random_values((2048,), torch.int64) >> torch.arange(2048) % 64
    values = bits.view(torch.uint8)[: 2048 * source.itemsize].view(source)
    if source.is_floating_point:
        scales = 2 ** torch.linspace(-160, 130, 2048, dtype=torch.float64)
        values = torch.cat([values, (random_values((2048,), torch.float64) * scales).to(source)])
    for result in (dtype for dtype in DTYPES if dtype != source and target.casts(source, dtype)):
        expected = hotops.cast(values, torch.empty(values.shape, dtype=result))
        assert_same_values(convert(target, values, result), expected)


@each_half
@pytest.mark.parametrize("result", FLOATS, ids=dtype_name)
@pytest.mark.parametrize("layout", ["contiguous", "stepped"])
def test_every_16_bit_float_converts(target, half, result, layout):
    values = every_value(half)
    assert_same_values(convert(target, values, result, layout=layout), values.double().to(result))


@each_half
def test_a_plain_copy_keeps_every_bit_of_a_nan(target, half):
    assert_same_bits(convert(target, every_value(half), half, "copy"), every_value(half))


@each_half
@pytest.mark.parametrize("source", [torch.float32, torch.float64], ids=dtype_name)
@pytest.mark.parametrize("layout", ["contiguous", "stepped"])
def test_every_tie_goes_to_even_and_its_neighbours_to_the_nearest(target, half, source, layout):
    """Float64 neighbours of a tie also catch rounding twice, by way of float32."""
    infinity = torch.tensor(math.inf, dtype=half).view(torch.int16).item()
    codes = torch.arange(infinity + 1).to(torch.int16)
    steps = codes.view(half).double()
    steps[-1] = 2 * steps[-2] - steps[-3]  # where infinity stands, for rounding
    ties = ((steps[:-1] + steps[1:]) / 2).to(source)
    below, above = codes[:-1], codes[1:]
    values = torch.stack([ties.nextafter(ties * 0), ties, ties.nextafter(ties * math.inf)])
    expected = torch.stack([below, torch.where(below % 2 == 0, below, above), above]).view(half)
    for sign in (1, -1):
        assert_same_bits(convert(target, values * sign, half, layout=layout), expected * sign)


def test_integers_round_once(target):
    skip_if_missing(target, torch.int64, torch.bfloat16)
    ties = torch.tensor([2**16 + 2**8, 2**30 + 2**22, 2**62 + 2**54])
    below, above = (torch.tensor([2.0**16, 2.0**30, 2.0**62]) * x for x in (1, 1 + 2**-7))
    assert_same_bits(convert(target, ties, torch.bfloat16), below.bfloat16())
    assert_same_bits(convert(target, ties + 1, torch.bfloat16), above.bfloat16())


@each_half
def test_no_nan_narrows_to_infinity(target, half):
    payloads = torch.tensor([0x7F800001, 0x7F801FFF, 0x7FC00000, 0x7FFFFFFF], dtype=torch.int32)
    nans = torch.cat([payloads, payloads | -(2**31)]).view(torch.float32).repeat(5)
    assert convert(target, nans, half).isnan().all()


def test_float64_rounds_and_overflows_to_float32(target):
    values = [1 + 2**-24, 1 + 3 * 2**-24, 1e-45, 1e-50, -0.0, 1e39, -math.inf, math.nan] * 5
    values = torch.tensor(values, dtype=torch.float64)
    assert_same_values(convert(target, values, torch.float32), values.float())


@pytest.mark.parametrize("source", FLOATS, ids=dtype_name)
def test_floats_truncate_and_saturate_to_integers(target, source):
    skip_if_missing(target, source, torch.int32)
    edges = [sign * 2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)]
    values = torch.tensor([*edges, 2.75, -2.75, -0.5, math.inf, -math.inf, math.nan]).to(source)
    for result in INTEGERS:
        least, most = torch.iinfo(result).min, torch.iinfo(result).max
        expected = [0 if math.isnan(x) else int(min(max(x, least), most)) for x in values.tolist()]
        assert convert(target, values, result).tolist() == expected


def test_anything_but_zero_is_true(target):
    floats = torch.tensor([0.0, -0.0, 0.25, math.nan, -math.inf, 256.0])
    for values in (floats, floats.bfloat16(), torch.tensor([0, 256, 2**32, -1])):
        assert_same_bits(convert(target, values, torch.bool), values != 0)


def test_copy_allocates_its_result(target):
    x = target.input(random_values((3, 5), torch.float16), LAYOUTS["transposed"])
    for non_blocking in (False, True):
        result = target.call(hotops.copy, x, non_blocking)
        assert address_of(result) != x.tensor.data_ptr()
        assert_same_bits(result, x.initial)


@pytest.mark.parametrize("shift", [-3, 3])
def test_overlapping_copy_reads_first(target, shift):
    x = target.inout(random_values((106,)))
    target.call(hotops.copy, x.tensor[3:103], x.tensor[3 + shift : 103 + shift])
    assert_same_bits(x.read()[3 + shift : 103 + shift], x.initial[3:103])


def test_transposing_in_place(target):
    x = target.inout(random_values((40, 40)))
    target.call(hotops.copy, x.tensor.T, x)
    assert_same_bits(x, x.initial.T)


def test_widening_over_its_own_input(target):
    memory = target.inout(random_values((200,), torch.bfloat16))
    target.call(hotops.cast, memory.tensor[:100], memory.tensor.view(torch.float32))
    assert_same_bits(memory.read().view(torch.float32), memory.initial[:100].float())


@each_operator
@pytest.mark.parametrize("shape, out_shape", [((2, 3), (3, 2)), ((2, 3), (1, 3)), ((2, 3), (3,))])
def test_shapes_that_do_not_fit(target, operator, shape, out_shape):
    x, out = target.input(torch.ones(shape)), target.output(out_shape, torch.float32)
    with pytest.raises(ValueError, match=f"^{operator}: '(src|input|out)' .*expected"):
        target.call(getattr(hotops, operator), x, out)
