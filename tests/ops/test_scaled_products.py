"""cutlass_scaled_mm and moe_wna16_gemm against float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import FLOATS, Layout, assert_close, layouts, random_values
from support.tolerances import slack_of_product

BYTES = (torch.int8, torch.float8_e4m3fn, torch.float8_e5m2)
narrow_floats = st.sampled_from(FLOATS[:3])


def check_scaled(target, a, b, scale_a, scale_b, bias, out):
    target.call(hotops.cutlass_scaled_mm, a, b, scale_a, scale_b, bias, out.dtype, out)
    scales, term = scale_a.exact * scale_b.exact, bias.exact if bias else torch.zeros(())
    magnitude = a.exact.abs() @ b.exact.abs() * scales.abs() + term.abs()
    expected, slack = a.exact @ b.exact * scales + term, slack_of_product(a.exact, b.exact)
    assert_close(out, expected, magnitude=magnitude, slack=slack)


@pytest.mark.operator("cutlass_scaled_mm")
@settings(max_examples=20)
@given(data=st.data(), dtype=st.sampled_from(BYTES), out_dtype=narrow_floats)
def test_scaled_product_in_any_layout(target, data, dtype, out_dtype):
    def tensor(dtype, *shapes, scale=1.0):
        shape = data.draw(st.sampled_from(shapes))
        return target.input(random_values(shape, dtype, sum(shape), scale), data.draw(layouts()))

    sizes = [(5, 32, 48), (1, 19, 70), (17, 1, 3), (2, 3, 0), (3, 5, 1), (0, 4, 4)]
    m, n, k = data.draw(st.sampled_from(sizes))
    scales = [tensor(torch.float32, each, (), (1,), scale=0.02) for each in ((m, 1), (1, n))]
    bias = tensor(out_dtype, (n,)) if data.draw(st.booleans()) else None
    out = target.output((m, n), out_dtype, data.draw(layouts(writable=True)))
    check_scaled(target, tensor(dtype, (m, k)), tensor(dtype, (k, n)), *scales, bias, out)


@pytest.mark.operator("cutlass_scaled_mm")
@pytest.mark.not_emulated("a GPU's panel has 2^24 elements")
def test_a_weight_of_several_panels(target):
    k, n = 2048, 81 if target.is_cpu else 8209
    a = target.input(random_values((3, k), torch.int8))
    b = target.input(random_values((k, n), torch.int8, 1), Layout(innermost=(-2,)))
    scales = [target.input(random_values(shape)) for shape in ((3, 1), (1, n))]
    check_scaled(target, a, b, *scales, None, target.output((3, n), torch.float32))


def unpacked(packed, bit, axis):
    fields = torch.stack([packed & 15, packed >> 4] if bit == 4 else [packed], axis + 1)
    return fields.flatten(axis, axis + 1).double()


@pytest.mark.operator("moe_wna16_gemm")
@settings(max_examples=20)
@given(data=st.data(), dtype=narrow_floats, bit=st.sampled_from([4, 8]))
def test_listed_product_in_any_layout(target, data, dtype, bit):
    def tensor(dtype, *shape, scale=1.0):
        return target.input(random_values(shape, dtype, sum(shape), scale), data.draw(layouts()))

    sizes = [(5, 40, 128, 2, 4), (1, 7, 18, 3, 16), (35, 8, 32, 1, 40), (2, 2, 0, 1, 1)]
    tokens, n, k, groups, block_size = data.draw(st.sampled_from(sizes))
    x, codes = tensor(dtype, tokens, k), tensor(torch.uint8, 3, n, k * bit // 8)
    scales = tensor(dtype, 3, n, groups, scale=0.1)
    zeros = tensor(torch.uint8, 3, -(-n * bit // 8), groups) if data.draw(st.booleans()) else None
    factors = tensor(torch.float32, tokens, 2) if data.draw(st.booleans()) else None
    choices = (torch.arange(2 * tokens).view(tokens, 2) * 3 + 1) % 4 - 1
    lists = hotops.moe_align_block_size(choices, None, 3, block_size)
    lists[1][lists[1] < 0] = 99  # vLLM leaves anything there
    out = target.output((tokens, 2, n), dtype, data.draw(layouts(writable=True)))
    tensors = x, codes, scales, zeros, factors, *map(target.input, lists)
    target.call(hotops.moe_wna16_gemm, *tensors, 2, block_size, 64, 32, bit, out)

    zero = unpacked(zeros.initial, bit, 1)[:, :n, :, None] if zeros else 2 ** (bit - 1)
    grouped = unpacked(codes.initial, bit, 2).view(3, n, groups, k // groups)
    weights = ((grouped - zero) * scales.exact[..., None]).flatten(2)[choices]
    terms = weights * x.exact[:, None, None] * (choices >= 0)[..., None, None]
    terms = terms * factors.exact[..., None, None] if factors else terms
    assert_close(out, terms.sum(-1), magnitude=terms.abs().sum(-1), slack=max(8, k / 2))


@pytest.mark.operator("moe_wna16_gemm")
@pytest.mark.parametrize(
    "name, lists, expected",
    [
        ("expert_ids", ([0, 1], [2, 0], [2]), [0, 2]),
        ("sorted_token_ids", ([0, -4], [0, 0], [2]), [2, 0]),
        ("num_tokens_post_pad", ([0, 1], [0], [2]), [2, 0]),
    ],
)
def test_bad_lists(target, name, lists, expected):
    codes = torch.full((2, 1, 1), 0x99, dtype=torch.uint8)
    tensors = map(target.input, (torch.ones(2, 2), codes, torch.ones(2, 1, 1)))
    arguments = *tensors, None, None, *(target.input(torch.tensor(each)) for each in lists)
    if target.is_cpu:
        with pytest.raises(IndexError, match=f"^moe_wna16_gemm: '{name}' holds"):
            target.call(hotops.moe_wna16_gemm, *arguments, 1, 1, 0, 0, 4)
    else:
        result = target.call(hotops.moe_wna16_gemm, *arguments, 1, 1, 0, 0, 4)
        assert_close(result, torch.tensor(expected).view(2, 1, 1))
