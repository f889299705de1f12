"""`hotops.TORCH_IMPLEMENTATION` on the CPU. fork_cases.py has it as the default on a device."""

import warnings

import numpy as np
import pytest
import torch

import hotops
from hotops import _native
from support import (
    CONTIGUOUS,
    Duck,
    Layout,
    Target,
    assert_close,
    assert_same_bits,
    class_of,
    random_values,
    to_numpy,
)
from support.examples import example_of, map_uses, names_with_role

INDEX = hotops.TORCH_IMPLEMENTATION
OURS, TORCH = (Target("cpu", "cpu", index, None) for index in (0, INDEX))
WITHOUT_EQUIVALENT = {
    *("causal_conv1d", "gated_delta_rule"),
    *("flash_attn_varlen_func", "flash_attn_with_kvcache", "top_k_top_p_sampling_from_logits"),
    *("dequantize", "grouped_linear", "moe_wna16_gemm", "quantize", "quantized_linear"),
}
each_operator = pytest.mark.parametrize(
    "operator", [name for name in _native.operator_names() if name not in WITHOUT_EQUIVALENT]
)


def floats(*shape, seed=0):
    return random_values(shape, torch.float32, seed)


def written_by(target, function, example, layout=CONTIGUOUS):
    arguments = map_uses(example, lambda use: use.place(target, layout))
    target.call(function, **arguments)
    return [arguments[name].read() for name in names_with_role(example, "updated", "output")]


def test_it_is_listed_where_torch_has_the_operator_and_the_device():
    for operator in _native.operator_names():
        indices = class_of(operator).active_implementation_indices("cpu")
        assert (INDEX in indices) == (operator not in WITHOUT_EQUIVALENT), operator
    assert hotops.Relu.active_implementation_indices("abacus") == []
    with pytest.raises(ValueError, match="quantize: 'implementation_index' is 8"):
        hotops.quantize(floats(32), "q8_0", implementation_index=INDEX)


@each_operator
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16], ids=str)
def test_it_agrees_with_the_kernels(operator, dtype):
    function, example = getattr(hotops, operator), example_of(operator, dtype=dtype)
    expected = written_by(OURS, function, example)
    for layout in CONTIGUOUS, Layout(innermost=(-2,), stepped=(-1,), flipped=(-1,), offset=1):
        found = written_by(TORCH, function, example, layout)
        for each, other in zip(found, expected, strict=True):
            # Both are rounded, and torch's attention rounds its weights too.
            floor = other.abs().max() if other.is_floating_point() else None
            assert_close(each, other, magnitude=floor, roundings=2, slack=slack_of(operator, dtype))


def slack_of(operator, dtype):
    rounds_weights = operator == "scaled_dot_product_attention" and dtype == torch.bfloat16
    return 2**16 if rounds_weights else 8


@each_operator
def test_a_class_and_numpy_arrays_give_the_functions_bits(operator):
    example = example_of(operator)
    expected = written_by(TORCH, getattr(hotops, operator), example)
    arrays = map_uses(example, lambda use: to_numpy(use.values.clone()))
    class_of(operator)(**arrays, implementation_index=INDEX)(**arrays)
    for name, other in zip(names_with_role(example, "updated", "output"), expected, strict=True):
        assert_same_bits(arrays[name], other)


def test_it_runs_through_aten_and_the_default_does_not():
    x = floats(3, 3)
    with warnings.catch_warnings(), torch.profiler.profile() as profile:
        warnings.filterwarnings("error", "hotops")
        hotops.sigmoid(x, implementation_index=INDEX)
        hotops.relu(x)
    names = {event.name for event in profile.events()}
    assert "aten::sigmoid" in names
    assert "aten::relu" not in names


def test_results_are_dense_and_in_the_inputs_framework():
    x = floats(3, 4).T
    kinds = (x, torch.Tensor), (x.numpy(), np.ndarray), (Duck(x), hotops.Tensor)
    for given, kind in (*kinds, (x.__dlpack__(), hotops.Tensor)):
        result = hotops.relu(given, implementation_index=INDEX)
        assert type(result) is kind
        assert hotops.from_dlpack(result).strides == (3, 1)
        assert_same_bits(result, x.relu())


def test_negative_strides_and_overlap():
    x = np.arange(6, dtype=np.float32)
    hotops.add(x[:4][::-1], x[:4], out=x[2:][::-1], alpha=10, implementation_index=INDEX)
    assert x.tolist() == [0, 1, 30, 21, 12, 3]


def test_autocast_does_not_reach_it():
    x = floats(3, 3)
    with torch.autocast("cpu"):
        result = hotops.matmul(x, x, implementation_index=INDEX)
    assert_same_bits(result, x @ x)


def bad_calls():
    x, frozen = floats(3, 4), np.zeros((3, 4), np.float32)
    frozen.flags.writeable = False
    yield hotops.rms_norm, (x, floats(5)), {}
    yield hotops.rms_norm, (x, floats(4)), {"eps": -1.0}
    yield hotops.add, (x, x.double()), {}
    yield hotops.add, (x, "x"), {}
    yield hotops.relu, (x, frozen), {}
    yield hotops.relu, (x, floats(3, 4).requires_grad_()), {}
    yield hotops.relu, (x, floats(4).expand(3, 4)), {}
    yield hotops.relu, (x.to_sparse(),), {}
    yield hotops.relu, (x,), {"stream": 7}
    yield hotops.relu, (x,), {"unknown": 1}
    yield hotops.fused_add_rms_norm, (x, x), {}
    yield hotops.embedding, (torch.tensor([0, 3]), x), {}
    yield hotops.scaled_dot_product_attention, (x, x, x), {"dropout_p": 0.5}


def test_bad_input_raises_what_the_kernels_raise_and_writes_nothing():
    for function, arguments, keywords in bad_calls():
        messages = []
        for index in 0, INDEX:
            with pytest.raises((IndexError, NotImplementedError, TypeError, ValueError)) as caught:
                function(*arguments, **keywords, implementation_index=index)
            messages.append((caught.type, str(caught.value)))
        assert messages[0] == messages[1]
    assert_same_bits(arguments[0], floats(3, 4))


def test_a_class_keeps_its_attributes_and_layouts():
    x = floats(3)
    plan = hotops.Add(x, x, alpha=3, implementation_index=INDEX)
    assert isinstance(plan, hotops.Add)
    assert_close(plan(x, x), 4 * x.double())
    assert_close(plan(x, x, alpha=-1), 0 * x)
    with pytest.raises(ValueError, match="add: 'input' has shape"):
        plan(floats(4), floats(4))
    with pytest.raises(ValueError, match="'implementation_index' is 0, expected 8"):
        plan(x, x, implementation_index=0)


def test_a_recording_refuses_it_since_a_replay_would_leave_it_out():
    x, out = floats(3), torch.zeros(3)
    plan = hotops.Relu(x, out, implementation_index=INDEX)
    with hotops.record() as graph:
        for call in hotops.relu, plan:
            with pytest.raises(NotImplementedError, match=r"relu: .* cannot be recorded"):
                call(x, out, implementation_index=INDEX)
    assert len(graph) == 0
    assert not out.any()
