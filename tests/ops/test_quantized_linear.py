"""quantized_linear against the float64 product with what the format's reference reads."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    Layout,
    assert_same_bits,
    broadcastable_to,
    layouts,
    random_values,
    to_torch,
)
from support.blocks import (
    FORMATS,
    UNLIKE_FORMATS,
    assert_within_bound,
    block_length,
    random_blocks,
    spoil_scale,
    whole_steps,
    with_codes,
)

pytestmark = pytest.mark.operator("quantized_linear")
each_format = pytest.mark.parametrize("format", FORMATS)
unlike_formats = pytest.mark.parametrize("format", UNLIKE_FORMATS)


def product(target, x, blocks, format):
    arguments = target.input(x), target.input(blocks), format
    return to_torch(target.call(hotops.quantized_linear, *arguments))


def assert_right_alone_and_together(target, x, blocks, format, **options):
    """One row takes another path than several do."""
    assert_within_bound(product(target, x, blocks, format), x, blocks, format, **options)
    alone = torch.stack([product(target, row, blocks, format) for row in x])
    assert_within_bound(alone, x, blocks, format, **options)


@pytest.mark.smoke
@each_format
def test_only_floats_round_when_the_input_has_8_bits(target, format):
    blocks = random_blocks((target.sized(83, 19), 1280), format)
    for rows in (1, 2, 4, 7, target.sized(261, 18)):
        x = whole_steps((rows, 1280), seed=rows)
        assert_within_bound(product(target, x, blocks, format), x, blocks, format, is_rounded=False)


@given(data=st.data(), format=st.sampled_from(FORMATS), dtype=st.sampled_from(FLOATS[:3]))
def test_any_layout(target, data, format, dtype):
    draw = data.draw
    rows = draw(st.lists(st.sampled_from([1, 2, 3, 5, 1, 2, 3, 5, 0]), max_size=3))
    n = draw(st.sampled_from([1, 3, 8, 16, 17, 33, 70, 0]))
    k = block_length(format) * draw(st.sampled_from([1, 2, 3, 1, 2, 3, 0]))
    x = target.input(random_values((*rows, k), dtype, 1), draw(layouts()))
    layout = draw(layouts().filter(lambda layout: -1 not in layout.broadcast))
    blocks = target.input(random_blocks((n, k), format), layout)
    bias = None
    if draw(st.booleans()):
        shape = draw(broadcastable_to((*rows, n)))
        values = random_values(shape, draw(st.sampled_from([dtype, torch.float32])), 2)
        bias = target.input(values, draw(layouts()))
    out = target.output((*rows, n), dtype, draw(layouts(writable=True)))
    target.call(hotops.quantized_linear, x, blocks, format, bias, out)
    bias = bias.exact if bias else 0.0
    assert_within_bound(out, x.initial, blocks.initial, format, bias, target=target)


@each_format
def test_the_largest_integer_sums_do_not_overflow(target, format):
    blocks = random_blocks((3, 256), format)
    blocks = torch.cat([with_codes(blocks, format, byte) for byte in (0, 127, 128, 255)])
    x = torch.full((4, 256), 127.0)
    x[1] *= -1
    x[2, ::2] *= -1
    x[3].view(-1, 4)[:, :2] *= -1
    assert_right_alone_and_together(target, x, blocks, format, is_rounded=False)


@unlike_formats
def test_zeros_outliers_and_extreme_magnitudes(target, format):
    sizes = torch.tensor([0, 1, 1, 1, 1e-42, 1e-30, 1e-27, 1e30])
    x = random_values((len(sizes), 512)) * sizes[:, None]
    x[1, 40:300], x[2, 77], x[3, ::32] = 0, -1e6, 300
    blocks = random_blocks((21, 512), format)
    blocks[5] = 0
    assert_right_alone_and_together(target, x, blocks, format)
    result = product(target, x, blocks, format)
    assert (result[0] == 0).all() and (result[:, 5] == 0).all()


@unlike_formats
def test_infinity_and_nan_in_the_input(target, format):
    x = random_values((8, 512))
    x[0, 3], x[1, 511], x[2, 290] = torch.nan, torch.inf, -torch.inf
    x[3, 33], x[3, 34] = torch.inf, -torch.inf
    x[4, 1], x[4, 400] = torch.inf, torch.inf
    x[5, 64], x[5, 65] = torch.inf, torch.nan
    x[6] = torch.inf
    blocks = random_blocks((37, 512), format)
    blocks[5] = 0
    assert_right_alone_and_together(target, x, blocks, format)


@unlike_formats
def test_a_scale_that_is_not_finite_spoils_only_its_column(target, format):
    blocks = random_blocks((20, 256), format)
    spoil_scale(blocks[9], format, torch.inf)
    spoil_scale(blocks[16], format, torch.nan)
    others = ~torch.isin(torch.arange(20), torch.tensor([9, 16]))
    for rows in (1, 5):
        x = random_values((rows, 256))
        result = product(target, x, blocks, format)
        assert not result[:, ~others].isfinite().any()
        assert_within_bound(result[:, others], x, blocks[others], format)


@pytest.mark.parametrize("rows", [1, 3, 18])
def test_every_float8_code_in_every_place(target, rows):
    """The codes of NaN among them, which spoil their own columns."""
    blocks = random_blocks((384, 64), "fp8_e4m3")
    blocks[:256, 4:] = 0
    codes = torch.cat([torch.arange(256), torch.tensor([0x7F, 0xFF]).repeat_interleave(64)])
    blocks[torch.arange(384), 4 + torch.arange(384) % 64] = codes.to(torch.uint8)
    x = random_values((rows, 64))
    for weight in target.input(blocks), hotops.pack(target.tensor(blocks), "fp8_e4m3"):
        result = target.call(hotops.quantized_linear, target.input(x), weight, "fp8_e4m3")
        assert_within_bound(result, x, blocks, "fp8_e4m3")


@pytest.mark.parametrize("rows", [1, 6])
def test_the_bias_may_be_the_output(target, rows):
    x, blocks = random_values((rows, 96)), random_blocks((50, 96), "q8_0")
    out = target.inout(random_values((rows, 50), seed=1))
    target.call(hotops.quantized_linear, target.input(x), target.input(blocks), "q8_0", out, out)
    assert_within_bound(out, x, blocks, "q8_0", out.exact)


@pytest.mark.cpu_only("promised on the CPU only")
@unlike_formats
def test_an_output_has_the_same_bits_in_any_call(target, format):
    x, blocks = random_values((270, 768)), random_blocks((1100, 768), format)
    hotops.set_num_threads(1)
    whole = product(target, x, blocks, format)
    for threads, rows in [(2, slice(None)), (3, slice(7, 8)), (1, slice(9, 10)), (7, slice(5, 12))]:
        hotops.set_num_threads(threads)
        assert_same_bits(product(target, x[rows], blocks[3:], format), whole[rows, 3:])


@pytest.mark.cpu_only("takes long under emulation")
@pytest.mark.parametrize("shape", [(70, 2, 64), (8300, 32)], ids=["matrices", "rows"])
def test_more_than_threads_share_at_a_time(target, shape):
    x = target.input(whole_steps(shape), Layout(padding=1))
    blocks = random_blocks((5, shape[-1]), "q8_0")
    result = target.call(hotops.quantized_linear, x, blocks, "q8_0")
    assert_within_bound(result, x.exact, blocks, "q8_0", is_rounded=False)


def test_errors_say_what_the_blocks_hold(target):
    blocks = target.input(random_blocks((4, 64), "q4_0"))
    with pytest.raises(ValueError, match=r"'blocks' .*q4_0 is rows of 64 values, expected 96"):
        target.call(hotops.quantized_linear, target.input(torch.ones(96)), blocks, "q4_0")
    with pytest.raises(ValueError, match=r"'blocks' .*multiple of 34"):
        target.call(hotops.quantized_linear, target.input(torch.ones(64)), blocks, "q8_0")
    with pytest.raises(TypeError, match=r"'input' has dtype float64"):
        target.call(hotops.quantized_linear, target.input(torch.ones(64).double()), blocks, "q4_0")
