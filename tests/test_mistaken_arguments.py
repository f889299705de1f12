"""An argument is never taken for another, nor a value for something that it is not."""

import numpy as np
import pytest
import torch

import hotops
from support import assert_same_bits, class_of, random_values
from support.blocks import random_blocks

# The arguments before an optional input that can have the result's shape, its name, and that shape.
HABITS = {
    "linear": ((random_values((2, 4)), random_values((3, 4))), "bias", (2, 3)),
    "layer_norm": ((random_values((2, 3)), (2, 3)), "weight", (2, 3)),
    "scaled_dot_product_attention": ((random_values((1, 2, 4, 4)),) * 3, "attn_mask", (1, 2, 4, 4)),
}


@pytest.mark.parametrize("operator", HABITS)
def test_an_output_in_the_place_of_an_optional_input(operator):
    arguments, name, shape = HABITS[operator]
    function, last = getattr(hotops, operator), torch.full(shape, 7.0)
    for call in (function, class_of(operator), class_of(operator)(*arguments, **{name: last})):
        with pytest.raises(TypeError, match=f"^{operator}: .*Write {name}= or out="):
            call(*arguments, last)
    assert (last == 7).all()
    named = function(*arguments, **{name: last})
    assert_same_bits(function(*arguments, last, out=torch.empty(shape)), named)


def test_a_bias_of_any_other_shape_stays_positional():
    x, weight, bias = random_values((2, 4)), random_values((3, 4)), random_values((3,))
    torch.testing.assert_close(hotops.linear(x, weight, bias), x @ weight.T + bias)
    torch.testing.assert_close(hotops.linear(x[0], weight, bias), weight @ x[0] + bias)


def test_quantized_linear_takes_no_output_for_its_bias():
    with pytest.raises((TypeError, ValueError), match="bias"):
        hotops.quantized_linear(
            random_values((2, 32)), random_blocks((3, 32), "q8_0"), "q8_0", torch.zeros(2, 3)
        )


def test_jax_gets_all_64_bits_or_an_error():
    jax = pytest.importorskip("jax")
    x = jax.numpy.array([0.0, -200.0])
    assert hotops.argmax(x).dtype == np.int64
    with pytest.raises(TypeError, match="would narrow a float64 result to float32"):
        hotops.softmax(x, dtype="float64")
    with jax.enable_x64(True):
        tiny = float(hotops.softmax(x, dtype="float64")[1])
    assert tiny == pytest.approx(np.exp(-200.0), rel=1e-12, abs=0)


@pytest.mark.parametrize("transform", ["grad", "jit", "vmap"])
def test_jaxs_transforms_get_an_error(transform):
    jax = pytest.importorskip("jax")
    with pytest.raises(TypeError, match=r"^relu: 'input'"):
        getattr(jax, transform)(lambda x: (hotops.relu(x) + x).sum())(jax.numpy.ones(3))


def test_a_tensors_truth_and_equality_are_those_of_its_values():
    x = hotops.from_dlpack(np.array([0, 3]))
    assert [bool(x[0]), bool(x[1]), bool(x[:1])] == [False, True, False]
    assert [x[1] == 3, x[1] != 3, 3 in x, 2 in x] == [True, False, True, False]
    for other in ([0, 4], np.array([0, 4]), torch.tensor([0, 4]), hotops.add(x, np.array([0, 1]))):
        assert (x == other).tolist() == [True, False]
    assert x != "x"
    assert {x: 1}[x] == 1
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)


def test_a_reversed_view_is_kept_from_torch_which_would_abort():
    reversed_view = hotops.from_dlpack(np.arange(3.0))[::-1]
    assert np.from_dlpack(reversed_view).tolist() == [2, 1, 0]
    with pytest.raises(BufferError, match="reversed view"):
        torch.from_dlpack(reversed_view)
    assert torch.from_dlpack(hotops.copy(reversed_view)).tolist() == [2, 1, 0]
