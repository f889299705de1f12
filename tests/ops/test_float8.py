"""The 8-bit floats: moved bit for bit, cast as PyTorch does, and refused everywhere else."""

import math
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
import torch

import hotops
from hotops import _native
from support import FLOATS, Layout, assert_close, assert_same_bits, dtype_name, to_torch
from support.examples import Use, example_of, map_uses

FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
each_float8 = pytest.mark.parametrize("dtype", FLOAT8, ids=dtype_name)
pytestmark = pytest.mark.operator("cast")
MOVERS = {"cast", "cat", "copy", "embedding", "fill"}


def every_value(dtype):
    return torch.arange(256, dtype=torch.uint8).view(dtype)


def cast(target, x, dtype, layout=Layout()):  # noqa: B008
    out = target.output(x.shape, dtype, layout)
    target.call(hotops.cast, target.input(x), out)
    return out.read()


def assert_same_values(actual, expected):
    """The same bits, but for those of a NaN."""
    is_nan = expected.double().isnan()
    assert torch.equal(actual.double().isnan(), is_nan)
    assert_same_bits(*(each.double()[~is_nan] for each in (actual, expected)))


@pytest.mark.smoke
@each_float8
def test_every_value_widens_exactly(target, dtype):
    x = every_value(dtype)
    for wide in (*FLOATS, *FLOAT8):
        assert_same_values(cast(target, x, wide), x.float().to(wide))
    assert_same_bits(cast(target, x, torch.bool), x.float() != 0)
    assert_same_bits(cast(target, x, torch.int8), x.float().nan_to_num(0).clamp(-128, 127).char())


@pytest.mark.smoke
@each_float8
def test_narrowing_rounds_as_pytorch_does(target, dtype):
    # Each tie and each value, with its neighbours, from float32's subnormals to its NaNs.
    tops = torch.arange(-(2**12), 2**12, dtype=torch.int32) << 19
    x = torch.stack([tops - 1, tops, tops + 1]).view(torch.float32)
    for source in x, x[1].half(), x[1].bfloat16(), torch.arange(-500, 500, 3).short():
        assert_same_values(cast(target, source, dtype), source.float().to(dtype))
    stepped = Layout(stepped=(-1,))
    assert_same_values(cast(target, x[1].double(), dtype, stepped), x[1].to(dtype))


def test_float64_is_rounded_once(target):
    if target.implementation == hotops.TORCH_IMPLEMENTATION:
        pytest.skip("PyTorch goes by way of float32")
    x = torch.tensor([1.0625, 1.0625 + 2**-40, 1e300], dtype=torch.float64)
    assert cast(target, x, torch.float8_e4m3fn).float().tolist() == [1, 1.125, 448]


@each_float8
def test_moves_keep_every_bit(target, dtype):
    table = every_value(dtype).view(16, 16)
    x, bits = target.input(table, Layout(innermost=(0,))), table.view(torch.uint8)
    rows = torch.tensor([15, 7, 0])
    for result, expected in [
        (target.call(hotops.copy, x), bits),
        (target.call(hotops.cat, [x, x], 1), torch.cat([bits, bits], 1)),
        (target.call(hotops.embedding, target.input(rows), x), bits[rows]),
    ]:
        assert_same_bits(result, expected.view(dtype))


@each_float8
def test_fill(target, dtype):
    x = target.input(every_value(dtype)[:19])
    for value in -0.3, 440, math.nan:
        result = to_torch(target.call(hotops.fill, x, value))
        assert_same_values(result, torch.full((19,), float(value)).to(dtype))
    for value in [465, math.inf] if dtype == torch.float8_e4m3fn else [61440]:
        with pytest.raises(ValueError, match=f"^fill: 'value' .*range of {dtype_name(dtype)}"):
            target.call(hotops.fill, x, value)


@each_float8
def test_a_softmax_that_casts_takes_one(target, dtype):
    x = every_value(dtype)[40:72]
    for name in "softmax", "log_softmax":
        result = target.call(getattr(hotops, name), target.input(x), -1, torch.float32)
        assert_close(result, getattr(x.double(), name)(-1))


@pytest.mark.smoke
@pytest.mark.parametrize("operator", sorted(set(_native.operator_names()) - MOVERS))
def test_no_other_operator_takes_one_for_another_dtype(operator):
    example = example_of(operator)
    uses = {name: use for name, use in example.items() if isinstance(use, Use)}
    alike = [[name for name in uses if uses[name].values.dtype == torch.float32]]
    for names in [[name] for name in uses] + [each for each in alike if each]:
        bytes_ = {
            name: replace(uses[name], values=uses[name].values.to(FLOAT8[0])) for name in names
        }
        with pytest.raises(TypeError, match=f"^{operator}: .*float8_e4m3fn"):
            getattr(hotops, operator)(**map_uses(example | bytes_, lambda use: use.values))


@each_float8
def test_results_in_each_framework(dtype):
    jnp, name = pytest.importorskip("jax.numpy"), dtype_name(dtype)
    x = every_value(dtype)
    array = x.view(torch.uint8).numpy().view(getattr(ml_dtypes, name))
    own = hotops.copy(x, out=hotops.empty((256,), dtype))
    assert (own.dtype, np.asarray(own).dtype) == (name, array.dtype)
    assert_same_bits(torch.from_dlpack(own), x)
    for source in array, jnp.asarray(array), own:
        result = hotops.copy(source)
        assert type(result) is type(source)
        assert np.asarray(result).dtype == array.dtype
        assert np.asarray(result).tobytes() == array.tobytes()
    assert isinstance(hotops.embedding(np.arange(2), x.view(16, 16)), torch.Tensor)
