"""copy between the host and a device: layouts, waiting and graphs."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    LAYOUTS,
    Placed,
    assert_same_bits,
    broadcastable_to,
    layouts,
    random_values,
    shapes,
    to_torch,
)

DTYPES = (*FLOATS, torch.int8, torch.int64, torch.bool)
each_direction = pytest.mark.parametrize("uploads", [True, False], ids=["upload", "download"])


def make_ends(accelerator, uploads, host_layout="contiguous", device_layout="contiguous"):
    ends = [("cpu", LAYOUTS[host_layout]), (accelerator.device, LAYOUTS[device_layout])]
    (source_device, source_layout), (out_device, out_layout) = ends if uploads else ends[::-1]
    source = Placed.holding(random_values((5, 24)), source_layout, source_device)
    return source, Placed(source.shape, source.dtype, out_layout, out_device)


@each_direction
@settings(max_examples=150)
@given(data=st.data(), dtype=st.sampled_from(DTYPES), shape=shapes(), non_blocking=st.booleans())
def test_any_layout_broadcast_and_dtype(accelerator, uploads, data, dtype, shape, non_blocking):
    source_device, out_device = ("cpu", accelerator.device)[:: 1 if uploads else -1]
    values = random_values(data.draw(broadcastable_to(shape)), scale=20).clamp(-100, 100).to(dtype)
    source = Placed.holding(values, data.draw(layouts()), source_device)
    results = [result for result in DTYPES if accelerator.casts(dtype, result)]
    out_dtype = data.draw(st.just(dtype) | st.sampled_from(results))
    out = Placed(shape, out_dtype, data.draw(layouts(writable=True)), out_device)
    assert accelerator.call(hotops.copy, source, non_blocking, out) is out.tensor
    to_torch(accelerator.tensor(torch.ones(1)))  # waits for the stream
    out.assert_guards_intact()
    assert_same_bits(out, source.initial.to(out_dtype).expand(shape))


@each_direction
@pytest.mark.parametrize(
    "host_layout, device_layout, launches",
    [
        ("contiguous", "contiguous", 0),
        ("transposed", "transposed", 0),
        ("reversed", "reversed", 0),
        ("padded", "transposed", 0),
        ("transposed", "contiguous", 1),
        ("stepped", "padded", 1),
    ],
)
def test_one_copy_crosses_and_the_call_waits_for_it(
    accelerator, emulator, uploads, host_layout, device_layout, launches
):
    source, out = make_ends(accelerator, uploads, host_layout, device_layout)
    stream = emulator.stream()
    counted = emulator.counted(lambda: hotops.copy(source.tensor, out.tensor, stream=stream))
    assert (counted["copies"], counted.get("launches", 0)) == (1, launches)
    assert_same_bits(out, source.initial)


@each_direction
@pytest.mark.parametrize("device_layout", ["contiguous", "padded"])
@pytest.mark.parametrize("host_layout, waits", [("transposed", False), ("padded", True)])
def test_non_blocking_waits_only_for_gaps_on_the_host(
    accelerator, emulator, uploads, device_layout, host_layout, waits
):
    source, out = make_ends(accelerator, uploads, host_layout, device_layout)
    stream = emulator.stream()
    counted = emulator.counted(lambda: hotops.copy(source.tensor, True, out.tensor, stream=stream))
    # CANN finishes any copy of pageable memory before it returns.
    assert ("waits" in counted) == (waits or accelerator.backend == "ascend")
    emulator.synchronize(stream)
    assert_same_bits(out, source.initial)


@each_direction
@pytest.mark.parametrize("device_layout", ["contiguous", "stepped"])
def test_a_graph_replays_a_non_blocking_copy(accelerator, emulator, uploads, device_layout):
    source, out = make_ends(accelerator, uploads, device_layout=device_layout)
    stream = emulator.stream()
    if accelerator.backend == "ascend":
        with pytest.raises(RuntimeError, match=r"^copy: .*capturing"), emulator.capture(stream):
            hotops.copy(source.tensor, True, out.tensor, stream=stream)
        return
    with emulator.capture(stream) as graph:
        hotops.copy(source.tensor, True, out.tensor, stream=stream)
    for seed in (1, 2):
        values = random_values(source.shape, seed=seed)
        source.tensor.copy_(values)
        graph.launch(stream)
        emulator.synchronize(stream)
        assert_same_bits(out, values)


@each_direction
@pytest.mark.parametrize(
    "non_blocking, host_layout, message",
    [(False, "contiguous", "'non_blocking' is false"), (True, "padded", "'(src|out)' .*no gaps")],
)
def test_a_copy_that_waits_is_refused_and_leaves_the_capture_whole(
    accelerator, emulator, uploads, non_blocking, host_layout, message
):
    source, out = make_ends(accelerator, uploads, host_layout, "stepped")
    stream = emulator.stream()
    with emulator.capture(stream) as graph, pytest.raises(ValueError, match=f"^copy: {message}"):
        hotops.copy(source.tensor, non_blocking, out.tensor, stream=stream)
    graph.launch(stream)
    emulator.synchronize(stream)
    out.assert_unchanged()
