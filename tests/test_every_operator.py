"""What holds for every operator: the ways to call it, and that the way never changes a bit."""

import inspect

import pytest
import torch

import hotops
from hotops import _native
from hotops._formulas import MEMBERS
from support import (
    CONTIGUOUS,
    Layout,
    Placed,
    assert_same_bits,
    class_of,
    dtype_name,
    to_numpy,
    to_torch,
)
from support.cache_model import counted
from support.examples import example_of, map_uses, names_with_role, operators_with_examples

each_operator = pytest.mark.parametrize("operator", _native.operator_names())


def placed(target, example, layout=CONTIGUOUS):
    return map_uses(example, lambda use: use.place(target, layout))


def written_by(target, function, example, layout=CONTIGUOUS, positional=()):
    """What a call leaves in the tensors that it writes."""
    arguments = placed(target, example, layout)
    by_name = {name: value for name, value in arguments.items() if name not in positional}
    target.call(function, *(arguments[name] for name in positional), **by_name)
    return [arguments[name].read() for name in names_with_role(example, "updated", "output")]


def positional_names(operator):
    parameters = inspect.signature(getattr(hotops, operator)).parameters.values()
    return [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]


def assert_all_same(found, expected):
    for each, other in zip(found, expected, strict=True):
        assert_same_bits(each, other)


@pytest.mark.smoke
def test_every_operator_has_an_example():
    assert operators_with_examples() == sorted(_native.operator_names())


@pytest.mark.smoke
@each_operator
def test_keywords_and_positions_mean_the_same(target, operator):
    function, example = getattr(hotops, operator), example_of(operator)
    by_keyword = written_by(target, function, example)
    assert all(result.isfinite().all() for result in by_keyword)
    by_position = written_by(target, function, example, positional=positional_names(operator))
    assert_all_same(by_position, by_keyword)
    # Names built at run time are not interned, and their order is free.
    shuffled = {"".join(list(name)): value for name, value in reversed(example.items())}
    assert_all_same(written_by(target, function, shuffled)[::-1], by_keyword)


@each_operator
def test_a_call_returns_its_outputs_or_none(target, operator):
    example = example_of(operator)
    arguments = placed(target, example)
    result = target.call(getattr(hotops, operator), **arguments)
    outputs = [arguments[name].tensor for name in names_with_role(example, "output")]
    if len(outputs) > 1:
        assert type(result) is tuple
        assert list(map(id, result)) == list(map(id, outputs))
    else:
        assert result is (outputs[0] if outputs else None)


@pytest.mark.parametrize(
    "operator",
    [name for name in _native.operator_names() if "out" in example_of(name) and name != "cast"],
)
def test_without_out_it_allocates_the_same_result(target, operator):
    function, example = getattr(hotops, operator), example_of(operator)
    outputs = names_with_role(example, "output")
    expected = written_by(target, function, example)[-len(outputs) :]
    inputs = {name: value for name, value in example.items() if name not in outputs}
    for left_out in ({}, dict.fromkeys(outputs)):
        result = target.call(function, **placed(target, inputs), **left_out)
        assert_all_same(result if len(outputs) > 1 else [result], expected)


@pytest.mark.smoke
@each_operator
def test_numpy_arrays_give_the_bits_of_torch_tensors(operator):
    example = example_of(operator, dtype=torch.bfloat16)
    results = []
    for present in (torch.clone, lambda values: to_numpy(values.clone())):
        arguments = map_uses(example, lambda use, present=present: present(use.values))
        getattr(hotops, operator)(**arguments)
        results.append(
            [to_torch(arguments[n]) for n in names_with_role(example, "updated", "output")]
        )
    assert_all_same(*results)


@pytest.mark.smoke
@each_operator
def test_the_class_runs_nothing_when_built_and_equals_the_function(target, operator):
    model, example = placed(target, example_of(operator)), example_of(operator, seed=1)
    expected = written_by(target, getattr(hotops, operator), example)

    def build_and_call():
        plan = target.call(class_of(operator), **model)
        for positional in ((), positional_names(operator)):
            assert_all_same(written_by(target, plan, example, positional=positional), expected)

    assert counted(build_and_call) == {}
    for tensor in model.values():
        if isinstance(tensor, Placed):
            tensor.assert_unchanged()


@each_operator
def test_the_cache_changes_no_bit(target, operator):
    function, example = getattr(hotops, operator), example_of(operator, tokens=5, head_size=24)
    written_by(target, function, example_of(operator, tokens=5, head_size=24, seed=1))
    cached = []
    assert counted(lambda: cached.extend(written_by(target, function, example))) == {"hot_hits": 1}
    hotops.set_cache_limit(0)
    assert_all_same(written_by(target, function, example), cached)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_name)
@each_operator
def test_the_address_changes_no_bit(target, operator, dtype):
    function = getattr(hotops, operator)
    for tokens in (2, 19):
        example = example_of(operator, tokens=tokens, heads=3, head_size=46, dtype=dtype)
        expected = written_by(target, function, example)
        for offset in (1, 2, 4, 8):
            assert_all_same(written_by(target, function, example, Layout(offset=offset)), expected)


@pytest.mark.cpu_only("a device does not use the CPU's threads")
@pytest.mark.parametrize(
    "sizes",
    [{"tokens": 2, "heads": 21, "head_size": 64}, {"tokens": 301, "heads": 13, "head_size": 62}],
    ids=["decode", "prefill"],
)
@each_operator
def test_the_thread_count_changes_no_bit(target, operator, sizes):
    example = example_of(operator, **sizes)
    results = []
    for threads in (1, 2, 7):
        hotops.set_num_threads(threads)
        hotops.clear_cache()
        arguments = map_uses(example, lambda use: use.values.clone())
        target.call(getattr(hotops, operator), **arguments)
        results.append([arguments[name] for name in names_with_role(example, "updated", "output")])
        assert_all_same(results[-1], results[0])


@pytest.mark.cpu_only("promised on the CPU only")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_name)
@pytest.mark.parametrize(
    "operator",
    [
        *("rms_norm", "layer_norm", "fused_add_rms_norm", "rotary_embedding", "softmax"),
        *MEMBERS,
    ],
)
def test_a_row_has_the_same_bits_in_any_batch(target, operator, dtype):
    tokens = 150
    example = example_of(operator, tokens=tokens, heads=11, head_size=46, dtype=dtype)

    def run(rows):
        arguments = map_uses(
            example,
            lambda use: (use.values[rows] if len(use.values) == tokens else use.values).clone(),
        )
        getattr(hotops, operator)(**arguments)
        return [arguments[name] for name in names_with_role(example, "updated", "output")]

    whole = run(slice(None))
    for rows in (slice(0, 1), slice(77, 78), slice(5, 8), slice(131, 150)):
        assert_all_same(run(rows), [result[rows] for result in whole])
