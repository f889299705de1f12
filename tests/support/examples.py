"""One valid call of every operator, for the tests that hold for all of them.

An operator outside the families needs a function of its name here. It gives every parameter, in
the schema's order.
"""

# ruff: noqa: C408  (`dict(name=...)` reads like the call that it stands for)

from dataclasses import dataclass
from functools import partial

import torch

from hotops._formulas import MEMBERS
from support.blocks import block_bytes, random_blocks
from support.dtypes import random_values
from support.layouts import CONTIGUOUS

_BUILDERS = {}
_BLOCK = 4
_NO_EPILOGUE = dict(activation="none", residual=None)


@dataclass(frozen=True)
class Use:
    """A tensor argument, and which changes to it alone would still make a valid call."""

    values: torch.Tensor
    role: str = "input"  # or "updated", or "output"
    free_axes: tuple[int, ...] = ()  # may be longer
    free_rank: bool = False  # may have one more leading axis
    free_dtype: str | None = None  # may be another "float", or "any" dtype
    or_number: bool = False
    is_index: bool = False

    def place(self, target, layout=CONTIGUOUS):
        if self.role == "output":
            return target.output(self.values.shape, self.values.dtype, layout)
        return (target.input if self.role == "input" else target.inout)(self.values, layout)


class Sizes:
    """The dimensions that the examples share, and seeded tensors of them."""

    def __init__(self, tokens=3, heads=2, head_size=8, dtype=torch.float32, seed=0):
        self.tokens, self.heads, self.head_size, self.dtype = tokens, heads, head_size, dtype
        self.width = heads * head_size
        self.rows = (tokens, self.width)
        self.block_width = -(-self.width // 32) * 32
        self.split_rows = (tokens, heads, head_size)
        self.cache = (tokens + 1, _BLOCK, heads, head_size)
        self._seed = 100 * seed

    def floats(self, *shape, **use):
        self._seed += 1
        return Use(random_values(shape, self.dtype, self._seed), **use)

    def of(self, dtype, *shape, scale=1.0):
        self._seed += 1
        return Use(random_values(shape, dtype, self._seed, scale))

    def blocks(self, *shape, format):
        self._seed += 1
        return Use(random_blocks((*shape, self.block_width), format, self._seed))

    def updated(self, *shape, **use):
        return self.floats(*shape, role="updated", **use)

    def out(self, *shape, dtype=None, **use):
        return Use(torch.empty(shape, dtype=dtype or self.dtype), role="output", **use)

    def countdown(self, **use):
        """Valid and distinct indices, one per token."""
        return Use(torch.arange(self.tokens).flip(0), is_index=True, **use)


def example_of(operator, **sizes):
    """The arguments by name, with a `Use` for each tensor."""
    return _BUILDERS[operator](Sizes(**sizes))


def operators_with_examples():
    return sorted(_BUILDERS)


def map_uses(arguments, change):
    """`arguments` with `change(use)` in place of each `Use`."""

    def changed(value):
        if isinstance(value, list):
            return [changed(item) for item in value]
        return change(value) if isinstance(value, Use) else value

    return {name: changed(value) for name, value in arguments.items()}


def names_with_role(arguments, *roles):
    return [name for name, use in arguments.items() if isinstance(use, Use) and use.role in roles]


def _example(builder):
    _BUILDERS[builder.__name__] = builder
    return builder


@_example
def gemm(s):
    tensors = dict(a=s.floats(*s.rows), b=s.floats(s.width + 3, s.width), c=s.floats(s.width + 3))
    attributes = dict(alpha=0.5, beta=2.0, trans_a=False, trans_b=True)
    return dict(**tensors, **attributes, out=s.out(s.tokens, s.width + 3))


@_example
def matmul(s):
    other = s.floats(s.width, s.width + 3)
    return dict(input=s.floats(*s.rows), other=other, out=s.out(s.tokens, s.width + 3))


@_example
def linear(s):
    weight, bias = s.floats(s.width + 3, s.width, free_dtype="float"), s.floats(s.width + 3)
    out = s.out(s.tokens, s.width + 3)
    return dict(input=s.floats(*s.rows), weight=weight, bias=bias, out=out, **_NO_EPILOGUE)


@_example
def cat(s):
    tensors = [s.floats(*s.rows), s.floats(s.tokens, 5)]
    return dict(tensors=tensors, dim=1, out=s.out(s.tokens, s.width + 5))


@_example
def rms_norm(s):
    weight = s.floats(s.width, free_dtype="float")
    return dict(input=s.floats(*s.rows), weight=weight, eps=0.01, out=s.out(*s.rows))


@_example
def copy(s):
    out = s.out(*s.rows, free_rank=True, free_dtype="any")
    return dict(src=s.floats(*s.rows, free_dtype="any"), non_blocking=False, out=out)


@_example
def cast(s):
    out = s.out(*s.rows, dtype=torch.float16, free_dtype="any")
    return dict(input=s.floats(*s.rows, free_dtype="any"), out=out)


@_example
def fill(s):
    value = s.floats(free_dtype="any", or_number=True)
    return dict(input=s.floats(*s.rows), value=value, out=s.out(*s.rows))


def _member(member, s):
    has_pairs = member.family in ("gated", "interleaved")
    arguments = dict(input=s.floats(s.tokens, s.width * (2 if has_pairs else 1)))
    if member.family == "binary":
        arguments["other"] = s.floats(*(s.rows if member.numbers else [s.width]), or_number=True)
    own = dict(zip(member.numbers, (0.3, 0.9), strict=False))
    if member.choice:
        own[member.choice] = list(member.formulas)[-1]
    if member.family == "reducing":
        arguments = dict(input=s.floats(*s.rows, free_axes=(1,)), dim=(-1,), keepdim=True)
        return dict(**arguments, **own, out=s.out(s.tokens, 1))
    return dict(**arguments, **own, out=s.out(*s.rows))


_BUILDERS.update({name: partial(_member, member) for name, member in MEMBERS.items()})


@_example
def causal_softmax(s):
    return dict(input=s.floats(*s.rows), out=s.out(*s.rows))


@_example
def softmax(s):
    return dict(input=s.floats(*s.rows), dim=1, dtype=None, out=s.out(*s.rows))


_BUILDERS["log_softmax"] = softmax


@_example
def topk(s):
    outputs = dict(values=s.out(s.tokens, 5), indices=s.out(s.tokens, 5, dtype=torch.int64))
    scores = s.floats(*s.rows, free_axes=(1,))
    return dict(input=scores, k=5, dim=-1, largest=True, sorted=True, **outputs)


def _token_lists(s, **use):
    tokens = torch.arange(8 * s.tokens).view(-1, 8) ** 2 % s.width
    logits = s.updated(*s.rows, free_axes=(1,), free_dtype="float")
    return dict(logits=logits, token_ids=Use(tokens, **use))


@_example
def apply_penalties(s):
    penalties = {
        f"{kind}_penalty": Use(torch.full((s.tokens,), size), free_dtype="float", or_number=True)
        for kind, size in (("repetition", 1.3), ("frequency", 0.25), ("presence", -0.5))
    }
    return dict(
        **_token_lists(s, free_axes=(1,)),
        prompt_lengths=Use(torch.arange(s.tokens) % 3),
        lengths=Use(6 - torch.arange(s.tokens, dtype=torch.int32) % 2),
        **penalties,
        indices=s.countdown(),
    )


@_example
def apply_logit_bias(s):
    lengths = Use(6 - torch.arange(s.tokens, dtype=torch.int32) % 2)
    bias = s.floats(s.tokens, 8, free_dtype="float")
    return dict(**_token_lists(s), bias=bias, lengths=lengths, indices=s.countdown())


@_example
def layer_norm(s):
    affine = {name: s.floats(s.width, free_dtype="float") for name in ("weight", "bias")}
    return dict(
        input=s.floats(*s.rows), normalized_shape=(s.width,), **affine, eps=0.01, out=s.out(*s.rows)
    )


@_example
def fused_add_rms_norm(s):
    weight = s.floats(s.width, free_dtype="float")
    x = s.updated(*s.rows, free_dtype="float")
    return dict(input=x, residual=s.updated(*s.rows), weight=weight, epsilon=0.01)


@_example
def gated_rms_norm(s):
    rows = dict(input=s.floats(*s.rows), gate=s.floats(*s.rows))
    weight = s.floats(s.width, free_dtype="float")
    return dict(**rows, weight=weight, eps=0.01, activation="sigmoid", out=s.out(*s.rows))


def _batch_with_states(s, *state):
    return dict(
        states=s.updated(3, *state, free_axes=(0,), free_dtype="float"),
        cu_seqlens=Use(torch.tensor([0, 1, s.tokens], dtype=torch.int32)),
        state_indices=Use(torch.tensor([2, 0]), is_index=True),
        has_initial_state=Use(torch.tensor([False, True])),
    )


@_example
def causal_conv1d(s):
    return dict(
        input=s.floats(*s.rows),
        weight=s.floats(s.width, 4, free_dtype="float"),
        bias=s.floats(s.width, free_dtype="float"),
        **_batch_with_states(s, s.width, 3),
        activation="silu",
        out=s.out(*s.rows),
    )


@_example
def gated_delta_rule(s):
    values = (s.tokens, 2 * s.heads, 5)
    return dict(
        q=s.floats(*s.split_rows),
        k=s.floats(*s.split_rows),
        v=s.floats(*values),
        **{name: s.floats(*values[:2], free_dtype="float") for name in ("a", "b")},
        **{name: s.floats(values[1], free_dtype="float") for name in ("A_log", "dt_bias")},
        **_batch_with_states(s, *values[1:], s.head_size),
        scale=0.2,
        out=s.out(*values),
    )


def _convolution(axes, s):
    lengths, outputs = (2, 3, s.head_size)[-axes:], (2, 3, -(-s.head_size // 2))[-axes:]
    return dict(
        input=s.floats(s.tokens, 2 * s.heads, *lengths),
        weight=s.floats(10, s.heads, *[3] * axes, free_axes=(axes + 1,)),
        bias=s.floats(10),
        stride=(1, 1, 2)[-axes:],
        padding=(1,),
        dilation=(1,),
        groups=2,
        out=s.out(s.tokens, 10, *outputs),
    )


_BUILDERS.update({f"conv{axes}d": partial(_convolution, axes) for axes in (1, 2, 3)})


@_example
def convolution(s):
    return dict(
        input=s.floats(s.tokens, s.heads, s.head_size),
        weight=s.floats(s.heads, 5, 3),
        bias=s.floats(5),
        stride=(2,),
        padding=(1,),
        dilation=(1,),
        transposed=True,
        output_padding=(1,),
        groups=1,
        out=s.out(s.tokens, 5, 2 * s.head_size),
    )


@_example
def embedding(s):
    weight = s.floats(s.tokens + 2, s.width, free_axes=(0,), free_dtype="float")
    training = dict(padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False)
    return dict(input=s.countdown(), weight=weight, **training, sparse=False, out=s.out(*s.rows))


@_example
def unpack_rows(s):
    weight = s.floats(s.tokens + 2, s.width, free_axes=(0,), free_dtype="float")
    return dict(input=s.countdown(), weight=weight, out=s.out(*s.rows))


@_example
def argmax(s):
    scores = s.floats(*s.rows, free_axes=(1,), free_dtype="any")
    return dict(input=scores, dim=-1, keepdim=True, out=s.out(s.tokens, 1, dtype=torch.int64))


@_example
def rotary_embedding(s):
    return dict(
        positions=s.countdown(),
        query=s.updated(*s.split_rows, free_axes=(1,)),
        key=s.updated(*s.split_rows, free_axes=(1,)),
        cos_sin_cache=s.floats(s.tokens + 1, s.head_size, free_axes=(0,), free_dtype="float"),
        head_size=s.head_size,
        is_neox=True,
        rope_dim_offset=0,
        inverse=True,
        sections=None,
        interleaved_sections=False,
    )


@_example
def reshape_and_cache(s):
    return dict(
        key=s.floats(*s.split_rows),
        value=s.floats(*s.split_rows),
        key_cache=s.updated(s.tokens + 1, s.heads, s.head_size // 2, _BLOCK, 2),
        value_cache=s.updated(s.tokens + 1, s.heads, s.head_size, _BLOCK),
        slot_mapping=s.countdown(),
        k_scale=None,
        v_scale=None,
        kv_cache_dtype="auto",
    )


@_example
def reshape_and_cache_flash(s):
    return dict(
        key=s.floats(*s.split_rows),
        value=s.floats(*s.split_rows),
        slot_mapping=s.countdown(),
        k_scale=None,
        v_scale=None,
        kv_cache_dtype="auto",
        key_cache=s.updated(*s.cache),
        value_cache=s.updated(*s.cache),
    )


def _sinks_alone(s):
    return dict(sinks=s.floats(s.heads, free_dtype="float"), k_descale=None, v_descale=None)


@_example
def scaled_dot_product_attention(s):
    queries, keys = (s.heads, s.tokens, s.head_size), (s.heads, s.tokens + 2, s.head_size)
    return dict(
        query=s.floats(*queries),
        key=s.floats(*keys),
        value=s.floats(*keys),
        attn_mask=s.floats(*queries[:2], s.tokens + 2, free_dtype="any"),
        dropout_p=0.0,
        is_causal=False,
        scale=0.2,
        enable_gqa=False,
        out=s.out(*queries),
        **_sinks_alone(s),
    )


@_example
def flash_attn_varlen_func(s):
    starts = Use(torch.tensor([0, 1, s.tokens], dtype=torch.int32))
    return dict(
        q=s.floats(*s.split_rows),
        k=s.floats(*s.split_rows),
        v=s.floats(*s.split_rows),
        cu_seqlens_q=starts,
        cu_seqlens_k=starts,
        alibi_slopes=None,
        block_table=None,
        max_seqlen_q=s.tokens,
        max_seqlen_k=s.tokens,
        dropout_p=0.0,
        softmax_scale=0.2,
        causal=True,
        window_size=(-1, -1),
        softcap=0.0,
        deterministic=False,
        return_attn_probs=False,
        out=s.out(*s.split_rows),
        softmax_lse=None,
        s_dmask=None,
        **_sinks_alone(s),
    )


@_example
def flash_attn_with_kvcache(s):
    step = (s.tokens, 1, s.heads, s.head_size)
    lengths = Use(torch.arange(s.tokens, dtype=torch.int32) % _BLOCK, or_number=True)
    blocks = Use(torch.arange(s.tokens).flip(0)[:, None], free_axes=(1,), is_index=True)
    return dict(
        q=s.floats(*step),
        k_cache=s.updated(*s.cache),
        v_cache=s.updated(*s.cache),
        k=s.floats(*step),
        v=s.floats(*step),
        rotary_cos=None,
        rotary_sin=None,
        cache_seqlens=lengths,
        cache_batch_idx=None,
        cache_leftpad=None,
        block_table=blocks,
        alibi_slopes=None,
        softmax_scale=0.2,
        causal=True,
        window_size=(-1, -1),
        softcap=0.0,
        rotary_interleaved=True,
        num_splits=0,
        return_softmax_lse=False,
        out=s.out(*step),
        softmax_lse=None,
        **_sinks_alone(s),
    )


@_example
def top_k_top_p_sampling_from_logits(s):
    return dict(
        logits=s.floats(*s.rows, free_axes=(1,), free_dtype="float"),
        top_k=Use(torch.full((s.tokens,), 5, dtype=torch.int32), or_number=True),
        top_p=Use(torch.full((s.tokens,), 0.9), free_dtype="float", or_number=True),
        indices=None,
        filter_apply_order="joint",
        deterministic=True,
        check_nan=False,
        seed=7,
        offset=3,
        out=s.out(s.tokens, dtype=torch.int32),
        temperature=Use(torch.full((s.tokens,), 0.7), free_dtype="float", or_number=True),
        min_p=Use(torch.full((s.tokens,), 0.05), free_dtype="float", or_number=True),
    )


def _choices(s, count):
    """Two distinct indices below `count` for each token."""
    return Use((torch.arange(2 * s.tokens).view(-1, 2) * 3 + 1) % count, is_index=True)


@_example
def topk_softmax(s):
    return dict(
        gating_output=s.floats(*s.rows, free_dtype="float"),
        bias=s.floats(s.width, free_dtype="float"),
        is_padding=Use(torch.arange(s.tokens) % 4 == 1),
        renormalize=True,
        topk_weights=s.out(s.tokens, 2, dtype=torch.promote_types(s.dtype, torch.float32)),
        topk_indices=s.out(s.tokens, 2, dtype=torch.int32),
        token_expert_indices=s.out(s.tokens, 2, dtype=torch.int32),
    )


@_example
def topk_sigmoid(s):
    logits, bias, is_padding, _, weights, chosen, places = topk_softmax(s).values()
    inputs = dict(gating_output=logits, e_score_correction_bias=bias, is_padding=is_padding)
    outputs = dict(topk_weights=weights, topk_ids=chosen, token_expert_indices=places)
    return dict(**inputs, renormalize=True, routed_scaling_factor=2.5, **outputs)


@_example
def grouped_topk(s):
    return dict(
        scores=s.floats(s.tokens, 4 * s.head_size, free_dtype="float"),
        bias=s.floats(4 * s.head_size, free_dtype="float"),
        num_expert_group=4,
        topk_group=2,
        topk=3,
        renormalize=True,
        routed_scaling_factor=2.5,
        scoring_func=1,
        topk_values=s.out(s.tokens, 3, dtype=torch.promote_types(s.dtype, torch.float32)),
        topk_indices=s.out(s.tokens, 3, dtype=torch.int32),
    )


@_example
def moe_align_block_size(s):
    length = 2 * s.tokens + min(2 * s.tokens, 5)
    return dict(
        topk_ids=_choices(s, 5),
        expert_map=Use(torch.tensor([1, 0, -1, 3, 2]), is_index=True),
        num_experts=5,
        block_size=2,
        sorted_token_ids=s.out(length, dtype=torch.int32, free_axes=(0,)),
        experts_ids=s.out(-(-length // 2), dtype=torch.int32, free_axes=(0,)),
        num_tokens_post_pad=s.out(1, dtype=torch.int32),
    )


@_example
def get_cutlass_moe_mm_data(s):
    shapes = dict(expert_offsets=[6], problem_sizes1=[5, 3], problem_sizes2=[5, 3])
    shapes |= dict.fromkeys(["input_permutation", "output_permutation"], (2 * s.tokens,))
    shapes |= dict(blockscale_offsets=[6])
    outputs = {name: s.out(*shape, dtype=torch.int32) for name, shape in shapes.items()}
    return dict(topk_ids=_choices(s, 5), num_experts=5, n=24, k=40, is_gated=True, **outputs)


@_example
def cutlass_scaled_mm(s):
    dtype, n = torch.float32 if s.dtype == torch.float64 else s.dtype, s.width + 3
    return dict(
        a=s.of(torch.int8, *s.rows),
        b=s.of(torch.int8, s.width, n),
        scale_a=s.of(torch.float32, s.tokens, 1, scale=0.01),
        scale_b=s.of(torch.float32, 1, n, scale=0.01),
        bias=s.of(dtype, n),
        out_dtype=dtype,
        out=s.out(s.tokens, n, dtype=dtype),
    )


@_example
def moe_wna16_gemm(s):
    dtype, count = torch.float32 if s.dtype == torch.float64 else s.dtype, 2 * s.tokens
    return dict(
        input=s.of(dtype, s.tokens, s.block_width),
        b_qweight=s.of(torch.uint8, 3, 10, s.block_width // 2),
        b_scales=s.of(dtype, 3, 10, 2, scale=0.1),
        b_qzeros=s.of(torch.uint8, 3, 5, 2),
        topk_weights=s.of(torch.float32, s.tokens, 2),
        sorted_token_ids=Use(torch.arange(count).flip(0), free_axes=(0,)),
        expert_ids=Use(torch.arange(s.tokens) % 3, free_axes=(0,), is_index=True),
        num_tokens_post_pad=Use(torch.tensor([count]), is_index=True),
        top_k=2,
        block_size_m=2,
        block_size_n=64,
        block_size_k=32,
        bit=4,
        output=s.out(s.tokens, 2, 10, dtype=dtype),
    )


@_example
def moe_permute(s):
    return dict(
        input=s.floats(*s.rows),
        topk_indices=_choices(s, 5),
        experts=5,
        out=s.out(2 * s.tokens, s.width),
        offsets=s.out(6, dtype=torch.int32),
        rows=s.out(s.tokens, 2, dtype=torch.int32),
    )


@_example
def moe_unpermute(s):
    return dict(
        input=s.floats(2 * s.tokens, s.width, free_axes=(0,)),
        rows=_choices(s, 2 * s.tokens),
        topk_weights=s.floats(s.tokens, 2, free_dtype="float"),
        out=s.out(*s.rows),
    )


@_example
def moe_sum(s):
    return dict(input=s.floats(s.tokens, 2, s.width, free_axes=(1,)), out=s.out(*s.rows))


@_example
def quantize(s):
    out = s.out(s.tokens, s.block_width // 32 * block_bytes("q4_0"), dtype=torch.uint8)
    return dict(input=s.floats(s.tokens, s.block_width, free_dtype="float"), format="q4_0", out=out)


@_example
def dequantize(s):
    out = s.out(s.tokens, s.block_width, free_dtype="float")
    return dict(blocks=s.blocks(s.tokens, format="q5_0"), format="q5_0", out=out)


@_example
def quantized_linear(s):
    return dict(
        input=s.floats(s.tokens, s.block_width, free_dtype="float"),
        blocks=s.blocks(s.width + 3, format="q4_0"),
        format="q4_0",
        bias=s.floats(s.width + 3),
        out=s.out(s.tokens, s.width + 3),
        **_NO_EPILOGUE,
    )


@_example
def grouped_linear(s):
    return dict(
        input=s.floats(s.tokens, s.block_width, free_dtype="float"),
        weights=s.blocks(3, s.width + 3, format="q8_0"),
        offsets=Use(torch.tensor([0, 1, 1, s.tokens]), is_index=True),
        format="q8_0",
        out=s.out(s.tokens, s.width + 3),
        activation="none",
        bias=s.floats(3, s.width + 3),
    )
