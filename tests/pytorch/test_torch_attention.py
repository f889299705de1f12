"""The tests of attention's and its caches' options again, on `hotops.TORCH_IMPLEMENTATION`."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from ops import test_attention_features as features
from ops import test_reshape_and_cache_flash as caches
from ops import test_rotary_embedding as rotary
from support import Target

TORCH = Target("cpu", "cpu", hotops.TORCH_IMPLEMENTATION, None)


@settings(max_examples=25)
@given(data=st.data(), dtypes=features.any_dtypes, queries=features.query_counts)
def test_sinks_and_narrow_keys(data, dtypes, queries):
    features.test_a_dense_batch.hypothesis.inner_test(TORCH, data, dtypes, queries)


@settings(max_examples=20)
@given(data=st.data(), dtypes=caches.narrowings, x=st.sampled_from([None, 4]))
def test_both_cache_layouts_and_their_scales(data, dtypes, x):
    caches.test_either_layout_with_any_scales.hypothesis.inner_test(TORCH, data, dtypes, x)


def test_narrowing_gives_no_infinity():
    caches.test_float32_is_rounded_to_nearest_and_never_to_infinity(TORCH, torch.float16, 1)
    caches.test_float8_is_rounded_to_nearest_and_clamped(TORCH, torch.float8_e5m2)


@settings(max_examples=10)
@given(data=st.data(), interleaved=st.booleans())
def test_positions_in_sections(data, interleaved):
    test = rotary.test_positions_in_sections_as_in_transformers.hypothesis.inner_test
    test(TORCH, data, interleaved, (2, 4, 1))
