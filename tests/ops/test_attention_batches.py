"""On the CPU, a sequence's result has the same bits whatever else is in the call."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import assert_same_bits, random_values
from support.attention import dtype_pairs, flash_options, paged, starts_of

pytestmark = pytest.mark.cpu_only("a device cuts contexts by the size of the batch")

# Long enough to be cut into several pieces.
lengths = st.sampled_from([1, 31, 64, 100, 257, 700, 1500, 3100])


def sequence(queries, keys, shape, dtypes, seed):
    kv_heads, group, size = shape
    q = random_values((queries, kv_heads * group, size), dtypes[0], seed)
    return q, *random_values((2, keys, kv_heads, size), dtypes[1], seed + 1)


def by_head(cache):
    return cache.transpose(1, 2).contiguous().transpose(1, 2)


def side_by_side(k, v):
    return by_head(torch.cat([k, v], -1)).chunk(2, -1)


@pytest.mark.operator("flash_attn_varlen_func")
@given(
    data=st.data(),
    own=st.tuples(st.sampled_from([1, 1, 1, 1, 3, 40]), lengths),
    others=st.lists(st.tuples(st.sampled_from([0, 1, 1, 2, 60]), lengths), max_size=3),
    crowd=st.sampled_from([0, 7, 140]),
    shape=st.tuples(st.integers(1, 3), st.sampled_from([1, 3, 7]), st.sampled_from([16, 20, 64])),
    dtypes=dtype_pairs,
    options=flash_options(),
)
def test_alone_or_in_any_batch(target, data, own, others, crowd, shape, dtypes, options):
    draw = data.draw
    q, k, v = sequence(*own, shape, dtypes, 1)
    hotops.set_num_threads(1)
    alone, alone_lse = hotops.flash_attn_with_kvcache(
        q[None], k[None], v[None], return_softmax_lse=True, **options
    )

    batch = [sequence(*each, shape, dtypes, 3) for each in others]
    batch += [sequence(1, 5, shape, dtypes, 5)] * crowd
    batch.insert(place := draw(st.integers(0, len(batch))), (q, k, v))
    qs, ks, vs = zip(*batch, strict=True)
    page_size, seed = draw(st.sampled_from([3, 16, 64])), draw(st.integers(0, 9))
    (keys, table), (values, _) = paged(ks, page_size, seed), paged(vs, page_size, seed)
    caches = draw(
        st.sampled_from([lambda *both: both, lambda *both: map(by_head, both), side_by_side])
    )(keys, values)
    slack = draw(st.sampled_from([0, 1000]))
    starts = starts_of(map(len, qs))
    hotops.set_num_threads(draw(st.sampled_from([1, 2, 5])))
    out, lse, _ = hotops.flash_attn_varlen_func(
        torch.cat(qs),
        *caches,
        starts,
        starts_of(map(len, ks)),
        block_table=torch.nn.functional.pad(table, (0, slack), value=-1),
        max_seqlen_q=max(map(len, qs)) + slack,
        max_seqlen_k=max(map(len, ks)) + slack,
        return_attn_probs=True,
        **options,
    )
    rows = slice(starts[place], starts[place + 1])
    assert_same_bits(out[rows], alone[0])
    assert_same_bits(lse[:, rows], alone_lse[0])


@pytest.mark.operator("flash_attn_with_kvcache")
@pytest.mark.parametrize("kept", [torch.bfloat16, torch.float8_e4m3fn])
def test_a_latent_sequence_with_sinks(target, kept):
    q, sinks = random_values((3, 1, 18, 576)), random_values((18,))
    cache = random_values((3, 300, 1, 576), seed=1).to(kept)

    def attend(rows, threads):
        hotops.set_num_threads(threads)
        given = {"cache_seqlens": torch.tensor([5, 300, 170])[rows], "sinks": sinks}
        return hotops.flash_attn_with_kvcache(q[rows], cache[rows], cache[rows, ..., :512], **given)

    for threads in (1, 5):
        assert_same_bits(attend(slice(1, 2), threads)[0], attend(slice(3), 2)[1])


@pytest.mark.operator("scaled_dot_product_attention")
@pytest.mark.parametrize("masked", [False, True])
def test_an_entry_of_a_dense_batch(target, masked):
    q = random_values((70, 2, 1, 16), seed=1)
    k, v = random_values((2, 70, 2, 600, 16), seed=2)
    mask = random_values((600,), torch.bool) if masked else None
    together = hotops.scaled_dot_product_attention(q, k, v, mask)
    assert_same_bits(together[33], hotops.scaled_dot_product_attention(q[33], k[33], v[33], mask))
