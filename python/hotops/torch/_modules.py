"""What `patch` puts into a model. Each part leaves to the original what hotops cannot do."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask
from transformers.models.llama.modeling_llama import eager_attention_forward

import hotops

FAMILIES = {"llama": "Llama", "mistral": "Mistral", "qwen2": "Qwen2", "qwen3": "Qwen3"}
ATTENTION = "hotops"
PATCHED: dict[type, type] = {}

_MAX_HEAD_SIZE = 256
_PLAIN = (Tensor, nn.Parameter)
_SILU = (nn.SiLU, type(transformers.activations.ACT2FN["silu"]))


def _applies(x: Tensor, other: Tensor) -> bool:
    """hotops has no gradients, ignores autocast, and reads no quantized or sharded subclass."""
    if torch.is_grad_enabled() and (x.requires_grad or other.requires_grad):
        return False
    if torch.compiler.is_compiling():
        is_plain = not (is_traceable_wrapper_subclass(x) or is_traceable_wrapper_subclass(other))
    else:
        is_plain = type(x) in _PLAIN and type(other) in _PLAIN and not _is_watched()
    is_alike = x.dtype == other.dtype and x.layout == other.layout == torch.strided
    return is_plain and is_alike and not torch._C._is_any_autocast_enabled()


def _is_watched() -> bool:
    """By something that follows torch's operators, and would not see a plain call."""
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or forward_ad._current_level >= 0
    )


def _is_hooked(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Any:
        weight, bias = self.weight, self.bias
        if _applies(input, weight) and (bias is None or _applies(input, bias)):
            return hotops.linear(input, weight, bias)
        return super().forward(input)


class _RMSNorm(nn.Module):
    weight: Tensor
    variance_epsilon: float

    def forward(self, hidden_states: Tensor) -> Any:
        weight = self.weight
        if _applies(hidden_states, weight):
            return hotops.rms_norm(hidden_states, weight, self.variance_epsilon)
        return super().forward(hidden_states)


class _MLP(nn.Module):
    gate_proj: nn.Module
    up_proj: nn.Module
    down_proj: nn.Module
    act_fn: nn.Module

    def forward(self, x: Tensor) -> Any:
        gate, up, activation = self.gate_proj(x), self.up_proj(x), self.act_fn
        if type(activation) in _SILU and not _is_hooked(activation) and _applies(gate, up):
            activated = hotops.silu(gate)  # not in place: a hook may have kept `gate`
            return self.down_proj(hotops.mul(activated, up, activated))
        return self.down_proj(activation(gate) * up)


class _RotaryEmbedding(nn.Module):
    """Notes on the cosines what `rotary_embedding` needs, once for all the layers."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        cos, sin = super().forward(x, *args, **kwargs)
        if not torch.compiler.is_compiling() and not _is_hooked(self) and _applies(cos, sin):
            batch, tokens, width = cos.shape
            table = torch.cat([cos[..., : width // 2], sin[..., : width // 2]], -1).flatten(0, 1)
            rows = torch.arange(batch * tokens, device=cos.device).view(batch, tokens)
            cos._hotops_rotation = sin, rows, table
        return cos, sin


def _rotating_noted(original: Callable[..., Any]) -> Callable[..., Any]:
    """transformers rotates in a plain function. Only cosines from a patched model change it."""

    @functools.wraps(original, updated=())
    def rotate(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, *args: Any, **kwargs: Any) -> Any:
        noted = None if torch.compiler.is_compiling() else getattr(cos, "_hotops_rotation", None)
        if noted is None or noted[0] is not sin or args or kwargs or not _applies(q, k):
            return original(q, k, cos, sin, *args, **kwargs)
        _, rows, table = noted
        batch, _, tokens, head_size = q.shape
        q, k = q.clone(), k.clone()  # a hook may have kept them
        rows = rows if len(rows) == batch else rows.expand(batch, tokens)
        hotops.rotary_embedding(rows, q.transpose(1, 2), k.transpose(1, 2), table, head_size, True)
        return q, k

    return rotate


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **kwargs: Any,
) -> Any:
    batch, heads, queries, head_size = query.shape
    # These masks are left out only where aligning the causal one top left gives the same.
    causal = False
    if attention_mask is None and queries > 1:
        causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    if kwargs.get("output_attentions"):
        mask = _additive(attention_mask, causal, query, key)
        scaling = head_size**-0.5 if scaling is None else scaling
        return eager_attention_forward(module, query, key, value, mask, scaling, dropout)
    if (
        dropout
        or max(head_size, value.shape[-1]) > _MAX_HEAD_SIZE
        or not (_applies(query, key) and _applies(query, value))
        or kwargs.get("position_bias") is not None
        or kwargs.get("softcap") is not None
    ):
        return sdpa_attention_forward(
            module, query, key, value, attention_mask, dropout, scaling, is_causal, **kwargs
        )
    out = query.new_empty((batch, queries, heads, value.shape[-1]))
    hotops.scaled_dot_product_attention(
        query, key, value, attention_mask, 0.0, causal, scaling, True, out.transpose(1, 2)
    )
    return out, None


def _additive(mask: Tensor | None, causal: bool, query: Tensor, key: Tensor) -> Tensor | None:
    if causal:
        mask = query.new_ones((query.shape[2], key.shape[2]), dtype=torch.bool).tril()
    if mask is None or mask.dtype != torch.bool:
        return mask
    return query.new_zeros(mask.shape).masked_fill(~mask, torch.finfo(query.dtype).min)


def _derive(original: type, mixin: type) -> None:
    name = f"Hotops{original.__name__}"
    bases = (mixin,) if issubclass(mixin, original) else (mixin, original)
    # It is a global so that pickle finds it.
    globals()[name] = PATCHED[original] = type(name, bases, {"__module__": __name__})


def _register() -> None:
    transformers.AttentionInterface.register(ATTENTION, _attend)
    transformers.AttentionMaskInterface.register(ATTENTION, sdpa_mask)
    _derive(nn.Linear, _Linear)
    for family, prefix in FAMILIES.items():
        modeling: Any = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
        for mixin in (_RMSNorm, _MLP, _RotaryEmbedding):
            _derive(getattr(modeling, prefix + mixin.__name__.lstrip("_")), mixin)
        rotate = modeling.apply_rotary_pos_emb
        if isinstance(rotate, nn.Module):  # with the `kernels` package; pickle needs it to stay one
            rotate.forward = _rotating_noted(rotate.forward)
        else:
            modeling.apply_rotary_pos_emb = _rotating_noted(rotate)


_register()
