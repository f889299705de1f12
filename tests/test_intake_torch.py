"""Torch tensors that are not what their export says."""

import warnings

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import hotops
from support import ExportOnly, assert_same_bits, random_values, to_torch
from support.torch_routes import asked_through  # noqa: F401


class Wrapper(torch.Tensor):
    """Has no memory of its own, like the tensors of quantization and sharding libraries."""

    @staticmethod
    def __new__(cls, shape):
        return torch.Tensor._make_wrapper_subclass(cls, shape)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError(function)


class Observed(torch.Tensor):
    """Overriding `__torch_function__` sends it by `__dlpack__`, not by the C exchange API."""

    seen = set()  # noqa: RUF012

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        cls.seen.add(getattr(function, "__name__", None))
        return super().__torch_function__(function, types, args, kwargs or {})


both_routes = pytest.mark.parametrize("kind", [torch.Tensor, Observed])


def with_storage_of(size):
    tensor = torch.ones(2**16)[-4:]
    tensor.untyped_storage().resize_(size)
    return tensor


def fake_slice():
    with FakeTensorMode():
        return torch.ones(2**24)[-4:]


UNREADABLE = {
    "fake": lambda: FakeTensorMode().from_tensor(torch.ones(4)),
    "fake-slice": fake_slice,
    "wrapper": lambda: Wrapper((4,)),
    "functionalized": lambda: torch._to_functional_tensor(torch.ones(4)),
    "functionalized-slice": lambda: torch._to_functional_tensor(torch.ones(2**16)[-4:]),
    "freed-storage": lambda: with_storage_of(0),
    "shrunk-storage": lambda: with_storage_of(4 * 2**16 - 1),
    "zeros-without-memory": lambda: torch._efficientzerotensor(4),
    "negated": lambda: torch._neg_view(torch.ones(4)),
    "meta": lambda: torch.ones(4, device="meta"),
    "sparse": lambda: torch.ones(4).to_sparse(),
    "nested": lambda: torch.nested.nested_tensor([torch.ones(4), torch.ones(2)]),
    "quantized": lambda: torch.quantize_per_tensor(torch.ones(4), 0.1, 0, torch.qint8),
}


def assert_short_error(name, *arguments):
    with pytest.raises((TypeError, ValueError), match=f"^add: '{name}'") as raised:
        hotops.add(*arguments)
    assert len(str(raised.value)) < 300
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("make", UNREADABLE.values(), ids=UNREADABLE)
def test_a_tensor_without_plain_memory_is_a_short_error(make):
    x, out = torch.ones(4), torch.zeros(4)
    hotops.add(x, x, torch.empty(4))  # a cached plan must not let it through
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        unreadable = make()
        assert_short_error("other", x, unreadable, out)
        assert_short_error("out", x, x, unreadable)
    assert not out.any()


def test_so_is_a_tensor_inside_vmap():
    def body(row):
        assert_short_error("input", row, torch.ones(4))
        return row

    torch.vmap(body)(torch.ones(2, 4))


@both_routes
@pytest.mark.parametrize("shape", [(4,), (2, 3), (3, 1), (1,), (1, 1), ()], ids=str)
def test_a_lazily_negated_view_is_refused(kind, shape):
    z = torch.full(shape, 1 + 2j)
    assert_same_bits(hotops.add(z.imag.as_subclass(kind), z.real), torch.full(shape, 3.0))
    assert_short_error("input", z.conj().imag.as_subclass(kind), z.real)
    assert_short_error("out", z.real, z.real, z.conj().imag.as_subclass(kind))


@pytest.mark.smoke
@both_routes
def test_an_input_may_require_grad(kind):
    values = random_values((2, 3))
    leaf = values.clone().as_subclass(kind).requires_grad_()
    for x in (leaf, leaf * 1, torch.nn.Parameter(values)):
        result = hotops.add(x, x)
        assert isinstance(result, torch.Tensor)
        assert_same_bits(result.detach(), values + values)


@both_routes
def test_an_output_may_not_be_a_leaf_that_requires_grad(kind):
    x = torch.ones(3)
    hotops.add(x, x, torch.zeros(3).as_subclass(kind))
    leaf = torch.zeros(3).as_subclass(kind).requires_grad_()
    for out in (leaf, leaf[:], torch.nn.Parameter(torch.zeros(3))):
        with pytest.raises(ValueError, match=r"^add: 'out' .*grad"):
            hotops.add(x, x, out)
        assert not out.any()


def test_inference_mode():
    with torch.inference_mode():
        x = torch.ones(3)
        assert_same_bits(hotops.add(x, x, x), torch.full((3,), 2.0))
    assert_same_bits(hotops.add(x, x), torch.full((3,), 4.0))


def test_a_subclass_s_own_export_is_honoured():
    class Redirected(torch.Tensor):
        def __dlpack__(self, **kwargs):
            return torch.full((3,), 7.0).__dlpack__(**kwargs)

    for _ in range(2):
        result = hotops.add(torch.ones(3), torch.ones(3).as_subclass(Redirected))
        assert result.tolist() == [8, 8, 8]


def test_a_subclass_s_torch_function_sees_the_export():
    Observed.seen.clear()
    hotops.add(torch.ones(3), torch.ones(3).as_subclass(Observed))
    assert "__dlpack__" in Observed.seen


CHANGES = {
    "t_": lambda x: x.t_(),
    "resize_": lambda x: x.resize_(1, 2),
    "set_": lambda x: x.set_(random_values((5, 4), seed=1)),
    "data": lambda x: setattr(x, "data", random_values((3, 2), torch.float64, seed=2)),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_tensor_is_read_afresh_on_every_call(change):
    x = random_values((2, 3))
    hotops.add(x, x)
    change(x)
    assert_same_bits(hotops.add(x, x), x + x)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_wrapped_tensor_keeps_the_layout_and_memory_it_had(change):
    x = random_values((2, 3))
    wrapped = hotops.from_dlpack(x)
    change(x)
    litter = [torch.zeros(2, 3) for _ in range(20)]
    assert_same_bits(to_torch(wrapped), random_values((2, 3)))
    del litter


def test_metadata_is_copied_before_the_next_argument_is_read():
    x, y = random_values((2, 3), seed=1), random_values((2, 3), seed=2)
    expected = x + y

    class Transposer(ExportOnly):
        def __dlpack__(self, **kwargs):
            x.t_()
            return super().__dlpack__(**kwargs)

    assert_same_bits(hotops.add(x, Transposer(y)), expected)


@pytest.mark.parametrize("dtype", ["float4_e2m1fn_x2", "float8_e4m3fnuz", "complex64"])
def test_dtypes_that_hotops_lacks(dtype):
    with pytest.raises(TypeError, match=r"^cat: 'tensors.*dtype"):
        hotops.cat([torch.empty(4, dtype=getattr(torch, dtype))])


def test_an_expanded_tensor_is_an_input_but_no_output():
    x, expanded = torch.ones(2, 3), torch.arange(3.0).expand(2, 3)
    assert_same_bits(hotops.add(x, expanded), x + expanded)
    for out in (expanded, torch.zeros(4).unfold(0, 3, 1)):
        with pytest.raises(ValueError, match=r"^add: 'out' .*overlaps itself"):
            hotops.add(x, x, out)
    assert expanded[0].tolist() == [0, 1, 2]


@both_routes
@pytest.mark.parametrize("dtype", ["int4", "uint4", "int1", "uint7", "bits8", "bits4x2"])
def test_a_dtype_below_a_byte_is_not_read_as_a_byte(kind, dtype):
    packed = torch.zeros(4, dtype=torch.uint8).view(getattr(torch, dtype)).as_subclass(kind)
    with pytest.raises(TypeError, match=r"^cast: 'input'"):
        hotops.cast(packed, torch.empty(4))
    with pytest.raises(TypeError, match=r"^cast: 'out'"):
        hotops.cast(torch.ones(4), packed)


@both_routes
@pytest.mark.parametrize("size", [4, 2**20])
def test_a_result_is_torchs_own_memory_and_can_grow(kind, size):
    result = hotops.relu(torch.ones(size).as_subclass(kind))
    result.resize_(2 * size)[size:] = 2
    assert hotops.relu(result).sum() == 3 * size


def test_a_wrapper_follows_memory_that_moves():
    x = torch.arange(6.0)
    view = hotops.from_dlpack(x)[2:]
    for move in (lambda: x.resize_(2**20), x.share_memory_):
        move()
        x[:6] += 1
        assert_same_bits(to_torch(hotops.relu(view)), x[2:6])
        hotops.add(view, view, view)
        assert (view == x[2:6]).all()


@pytest.mark.parametrize("use", [hotops.relu, torch.from_dlpack, np.asarray])
@pytest.mark.parametrize("bytes_left", [0, 8])
def test_a_wrapper_refuses_memory_that_has_gone(use, bytes_left):
    x = torch.ones(2**16)
    view = hotops.from_dlpack(x)[-4:]
    x.untyped_storage().resize_(bytes_left)
    with pytest.raises(ValueError, match=r"no memory|storage of 8 bytes"):
        use(view)


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, torch.from_dlpack])
def test_an_export_of_a_wrapper_pins_the_memory_as_numpy_does(export):
    x = torch.ones(4)
    array = export(hotops.from_dlpack(x))
    with pytest.raises(RuntimeError, match="not resizable"):
        x.untyped_storage().resize_(0)
    assert array.tolist() == [1, 1, 1, 1]
