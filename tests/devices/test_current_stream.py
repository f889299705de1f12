"""Which stream a call runs on when none is given, and what producers and consumers are told."""

import sys
import types
import weakref

import numpy as np
import pytest
import torch
import tvm_ffi

import hotops
from hotops import _producers
from support import Duck, to_torch
from support.stream_frameworks import exchange_framework, protocol_framework


@pytest.fixture
def new(accelerator):
    return lambda value=1.0: hotops.from_dlpack(accelerator.tensor(torch.full((4,), value)))


@pytest.fixture
def cupy(emulator, accelerator, monkeypatch):
    package = protocol_framework(emulator, "cupy", accelerator.device)
    monkeypatch.setitem(sys.modules, "cupy", package)
    package.stream = emulator.stream()
    return package


@pytest.fixture
def exchanged(emulator):
    framework = exchange_framework()
    framework.stream = emulator.stream()
    return framework


def test_hotops_own_tensors_use_the_default_stream(emulator, new):
    x, before = new(), emulator.launches(0)
    hotops.mul(x, x, x)
    assert emulator.launches(0) == before + 1


def test_tvm_ffis_current_stream(emulator, new):
    x, stream = tvm_ffi.from_dlpack(new().__dlpack__(stream=-1)), emulator.stream()
    with tvm_ffi.use_raw_stream(x.device, stream):
        result = hotops.add(x, x)
    assert emulator.launches(stream) == 1
    assert isinstance(result, tvm_ffi.Tensor)
    emulator.synchronize(stream)
    assert to_torch(hotops.from_dlpack(result)).tolist() == [2] * 4


def test_the_stream_is_read_on_every_call_and_a_given_one_wins(emulator, new, exchanged):
    x, first, second = exchanged(new()), exchanged.stream, emulator.stream()
    plan = hotops.Mul(x, x, x)
    for call in hotops.mul, plan:
        for exchanged.stream in first, second:
            call(x, x, x)
        call(x, x, x, stream=first)
        call(x, x, x, stream=0)
    assert (emulator.launches(first), emulator.launches(second)) == (4, 2)


def test_any_tensor_with_a_framework_chooses_even_when_wrapped(emulator, new, exchanged):
    hotops.add(new(), new(), exchanged(new()))
    hotops.cat([new(), exchanged(new())], out=hotops.empty(8, "float32", new().device))
    launched = emulator.launches(exchanged.stream)
    assert launched >= 2
    view = hotops.from_dlpack(exchanged(new()))[1:]
    hotops.mul(view, view, view)
    assert emulator.launches(exchanged.stream) == launched + 1


def test_a_host_tensor_does_not_choose(emulator, new, exchanged):
    x = new()
    hotops.fill(x, exchanged(torch.tensor(3.0)), x)
    assert emulator.launches(exchanged.stream) == 0
    assert to_torch(x).tolist() == [3] * 4


def test_a_result_is_never_in_a_host_arguments_framework(accelerator):
    result = hotops.fill(accelerator.tensor(torch.arange(2)), np.array(7.0))
    assert to_torch(result).tolist() == [7, 7]


def test_the_frameworks_allocator_serves_only_its_current_stream(emulator, new, cupy):
    x = cupy.ndarray(new())
    results = [hotops.add(x, x), hotops.add(x, x, stream=emulator.stream())]
    assert cupy.pool == results[:1]
    emulator.synchronize()
    for result in results:
        assert to_torch(result.memory).tolist() == [2] * 4


def test_a_result_reaches_a_framework_through_its_exchange_table(emulator, new, exchanged):
    x = exchanged(new())
    result = hotops.add(x, x)
    emulator.synchronize(exchanged.stream)
    assert to_torch(result.memory).tolist() == [2] * 4


def test_torch_allocates_a_storage_of_its_own():
    made, address = _producers.allocate_beside(torch.ones(1), (2, 3), "bfloat16")
    assert (made.shape, made.dtype, made.data_ptr()) == ((2, 3), torch.bfloat16, address)
    assert made.untyped_storage().resizable()


def test_under_capture_only_a_framework_may_allocate(emulator, new, cupy):
    own, theirs = new(), cupy.ndarray(new())
    cupy.ndarray.__dlpack__ = lambda self, stream: self.memory.__dlpack__(stream=-1)
    with emulator.capture(cupy.stream) as graph:
        with pytest.raises(ValueError, match="'out' is left out while the stream is capturing"):
            hotops.add(own, own, stream=cupy.stream)
        result = hotops.relu(hotops.add(theirs, theirs))
    graph.launch()
    assert to_torch(result.memory).tolist() == [2] * 4


def test_a_tensor_of_an_unknown_stream_lives_until_the_work_is_done(emulator, accelerator, new):
    unknown, out = protocol_framework(emulator, "unknown", accelerator.device), new()
    temporary, other = unknown.ndarray(new()), unknown.ndarray(new())
    alive = weakref.ref(temporary)
    hotops.relu(temporary, out)
    del temporary
    hotops.relu(other, out)
    assert alive() is not None
    emulator.synchronize()
    hotops.relu(other, out)
    assert alive() is None


def test_cupys_current_stream(emulator, new, cupy):
    x = cupy.ndarray(new())
    result = hotops.add(x, x)
    assert cupy.asked == [cupy.stream] * 2
    assert emulator.launches(cupy.stream) == 1
    emulator.synchronize(cupy.stream)
    assert to_torch(result.memory).tolist() == [2] * 4


@pytest.mark.parametrize("chosen_by", ["default", "caller", "later tensor"])
def test_a_dlpack_producer_readies_its_tensor_for_the_calls_stream(
    emulator, accelerator, new, exchanged, chosen_by
):
    unknown = protocol_framework(emulator, "unknown", accelerator.device)
    unknown.stream, x, out = emulator.stream(), unknown.ndarray(new()), new(0.0)
    hotops.fill(x.memory, 5, x.memory, stream=unknown.stream)
    stream = 0 if chosen_by == "default" else exchanged.stream
    wrapped = exchanged(out) if chosen_by == "later tensor" else out
    hotops.relu(x, wrapped, stream=stream if chosen_by == "caller" else None)
    assert unknown.asked == [stream or (1 if accelerator.device.startswith("cuda") else None)]
    emulator.synchronize(stream)
    assert to_torch(out).tolist() == [5] * 4


def test_a_read_only_device_export_is_no_output(new):
    class Frozen:
        __module__ = "jax"
        memory = new()
        __dlpack__, __dlpack_device__ = memory.__dlpack__, memory.__dlpack_device__

    with pytest.raises(ValueError, match="'out' is immutable"):
        hotops.relu(new(), Frozen())


@pytest.mark.own_kernels("tests/pytorch/test_forks.py has the other vendors' getters")
def test_a_duck_with_a_torch_device_uses_torchs_stream(emulator, accelerator, monkeypatch):
    stream, values = emulator.stream(), accelerator.tensor(torch.ones(4))
    if accelerator.device.startswith("cuda"):
        device, getters, name = torch.device("cuda:0"), torch._C, "_cuda_getCurrentRawStream"
    else:
        # This torch has no such device, so its class is replaced too.
        spelling = {"type": "musa", "__str__": lambda _: "musa:0"}
        monkeypatch.setattr(torch, "device", type("device", (), spelling))
        device, getters, name = torch.device(), types.SimpleNamespace(), "_musa_getCurrentRawStream"
        monkeypatch.setitem(sys.modules, "torch_musa", types.SimpleNamespace(_MUSAC=getters))
    monkeypatch.setattr(getters, name, {0: stream}.get, raising=False)
    duck = Duck(values, device=device)
    hotops.relu(duck, duck)
    assert emulator.launches(stream) == 1


@pytest.mark.parametrize("copy", [False, True])
def test_a_tensor_readies_itself_for_its_consumers_stream(emulator, new, copy):
    x, out, stream = new(), new(0.0), emulator.stream()
    hotops.fill(x, 5, x)
    exported = x.__dlpack__(stream=stream, copy=copy)
    hotops.relu(exported, out, stream=stream)
    emulator.synchronize(stream)
    assert to_torch(out).tolist() == [5] * 4


def test_numpy_refuses_a_device_tensor(new):
    with pytest.raises(TypeError, match=r"hotops\.copy"):
        np.asarray(new())
