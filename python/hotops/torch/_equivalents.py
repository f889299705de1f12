"""The operators in PyTorch's own functions.

Each takes checked arguments as attributes. It gives the value of `out`, or a dictionary of values
for the tensors that it writes. A value shares no memory with an argument, and is converted to its
tensor's dtype as it is written.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hotops._formulas import MEMBERS, Member
from hotops.torch import _shapes

Values = dict[str, Tensor]

_FUNCTIONS = SimpleNamespace(
    relu=lambda x: torch.relu(x) if x.is_signed() else x.clone(),
    at_least=torch.clamp_min,
    at_most=torch.clamp_max,
    exp=torch.exp,
    tanh=torch.tanh,
    sigmoid=torch.sigmoid,
    silu=functional.silu,
    gelu=functional.gelu,
    gelu_tanh=partial(functional.gelu, approximate="tanh"),
)


def _formula(member: Member, a: Any) -> Any:
    formula = member.formulas[member.choice and getattr(a, member.choice)]
    if member.family == "reducing":
        over = {
            n: partial(getattr(torch, n), dim=a.dim, keepdim=a.keepdim) for n in ("sum", "mean")
        }
        return formula(SimpleNamespace(**vars(_FUNCTIONS), **over), _wide(a.input), None)
    x, y = a.input, getattr(a, "other", None)
    if member.family == "gated":
        x, y = x.tensor_split(2, -1)
    elif member.family == "interleaved":
        x, y = x[..., 0::2], x[..., 1::2]
    if member.steps > 1 or not isinstance(y, Tensor | None):  # so that it is rounded once
        x, y = _wide(x), _wide_operand(y)
    return formula(_FUNCTIONS, x, y, *(getattr(a, name) for name in member.numbers))


EQUIVALENTS: dict[str, Callable[[Any], Tensor | Values]] = {
    **{name: partial(_formula, member) for name, member in MEMBERS.items()},
    "add": lambda a: torch.add(_wide(a.input), _wide_operand(a.other), alpha=a.alpha),  # fused
    "argmax": lambda a: torch.argmax(a.input, a.dim, a.keepdim),
    "cast": lambda a: _converted(a.input, a.out.dtype),
    "cat": lambda a: torch.cat(a.tensors, a.dim),
    "copy": lambda a: _converted(a.src, (a.src if a.out is None else a.out).dtype),
    "log_softmax": lambda a: torch.log_softmax(a.input, a.dim, dtype=a.dtype),
    "matmul": lambda a: torch.matmul(a.input, a.other),
    "moe_sum": lambda a: a.input.sum(1),
    "rms_norm": lambda a: _rms_norm(a.input, a.weight, a.eps),
    "softmax": lambda a: torch.softmax(a.input, a.dim, a.dtype),
    "sub": lambda a: torch.sub(_wide(a.input), _wide_operand(a.other), alpha=a.alpha),
}


def _equivalent(function: Callable[[Any], Tensor | Values]) -> Callable[[Any], Tensor | Values]:
    EQUIVALENTS[function.__name__] = function
    return function


def _wide(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def _wide_operand(x: Any) -> Any:
    return _wide(x) if isinstance(x, Tensor) else x


def _is_float8(x: Tensor) -> bool:
    return x.is_floating_point() and x.dtype.itemsize == 1


def _raises_for_indices(x: Tensor) -> bool:
    return x.is_cpu


def _within(name: str, indices: Tensor, end: int, lowest: float = 0) -> Tensor:
    """Which indices name something. Where it costs no wait, one that is not allowed raises."""
    wide = indices.long()
    if _raises_for_indices(indices) and (bad := (wide < lowest) | (wide >= end)).any():
        place = int(bad.flatten().nonzero()[0])
        start = f" from {lowest} and" if math.isfinite(lowest) else ""
        raise IndexError(
            f"'{name}' holds {int(wide.flatten()[place])} as its element {place}, "
            f"expected an index{start} below {end}"
        )
    return (wide >= 0) & (wide < end)


def _rows(table: Tensor, indices: Tensor, valid: Tensor, otherwise: float) -> Tensor:
    if len(table) == 0:
        return table.new_full((*indices.shape, table.shape[1]), otherwise)
    rows = functional.embedding(torch.where(valid, indices, 0), table)
    return rows.masked_fill_(~valid[..., None], otherwise)


def _converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    if not x.is_floating_point() or dtype.is_floating_point or dtype == torch.bool:
        return x.to(dtype, copy=True)
    # PyTorch leaves open what a float beyond an integer's range becomes.
    x, limits = x.float() if _is_float8(x) else _wide(x), torch.iinfo(dtype)
    inside = x.nan_to_num(0).clamp(min=float(limits.min)).to(dtype)
    return torch.where(x >= float(limits.max), inside.new_tensor(limits.max), inside)


def _rms_norm(x: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    wide = _wide(x)
    normal = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
    return normal if weight is None else normal * weight.to(wide.dtype)


def _product(left: Tensor, right: Tensor, c: Tensor | None, alpha: float, beta: float) -> Tensor:
    """`alpha * left @ right + beta * c`, rounded once."""
    if alpha == 1 and (c is None or beta == 0):
        return left @ right
    batch = (left[..., :0, :0] + right[..., :0, :0]).shape[:-2]

    def stacked(x: Tensor, rows: int, columns: int) -> Tensor:
        return x.expand(*batch, rows, columns).reshape(math.prod(batch), rows, columns)

    (m, k), n = left.shape[-2:], right.shape[-1]
    term = left.new_zeros(()) if c is None else stacked(c, m, n)
    sums = torch.baddbmm(
        term, stacked(left, m, k), stacked(right, k, n), alpha=alpha, beta=0 if c is None else beta
    )
    return sums.view(*batch, m, n)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return functional.linear(x, weight)
    shape, rows = (*x.shape[:-1], len(weight)), math.prod(x.shape[:-1])
    bias = bias.to(x.dtype).expand(shape).reshape(rows, len(weight))
    return torch.addmm(bias, x.reshape(rows, x.shape[-1]), weight.T).view(shape)


@_equivalent
def gemm(a: Any) -> Tensor:
    return _product(
        a.a.mT if a.trans_a else a.a, a.b.mT if a.trans_b else a.b, a.c, a.alpha, a.beta
    )


@_equivalent
def linear(a: Any) -> Tensor:
    is_whole = a.activation == "none" and a.residual is None
    x = a.input if is_whole and (a.out is None or a.out.dtype == a.input.dtype) else _wide(a.input)
    sums = _linear(x, a.weight.to(x.dtype), a.bias)
    if a.activation != "none":
        gate, up = sums.tensor_split(2, -1)
        sums = getattr(_FUNCTIONS, a.activation.removesuffix("_and_mul"))(gate) * up
    return sums if a.residual is None else sums + a.residual


@_equivalent
def fill(a: Any) -> Tensor:
    value = a.value
    if not isinstance(value, Tensor):
        is_real = isinstance(value, float) or a.input.is_floating_point()
        value = torch.tensor(value, dtype=torch.float64 if is_real else a.input.dtype, device="cpu")
    return _converted(value, a.input.dtype).to(a.input.device).expand(a.input.shape)


@_equivalent
def clamp(a: Any) -> Tensor:
    x, low, high = _wide(a.input), a.min, a.max
    if not x.is_floating_point():  # torch refuses a bound that the dtype does not hold
        limits = torch.iinfo(x.dtype)
        low, high = low and max(low, limits.min), high and min(high, limits.max)
    return x.clamp(low, high)


@_equivalent
def causal_softmax(a: Any) -> Tensor:
    queries, keys = a.input.shape[-2:]
    hidden = a.input.new_ones((queries, keys), dtype=torch.bool).triu(keys - queries + 1)
    return torch.softmax(a.input.masked_fill(hidden, -math.inf), -1).masked_fill(hidden, 0)


@_equivalent
def layer_norm(a: Any) -> Tensor:
    x = _wide(a.input)
    weight, bias = (None if each is None else each.to(x.dtype) for each in (a.weight, a.bias))
    return functional.layer_norm(x, a.normalized_shape, weight, bias, a.eps)


@_equivalent
def fused_add_rms_norm(a: Any) -> Values:
    residual = a.input + a.residual
    return {"input": _rms_norm(residual, a.weight, a.epsilon), "residual": residual}


@_equivalent
def gated_rms_norm(a: Any) -> Tensor:
    opening: Tensor = getattr(_FUNCTIONS, a.activation)(_wide(a.gate))
    return _rms_norm(a.input, a.weight, a.eps) * opening


@_equivalent
def convolution(a: Any) -> Tensor:
    transposed, extra = getattr(a, "transposed", False), getattr(a, "output_padding", [0])
    axes, x, padding = a.weight.ndim - 2, a.input, a.padding
    shape = _shapes.convolved(
        x, a.weight, a.bias, a.stride, padding, a.dilation, a.groups, transposed, extra
    )
    if x.numel() == 0:  # PyTorch refuses it, or loses the channels
        start: Tensor = x.new_zeros(()) if a.bias is None else a.bias.view(-1, *[1] * axes)
        return start.expand(shape).clone()
    stride, dilation, extra = (each * (axes // len(each)) for each in (a.stride, a.dilation, extra))
    if padding == "same":
        reaches = [gap * (taps - 1) for gap, taps in zip(dilation, a.weight.shape[2:], strict=True)]
        x = functional.pad(x, [n for each in reaches[::-1] for n in (each // 2, each - each // 2)])
    padding = [0] * axes if isinstance(padding, str) else padding * (axes // len(padding))
    # A transposed one would round a 16-bit sum after each term.
    x, weight, bias = (
        _wide(each) if transposed and each is not None else each for each in (x, a.weight, a.bias)
    )
    batch = x.reshape(-1, *x.shape[-axes - 1 :])
    # Only this form can turn off TF32, which cuDNN would use by default.
    return torch._convolution(
        *(batch, weight, bias, stride, padding, dilation, transposed, extra, a.groups),
        benchmark=False,
        deterministic=True,
        cudnn_enabled=True,
        allow_tf32=False,
    ).reshape(shape)


EQUIVALENTS.update(dict.fromkeys(("conv1d", "conv2d", "conv3d"), convolution))


@_equivalent
def embedding(a: Any) -> Tensor:
    valid = _within("input", a.input, len(a.weight))
    if a.weight.dtype.itemsize > 1:
        return _rows(a.weight, a.input, valid, math.nan)
    # All bits set are a NaN in float8, and in blocks.
    return _rows(a.weight.view(torch.uint8), a.input, valid, 255).view(a.weight.dtype)


EQUIVALENTS["unpack_rows"] = embedding


def _mixed(rows: Tensor, sections: Any, interleaved: bool) -> Tensor:
    """A token's angles, from those of its three positions."""
    time, height, width = map(int, sections)
    if interleaved:
        later = slice(1, 3 * height, 3), slice(2, 3 * width, 3)
    else:
        later = slice(time, time + height), slice(time + height, None)
    halves = torch.unflatten(rows, -1, (2, rows.shape[-1] // 2))
    mixed = halves[0].clone()
    for own, section in zip(halves[1:], later, strict=True):
        mixed[..., section] = own[..., section]
    return mixed.flatten(-2)


@_equivalent
def rotary_embedding(a: Any) -> Values:
    valid = _within("positions", a.positions, len(a.cos_sin_cache))
    angles = _rows(a.cos_sin_cache, a.positions, valid, math.nan)
    if a.sections is not None and len(a.sections):
        angles = _mixed(angles, a.sections, a.interleaved_sections)
        angles = angles.masked_fill(~valid.all(0)[..., None], math.nan)
    tokens, angles = angles.shape[:-1], angles.unsqueeze(-2)
    pairs, start = angles.shape[-1] // 2, a.rope_dim_offset
    step, distance = (1, pairs) if a.is_neox else (2, 1)
    firsts = slice(start, start + step * pairs, step)
    seconds = slice(start + distance, start + 2 * pairs, step)

    def rotated(x: Tensor) -> Tensor:
        count = math.prod(x.shape[len(tokens) :]) // a.head_size
        heads = _wide(x).reshape(*tokens, count, a.head_size)
        cos, sin = angles[..., :pairs].to(heads.dtype), angles[..., pairs:].to(heads.dtype)
        sin = -sin if a.inverse else sin
        result = heads.clone()
        result[..., firsts] = heads[..., firsts] * cos - heads[..., seconds] * sin
        result[..., seconds] = heads[..., seconds] * cos + heads[..., firsts] * sin
        return result.reshape(x.shape)

    return {name: rotated(x) for name, x in (("query", a.query), ("key", a.key)) if x is not None}


def _cached(rows: Tensor, cache: Tensor, scale: Tensor | None, kind: str) -> Tensor:
    """`[tokens, heads, size]` as `cache` holds them. Float8 comes as bytes."""
    if kind == "auto":
        narrow = rows.to(cache.dtype)
        return rows if cache.dtype == rows.dtype else narrow.masked_fill(narrow.isinf(), math.nan)
    dtype = torch.float8_e5m2 if kind == "fp8_e5m2" else torch.float8_e4m3fn
    rows = rows.float() if scale is None else rows.float() / scale.reshape(-1, 1)
    largest = torch.finfo(dtype).max
    clamped = rows.clamp(-largest, largest).masked_fill(rows.isinf(), math.nan)
    return clamped.to(dtype).view(torch.uint8)


def _insert(a: Any, key_cache: Tensor, value_cache: Tensor) -> Values:
    """Writes for itself, as a cache is too large to copy. Each is `[blocks, block_size, ...]`."""
    blocks, block_size = key_cache.shape[:2]
    valid = _within("slot_mapping", a.slot_mapping, blocks * block_size, -math.inf)
    slots, tokens = a.slot_mapping.long().sort(stable=True)
    is_last = torch.ones_like(valid)
    is_last[:-1] = slots[:-1] != slots[1:]
    kept = valid[tokens] & is_last
    slots, tokens = slots[kept], tokens[kept]
    keys = _cached(a.key[tokens], key_cache, a.k_scale, a.kv_cache_dtype)
    values = _cached(a.value[tokens], value_cache, a.v_scale, a.kv_cache_dtype)
    for cache, rows in (key_cache, keys), (value_cache, values):
        shaped = rows.reshape(len(slots), *cache.shape[2:])
        cache.view(rows.dtype)[slots // block_size, slots % block_size] = shaped
    return {}


@_equivalent
def reshape_and_cache(a: Any) -> Values:
    return _insert(a, a.key_cache.movedim(3, 1), a.value_cache.movedim(3, 1))


@_equivalent
def reshape_and_cache_flash(a: Any) -> Values:
    return _insert(a, a.key_cache, a.value_cache)


def _descaled(cache: Tensor, scales: Tensor | None, dtype: torch.dtype) -> Tensor:
    if scales is None:
        return cache.to(dtype)
    return cache.to(dtype) * scales[..., None, None]


def _with_sinks(mask: Tensor | None, is_causal: bool, sinks: Tensor, shape: Any) -> Tensor:
    """What to add to scores of `shape` and to those of one more key, which is zeros."""
    if is_causal:
        mask = torch.ones(shape[-2:], dtype=torch.bool, device=sinks.device).tril()
    bias = sinks.new_zeros(*shape[:-1], shape[-1] + 1)
    if mask is not None:
        bias[..., :-1] = torch.where(mask, 0, -math.inf) if mask.dtype == torch.bool else mask
    bias[..., -1] = sinks[:, None] if len(shape) > 2 else sinks
    return bias


@_equivalent
def scaled_dot_product_attention(a: Any) -> Tensor:
    query, key, value, mask, is_causal = a.query, a.key, a.value, a.attn_mask, a.is_causal
    lengths = query.shape[-2], key.shape[-2]
    if mask is not None:
        mask = mask.expand(*mask.shape[:-2], *lengths)
    if key.dtype != query.dtype or a.sinks is not None:
        query, mask = _wide(query), None if mask is None else _wide(mask)
        key = _descaled(key, a.k_descale, query.dtype)
        value = _descaled(value, a.v_descale, query.dtype)
    if a.sinks is not None:
        core = 3 if a.enable_gqa else 2
        batch = _shapes.broadcast(query, key, value, core)
        query = query.expand(*batch, *query.shape[-core:])
        mask = _with_sinks(mask, is_causal, a.sinks.to(query), (*query.shape[:-2], *lengths))
        key, value = (functional.pad(x, (0, 0, 0, 1)) for x in (key, value))
        is_causal = False
    return functional.scaled_dot_product_attention(
        query, key, value, mask, 0.0, is_causal, scale=a.scale, enable_gqa=a.enable_gqa
    )


@_equivalent
def topk(a: Any) -> Values:
    """By a stable sort, since `torch.topk` leaves the order of equals open."""
    values, indices = a.input.sort(dim=a.dim, descending=a.largest, stable=True)
    if a.input.ndim > 0:
        values, indices = values.narrow(a.dim, 0, a.k), indices.narrow(a.dim, 0, a.k)
    return {"values": values, "indices": indices}


class _TokenLists:
    """Each row's tokens. One that is not listed, or has no logit, is the vocabulary's size."""

    def __init__(self, a: Any) -> None:
        (rows, vocabulary), (self._count, self._capacity) = a.logits.shape, a.token_ids.shape
        self._device = a.logits.device
        self._requests = torch.arange(rows, device=self._device) if a.indices is None else a.indices
        self._has_request = _within("indices", self._requests, self._count, -1)
        self.places = torch.arange(self._capacity, device=self._device)
        self.is_listed = self.places < self.lengths("lengths", a.lengths, self._capacity)
        self.given = self.of_rows(a.token_ids, -1).long()
        has_logit = self.is_listed & (self.given >= 0) & (self.given < vocabulary)
        self.tokens = self.given.where(has_logit, vocabulary)

    def of_rows(self, table: Tensor, otherwise: float) -> Tensor:
        return _rows(table, self._requests, self._has_request, otherwise)

    def column(self, given: Tensor | float | None, default: float, dtype: torch.dtype) -> Tensor:
        each = torch.as_tensor(
            default if given is None else given, dtype=dtype, device=self._device
        )
        return self.of_rows(each.expand(self._count)[:, None], default)

    def lengths(self, name: str, given: Tensor | None, default: int) -> Tensor:
        lengths = self.column(given, default, torch.int64)
        is_allowed = (lengths >= 0) & (lengths <= self._capacity)
        _expect(name, lengths, is_allowed, f"0 to {self._capacity}, the width of 'token_ids'")
        return lengths


def _expect(name: str, values: Tensor, is_allowed: Tensor, expected: str) -> None:
    if _raises_for_indices(values) and not is_allowed.all():
        raise ValueError(f"'{name}' holds {values[~is_allowed][0].item()}, expected {expected}")


@_equivalent
def apply_penalties(a: Any) -> Values:
    lists, logits = _TokenLists(a), _wide(a.logits)
    is_output = lists.places >= lists.lengths("prompt_lengths", a.prompt_lengths, 0)

    def penalty(name: str, default: float, floor: float = -math.inf) -> Tensor:
        each = lists.column(getattr(a, name), default, logits.dtype)
        _expect(name, each, each.isfinite() & (each > floor), f"a finite number above {floor}")
        return each

    def counted(weights: Tensor) -> Tensor:
        zeros = lists.tokens.new_zeros(len(logits), logits.shape[1] + 1)
        return zeros.scatter_add_(1, lists.tokens, weights.long())[:, :-1]

    repetition, counts = penalty("repetition_penalty", 1, 0), counted(is_output)
    loss = counts * penalty("frequency_penalty", 0) + penalty("presence_penalty", 0)
    scaled = torch.where(logits > 0, logits / repetition, logits * repetition)
    return {
        "logits": scaled.where(counted(lists.is_listed) > 0, logits) - loss.where(counts > 0, 0)
    }


@_equivalent
def apply_logit_bias(a: Any) -> Values:
    lists, logits = _TokenLists(a), _wide(a.logits)
    _within("token_ids", lists.given.where(lists.is_listed, -1), logits.shape[1], -1)
    bias = lists.of_rows(a.bias.to(logits.dtype).expand(a.token_ids.shape), 0)
    last = lists.tokens.new_zeros(len(logits), logits.shape[1] + 1)  # from 1, and 0 for none
    last.scatter_reduce_(1, lists.tokens, (lists.places + 1).expand_as(lists.tokens), "amax")
    return {"logits": logits + functional.pad(bias, (1, 0)).gather(1, last[:, :-1])}


def _best(merit: Tensor, k: int) -> Tensor:
    return merit.sort(dim=-1, descending=True, stable=True).indices[:, :k]


def _weights(a: Any, scores: Tensor, chosen: Tensor) -> Tensor:
    weights = scores.gather(1, chosen)
    if a.renormalize:
        total = weights.sum(-1, keepdim=True)
        weights = torch.where(total == 0, weights, weights / total)
    return weights * getattr(a, "routed_scaling_factor", 1.0)


def _routed(a: Any, scores: Tensor, bias: Tensor | None, chosen_name: str) -> Values:
    tokens, k = a.topk_weights.shape
    chosen = _best(a.gating_output if bias is None else scores + bias.to(scores.dtype), k)
    weights = _weights(a, scores, chosen)
    if a.is_padding is not None:
        chosen = chosen.masked_fill(a.is_padding[:, None], -1)
    places = torch.arange(tokens * k, device=scores.device).view(k, tokens).T
    return {"topk_weights": weights, chosen_name: chosen, "token_expert_indices": places}


@_equivalent
def topk_softmax(a: Any) -> Values:
    return _routed(a, torch.softmax(_wide(a.gating_output), -1), a.bias, "topk_indices")


@_equivalent
def topk_sigmoid(a: Any) -> Values:
    return _routed(a, _wide(a.gating_output).sigmoid(), a.e_score_correction_bias, "topk_ids")


@_equivalent
def grouped_topk(a: Any) -> Values:
    scores = _wide(a.scores).sigmoid() if a.scoring_func else _wide(a.scores)
    merit, size = scores + a.bias.to(scores.dtype), scores.shape[1] // a.num_expert_group
    groups = _best(merit.unflatten(1, (-1, size)).topk(2).values.sum(-1), a.topk_group)
    members = torch.arange(size, device=scores.device)
    allowed = (groups.sort().values[..., None] * size + members).flatten(1)
    chosen = allowed.gather(1, _best(merit.gather(1, allowed), a.topk))
    return {"topk_values": _weights(a, scores, chosen), "topk_indices": chosen}


class _SortedChoices:
    """By expert. A choice of none comes last, as the expert with the number `experts`."""

    def __init__(self, name: str, choices: Tensor, experts: int) -> None:
        valid = _within(name, choices, experts, -1)
        self.experts, self.sources = (
            choices.long().where(valid, experts).flatten().sort(stable=True)
        )
        self.has_expert = self.experts < experts
        every = torch.arange(experts + 1, device=choices.device)
        self.offsets = torch.searchsorted(self.experts, every)
        self.tokens = self.sources // max(choices.shape[1], 1)

    def padded_offsets(self, multiple: int) -> Tensor:
        blocks = (self.offsets.diff() + multiple - 1) // multiple
        return functional.pad(blocks.cumsum(0) * multiple, (1, 0))


@_equivalent
def moe_align_block_size(a: Any) -> Values:
    choices, count = a.topk_ids, a.topk_ids.numel()
    if a.expert_map is not None:
        _within("expert_map", a.expert_map, a.num_experts, -1)
        valid = _within("topk_ids", choices, a.num_experts, -1)
        choices = _rows(a.expert_map[:, None], choices, valid, -1)[..., 0]
    by_expert = _SortedChoices("topk_ids", choices, a.num_experts)
    starts, experts = by_expert.padded_offsets(a.block_size), by_expert.experts
    length = _shapes.padded_choices(choices, a.num_experts, a.block_size)
    blocks = -(-length // a.block_size) if a.experts_ids is None else len(a.experts_ids)
    length = length if a.sorted_token_ids is None else len(a.sorted_token_ids)
    places = torch.arange(count, device=starts.device) + (starts - by_expert.offsets)[experts]
    lists = starts.new_full((length + 1,), count)
    lists[places.where(by_expert.has_expert, length)] = by_expert.sources
    firsts = torch.arange(blocks, device=starts.device) * a.block_size
    owners = torch.searchsorted(starts, firsts, right=True) - 1
    return {
        "sorted_token_ids": lists[:-1],
        "experts_ids": owners.where(owners < a.num_experts, -1),
        "num_tokens_post_pad": starts[-1:],
    }


@_equivalent
def get_cutlass_moe_mm_data(a: Any) -> Values:
    by_expert = _SortedChoices("topk_ids", a.topk_ids, a.num_experts)
    counts = by_expert.offsets.diff()
    order = [1, 0, 2] if a.blockscale_offsets is None and a.topk_ids.numel() <= 64 else [0, 1, 2]

    def sizes(*rest: int) -> Tensor:
        return torch.stack([counts, *(torch.full_like(counts, n) for n in rest)], 1)[:, order]

    return {
        "expert_offsets": by_expert.offsets,
        "problem_sizes1": sizes(2 * a.n if a.is_gated else a.n, a.k),
        "problem_sizes2": sizes(a.k, a.n),
        "input_permutation": by_expert.tokens.where(by_expert.has_expert, -1),
        "output_permutation": by_expert.sources.argsort().minimum(by_expert.offsets[-1]),
        "blockscale_offsets": by_expert.padded_offsets(128),
    }


@_equivalent
def cutlass_scaled_mm(a: Any) -> Tensor:
    scaled: Tensor = a.a.float() @ a.b.float() * a.scale_b.flatten() * a.scale_a.reshape(-1, 1)
    return scaled if a.bias is None else scaled + a.bias


@_equivalent
def moe_permute(a: Any) -> Values:
    by_expert = _SortedChoices("topk_indices", a.topk_indices, a.experts)
    rows = by_expert.sources.argsort().view(a.topk_indices.shape)
    return {
        "out": _rows(a.input, by_expert.tokens, by_expert.has_expert, 0),
        "offsets": by_expert.offsets,
        "rows": rows.where(rows < by_expert.offsets[-1], -1),
    }


@_equivalent
def moe_unpermute(a: Any) -> Tensor:
    valid = _within("rows", a.rows, len(a.input), -1)
    rows = _wide(_rows(a.input, a.rows, valid, math.nan))
    terms: Tensor = rows * a.topk_weights.to(rows.dtype)[..., None]
    return terms.masked_fill((a.rows == -1)[..., None], 0).sum(1)
