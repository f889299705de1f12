"""The shape and dtype of each output that an operator allocates, for sizes that may be symbols.

A rule takes the arguments as attributes, and may trust them: the operator's own checks come first.
An operator without a rule still traces, but is compiled again for each size.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from hotops._formats import BLOCKS
from hotops._formulas import MEMBERS
from hotops.torch._checks import Description

Outputs = dict[str, Description]


def _like(tensor: torch.Tensor) -> Outputs:
    return {"out": (tensor.shape, tensor.dtype)}


def _rows(tensor: torch.Tensor, length: Any, dtype: torch.dtype | None = None) -> Outputs:
    """Like `tensor`, with another last axis."""
    return {"out": ((*tensor.shape[:-1], length), dtype or tensor.dtype)}


def _broadcast(*shapes: Sequence[Any]) -> torch.Size:
    return torch.Size(torch.broadcast_shapes(*shapes))  # type: ignore[no-untyped-call]


def _arithmetic(a: Any) -> Outputs:
    return {"out": (_broadcast(a.input.shape, a.other.shape), a.input.dtype)}


def _gemm(a: Any) -> Outputs:
    matrix = a.a.shape[-1 if a.trans_a else -2], a.b.shape[-2 if a.trans_b else -1]
    return {"out": ((*_broadcast(a.a.shape[:-2], a.b.shape[:-2]), *matrix), a.a.dtype)}


def _matmul(a: Any) -> Outputs:
    left, right = a.input.shape, a.other.shape
    columns = right[-1:] if len(right) > 1 else ()
    return {"out": ((*_broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns), a.input.dtype)}


def _cat(a: Any) -> Outputs:
    joined = [t for t in a.tensors if not (t.ndim == 1 and statically_known_true(t.shape[0] == 0))]
    if not joined:
        return _like(a.tensors[0])
    shape = list(joined[0].shape)
    shape[a.dim] = sum(t.shape[a.dim] for t in joined)
    return {"out": (shape, joined[0].dtype)}


def _argmax(a: Any) -> Outputs:
    shape = []
    for axis, size in enumerate(a.input.shape):
        if a.dim is not None and axis != a.dim % a.input.ndim:
            shape.append(size)
        elif a.keepdim:
            shape.append(1)
    return {"out": (shape, torch.int64)}


def _attention(a: Any) -> Outputs:
    own = 3 if a.enable_gqa else 2  # the last axes, which do not broadcast
    batch = _broadcast(*(t.shape[:-own] for t in (a.query, a.key, a.value)))
    return {"out": ((*batch, *a.query.shape[-own:-1], a.value.shape[-1]), a.query.dtype)}


def _varlen_attention(a: Any) -> Outputs:
    tokens, heads, _ = a.q.shape
    more: Outputs = {"softmax_lse": ((heads, tokens), torch.float32), "s_dmask": ((0,), a.q.dtype)}
    return _like(a.q) | (more if a.return_attn_probs else {})


def _cached_attention(a: Any) -> Outputs:
    batch, queries, heads, _ = a.q.shape
    more: Outputs = {"softmax_lse": ((batch, heads, queries), torch.float32)}
    return _like(a.q) | (more if a.return_softmax_lse else {})


def _sampling(a: Any) -> Outputs:
    return {"out": ((a.logits if a.indices is None else a.indices).shape[:1], torch.int32)}


def _quantize(a: Any) -> Outputs:
    values, size = BLOCKS[a.format]
    return _rows(a.input, a.input.shape[-1] // values * size, torch.uint8)


def _dequantize(a: Any) -> Outputs:
    values, size = BLOCKS[a.format]
    return _rows(a.blocks, a.blocks.shape[-1] // size * values, torch.float32)


def _permute(a: Any) -> Outputs:
    return {
        "out": ((a.topk_indices.numel(), a.input.shape[1]), a.input.dtype),
        "offsets": ((a.experts + 1,), torch.int32),
        "rows": (a.topk_indices.shape, torch.int32),
    }


_FAMILY_RULES: dict[str, Callable[[Any], Outputs]] = {
    "unary": lambda a: _like(a.input),
    "binary": _arithmetic,
    "gated": lambda a: _rows(a.input, a.input.shape[-1] // 2),
}

RULES: dict[str, Callable[[Any], Outputs]] = {
    **dict.fromkeys(
        ["causal_softmax", "fill", "layer_norm", "rms_norm"],
        lambda a: _like(a.input),
    ),
    **{name: _FAMILY_RULES[member.family] for name, member in MEMBERS.items()},
    "argmax": _argmax,
    "cat": _cat,
    "copy": lambda a: _like(a.src),
    "dequantize": _dequantize,
    "embedding": lambda a: {"out": ((*a.input.shape, a.weight.shape[1]), a.weight.dtype)},
    "flash_attn_varlen_func": _varlen_attention,
    "flash_attn_with_kvcache": _cached_attention,
    "gemm": _gemm,
    "grouped_linear": lambda a: _rows(a.input, a.weights.shape[1]),
    "linear": lambda a: _rows(a.input, a.weight.shape[0]),
    "matmul": _matmul,
    "moe_permute": _permute,
    "moe_sum": lambda a: {"out": (a.input.shape[::2], a.input.dtype)},
    "moe_unpermute": lambda a: {"out": ((a.rows.shape[0], a.input.shape[1]), a.input.dtype)},
    "quantize": _quantize,
    "quantized_linear": lambda a: _rows(a.input, a.blocks.shape[0]),
    "scaled_dot_product_attention": _attention,
    "softmax": lambda a: {"out": (a.input.shape, a.dtype or a.input.dtype)},
    "top_k_top_p_sampling_from_logits": _sampling,
    "topk_softmax": lambda a: dict.fromkeys(
        ["topk_indices", "token_expert_indices"], (a.topk_weights.shape, torch.int32)
    ),
}
