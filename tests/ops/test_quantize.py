"""quantize against the bytes of the `gguf` package."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    WRITABLE_LAYOUTS,
    assert_same_bits,
    layouts,
    random_values,
    shapes,
    to_torch,
)
from support.blocks import dequantized, quantized

pytestmark = pytest.mark.operator("quantize")
each_format = pytest.mark.parametrize("format", ["q8_0", "q4_0"])


def assert_writes_ggufs_bytes(target, values, format):
    result = target.call(hotops.quantize, target.input(values), format)
    assert_same_bits(result, quantized(values, format))


@each_format
@given(data=st.data(), dtype=st.sampled_from(FLOATS), shape=shapes(max_rank=2))
def test_any_layout(target, format, data, dtype, shape):
    shape = (*(min(length, 9) for length in shape), 32 * data.draw(st.integers(0, 3)))
    x = target.input(random_values(shape, target.narrowed(dtype)), data.draw(layouts()))
    expected = quantized(x.initial, format)
    out = target.output(expected.shape, torch.uint8, data.draw(layouts(writable=True)))
    target.call(hotops.quantize, x, format, out)
    assert_same_bits(out, expected)


@pytest.mark.smoke
@each_format
def test_every_magnitude(target, format):
    """From subnormals, whose scale has no inverse, to the last scales that float16 holds."""
    sizes = 2.0 ** torch.arange(-152, 17, dtype=torch.float64)
    values = random_values((len(sizes), 128), torch.float64) * sizes[:, None]
    assert_writes_ggufs_bytes(target, values.float(), format)


@pytest.mark.parametrize("format, limit", [("q8_0", 8_321_040), ("q4_0", 524_160)])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_value_that_a_scale_can_hold(target, format, limit, sign):
    values = random_values((3, 64))
    values[2, 63] = torch.tensor(sign * float(limit)).nextafter(torch.tensor(0.0))
    assert_writes_ggufs_bytes(target, values, format)
    assert dequantized(quantized(values, format), format).isfinite().all()
    values[2, 63] = sign * limit
    assert not dequantized(quantized(values, format), format)[2, 32:].isfinite().any()
    if not target.is_cpu:
        return assert_writes_ggufs_bytes(target, values, format)
    with pytest.raises(ValueError, match=f"^quantize: 'input' .*less than {limit}: .*float16"):
        target.call(hotops.quantize, target.input(values), format)


@pytest.mark.cpu_only("a device cannot check without waiting")
@each_format
@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@pytest.mark.parametrize(
    "dtype, size", [(torch.bfloat16, 1e7), (torch.float32, -3e38), (torch.float64, 1e300)], ids=str
)
def test_a_finite_value_is_never_stored_as_infinite(target, format, layout, dtype, size):
    values = random_values((70, 96), dtype)
    values[69, 64], values[69, 65], values[69, 95] = torch.nan, torch.inf, size
    x = target.input(values, WRITABLE_LAYOUTS[layout])
    out = target.output(quantized(torch.zeros(70, 96), format).shape, torch.uint8)
    with pytest.raises(ValueError, match=r"^quantize: 'input' holds a value of magnitude"):
        target.call(hotops.quantize, x, format, out)


@each_format
@pytest.mark.parametrize("extreme", [127.0, -127.0, 8.0, -8.0])
def test_ties_and_their_neighbours(target, format, extreme):
    ties = torch.arange(-abs(extreme), abs(extreme)) + 0.5
    near = torch.cat([ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0)])
    values = near[:, None].repeat(1, 32)
    values[torch.arange(len(near)), torch.arange(len(near)) % 32] = extreme
    assert_writes_ggufs_bytes(target, values, format)


@each_format
def test_the_first_of_two_extremes_gives_the_sign(target, format):
    places = torch.cartesian_prod(torch.arange(32), torch.arange(32))
    values = random_values((len(places), 32), scale=0.1)
    values[torch.arange(len(places)), places[:, 0]] = 3
    values[torch.arange(len(places)), places[:, 1]] = -3
    assert_writes_ggufs_bytes(target, values, format)


@each_format
def test_zeros_of_either_sign(target, format):
    values = torch.zeros(4, 32)
    values[1], values[2, 0], values[3, 1:] = -0.0, -0.0, -0.0
    assert_writes_ggufs_bytes(target, values, format)


@each_format
@pytest.mark.parametrize("special", [torch.inf, -torch.inf, torch.nan])
def test_what_is_not_finite_spoils_only_its_block(target, format, special):
    values = random_values((32, 64))
    values.diagonal().fill_(special)
    result = to_torch(target.call(hotops.quantize, target.input(values), format))
    assert not dequantized(result, format)[:, :32].isfinite().any()
    # Only a NaN's own bits are left open.
    kept = slice(2 if special != special else 0, None)
    assert_same_bits(result[:, kept], quantized(values, format)[:, kept])


def test_rows_must_fill_their_blocks(target):
    with pytest.raises(ValueError, match=r"^quantize: 'input' .*multiple of 32, .*q8_0"):
        target.call(hotops.quantize, target.input(torch.ones(2, 48)), "q8_0")
    with pytest.raises(ValueError, match=r"^quantize: 'format' .*q4_k"):
        target.call(hotops.quantize, target.input(torch.ones(2, 256)), "q4_k")
