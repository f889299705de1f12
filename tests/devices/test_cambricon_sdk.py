"""The emulated CNNL must refuse what the real one is not known to take, or it proves nothing."""

import contextlib
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import pytest

from support.emulator import EmulatorError
from support.threads import on_new_thread

# From tests/emulator/cambricon/include.
BAD_PARAM, NOT_SUPPORTED, THREAD_LOCAL = 3, 100050, 1
DTYPES = {"int32": 5, "int64": 6, "float16": 7, "float32": 9}
FLOAT_TO_HALF = 9 * 16 + 7
COMPUTE_TYPE, ALLOW_TF32 = 0, 1


class Cnnl:
    """Calls the emulated library as a C program would. A tensor is a descriptor and an address."""

    def __init__(self, emulator, capture):
        self.emulator, self._capture, self.made = emulator, capture, contextlib.ExitStack()
        self.handle = c_void_p()
        self.call("cnnlCreate", byref(self.handle))
        self.call("cnnlSetQueue", self.handle, None)
        self.workspace = (self.memory(8192), c_size_t(8192))

    def status(self, name, *arguments):
        flat = [x for each in arguments for x in (each if isinstance(each, tuple) else [each])]
        return getattr(self.emulator.library, name)(*flat)

    def call(self, name, *arguments):
        assert self.status(name, *arguments) == 0

    def run(self, name, *arguments):
        self.call(name, self.handle, *arguments)

    def assert_refuses(self, rule, name, *arguments):
        self._capture.readouterr()
        assert self.status(name, self.handle, *arguments) == BAD_PARAM
        assert rule in self._capture.readouterr().err

    def assert_faults(self, message):
        with pytest.raises(EmulatorError):
            self.emulator.synchronize()
        assert message in self.emulator.take_faults()

    def create(self, kind, kept=True):
        made = c_void_p()
        self.call(f"cnnlCreate{kind}", byref(made))
        if kept:
            self.made.callback(self.call, f"cnnlDestroy{kind}", made)
        return made

    def memory(self, size):
        address = self.emulator.create("allocate", size)
        self.made.callback(self.emulator.call, "release", address)
        return c_void_p(address)

    def describe(self, descriptor, dtype, shape, strides):
        sizes = [(c_int64 * len(shape))(*each) for each in (shape, strides)]
        arguments = descriptor, 0, DTYPES[dtype], len(shape), *sizes
        return self.status("cnnlSetTensorDescriptorEx_v2", *arguments)

    def tensor(self, values, dtype="float32", strides=None, kept=True):
        values = np.array(values, dtype)
        strides = strides or [step // values.itemsize for step in values.strides]
        descriptor, address = self.create("TensorDescriptor", kept), self.memory(values.nbytes)
        assert self.describe(descriptor, dtype, values.shape, strides) == 0
        self.emulator.copy(address.value, values.ctypes.data, values.nbytes)
        return descriptor, address

    def read(self, tensor, count, stream=0):
        values = np.empty(count, np.float32)
        self.emulator.copy(values.ctypes.data, tensor[1].value, values.nbytes, stream)
        return values.tolist()

    def product(self, a, b, out, settings):
        """For matrices of 1 by 1. Gives the arguments of cnnlStrideBatchMatMul_v3 for an alpha."""
        how, algorithm, found = (
            self.create(f"StrideBatchMatMul{kind}")
            for kind in ("Descriptor", "Algo", "HeuristicResult")
        )
        for name, value in ({COMPUTE_TYPE: DTYPES["float32"]} | settings).items():
            number = byref(c_int(value)), c_size_t(4)
            self.call("cnnlSetStrideBatchMatMulDescAttr", how, name, number)
        batch, stride, beta = byref(c_int(1)), byref(c_int64(1)), byref(c_float(0))
        search = how, a[0], b[0], out[0], out[0], 0, 0, byref(c_float(1)), beta, *[1] * 7, batch
        answers = None, 1, byref(found), byref(c_int())
        self.run("cnnlGetStrideBatchMatMulAlgoHeuristic_v2", search, (stride,) * 4, answers)
        chosen = byref(algorithm), byref(c_size_t())
        self.call("cnnlGetStrideBatchMatMulHeuristicResult", found, chosen)
        a, b, out = ((*each, 1, stride) for each in (a, b, out))
        first, last = (how, algorithm, 0, 0, 1, 1, 1, batch), (beta, *out, *self.workspace, *out)
        return lambda alpha: (*first, byref(c_float(alpha)), *a, *b, *last)


@pytest.fixture
def cnnl(emulator, capfd):
    if not hasattr(emulator.library, "cnnlCreate"):
        pytest.skip("the emulated back end is not Cambricon's")
    library = Cnnl(emulator, capfd)
    with library.made:
        yield library
        emulator.synchronize()


def test_work_runs_in_the_order_of_its_queue(cnnl, emulator):
    x, y, queue = cnnl.tensor([1, 2]), cnnl.tensor([0, 0]), emulator.stream()
    cnnl.run("cnnlSetQueue", c_void_p(queue))
    cnnl.run("cnnlCopy_v2", x, y, cnnl.workspace)
    assert cnnl.read(y, 2) == [0, 0]
    assert cnnl.read(y, 2, queue) == [1, 2]


def test_a_workspace_must_be_as_asked_and_is_written(cnnl):
    x, y, size = cnnl.tensor([1] * 64), cnnl.tensor([0] * 64), c_size_t()
    cnnl.run("cnnlGetCopyWorkspaceSize", x[0], y[0], byref(size))
    memory = cnnl.tensor([0] * (size.value // 4))
    short = c_size_t(size.value - 1)
    cnnl.assert_refuses("as large as was asked", "cnnlCopy_v2", x, y, memory[1], short)
    cnnl.assert_refuses("lie on the current device", "cnnlCopy_v2", x, y, None, size)
    cnnl.assert_refuses("must not overlap", "cnnlCopy_v2", (x[0], memory[1]), y, memory[1], size)
    cnnl.run("cnnlCopy_v2", x, y, memory[1], size)
    assert np.isnan(cnnl.read(memory, size.value // 4)).all()


@pytest.mark.parametrize(
    "shape, strides", [([2], [-1]), ([0], [1]), ([], []), ([1] * 9, [1] * 9)], ids=str
)
def test_a_descriptor_refuses(cnnl, shape, strides):
    assert cnnl.describe(cnnl.create("TensorDescriptor"), "float32", shape, strides) == BAD_PARAM


def test_only_a_copy_takes_any_strides(cnnl):
    turned = cnnl.tensor([[1, 2], [3, 4]], strides=[1, 2])
    half, out = cnnl.tensor([[0, 0], [0, 0]], "float16"), cnnl.tensor([[0, 0], [0, 0]])
    cnnl.assert_refuses("must be dense", "cnnlCastDataType", turned, FLOAT_TO_HALF, half)
    cnnl.run("cnnlCopy_v2", turned, out, cnnl.workspace)
    assert cnnl.read(out, 4) == [1, 3, 2, 4]
    repeated = cnnl.tensor([[0, 0], [0, 0]], strides=[0, 1])
    cnnl.assert_refuses("must not repeat", "cnnlCopy_v2", out, repeated, cnnl.workspace)
    cnnl.assert_refuses("must not overlap", "cnnlCopy_v2", out, out, cnnl.workspace)


def test_dtypes_and_ranks_are_limited(cnnl):
    x, y, half = cnnl.tensor([[1, 2]]), cnnl.tensor([[0, 0]]), cnnl.tensor([[0, 0]], "float16")
    cnnl.assert_refuses("must agree", "cnnlCopy_v2", x, half, cnnl.workspace)
    cnnl.assert_refuses("those of the cast", "cnnlCastDataType", x, FLOAT_TO_HALF, y)
    cnnl.assert_refuses("three axes", "cnnlSoftmaxForward", 0, 0, None, x, None, y)
    narrow = cnnl.tensor([0], "int32")
    cnnl.assert_refuses("one that it takes", "cnnlIndexCopy", 0, 1, y, x, narrow, cnnl.workspace, y)


def test_a_tensor_must_fit_its_memory(cnnl):
    long, short = cnnl.tensor([1, 2]), cnnl.tensor([0])
    cnnl.assert_refuses("lie on the", "cnnlCopy_v2", long, long[0], short[1], cnnl.workspace)


@pytest.mark.parametrize("index", [-1, 2])
def test_an_index_outside_its_axis_faults(cnnl, index):
    cnnl.run(
        "cnnlIndexSelect", 0, cnnl.tensor([1, 2]), cnnl.tensor([index], "int32"), cnnl.tensor([0])
    )
    cnnl.assert_faults(f"index {index} is outside")


def test_a_descriptor_must_outlive_its_work(cnnl, emulator):
    y, before = cnnl.tensor([0]), emulator.objects()
    x = cnnl.tensor([1], kept=False)
    assert emulator.objects() == (before.created + 1, before.live + 1)
    cnnl.run("cnnlCopy_v2", x, y, cnnl.workspace)
    cnnl.call("cnnlDestroyTensorDescriptor", x[0])
    assert emulator.objects() == (before.created + 1, before.live)
    cnnl.assert_faults("destroyed before its work was done")
    cnnl.assert_refuses("must be alive", "cnnlCopy_v2", x, y, cnnl.workspace)
    assert cnnl.status("cnnlDestroyTensorDescriptor", x[0]) == BAD_PARAM
    assert "not alive" in emulator.take_faults()


def test_a_handle_serves_one_device_and_one_thread(cnnl, emulator):
    copy = "cnnlCopy_v2", cnnl.tensor([1]), cnnl.tensor([0]), cnnl.workspace
    with emulator.on_device(1):
        cnnl.assert_refuses("of the current device", *copy)
    on_new_thread(lambda: cnnl.assert_refuses("this thread must have set the queue", *copy))


def test_an_algorithm_suits_one_product(cnnl):
    a, b, out = (cnnl.tensor([[[1]]]) for _ in range(3))
    arguments = cnnl.product(a, b, out, {})
    cnnl.assert_refuses("found for this product", "cnnlStrideBatchMatMul_v3", arguments(2))


@pytest.mark.parametrize(
    "name", ["cnnlFloorDivV2", "cnnlGetIndexCopyWorkspaceSize", "cnnlBatchMatMulEx"]
)
def test_calls_that_torch_mlu_has_left_behind_are_not_there(cnnl, emulator, name):
    assert not hasattr(emulator.library, name)


@pytest.mark.parametrize("settings, expected", [({}, 1), ({ALLOW_TF32: 0}, 1 + 2**-20)])
def test_a_product_loses_bits_unless_tf32_is_off(cnnl, settings, expected):
    a, b, out = (cnnl.tensor([[[value]]]) for value in (1 + 2**-20, 1, 0))
    cnnl.run("cnnlStrideBatchMatMul_v3", cnnl.product(a, b, out, settings)(1))
    assert cnnl.read(out, 1) == [expected]


def test_freeing_does_not_wait_for_work(cnnl):
    y, doomed = cnnl.tensor([0]), c_void_p()
    cnnl.call("cnrtMalloc", byref(doomed), c_size_t(4))
    cnnl.run("cnnlCopy_v2", y[0], doomed, y, cnnl.workspace)
    cnnl.call("cnrtFree", doomed)
    cnnl.assert_faults("memory that is freed")


def test_capture_has_no_thread_local_mode(cnnl, emulator):
    queue = c_void_p(emulator.stream())
    assert cnnl.status("cnrtQueueBeginCapture", queue, THREAD_LOCAL) == NOT_SUPPORTED
