"""The kernels that read a GPU's packed weights, against float64.

The sizes reach each way of sharing out a product on the few processors of an emulated device.
"""

import math
from itertools import accumulate, cycle, pairwise

import pytest
import torch
from torch.nn import functional

import hotops
from support import WRITABLE_LAYOUTS, assert_close, assert_same_bits, random_values, to_torch
from support.blocks import FORMATS, assert_within_bound, block_length, dequantized, random_blocks

pytestmark = pytest.mark.accelerator_only("paths of GPUs")
BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
# Whose values the tensor cores get only to within 2^-15 of a step, before rounding.
INEXACT = {"q4_1", "q5_1", "q2_k", "q4_k", "q5_k", "int4_g32", "int4_g128"}


@pytest.fixture
def gpu(target):
    if target.is_composed:
        pytest.skip("it keeps a plain copy")
    return target


def has_tensor_cores(gpu, dtype):
    if gpu.backend != "nvidia" or dtype == F32:
        return False
    return gpu.is_emulated or torch.cuda.get_device_capability()[0] >= 8


def kernel_for(gpu, dtype, is_few, otherwise):
    if has_tensor_cores(gpu, dtype):
        return "pipelined_rows" if is_few else "pipelined_tiles"
    return otherwise


def weight_of(gpu, shape, format, dtype):
    """A packed weight, and its values."""
    stored = random_blocks(shape, format) if format else random_values(shape, dtype, 2, 0.1)
    return hotops.pack(gpu.tensor(stored), format), dequantized(
        stored, format
    ) if format else stored


def as_multiplied(values, kernel, dtype):
    return (
        values.to(dtype) if kernel.startswith(("pipelined", "dequantized")) else values
    ).double()


def assert_finished(out, x, weight, bias, activation, residual=0.0):
    sums, size = x @ weight.T + bias, x.abs() @ weight.abs().T + abs(bias)
    if activation != "none":
        gate, up = sums.tensor_split(2, -1)
        sums, size = functional.silu(gate) * up, 3 * math.prod(size.tensor_split(2, -1))
    assert_close(out, sums + residual, magnitude=size + abs(residual), slack=32)


@pytest.mark.parametrize("format, dtype", [*zip(FORMATS, cycle([BF16, F16]))], ids=str)
def test_each_format_in_each_kernel(gpu, format, dtype):
    """The last record and the last panel are not whole, where the format allows."""
    k = max(192, block_length(format)) if format != "int4_g128" else 256
    k += 32 * (block_length(format) == 32)
    blocks = random_blocks((11, k), format)
    packed, values = hotops.pack(gpu.tensor(blocks), format), dequantized(blocks, format)
    for x in random_values((1, k), dtype), random_values((3, k)), random_values((7, k), dtype):
        result = gpu.call(hotops.quantized_linear, gpu.input(x), packed, format)
        assert_within_bound(result, x, blocks, format, target=gpu)

    # Rows of the identity give each weight as the kernel sees it.
    for kind in dtype, F32:
        seen = to_torch(
            hotops.quantized_linear(gpu.tensor(torch.eye(k, dtype=kind)), packed, format)
        )
        if format in INEXACT and has_tensor_cores(gpu, kind):
            assert_close(seen.T, values, magnitude=values.abs().max(), slack=2**9)
            assert not seen.T[values == 0].any()
        else:
            assert torch.equal(seen.T, values.to(kind))

    x, offsets = random_values((9, k)), gpu.tensor(torch.tensor([0, 9]))
    experts = hotops.pack(gpu.tensor(blocks[None]), format)
    result = hotops.grouped_linear(gpu.tensor(x), experts, offsets, format)
    assert_within_bound(result, x, blocks, format)


@pytest.mark.parametrize(
    "rows, n, k, format, dtype, activation, layout",
    [
        (1, 48, 4768, "q4_0", BF16, "silu_and_mul", "contiguous"),
        (16, 784, 672, "q4_0", F16, "none", "contiguous"),
        (5, 230, 1056, "q8_0", BF16, "none", "stepped"),
        (12, 38, 1280, "q6_k", F16, "silu_and_mul", "contiguous"),
        (6, 46, 1312, "iq4_nl", F32, "silu_and_mul", "stepped"),
        (45, 37, 1184, "mxfp4", BF16, "none", "contiguous"),
        (163, 272, 416, "q4_0", BF16, "silu_and_mul", "contiguous"),
        (3, 70, 2128, None, BF16, "silu_and_mul", "contiguous"),
        (16, 24, 80, None, F16, "none", "stepped"),
    ],
    ids=str,
)
def test_a_layer_with_its_epilogue(gpu, rows, n, k, format, dtype, activation, layout):
    weight, values = weight_of(gpu, (n, k), format, dtype)
    layout, width = WRITABLE_LAYOUTS[layout], n if activation == "none" else n // 2
    x = gpu.input(random_values((rows, k), dtype, 1, 0.1), layout)
    bias = gpu.input(random_values((n,), dtype, 3), layout)
    arguments = (x, weight, format) if format else (x, weight)
    for out_dtype in dict.fromkeys([dtype, F32]):
        out = gpu.inout(random_values((rows, width), out_dtype, 4), layout)
        options = {"bias": bias, "out": out, "activation": activation, "residual": out}
        plan = gpu.call(hotops.QuantizedLinear if format else hotops.Linear, *arguments, **options)
        portable = format and ("packed_rows" if rows <= 16 else "dequantized_blas")
        assert plan.kernel == kernel_for(gpu, dtype, rows <= 16, portable)
        gpu.call(plan, *arguments, **options)
        exact = as_multiplied(values, plan.kernel or "", dtype)
        assert_finished(out, x.exact, exact, bias.exact, activation, out.exact)


@pytest.mark.parametrize("format, dtype", [("q4_0", F16), (None, BF16), ("q8_0", F32)], ids=str)
@pytest.mark.parametrize(
    "counts, n, k, activation",
    [
        ([0, 0, 2, 0, 0, 0, 0, 1, 0, 0], 48, 288, "silu_and_mul"),
        ([19, 0, 1, 3], 37, 160, "none"),
        ([70, 0, 5], 80, 352, "silu_and_mul"),
        ([131, 34], 144, 160, "silu_and_mul"),
    ],
    ids=["one row", "few", "some", "many"],
)
def test_experts_with_a_bias(gpu, counts, n, k, activation, format, dtype):
    """The first and the last row belong to no expert."""
    offsets = list(accumulate(counts, initial=1))
    rows, experts = offsets[-1] + 1, len(counts)
    weights, values = weight_of(gpu, (experts, n, k), format, dtype)
    x, bias = gpu.input(random_values((rows, k), dtype, 1, 0.1)), random_values((experts, n), dtype)
    out = gpu.output((rows, n if activation == "none" else n // 2), dtype)
    arguments = x, weights, gpu.input(torch.tensor(offsets)), format, out
    options = {"bias": gpu.input(bias), "activation": activation}
    plan = gpu.call(hotops.GroupedLinear, *arguments, **options)
    is_few = rows <= 8 * experts
    portable = ("packed_rows" if format else "few_rows") if is_few else "tiles"
    assert plan.kernel == kernel_for(gpu, dtype, is_few, portable)
    gpu.call(plan, *arguments, **options)
    result, values = out.read(), as_multiplied(values, plan.kernel, dtype)
    for expert, (begin, end) in enumerate(pairwise(offsets)):
        own = x.exact[begin:end], values[expert], bias[expert].double()
        assert_finished(result[begin:end], *own, activation)
    assert not result[[0, -1]].any()


@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
def test_a_step_of_decoding_is_one_launch_and_repeats_its_bits(gpu, emulator, dtype):
    weight, _ = weight_of(gpu, (32, 1024), "q4_k", dtype)
    x, residual = gpu.tensor(random_values((2, 1024), dtype)), gpu.tensor(random_values((2, 16)))
    outs = [gpu.output((2, 16), F32) for _ in range(3)]

    def call_all():
        for out in outs:
            options = {"out": out.tensor, "activation": "gelu_and_mul", "residual": residual}
            hotops.quantized_linear(x, weight, "q4_k", **options)

    assert emulator.counted(call_all) == {"launches": len(outs)}
    for out in outs[1:]:
        assert_same_bits(out, outs[0])


@pytest.mark.parametrize("rows", [8, 20])
def test_infinity_and_nan_stay_in_their_rows_and_columns(gpu, rows):
    x, blocks = random_values((rows, 192), BF16), random_blocks((19, 192), "fp8_e4m3")
    x[0, 3], x[1, 191], x[2, 64] = torch.nan, torch.inf, -torch.inf
    blocks[4, -1] = blocks[8, 4] = 0x7F
    for format, stored in ("fp8_e4m3", blocks), ("q4_1", random_blocks((19, 192), "q4_1")):
        result = hotops.quantized_linear(
            gpu.tensor(x), hotops.pack(gpu.tensor(stored), format), format
        )
        assert_within_bound(result, x, stored, format, target=gpu)


@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
def test_a_zero_point_may_have_a_fraction(gpu, dtype):
    x, blocks = random_values((2, 32), dtype), random_blocks((3, 32), "int4_g32")
    blocks[:, 4:6] = torch.tensor([[7.5], [-0.25], [3.7]], dtype=F16).view(torch.uint8)
    packed = hotops.pack(gpu.tensor(blocks), "int4_g32")
    result = hotops.quantized_linear(gpu.tensor(x), packed, "int4_g32")
    assert_within_bound(result, x, blocks, "int4_g32")


def test_a_large_weight_is_dequantized_in_pieces(gpu):
    """Each takes 32 MiB as floats, and at least a panel."""
    if gpu.is_emulated and gpu.backend != "metax":
        pytest.skip("it takes seconds, in code that is the same for all vendors")
    x, blocks = random_values((17, 8192), seed=1), random_blocks((1030, 8192), "q2_k")
    result = hotops.quantized_linear(gpu.tensor(x), hotops.pack(gpu.tensor(blocks), "q2_k"), "q2_k")
    assert_within_bound(result, x, blocks, "q2_k", is_rounded=False)


def test_a_row_that_the_weight_lacks_has_all_bits_set(gpu):
    blocks = random_blocks((5, 64), "q5_0")
    indices = gpu.tensor(torch.tensor([-1, 4, 5]))
    rows = to_torch(hotops.unpack_rows(indices, hotops.pack(gpu.tensor(blocks), "q5_0")))
    assert torch.equal(rows[1], blocks[4])
    assert (rows[[0, 2]] == 255).all()


@pytest.mark.parametrize("format", [each for each in FORMATS if block_length(each) <= 64])
def test_rows_that_end_within_a_record_are_not_padded(gpu, format):
    blocks = random_blocks((8, 576), format)
    assert hotops.pack(gpu.tensor(blocks), format).nbytes < 1.1 * blocks.nbytes
