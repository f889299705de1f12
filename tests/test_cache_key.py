"""Each field of the cache's key: calls that differ in nothing else must not share a plan."""

from functools import partial

import numpy as np
import pytest
import torch

import hotops
from support import (
    Duck,
    assert_close,
    assert_same_bits,
    empty_on,
    random_values,
    to_device,
    to_torch,
)
from support.cache_model import counted
from support.devices import devices_of
from support.dlpack import Crafted

pytestmark = pytest.mark.smoke
MISS, HOT_HIT = {"misses": 1}, {"hot_hits": 1}
X, Y = (random_values((4, 4), seed=seed) for seed in (1, 2))


@pytest.fixture(autouse=True)
def empty_cache():
    hotops.clear_cache()


@pytest.fixture
def x(device):
    return to_device(X, device)


@pytest.fixture
def y(device):
    return to_device(Y, device)


def test_operator(x, y):
    assert_same_bits(hotops.add(x, y), X + Y)
    assert_same_bits(hotops.mul(x, y), X * Y)
    assert_same_bits(hotops.add(x, y), X + Y)


def test_implementation(x, y, device):
    for index in hotops.Gemm.active_implementation_indices(device):
        assert counted(partial(hotops.gemm, x, y, implementation_index=index)) == MISS
    with pytest.raises(ValueError, match="'implementation_index' is 5"):
        hotops.gemm(x, y, implementation_index=5)


def test_device_type():
    hotops.add(Duck(X), Duck(X))
    with pytest.raises(ValueError, match="'other' is on cuda:0, expected cpu"):
        hotops.add(Duck(X), Duck(X, device="cuda:0"))


def test_device_id(accelerator):
    devices = devices_of(accelerator.device)
    if len(devices) < 2:
        pytest.skip("needs two devices")
    pairs = [(to_device(X, each), to_device(Y, each)) for each in devices]
    for x, y in pairs * 2:
        result = hotops.add(x, y)
        assert str(result.device) == str(x.device)
        assert_same_bits(result, X + Y)
    with pytest.raises(ValueError, match=f"'other' is on {devices[1]}, expected {devices[0]}"):
        hotops.add(pairs[0][0], pairs[1][1])


def test_dtype(x, y):
    hotops.add(x, y)
    expected = X.view(torch.int32) + Y.view(torch.int32)
    assert_same_bits(hotops.add(x.view(torch.int32), y.view(torch.int32)), expected)


def test_rank(x, y):
    hotops.add(x, y)
    assert hotops.add(x, y[..., None]).shape == (4, 4, 4)
    assert hotops.add(x[None], y).shape == (1, 4, 4)


def test_shape(x, y):
    hotops.add(x, y)
    assert_same_bits(hotops.add(x[:3], y[:3]), X[:3] + Y[:3])
    assert_same_bits(hotops.add(x[:, :3], y[:, :3]), X[:, :3] + Y[:, :3])


@pytest.mark.parametrize("transposed", range(3))
def test_strides(x, y, device, transposed):
    tensors = [x, y, empty_on(device, (4, 4), torch.float32)]
    hotops.add(*tensors)
    tensors[transposed] = tensors[transposed].T
    assert_same_bits(hotops.add(*tensors), to_torch(tensors[0]) + to_torch(tensors[1]))


@pytest.mark.parametrize("moved", range(3))
def test_alignment(device, moved):
    memory = to_device(torch.ones(3, 256), device)

    def call(offset):
        tensors = [Duck(row[:8]) for row in memory.unbind()]
        tensors[moved].address += offset
        return counted(lambda: hotops.add(*tensors))

    assert [call(0), call(16), call(8), call(24), call(4)] == [MISS, HOT_HIT, MISS, HOT_HIT, MISS]
    with pytest.raises(ValueError, match="aligned"):
        call(2)


def test_having_memory():
    x = np.ones(4, np.float32)
    hotops.add(x, x)
    with pytest.raises(ValueError, match=r"'other' .*null"):
        hotops.add(x, Crafted(None, (4,)))


def test_presence(x, y, device):
    # A 0-d tensor adds no axis to the key, so only its presence tells these apart.
    product, magnitude = X.double() @ Y.double(), X.abs() @ Y.abs() + 3
    three = to_device(torch.tensor(3.0), device)
    assert_close(hotops.gemm(x, y), product, magnitude=magnitude)
    assert_close(hotops.gemm(x, y, c=three), product + 3, magnitude=magnitude)
    assert_close(hotops.gemm(x, y), product, magnitude=magnitude)


def test_which_argument_is_present(x, y, device):
    hotops.gemm(x, y, out=empty_on(device, (4, 4), torch.float32))
    assert_close(hotops.gemm(x, y, c=y), X.double() @ Y.double() + Y, magnitude=10)


def test_length_of_a_list(x, y):
    for parts in ([x, y], [x, y, x], [x], [x, y]):
        assert_same_bits(hotops.cat(parts), torch.cat([to_torch(part) for part in parts]))


def test_settings(x, y):
    for dim in (0, 1):
        assert_same_bits(hotops.cat([x, y], dim), torch.cat([X, Y], dim))
    for trans_a, trans_b in ((False, False), (True, False), (False, True)):
        expected = (X.T if trans_a else X).double() @ (Y.T if trans_b else Y).double()
        assert_close(hotops.gemm(x, y, trans_a=trans_a, trans_b=trans_b), expected, magnitude=10)


def test_what_is_not_in_the_key(x, y, device):
    hotops.gemm(x, y, c=x)
    for same_key in (
        lambda: hotops.gemm(to_device(Y, device), to_device(X, device), c=y),
        lambda: hotops.gemm(x.numpy() if device == "cpu" else x, Duck(y), c=hotops.from_dlpack(x)),
        lambda: hotops.gemm(x, y, c=x, alpha=2.0, beta=0.0),
        lambda: hotops.gemm(a=x, b=y, c=x, trans_a=False, stream=0, implementation_index=0),
    ):
        assert counted(same_key) == HOT_HIT


def test_nor_is_the_stride_of_an_axis_of_length_one(x):
    hotops.add(x[:1], x[:1])
    assert counted(lambda: hotops.add(x[::4], x[0][None])) == HOT_HIT


def test_overlap_is_judged_on_every_call(device):
    memory = to_device(torch.arange(64.0), device)
    hotops.add(memory[:32], memory[:32], empty_on(device, (32,), torch.float32))
    assert counted(lambda: hotops.add(memory[:32], memory[:32], memory[16:48])) == HOT_HIT
    assert_same_bits(memory[16:48], 2 * torch.arange(32.0))
