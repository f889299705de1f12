"""flash_attn_varlen_func against float64."""

import math
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import INDICES, assert_same_bits, dtype_name, layouts, random_values, to_torch
from support.attention import (
    FLASH_FLOATS,
    attend_flash,
    dtype_pairs,
    flash_options,
    group_sizes,
    head_sizes,
    key_counts,
    paged,
    query_counts,
    starts_of,
    uses_tensor_cores,
)

pytestmark = pytest.mark.operator("flash_attn_varlen_func")
varlen = hotops.flash_attn_varlen_func


def batch(queries, keys, dtype=torch.float32, heads=6, kv_heads=2, size=16):
    """The arguments for sequences of these lengths."""
    return dict(
        q=random_values((sum(queries), heads, size), dtype, 1),
        k=random_values((sum(keys), kv_heads, size), dtype, 2),
        v=random_values((sum(keys), kv_heads, size), dtype, 3),
        **{"cu_seqlens_q": starts_of(queries), "cu_seqlens_k": starts_of(keys)},
        **{"max_seqlen_q": max(queries), "max_seqlen_k": max(keys)},
    )


def in_blocks(arguments, block_size):
    lengths = arguments["cu_seqlens_k"].diff().tolist()
    (k, table), (v, _) = (paged(arguments[name].split(lengths), block_size) for name in "kv")
    return arguments | {"k": k, "v": v, "block_table": table}


def call(target, arguments, **more):
    placed = {n: target.input(x) if torch.is_tensor(x) else x for n, x in arguments.items()}
    return target.call(varlen, **placed, **more)


def check(target, arguments, out, lse=None, slopes=None, **options):
    """`arguments` are not paged, and `slopes` has a row for each sequence."""
    tokens, heads, _ = arguments["q"].shape
    longest = tokens if target.is_cpu else tokens - len(arguments["cu_seqlens_q"]) + 2
    group = heads // arguments["k"].shape[1]
    tensor_cores = uses_tensor_cores(target, arguments["q"].dtype, longest, group)
    starts = (pairwise(arguments[f"cu_seqlens_{name}"].tolist()) for name in "qk")
    for index, (queries, keys) in enumerate(zip(*starts, strict=True)):
        rows = slice(*queries)
        k, v = (arguments[name][slice(*keys)] for name in "kv")
        own = None if slopes is None else slopes[index]
        expected = attend_flash(arguments["q"][rows], k, v, own, **options)
        expected.check(out[rows], None if lse is None else lse[:, rows], tensor_cores=tensor_cores)


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", FLASH_FLOATS, ids=dtype_name)
def test_prefill_beside_decoding(target, dtype):
    arguments = batch([70, 1, 0, 3, 1], [200, 300, 5, 40, 1], dtype, heads=9, kv_heads=3, size=64)
    dense = call(target, arguments, causal=True)
    check(target, arguments, dense, causal=True)
    paged = call(target, in_blocks(arguments, 16), causal=True)
    check(target, arguments, paged, causal=True)
    if not target.is_composed:  # a vendor's product may sum in another order
        assert_same_bits(paged, dense)


@settings(max_examples=150)
@given(
    data=st.data(),
    lengths=st.lists(st.tuples(query_counts, key_counts), min_size=1, max_size=3),
    dtypes=dtype_pairs,
    block_size=st.sampled_from([None, None, 1, 3, 16, 50, 256]),
    options=flash_options(),
)
def test_any_batch_layout_and_option(target, data, lengths, dtypes, block_size, options):
    draw, (dtype, cache_dtype) = data.draw, dtypes
    kv_heads = draw(st.integers(1, 3))
    heads = kv_heads * draw(group_sizes)
    arguments = batch(*zip(*lengths, strict=True), dtype, heads, kv_heads, draw(head_sizes))
    arguments |= {name: arguments[name].to(cache_dtype) for name in "kv"}
    given = in_blocks(arguments, block_size) if block_size else dict(arguments)
    for name, value in given.items():
        if torch.is_tensor(value):
            value = value if value.is_floating_point() else value.to(draw(st.sampled_from(INDICES)))
            may_repeat = name == "q" or (name in "kv" and not block_size)
            given[name] = target.input(value, draw(layouts(writable=not may_repeat)))
            if may_repeat:
                arguments[name] = given[name].initial
    slopes = None
    if shape := draw(st.sampled_from([None, None, (heads,), (len(lengths), heads)])):
        given["alibi_slopes"] = target.input(random_values(shape, seed=4).abs(), draw(layouts()))
        slopes = given["alibi_slopes"].initial.expand(len(lengths), heads)
    out = target.output(arguments["q"].shape, dtype, draw(layouts(writable=True)))
    lse = target.output((heads, len(arguments["q"])), torch.float32, draw(layouts(writable=True)))
    target.call(varlen, **given, **options, out=out, softmax_lse=lse)
    check(target, arguments, out.read(), lse.read(), slopes, **options)


def test_the_causal_mask_is_aligned_bottom_right(target):
    # With equal scores and one-hot values, a result shows which keys its query saw.
    arguments = batch([2, 4], [4, 2], heads=1, kv_heads=1, size=6)
    arguments["q"].zero_()
    arguments["v"] = torch.eye(6)[:, None]
    results = call(target, arguments, causal=True, return_attn_probs=True)
    out, lse, dropout_mask = map(to_torch, results)
    seen = [row.nonzero().flatten().tolist() for row in out[:, 0]]
    assert seen == [[0, 1, 2], [0, 1, 2, 3], [], [], [4], [4, 5]]
    assert lse[0].exp().round().tolist() == [3, 4, 0, 0, 1, 2]
    assert lse[0, 2:4].tolist() == [-math.inf] * 2
    assert dropout_mask.shape == (0,)


def test_the_short_form(target):
    arguments = batch([3, 20], [5, 20])
    positional = [target.input(x) if torch.is_tensor(x) else x for x in arguments.values()]
    check(target, arguments, target.call(varlen, *positional))
    out = target.output(arguments["q"].shape, torch.float32)
    assert target.call(varlen, *positional, out, causal=True) is out.tensor
    check(target, arguments, out.read(), causal=True)


def test_tokens_outside_every_sequence_see_no_key(target):
    arguments = batch([2, 20, 1, 4], [3, 30, 9, 2])
    arguments["q"][:2] = arguments["k"][-2:] = arguments["v"][:3] = math.nan
    for part, claimed in [(slice(1, 4), range(2, 23)), (slice(2, 3), [])]:
        inner = arguments | {f"cu_seqlens_{n}": arguments[f"cu_seqlens_{n}"][part] for n in "qk"}
        out, lse = (target.output(shape, torch.float32) for shape in [(27, 6, 16), (6, 27)])
        call(target, inner, out=out, softmax_lse=lse)
        check(target, inner, out.read(), lse.read())
        unclaimed = [token for token in range(27) if token not in claimed]
        assert (out.read()[unclaimed] == 0).all()
        assert (lse.read()[:, unclaimed] == -math.inf).all()


@pytest.mark.parametrize("queries", [1, 3, 60])
def test_blocks_before_the_window_may_be_given_back(target, queries):
    arguments = batch([queries], [300])
    given = in_blocks(arguments, 16)
    first = 300 - queries - 50
    block = given["block_table"][0, first // 16]
    given["k"][block, : first % 16] = given["v"][block, : first % 16] = math.nan
    given["block_table"][0, : first // 16] = -1
    check(target, arguments, call(target, given, window_size=(50, 0)), window_size=(50, 0))


@pytest.mark.parametrize("block_size", [3, 64])
@pytest.mark.parametrize("window", [-1, 777])
def test_few_queries_over_contexts_of_many_pieces(target, block_size, window):
    keys = [target.sized(2100, 900), 333, 192]
    arguments = batch([1, 4, 1], keys, heads=9, kv_heads=3)
    options = {"causal": True, "window_size": (window, -1)}
    out = call(target, in_blocks(arguments, block_size), **options)
    check(target, arguments, out, **options)


def test_a_batch_of_many_sequences(target):
    keys = [1 + 7 * index % 90 for index in range(150)]
    arguments = batch([1 + (length % 20 == 0) * 9 for length in keys], keys)
    check(target, arguments, call(target, in_blocks(arguments, 8), causal=True), causal=True)


def test_slices_of_one_projection_need_no_copy_of_their_own(target):
    qkv = target.tensor(random_values((30, 10, 16)))
    q, k, v = qkv.split([6, 2, 2], 1)
    arguments = batch([30], [30]) | {
        "q": q.cpu().clone(),
        "k": k.cpu().clone(),
        "v": v.cpu().clone(),
    }
    starts = target.input(arguments["cu_seqlens_q"])
    target.call(varlen, q, k, v, starts, starts, 30, 30, q, causal=True)
    check(target, arguments, q, causal=True)
    assert_same_bits(qkv[:, 6:], torch.cat([arguments["k"], arguments["v"]], 1))


def test_new_lengths_in_the_same_buffers_are_no_miss(target):
    whole = batch([40], [200])
    given = in_blocks(whole, 16)
    misses = set()
    for queries, keys in [(40, 40), (1, 41), (1, 42), (7, 199), (0, 0)]:
        lengths = {"cu_seqlens_q": starts_of([queries]), "cu_seqlens_k": starts_of([keys])}
        lengths |= {"max_seqlen_q": queries, "max_seqlen_k": keys, "softmax_scale": 1 / (1 + keys)}
        out = call(target, given | lengths, causal=True)
        misses.add(hotops.cache_info().misses)
        check(target, whole | lengths, out, causal=True, softmax_scale=lengths["softmax_scale"])
    assert len(misses) == 1


def assert_refused(target, arguments, error, culprit):
    out = target.output(arguments["q"].shape, arguments["q"].dtype)
    with pytest.raises(error, match=f"^flash_attn_varlen_func: '{culprit}' .*expected"):
        call(target, arguments, out=out)


@pytest.mark.parametrize(
    "name, value, error",
    [
        ("q", torch.ones(5, 6, 16).double(), TypeError),
        ("q", torch.ones(1, 5, 6, 16), ValueError),
        ("q", torch.ones(5, 3, 16), ValueError),
        ("q", torch.ones(5, 6, 577), ValueError),
        ("k", torch.ones(9, 2, 16).double(), TypeError),
        ("v", torch.ones(9, 2, 16).half(), TypeError),
        ("k", torch.ones(3, 3, 2, 16), ValueError),
        ("v", torch.ones(9, 1, 16), ValueError),
        ("cu_seqlens_q", torch.ones(3), TypeError),
        ("cu_seqlens_q", starts_of([])[:0], ValueError),
        ("cu_seqlens_k", starts_of([9]), ValueError),
        ("alibi_slopes", torch.ones(6).half(), TypeError),
        ("alibi_slopes", torch.ones(2), ValueError),
        ("max_seqlen_q", -1, ValueError),
        ("dropout_p", 0.5, NotImplementedError),
        ("window_size", (1,), ValueError),
        ("window_size", (-2, 0), ValueError),
        ("softcap", -1.0, ValueError),
        ("softcap", math.nan, ValueError),
        ("softmax_lse", torch.ones(5, 6), ValueError),
        ("softmax_lse", torch.ones(6, 5).half(), TypeError),
        ("s_dmask", torch.ones(1), ValueError),
    ],
)
def test_bad_input(target, name, value, error):
    assert_refused(target, batch([2, 3], [4, 5]) | {name: value}, error, name)


@pytest.mark.parametrize(
    "block_size, name, value, error",
    [
        (None, "cu_seqlens_q", [0, 2, 6], IndexError),
        (None, "cu_seqlens_q", [-1, 2, 5], IndexError),
        (None, "cu_seqlens_q", [0, 3, 2], ValueError),
        (None, "cu_seqlens_k", [0, 4, 2**32 + 9], IndexError),
        (None, "cu_seqlens_k", [0, 4, -(2**63)], IndexError),
        (None, "cu_seqlens_k", [0, 4, 3], ValueError),
        (None, "max_seqlen_q", 2, ValueError),
        (None, "max_seqlen_k", 4, ValueError),
        (4, "cu_seqlens_k", [0, 4, 17], IndexError),
        (4, "cu_seqlens_k", [0, 4, 2**63 - 1], IndexError),
        (4, "block_table", [[0, 0, 0], [1, 4, 0]], IndexError),
        (4, "block_table", [[0, 0, 0], [1, -1, 0]], IndexError),
        (4, "block_table", [[0, 0, 0]], ValueError),
    ],
)
@pytest.mark.cpu_only("a device cannot read indices without waiting")
def test_a_bad_length_or_index_stops_the_first_sequence_too(target, block_size, name, value, error):
    arguments = batch([2, 3], [4, 5])
    arguments = in_blocks(arguments, block_size) if block_size else arguments
    value = torch.tensor(value) if isinstance(value, list) else value
    assert_refused(target, arguments | {name: value}, error, name)
