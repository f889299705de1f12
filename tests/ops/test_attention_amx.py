"""The tests of bfloat16 attention again, on AMX where the machine has it, and on its stand-in."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from hotops import _native
from ops import test_attention_features as features
from ops import test_attention_kvcache as kvcache
from ops import test_attention_scaling as scaling
from ops import test_attention_sdpa as sdpa
from ops import test_attention_varlen as varlen
from support.attention import FLOAT8S, flash_options, key_counts, query_counts, starts_of
from support.targets import Target

BFLOAT16 = torch.bfloat16
many_queries = st.sampled_from([17, 32, 33, 70])
block_sizes = st.sampled_from([None, 3, 16, 256])


@pytest.fixture(params=["amx", "amx_stand_in"])
def amx(request):
    previous, isa = _native.cpu_isa(), f"{_native.supported_cpu_isas()[-1]}+{request.param}"
    try:
        _native.set_cpu_isa(isa)
    except ValueError:
        pytest.skip("this machine has no AMX")
    yield Target("cpu", "cpu", 0, isa)
    _native.set_cpu_isa(previous)


def test_only_many_rows_of_bfloat16_take_it(amx):
    isa, unit = amx.isa.split("+")
    x, starts = torch.ones(40, 2, 8, dtype=BFLOAT16), starts_of([1, 39])

    def kernel(q, kv):
        return hotops.FlashAttnVarlenFunc(q, kv, kv, starts, starts, 39, 39).kernel

    assert hotops.ScaledDotProductAttention(*[x[:, 0]] * 3).kernel == f"tiles_{unit}"
    assert kernel(x, x) == f"ragged_{unit}"
    assert kernel(x[:16], x) == f"decode_{isa}"
    assert kernel(x.float(), x) == kernel(x.half(), x.half()) == f"ragged_{isa}"


@given(data=st.data(), queries=many_queries, keys=key_counts)
def test_any_shape_layout_and_mask(amx, data, queries, keys):
    sdpa.test_any_shape_layout_and_mask.hypothesis.inner_test(amx, data, BFLOAT16, queries, keys)


@given(
    data=st.data(),
    first=st.tuples(many_queries, key_counts),
    others=st.lists(st.tuples(query_counts, key_counts), max_size=2),
    block_size=block_sizes,
    options=flash_options(),
)
def test_any_ragged_batch(amx, data, first, others, block_size, options):
    test = varlen.test_any_batch_layout_and_option.hypothesis.inner_test
    test(amx, data, [first, *others], (BFLOAT16, BFLOAT16), block_size, options)


@given(
    data=st.data(),
    cached=st.lists(key_counts, min_size=1, max_size=2),
    queries=many_queries,
    block_size=block_sizes,
    options=flash_options(),
)
def test_any_cache(amx, data, cached, queries, block_size, options):
    test = kvcache.test_any_cache_layout_and_option.hypothesis.inner_test
    test(amx, data, cached, queries, (BFLOAT16, BFLOAT16), block_size, options)


@settings(max_examples=12)
@given(data=st.data(), kept=st.sampled_from([*FLOAT8S, BFLOAT16]))
def test_sinks_large_heads_and_float8(amx, data, kept):
    features.test_appending_and_attending.hypothesis.inner_test(amx, data, (BFLOAT16, kept), 19)


@pytest.mark.parametrize(
    "test, more",
    [
        (sdpa.test_a_row_that_sees_no_key_gives_zero, ()),
        (sdpa.test_a_hidden_key_has_no_effect, (math.nan,)),
        (sdpa.test_a_hidden_key_has_no_effect, (math.inf,)),
        (sdpa.test_nan_reaches_just_the_rows_that_see_it, ("key",)),
        (sdpa.test_nan_reaches_just_the_rows_that_see_it, ("value",)),
        (sdpa.test_infinite_values_reach_just_the_rows_that_see_them, ()),
        (sdpa.test_an_infinite_score_gives_nan_as_in_pytorch, ()),
        (sdpa.test_scores_far_from_zero_give_an_ordinary_softmax, (6e4,)),
        (sdpa.test_the_lowest_float_in_a_mask_hides_only_beside_visible_keys, ()),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_extreme_values(amx, test, more):
    test(amx, BFLOAT16, 50, *more)


def test_many_tasks_and_threads(amx):
    sdpa.test_many_tiles(amx, BFLOAT16, 600, 530)
    scaling.test_the_same_bits_for_any_threads_address_and_strides(amx, BFLOAT16, [150], [300])
