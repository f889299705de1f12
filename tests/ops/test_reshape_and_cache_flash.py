"""reshape_and_cache_flash and reshape_and_cache against a loop over tokens."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INDICES,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    to_torch,
)
from support.attention import FLASH_FLOATS, FLOAT8S, NARROW_CACHES, assert_same_values, cached_as

pytestmark = pytest.mark.operator("reshape_and_cache_flash")


KINDS = dict(zip(FLOAT8S, ["fp8_e4m3", "fp8_e5m2"], strict=True))


def store(target, key, value, slots, key_cache, value_cache, scale=None, kind="auto"):
    arguments = key, value, slots, scale, scale, kind, key_cache, value_cache
    assert target.call(hotops.reshape_and_cache_flash, *arguments) is None


def reference(cache, rows, slots):
    cache = cache.clone()
    for row, slot in zip(rows, slots, strict=False):
        if slot >= 0:
            cache[divmod(slot, cache.shape[1])] = row
    return cache


def make_case(target, slots, row=(2, 8), cache=(3, 4, 2, 8), tokens=3):
    key, value = (target.input(random_values((tokens, *row), seed=seed)) for seed in (1, 2))
    caches = (target.inout(random_values(cache, seed=seed)) for seed in (3, 4))
    return key, value, target.input(torch.tensor(slots)), *caches


def check(target, key, value, slots, key_cache, value_cache, **options):
    store(target, key, value, slots, key_cache, value_cache, **options)
    for rows, cache in ((key, key_cache), (value, value_cache)):
        assert_same_bits(cache, reference(cache.initial, rows.initial, slots.initial.tolist()))


@settings(max_examples=80)
@given(
    data=st.data(),
    dtypes=st.sampled_from([*zip(FLOATS, FLOATS, strict=True), *NARROW_CACHES]),
    block_size=st.sampled_from([1, 3, 16]),
    row=st.tuples(st.integers(1, 3), st.sampled_from([1, 8, 46, 80, 96])),
    unmapped=st.integers(0, 2),
)
def test_any_layout_with_skipped_and_unmapped_tokens(
    target, data, dtypes, block_size, row, unmapped
):
    dtype, kept = map(target.narrowed, dtypes)
    slots = data.draw(st.lists(st.integers(-3, 4 * block_size - 1), max_size=7, unique=True))
    key, value = (
        target.input(random_values((len(slots) + unmapped, *row), dtype, n), data.draw(layouts()))
        for n in (1, 2)
    )
    caches = (
        target.inout(random_values((4, block_size, *row), kept, n), data.draw(layouts(True)))
        for n in (3, 4)
    )
    mapping = torch.tensor(slots, dtype=data.draw(st.sampled_from(INDICES)))
    check(target, key, value, target.input(mapping, data.draw(layouts())), *caches)


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_qkv_slices_into_interleaved_head_major_caches(target, dtype):
    qkv = target.input(random_values((3, 8, 46), dtype, 1))
    both = target.inout(random_values((3, 2, 2, 4, 46), dtype, 2))  # block, k or v, head, token
    slots = [11, -1, 4]
    key, value, mapping = qkv.tensor[:, 4:6], qkv.tensor[:, 6:], target.input(torch.tensor(slots))
    store(target, key, value, mapping, *both.tensor.transpose(2, 3).unbind(1))
    for index, rows in enumerate(qkv.initial[:, 4:].chunk(2, dim=1)):
        result, before = (x[:, index].transpose(1, 2) for x in (both.read(), both.initial))
        assert_same_bits(result, reference(before, rows, slots))
    both.assert_guards_intact()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_name)
@pytest.mark.parametrize("size", [1, 2, 1100])
def test_float32_is_rounded_to_nearest_and_never_to_infinity(target, dtype, size):
    edges = torch.tensor([65519.0, 65520, -1e9, 3.4e38, math.inf, 1 + 2**-11, 1 + 3 * 2**-8, 4e-8])
    rows = target.input(edges[:, None, None].repeat(1, 1, size))
    caches = [target.inout(torch.zeros(2, 4, 1, size, dtype=dtype)) for _ in "kv"]
    store(target, rows, rows, target.input(torch.arange(8)), *caches)
    for cache in caches:
        assert_same_values(cache.read().flatten(0, 1), cached_as(rows.initial, dtype))
        assert cache.read()[0, 1].isnan().all() == (dtype == torch.float16)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=dtype_name)
@pytest.mark.parametrize("size", [64, 83])
def test_one_overflow_anywhere_in_a_row_spoils_only_itself(target, dtype, size):
    rows = target.input(torch.ones(size, size).fill_diagonal_(-65520).to(dtype)[:, None])
    caches = [target.inout(torch.zeros(1, size, 1, size, dtype=torch.float16)) for _ in "kv"]
    store(target, rows, rows, target.input(torch.arange(size)), *caches)
    expected = torch.ones(size, size).fill_diagonal_(math.nan)[:, None]
    assert_same_values(caches[0].read()[0], expected)


@pytest.mark.parametrize("dtype", FLOAT8S, ids=dtype_name)
def test_float8_is_rounded_to_nearest_and_clamped(target, dtype):
    exact = torch.arange(128, dtype=torch.uint8).view(dtype).float()
    ties = (exact[1:] + exact[:-1]) / 2
    beside = [ties.nextafter(torch.tensor(end)) for end in (0.0, math.inf)]
    sizes = torch.cat([exact, ties, *beside, torch.tensor([1e-40, 480, 7e4, 3e38, math.inf])])
    rows = target.input(torch.stack([sizes, -sizes])[None])
    caches = [target.inout(torch.zeros(1, *rows.shape).to(dtype)) for _ in "kv"]
    store(target, rows, rows, target.input(torch.tensor([0])), *caches, kind=KINDS[dtype])
    assert_same_values(caches[0].read()[0], cached_as(rows.initial, dtype))


narrowings = st.sampled_from(
    [*((dtype, kept) for dtype in FLASH_FLOATS for kept in (*FLOAT8S, dtype)), *NARROW_CACHES]
)


@settings(max_examples=40)
@given(data=st.data(), dtypes=narrowings, x=st.sampled_from([None, None, 1, 4, 16]))
def test_either_layout_with_any_scales(target, data, dtypes, x):
    """With `x`, the layout is that of `reshape_and_cache`."""
    draw, (dtype, kept), slots = data.draw, dtypes, [7, -1, 0, 4]
    heads, sizes = draw(st.integers(1, 3)), (16, draw(st.sampled_from([1, 16, 21])))
    held = draw(st.sampled_from([kept, torch.uint8])) if kept in FLOAT8S else kept
    given, expected = {"kv_cache_dtype": KINDS.get(kept, "auto")}, {}
    for name, size in zip(("key", "value"), sizes, strict=True):
        rows = given[name] = target.input(random_values((5, heads, size), dtype), draw(layouts()))
        scale, shape = torch.ones(1), draw(st.sampled_from([(heads,), (), (1, 1), None]))
        if shape is not None:
            placed = target.input(random_values(shape, seed=size).abs() / 100, draw(layouts()))
            given[f"{name[0]}_scale"], scale = placed, placed.initial.reshape(-1, 1)
        before = random_values((3, 3, heads, size), seed=3).to(kept)
        both = [before, reference(before, cached_as(rows.initial, kept, scale), slots)]
        if x:
            both = [(c.unflatten(3, (-1, x)) if name == "key" else c).movedim(1, 3) for c in both]
        given[f"{name}_cache"] = target.inout(both[0].view(held), draw(layouts(writable=True)))
        expected[f"{name}_cache"] = both[1].view(held)
    function = hotops.reshape_and_cache if x else hotops.reshape_and_cache_flash
    given = {"k_scale": None, "v_scale": None} | given
    target.call(function, **given, slot_mapping=target.input(torch.tensor(slots)))
    for name, cache in expected.items():
        assert_same_bits(given[name], cache)


def test_the_two_slices_of_a_latent_cache(target):
    rows, slots = target.input(random_values((2, 1, 24))), target.input(torch.tensor([5, 2]))
    cache = target.inout(random_values((2, 4, 1, 24), torch.bfloat16, 1))
    store(target, *rows.tensor.split(16, 2), slots, *cache.tensor.split(16, 3))
    assert_same_bits(cache, reference(cache.initial, rows.initial, [5, 2]))


@pytest.mark.parametrize(
    "dtype, kept, kind, scale, error, culprit",
    [
        (torch.float32, torch.float16, "fp8", torch.ones(1), TypeError, "key_cache"),
        (torch.float32, torch.float8_e5m2, "fp8", torch.ones(1), TypeError, "key_cache"),
        (torch.float32, torch.float8_e5m2, "auto", torch.ones(1), TypeError, "key_cache"),
        (torch.float32, torch.uint8, "auto", torch.ones(1), TypeError, "key_cache"),
        (torch.float64, torch.uint8, "fp8", torch.ones(1), TypeError, "key"),
        (torch.float16, torch.uint8, "fp8", torch.ones(1).half(), TypeError, "k_scale"),
        (torch.float16, torch.uint8, "fp8", torch.ones(3), ValueError, "k_scale"),
    ],
)
def test_kinds_and_scales_that_do_not_fit(target, dtype, kept, kind, scale, error, culprit):
    rows, slots = target.input(torch.ones(1, 2, 8, dtype=dtype)), target.input(torch.tensor([0]))
    caches = (target.inout(torch.zeros(3, 4, 2, 8).to(kept)) for _ in "kv")
    with pytest.raises(error, match=f"^reshape_and_cache_flash: '{culprit}' has .*expected"):
        store(target, rows, rows, slots, *caches, target.input(scale), kind)


@pytest.mark.parametrize(
    "dtypes, culprit",
    [
        ((torch.float16, torch.float32, torch.float32), "key_cache"),
        ((torch.float16, torch.bfloat16, torch.bfloat16), "key_cache"),
        ((torch.float32, torch.int16, torch.int16), "key_cache"),
        ((torch.float32, torch.float16, torch.bfloat16), "value_cache"),
    ],
)
def test_dtypes_that_do_not_fit(target, dtypes, culprit):
    rows = target.input(torch.ones(1, 2, 8, dtype=dtypes[0]))
    caches = (target.inout(torch.zeros(3, 4, 2, 8, dtype=dtype)) for dtype in dtypes[1:])
    with pytest.raises(TypeError, match=f"^reshape_and_cache_flash: '{culprit}' has dtype"):
        store(target, rows, rows, target.input(torch.tensor([0])), *caches)


@pytest.mark.parametrize("strides", [(65, 16, 8, 1), (68, 17, 8, 1)], ids=["blocks", "slots"])
def test_caches_that_are_misaligned_only_further_in(target, strides):
    key, value, slots, *_ = make_case(target, [1, 4, 11])
    memories = [target.tensor(random_values((204,), seed=seed)) for seed in (3, 4)]
    caches = [memory.as_strided((3, 4, 2, 8), strides) for memory in memories]
    before = [to_torch(cache).clone() for cache in caches]
    store(target, key, value, slots, *caches)
    for rows, cache, initial in zip((key, value), caches, before, strict=True):
        assert_same_bits(cache, reference(initial, rows.initial, [1, 4, 11]))


def test_large_enough_for_threads(target):
    slots = [token * 7 % 400 for token in range(300)]
    check(target, *make_case(target, slots, (8, 128), (25, 16, 8, 128), tokens=300))


def test_values_with_their_own_head_size(target):
    key, _, slots, key_cache, _ = make_case(target, [9, 0, 4])
    _, value, _, _, value_cache = make_case(target, [9, 0, 4], (2, 5), (3, 4, 2, 5))
    check(target, key, value, slots, key_cache, value_cache)


@pytest.mark.cpu_only("on a device either may")
def test_the_later_token_keeps_a_shared_slot(target):
    slots = [token % 7 for token in range(300)]
    check(target, *make_case(target, slots, (8, 128), (2, 4, 8, 128), tokens=300))


def test_auto_ignores_the_scales(target):
    check(target, *make_case(target, [0, 5, 11]), scale=target.input(torch.tensor(0.5)))


def test_moving_rows_within_a_cache(target):
    *_, slots, key_cache, value_cache = make_case(target, [1, 2, 3])
    store(target, key_cache.tensor[0, :3], value_cache.tensor[0, :3], slots, key_cache, value_cache)
    for cache in (key_cache, value_cache):
        assert_same_bits(cache, reference(cache.initial, cache.initial[0], [1, 2, 3]))


def test_the_caches_may_not_share_an_element(target):
    key, value, slots, cache, _ = make_case(target, [1, 2, 3])
    with pytest.raises(ValueError, match=r"^reshape_and_cache_flash: .*'value_cache'"):
        store(target, key, value, slots, cache, cache)


each_bad_slot = pytest.mark.parametrize("bad", [12, 2**32, 2**63 - 1])


@pytest.mark.accelerator_only("the CPU raises")
@each_bad_slot
def test_a_bad_slot_is_skipped(target, bad):
    key, value, slots, *caches = make_case(target, [0, bad, 11])
    store(target, key, value, slots, *caches)
    for rows, cache in zip((key, value), caches, strict=True):
        assert_same_bits(cache, reference(cache.initial, rows.initial, [0, -1, 11]))


@pytest.mark.cpu_only("indices on a device are not checked")
@each_bad_slot
def test_a_bad_slot_raises_before_any_write(target, bad):
    with pytest.raises(IndexError, match=f"^reshape_and_cache_flash: 'slot_mapping' .*{bad}"):
        store(target, *make_case(target, [0, 1, bad]))


@pytest.mark.parametrize(
    "changes", [{"tokens": 2}, {"row": (1, 8)}, {"row": (2, 7)}, {"cache": (12, 2, 8)}], ids=str
)
def test_shapes_that_do_not_fit(target, changes):
    with pytest.raises(ValueError, match=r"^reshape_and_cache_flash: '.*expected"):
        store(target, *make_case(target, [0, 1, 2], **changes))
