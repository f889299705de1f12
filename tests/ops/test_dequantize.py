"""dequantize against the `gguf` package and torch, bit for bit."""

from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from hotops._formats import BLOCKS, QUANTIZE_FORMATS
from support import FLOATS, assert_same_bits, layouts, random_values, shapes, to_torch
from support.blocks import FORMATS, block_bytes, block_length, dequantized, random_blocks

pytestmark = pytest.mark.operator("dequantize")


def assert_same_values(actual, expected):
    """The same bits, but for those of a NaN."""
    actual = to_torch(actual)
    assert torch.equal(actual.isnan(), expected.isnan())
    assert_same_bits(*(each.masked_fill(each.isnan(), 0) for each in (actual, expected)))


@pytest.mark.smoke
@pytest.mark.parametrize("format", FORMATS)
def test_any_bytes(target, format):
    blocks = random_values((100, 3 * block_bytes(format)), torch.uint8)
    blocks[0], blocks[1] = 0, 255
    result = target.call(hotops.dequantize, target.input(blocks), format)
    assert_same_values(result, dequantized(blocks, format))


def test_a_weight_that_is_composed_in_pieces(target):
    rows = random_blocks((1, 3, 32), "q8_0")
    blocks = rows.repeat(1, 1, 2**24 // 96 + 1 if target.is_composed else 2)
    result = to_torch(target.call(hotops.dequantize, target.input(blocks), "q8_0"))
    assert (result.view(3, -1, 32) == dequantized(rows, "q8_0").view(3, 1, 32)).all()


def test_every_format_is_tested_and_in_the_manual():
    assert {name: (block_length(name), block_bytes(name)) for name in FORMATS} == BLOCKS
    page = (Path(__file__).parents[2] / "docs/quantization.md").read_text(encoding="utf-8")
    for name, (length, size) in BLOCKS.items():
        is_written = "yes" if name in QUANTIZE_FORMATS else "no"
        assert f"| `{name}` | {length} | {size} | {8 * size / length:g} | {is_written} |" in page


def test_every_scale(target):
    scales = torch.arange(0, 2**16, target.sized(1, 64)).to(torch.int16)
    blocks = random_values((len(scales), 18), torch.uint8)
    blocks[:, :2] = scales[:, None].view(torch.uint8)
    result = target.call(hotops.dequantize, target.input(blocks), "q4_0")
    assert_same_values(result, dequantized(blocks, "q4_0"))


def test_every_exponent(target):
    blocks = random_values((256, 17), torch.uint8)
    blocks[:, 0] = torch.arange(256)
    result = target.call(hotops.dequantize, target.input(blocks), "mxfp4")
    assert_same_values(result, dequantized(blocks, "mxfp4"))


@given(data=st.data(), format=st.sampled_from(FORMATS), dtype=st.sampled_from(FLOATS))
def test_any_layout_and_dtype(target, data, format, dtype):
    draw, dtype = data.draw, target.narrowed(dtype)
    rows = [min(length, 5) for length in draw(shapes(max_rank=2))]
    shape = (*rows, block_length(format) * draw(st.integers(0, 3)))
    blocks = target.input(random_blocks(shape, format), draw(layouts()))
    out = target.output(shape, dtype, draw(layouts(writable=True)))
    target.call(hotops.dequantize, blocks, format, out)
    assert_same_values(out, dequantized(blocks.initial, format).to(dtype))


def test_rows_must_be_whole_blocks(target):
    blocks = target.input(torch.zeros(2, 200, dtype=torch.uint8))
    with pytest.raises(ValueError, match=r"^dequantize: 'blocks' .*multiple of 210, .*q6_k"):
        target.call(hotops.dequantize, blocks, "q6_k")
