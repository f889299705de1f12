"""Duck-typed tensors and their conversion cache."""

import ml_dtypes
import numpy as np
import pytest
import torch

import hotops
from hotops import _native
from support import Duck, assert_same_bits, random_values, to_torch
from support.threads import on_new_thread

DEFAULT_LIMIT = 256


@pytest.fixture(params=[DEFAULT_LIMIT, 0], ids=["cached", "uncached"])
def either_limit(request):
    _native.set_duck_cache_limit(request.param)


@pytest.fixture(autouse=True)
def restore_limit():
    yield
    _native.set_duck_cache_limit(DEFAULT_LIMIT)


def read(duck):
    return to_torch(hotops.cat([duck]))


@pytest.mark.parametrize(
    "dtype, spelling",
    [
        (torch.float32, "float32"),
        (torch.float32, torch.float32),
        (torch.float32, np.dtype("float32")),
        (torch.float32, np.float32),
        (torch.bfloat16, torch.bfloat16),
        (torch.bfloat16, np.dtype(ml_dtypes.bfloat16)),
        (torch.int64, np.dtype("int64")),
    ],
    ids=repr,
)
@pytest.mark.parametrize("device", ["cpu", torch.device("cpu")], ids=repr)
def test_spellings(either_limit, dtype, spelling, device):
    x = random_values((2, 3), dtype)
    for shape in (x.shape, (2, 3), [2, 3], (np.int64(2), np.int32(3))):
        assert_same_bits(read(Duck(x, dtype=spelling, device=device, shape=shape)), x)


def test_an_object_may_change_between_calls(either_limit):
    x = random_values((4, 4))
    duck = Duck(x)
    for change, expected in [
        ({}, x),
        ({"strides": (1, 4)}, x.T),
        ({"shape": (2, 4)}, x.T[:2]),
        ({"address": x.data_ptr() + 4}, x.T[1:3]),
        ({"dtype": "int32"}, x.T[1:3].view(torch.int32)),
        ({"strides": (-1, 4)}, x.T[:2].flip(0).view(torch.int32)),
        ({"shape": (2,), "strides": (1,)}, x[0, 1:3].view(torch.int32)),
    ]:
        vars(duck).update(change)
        for _ in range(2):
            assert_same_bits(read(duck), expected)


def test_an_address_may_come_back_on_another_device(either_limit):
    x = torch.ones(3)
    assert_same_bits(read(Duck(x)), x)
    for device in ("cuda:1", torch.device("cuda", 1)):
        with pytest.raises(ValueError, match="'other' is on cuda:1"):
            hotops.add(x, Duck(x, device=device))
    assert_same_bits(read(Duck(x)), x)


def test_the_conversion_cache_is_per_thread_and_remembers_each_dtype():
    x = torch.ones(4, 4)

    def convert():
        for duck in (Duck(x), Duck(x), Duck(x, dtype="int32"), Duck(x.T[1:]), Duck(x)):
            hotops.cat([duck])
        return tuple(_native.duck_cache_info())

    assert on_new_thread(convert) == on_new_thread(convert) == (3, 2, 2)


@pytest.mark.parametrize("limit", [0, 1, 8, DEFAULT_LIMIT])
def test_the_conversion_cache_is_bounded(limit):
    _native.set_duck_cache_limit(limit)
    x = torch.ones(1)
    for index in range(DEFAULT_LIMIT + 50):
        with pytest.raises(ValueError, match=f"'other' is on cuda:{index},"):
            hotops.add(x, Duck(x, device=f"cuda:{index}"))
    assert _native.duck_cache_info()[2] == limit


@pytest.mark.parametrize(
    "broken",
    [
        {"shape": None},
        {"shape": (2, "3")},
        {"shape": (2.0, 3.0)},
        {"shape": (2, -3)},
        {"shape": (2, 2**70)},
        {"strides": (1,)},
        {"strides": (3, 1, 1)},
        {"strides": 1},
        {"strides": (2**62, 1)},
        {"address": 0},
        {"address": "here"},
        {"address": 2**70},
        {"dtype": "complex64"},
        {"dtype": "float"},
        {"dtype": None},
        {"dtype": np.dtype(">f4")},
        {"device": "abacus"},
        {"device": "cuda:one"},
        {"device": None},
    ],
    ids=str,
)
def test_broken_metadata_is_an_error_that_names_the_argument(either_limit, broken):
    x, out = torch.ones(2, 3), torch.zeros(2, 3)
    hotops.add(x, Duck(x), torch.empty(2, 3))
    with pytest.raises((TypeError, ValueError), match=r"^add: 'other'"):
        hotops.add(x, Duck(x, **broken), out)
    assert not out.any()


def test_an_error_in_the_object_s_own_method_is_not_lost():
    class Freed(Duck):
        def data_ptr(self):
            raise OSError("the buffer is gone")

    with pytest.raises(Exception, match="the buffer is gone"):
        read(Freed(torch.ones(3)))


def test_a_method_may_call_hotops_while_its_object_is_converted():
    _native.set_duck_cache_limit(1)
    x, other = random_values((2, 3)), torch.ones(5, dtype=torch.int8)

    class Meddler(Duck):
        def stride(self):
            read(Duck(other))
            return self.strides

    for _ in range(3):
        assert_same_bits(hotops.add(Duck(x), Meddler(x)), x + x)
