"""Operator classes: what is fixed when one is built, and what each call may still change."""

import pytest
import torch

import hotops
from support import Duck, Layout, Placed, assert_same_bits, random_values
from support.threads import on_new_thread


def matrices(seed, shape=(6, 6), dtype=torch.float32):
    return [random_values(shape, dtype, 10 * seed + index) for index in range(3)]


@pytest.mark.smoke
def test_a_plan_serves_other_tensors_of_the_same_layouts():
    plan = hotops.Gemm(*matrices(0))
    a, b, out = matrices(1)
    assert plan(a, b, out) is out
    assert_same_bits(out, hotops.gemm(a, b))
    assert_same_bits(plan(a.numpy(), Duck(b), torch.empty(6, 6), stream=0), out)


def test_at_any_address():
    a, b, out = matrices(0)
    plan = hotops.Gemm(a, b, out)
    for offsets in torch.cartesian_prod(*[torch.arange(3)] * 3).tolist():
        moved = [
            Placed.holding(values, Layout(offset=offset)).tensor
            for values, offset in zip((a, b, out), offsets, strict=True)
        ]
        assert_same_bits(plan(*moved), hotops.gemm(a, b))


def test_out_may_be_left_out_when_building_or_calling():
    a, b, out = matrices(0)
    expected = hotops.gemm(a, b)
    assert_same_bits(hotops.Gemm(a, b)(a, b), expected)
    assert_same_bits(hotops.Gemm(a, b, out.T)(a, b), expected)
    assert_same_bits(hotops.Gemm(a, b)(a, b, out), expected)


def test_attributes_left_out_keep_their_constructed_values():
    a, b, c = matrices(0)
    plan = hotops.Gemm(a, b, c=c, alpha=2.0, beta=-1.0, trans_b=True)
    as_built = hotops.gemm(a, b, c=c, alpha=2.0, beta=-1.0, trans_b=True)
    assert_same_bits(plan(a, b, c=c), as_built)
    changed = hotops.gemm(a, b, c=c, alpha=3.0, beta=-1.0, trans_b=True)
    assert_same_bits(plan(a, b, c=c, alpha=3.0, trans_b=True), changed)
    assert_same_bits(plan(a, b, c=c), as_built)


def test_the_implementation_is_fixed():
    a, b, _ = matrices(0, (90, 90))
    plan = hotops.Gemm(a, b, implementation_index=1)
    assert_same_bits(plan(a, b), hotops.gemm(a, b, implementation_index=1))


@pytest.mark.parametrize(
    "name, value, error",
    [
        ("a", torch.ones(1, 6, 6), ValueError),
        ("b", torch.ones(6, 6).T, ValueError),
        ("b", torch.ones(6, 6, dtype=torch.float64), TypeError),
        ("b", Duck(torch.ones(6, 6), device="metal:0"), ValueError),
        ("c", torch.ones(6, 6), ValueError),
        ("out", torch.zeros(6, 6).T, ValueError),
        ("trans_a", True, ValueError),
        ("implementation_index", 1, ValueError),
        ("stream", 8, ValueError),
    ],
)
def test_a_call_that_needs_another_plan_is_refused(name, value, error):
    arguments = {"a": torch.ones(6, 6), "b": torch.ones(6, 6), "out": torch.zeros(6, 6)}
    plan = hotops.Gemm(**arguments)
    arguments[name] = value
    with pytest.raises(error, match=f"^gemm: '{name}' .*expected"):
        plan(**arguments)
    assert not arguments["out"].any()


def test_the_length_of_a_list_is_fixed():
    parts = matrices(0)
    plan = hotops.Cat(parts, dim=1)
    assert_same_bits(plan(parts[::-1]), torch.cat(parts[::-1], 1))
    for wrong in (parts[:2], parts * 2, []):
        with pytest.raises(ValueError, match=r"^cat: 'tensors' .*expected"):
            plan(wrong)


def test_building_checks_the_arguments():
    with pytest.raises(ValueError, match=r"^gemm: 'b'"):
        hotops.Gemm(torch.ones(2, 3), torch.ones(2, 3))
    with pytest.raises(ValueError, match=r"^rms_norm: 'eps'"):
        hotops.RmsNorm(torch.ones(2, 3), torch.ones(3), eps=-1.0)


def test_overlap_is_judged_on_every_call():
    a, b, out = matrices(0)
    expected = hotops.gemm(a, b)
    assert_same_bits(hotops.Gemm(a, b, out)(a, b, a), expected)


def test_a_plan_outlives_its_thread_and_the_cache():
    a, b, _ = matrices(0)
    plan = on_new_thread(lambda: hotops.Gemm(a, b))
    hotops.clear_cache()
    assert_same_bits(plan(a, b), hotops.gemm(a, b))


def test_a_plan_that_was_never_built_cannot_run():
    with pytest.raises((TypeError, ValueError)):
        hotops.Gemm.__new__(hotops.Gemm)(*matrices(0))
