"""Device memory and workspace. An input that its output overlaps is staged through the latter."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

import hotops
from support import assert_same_bits, random_values
from support.emulator import PER_THREAD_STREAM


class Shift:
    """Moves a device tensor's elements down by one."""

    def __init__(self, accelerator, size=100):
        self.values = random_values((size,))
        self.tensor = accelerator.tensor(self.values)

    def __call__(self, stream=None):
        hotops.copy(self.tensor[1:], self.tensor[:-1], stream=stream)

    def assert_done(self, times=1):
        assert_same_bits(self.tensor.cpu()[:-times], self.values[times:])


def allocations(emulator, action):
    return emulator.counted(action).get("allocations", 0)


def test_two_streams_never_share_workspace(emulator, accelerator):
    shift, first, second = Shift(accelerator), emulator.unseen_stream(), emulator.unseen_stream()
    for stream, is_new in (first, True), (second, True), (first, False), (second, False):
        assert bool(allocations(emulator, lambda s=stream: shift(s))) == is_new
        emulator.synchronize()
    shift.assert_done(4)


def test_workspace_on_the_second_device(emulator, accelerator):
    """Under NVIDIA's names, that one has no stream-ordered allocator."""
    second = replace(accelerator, device=accelerator.device.partition(":")[0] + ":1")
    eager, captured, stream = Shift(second), Shift(second), emulator.stream(1)
    eager(stream)
    with emulator.on_device(1):
        with emulator.capture(stream) as graph:
            captured(stream)
        graph.launch(stream)
        emulator.synchronize()
    eager.assert_done()
    captured.assert_done()


@pytest.mark.own_kernels("it uses CUDA's handle for such streams")
def test_each_thread_has_its_own_per_thread_stream(emulator, accelerator):
    shift = Shift(accelerator)

    def work():
        counts = [allocations(emulator, lambda: shift(PER_THREAD_STREAM)) for _ in range(2)]
        emulator.synchronize(PER_THREAD_STREAM)
        return counts

    for _ in range(2):
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(work).result() == [1, 0]
    shift.assert_done(4)


def test_growth_leaves_queued_work_its_memory(emulator, accelerator):
    stream, shifts = emulator.stream(), [Shift(accelerator, size) for size in (100, 50_000, 100)]
    for shift in shifts:
        shift(stream)
    emulator.synchronize()
    for shift in shifts:
        shift.assert_done()


def test_a_graph_does_not_use_its_streams_workspace(emulator, accelerator):
    stream, captured, large = emulator.stream(), Shift(accelerator), Shift(accelerator, 50_000)
    Shift(accelerator)(stream)
    with emulator.capture(stream) as graph:
        captured(stream)
    large(stream)
    emulator.synchronize()
    graph.launch()
    graph.launch()
    captured.assert_done(2)


def test_allocating_does_not_spoil_another_streams_capture(emulator, accelerator):
    capturing, other = emulator.stream(), emulator.stream()
    captured, eager = Shift(accelerator), Shift(accelerator)
    with emulator.capture(capturing) as graph:
        captured(capturing)
        eager(other)
    graph.launch()
    emulator.synchronize()
    captured.assert_done()
    eager.assert_done()


def test_the_workspace_of_many_streams_is_bounded(emulator, accelerator):
    shift, before = Shift(accelerator, 700), emulator.counters().live_bytes
    for _ in range(600):
        stream = emulator.stream()
        shift(stream)
        emulator.synchronize(stream)
    assert emulator.counters().live_bytes - before <= 256 * 2**16
    shift.assert_done(600)


def test_a_tensor_frees_its_memory_with_its_last_view(emulator, accelerator):
    before = emulator.counters().live_bytes
    view = hotops.empty((4, 256), "float32", accelerator.device)[1:]
    assert emulator.counters().live_bytes - before == 4096
    del view
    assert emulator.counters().live_bytes == before


def test_a_failed_allocation_gives_the_vendors_message(emulator, accelerator):
    x = accelerator.tensor(torch.ones(3))
    for name, call in [
        ("empty", lambda: hotops.empty(3, "float32", accelerator.device)),
        ("relu", lambda: hotops.relu(x)),
    ]:
        emulator.fail("allocation")
        with pytest.raises(MemoryError, match=f"^{name}: .*allocate 12 bytes: out of memory"):
            call()
        assert call().shape == (3,)


def test_a_device_that_is_not_there(accelerator):
    with pytest.raises(ValueError, match=r"'device' is on \w+:99, expected a device number below"):
        hotops.empty(1, "float32", accelerator.device.partition(":")[0] + ":99")


def test_tensors_on_two_devices_are_refused(emulator, accelerator):
    kind = accelerator.device.partition(":")[0]
    first, second = (hotops.empty(3, "float32", f"{kind}:{index}") for index in (0, 1))
    for operator in hotops.relu, hotops.copy:
        with pytest.raises(ValueError, match=f"'out' is on {kind}:1, expected {kind}:0"):
            operator(first, out=second)
    with pytest.raises(ValueError, match=f"'out' is on cpu, expected {kind}:0"):
        hotops.relu(first, torch.ones(3))


def test_float64_arithmetic_is_refused(accelerator):
    with pytest.raises(NotImplementedError, match=r"^relu: 'input' has dtype float64"):
        hotops.relu(hotops.empty(3, "float64", accelerator.device))
