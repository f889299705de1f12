"""Products on AMX, where the machine has it, and everywhere on its stand-in."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from hotops import _native
from ops import test_packed_bits as bits

BEST = _native.supported_cpu_isas()[-1]


@pytest.fixture(params=["amx", "amx_stand_in"])
def unit(request):
    previous = _native.cpu_isa()
    try:
        _native.set_cpu_isa(f"{BEST}+{request.param}")
    except ValueError:
        pytest.skip("this machine has no AMX")
    yield request.param
    _native.set_cpu_isa(previous)


@pytest.mark.parametrize("rows", [16, 47, 130])
def test_linear_matches_float64(unit, rows):
    random = torch.Generator().manual_seed(rows)
    shapes = (rows, 161), (403, 161), (403,)
    x, weight, bias = (torch.randn(shape, generator=random).bfloat16() for shape in shapes)
    x[1, -1], weight[2, -1], weight[-1, 0] = torch.inf, -torch.inf, torch.nan
    plan = hotops.Linear(x, weight, bias)
    assert plan.kernel == f"tiles_{unit}"
    expected = torch.nn.functional.linear(x.double(), weight.double(), bias.double())
    found = plan(x, weight, bias).double()
    torch.testing.assert_close(found, expected, rtol=2**-8, atol=1e-4, equal_nan=True)


def test_a_packed_weight_gives_one_row_the_bits_of_many(unit):
    random = torch.Generator().manual_seed(0)
    x, weight = (torch.randn(rows, 161, generator=random).bfloat16() for rows in (47, 70))
    packed = hotops.pack(weight)
    assert hotops.Linear(x[:1], packed).kernel == f"packed_floats_{unit}"
    together = hotops.linear(x, packed, out=torch.empty(47, 70))
    torch.testing.assert_close(
        together, (x.double() @ weight.double().T).float(), rtol=0, atol=1e-4
    )
    assert torch.equal(hotops.linear(x[-1:], packed, out=torch.empty(1, 70)), together[-1:])


@pytest.mark.parametrize(
    "test",
    [bits.test_a_row_in_any_batch, bits.test_an_experts_rows_are_as_they_are_alone],
    ids=["batches", "experts"],
)
@pytest.mark.parametrize("kind", [torch.bfloat16, "q8_0", "q4_k"], ids=str)
@settings(max_examples=6)
@given(data=st.data(), activation=bits.activations)
def test_other_rows_change_no_bit(unit, test, kind, data, activation):
    """The `target` fixture hides AMX, so these tests would never meet it."""
    has_terms = [True] if test is bits.test_a_row_in_any_batch else []
    test.hypothesis.inner_test(None, kind, data, activation, *has_terms)


def test_subnormal_factors_count_as_zero(unit):
    x = torch.full((32, 32), 2.0**-127).bfloat16()
    assert x.float().all()
    assert not hotops.linear(x, torch.full_like(x, 2.0**100)).any()


@pytest.mark.parametrize(("rows", "dtype"), [(1, torch.bfloat16), (64, torch.float16)])
def test_other_products_keep_to_vectors(unit, rows, dtype):
    plan = hotops.Linear(torch.ones(rows, 512, dtype=dtype), torch.ones(512, 512, dtype=dtype))
    assert "amx" not in plan.kernel
