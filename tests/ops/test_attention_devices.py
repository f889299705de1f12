"""Attention where the host cannot read the lengths, and across the device kernels' thresholds."""

import math

import pytest
import torch

import hotops
from support import INDICES, Layout, assert_same_bits, dtype_name, random_values, to_torch
from support.attention import (
    FLASH_FLOATS,
    FLOAT8S,
    assert_same_values,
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
    ids=["decode", "tiles", "16-bit-tiles"],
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


@pytest.mark.own_kernels("the cases follow their thresholds")
@pytest.mark.parametrize(
    "queries, group, key_size, value_size, keys",
    [
        (1, 3, 64, 48, 330),
        (2, 8, 112, 128, 200),
        (1, 1, 192, 128, 150),
        (2, 3, 576, 512, 100),
        (9, 2, 16, 64, 150),
        (35, 1, 128, 80, 150),
        (18, 2, 192, 128, 140),
        (17, 1, 144, 256, 70),
        (9, 4, 272, 576, 70),
    ],
)
@pytest.mark.parametrize(
    "dtype, kept",
    [
        (torch.float32, torch.float32),
        (torch.bfloat16, torch.float8_e4m3fn),
        (torch.float16, torch.float8_e5m2),
    ],
    ids=dtype_name,
)
def test_every_kernel_with_sinks_and_two_head_sizes(
    target, dtype, kept, queries, group, key_size, value_size, keys
):
    q, sinks = random_values((queries, group, key_size), dtype), random_values((group,), scale=3)
    k, v = (random_values((keys, 1, n), seed=n).to(kept).float() for n in (key_size, value_size))
    (key_blocks, table), (value_blocks, _) = paged([k], 16), paged([v], 16)
    given = {"block_table": table, "sinks": sinks}
    if kept in FLOAT8S:
        given |= {"k_descale": torch.tensor(0.75), "v_descale": torch.tensor(3.0)}
        k, v = k * 0.75, v * 3
    given = {name: target.input(x) for name, x in given.items()}
    given |= {"cache_seqlens": keys, "causal": True, "return_softmax_lse": True}

    def results(layout):
        placed = (q[None], key_blocks.to(kept), value_blocks.to(kept))
        return target.call(kvcache, *(target.input(x, layout) for x in placed), **given)

    out, lse = results(Layout())
    expected = attend_flash(q, k, v, causal=True, sinks=sinks)
    expected.check(out[0], lse[0], tensor_cores=uses_tensor_cores(target, dtype, queries, group))
    if kept == torch.float8_e4m3fn:
        assert_same_bits(results(Layout(offset=1))[0], out)


@pytest.mark.own_kernels("the cases follow their thresholds")
@pytest.mark.parametrize(
    "heads, dtype, kept",
    [(8, torch.float16, torch.float16), (12, torch.bfloat16, torch.float8_e4m3fn)],
)
def test_values_that_lie_in_the_keys_give_the_bits_of_a_copy(target, heads, dtype, kept):
    """The last key is NaN, which only the last query sees."""
    q, latents = (
        random_values((2, heads, 576), dtype),
        random_values((100, 1, 576), seed=1).to(kept),
    )
    latents = latents.float().index_fill(0, torch.tensor([99]), math.nan)
    blocks, table = paged([latents], 16)
    cache, copy = (target.tensor(blocks.to(kept)) for _ in range(2))
    given = {"block_table": target.input(table), "cache_seqlens": 100, "causal": True}
    out, expected = (
        to_torch(target.call(kvcache, target.input(q[None]), cache, x[..., :512], **given))[0]
        for x in (cache, copy)
    )
    assert_same_values(out, expected)
    first = attend_flash(q[:1], latents[:99], latents[:99, :, :512])
    first.check(out[:1], tensor_cores=uses_tensor_cores(target, dtype, 2, heads))
    assert_nan(out[1])


@pytest.mark.parametrize("kept", FLOAT8S, ids=dtype_name)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_name)
def test_every_float8_is_read_exactly_under_16_bits(target, dtype, kept):
    v = torch.arange(256, dtype=torch.uint8).view(kept).view(1, 1, 1, 256)
    q, k = torch.zeros(1, 1, 1, 16, dtype=dtype), torch.zeros(1, 1, 1, 16).to(kept)
    out = target.call(kvcache, *map(target.input, (q, k, v)))
    assert_same_values(to_torch(out) + 0, v.float() + 0)


@pytest.mark.parametrize("counts", [[1, 0, 40, 2, 1], [3, 1, 1, 9, 2, 1]], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=dtype_name)
def test_long_decodes_beside_a_prefill(target, dtype, counts):
    """The first token and the last two are in no sequence."""
    lengths = [1100, 5, 60, 70, 600, 0][: len(counts)]
    q, k, v = tensors(dtype, (sum(counts) + 3,), (sum(lengths),))
    starts, sinks = starts_of(counts) + 1, torch.tensor([1.0, 6.0])
    given = map(target.input, (q, k, v, starts, starts_of(lengths)))
    options = {"max_seqlen_q": 40, "max_seqlen_k": 1100, "causal": True, "return_attn_probs": True}
    results = target.call(varlen, *given, **options, sinks=target.input(sinks))
    out, lse = map(to_torch, results[:2])
    tensor_cores = uses_tensor_cores(target, dtype, 40, 2)
    for index, own in enumerate(zip(k.split(lengths), v.split(lengths), strict=True)):
        rows = slice(starts[index], starts[index + 1])
        expected = attend_flash(q[rows], *own, causal=True, sinks=sinks)
        expected.check(out[rows], lse[:, rows], tensor_cores=tensor_cores)
    assert not out[[0, -2, -1]].any()
    assert (lse[:, [0, -2, -1]] == -math.inf).all()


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
