"""Sinks, values of their own size, large heads, and caches that are narrower than the queries."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import FLOATS, assert_same_bits, dtype_name, layouts, random_values, to_torch
from support.attention import (
    FLASH_FLOATS,
    FLOAT8S,
    assert_same_values,
    attend,
    attend_flash,
    cached_as,
    dtype_pairs,
    flash_options,
    paged,
    rotary_tables,
    starts_of,
    uses_tensor_cores,
)

kvcache, varlen = hotops.flash_attn_with_kvcache, hotops.flash_attn_varlen_func
sdpa = hotops.scaled_dot_product_attention
of_kvcache, of_varlen, of_sdpa = (pytest.mark.operator(f.__name__) for f in (kvcache, varlen, sdpa))

any_dtypes = st.tuples(st.sampled_from(FLASH_FLOATS), st.sampled_from(FLOAT8S)) | dtype_pairs
size_pairs = st.sampled_from([(16, 16), (7, 20), (64, 8), (192, 128), (576, 512), (40, 576)])
query_counts = st.sampled_from([1, 1, 2, 19])
key_counts = st.sampled_from([1, 33, 70, 140, 0])


class Layer:
    """Draws a layer's sizes, and the keyword arguments that the three operators share."""

    def __init__(self, target, draw, batch, dtypes):
        self.dtype, self.kept = dtypes
        self.kv_heads, self.group = draw(st.integers(1, 2)), draw(st.sampled_from([1, 3, 8]))
        self.heads, self.sizes = self.kv_heads * self.group, draw(size_pairs)
        self.given, self.sinks = {}, None
        if draw(st.sampled_from([True, True, False])):
            sinks = random_values((self.heads,), draw(st.sampled_from(target.floats)), 7, scale=3)
            sinks[0] = draw(st.sampled_from([1.5, -math.inf, 200]))
            self.given["sinks"] = target.input(sinks, draw(layouts()))
            self.sinks = self.given["sinks"].initial
        shapes = [(batch, self.kv_heads), (self.kv_heads,), (batch, 1), (), None]
        self.scales = []  # [batch, 1, kv_heads, 1]
        for seed, name in enumerate(["k_descale", "v_descale"]):
            scales = torch.ones(())
            if self.kept in FLOAT8S and (shape := draw(st.sampled_from(shapes))) is not None:
                scales = random_values(shape, seed=seed).abs() / 2 + 0.02
                self.given[name] = target.input(scales, draw(layouts()))
                scales = self.given[name].initial
            self.scales.append(scales.expand(batch, self.kv_heads)[:, None, :, None])

    def queries(self, *shape):
        return random_values((*shape, self.heads, self.sizes[0]), self.dtype, 1)

    def tokens(self, *shape, dtype=torch.float32, seed=2):
        """Keys, and values."""
        return [
            random_values((*shape, self.kv_heads, size), dtype, seed + index)
            for index, size in enumerate(self.sizes)
        ]

    def expected(self, index, q, k, v, **options):
        k, v = (x.double() * scales[index] for x, scales in zip((k, v), self.scales, strict=True))
        return attend_flash(q, k, v, sinks=self.sinks, **options)

    def may_round(self, target, queries):
        return uses_tensor_cores(target, self.dtype, queries, self.group)


@of_kvcache
@settings(max_examples=25)
@given(data=st.data(), dtypes=any_dtypes, queries=query_counts)
def test_appending_and_attending(target, data, dtypes, queries):
    draw, options = data.draw, data.draw(flash_options())
    cached, new = [draw(key_counts), draw(key_counts)], draw(st.sampled_from([queries, 0]))
    layer = Layer(target, draw, 2, dtypes)
    q, tokens = layer.queries(2, queries), layer.tokens(2, new, dtype=layer.dtype, seed=4)
    rows = [x.to(layer.kept) for x in layer.tokens(2, max(cached) + new)]
    caches = [target.inout(x.flip(0), draw(layouts(writable=True))) for x in rows]
    given = {"cache_seqlens": torch.tensor(cached), "cache_batch_idx": torch.tensor([1, 0])}
    given |= dict(zip("kv", tokens, strict=True)) if new else {}
    given = {name: target.input(x) for name, x in given.items()} | layer.given

    out, lse = target.call(
        kvcache, target.input(q), *caches, **given, **options, return_softmax_lse=True
    )

    for index, end in enumerate(cached):
        for own, appended, scales in zip(rows, tokens, layer.scales, strict=True):
            own[index, end : end + new] = cached_as(appended[index], layer.kept, scales[index])
        expected = layer.expected(
            index, q[index], *(x[index, : end + new] for x in rows), **options
        )
        rounds = layer.may_round(target, queries)
        expected.check(to_torch(out)[index], to_torch(lse)[index], tensor_cores=rounds)
    for cache, own in zip(caches, rows, strict=True):
        assert_same_bits(cache, own.flip(0))


@of_kvcache
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_an_appended_key_beyond_float16_is_not_skipped(target, dtype):
    q, v = (target.input(torch.ones(1, 1, 1, 16, dtype=dtype)) for _ in "qv")
    k = target.input(torch.full((1, 1, 1, 16), -7e4).to(dtype))
    caches = (target.inout(torch.ones(1, 4, 1, 16, dtype=torch.float16)) for _ in "kv")
    out = target.call(kvcache, q, *caches, k=k, v=v, cache_seqlens=2)
    assert to_torch(out).isnan().all()


@of_varlen
@settings(max_examples=25)
@given(data=st.data(), dtypes=any_dtypes, queries=query_counts)
def test_a_ragged_batch(target, data, dtypes, queries):
    draw, options = data.draw, data.draw(flash_options())
    counts, lengths = [queries, 1], [draw(key_counts), draw(key_counts)]
    layer = Layer(target, draw, 2, dtypes)
    q, rows = layer.queries(queries + 2), layer.tokens(sum(lengths))  # the last is in no sequence
    rows = [x.to(layer.kept) for x in rows]
    caches, given = rows, dict(layer.given)
    if block_size := draw(st.sampled_from([None, 3, 16])):
        (k, table), (v, _) = (paged(x.float().split(lengths), block_size) for x in rows)
        caches, given["block_table"] = (k.to(layer.kept), v.to(layer.kept)), target.input(table)
    caches = [target.input(x, draw(layouts(writable=True))) for x in caches]
    starts = [target.input(starts_of(x)) for x in (counts, lengths)]
    given |= {"max_seqlen_q": queries, "max_seqlen_k": 140, "return_attn_probs": True}

    results = target.call(varlen, target.input(q), *caches, *starts, **given, **options)

    out, lse = to_torch(results[0]), to_torch(results[1])
    for index, own in enumerate([slice(queries), slice(queries, queries + 1)]):
        expected = layer.expected(
            index, q[own], *(x.split(lengths)[index] for x in rows), **options
        )
        expected.check(out[own], lse[:, own], tensor_cores=layer.may_round(target, len(q)))
    assert not out[-1].any()
    assert (lse[:, -1] == -math.inf).all()


@of_sdpa
@settings(max_examples=25)
@given(data=st.data(), dtypes=any_dtypes, queries=query_counts)
def test_a_dense_batch(target, data, dtypes, queries):
    draw, keys = data.draw, data.draw(key_counts)
    layer = Layer(target, draw, 2, dtypes)
    batch = draw(st.sampled_from([(2,), (2, 2)]))
    q, rows = layer.queries(*batch, queries), [x.to(layer.kept) for x in layer.tokens(*batch, keys)]
    seen, given = torch.ones(queries, keys, dtype=torch.bool), dict(layer.given)
    if draw(st.booleans()):
        seen, given["is_causal"] = seen.tril(), True
    elif draw(st.booleans()):
        given["attn_mask"] = target.input(seen := random_values(seen.shape, torch.bool))
    tensors = [target.input(x.transpose(-2, -3), draw(layouts(writable=True))) for x in (q, *rows)]

    out = target.call(sdpa, *tensors, **given, enable_gqa=True)

    k, v = (
        (x.double() * scales).repeat_interleave(layer.group, -2).transpose(-2, -3)
        for x, scales in zip(rows, layer.scales, strict=True)
    )
    expected = attend(q.transpose(-2, -3), k, v, seen.double().log(), sinks=layer.sinks)
    is_torchs = target.implementation == hotops.TORCH_IMPLEMENTATION
    expected.check(out, tensor_cores=is_torchs or layer.may_round(target, queries))


@of_sdpa
@pytest.mark.cpu_only("a device has no float64")
@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("dtype", [FLOATS[1], FLOATS[3]], ids=dtype_name)
def test_sinks_in_float64(target, queries, dtype):
    q, k, v = (random_values((2, n, 8), torch.float64, n) for n in (queries, 40, 40))
    sinks = random_values((2,), dtype)
    attend(q, k, v, sinks=sinks).check(target.call(sdpa, q, k, v, sinks=sinks))


@of_kvcache
@pytest.mark.parametrize(
    "heads, dtype, kept",
    [
        (16, torch.float32, torch.float32),
        (128, torch.bfloat16, torch.bfloat16),
        (18, torch.float16, torch.float8_e4m3fn),
    ],
)
def test_latent_attention(target, heads, dtype, kept):
    keys = target.sized(300, 40)
    q, latents = random_values((1, heads, 576), dtype, 1), random_values((keys, 1, 576)).to(kept)
    blocks, table = paged([latents.float()], 16)
    cache = target.tensor(blocks.to(kept))
    given = {"block_table": target.input(table), "cache_seqlens": keys, "softmax_scale": 0.07}
    out = target.call(kvcache, target.input(q[None]), cache, cache[..., :512], **given)
    expected = attend_flash(q, latents.float(), latents.float()[..., :512], softmax_scale=0.07)
    expected.check(out[0], tensor_cores=uses_tensor_cores(target, dtype, 1, heads))


@of_sdpa
@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("dtype", FLOAT8S, ids=dtype_name)
def test_every_float8_is_read_exactly(target, queries, dtype):
    values = torch.arange(256, dtype=torch.uint8).view(dtype)[None]
    q, k = torch.zeros(queries, 1), torch.zeros(1, 1).to(dtype)
    out = target.call(sdpa, *map(target.input, (q, k, values)))
    assert_same_values(to_torch(out) + 0, values.float().expand(queries, 256) + 0)


@of_kvcache
@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("options", [{}, {"softcap": 30.0}, {"sinks": torch.zeros(2)}], ids=str)
@pytest.mark.parametrize(
    "kept, name, size",
    [
        (torch.float16, "k", -7e4),
        (torch.float16, "v", 7e4),
        (torch.bfloat16, "k", -3.4e38),
        (torch.float8_e5m2, "k", -math.inf),
        (torch.float8_e4m3fn, "k", -math.inf),
    ],
)
def test_what_a_cache_cannot_hold_spoils_just_the_queries_that_see_it(
    target, queries, options, kept, name, size
):
    """The key's score is negative, so as an infinity it would have been skipped."""
    new, bad = 40, 30
    q = random_values((1, queries, 2, 16)).abs()
    tokens = {n: random_values((1, new, 1, 16), seed=seed) for seed, n in enumerate("kv")}
    tokens[name][0, bad, 0, 3] = size
    caches = [target.inout(torch.zeros(1, 50, 1, 16).to(kept)) for _ in "kv"]
    given = {n: target.input(x) if torch.is_tensor(x) else x for n, x in (tokens | options).items()}
    out = target.call(kvcache, target.input(q), *caches, **given, cache_seqlens=0, causal=True)
    spoiled = to_torch(out)[0].isnan()
    sees_it = torch.arange(new - queries, new) >= bad
    assert torch.equal(spoiled[..., 3].all(1), sees_it)
    assert torch.equal(spoiled.flatten(1).any(1), sees_it)

    given = {n: x for n, x in given.items() if n in options}
    past = target.call(
        kvcache, target.input(q[:, :1]), *caches, **given, cache_seqlens=new, window_size=(8, 0)
    )
    assert to_torch(past).isfinite().all()


@of_kvcache
def test_a_key_that_rotates_out_of_float16_gives_nan(target):
    """Its score is negative there."""
    q, k = torch.tensor([[[[1, -1]]]]).half(), torch.tensor([[[[-6e4, 6e4]]]]).half()
    caches = [target.inout(torch.zeros(1, 2, 1, 2).half()) for _ in "kv"]
    tables = map(target.input, rotary_tables(2, 1))
    tensors = target.input(q), *caches, target.input(k), target.input(q), *tables
    assert to_torch(target.call(kvcache, *tensors, cache_seqlens=1)).isnan().all()


@of_kvcache
@pytest.mark.parametrize(
    "change, error",
    [
        ({"sinks": torch.ones(2)}, ValueError),
        ({"sinks": torch.ones(3, 4)}, ValueError),
        ({"sinks": torch.ones(4).int()}, TypeError),
        ({"k_descale": torch.ones(3, 4)}, ValueError),
        ({"v_descale": torch.ones(3)}, ValueError),
        ({"v_descale": torch.ones(2).half()}, TypeError),
        ({"v_cache": torch.ones(3, 5, 2, 8).to(FLOAT8S[1])}, TypeError),
        ({"v_cache": torch.ones(3, 5, 2, 577).to(FLOAT8S[0])}, ValueError),
        ({"v": torch.ones(3, 1, 2, 9), "k": torch.ones(3, 1, 2, 8)}, ValueError),
        ({"q": torch.ones(3, 1, 4, 8).to(FLOAT8S[0])}, TypeError),
        (
            {"k_descale": torch.ones(2)}
            | dict.fromkeys(["k_cache", "v_cache"], torch.ones(3, 5, 2, 8)),
            ValueError,
        ),
    ],
)
def test_bad_input(target, change, error):
    caches = dict.fromkeys(["k_cache", "v_cache"], torch.ones(3, 5, 2, 8).to(FLOAT8S[0]))
    given = {"q": torch.ones(3, 1, 4, 8)} | caches | change
    with pytest.raises(error, match=f"^flash_attn_with_kvcache: '{next(iter(change))}' .*expected"):
        target.call(kvcache, **{n: target.input(x) for n, x in given.items()}, cache_seqlens=0)
