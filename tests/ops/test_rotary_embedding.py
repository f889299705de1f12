"""rotary_embedding against complex multiplication in float64."""

import math
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INDICES,
    Layout,
    assert_close,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
)

pytestmark = pytest.mark.operator("rotary_embedding")
each_style = pytest.mark.parametrize("is_neox", [True, False], ids=["neox", "interleaved"])
POSITIONS = 50


def make_cache(width, dtype=torch.float32):
    angles = random_values((POSITIONS, width // 2), torch.float64, seed=9, scale=3)
    return torch.cat([angles.cos(), angles.sin()], dim=-1).to(dtype)


def make_positions(shape, dtype=torch.int64):
    return (random_values(shape, torch.int64, seed=8) % POSITIONS).to(dtype)


def assert_rotated(result, before, positions, cache, head_size, is_neox, offset=0, inverse=False):
    heads = math.prod(before.shape[positions.dim() :]) // head_size
    result, before = (x.reshape(*positions.shape, heads, head_size) for x in (result, before))
    pairs = torch.arange(cache.shape[1] // 2)
    first = offset + (pairs if is_neox else 2 * pairs)
    second = first + (len(pairs) if is_neox else 1)
    turn = torch.complex(*cache.double()[positions.long()].unsqueeze(-2).chunk(2, dim=-1))
    point = torch.complex(before.double()[..., first], before.double()[..., second])
    turned = point * (turn.conj() if inverse else turn)
    assert_close(result[..., first], turned.real, magnitude=point.abs(), slack=4)
    assert_close(result[..., second], turned.imag, magnitude=point.abs(), slack=4)
    for untouched in (slice(offset), slice(offset + cache.shape[1], None)):
        assert_same_bits(result[..., untouched], before[..., untouched])


def check(target, positions, query, key, cache, *attributes):
    assert target.call(hotops.rotary_embedding, positions, query, key, cache, *attributes) is None
    for x in filter(None, (query, key)):
        assert_rotated(x.read(), x.initial, positions.initial, cache.initial, *attributes)


@each_style
@settings(max_examples=80)
@given(
    data=st.data(),
    dtype=st.sampled_from(FLOATS),
    tokens=st.sampled_from([(1,), (3,), (5,), (2, 3), (0,)]),
    head_size=st.sampled_from([2, 8, 17, 46, 64, 80, 96]),
    inverse=st.booleans(),
)
def test_any_layout_width_and_offset(target, is_neox, data, dtype, tokens, head_size, inverse):
    def make_heads(seed):
        count = data.draw(st.integers(1, 3))
        shape = data.draw(st.sampled_from([(count, head_size), (count * head_size,)]))
        values = random_values(tokens + shape, target.narrowed(dtype), seed)
        return target.inout(values, data.draw(layouts(writable=True)))

    width = 2 * data.draw(st.just(head_size // 2) | st.integers(1, head_size // 2))
    offset = data.draw(st.integers(0, head_size - width))
    index_dtype = data.draw(st.sampled_from(INDICES))
    positions = target.input(make_positions(tokens, index_dtype), data.draw(layouts()))
    cache_dtype = data.draw(st.sampled_from(target.floats))
    cache = target.input(make_cache(width, cache_dtype), data.draw(layouts()))
    query, key = make_heads(1), make_heads(2) if data.draw(st.booleans()) else None
    check(target, positions, query, key, cache, head_size, is_neox, offset, inverse)


@pytest.mark.smoke
@each_style
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_slices_of_one_qkv_buffer(target, dtype, is_neox):
    qkv = target.inout(random_values((7, 8 * 46), dtype))
    query, key, _ = qkv.tensor.split([4 * 46, 2 * 46, 2 * 46], dim=1)
    positions, cache = target.input(make_positions((7,))), target.input(make_cache(46))
    target.call(hotops.rotary_embedding, positions, query, key, cache, 46, is_neox)
    (result, value), (before, value_before) = (
        x.split(6 * 46, 1) for x in (qkv.read(), qkv.initial)
    )
    assert_rotated(result, before, positions.initial, cache.initial, 46, is_neox)
    assert_same_bits(value, value_before)
    qkv.assert_guards_intact()


@each_style
def test_large_enough_for_threads(target, is_neox):
    query, key = (target.inout(random_values((300, n, 128), torch.bfloat16)) for n in (8, 2))
    positions, cache = target.input(make_positions((300,))), target.input(make_cache(128))
    check(target, positions, query, key, cache, 128, is_neox)


@each_style
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
@pytest.mark.parametrize("offset, inverse", [(0, False), (16, True), (2, False)])
def test_whole_vectors_have_the_same_bits_at_any_address(target, is_neox, dtype, offset, inverse):
    positions = target.input(make_positions((2, 5)))
    for cache_dtype in {dtype, torch.float32, torch.float16}:
        results = []
        for query_skew, key_skew, cache_skew in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]:
            query = target.inout(random_values((2, 5, 7, 64), dtype), Layout(offset=query_skew))
            key = target.inout(random_values((2, 5, 128), dtype, 1), Layout(padding=8 + key_skew))
            cache = target.input(make_cache(48, cache_dtype), Layout(padding=cache_skew))
            check(target, positions, query, key, cache, 64, is_neox, offset, inverse)
            results.append(torch.cat([query.read().flatten(), key.read().flatten()]))
        for result in results[1:]:
            assert_same_bits(result, results[0])


@each_style
def test_nan_and_infinity_stay_in_their_pair(target, is_neox):
    values = random_values((2, 40))
    values[0, 3], values[1, 30], values[1, 38] = math.nan, math.inf, math.nan
    positions, cache = target.input(make_positions((2,))), target.input(make_cache(36))
    check(target, positions, target.inout(values), None, cache, 40, is_neox)


def transformers_angles(interleaved, sections, positions):
    """The cache, and the cosines and sines that Qwen's own module gives for `positions`."""
    family, name = ("qwen3_vl", "Qwen3VLText") if interleaved else ("qwen2_vl", "Qwen2VL")
    module = pytest.importorskip(f"transformers.models.{family}.modeling_{family}")
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": list(sections)}
    config = SimpleNamespace(
        rope_parameters=rope, head_dim=2 * sum(sections), max_position_embeddings=POSITIONS
    )
    embed = partial(getattr(module, f"{name}RotaryEmbedding")(config), torch.ones(()))
    rows = embed(torch.arange(POSITIONS).expand(3, 1, -1))
    cache = torch.cat([x[0, :, : sum(sections)] for x in rows], -1)
    return cache, *(x[..., : sum(sections)] for x in embed(positions.long()))


@settings(max_examples=25)
@given(
    data=st.data(),
    interleaved=st.booleans(),
    sections=st.sampled_from([(16, 24, 24), (24, 20, 20), (11, 11, 10), (1, 5, 1), (0, 0, 4)]),
)
def test_positions_in_sections_as_in_transformers(target, data, interleaved, sections):
    draw, size = data.draw, 2 * sum(sections) + 16
    positions = make_positions((3, 2, 3), draw(st.sampled_from(INDICES)))
    cache, cos, sin = transformers_angles(interleaved, sections, positions)
    own_rows, kept = torch.arange(6).view(2, 3), draw(st.sampled_from(target.floats))
    if draw(st.booleans()):
        positions, own_rows = positions.flatten(1), own_rows.flatten()
    dtype = draw(st.sampled_from(target.floats))
    any_layout = st.just(Layout()) | layouts(writable=True)
    query, key = (
        target.inout(random_values((*own_rows.shape, *shape), dtype), draw(any_layout))
        for shape in ((2, size), (size,))
    )
    positions, cache = (target.input(x, draw(any_layout)) for x in (positions, cache.to(kept)))
    attributes = size, draw(st.booleans()), draw(st.sampled_from([0, 8])), draw(st.booleans())
    options = {"sections": sections, "interleaved_sections": interleaved}
    target.call(hotops.rotary_embedding, positions, query, key, cache, *attributes, **options)
    angles = torch.cat([cos, sin], -1).flatten(0, 1).to(kept)
    for x in (query, key):
        assert_rotated(x.read(), x.initial, own_rows, angles, *attributes)


@pytest.mark.parametrize(
    "shape, sections, culprit",
    [
        ((3, 2), (2, 2), "sections"),
        ((3, 2), (2, 1, 2), "sections"),
        ((3, 2), (5, -1, 0), "sections"),
        ((3, 2), (2**63 - 1, 2**63 - 1, 6), "sections"),
        ((2,), (2, 1, 1), "positions"),
        ((2, 2), (2, 1, 1), "positions"),
        ((3, 3), (2, 1, 1), "query"),
    ],
)
def test_sections_that_do_not_fit(target, shape, sections, culprit):
    query, cache = target.inout(random_values((2, 8))), target.input(make_cache(8))
    arguments = target.input(make_positions(shape)), query, None, cache, 8, True
    with pytest.raises(ValueError, match=f"^rotary_embedding: '{culprit}' .*expected"):
        target.call(hotops.rotary_embedding, *arguments, sections=sections)


@pytest.mark.parametrize("width", [6, 8])
def test_a_bad_position_in_a_later_section(target, width):
    query, cache = target.inout(random_values((2, 8))), target.input(make_cache(width))
    positions = target.input(torch.tensor([[1, 1], [2, 2], [3, POSITIONS]]))
    arguments = hotops.rotary_embedding, positions, query, None, cache, 8, True
    with pytest.raises(IndexError) if target.is_cpu else nullcontext():
        target.call(*arguments, sections=(width // 2 - 2, 1, 1))
    assert query.read()[0].isfinite().all()
    assert target.is_cpu or query.read()[1, :width].isnan().all()


each_bad_position = pytest.mark.parametrize("bad", [-1, POSITIONS, 2**32])


@pytest.mark.accelerator_only("the CPU raises")
@each_bad_position
@pytest.mark.parametrize("width", [6, 8])
def test_a_token_with_a_bad_position_gets_nan(target, bad, width):
    positions, cache = torch.tensor([1, bad]), make_cache(width)
    query = target.inout(random_values((2, 8)))
    arguments = target.input(positions), query, None, target.input(cache), 8, True
    target.call(hotops.rotary_embedding, *arguments)
    assert_rotated(query.read()[:1], query.initial[:1], positions[:1], cache, 8, True)
    assert query.read()[1, :width].isnan().all()


@pytest.mark.cpu_only("indices on a device are not checked")
@each_bad_position
def test_a_bad_position_raises_before_any_write(target, bad):
    positions, cache = target.input(torch.tensor([1, bad])), target.input(make_cache(8))
    query = target.inout(random_values((2, 8)))
    with pytest.raises(IndexError, match=f"^rotary_embedding: 'positions' .*{bad}"):
        target.call(hotops.rotary_embedding, positions, query, None, cache, 8, True)


def test_query_and_key_may_not_share_an_element(target):
    both = target.inout(random_values((2, 3, 8)))
    positions, cache = target.input(make_positions((2,))), target.input(make_cache(8))
    query, key = both.tensor[:, :2], both.tensor[:, 1:]
    with pytest.raises(ValueError, match=r"^rotary_embedding: .*'key'"):
        target.call(hotops.rotary_embedding, positions, query, key, cache, 8, True)
    both.assert_unchanged()


@pytest.mark.parametrize(
    "changes",
    [
        {"query": (3, 16)},
        {"query": (2, 12)},
        {"query": (2, 4, 4)},
        {"key": (1, 8)},
        {"cache": (POSITIONS, 7)},
        {"cache": (POSITIONS, 10)},
        {"head_size": 0},
        {"offset": 1},
        {"offset": -1},
    ],
    ids=str,
)
def test_sizes_that_do_not_fit(target, changes):
    sizes = {"query": (2, 16), "key": (2, 8), "cache": (POSITIONS, 8), "head_size": 8} | changes
    query, key, cache = (target.inout(random_values(sizes[n])) for n in ("query", "key", "cache"))
    arguments = query, key, cache, sizes["head_size"], True, sizes.get("offset", 0)
    with pytest.raises(ValueError, match=r"^rotary_embedding: '.*expected"):
        target.call(hotops.rotary_embedding, target.input(make_positions((2,))), *arguments)
