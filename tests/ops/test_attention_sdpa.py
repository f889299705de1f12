"""scaled_dot_product_attention against float64 and against PyTorch."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import hotops
from support import (
    FLOATS,
    assert_close,
    assert_same_bits,
    broadcastable_to,
    dtype_name,
    layouts,
    random_values,
    to_torch,
)
from support.attention import (
    attend,
    group_sizes,
    head_sizes,
    key_counts,
    one_rounding,
    query_counts,
    uses_tensor_cores,
)

pytestmark = pytest.mark.operator("scaled_dot_product_attention")
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
each_path = pytest.mark.parametrize("queries", [1, 4, 40])
sdpa = hotops.scaled_dot_product_attention


def tensors(queries, keys, dtype=torch.float32, heads=2, size=16):
    lengths = enumerate([queries, keys, keys])
    return [random_values((heads, length, size), dtype, seed) for seed, length in lengths]


def bias_of(mask):
    return torch.where(mask, 0.0, -math.inf) if mask.dtype == torch.bool else mask


def causal_bias(queries, keys):
    return bias_of(torch.ones(queries, keys, dtype=torch.bool).tril())


@pytest.mark.smoke
@each_path
@each_float
def test_matches_pytorch(target, dtype, queries):
    q = random_values((2, 6, queries, 40), dtype, 1)
    k, v = (random_values((2, 2, 150, 40), dtype, seed) for seed in (2, 3))
    mask = random_values((2, 1, queries, 150), torch.bool, 4)
    for options in ({}, {"is_causal": True, "scale": 0.1}, {"attn_mask": mask}):
        exact = (x.double() for x in (q, k, v))
        expected = functional.scaled_dot_product_attention(*exact, enable_gqa=True, **options)
        magnitude = 4
        if uses_tensor_cores(target, dtype, queries, 3):
            exact = (q.double(), k.double(), v.double().abs())
            terms = functional.scaled_dot_product_attention(*exact, enable_gqa=True, **options)
            magnitude += one_rounding(dtype, terms)
        if "attn_mask" in options:
            options["attn_mask"] = target.input(mask)
        got = target.call(sdpa, *map(target.input, (q, k, v)), enable_gqa=True, **options)
        assert_close(got, expected, magnitude=magnitude)


@settings(max_examples=150)
@given(data=st.data(), dtype=st.sampled_from(FLOATS), queries=query_counts, keys=key_counts)
def test_any_shape_layout_and_mask(target, data, dtype, queries, keys):
    draw, dtype = data.draw, target.narrowed(dtype)
    batch = draw(st.sampled_from([(), (), (2,), (2, 1, 3), (0,)]))
    kv_heads, group, size = draw(st.integers(1, 3)), draw(group_sizes), draw(head_sizes)
    heads, value_size = kv_heads * group, draw(st.just(size) | head_sizes)

    def operand(seed, *shape):
        own_batch = draw(broadcastable_to(batch)) if seed > 1 else batch
        return target.input(random_values((*own_batch, *shape), dtype, seed), draw(layouts()))

    q = operand(1, heads, queries, size)
    k, v = operand(2, kv_heads, keys, size), operand(3, kv_heads, keys, value_size)
    mask, is_causal, bias = None, False, 0.0
    kind = draw(st.sampled_from(["none", "causal", torch.bool, dtype, torch.float32]))
    if kind == "causal":
        is_causal, bias = True, causal_bias(queries, keys)
    elif kind != "none":
        shape = draw(broadcastable_to((*batch, heads, queries, keys)))
        values = random_values(shape, kind, 4)
        if kind != torch.bool:
            values = values.masked_fill(values < -0.5, -math.inf)
        mask = target.input(values, draw(layouts()))
        bias = bias_of(mask.initial)
    scale = draw(st.sampled_from([None, 0.25, -0.5, 0.0]))
    out = target.output((*batch, heads, queries, value_size), dtype, draw(layouts(writable=True)))
    target.call(sdpa, q, k, v, mask, 0.0, is_causal, scale, group > 1, out)
    shared = (x.exact.repeat_interleave(group, -3) for x in (k, v))
    tensor_cores = uses_tensor_cores(target, dtype, queries, group)
    attend(q.exact, *shared, bias, scale).check(out, tensor_cores=tensor_cores)


@pytest.mark.parametrize(
    "query, key, value",
    [
        ((), (), ()),
        ((1,), (4,), (4,)),
        ((4,), (1,), (4,)),
        ((4,), (4,), ()),
        ((), (), (3, 2)),
        ((2, 1, 1, 2, 1, 3), (2, 1, 2, 1), (2, 2, 1, 1, 3)),
    ],
    ids=str,
)
@each_path
def test_every_leading_axis_broadcasts(target, query, key, value, queries):
    q = target.input(random_values((*query, queries, 8), seed=1))
    k = target.input(random_values((*key, 40, 8), seed=2))
    v = target.input(random_values((*value, 40, 5), seed=3))
    expected = attend(q.exact, k.exact, v.exact)
    assert_close(target.call(sdpa, q, k, v), expected.out, magnitude=expected.out_magnitude)


@pytest.mark.parametrize("key_heads, value_heads", [(2, 3), (6, 2), (1, 4), (12, 1)])
@each_path
def test_keys_and_values_may_be_grouped_differently(target, key_heads, value_heads, queries):
    q = random_values((12, queries, 16), seed=1)
    k, v = (random_values((heads, 70, 16), seed=heads) for heads in (key_heads, value_heads))
    got = target.call(sdpa, *map(target.input, (q, k, v)), enable_gqa=True)
    attend(q, *(x.repeat_interleave(12 // len(x), 0) for x in (k, v))).check(got)


@pytest.mark.parametrize("queries, keys", [(400, 400), (450, 130), (130, 450), (1, 20_000)])
@each_float
def test_many_tiles(target, dtype, queries, keys):
    q, k, v = tensors(queries, keys, dtype, size=32)
    placed = list(map(target.input, (q, k, v)))
    for is_causal, bias in [(False, 0.0), (True, causal_bias(queries, keys))]:
        got = target.call(sdpa, *placed, is_causal=is_causal)
        attend(q, k, v, bias).check(got, tensor_cores=uses_tensor_cores(target, dtype, queries))


@each_path
def test_heads_of_no_elements(target, queries):
    q, k, v = tensors(queries, 9)
    got = target.call(sdpa, *map(target.input, (q[..., :0], k[..., :0], v)))
    assert_close(got, v.double().mean(1, keepdim=True).expand(2, queries, 16), magnitude=1)
    assert target.call(sdpa, *map(target.input, (q, k, v[..., :0]))).shape == (2, queries, 0)


@each_path
@each_float
def test_a_row_that_sees_no_key_gives_zero(target, dtype, queries):
    q, k, v = tensors(queries, 300, dtype)
    visible = torch.ones(2, queries, 300, dtype=torch.bool)
    visible[0, 0] = False
    visible[1, :, :290] = False
    tensor_cores = uses_tensor_cores(target, dtype, queries)
    for mask in (visible, bias_of(visible).to(dtype)):
        got = target.call(sdpa, *map(target.input, (q, k, v, mask)))
        assert_same_bits(got[0, 0], torch.zeros(16, dtype=dtype))
        attend(q, k, v, bias_of(visible)).check(got, tensor_cores=tensor_cores)


@pytest.mark.parametrize("poison", [math.nan, math.inf])
@each_path
@each_float
def test_a_hidden_key_has_no_effect(target, dtype, queries, poison):
    q, k, v = tensors(queries, 200, dtype)
    visible = random_values((200,), torch.bool)
    spoilt = [x.masked_fill(~visible[:, None], poison) for x in (k, v)]
    for mask in (visible, bias_of(visible)):
        clean = target.call(sdpa, *map(target.input, (q, k, v, mask)))
        assert_same_bits(target.call(sdpa, *map(target.input, (q, *spoilt, mask))), clean)


@pytest.mark.parametrize("spoilt", ["key", "value"])
@pytest.mark.parametrize("queries", [4, 40, 200])
@each_float
def test_nan_reaches_just_the_rows_that_see_it(target, dtype, queries, spoilt):
    q, k, v = tensors(queries, queries, dtype)
    expected = to_torch(target.call(sdpa, *map(target.input, (q, k, v)), is_causal=True))
    (k if spoilt == "key" else v)[1, 2, 5] = math.nan
    expected[1, 2:, slice(None) if spoilt == "key" else 5] = math.nan
    got = target.call(sdpa, *map(target.input, (q, k, v)), is_causal=True)
    assert_close(got, expected, roundings=0, slack=0)


@each_path
@each_float
def test_infinite_values_reach_just_the_rows_that_see_them(target, dtype, queries):
    q, k, v = tensors(queries, 100, dtype, size=40)
    visible = random_values((queries, 100), torch.bool)
    expected = to_torch(target.call(sdpa, *map(target.input, (q, k, v, visible))))
    for key, column, value in [(3, 0, math.inf), (70, 0, -math.inf), (71, 29, -math.inf)]:
        v[0, key, column] = value
        expected[0, visible[:, key], column] += value
    got = target.call(sdpa, *map(target.input, (q, k, v, visible)))
    assert_close(got, expected, roundings=0, slack=0)


@each_path
@each_float
def test_an_infinite_score_gives_nan_as_in_pytorch(target, dtype, queries):
    q, k, v = tensors(queries, 100, dtype)
    mask = torch.zeros(2, 1, 100)
    mask[0, 0, 77] = math.inf
    got = target.call(sdpa, *map(target.input, (q, k, v, mask)))
    assert to_torch(got[0]).isnan().all()
    attend(q[1], k[1], v[1]).check(got[1], tensor_cores=uses_tensor_cores(target, dtype, queries))


@pytest.mark.parametrize("level", [-6e4, 6e4])
@each_path
@each_float
def test_scores_far_from_zero_give_an_ordinary_softmax(target, dtype, queries, level):
    # Integers keep the scores exact, so the level must cancel altogether.
    q, k, v = tensors(queries, 200, dtype)
    q, k = q.round(), k.round()
    expected = attend(q[..., 1:], k[..., 1:], v, causal_bias(queries, 200), 0.25)
    q[..., 0], k[..., 0] = 8, level
    got = target.call(sdpa, *map(target.input, (q, k, v)), is_causal=True, scale=0.25)
    expected.check(got, tensor_cores=uses_tensor_cores(target, dtype, queries))


@each_path
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_name)
def test_the_lowest_float_in_a_mask_hides_only_beside_visible_keys(target, dtype, queries):
    q, k, v = tensors(queries, 200, dtype)
    mask = torch.full((2, 1, 200), torch.finfo(torch.float32).min)
    mask[1, 0, 150:] = 0
    got = target.call(sdpa, *map(target.input, (q, k, v, mask)))
    assert_close(got[0], v[0].double().mean(0).expand(queries, 16), magnitude=1)
    tensor_cores = uses_tensor_cores(target, dtype, queries)
    attend(q[1], k[1, 150:], v[1, 150:]).check(got[1], tensor_cores=tensor_cores)


@pytest.mark.parametrize("shared", range(3), ids=["query", "key", "value"])
def test_the_output_may_be_an_input(target, shared):
    values = tensors(150, 150)
    placed = [(target.inout if i == shared else target.input)(x) for i, x in enumerate(values)]
    target.call(sdpa, *placed, out=placed[shared])
    attend(*values).check(placed[shared])


def test_the_fourth_argument_is_the_mask(target):
    q, k, v = tensors(16, 16)
    mask = random_values(q.shape[-2:], seed=7)
    attend(q, k, v, mask).check(target.call(sdpa, *map(target.input, (q, k, v, mask))))


@pytest.mark.parametrize(
    "change, error, culprit",
    [
        ({"query": torch.ones(4, 3, 8, dtype=torch.int32)}, TypeError, "query"),
        ({"value": torch.ones(4, 5, 8).half()}, TypeError, "value"),
        ({"attn_mask": torch.ones(3, 5).half()}, TypeError, "attn_mask"),
        ({"attn_mask": torch.ones(3, 5, dtype=torch.uint8)}, TypeError, "attn_mask"),
        ({"attn_mask": torch.ones(5, 3)}, ValueError, "attn_mask"),
        ({"attn_mask": torch.ones(2, 4, 3, 5)}, ValueError, "attn_mask"),
        ({"attn_mask": torch.ones(3, 5), "is_causal": True}, ValueError, "is_causal"),
        ({"query": torch.ones(8)}, ValueError, "query"),
        ({"key": torch.ones(4, 5, 7)}, ValueError, "key"),
        ({"key": torch.ones(2, 5, 8)}, ValueError, "key"),
        ({"key": torch.ones(3, 5, 8), "enable_gqa": True}, ValueError, "key"),
        ({"key": torch.ones(0, 5, 8), "enable_gqa": True}, ValueError, "key"),
        ({"key": torch.ones(5, 8), "enable_gqa": True}, ValueError, "key"),
        ({"value": torch.ones(4, 6, 8)}, ValueError, "value"),
        ({"value": torch.ones(4, 5, 577)}, ValueError, "value"),
        ({"value": torch.ones(4, 5, 9)}, ValueError, "out"),
        ({"dropout_p": 0.1}, NotImplementedError, "dropout_p"),
        ({"dropout_p": -0.1}, ValueError, "dropout_p"),
        ({"dropout_p": math.nan}, ValueError, "dropout_p"),
    ],
)
def test_bad_input(target, change, error, culprit):
    given = dict(zip(["query", "key", "value"], tensors(3, 5, heads=4, size=8), strict=True))
    given = {n: target.input(x) if torch.is_tensor(x) else x for n, x in (given | change).items()}
    with pytest.raises(error, match=f"^scaled_dot_product_attention: '{culprit}' .*expected"):
        target.call(sdpa, **given, out=target.output((4, 3, 8), torch.float32))
