"""flash_attn_with_kvcache against float64."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import (
    INDICES,
    assert_close,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    to_torch,
)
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
    rotary_tables,
    uses_tensor_cores,
)

pytestmark = pytest.mark.operator("flash_attn_with_kvcache")
kvcache = hotops.flash_attn_with_kvcache


def rotate(x, positions, cos, sin, interleaved):
    """`[tokens, heads, head_size]` in float64, each pair turned as a complex number."""
    pairs = cos.shape[1]
    real = slice(0, 2 * pairs, 2) if interleaved else slice(0, pairs)
    imaginary = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)
    x = x.double().clone()
    turns = torch.complex(cos.double(), sin.double())[positions, None]
    turned = torch.complex(x[..., real], x[..., imaginary]) * turns
    x[..., real], x[..., imaginary] = turned.real, turned.imag
    return x


def step(dtype=torch.float32, batch=2, queries=1, slots=12, new=1, heads=6, kv_heads=2, size=16):
    shapes = dict(
        q=(batch, queries, heads, size),
        **dict.fromkeys(["k_cache", "v_cache"], (batch, slots, kv_heads, size)),
        **dict.fromkeys("kv" if new else "", (batch, new, kv_heads, size)),
    )
    return {n: random_values(shape, dtype, seed) for seed, (n, shape) in enumerate(shapes.items())}


def place(target, arguments):
    def placed(name, value):
        is_written = name.endswith("_cache") and arguments.get("k") is not None
        return (target.inout if is_written else target.input)(value)

    return {n: placed(n, x) if torch.is_tensor(x) else x for n, x in arguments.items()}


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", FLASH_FLOATS, ids=dtype_name)
def test_decoding_token_by_token_equals_causal_attention(target, dtype):
    whole = step(dtype, batch=1, queries=70, slots=80, new=70, heads=9, kv_heads=3, size=64)
    caches = [target.inout(torch.full_like(whole["k_cache"], math.nan)) for _ in "kv"]
    outs, misses = [], set()
    for at in range(70):
        q, k, v = (target.input(whole[name][:, at : at + 1]) for name in "qkv")
        outs.append(to_torch(target.call(kvcache, q, *caches, k, v, cache_seqlens=at))[0])
        misses.add(hotops.cache_info().misses)
    expected = attend_flash(*(whole[name][0] for name in "qkv"), causal=True)
    expected.check(torch.cat(outs), tensor_cores=uses_tensor_cores(target, dtype, 1, 3))
    assert len(misses) == 1


@settings(max_examples=150)
@given(
    data=st.data(),
    cached=st.lists(key_counts, min_size=1, max_size=3),
    queries=query_counts,
    dtypes=dtype_pairs,
    block_size=st.sampled_from([None, None, 1, 3, 16, 256]),
    options=flash_options(),
)
def test_any_cache_layout_and_option(target, data, cached, queries, dtypes, block_size, options):
    draw, batch, (dtype, cache_dtype) = data.draw, len(cached), dtypes
    kv_heads, size = draw(st.integers(1, 3)), draw(head_sizes)
    heads, new = kv_heads * draw(group_sizes), draw(st.sampled_from([0, 1, queries, queries]))
    values = step(dtype, batch, queries, max(cached) + new + 1, new, heads, kv_heads, size)
    given = {n: target.input(x, draw(layouts())) for n, x in values.items() if len(n) == 1}

    def give_indices(name, indices):
        indices = torch.as_tensor(indices).to(draw(st.sampled_from(INDICES)))
        given[name] = target.input(indices, draw(layouts(writable=True)))

    give_indices("cache_seqlens", cached)
    rows, padding = list(range(batch)), [0] * batch
    if draw(st.booleans()):
        give_indices("cache_batch_idx", rows := draw(st.permutations(rows)))
    if draw(st.booleans()):
        give_indices("cache_leftpad", padding := [draw(st.integers(0, n)) for n in cached])
    for name in ("k_cache", "v_cache"):
        cache = values[name].to(cache_dtype)
        for row, begin, end in zip(rows, padding, cached, strict=True):
            cache[row, :begin] = cache[row, end:] = math.nan
        if block_size:
            cache, table = paged(list(cache), block_size)
        given[name] = (target.inout if new else target.input)(cache, draw(layouts(writable=True)))
    if block_size:
        give_indices("block_table", table)
    rotary = None
    if new and draw(st.booleans()):
        pairs, interleaved = draw(st.integers(0, size // 2)), draw(st.booleans())
        positions = max(cached) + max(new, queries)
        tables = rotary_tables(positions, pairs, draw(st.sampled_from([dtype, torch.float32])))
        cos, sin = (target.input(table, draw(layouts(writable=True))) for table in tables)
        given |= {"rotary_cos": cos, "rotary_sin": sin, "rotary_interleaved": interleaved}
        rotary = (*tables, interleaved)
    slopes = [None] * batch
    if shape := draw(st.sampled_from([None, None, (heads,), (batch, heads)])):
        given["alibi_slopes"] = target.input(random_values(shape, seed=9).abs(), draw(layouts()))
        slopes = given["alibi_slopes"].initial.expand(batch, heads)
    out = target.output(values["q"].shape, dtype, draw(layouts(writable=True)))
    lse = target.output((batch, heads, queries), torch.float32, draw(layouts(writable=True)))

    target.call(kvcache, **given, **options, out=out, softmax_lse=lse)

    stored = [given[name].read() for name in ("k_cache", "v_cache")]
    tensor_cores = uses_tensor_cores(target, dtype, queries, heads // kv_heads)
    untouched = torch.ones(stored[0].shape[:2], dtype=torch.bool)
    for index, (row, begin, end) in enumerate(zip(rows, padding, cached, strict=True)):
        slots = torch.arange(end + new)
        where = (
            (table[row, slots // block_size], slots % block_size) if block_size else (row, slots)
        )
        k, v = (cache[where] for cache in stored)
        untouched[where] = slots < end
        q = given["q"].exact[index]
        if new:
            new_keys = given["k"].exact[index]
            expected = rotate(new_keys, slots[end:], *rotary) if rotary else new_keys
            assert_close(k[end:], expected, magnitude=new_keys.abs().max() * bool(rotary), slack=4)
            assert_same_bits(v[end:], given["v"].initial[index].to(cache_dtype))
        if rotary:
            is_local = options["causal"] or options.get("window_size", (-1, -1)) != (-1, -1)
            q = rotate(q, end + torch.arange(queries) * is_local, *rotary)
        expected = attend_flash(q, k[begin:], v[begin:], slopes[index], **options)
        expected.check(
            out.read()[index], lse.read()[index], tensor_cores=tensor_cores, rotated=bool(rotary)
        )
    for name, cache in zip(("k_cache", "v_cache"), stored, strict=True):
        assert_same_bits(cache[untouched], given[name].initial[untouched])


@pytest.mark.parametrize("lengths", [None, 0, 5, 12])
def test_one_length_for_all_or_the_whole_cache(target, lengths):
    values = step(new=0)
    options = {"cache_seqlens": lengths, "return_softmax_lse": True}
    out, lse = target.call(kvcache, **place(target, values), **options)
    for index, (q, k, v) in enumerate(zip(*values.values(), strict=True)):
        attend_flash(q, k[:lengths], v[:lengths]).check(out[index], lse[index])


def test_in_the_short_form_the_fourth_argument_is_the_output(target):
    values = step(batch=1, new=0)
    out = target.output(values["q"].shape, torch.float32)
    assert target.call(kvcache, *place(target, values).values(), out) is out.tensor
    attend_flash(*(x[0] for x in values.values())).check(out.read()[0])


def test_caches_that_are_only_read_may_be_shared_and_read_only(target):
    values = step(batch=3, new=0)
    cache = target.tensor(values["k_cache"][:1]).expand(3, -1, -1, -1)
    if target.is_cpu:
        cache = cache.numpy()
        cache.flags.writeable = False
    out = target.call(kvcache, target.input(values["q"]), cache, cache)
    for index, q in enumerate(values["q"]):
        attend_flash(q, values["k_cache"][0], values["k_cache"][0]).check(out[index])


def test_keys_and_values_may_interleave_in_one_buffer(target):
    values = step()
    both = target.tensor(torch.stack([values["k_cache"], values["v_cache"]], 3))
    given = place(target, values) | {"k_cache": both[:, :, :, 0], "v_cache": both[:, :, :, 1]}
    out = target.call(kvcache, **given, cache_seqlens=11)
    values["k_cache"][:, 11:], values["v_cache"][:, 11:] = values["k"], values["v"]
    assert_same_bits(both, torch.stack([values["k_cache"], values["v_cache"]], 3))
    attend_flash(*(values[name][1] for name in ("q", "k_cache", "v_cache"))).check(out[1])
    with pytest.raises(ValueError, match=r"'._cache' and '._cache' share memory"):
        target.call(kvcache, **given | {"v_cache": given["k_cache"]}, cache_seqlens=11)


@pytest.mark.parametrize(
    "name, indices, starts",
    [
        ("cache_batch_idx", [1, 1, 1], [2, 5, 3]),
        ("block_table", [[1, 0], [0, 1], [1, 0]], [2, 17, 3]),
    ],
)
def test_of_sequences_that_store_to_one_slot_the_last_wins(target, name, indices, starts):
    values = step(batch=3, new=4)
    given = place(
        target, values | {name: torch.tensor(indices), "cache_seqlens": torch.tensor(starts)}
    )
    target.call(kvcache, **given)
    for new in "kv":
        expected = values[f"{new}_cache"]
        for tokens, start in zip(values[new], starts, strict=True):
            expected[1, start % 12 :][:4] = tokens
        assert_same_bits(given[f"{new}_cache"], expected)


def test_the_number_of_splits_changes_nothing(target):
    given = place(target, step(slots=600, new=0))
    expected = target.call(kvcache, **given)
    for splits in (1, 7, 1000):
        assert_same_bits(target.call(kvcache, **given, num_splits=splits), expected)


def assert_refused(target, change, error, culprit):
    arguments = step() | {"cache_seqlens": torch.tensor([3, 4])} | change
    out = target.output(arguments["q"].shape, arguments["q"].dtype)
    with pytest.raises(error, match=f"^flash_attn_with_kvcache: '{culprit}' .*expected"):
        target.call(kvcache, **place(target, arguments), out=out)


def with_rotary(*sizes, **change):
    return dict(zip(["rotary_cos", "rotary_sin"], rotary_tables(*sizes), strict=True)) | change


@pytest.mark.parametrize(
    "change, error, culprit",
    [
        (step(torch.float64), TypeError, "q"),
        ({"q": torch.ones(2, 1, 6, 16).half()}, TypeError, "k_cache"),
        (step(torch.float16) | {"q": torch.ones(2, 1, 6, 16).bfloat16()}, TypeError, "k_cache"),
        (step(torch.float16) | {"q": torch.ones(2, 1, 6, 16)}, TypeError, "k"),
        (step(size=584), ValueError, "q"),
        (step(heads=5), ValueError, "q"),
        (step(kv_heads=0), ValueError, "q"),
        ({"q": torch.ones(2, 6, 16)}, ValueError, "q"),
        ({"q": torch.ones(2, 1, 6, 8)}, ValueError, "k_cache"),
        ({"q": torch.ones(3, 1, 6, 16), "cache_seqlens": 0}, ValueError, "k_cache"),
        ({"v_cache": torch.ones(2, 11, 2, 16)}, ValueError, "v_cache"),
        ({"v": None}, ValueError, "v"),
        ({"k": None}, ValueError, "k"),
        ({"k": torch.ones(2, 1, 6, 16)}, ValueError, "k"),
        ({"v": torch.ones(2, 1, 2, 16).half()}, TypeError, "v"),
        (step(new=13), ValueError, "k"),
        ({"cache_seqlens": None}, ValueError, "cache_seqlens"),
        ({"cache_seqlens": 12}, ValueError, "cache_seqlens"),
        ({"cache_seqlens": -1}, ValueError, "cache_seqlens"),
        ({"cache_seqlens": torch.tensor([1])}, ValueError, "cache_seqlens"),
        ({"cache_seqlens": torch.ones(2)}, TypeError, "cache_seqlens"),
        ({"cache_leftpad": torch.tensor([[0, 0]])}, ValueError, "cache_leftpad"),
        ({"block_table": torch.tensor([0, 1])}, ValueError, "block_table"),
        (with_rotary(12, 9), ValueError, "rotary_cos"),
        (with_rotary(12, 8, torch.float16), TypeError, "rotary_cos"),
        (with_rotary(12, 8, rotary_sin=None), ValueError, "rotary_sin"),
        (with_rotary(12, 8, rotary_sin=torch.ones(12, 4)), ValueError, "rotary_sin"),
        (with_rotary(12, 8, k=None, v=None), ValueError, "k"),
        (with_rotary(4, 8, cache_seqlens=4), ValueError, "cache_seqlens"),
        ({"num_splits": -1}, ValueError, "num_splits"),
        ({"softcap": math.inf}, ValueError, "softcap"),
        ({"softmax_lse": torch.ones(2, 1, 6)}, ValueError, "softmax_lse"),
    ],
)
def test_bad_input(target, change, error, culprit):
    assert_refused(target, change, error, culprit)


@pytest.mark.parametrize(
    "name, indices, more",
    [
        ("cache_seqlens", [3, 12], {}),
        ("cache_seqlens", [3, -1], {}),
        ("cache_seqlens", [3, 2**63 - 1], {}),
        ("cache_seqlens", [3, 4], with_rotary(4, 8)),
        ("cache_seqlens", [3, 4], with_rotary(6, 8, q=torch.ones(2, 3, 6, 16), causal=True)),
        ("cache_batch_idx", [0, 2], {}),
        ("cache_batch_idx", [0, -1], {}),
        ("cache_batch_idx", [0, 1], {"block_table": torch.tensor([[0]])}),
        ("cache_leftpad", [0, 5], {}),
        ("cache_leftpad", [0, -1], {}),
        ("block_table", [[0], [2]], {}),
        ("block_table", [[0, 0], [1, -1]], {"cache_seqlens": 12, "q": torch.ones(2, 0, 6, 16)}),
    ],
)
@pytest.mark.cpu_only("a device cannot read indices without waiting")
def test_a_bad_index_stops_the_first_sequence_too(target, name, indices, more):
    assert_refused(target, {name: torch.tensor(indices), **more}, IndexError, name)
