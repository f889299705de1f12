"""apply_penalties and apply_logit_bias against loops in float64."""

import math
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import FLOATS, INDICES, assert_close, dtype_name, layouts, random_values

pytestmark = pytest.mark.operator("apply_penalties")
biases = pytest.mark.operator("apply_logit_bias")
PENALTIES = ["repetition_penalty", "frequency_penalty", "presence_penalty"]


def integers(shape, lowest, end, seed=0):
    return torch.randint(lowest, end, shape, generator=torch.Generator().manual_seed(seed))


def lists_of(logits, token_ids, lengths, indices):
    """Each row that has a request, with that request and its tokens."""
    for row, request in enumerate(range(len(logits)) if indices is None else indices.tolist()):
        if request >= 0:
            length = None if lengths is None else lengths[request]
            yield row, request, token_ids[request, :length].tolist()


def penalized(logits, token_ids, prompt_lengths=None, lengths=None, indices=None, **penalties):
    result = logits.double().clone()
    for row, request, tokens in lists_of(logits, token_ids, lengths, indices):
        repetition, frequency, presence = (
            torch.as_tensor(penalties.get(name, neutral), dtype=torch.float64)
            .expand(len(token_ids))[request]
            .item()
            for name, neutral in zip(PENALTIES, (1, 0, 0), strict=True)
        )
        counts = Counter(tokens[0 if prompt_lengths is None else prompt_lengths[request] :])
        for token in set(tokens) & set(range(logits.shape[1])):
            logit = result[row, token].item()
            logit = logit / repetition if logit > 0 else logit * repetition
            result[row, token] = logit - counts[token] * frequency - (token in counts) * presence
    return result


def biased(logits, token_ids, bias, lengths=None, indices=None):
    result, bias = logits.double().clone(), bias.expand(token_ids.shape)
    for row, request, tokens in lists_of(logits, token_ids, lengths, indices):
        for token, amount in dict(zip(tokens, bias[request].tolist(), strict=False)).items():
            if token >= 0:
                result[row, token] += amount
    return result


REFERENCES = {"apply_penalties": penalized, "apply_logit_bias": biased}


def check(target, operator, values, arguments, layout=None, as_if=None):
    """`layout(writable)` gives each tensor's. `as_if` has what the reference gets instead."""

    def placed(place, value, writable):
        return place(value, *([layout(writable)] if layout else []))

    logits = placed(target.inout, values, True)
    given = {
        name: placed(target.input, each, False) if isinstance(each, torch.Tensor) else each
        for name, each in arguments.items()
    }
    assert target.call(getattr(hotops, operator), logits, **given) is None
    read = {name: getattr(each, "initial", each) for name, each in given.items()}
    expected = REFERENCES[operator](values, **read | (as_if or {}))
    change = (expected - values.double()).nan_to_num(0, 0, 0).abs()
    assert_close(
        logits, expected, magnitude=torch.where(change > 0, expected.abs() + change + 4, 0)
    )


def any_lists(data, target, outside):
    rows, vocabulary = data.draw(st.integers(0, 4)), data.draw(st.sampled_from([0, 1, 7, 33, 300]))
    has_indices, seed = data.draw(st.booleans()), data.draw(st.integers(0, 99))
    requests = data.draw(st.integers(0, 5)) if has_indices else rows
    capacity = data.draw(st.sampled_from([0, 1, 2, 9, 9, 40, 300]))
    arguments = {"token_ids": integers((requests, capacity), -1, vocabulary + outside, seed)}
    if has_indices:
        arguments["indices"] = integers((rows,), -1, requests, seed + 1)
    for name in ("lengths", "prompt_lengths")[: 1 + bool(outside)]:
        if data.draw(st.booleans()):
            arguments[name] = integers((requests,), 0, capacity + 1, seed + len(name))
    arguments = {name: x.to(data.draw(st.sampled_from(INDICES))) for name, x in arguments.items()}
    dtype = data.draw(st.sampled_from(target.floats))
    return random_values((rows, vocabulary), dtype, seed, scale=3), arguments


@given(data=st.data())
def test_penalties_in_any_layout(target, data):
    values, arguments = any_lists(data, target, outside=2)
    for name, choices in zip(
        PENALTIES, [[1, 1.3, 0.6], [0, 0.1, -0.25], [0, 1.5, -2]], strict=True
    ):
        dtype, requests = data.draw(st.sampled_from(target.floats)), len(arguments["token_ids"])
        each = torch.tensor(choices, dtype=dtype)[integers((requests,), 0, 3, len(name))]
        if (chosen := data.draw(st.sampled_from([each, choices[1], None]))) is not None:
            arguments[name] = chosen
    check(target, "apply_penalties", values, arguments, lambda w: data.draw(layouts(writable=w)))


@biases
@given(data=st.data())
def test_a_bias_in_any_layout(target, data):
    values, arguments = any_lists(data, target, outside=0)
    shape = arguments["token_ids"].shape[data.draw(st.integers(0, 2)) :]
    arguments["bias"] = random_values(shape, data.draw(st.sampled_from(target.floats)), scale=5)
    check(target, "apply_logit_bias", values, arguments, lambda w: data.draw(layouts(writable=w)))


@pytest.mark.smoke
def test_only_the_output_is_counted_and_the_prompt_repeats_too(target):
    logits = target.inout(torch.tensor([[4.0, -4, 4, -4, 4, 4]]))
    tokens, prompt, length = (
        target.input(torch.tensor([x])) for x in ([0, 1, 2, 2, 3, 2, 4], 3, 6)
    )
    target.call(hotops.apply_penalties, logits, tokens, prompt, length, 2.0, 0.5, 0.25)
    assert_close(logits, torch.tensor([[2, -8, 2 - 1 - 0.25, -8 - 0.5 - 0.25, 4, 4]]))


@biases
@pytest.mark.smoke
def test_the_last_bias_of_a_token_counts_and_minus_infinity_bans(target):
    logits = target.inout(torch.ones(1, 4))
    tokens, bias = torch.tensor([[2, 0, -1, 2]]), torch.tensor([5, -math.inf, 7, 0.5])
    target.call(hotops.apply_logit_bias, logits, target.input(tokens), target.input(bias))
    assert logits.read().tolist() == [[-math.inf, 1, 1.5, 1]]


def edit_of(operator):
    if operator == "apply_logit_bias":
        return {"bias": torch.tensor(2.5)}
    return dict(zip(PENALTIES, (1.2, 0.3, 0.4), strict=True))


each_operator = pytest.mark.parametrize(
    "operator", ["apply_penalties", pytest.param("apply_logit_bias", marks=biases)]
)


@each_operator
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_masked_and_broken_logits_stay_so(target, operator, dtype):
    values = torch.tensor([[-math.inf, math.inf, math.nan, 0.0] * 2], dtype=dtype)
    check(target, operator, values, {"token_ids": torch.arange(4)[None], **edit_of(operator)})


@each_operator
def test_a_batch_of_long_requests(target, operator):
    rows, vocabulary, capacity = 70, target.sized(20_011, 211), target.sized(600, 60)
    arguments = {
        "token_ids": (integers((80, capacity), 0, 140) ** 2 % vocabulary).int(),
        "lengths": integers((80,), 0, capacity + 1),
        "indices": integers((rows,), 0, 80),
    }
    check(target, operator, random_values((rows, vocabulary)), arguments | edit_of(operator))


def test_numbers_are_no_cache_miss(target):
    values, arguments = random_values((2, 9)), {"token_ids": integers((2, 6), 0, 9)}
    check(target, "apply_penalties", values, arguments | {"repetition_penalty": 1.5})
    misses = hotops.cache_info().misses
    check(target, "apply_penalties", values, arguments | {"repetition_penalty": 0.7})
    assert hotops.cache_info().misses == misses


@each_operator
@pytest.mark.accelerator_only("the CPU raises")
def test_bad_indices_and_lengths_on_a_device(target, operator):
    tokens = torch.tensor([0, 9, 2**32 + 1, -7, 3]).repeat(4, 1)
    bad = {
        "token_ids": tokens,
        "lengths": torch.tensor([-1, 6, 2**32 + 1, 1 - 2**32]),
        "indices": torch.tensor([0, 1, 2, 3, 4, -2, 2**32 + 1]),
    }
    as_if = {
        "token_ids": tokens.where((tokens == 0) | (tokens == 3), -1),
        "lengths": bad["lengths"].clamp(0, 5),
        "indices": torch.tensor([0, 1, 2, 3, -1, -1, -1]),
    }
    check(target, operator, random_values((7, 9)), bad | edit_of(operator), as_if=as_if)


@pytest.mark.parametrize(
    "name, value",
    [
        (PENALTIES[0], 0),
        (PENALTIES[0], math.inf),
        (PENALTIES[1], math.nan),
        (PENALTIES[2], -math.inf),
    ],
)
def test_a_bad_penalty_is_refused(target, name, value):
    logits, tokens = target.inout(torch.ones(2, 5)), target.input(integers((2, 3), 0, 5))
    for bad in [value, torch.tensor([1.5, value])][: 1 + target.is_cpu]:
        with pytest.raises(ValueError, match=f"^apply_penalties: '{name}' .*expected"):
            target.call(hotops.apply_penalties, logits, tokens, **{name: bad})


@pytest.mark.cpu_only("a device cannot read them without waiting")
@pytest.mark.parametrize(
    "operator, name, bad, error",
    [
        *((operator, "lengths", [3, n], ValueError) for operator in REFERENCES for n in (-1, 4)),
        *((operator, "indices", [0, n], IndexError) for operator in REFERENCES for n in (-2, 2)),
        ("apply_penalties", "prompt_lengths", [0, 4], ValueError),
        *(("apply_logit_bias", "token_ids", [[0], [n]], IndexError) for n in (-2, 5)),
    ],
    ids=str,
)
def test_a_bad_last_value_stops_the_first_row_too(target, operator, name, bad, error):
    arguments = {"token_ids": integers((2, 3), 0, 5), name: torch.tensor(bad), **edit_of(operator)}
    with pytest.raises(error, match=f"^{operator}: '{name}' holds .*expected"):
        target.call(getattr(hotops, operator), target.inout(torch.ones(2, 5)), **arguments)
