"""gated_rms_norm against float64."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import Layout, assert_close, layouts, random_values, shapes

pytestmark = pytest.mark.operator("gated_rms_norm")


def reference(x, gate, weight, eps=1e-6, activation="silu"):
    normal = torch.nn.functional.rms_norm(x.exact, x.exact.shape[-1:], weight.exact, eps)
    return normal * getattr(torch.nn.functional, activation)(gate.exact)


@settings(max_examples=20)
@given(data=st.data(), shape=shapes(min_rank=1), activation=st.sampled_from(["silu", "sigmoid"]))
def test_any_layout(target, data, shape, activation):
    dtype, weight_dtype = (data.draw(st.sampled_from(target.floats)) for _ in range(2))
    x, gate = (target.input(random_values(shape, dtype, n), data.draw(layouts())) for n in (1, 2))
    weight = target.input(random_values(shape[-1:], weight_dtype, 3), data.draw(layouts()))
    out = target.output(shape, dtype, data.draw(layouts(writable=True)))
    target.call(hotops.gated_rms_norm, x, gate, weight, 1e-2, activation, out)
    assert_close(out, reference(x, gate, weight, 1e-2, activation), slack=16)


@pytest.mark.parametrize("shape", [(5, 3, 128), (2, 5000)], ids=str)
@pytest.mark.parametrize("written", [0, 1])
def test_in_place_with_extreme_gates(target, written, shape):
    values = [random_values(shape, torch.bfloat16, seed) for seed in (1, 2)]
    values[1][..., :5] = torch.tensor([math.nan, math.inf, -math.inf, 200, -200])
    rows = [target.inout(each, Layout(padding=8)) for each in values]
    weight = target.input(random_values(shape[-1:], seed=3))
    target.call(hotops.gated_rms_norm, *rows, weight, out=rows[written])
    assert_close(rows[written], reference(*rows, weight), slack=16)
    rows[1 - written].assert_unchanged()
