"""Tensors of torch_npu, torch_mlu and torch_musa. test_forks.py runs this file."""

import contextlib
import functools
import warnings

import pytest
import torch

import hotops
from hotops import _native
from support import Duck, assert_close, assert_same_bits, random_values, to_torch
from support.torch_fork import Fork

install = functools.cache(Fork)
VALUES = random_values((3, 8), torch.float32)


@pytest.fixture
def fork(emulator, accelerator):
    fork = install(accelerator.device, emulator)
    fork.stream = emulator.stream()
    yield fork
    fork.blocked.clear()
    fork.stream = 0


@pytest.fixture
def unserved():
    """A fork whose device has no back end in this process."""
    return install(next(name for name in ("npu", "mlu") if _native.device_name(name) is None))


class WithoutDLPack(torch.Tensor):
    def __dlpack__(self, **_):
        raise RuntimeError("Cannot pack tensors on this device")


class Subclass(torch.Tensor):
    """Read through `__dlpack__`, as every tensor of an old torch is."""

    def __dlpack__(self, **options):
        return super().__dlpack__(**options)


class ExportOnly:
    """Another library's tensor over the fork's, whose `__dlpack_device__` raises."""

    def __init__(self, tensor):
        self.device = tensor.device
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


KINDS = {
    "exchange table": lambda x: x,
    "no DLPack": lambda x: x.as_subclass(WithoutDLPack),
    "__dlpack__": ExportOnly,
    "duck": lambda x: Duck(x, dtype=x.dtype, device=x.device),
    "wrapped": hotops.from_dlpack,
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def test_the_stand_in_exports_as_the_forks_do(fork):
    x = VALUES.to(fork.device)
    with pytest.raises(ValueError, match="Unknown device type"):
        x.__dlpack_device__()
    assert hotops.from_dlpack(x.__dlpack__()).__dlpack_device__() == (12, 0)


@each_kind
def test_each_call_runs_on_the_forks_current_stream(fork, emulator, kind):
    x, out = VALUES.to(fork.device)[:, 2:], torch.zeros(6, 3).to(fork.device).T
    arguments = kind(x), kind(x), kind(out)
    plan = hotops.Add(*arguments)
    fork.computed.clear()
    for call in hotops.add, hotops.add, plan:
        fork.stream = emulator.stream()
        call(*arguments)
        assert emulator.launches(fork.stream) > 0
        emulator.synchronize(fork.stream)
    assert fork.computed == []
    assert_same_bits(out.cpu(), 2 * VALUES[:, 2:])


@each_kind
@pytest.mark.parametrize("is_given", [False, True], ids=["current stream", "given stream"])
def test_a_call_comes_after_launches_that_the_fork_has_queued(fork, kind, is_given):
    x, out = (torch.zeros(4).to(fork.device) for _ in range(2))
    arguments, stream = (kind(x), kind(x), kind(out)), fork.stream if is_given else None
    raw = x.__dlpack__()
    fork.queued.append(lambda: hotops.fill(raw, 5, raw, stream=fork.stream))
    hotops.add(*arguments, stream=stream)
    assert out.cpu().tolist() == [10] * 4


@pytest.mark.parametrize("is_given", [False, True], ids=["current stream", "given stream"])
def test_so_does_a_replay(fork, is_given):
    x, out = (torch.zeros(4).to(fork.device) for _ in range(2))
    with hotops.record() as graph:
        hotops.add(x, x, out)
    raw = x.__dlpack__()
    fork.queued.append(lambda: hotops.fill(raw, 5, raw, stream=fork.stream))
    graph.replay(stream=fork.stream if is_given else None)
    assert out.cpu().tolist() == [10] * 4


@pytest.mark.parametrize("kind", ["exchange table", "no DLPack"])
@pytest.mark.parametrize("is_given", [False, True], ids=["current stream", "another stream"])
def test_the_fork_allocates_results(fork, emulator, kind, is_given):
    x, stream = KINDS[kind](VALUES.to(fork.device)), emulator.stream() if is_given else None
    result = hotops.add(x, x, stream=stream)
    emulator.synchronize()
    assert str(result.device) == fork.device
    assert_same_bits(result.cpu(), 2 * VALUES)


@pytest.mark.parametrize("kind", ["exchange table", "no DLPack"])
def test_a_parameter_is_an_input_and_no_output(fork, kind):
    weight = KINDS[kind](VALUES.to(fork.device)).requires_grad_()
    assert_same_bits(hotops.add(weight, weight).cpu(), 2 * VALUES)
    with pytest.raises(ValueError, match="'out' requires grad"):
        hotops.add(weight, weight, weight)


def test_registered_operators_reach_the_back_end(fork):
    x = VALUES.to(fork.device)
    fork.computed.clear()
    result = torch.ops.hotops.add(x, x)
    assert fork.computed == []
    assert_same_bits(result.cpu(), 2 * VALUES)


def test_another_vendors_tensor_is_not_taken_for_this_ones(fork):
    other = "mlu" if fork.name == "npu" else "npu"
    duck = Duck(VALUES.to(fork.device), device=f"{other}:0")
    with pytest.raises(NotImplementedError, match=f"'input' is on {other}:0, for which this build"):
        hotops.add(duck, duck)


@pytest.mark.parametrize("kind", ["exchange table", "wrapped"])
def test_pytorch_runs_what_the_back_end_lacks_on_the_calls_stream(fork, emulator, kind):
    """Cambricon's back end lacks float64 too, but there it is refused."""
    values, operator = (VALUES, "conv1d") if fork.name == "mlu" else (VALUES.double(), "mul")
    values, call = values.unsqueeze(0), getattr(hotops, operator)
    x, stream = KINDS[kind](values.to(fork.device)), emulator.stream()
    fork.computed.clear()
    with pytest.warns(RuntimeWarning, match=f"{operator} runs through PyTorch on") as said:
        results = call(x, x), call(x, x, stream=stream)
    assert len(said) == 1
    assert list(dict.fromkeys(on for _, on in fork.computed)) == [fork.stream, stream]
    for result in results:
        assert type(result) is type(x)
        expected = getattr(torch, operator)(values.double(), values.double())
        assert_close(to_torch(result), expected, magnitude=4.0)


@pytest.mark.parametrize("kind", ["exchange table", "no DLPack", "duck", "wrapped"])
def test_float64_is_right_or_refused_where_the_fork_narrows_it(fork, kind):
    wide, narrow = (each.to(fork.device) for each in (VALUES.double(), VALUES))
    calls = [
        lambda: hotops.cast(KINDS[kind](wide), out=torch.zeros_like(narrow)),
        lambda: hotops.cast(narrow, out=KINDS[kind](wide)),
    ]
    for call in calls:
        if fork.name == "mlu":
            with pytest.raises(TypeError, match="stores float64 in 32 bits, expected float32"):
                call()
        else:
            call()
    assert_same_bits(wide.cpu(), VALUES.double())


def test_int64_is_refused_only_of_an_old_torch_mlu(fork, monkeypatch):
    x, out = torch.arange(4).to(fork.device), torch.zeros(4, dtype=torch.int32).to(fork.device)
    assert hotops.cast(x, out=out).cpu().tolist() == [0, 1, 2, 3]
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("1.13.1"))
    for call in lambda: hotops.cast(x, out=out), lambda: hotops.argmax(out.float()):
        refusal = pytest.raises(TypeError, match="stores int64 in 32 bits")
        with refusal if fork.name == "mlu" else contextlib.nullcontext():
            call()


def test_a_fork_of_torch_2_0_cannot_name_its_device(fork, monkeypatch):
    x = VALUES.to(fork.device)
    plain, on_host = KINDS["no DLPack"](x), VALUES.as_subclass(Subclass)
    monkeypatch.delattr(torch._C, "_get_privateuse1_backend_name")
    results = hotops.add(plain, plain), hotops.add(on_host, on_host)
    monkeypatch.undo()
    for result in results:
        assert_same_bits(result.cpu(), 2 * VALUES)


def test_without_a_back_end_a_call_says_so(unserved):
    _native.set_fallback(None)
    for kind in KINDS["exchange table"], KINDS["no DLPack"], KINDS["duck"]:
        with pytest.raises(NotImplementedError, match=f"'input' is on {unserved.device}, for wh"):
            hotops.relu(kind(VALUES.to(unserved.device)))


def test_without_a_back_end_pytorch_is_the_default_and_says_so_once(unserved):
    x, weight = VALUES.to(unserved.device), VALUES[0].to(unserved.device)
    assert hotops.RmsNorm.active_implementation_indices(unserved.name) == [8]
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        plan = hotops.RmsNorm(x, weight)
        results = hotops.rms_norm(x, weight), plan(x, weight), torch.ops.hotops.rms_norm(x, weight)
    assert [(each.filename, str(each.message).partition(":")[0]) for each in said] == [
        (__file__, f"hotops.rms_norm runs through PyTorch on {unserved.name}")
    ]
    for result in results:
        assert_close(result.cpu(), hotops.rms_norm(VALUES.double(), VALUES[0].double()))


def test_without_a_back_end_bad_input_still_raises(unserved):
    x = VALUES.to(unserved.device)
    with pytest.raises(ValueError, match=r"rms_norm: 'weight' has shape \(3, 8\)"):
        hotops.rms_norm(x, x)
    with pytest.raises(ValueError, match=f"add: 'other' is on cpu, expected {unserved.device}"):
        hotops.add(x, VALUES)
    with pytest.raises(NotImplementedError, match="no back end"):
        hotops.relu(x, implementation_index=0)
    with pytest.raises(NotImplementedError, match="no back end"):
        hotops.quantize(x, "q8_0")


@pytest.mark.filterwarnings("ignore:hotops.embedding runs")
def test_without_a_back_end_a_bad_index_gives_nan_as_on_any_device(unserved):
    indices, table = (each.to(unserved.device) for each in (torch.tensor([2, 3]), VALUES))
    rows = hotops.embedding(indices, table).cpu()
    assert_same_bits(rows[0], VALUES[2])
    assert rows[1].isnan().all()


def test_without_a_back_end_ascends_blocked_formats_are_named(unserved):
    _native.set_fallback(None)
    x = VALUES.to(unserved.device)
    unserved.blocked.add(x.data_ptr())
    with pytest.raises(TypeError, match=r"'input' .* blocked format 29.*npu_format_cast"):
        hotops.relu(x)
