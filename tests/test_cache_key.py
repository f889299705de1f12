"""Each field of the cache's key: calls that differ in nothing else must not share a plan."""

import numpy as np
import pytest
import torch

import hotops
from support import Duck, assert_close, assert_same_bits, random_values
from support.cache_model import counted
from support.dlpack import Crafted

pytestmark = pytest.mark.smoke
MISS, HOT_HIT = {"misses": 1}, {"hot_hits": 1}


@pytest.fixture(autouse=True)
def empty_cache():
    hotops.clear_cache()


@pytest.fixture
def x():
    return random_values((4, 4), seed=1)


@pytest.fixture
def y():
    return random_values((4, 4), seed=2)


def test_operator(x, y):
    assert_same_bits(hotops.add(x, y), x + y)
    assert_same_bits(hotops.mul(x, y), x * y)
    assert_same_bits(hotops.add(x, y), x + y)


def test_implementation(x, y):
    hotops.gemm(x, y, implementation_index=0)
    assert counted(lambda: hotops.gemm(x, y, implementation_index=1)) == MISS
    with pytest.raises(ValueError, match="'implementation_index' is 5"):
        hotops.gemm(x, y, implementation_index=5)


def test_device_type(x):
    hotops.add(Duck(x), Duck(x))
    with pytest.raises(ValueError, match="'other' is on cuda:0, expected cpu"):
        hotops.add(Duck(x), Duck(x, device="cuda:0"))


def test_dtype(x, y):
    hotops.add(x, y)
    x, y = x.view(torch.int32), y.view(torch.int32)
    assert_same_bits(hotops.add(x, y), x + y)


def test_rank(x, y):
    hotops.add(x, y)
    assert hotops.add(x, y[..., None]).shape == (4, 4, 4)
    assert hotops.add(x[None], y).shape == (1, 4, 4)


def test_shape(x, y):
    hotops.add(x, y)
    assert_same_bits(hotops.add(x[:3], y[:3]), x[:3] + y[:3])
    assert_same_bits(hotops.add(x[:, :3], y[:, :3]), x[:, :3] + y[:, :3])


@pytest.mark.parametrize("transposed", range(3))
def test_strides(x, y, transposed):
    tensors = [x, y, torch.empty(4, 4)]
    hotops.add(*tensors)
    tensors[transposed].t_()
    assert_same_bits(hotops.add(*tensors), x + y)


@pytest.mark.parametrize("moved", range(3))
def test_alignment(moved):
    memory = torch.ones(3, 256).numpy()

    def call(offset):
        starts = [offset * (slot == moved) for slot in range(3)]
        tensors = [np.frombuffer(memory[i], np.float32, 8, starts[i]) for i in range(3)]
        return counted(lambda: hotops.add(*tensors))

    assert [call(0), call(16), call(8), call(24), call(4)] == [MISS, HOT_HIT, MISS, HOT_HIT, MISS]
    with pytest.raises(ValueError, match="aligned"):
        call(2)


def test_having_memory():
    x = np.ones(4, np.float32)
    hotops.add(x, x)
    with pytest.raises(ValueError, match=r"'other' .*null"):
        hotops.add(x, Crafted(None, (4,)))


def test_presence(x, y):
    # A 0-d tensor adds no axis to the key, so only its presence tells these apart.
    product, magnitude = x.double() @ y.double(), x.abs() @ y.abs() + 3
    assert_close(hotops.gemm(x, y), product, magnitude=magnitude)
    assert_close(hotops.gemm(x, y, c=torch.tensor(3.0)), product + 3, magnitude=magnitude)
    assert_close(hotops.gemm(x, y), product, magnitude=magnitude)


def test_which_argument_is_present(x, y):
    hotops.gemm(x, y, out=torch.empty(4, 4))
    assert_close(hotops.gemm(x, y, c=y), x.double() @ y.double() + y, magnitude=10)


def test_length_of_a_list(x, y):
    for parts in ([x, y], [x, y, x], [x], [x, y]):
        assert_same_bits(hotops.cat(parts), torch.cat(parts))


def test_settings(x, y):
    for dim in (0, 1):
        assert_same_bits(hotops.cat([x, y], dim), torch.cat([x, y], dim))
    for trans_a, trans_b in ((False, False), (True, False), (False, True)):
        expected = (x.T if trans_a else x).double() @ (y.T if trans_b else y).double()
        assert_close(hotops.gemm(x, y, trans_a=trans_a, trans_b=trans_b), expected, magnitude=10)


def test_what_is_not_in_the_key(x, y):
    hotops.gemm(x, y, c=x)
    for same_key in (
        lambda: hotops.gemm(y.clone(), x.clone(), c=y),
        lambda: hotops.gemm(x.numpy(), Duck(y), c=hotops.from_dlpack(x)),
        lambda: hotops.gemm(x, y, c=x, alpha=2.0, beta=0.0),
        lambda: hotops.gemm(a=x, b=y, c=x, trans_a=False, stream=0, implementation_index=0),
    ):
        assert counted(same_key) == HOT_HIT


def test_nor_is_the_stride_of_an_axis_of_length_one(x):
    hotops.add(x[:1], x[:1])
    assert counted(lambda: hotops.add(x[::4], x[0][None])) == HOT_HIT


def test_overlap_is_judged_on_every_call():
    memory = torch.arange(64.0)
    hotops.add(memory[:32], memory[:32], torch.empty(32))
    assert counted(lambda: hotops.add(memory[:32], memory[:32], memory[16:48])) == HOT_HIT
    assert_same_bits(memory[16:48], 2 * torch.arange(32.0))
