"""Moves the layers of a loaded model onto hotops.

vLLM's `register_oot` goes by a class's exact name, and so misses subclasses and the layers of its
transformers back end. This goes by the objects, and reports those that it leaves to torch.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import nn
from transformers.activations import SiLUActivation
from vllm.model_executor.custom_op import CustomOp
from vllm.model_executor.layers import activation, conv, layernorm, linear, rotary_embedding
from vllm.model_executor.layers.attention import Attention, MLAAttention, MMEncoderAttention
from vllm.model_executor.layers.fused_moe import FusedMoERouter, RoutedExperts
from vllm.model_executor.layers.logits_processor import LogitsProcessor
from vllm.model_executor.layers.mamba.abstract import MambaBase
from vllm.model_executor.layers.vocab_parallel_embedding import (
    UnquantizedEmbeddingMethod,
    VocabParallelEmbedding,
)

import hotops
from hotops._formats import QUANTIZE_FORMATS
from hotops.vllm import _private, _rotary
from hotops.vllm._attention import attend_within_images
from hotops.vllm._linear_attention import DeltaRule
from hotops.vllm._products import Product, Rows

Forward = Callable[..., Any]

# These have a method or a back end of hotops's, and the experts do their routers' work.
_SEEN_TO = (
    *(linear.LinearBase, VocabParallelEmbedding, Attention, MLAAttention, MambaBase),
    *(FusedMoERouter, _rotary.Table, _rotary.Lookup),
)
# Their forward is down_proj(act_fn(gate_up_proj(x))), so the product can apply the activation.
_GATED_MLPS = (
    *("LlamaMLP", "Qwen3MLP", "Qwen3MoeMLP", "Gemma2MLP", "Gemma3MLP", "GraniteMLP"),
    *("Glm4MoeMLP", "DeepseekV2MLP"),
)
_ROTARY = (
    rotary_embedding.RotaryEmbedding,
    rotary_embedding.MRotaryEmbedding,
    rotary_embedding.DeepseekScalingRotaryEmbedding,
)


def adopt(model: Any, model_config: Any) -> list[str]:
    """Gives the names of the kinds of layer that stay on torch."""
    _pack_vocabularies(model, model_config)
    _rotary.adopt_transformers(model, model_config.max_model_len)
    for layer in list(model.modules()):
        if isinstance(layer, MLAAttention):
            layer.impl.adopt(layer)
        elif isinstance(layer, MambaBase):
            DeltaRule(layer)
    for layer in model.modules():
        if type(getattr(layer, "quant_method", None)) is linear.UnquantizedLinearMethod:
            Product([Rows(layer.weight.data)], getattr(layer, "out_dtype", None)).install(layer)
    for layer in list(model.modules()):
        if type(layer).__name__ in _GATED_MLPS:
            _fuse_gate(layer)
    return sorted(set(_reroute(model)))


def _pack_vocabularies(model: nn.Module, model_config: Any) -> None:
    sharing: dict[int, list[Any]] = {}  # tied layers get one packed weight
    for layer in model.modules():
        if type(getattr(layer, "quant_method", None)) is UnquantizedEmbeddingMethod:
            sharing.setdefault(id(layer.weight), []).append(layer)
    for layers in sharing.values():
        rows = Rows(layers[0].weight.data)
        is_of_tokens = layers[0].org_vocab_size >= model_config.get_vocab_size()
        if model_config.quantization in QUANTIZE_FORMATS and is_of_tokens:
            rows = rows.quantized("q8_0", "the vocabulary")  # every logit carries its error
        product = Product([rows], torch.float32)
        for layer in layers:
            product.install(layer)


def _fuse_gate(mlp: Any) -> None:
    product, gate = mlp.gate_up_proj.quant_method, _gate_of(mlp.act_fn)
    if gate and isinstance(product, Product):
        product.activation, mlp.act_fn = gate, nn.Identity()


def _gate_of(layer: Any) -> str | None:
    if _computes_as(layer, activation.GeluAndMul):
        return "gelu_tanh_and_mul" if layer.approximate == "tanh" else "gelu_and_mul"
    return "silu_and_mul" if _computes_as(layer, activation.SiluAndMul) else None


def _reroute(layer: Any) -> Iterator[str]:
    if forward := _forward_for(layer):
        _private.set_forward(layer, forward)
    elif isinstance(layer, RoutedExperts):
        yield from layer.quant_method.left_to_torch()
    elif isinstance(layer, LogitsProcessor):
        if layer.soft_cap is not None or layer.scale != 1:
            yield "the logits' cap or scale"
    elif not isinstance(layer, _SEEN_TO):
        _private.call_experts_directly(layer)
        is_leaf = next(layer.children(), None) is None
        does_nothing = isinstance(layer, nn.Identity | nn.Dropout | nn.ModuleList | nn.ModuleDict)
        if isinstance(layer, CustomOp) or (is_leaf and not does_nothing):
            yield type(layer).__name__
        for child in layer.children():
            yield from _reroute(child)


def _computes_as(layer: Any, kind: Any) -> bool:
    """Whether it is a `kind`, or a subclass with the same arithmetic."""
    name = "forward_native" if issubclass(kind, CustomOp) else "forward"
    return isinstance(layer, kind) and getattr(type(layer), name) is getattr(kind, name)


def _forward_for(layer: Any) -> Forward | None:
    if _computes_as(layer, layernorm.RMSNorm) and layer.variance_size_override is None:
        return partial(_rms_norm, layer.weight.data, layer.variance_epsilon)
    if _computes_as(layer, layernorm.GemmaRMSNorm):
        return partial(_rms_norm, layer.weight.data.float() + 1, layer.variance_epsilon)
    if _computes_as(layer, nn.LayerNorm) or _computes_as(layer, layernorm.LayerNorm):
        weight, bias = (None if each is None else each.data for each in (layer.weight, layer.bias))
        return lambda x: hotops.layer_norm(x, layer.normalized_shape, weight, bias, layer.eps)
    if any(_computes_as(layer, kind) for kind in _ROTARY):
        return partial(_rotary.rotate, layer)
    if _computes_as(layer, rotary_embedding.Phi3LongRoPEScaledRotaryEmbedding):
        return partial(_rotary.rotate_long, layer)
    if _computes_as(layer, MMEncoderAttention):
        return partial(attend_within_images, layer)
    for kind, convolve in (conv.Conv2dLayer, hotops.conv2d), (conv.Conv3dLayer, hotops.conv3d):
        if _computes_as(layer, kind):
            return partial(_convolve, convolve, layer)
    if _computes_as(layer, activation.SiluAndMul):
        return hotops.silu_and_mul
    if _computes_as(layer, activation.GeluAndMul):
        return partial(hotops.gelu_and_mul, approximate=layer.approximate)
    if _computes_as(layer, nn.SiLU) or _computes_as(layer, SiLUActivation):
        return hotops.silu
    if _computes_as(layer, activation.NewGELU):
        return partial(hotops.gelu, approximate="tanh")
    if _computes_as(layer, activation.GELU) or _computes_as(layer, nn.GELU):
        return partial(hotops.gelu, approximate=getattr(layer, "approximate", "none"))
    return None


def _convolve(convolve: Forward, layer: Any, x: torch.Tensor) -> Any:
    bias = None if layer.bias is None else layer.bias.data
    steps = layer.stride, layer.padding, layer.dilation
    return convolve(x, layer.weight.data, bias, *steps, layer.groups)


def _rms_norm(
    weight: torch.Tensor, eps: float, x: torch.Tensor, residual: torch.Tensor | None = None
) -> Any:
    if residual is None:
        return hotops.rms_norm(x, weight, eps)
    hotops.fused_add_rms_norm(x, residual, weight, eps)
    return x, residual
