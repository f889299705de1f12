"""The emulated SDK must catch what a card would punish. The kernels are in emulator/probes.cu."""

import contextlib
import ctypes
import signal

import numpy as np
import pytest
import torch

from support import assert_same_bits, random_values, run_python
from support.emulator import PER_THREAD_STREAM, Emulator, EmulatorError
from support.threads import on_new_thread

pytestmark = pytest.mark.own_kernels("a vendor's library takes no kernel")
POISON = -1
NOT_WHILE_CAPTURING = "not permitted when stream is capturing"


class Probes(Emulator):
    def launch(self, name, data, option=0, *, blocks=1, threads=1, shared=0, stream=0):
        kernel = ctypes.c_char_p(name.encode())
        self.call("probe", kernel, blocks, threads, shared, stream, data, option)

    def holding(self, values):
        values = np.array(values, np.int32)
        data = self.create("allocate", values.nbytes)
        self._made.callback(self.call, "release", data)
        self.copy(data, values.ctypes.data, values.nbytes)
        return data

    def read(self, data, count=1, stream=0):
        values = np.empty(count, np.int32)
        self.copy(values.ctypes.data, data, values.nbytes, stream)
        return values.tolist()

    def assert_faults(self, error, message):
        with pytest.raises(EmulatorError, match=error):
            self.synchronize()
        assert message in self.take_faults()


@pytest.fixture
def gpu(emulator):
    probes = Probes(emulator.path.with_name(emulator.path.name.replace("hotops", "probes")))
    yield probes
    probes.end_test()


def test_the_host_cannot_read_device_memory_even_after_a_kernel(gpu):
    code = f"""
        import ctypes
        library, data = ctypes.CDLL({str(gpu.path)!r}), ctypes.c_void_p()
        library.emulator_allocate(ctypes.byref(data), ctypes.c_size_t(4))
        assert library.emulator_probe(b"write_at", 1, 1, None, None, data, 0) == 0
        assert library.emulator_synchronize_device() == 0
        ctypes.string_at(data, 4)
    """
    assert run_python(code, check=False).returncode == -signal.SIGSEGV


def test_new_memory_is_poisoned(gpu):
    data = gpu.create("allocate", 8)
    assert gpu.read(data, 2) == [POISON] * 2
    gpu.call("release", data)


@pytest.mark.parametrize("word", [-1, 0], ids=["static", "dynamic"])
def test_shared_memory_is_poisoned_for_each_block(gpu, word):
    data = gpu.holding([0] * 3)
    gpu.launch("read_fresh_shared", data, word, blocks=3, shared=16)
    assert gpu.read(data, 3) == [POISON] * 3


def test_a_kernel_cannot_pass_the_end_of_its_shared_memory(gpu):
    gpu.launch("read_fresh_shared", gpu.holding([0]), 4, shared=16)
    gpu.assert_faults("illegal memory access", "outside any allocation")


@pytest.mark.parametrize("index", [-1, 10, 64, -2000])
def test_a_kernel_cannot_write_outside_an_allocation(gpu, index):
    data = gpu.holding([0] * 10)
    gpu.launch("write_at", data, index)
    gpu.assert_faults("illegal memory access", "outside")
    gpu.launch("write_at", data, 9)
    assert gpu.read(data, 10)[9] == 1


def test_nor_to_freed_memory_or_another_device_s(gpu):
    freed = gpu.create("allocate", 4)
    gpu.call("release", freed)
    gpu.launch("write_at", freed)
    gpu.assert_faults("illegal memory access", "freed")
    with gpu.on_device(1):
        far = gpu.holding([0])
    gpu.launch("write_at", far)
    gpu.assert_faults("illegal memory access", "another device")


def test_nor_to_the_host_s(gpu):
    host = np.zeros(1, np.int32)
    gpu.launch("write_at", host.ctypes.data)
    gpu.assert_faults("illegal memory access", "the host's memory")


def test_memory_from_a_stream_exists_only_in_its_order(gpu):
    owner = gpu.stream()
    data = gpu.create("allocate_in_stream", 4, owner)
    gpu.launch("write_at", data, stream=gpu.stream())
    gpu.call("release_in_stream", data, owner)
    gpu.assert_faults("illegal memory access", "lifetime")


def test_a_vector_must_be_aligned(gpu):
    data = gpu.holding([0] * 8)
    gpu.launch("write_vector_at", data, 4)
    assert gpu.read(data, 8)[4:] == [1, 2, 3, 4]
    gpu.launch("write_vector_at", data, 2)
    gpu.assert_faults("misaligned address", "probes.cu")


@pytest.mark.parametrize(
    "barrier, warps, is_enough", [(0, 1, False), (1, 1, True), (1, 2, False), (2, 2, True)]
)
def test_a_missing_barrier_changes_the_result(gpu, barrier, warps, is_enough):
    threads = warps * gpu.traits.warp_size
    data = gpu.holding([0] * 2 * threads)
    gpu.launch("broadcast_from_thread_0", data, barrier, blocks=2, threads=threads)
    assert (set(gpu.read(data, 2 * threads)) == {7}) == is_enough


@pytest.mark.parametrize("way", range(3), ids=["returns", "another barrier", "warp barrier"])
def test_a_divergent_barrier_is_a_fault(gpu, way):
    gpu.launch("diverge", 0, way, threads=128)
    gpu.assert_faults("launch failure", "divergent barrier")


def test_a_shuffle_s_mask_must_name_each_lane(gpu, accelerator):
    if accelerator.backend not in ("nvidia", "metax"):
        pytest.skip("this vendor has no shuffles")
    values = np.arange(128).reshape(-1, gpu.traits.warp_size)
    data = gpu.holding(values)
    gpu.launch("sum_over_warp", data, threads=128)
    assert gpu.read(data, 128) == values.sum(1).repeat(gpu.traits.warp_size).tolist()
    gpu.launch("sum_over_warp", data, 1, threads=128)
    gpu.assert_faults("launch failure", "leaves it out")


@pytest.mark.parametrize("pending", range(3))
def test_an_asynchronous_copy_lands_only_when_waited_for(gpu, pending):
    data = gpu.holding(range(1, 9))
    gpu.launch("copy_two_groups", data, pending)
    assert gpu.read(data, 8) == [1, 2, 3, 4, 5, 6, 0, 0][: 8 - 4 * pending] + [POISON] * 4 * pending


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_fragments_multiply_as_matrices(gpu, accelerator, dtype, transposed):
    if accelerator.backend != "nvidia":
        pytest.skip("this vendor has no PTX")
    a, b = tiles = random_values((2, 16, 16), scale=9).round()
    data = gpu.holding(tiles.to(dtype).view(torch.int32).tolist())
    gpu.launch("multiply_tiles", data, transposed + 2 * (dtype == torch.bfloat16), threads=32)
    product = torch.tensor(gpu.read(data, 128), dtype=torch.int32).view(torch.float32)
    assert_same_bits(product.view(16, 8), a @ (b.T if transposed else b)[:, :8])


def test_tensor_cores_cut_their_sums_toward_zero(gpu, accelerator):
    if accelerator.backend != "nvidia":
        pytest.skip("this vendor has no PTX")
    tiles = torch.zeros(2, 16, 16, dtype=torch.bfloat16)
    tiles[0, :2, 0], tiles[0, :2, 15], tiles[1] = torch.tensor([1, -1]), 0.75 * 2**-23, 1
    data = gpu.holding(tiles.view(torch.int32).tolist())
    gpu.launch("multiply_tiles", data, 2, threads=32)
    product = torch.tensor(gpu.read(data, 16), dtype=torch.int32).view(torch.float32)
    assert product[::8].tolist() == [1, -1 + 2**-23]


def test_the_rows_of_a_fragment_cannot_share_banks(gpu, accelerator):
    if accelerator.backend != "nvidia":
        pytest.skip("this vendor has no PTX")
    gpu.launch("multiply_tiles", gpu.holding([0] * 256), 4, threads=32)
    gpu.assert_faults("launch failure", "bank conflict")


def test_launch_limits(gpu):
    for name, beyond in (
        ("diverge", {"blocks": 0}),
        ("diverge", {"blocks": gpu.traits.max_blocks + 1}),
        ("diverge", {"threads": 1025}),
        ("diverge", {"shared": gpu.traits.shared_bytes + 1}),
        ("diverge", {"stream": gpu.stream(device=1)}),
        ("append_digit", {"threads": 257}),
    ):
        with pytest.raises(EmulatorError, match="invalid"):
            gpu.launch(name, 0, **beyond)
    gpu.launch("append_digit", gpu.holding([0] * 256), threads=256, shared=gpu.traits.shared_bytes)


def test_work_waits_until_its_own_stream_is_synchronised(gpu):
    data, first, second = gpu.holding([0]), gpu.stream(), gpu.stream()
    gpu.launch("append_digit", data, 1, stream=first)
    gpu.launch("append_digit", data, 2, stream=second)
    assert gpu.read(data) == [0]
    assert gpu.read(data, stream=second) == [2]
    gpu.order_after(second, first)
    assert gpu.read(data, stream=second) == [21]


def test_blocking_streams_take_turns_with_the_default_stream(gpu):
    data, blocking = gpu.holding([0]), gpu.stream(blocking=True)
    for digit, stream in enumerate([blocking, 0, PER_THREAD_STREAM, 1, blocking], 1):
        gpu.launch("append_digit", data, digit, stream=stream)
    on_new_thread(lambda: gpu.synchronize(PER_THREAD_STREAM))
    assert gpu.read(data, stream=None) == [1234]
    assert gpu.read(data, stream=blocking) == [12345]


def test_a_graph_runs_only_when_launched(gpu):
    data, stream = gpu.holding([0]), gpu.stream()
    with gpu.capture(stream) as graph:
        scratch = gpu.create("allocate_in_stream", 4, stream)
        gpu.launch("write_at", scratch, stream=stream)
        gpu.call("release_in_stream", scratch, stream)
        gpu.launch("append_digit", data, 3, stream=stream)
    graph.launch()
    graph.launch()
    gpu.synchronize()
    assert gpu.read(data) == [33]


@pytest.mark.parametrize(
    "action, message",
    [
        (lambda gpu, stream: gpu.synchronize(stream), NOT_WHILE_CAPTURING),
        (lambda gpu, stream: gpu.synchronize(), NOT_WHILE_CAPTURING),
        (lambda gpu, stream: gpu.launch("diverge", 0), "legacy stream"),
        (lambda gpu, stream: gpu.order_after(stream, gpu.stream()), "uncaptured work"),
    ],
)
def test_what_even_a_relaxed_capture_refuses(gpu, action, message):
    stream = gpu.stream(blocking=True)
    with (
        pytest.raises(EmulatorError, match="previous error during capture"),
        gpu.capture(stream, "relaxed"),
        pytest.raises(EmulatorError, match=message),
    ):
        action(gpu, stream)


@pytest.mark.parametrize("elsewhere", [False, True], ids=["same thread", "another thread"])
@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_the_mode_says_who_may_allocate_during_a_capture(gpu, mode, elsewhere):
    is_refused = mode == "global" or (mode == "thread_local" and not elsewhere)
    refusal = pytest.raises(EmulatorError, match=NOT_WHILE_CAPTURING)
    with refusal if is_refused else contextlib.nullcontext(), gpu.capture(gpu.stream(), mode):
        on_new_thread(lambda: gpu.holding([0])) if elsewhere else gpu.holding([0])


def test_a_forked_capture_must_be_joined(gpu):
    data, origin, fork = gpu.holding([0]), gpu.stream(), gpu.stream()
    with pytest.raises(EmulatorError, match="unjoined"), gpu.capture(origin):
        gpu.order_after(fork, origin)
        gpu.launch("append_digit", data, 1, stream=fork)
    with gpu.capture(origin) as graph:
        gpu.order_after(fork, origin)
        gpu.launch("append_digit", data, 2, stream=fork)
        gpu.order_after(origin, fork)
    graph.launch()
    assert gpu.read(data) == [2]


def test_one_operation_fails_on_request(gpu):
    gpu.fail("allocation")
    with pytest.raises(EmulatorError, match="out of memory"):
        gpu.holding([0])
    data = gpu.holding([0])
    gpu.fail("launch", after=1)
    gpu.launch("append_digit", data, 1)
    with pytest.raises(EmulatorError, match="too many resources"):
        gpu.launch("append_digit", data, 2)
    assert gpu.counted(lambda: gpu.launch("append_digit", data, 3)) == {"launches": 1}
    assert gpu.read(data) == [13]
