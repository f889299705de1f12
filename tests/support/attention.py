"""Attention in float64 with the whole score matrix, and what its tests share."""

import math
from dataclasses import dataclass

import torch
from hypothesis import strategies as st

from support.frameworks import to_torch
from support.tolerances import assert_close, assert_same_bits

FLASH_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
# Of the queries and of the cache.
NARROW_CACHES = [(torch.float32, torch.float16), (torch.float32, torch.bfloat16)]
FLOAT8S = (torch.float8_e4m3fn, torch.float8_e5m2)
dtype_pairs = st.sampled_from([*((dtype, dtype) for dtype in FLASH_FLOATS), *NARROW_CACHES])
head_sizes = st.sampled_from([1, 2, 7, 8, 16, 24, 46, 64, 64, 80, 96, 128, 256])
group_sizes = st.sampled_from([1, 1, 2, 3, 4, 5, 9])
# On both sides of where decoding ends, and of the kernels' tiles and pieces.
query_counts = st.sampled_from([1, 1, 1, 2, 3, 5, 16, 17, 25, 50, 0])
key_counts = st.sampled_from([1, 3, 8, 31, 32, 33, 70, 127, 128, 129, 260, 0])


def uses_tensor_cores(target, dtype, queries, group=1):
    """`queries` is the most that a sequence could have, and `group` heads share keys."""
    if "+amx" in (target.isa or ""):
        return dtype == torch.bfloat16 and queries > 1 and queries * group > 16
    return target.backend == "nvidia" and dtype.itemsize == 2


def one_rounding(dtype, terms):
    """The `magnitude` for which `assert_close` allows one rounding of `terms` to `dtype`."""
    return terms * torch.finfo(dtype).eps / (8 * torch.finfo(torch.float32).eps)


@dataclass
class Expected:
    """Results, each with the size of the terms that rounding errors scale with."""

    out: torch.Tensor
    out_magnitude: torch.Tensor
    lse: torch.Tensor
    lse_magnitude: torch.Tensor
    weighted_values: torch.Tensor  # `weights @ |v|`
    visible_values: torch.Tensor  # the same if each visible key had the highest weight

    def check(self, out, lse=None, *, tensor_cores=False, rotated=False):
        """Tensor cores take their operands in the dtype of `out`, which adds to the error allowed.

        Each weight is rounded once as a fraction of the highest so far, so it is off by a rounding
        of itself, or of the smallest normal number. A `rotated` query is rounded once too, which
        moves each score by a rounding of its terms.
        """
        out, more, more_lse = to_torch(out), 0.0, 0.0
        if tensor_cores:
            tiny = torch.finfo(out.dtype).smallest_normal
            more = one_rounding(out.dtype, self.weighted_values + tiny * self.visible_values)
        if tensor_cores and rotated:
            more += one_rounding(out.dtype, 2 * self.out_magnitude)
            more_lse = one_rounding(out.dtype, self.lse_magnitude - self.lse.abs())
        assert_close(out, self.out, magnitude=self.out_magnitude + more)
        if lse is not None:
            assert_close(lse, self.lse, magnitude=self.lse_magnitude + more_lse)


def attend(q, k, v, bias=0.0, scale=None, softcap=0.0, sinks=None):
    """Of `[..., heads, tokens, head_size]`. A bias of -inf hides a key."""
    q, k, v = q.double(), k.double(), v.double()
    scale = 1 / math.sqrt(max(q.shape[-1], 1)) if scale is None else scale
    bias = torch.as_tensor(bias, dtype=torch.float64)
    scores = q @ k.mT * scale
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    scores = scores + bias
    lse = scores.logsumexp(-1)
    if sinks is not None:
        lse = torch.logaddexp(lse, sinks.double()[:, None])
    weights = torch.where(scores == -math.inf, 0, (scores - lse[..., None]).exp())
    # An error in a score is a relative error in its weight, and so in the total too.
    blurred = weights * (1 + q.abs() @ k.abs().mT * abs(scale) + bias.abs().nan_to_num(0, 0, 0))
    blur = blurred.sum(-1, keepdim=True)
    if sinks is not None:
        sinks = sinks.double()[:, None]
        blur += ((sinks - lse).exp() * (1 + sinks.abs())).nan_to_num(0)[..., None]
    magnitude = (blurred + weights * blur) @ v.abs() / 2
    highest = weights.amax(-1, keepdim=True) if weights.numel() else 0.0
    visible = highest * (scores > -math.inf).double() @ v.abs()
    return Expected(
        weights @ v, magnitude, lse, blur[..., 0] + lse.abs(), weights @ v.abs(), visible
    )


def attend_flash(
    q,
    k,
    v,
    slopes=None,
    softmax_scale=None,
    causal=False,
    window_size=(-1, -1),
    softcap=0.0,
    sinks=None,
):
    """One sequence of `[tokens, heads, head_size]`, with FlashAttention's options."""
    queries, keys, group = len(q), len(k), q.shape[1] // k.shape[1]
    ahead = torch.arange(keys) - (torch.arange(queries)[:, None] + keys - queries)
    left, right = window_size[0], 0 if causal else window_size[1]
    hidden = (-ahead > left) & (left >= 0) | (ahead > right) & (right >= 0)
    bias = torch.where(hidden, -math.inf, 0.0).double()
    if slopes is not None:
        bias = bias - slopes.double()[:, None, None] * ahead.abs()
    k, v = (x.repeat_interleave(group, 1).transpose(0, 1) for x in (k, v))
    result = attend(q.transpose(0, 1), k, v, bias, softmax_scale, softcap, sinks)
    for name in ("out", "out_magnitude", "weighted_values", "visible_values"):
        setattr(result, name, getattr(result, name).transpose(0, 1))
    return result


def flash_options():
    sides = st.sampled_from([-1, -1, 0, 1, 5, 40, 1000])
    optional = {
        "softmax_scale": st.sampled_from([None, 0.3, -0.1, 0.0]),
        "window_size": st.tuples(sides, sides),
        "softcap": st.sampled_from([0.0, 0.5, 30.0]),
    }
    return st.fixed_dictionaries({"causal": st.booleans()}, optional=optional)


def paged(rows, block_size, seed=0):
    """Scatters each sequence of `rows` over blocks. Gives the blocks and their table.

    Unused slots hold NaN and unused entries of the table -1. Equal lengths and seeds give equal
    tables.
    """
    needed = [-(-len(row) // block_size) for row in rows]
    free = torch.randperm(sum(needed) + 1, generator=torch.Generator().manual_seed(seed))
    blocks = rows[0].new_full((len(free), block_size, *rows[0].shape[1:]), math.nan)
    table = torch.full((len(rows), max(needed) + 1), -1)
    for index, (row, own) in enumerate(zip(rows, free[1:].split(needed), strict=True)):
        table[index, : len(own)] = own
        slots = torch.arange(len(row))
        blocks[own[slots // block_size], slots % block_size] = row
    return blocks, table


def cached_as(rows, dtype, scale=1.0):
    """What a cache of `dtype` holds for `rows`: no infinity from narrowing or float16."""
    if dtype == rows.dtype != torch.float16:
        return rows
    if dtype not in FLOAT8S:
        return torch.where(rows.to(dtype).isinf(), math.nan, rows).to(dtype)
    rows, largest = rows.float() / scale, torch.finfo(dtype).max
    return torch.where(rows.isinf(), math.nan, rows.clamp(-largest, largest)).to(dtype)


def assert_same_values(actual, expected):
    """The same bits, but that any NaN stands for another."""
    actual, expected = (to_torch(x).double() for x in (actual, expected))
    assert_same_bits(*(torch.where(x.isnan(), math.nan, x) for x in (actual, expected)))


def rotary_tables(positions, pairs, dtype=torch.float32):
    angles = torch.arange(positions)[:, None] * 0.7 ** torch.arange(pairs)
    return angles.cos().to(dtype), angles.sin().to(dtype)


def starts_of(lengths, dtype=torch.int32):
    return torch.tensor([0, *lengths]).cumsum(0).to(dtype)
