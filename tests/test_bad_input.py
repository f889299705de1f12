"""Bad input, thrown at every operator. `target.call` checks that an error wrote nothing."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from hotops import _native
from support import FLOATS, INTEGERS, Duck, Layout, class_of, random_values
from support.examples import Use, example_of, map_uses, names_with_role

each_operator = pytest.mark.parametrize("operator", _native.operator_names())
NOT_TENSORS = ["text", b"bytes", object(), [1.0, 2.0], {}, torch.Tensor, range(3), 1j]


def tensors_in(example):
    """Yields the name of each tensor, its `Use`, and a function that swaps it for a value."""
    for name, value in example.items():
        if isinstance(value, Use):
            yield name, value, lambda new, name=name: {**example, name: new}
        elif isinstance(value, list):
            for index, use in enumerate(value):
                before, after = value[:index], value[index + 1 :]
                yield (
                    name,
                    use,
                    lambda new, n=name, b=before, a=after: {**example, n: [*b, new, *a]},
                )


def call(target, operator, example):
    arguments = map_uses(example, lambda use: use.place(target))
    return target.call(getattr(hotops, operator), **arguments)


def assert_refused(target, operator, example, error, culprit=None):
    """When two arguments disagree, the message may fairly blame either."""
    with pytest.raises(error) as raised:
        call(target, operator, example)
    named = culprit or f"({'|'.join(example)})"
    assert re.match(rf"{operator}: .*'{named}\b", str(raised.value))
    assert "expected" in str(raised.value)


def zeros(use, shape=None, dtype=None):
    shape = use.values.shape if shape is None else shape
    return replace(use, values=torch.zeros(shape, dtype=dtype or use.values.dtype))


def wrong_dtypes(use):
    own = use.values.dtype
    if not own.is_floating_point:
        return [dtype for dtype in (*FLOATS, torch.int8, torch.bool) if dtype != own]
    others = [dtype for dtype in FLOATS if dtype != own and use.free_dtype is None]
    return others + ([] if use.free_dtype == "any" else [torch.int32, torch.uint8, torch.bool])


@st.composite
def faults(draw, use):
    """Values that cannot stand for `use`, each with its error and whether it alone is to blame."""
    shape = tuple(use.values.shape)
    choices = [
        (draw(st.sampled_from(NOT_TENSORS + [3, 2.5] * (not use.or_number))), TypeError, True),
        (np.zeros(shape, draw(st.sampled_from(["complex64", "U1"]))), TypeError, True),
        (zeros(use, (1,) * (draw(st.integers(9, 12)) - len(shape)) + shape), ValueError, True),
    ]
    if dtypes := wrong_dtypes(use):
        choices.append((zeros(use, dtype=draw(st.sampled_from(dtypes))), TypeError, False))
    if not use.free_rank:
        leading = draw(st.lists(st.sampled_from([7, 11]), min_size=1, max_size=2))
        choices.append((zeros(use, (*leading, *shape)), ValueError, False))
    if fixed := [axis for axis in range(len(shape)) if axis not in use.free_axes]:
        longer = list(shape)
        longer[draw(st.sampled_from(fixed))] += draw(st.integers(1, 5))
        choices.append((zeros(use, longer), ValueError, False))
    return choices


@each_operator
@pytest.mark.shared_code("the checks come before any back end")
@settings(max_examples=8)
@given(data=st.data())
def test_any_one_wrong_tensor_is_refused(target, operator, data):
    example = example_of(operator)
    call(target, operator, example)  # a cached plan must not let a bad call through
    for name, use, swap in tensors_in(example):
        for wrong, error, is_alone in data.draw(faults(use), label=name):
            assert_refused(target, operator, swap(wrong), error, name if is_alone else None)


@each_operator
@settings(max_examples=60)
@given(data=st.data())
def test_any_tensors_at_all_run_within_bounds_or_are_refused(target, operator, data):
    example = example_of(operator)
    uses = [use for _, use, _ in tensors_in(example)]
    chosen = data.draw(st.sets(st.sampled_from(range(len(uses))), min_size=1))
    chosen = {id(uses[index]) for index in chosen}
    # One change for all of them, so that some calls stay consistent and reach the kernels.
    old, new = data.draw(st.sampled_from([2, 3, 4, 8, 16])), data.draw(st.integers(0, 5))
    dropped, added = data.draw(st.integers(0, 2)), data.draw(st.sampled_from([(), (), (1,), (0,)]))
    dtype = data.draw(st.none() | st.sampled_from([*FLOATS, *INTEGERS, torch.bool]))

    def distort(use):
        if id(use) not in chosen:
            return use
        shape = [*added, *(new if size == old else size for size in use.values.shape[dropped:])]
        return replace(use, values=random_values(shape, dtype or use.values.dtype))

    try:
        call(target, operator, map_uses(example, distort))
    except (TypeError, ValueError, IndexError, NotImplementedError) as error:
        assert re.match(f"{operator}: .*'", str(error))


@each_operator
def test_wrong_attributes(target, operator):
    example = example_of(operator)
    for name, value in example.items():
        if isinstance(value, Use | list):
            continue
        for wrong in (object(), {}, 1j):
            assert_refused(target, operator, {**example, name: wrong}, TypeError, name)
        if isinstance(value, str):
            assert_refused(target, operator, {**example, name: "other"}, ValueError, name)
        elif type(value) is int:
            assert_refused(target, operator, {**example, name: 0.5}, TypeError, name)
            assert_refused(target, operator, {**example, name: 2**70}, ValueError, name)
        if type(value) in (int, float) and (operator, name) != ("fill", "value"):
            for flag in (True, np.True_):
                assert_refused(target, operator, {**example, name: flag}, TypeError, name)


X, LENGTHS = np.ones((4, 1, 8), np.float32), np.array([0, 4], np.int32)


@pytest.mark.parametrize(
    ("operator", "arguments", "error", "message"),
    [
        ("softmax", (X, -1, X), TypeError, "'dtype' is of type numpy.ndarray, expected a dtype"),
        ("add", (X, X, 2**70), ValueError, "'alpha' is a huge integer"),
        ("fill", (LENGTHS.astype(np.int64), -(2**63) - 1), ValueError, "'value' is a huge integer"),
        ("top_k_top_p_sampling_from_logits", (X[:, 0], 2**63, 1), ValueError, f"is {2**63},"),
        ("flash_attn_varlen_func", (X, X, X, LENGTHS, LENGTHS, 4, 4, 0.0), TypeError, "short form"),
        ("relu", (np.broadcast_to(X[0, 0, 0], (2**50,)),), MemoryError, "out of memory"),
    ],
)
def test_a_message_names_the_real_cause(operator, arguments, error, message):
    with pytest.raises(error, match=f"^{operator}: .*{message}"):
        getattr(hotops, operator)(*arguments)


@each_operator
def test_a_written_tensor_must_be_writable_and_not_overlap_itself(target, operator):
    example = example_of(operator)
    for name in names_with_role(example, "updated", "output"):
        frozen = example[name].values.numpy().copy()
        frozen.flags.writeable = False
        repeated = example[name].place(target, Layout(broadcast=(-frozen.ndim,)))
        for wrong in (frozen, repeated) if len(frozen) > 1 else [frozen]:
            assert_refused(target, operator, {**example, name: wrong}, ValueError, name)


@each_operator
def test_tensors_on_different_devices(target, operator):
    example = example_of(operator)
    for name in names_with_role(example, "updated", "output"):
        elsewhere = Duck(example[name].values, device="metal:0")
        with pytest.raises((ValueError, NotImplementedError), match=f"^{operator}: .*metal:0"):
            call(target, operator, {**example, name: elsewhere})


@each_operator
def test_a_device_without_a_back_end(operator):
    arguments = map_uses(example_of(operator), lambda use: Duck(use.values, device="metal:0"))
    for function in (getattr(hotops, operator), class_of(operator)):
        with pytest.raises(NotImplementedError, match=f"^{operator}: .*metal:0"):
            function(**arguments)


@pytest.mark.cpu_only("a device cannot read indices without waiting")
@pytest.mark.parametrize(
    "operator, name",
    [
        (operator, name)
        for operator in _native.operator_names()
        for name, use, _ in tensors_in(example_of(operator))
        if use.is_index
    ],
)
def test_a_bad_last_index_stops_the_first_row_too(target, operator, name):
    example = example_of(operator)
    call(target, operator, example)
    for bad in (1000, 2**32, 2**63 - 1):
        example[name].values[-1] = bad
        assert_refused(target, operator, example, IndexError, name)


@each_operator
def test_a_wrong_implementation_or_stream(operator):
    example = example_of(operator)
    arguments = map_uses(example, lambda use: use.values.clone().fill_(1))
    for name, wrong, error in [
        ("implementation_index", 5, ValueError),
        ("implementation_index", -1, ValueError),
        ("implementation_index", 2**32, ValueError),
        ("implementation_index", "0", TypeError),
        ("stream", 1, ValueError),
        ("stream", "default", TypeError),
    ]:
        with pytest.raises(error, match=f"^{operator}: '{name}' .*expected"):
            getattr(hotops, operator)(**arguments, **{name: wrong})
    assert all((arguments[n] == 1).all() for n in names_with_role(example, "updated", "output"))


@each_operator
def test_arguments_that_do_not_bind(operator):
    function = getattr(hotops, operator)
    arguments = map_uses(example_of(operator), lambda use: use.values)
    first, *rest = arguments
    for positional, keywords, message in [
        ((), {}, f"'{first}'"),
        ((), {name: arguments[name] for name in rest}, f"'{first}'"),
        ((), {**arguments, first: None}, f"'{first}'"),
        ((), {**arguments, "colour": 1}, "'colour'"),
        ((arguments[first],), arguments, f"'{first}'"),
        ((*arguments.values(), None), {}, "positional"),
    ]:
        with pytest.raises(TypeError, match=f"^{operator}: .*{message}"):
            function(*positional, **keywords)


@pytest.mark.parametrize("present", [torch.asarray, torch.Tensor.numpy, hotops.from_dlpack])
def test_a_result_too_large_to_allocate(present):
    huge = present(torch.ones(1).expand(2**50))
    with pytest.raises(MemoryError):
        hotops.add(huge, huge)
