"""The paths that products take on an accelerator, and how they use its BLAS."""

import contextlib
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import hotops
from support import (
    CONTIGUOUS,
    WRITABLE_LAYOUTS,
    Layout,
    assert_close,
    assert_same_bits,
    dtype_name,
    random_values,
)

pytestmark = [pytest.mark.operator("linear"), pytest.mark.accelerator_only("paths of devices")]
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
each_float = pytest.mark.parametrize("dtype", DTYPES, ids=dtype_name)
each_pair = pytest.mark.parametrize(
    "dtype, weight_dtype",
    [*((dtype, dtype) for dtype in DTYPES), (torch.float32, torch.bfloat16)],
    ids=str,
)


def assert_product(actual, a, b, c=0.0):
    assert_close(actual, a @ b + c, magnitude=a.abs() @ b.abs() + abs(c))


def layer(target, rows, n, k, dtype=torch.float32, weight_dtype=None, layout=CONTIGUOUS):
    """The arguments of `linear`."""
    weight_dtype = weight_dtype or dtype
    return (
        target.input(random_values((rows, k), dtype, 1), layout),
        target.input(random_values((n, k), weight_dtype, 2), layout),
        target.input(random_values((n,), weight_dtype, 3), layout),
        target.output((rows, n), dtype, layout),
    )


def assert_layer(x, weight, bias, out):
    assert_product(out, x.exact, weight.exact.T, bias.exact)


def submit(target, arguments, stream):
    """Calls `linear` without reading anything back."""
    tensors = [each.tensor for each in arguments]
    hotops.linear(*tensors, stream=stream, implementation_index=target.implementation)


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@pytest.mark.parametrize("rows, n", [(1, 90), (3, 40), (20, 23), (90, 1)])
@each_pair
def test_each_layout_of_a_layer(target, dtype, weight_dtype, rows, n, layout):
    arguments = layer(target, rows, n, 72, dtype, weight_dtype, WRITABLE_LAYOUTS[layout])
    target.call(hotops.linear, *arguments)
    assert_layer(*arguments)


@pytest.mark.parametrize("rows, k", [(1, 136), (3, 136), (3, 139), (11, 1048), (20, 136)])
@each_pair
def test_the_address_changes_no_bit(target, dtype, weight_dtype, rows, k):
    padding = -k % 8
    aligned = layer(target, rows, 24, k, dtype, weight_dtype, Layout(padding=padding))
    target.call(hotops.linear, *aligned)
    assert_layer(*aligned)
    moved = layer(target, rows, 24, k, dtype, weight_dtype, Layout(padding=padding, offset=1))
    for slot in range(4):
        arguments = [*aligned[:slot], moved[slot], *aligned[slot + 1 :]]
        if slot < 3:
            arguments[3] = target.output((rows, 24), dtype, Layout(padding=padding))
        target.call(hotops.linear, *arguments)
        assert_same_bits(arguments[3], aligned[3])


@pytest.mark.parametrize("rows", [1, 5, 20])
@each_pair
def test_the_bias_may_be_out(target, dtype, weight_dtype, rows):
    x, weight, _, _ = layer(target, rows, 40, 24, dtype, weight_dtype)
    out = target.inout(random_values((rows, 40), dtype, 3))
    target.call(hotops.linear, x, weight, out, out)
    assert_layer(x, weight, out, out)


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=dtype_name)
def test_the_bias_is_added_before_rounding(target, dtype, rows):
    x, weight = torch.ones(rows, 32, dtype=dtype), torch.zeros(8, 32, dtype=dtype)
    weight[:, 0], weight[:, 1] = 4096, 1
    bias = torch.full((8,), -4096, dtype=dtype)
    result = target.call(hotops.linear, *map(target.input, (x, weight, bias)))
    assert_same_bits(result, torch.ones(rows, 8, dtype=dtype))


@pytest.mark.parametrize(
    "layout",
    [
        Layout(innermost=(-1, -3)),
        Layout(innermost=(-1, -2, -4)),
        Layout(flipped=(-3,)),
        Layout(padding=1),
        Layout(padding=1, offset=1),
    ],
    ids=["heads", "swapped", "backwards", "padded", "padded-offset"],
)
@pytest.mark.parametrize("left, right", [((2, 3), (2, 3)), ((2, 1), (3,)), ((), (2, 3))], ids=str)
@each_float
def test_batches_that_are_not_one_axis(target, dtype, left, right, layout):
    a = target.input(random_values((*left, 17, 24), dtype, 1), layout)
    b = target.input(random_values((*right, 24, 16), dtype, 2), layout)
    c = target.input(random_values((3, 1, 16), dtype, 3), layout)
    out = target.output((2, 3, 17, 16), dtype, layout)
    target.call(hotops.gemm, a, b, c=c, out=out)
    assert_product(out, a.exact, b.exact, c.exact)


@pytest.mark.parametrize(
    "left, right",
    [((2**21 + 3, 1), (1, 1)), ((1, 1), (1, 2**21 + 3)), ((2**16 + 3, 2, 2), (2**16 + 3, 2, 1))],
    ids=["rows", "columns", "batch"],
)
def test_more_than_one_blas_call_takes(target, left, right):
    a, b = random_values(left, seed=1), random_values(right, seed=2)
    result = target.call(hotops.matmul, target.tensor(a), target.tensor(b))
    assert_product(result, a.double(), b.double())


def test_a_large_weight_is_widened_in_pieces(target):
    x, weight = random_values((17, 8192), seed=1), random_values((1030, 8192), torch.bfloat16, 2)
    bias = random_values((1030,), seed=3)
    result = target.call(hotops.linear, *map(target.tensor, (x, weight, bias)))
    assert_product(result, x.double(), weight.double().T, bias.double())


@pytest.mark.parametrize("rows", [1, 20])
def test_float16_sums_may_pass_its_range_on_the_way(target, rows):
    """Iluvatar's BLAS gets no float16, and its own path must round only the result."""
    x, weight = torch.full((rows, 64), 256.0).half(), torch.full((8, 64), 256.0).half()
    weight[:, 32:] *= -1
    bias = torch.ones(8, dtype=torch.float16)
    weight[0, 0] += 0.25
    result = target.call(hotops.linear, *map(target.input, (x, weight, bias)))
    assert_same_bits(result, (x.double() @ weight.double().T + 1).half())


def test_a_long_strided_dot_product(target):
    a, b = (target.input(random_values((4000,), seed=n), Layout(flipped=(-1,))) for n in (1, 2))
    assert_product(target.call(hotops.matmul, a, b), a.exact, b.exact)


def test_an_alpha_of_zero_reads_no_factor(target):
    poison = target.input(torch.full((20, 20), math.nan))
    c = target.input(random_values((20,)))
    result = target.call(hotops.gemm, poison, poison, c=c, alpha=0, beta=2.0)
    assert_same_bits(result, 2 * c.initial.expand(20, 20))


def test_launches_of_a_layer(target, emulator):
    stream = emulator.stream()

    def launches(*sizes, **dtypes):
        before = emulator.launches(stream)
        arguments = layer(target, *sizes, **dtypes)
        submit(target, arguments, stream)
        emulator.synchronize(stream)
        return emulator.launches(stream) - before

    # A vendor's library must first widen the weight and the bias, and then copy the bias.
    assert launches(16, 24, 32, weight_dtype=torch.float16) == (4 if target.is_composed else 1)
    assert launches(16, 24, 32) == (1 if target.implementation == 1 else 2)


@pytest.mark.parametrize("k, layout", [(16, "contiguous"), (200, "contiguous"), (200, "stepped")])
def test_warm_calls_on_two_streams_neither_allocate_nor_wait(target, emulator, k, layout):
    streams = [emulator.stream(), emulator.stream()]
    layers = [layer(target, 20, 24, k, layout=WRITABLE_LAYOUTS[layout]) for _ in streams]

    def call_both():
        for arguments, stream in zip(layers, streams, strict=True):
            submit(target, arguments, stream)

    call_both()
    assert set(emulator.counted(call_both)) == {"launches"}
    emulator.synchronize()
    for arguments in layers:
        assert_layer(*arguments)


def test_threads_that_end_leave_their_handles_to_the_next(target, emulator):
    arguments = layer(target, 20, 24, 16)

    def call_from_threads():
        for _ in range(20):
            thread = threading.Thread(target=submit, args=(target, arguments, 0))
            thread.start()
            thread.join()

    # A thread is still ending when `join` returns, so the next may find nothing spare.
    assert emulator.counted(call_from_threads).get("allocations", 0) < 10
    assert_layer(*arguments)


def test_a_plan_is_captured_by_new_threads_on_a_new_stream(target, emulator):
    arguments = layer(target, 20, 24, 200)
    tensors = [each.tensor for each in arguments]
    plan = hotops.Linear(*tensors, implementation_index=target.implementation)
    stream = emulator.stream()
    with contextlib.ExitStack() as threads, emulator.capture(stream) as graph:
        for _ in range(32):  # they stay alive, so some find no spare BLAS handle
            thread = threads.enter_context(ThreadPoolExecutor(1))
            thread.submit(plan, *tensors, stream=stream).result()
    emulator.synchronize()
    arguments[3].assert_unchanged()
    graph.launch()
    assert_layer(*arguments)


def test_a_blas_failure_has_the_vendors_text(target, emulator):
    x, weight, _, out = layer(target, 20, 24, 16)
    text = {"iluvatar": "CUBLAS_STATUS_EXECUTION_FAILED", "moore": "MUBLAS_STATUS_INTERNAL_ERROR"}
    if target.is_composed:
        text[target.backend] = "(no kernel|too many|CNNL_STATUS)"
    expected = text.get(target.backend, "the function failed to launch on the GPU")
    for kind in ("blas", "launch"):
        emulator.fail(kind)
        with pytest.raises(RuntimeError, match=f"^linear: .*{target.backend}.*{expected}"):
            target.call(hotops.linear, x, weight, out=out)
    arguments = layer(target, 20, 24, 16)
    target.call(hotops.linear, *arguments)
    assert_layer(*arguments)
