"""Attention across threads, addresses and large sizes."""

import sys

import numpy as np
import pytest
import torch

import hotops
from support import Layout, assert_same_bits, dtype_name, random_values, run_python
from support.attention import FLASH_FLOATS, attend_flash, paged, starts_of


@pytest.mark.operator("flash_attn_varlen_func")
@pytest.mark.parametrize(
    "queries, keys",
    [([1], [3000]), ([300], [400]), ([1, 90, 2, 1], [700, 130, 300, 40])],
    ids=["decode", "prefill", "mixed"],
)
@pytest.mark.parametrize("dtype", FLASH_FLOATS, ids=dtype_name)
def test_the_same_bits_for_any_threads_address_and_strides(target, dtype, queries, keys):
    kv_heads = target.sized(5, 1)
    q = random_values((sum(queries), 3 * kv_heads, 64), dtype, 1)
    (k, table), (v, _) = (
        paged(random_values((sum(keys), kv_heads, 64), dtype, seed).split(keys), 16)
        for seed in (2, 3)
    )
    indices = [target.input(x) for x in (starts_of(queries), starts_of(keys))]
    options = {"max_seqlen_q": max(queries), "max_seqlen_k": max(keys), "window_size": (2500, 0)}

    def results(threads, layout):
        hotops.set_num_threads(threads)
        placed = [target.input(x, layout) for x in (q, k, v)]
        return target.call(
            hotops.flash_attn_varlen_func,
            *placed,
            *indices,
            block_table=target.input(table),
            return_attn_probs=True,
            **options,
        )

    expected = results(1, Layout())
    others = [(2, Layout(offset=1)), (3, Layout(innermost=(-1, -3))), (16, Layout(stepped=(-1,)))]
    for threads, layout in others:
        for got, first in zip(results(threads, layout), expected, strict=True):
            assert_same_bits(got, first)


@pytest.mark.operator("flash_attn_with_kvcache")
def test_threads_share_a_long_append(target):
    q = random_values((2, 1, 8, 64), seed=1)
    k, v = (random_values((2, 200, 4, 64), seed=seed) for seed in (2, 3))
    hotops.set_num_threads(3)
    caches = [target.inout(torch.zeros_like(k)) for _ in "kv"]
    new = map(target.input, (k, v))
    out = target.call(
        hotops.flash_attn_with_kvcache, target.input(q), *caches, *new, cache_seqlens=0
    )
    assert_same_bits(caches[0], k)
    assert_same_bits(caches[1], v)
    attend_flash(q[1], k[1], v[1]).check(out[1])


@pytest.mark.parametrize("queries", [1, 20])
def test_blocks_beyond_two_to_the_31_elements(queries):
    # Zeros that are never written take no memory.
    blocks = 2**31 // (16 * 64) + 2
    cache = torch.from_numpy(np.zeros((blocks, 16, 1, 64), np.float16))
    q, rows = random_values((1, queries, 1, 64), torch.float16), torch.tensor([[blocks - 1, 0]])
    cache[rows[0]] = random_values((2, 16, 1, 64), torch.float16, 1)
    out = hotops.flash_attn_with_kvcache(q, cache, cache, block_table=rows.int())
    keys = cache[rows[0]].flatten(0, 1)
    attend_flash(q[0], keys, keys).check(out[0])


@pytest.mark.parametrize("queries", [1, 20])
def test_positions_beyond_two_to_the_31(target, queries):
    if target.is_composed:
        pytest.skip("the support table limits attention to 2**29 tokens")
    q, row = random_values((1, queries, 2, 8)), random_values((1, 1, 1, 8), seed=1)
    cache, slopes = target.tensor(row).expand(1, 2**33, 1, 8), torch.tensor([0.5, 0.01])
    options = {"window_size": (200, 3), "alibi_slopes": target.input(slopes)}
    out, lse = target.call(
        hotops.flash_attn_with_kvcache,
        target.input(q),
        cache,
        cache,
        **options,
        return_softmax_lse=True,
    )
    last = row[0].expand(300, 1, 8)
    attend_flash(q[0], last, last, slopes, window_size=(200, 3)).check(out[0], lse[0])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_memory_is_not_quadratic():
    finished = run_python(
        """
        import re
        import numpy as np
        import hotops

        def peak_kib():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

        x, out, mask = np.ones((8192, 8), "f"), np.ones((8192, 8), "f"), np.ones(8192, bool)
        before = peak_kib()
        hotops.scaled_dot_product_attention(x, x, x, mask, out=out)
        hotops.scaled_dot_product_attention(x, x, x, is_causal=True, out=out)
        print(peak_kib() - before)
        """,
        HOTOPS_NUM_THREADS="2",
    )
    # Even one bit for each score would take 8 MiB.
    assert int(finished.stdout) < 8 * 1024
