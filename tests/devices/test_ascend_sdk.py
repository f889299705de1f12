"""The emulated Ascend SDK enforces the rules that the back end must keep."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int32

import pytest
import torch

import hotops
from support import assert_close, assert_same_bits, random_values, to_torch
from support.acl import Acl, AclError
from support.emulator import EmulatorError


@pytest.fixture
def acl(emulator, accelerator):
    if accelerator.backend != "ascend":
        pytest.skip("needs the emulated Ascend back end")
    sdk = Acl(emulator)
    sdk.call("aclrtSetDevice", 0)
    yield sdk
    emulator.synchronize()
    sdk.close()


@pytest.fixture
def ones(accelerator):
    return lambda *shape, dtype=torch.float32: accelerator.tensor(torch.ones(shape, dtype=dtype))


class Sum:
    """Phase one of `out = x + 2 * x`."""

    def __init__(self, acl, ones, *, repeatable=False):
        self.acl, self.repeatable, self.x, self.out = acl, repeatable, ones(16), ones(32)
        self.tensors = [acl.tensor(each) for each in (self.x, self.x, self.out[:16])]
        self.alpha = acl.scalar(2)
        self.executor, _ = acl.prepare("Add", *self.tensors[:2], self.alpha, self.tensors[2])
        if repeatable:
            acl.call("aclSetAclOpExecutorRepeatable", self.executor)

    def launch(self):
        self.acl.launch("Add", self.executor, repeatable=self.repeatable)

    def move_out(self, first, index=2):
        address = self.out[first:].data_ptr()
        self.acl.call("aclSetTensorAddr", self.executor, index, self.tensors[2], address)


def test_an_executor_runs_once_in_stream_order(acl, ones, emulator):
    before = emulator.objects()
    total = Sum(acl, ones)
    with pytest.raises(AclError, match="not repeatable"):
        total.move_out(16)
    total.launch()
    assert emulator.objects() == (before.created + 5, before.live + 4)
    assert total.out.cpu(stream=None).tolist() == [1] * 32
    assert total.out.cpu().tolist() == [3] * 16 + [1] * 16
    with pytest.raises(AclError, match="used up"):
        total.launch()


def test_a_repeatable_executor_takes_aligned_addresses(acl, ones):
    total = Sum(acl, ones, repeatable=True)
    total.launch()
    with pytest.raises(AclError, match="32 bytes"):
        total.move_out(4)
    with pytest.raises(AclError, match="does not name this tensor"):
        total.move_out(16, index=1)
    total.move_out(16)
    total.launch()
    assert total.out.cpu().tolist() == [3] * 32
    total.move_out(24)
    with pytest.raises(AclError, match="not memory of this device"):
        total.launch()


def test_a_scatter_in_place_refuses_reuse_and_still_runs(acl, ones, accelerator):
    table, rows = accelerator.tensor(torch.zeros(3, 2)), ones(1, 2)
    index = ones(1, dtype=torch.int32)
    tensors = [acl.tensor(each) for each in (table, index, rows)]
    executor, _ = acl.prepare("InplaceIndexCopy", tensors[0], 0, *tensors[1:])
    with pytest.raises(AclError, match="cannot be repeated"):
        acl.call("aclSetAclOpExecutorRepeatable", executor)
    acl.launch("InplaceIndexCopy", executor)
    assert_same_bits(table.cpu(), torch.tensor([[0.0, 0], [1, 1], [0, 0]]))


def test_arguments_must_outlive_the_executor(acl, ones):
    for doomed in (lambda total: total.alpha, lambda total: total.tensors[0]):
        total = Sum(acl, ones)
        acl.destroy(doomed(total))
        with pytest.raises(AclError, match="has been destroyed"):
            total.launch()


def test_a_repeatable_executor_must_outlive_its_work(acl, ones, emulator):
    total = Sum(acl, ones, repeatable=True)
    total.launch()
    acl.destroy(total.executor)
    with pytest.raises(EmulatorError):
        emulator.synchronize()
    assert "destroyed before its work" in emulator.take_faults()


def test_an_executor_keeps_to_its_operator_and_device(acl, ones, emulator):
    total = Sum(acl, ones, repeatable=True)
    with pytest.raises(AclError, match="another operator"):
        acl.launch("Mul", total.executor, repeatable=True)
    with emulator.on_device(1), pytest.raises(AclError, match="another device"):
        total.launch()


def test_the_workspace_must_be_as_large_as_phase_one_said(acl, ones):
    x, out, workspace = ones(2, 4), ones(2, 4), ones(4096)
    executor, size = acl.prepare("Softmax", acl.tensor(x), 1, acl.tensor(out))
    acl.call("aclSetAclOpExecutorRepeatable", executor)
    for given, said in (workspace, size - 1), (workspace[-1:], size), (None, size):
        with pytest.raises(AclError, match="workspace is too small"):
            acl.launch("Softmax", executor, given, said, repeatable=True)
    acl.launch("Softmax", executor, workspace, size, repeatable=True)
    assert out.cpu().tolist() == [[0.25] * 4] * 2


def test_dtypes_layouts_and_spans_are_checked(acl, ones):
    def make(*shape, **options):
        return acl.tensor(ones(*shape, **options))

    wide, gapped, half = torch.float64, ones(2, 8)[:, :4], torch.float16
    heads, table = [make(1, 16, dtype=half) for _ in range(4)], make(4, 16, dtype=half)
    rotary = (make(1, dtype=torch.int64), *heads[:2], table, None, 16, 1, *heads[2:])
    for reason, name, *arguments in (
        ("unsupported dtype", "Silu", make(4, dtype=wide), make(4, dtype=wide)),
        ("dtypes differ", "Silu", make(4, dtype=half), make(4)),
        ("wrong shape", "Silu", make(4), make(5)),
        ("contiguous", "SwiGlu", acl.tensor(gapped), 1, make(2, 2)),
        ("contiguous", "RmsNorm", make(2, 4), make(4), 1e-6, acl.tensor(gapped), make(2, 1)),
        ("leaves its storage", "Silu", acl.tensor(gapped, storage=8), make(2, 4)),
        ("negative", "Silu", acl.tensor(ones(4), strides=[-1], storage=4), make(4)),
        ("repeats", "Silu", make(4), acl.tensor(ones(1).expand(4))),
        ("8 axes", "Silu", make(*[1] * 9), make(*[1] * 9)),
        ("null", "Silu", None, make(4)),
        ("64 bytes", "RopeWithSinCosCache", *rotary),
    ):
        with pytest.raises(AclError, match=reason):
            acl.prepare(name, *arguments)


def test_an_index_outside_its_table_is_a_fault(acl, ones, emulator):
    table, index, out = ones(1, 4), ones(1, dtype=torch.int32), ones(1, 4)
    executor, _ = acl.prepare("IndexSelect", acl.tensor(table), 0, *map(acl.tensor, (index, out)))
    acl.launch("IndexSelect", executor)
    with pytest.raises(EmulatorError):
        emulator.synchronize()
    assert emulator.take_faults()


@pytest.fixture
def pieces(acl):
    """Tensors that lie side by side are pieces of an allocation, and no views of one tensor."""
    acl.library.emulator_take_tensors_for_pieces(True)
    yield
    acl.library.emulator_take_tensors_for_pieces(False)


def test_each_piece_of_an_allocation_needs_32_spare_bytes(acl, ones, pieces):
    def launch(start):
        tensors = acl.tensor(block[:7]), acl.tensor(block[start : start + 7])
        acl.launch("Silu", acl.prepare("Silu", *tensors)[0])

    block = ones(32)
    for start in 8, 15:
        with pytest.raises(AclError, match="32 spare bytes"):
            launch(start)
    launch(16)


def test_the_back_end_leaves_them_between_its_temporaries(accelerator, pieces):
    """Every temporary is a multiple of 256 bytes, so alignment alone leaves no gap."""
    values = random_values((64, 64), torch.float16)
    x, weight = accelerator.tensor(values), accelerator.tensor(torch.ones(64))
    expected = torch.nn.functional.layer_norm(values.double(), (64,))
    assert_close(to_torch(hotops.layer_norm(x, 64, weight, weight)), expected + 1, magnitude=4.0)


def test_a_new_thread_has_no_device(acl):
    with ThreadPoolExecutor(1) as pool, pytest.raises(AclError, match="no context"):
        pool.submit(acl.call, "aclrtGetDevice", byref(c_int32())).result()
