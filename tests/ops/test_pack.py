"""hotops.pack, unpack_rows, and the ways in which a packed weight reaches the products."""

import copy
import gc
import json
import pickle
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from hotops import _native
from support import (
    FLOATS,
    Duck,
    ExportOnly,
    assert_close,
    assert_same_bits,
    class_of,
    layouts,
    random_values,
    to_numpy,
    to_torch,
)
from support.blocks import FORMATS, assert_within_bound, block_length, random_blocks
from support.examples import Use, example_of, map_uses, names_with_role

WEIGHTS = {
    "linear": "weight",
    "quantized_linear": "blocks",
    "grouped_linear": "weights",
    "unpack_rows": "weight",
}
kinds = st.sampled_from([*FLOATS[:3], *FORMATS])


def weight_of(kind, *rows, width=2):
    """The values and the format, for a dtype or a format."""
    if kind in FORMATS:
        return random_blocks((*rows, width * block_length(kind)), kind), kind
    return random_values((*rows, width * 37), kind), None


def packed_example(target, operator):
    example = example_of(operator)
    arguments = map_uses(example, lambda use: use.place(target))
    name = WEIGHTS[operator]
    return arguments | {name: hotops.pack(arguments[name].tensor, example.get("format"))}


@given(data=st.data(), kind=kinds | st.just(torch.float64))
def test_any_weight_comes_back_exactly(target, data, kind):
    experts = data.draw(st.sampled_from([(), (), (1,), (3,), (0,)]))
    rows, width = (data.draw(st.sampled_from(n)) for n in ([1, 7, 16, 50, 0], [1, 2, 3, 0]))
    values, format = weight_of(target.narrowed(kind), *experts, rows, width=width)
    source = target.input(values, data.draw(layouts()))
    packed = hotops.pack(source.tensor, format)
    source.assert_unchanged()
    assert (packed.shape, packed.format) == (values.shape, format)
    assert f"torch.{packed.dtype}" == str(values.dtype)
    assert packed.device.startswith(target.device)
    assert_same_bits(packed.unpack(), source.initial)


@pytest.mark.parametrize("kind", [torch.bfloat16, *FORMATS], ids=str)
def test_a_real_layer_grows_by_less_than_a_tenth(target, kind):
    values, format = weight_of(kind, target.sized(576, 64), width=8)
    assert values.nbytes <= hotops.pack(target.tensor(values), format).nbytes < 1.1 * values.nbytes


@pytest.mark.operator("unpack_rows")
@given(data=st.data(), kind=kinds, shape=st.sampled_from([(), (1,), (9,), (2, 3), (0,)]))
def test_unpack_rows(target, data, kind, shape):
    values, format = weight_of(kind, 41)
    indices = torch.randint(41, shape, generator=torch.Generator().manual_seed(len(shape)))
    indices = target.input(indices, data.draw(layouts()))
    dtype = values.dtype if format else data.draw(st.sampled_from([kind, torch.float32]))
    out = target.output((*shape, values.shape[1]), dtype, data.draw(layouts(writable=True)))
    target.call(hotops.unpack_rows, indices, hotops.pack(target.tensor(values), format), out)
    assert_same_bits(out, values[indices.initial].to(dtype))


@pytest.mark.cpu_only("a device cannot read indices without waiting")
@pytest.mark.parametrize("index", [-1, 5])
def test_unpack_rows_refuses_the_padding(target, index):
    indices, out = target.input(torch.tensor([0, index])), target.output((2, 3), torch.float32)
    with pytest.raises(IndexError, match=r"^unpack_rows: 'input' holds"):
        target.call(hotops.unpack_rows, indices, hotops.pack(torch.ones(5, 3)), out)


@pytest.mark.operator("quantized_linear")
@pytest.mark.parametrize("format", FORMATS)
def test_quantized_linear(target, format):
    blocks, x = random_blocks((19, 512), format), random_values((3, 512))
    packed = hotops.pack(target.tensor(blocks), format)
    result = target.call(hotops.quantized_linear, target.input(x), packed, format)
    assert_within_bound(result, x, blocks, format)


@pytest.mark.cpu_only("a device keeps a plain copy of floats")
def test_the_cpu_has_kernels_of_its_own_for_it(target):
    x, values = torch.ones(2, 64), torch.ones(32, 64)
    assert hotops.Linear(x, hotops.pack(values)).kernel != hotops.Linear(x, values).kernel


def test_the_source_may_change_and_the_cache_tells_the_two_apart(target):
    values, x = random_values((40, 24)), target.input(random_values((3, 24), seed=1))
    source = target.tensor(values)
    packed = hotops.pack(source)
    hotops.fill(source, 0, out=source)
    with hotops.record() as graph:
        results = [hotops.linear(x.tensor, weight) for weight in (source, packed, source)]
    for _ in range(2):
        assert not to_torch(results[0]).any()
        assert not to_torch(results[2]).any()
        assert_close(results[1], x.exact @ values.double().T, magnitude=24)
        graph.replay()


@pytest.mark.parametrize("operator", WEIGHTS)
def test_every_way_to_call_gives_the_same_bits(target, operator):
    function, arguments = getattr(hotops, operator), packed_example(target, operator)
    out = arguments.pop("out")
    expected = to_torch(target.call(function, **arguments))
    plain = map_uses(example_of(operator), lambda use: use.place(target))
    target.call(function, **plain)
    torch.testing.assert_close(expected, plain["out"].read(), rtol=0, atol=1e-3)

    plan = target.call(class_of(operator), **arguments)
    assert_same_bits(target.call(plan, **arguments), expected)
    name = WEIGHTS[operator]
    with pytest.raises(TypeError, match=f"'{name}' is a tensor, expected a packed weight as when"):
        target.call(plan, **arguments | {name: plain[name]})

    hotops.set_cache_limit(0)
    with hotops.record() as graph:
        target.call(function, **arguments, out=out)
    weight = weakref.ref(arguments.pop(name))
    hotops.fill(out.tensor, 0, out=out.tensor)
    graph.replay()
    assert_same_bits(out, expected)
    assert weight() is not None
    del graph
    gc.collect(1)
    assert weight() is None


@pytest.mark.parametrize("operator", _native.operator_names())
def test_no_other_argument_takes_one(operator):
    example, packed = example_of(operator), hotops.pack(np.ones((3, 16), np.float32))
    arguments = map_uses(example, lambda use: use.values.clone().fill_(1))
    for name, value in example.items():
        if name != WEIGHTS.get(operator) and isinstance(value, Use | list):
            wrong = [packed] if isinstance(value, list) else packed
            with pytest.raises(TypeError, match=f"^{operator}: '{name}.*' is a packed weight, exp"):
                getattr(hotops, operator)(**arguments | {name: wrong})
    assert all((arguments[n] == 1).all() for n in names_with_role(example, "updated", "output"))


def test_another_format_is_refused():
    x, blocks = torch.ones(2, 256), random_blocks((1, 4, 256), "q4_k")
    matrix, experts, offsets = (
        hotops.pack(blocks[0], "q4_k"),
        hotops.pack(blocks, "q4_k"),
        np.array([0, 2]),
    )
    message = "'format' is 'q4_0', expected 'q4_k'"  # whose rows are as long
    with pytest.raises(ValueError, match=message):
        hotops.quantized_linear(x, matrix, "q4_0")
    with pytest.raises(ValueError, match=message):
        hotops.grouped_linear(x, experts, offsets, "q4_0")
    with pytest.raises(TypeError, match="'weights' has dtype uint8"):
        hotops.grouped_linear(x, experts, offsets)
    with pytest.raises(TypeError, match="'weight' has dtype uint8"):
        hotops.linear(x[:, :144], matrix)
    with pytest.raises(TypeError, match="'blocks' has dtype float32"):
        hotops.quantized_linear(x, hotops.pack(torch.ones(4, 144)), "q4_0")


@pytest.mark.parametrize(
    "arguments, keywords, error, message",
    [
        ((None,), {}, TypeError, "'weight' is None"),
        ((torch.ones(4),), {}, ValueError, "'weight' .*rank 2 or 3"),
        ((torch.ones(1, 1, 2, 2),), {}, ValueError, "'weight' .*rank 2 or 3"),
        ((np.ones((2, 18), np.uint8),), {}, TypeError, "uint8 with a 'format'"),
        ((np.ones((2, 18), np.uint8), "q8_0"), {}, ValueError, "multiple of 34"),
        ((np.ones((2, 18), np.uint8), "q4"), {}, ValueError, "'format' is 'q4'"),
        ((np.ones((2, 18), np.uint8), 4), {}, TypeError, "'format' is of type int"),
        ((torch.ones(2, 18), "q4_0"), {}, TypeError, "expected uint8"),
        ((torch.ones(2, 2),), {"stream": 1}, ValueError, "'stream' is 1"),
        ((Duck(torch.ones(2, 2), device="metal:0"),), {}, NotImplementedError, "metal:0"),
    ],
)
def test_bad_arguments(arguments, keywords, error, message):
    with pytest.raises(error, match=f"^pack: .*{message}"):
        hotops.pack(*arguments, **keywords)


def test_a_weight_too_large_to_allocate():
    with pytest.raises(MemoryError):
        hotops.pack(torch.ones(1).expand(2**25, 2**25))


def test_it_is_opaque_and_unchanging():
    packed = hotops.pack(torch.ones(2, 3))
    assert repr(packed).startswith("hotops.PackedWeight(shape=(2, 3), dtype='float32'")
    assert copy.copy(packed) is copy.deepcopy(packed) is packed
    assert not hasattr(packed, "__dlpack__")
    for function in (hotops.from_dlpack, hotops.pack):
        with pytest.raises(TypeError, match="is a packed weight"):
            function(packed)
    with pytest.raises(AttributeError):
        packed.shape = (3, 2)
    with pytest.raises(TypeError):
        hotops.linear(torch.ones(3), hotops.PackedWeight.__new__(hotops.PackedWeight))


@pytest.mark.parametrize(
    "present", [to_numpy, Duck, ExportOnly, hotops.from_dlpack, torch.nn.Parameter]
)
def test_it_comes_from_any_framework_and_belongs_to_none(present):
    values = random_values((5, 4))
    packed = hotops.pack(present(values))
    assert np.array_equal(hotops.unpack_rows(np.arange(5), packed), values.numpy())
    assert isinstance(hotops.unpack_rows(np.arange(5), packed), np.ndarray)
    assert not hotops.linear(values, packed).requires_grad


@pytest.mark.parametrize("kind", [torch.float32, torch.bfloat16, "q6_k"], ids=str)
def test_a_pickle_holds_the_plain_weight(target, kind):
    values, format = weight_of(kind, 2, 19)
    packed = hotops.pack(target.tensor(values), format)
    pickled = pickle.dumps(packed)
    assert values.view(torch.uint8).numpy().tobytes() in pickled
    again = pickle.loads(pickled)
    assert repr(again) == repr(packed)
    assert_same_bits(again.unpack(), values)


def test_packing_is_not_recorded():
    values = np.ones((2, 2))
    with hotops.record(), pytest.raises(RuntimeError, match=r"^pack: a replay would not repeat"):
        hotops.pack(values)


def test_a_trace_has_the_shape_of_the_source(tmp_path):
    packed = hotops.pack(np.ones((123, 4), np.float32))
    with hotops.trace(tmp_path / "trace.json"):
        hotops.linear(np.ones(4, np.float32), packed)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    (call,) = (event for event in events if event["name"] == "linear")
    assert "123, 4" in json.dumps(call["args"])
