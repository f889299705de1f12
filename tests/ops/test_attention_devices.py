"""Attention where the host cannot read the lengths, and across the device kernels' thresholds."""

import pytest
import torch

import hotops
from support import INDICES, assert_same_bits, dtype_name, random_values, to_torch
from support.attention import (
    FLASH_FLOATS,
    attend_flash,
    paged,
    rotary_tables,
    starts_of,
    uses_tensor_cores,
)

pytestmark = pytest.mark.accelerator_only("the CPU reads lengths before it starts")
each_path = pytest.mark.parametrize(
    "queries, dtype",
    [(1, torch.float16), (20, torch.float32), (20, torch.bfloat16)],
    ids=["decode", "tiles", "tensor-cores"],
)
kvcache, varlen = hotops.flash_attn_with_kvcache, hotops.flash_attn_varlen_func


def tensors(dtype, queries, keys, heads=2, kv_heads=1, size=16):
    """`queries` and `keys` are the leading axes."""
    shapes = [(*queries, heads, size), (*keys, kv_heads, size), (*keys, kv_heads, size)]
    return [random_values(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def assert_nan(*results):
    assert all(to_torch(result).isnan().all() for result in results)


@pytest.mark.parametrize(
    "queries, group, size, keys",
    [
        (1, 1, 64, 1500),
        (1, 8, 128, 700),
        (1, 71, 8, 200),
        (1, 2, 256, 300),
        (4, 4, 72, 300),
        (17, 1, 64, 1300),
        (33, 4, 128, 150),
        (1, 9, 64, 700),
        (1, 32, 128, 300),
        (2, 131, 8, 70),
        (22, 3, 136, 600),
    ],
)
@pytest.mark.parametrize("dtype", FLASH_FLOATS, ids=dtype_name)
def test_every_kernel_with_a_split_context(target, dtype, queries, group, size, keys):
    q, k, v = tensors(dtype, (1, queries), (1, keys), group, 1, size)
    options = {"causal": True, "return_softmax_lse": True}
    out, lse = target.call(kvcache, *map(target.input, (q, k, v)), **options)
    tensor_cores = uses_tensor_cores(target, dtype, queries, group)
    attend_flash(q[0], k[0], v[0], causal=True).check(out[0], lse[0], tensor_cores=tensor_cores)


def test_a_prefill_keeps_its_tensor_cores_among_many_decodes(target):
    """Only they round the weights, so the same bits show the same path."""
    if not uses_tensor_cores(target, torch.float16, 40):
        pytest.skip("needs tensor cores")
    q, k, v = tensors(torch.float16, (100,), (100,))
    results = []
    for lengths in [40], [40] + [1] * 60:
        starts = target.input(starts_of(lengths))
        given = (target.input(x[: sum(lengths)]) for x in (q, k, v))
        results.append(target.call(varlen, *given, starts, starts, 40, 40, causal=True)[:40])
    assert_same_bits(*results)


@each_path
def test_a_graph_follows_the_lengths_past_their_stated_maximum(target, emulator, queries, dtype):
    q, k, v = tensors(dtype, (2 * queries,), (1200,))
    lengths = [target.tensor(starts_of([1, 1])) for _ in "qk"]
    out, stream = target.output(q.shape, dtype), emulator.stream()
    given = [*map(target.tensor, (q, k, v)), *lengths, 1, 1, out.tensor]
    with emulator.capture(stream) as graph:
        varlen(*given, causal=True, stream=stream)
    tensor_cores = uses_tensor_cores(target, dtype, queries, 2)
    for first_queries, first_keys in [(queries, 30), (2 * queries, 1200), (1, 700)]:
        lengths[0].copy_(torch.tensor([0, first_queries, len(q)]))
        lengths[1].copy_(torch.tensor([0, first_keys, len(k)]))
        graph.launch(stream)
        emulator.synchronize(stream)
        for rows, keys in [
            (slice(first_queries), slice(first_keys)),
            (slice(first_queries, None), slice(first_keys, None)),
        ]:
            expected = attend_flash(q[rows], k[keys], v[keys], causal=True)
            expected.check(out.read()[rows], tensor_cores=tensor_cores)


@pytest.mark.parametrize(
    "name, bad",
    [
        *(("cache_seqlens", bad) for bad in (12, -1, 2**63 - 1, -(2**63))),
        *(("cache_batch_idx", bad) for bad in (2, -1, 2**32)),
        *(("cache_leftpad", bad) for bad in (5, -1)),
    ],
)
@each_path
def test_a_bad_sequence_of_a_cache_stores_nothing_and_gets_nan(target, queries, dtype, name, bad):
    q, k, v = tensors(dtype, (2, queries), (2, 12))
    new = random_values((2, 1, 1, 16), dtype, 3)
    indices = {"cache_seqlens": [4, 4], "cache_batch_idx": [0, 1], "cache_leftpad": [0, 0]}
    indices[name][1] = bad
    given = {name: target.input(torch.tensor(values)) for name, values in indices.items()}
    caches, appended = [target.inout(x) for x in (k, v)], [target.input(new)] * 2
    out, lse = target.call(
        kvcache, target.input(q), *caches, *appended, **given, return_softmax_lse=True
    )
    k[0, 4] = v[0, 4] = new[0, 0]
    assert_same_bits(caches[0], k)
    assert_same_bits(caches[1], v)
    tensor_cores = uses_tensor_cores(target, dtype, queries, 2)
    attend_flash(q[0], k[0, :5], v[0, :5]).check(out[0], lse[0], tensor_cores=tensor_cores)
    assert_nan(out[1], lse[1])


@pytest.mark.parametrize("block_size", [None, 4])
@pytest.mark.parametrize("bad", [3, 21, 2**32 + 9, 2**63 - 1, -(2**63)])
@each_path
def test_a_sequence_with_bad_key_starts_gets_nan(target, queries, dtype, bad, block_size):
    q, k, v = tensors(dtype, (2 * queries,), (9,))
    expected, options = attend_flash(q[:queries], k[:4], v[:4]), {"return_attn_probs": True}
    if block_size:
        (k, table), (v, _) = (paged(x.split([4, 5]), block_size) for x in (k, v))
        options["block_table"] = target.input(table)
    given = map(target.input, (q, k, v, starts_of([queries] * 2), torch.tensor([0, 4, bad])))
    out, lse, _ = target.call(varlen, *given, max_seqlen_q=queries, max_seqlen_k=5, **options)
    expected.check(out[:queries], tensor_cores=uses_tensor_cores(target, dtype, queries, 2))
    assert_nan(out[queries:], lse[:, queries:])


@pytest.mark.parametrize(
    "starts", [[0, 1, 2**63 - 1], [-(2**63), 1, 2], [2, 1, 0], [0, 2**40, 1]], ids=str
)
@each_path
def test_bad_query_starts_stay_inside_the_tensors(target, queries, dtype, starts):
    q, k, v = tensors(dtype, (2 * queries,), (600,))
    given = map(target.input, (q, k, v, torch.tensor(starts), starts_of([300, 300])))
    out = target.inout(torch.zeros_like(q))
    target.call(varlen, *given, queries, 300, out, causal=True)
    assert out.read().isfinite().all()  # the guards around the inputs are NaN


@pytest.mark.parametrize("index_dtype", INDICES, ids=dtype_name)
@pytest.mark.parametrize("bad", [3, -1, -(2**31)])
@each_path
def test_a_bad_block_gives_nan_and_is_not_written(target, queries, dtype, bad, index_dtype):
    q, k, v = tensors(dtype, (1, queries), (3, 4))
    caches, new = [target.inout(x) for x in (k, v)], target.input(k[:1, :1])
    table = target.input(torch.tensor([[2, bad]], dtype=index_dtype))
    out = target.call(
        kvcache, target.input(q), *caches, new, new, cache_seqlens=6, block_table=table
    )
    for cache in caches:
        cache.assert_unchanged()
    assert_nan(out)


@each_path
def test_a_bad_block_spoils_only_a_sequence_that_reads_it(target, queries, dtype):
    """The context is long enough to be split, and the bad block is in one of its pieces."""
    q, k, v = tensors(dtype, (2, queries), (40, 16))
    table = torch.arange(40).repeat(2, 1).index_fill(1, torch.tensor([30]), -1)
    given = {"cache_seqlens": torch.tensor([480, 640]), "block_table": table}
    placed = {name: target.input(each) for name, each in given.items()}
    out, lse = target.call(
        kvcache, *map(target.input, (q, k, v)), **placed, return_softmax_lse=True
    )
    expected = attend_flash(q[0], k[:30].flatten(0, 1), v[:30].flatten(0, 1))
    expected.check(out[0], lse[0], tensor_cores=uses_tensor_cores(target, dtype, queries, 2))
    assert_nan(out[1], lse[1])


def test_a_position_beyond_the_rotary_tables_gives_nan(target):
    q, k, v = tensors(torch.float32, (1, 1), (1, 12))
    new = random_values((1, 1, 1, 16), seed=3)
    caches = [target.inout(x) for x in (k, v)]
    given = map(target.input, (new, new, *rotary_tables(11, 8)))
    out = target.call(
        kvcache, target.input(q), *caches, *given, cache_seqlens=target.input(torch.tensor([11]))
    )
    assert_same_bits(caches[0].read()[0, :11], k[0, :11])
    assert_nan(out, caches[0].read()[0, 11, :, :8])
