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
from vllm.model_executor.layers import activation, layernorm, linear
from vllm.model_executor.layers.attention import Attention
from vllm.model_executor.layers.fused_moe import FusedMoERouter, RoutedExperts
from vllm.model_executor.layers.logits_processor import LogitsProcessor
from vllm.model_executor.layers.rotary_embedding import RotaryEmbedding
from vllm.model_executor.layers.vocab_parallel_embedding import (
    UnquantizedEmbeddingMethod,
    VocabParallelEmbedding,
)

import hotops
from hotops.vllm import _private
from hotops.vllm._experts import routes_on_hotops
from hotops.vllm._products import Activation, Product, Rows

Forward = Callable[..., Any]

# These have a method or a back end of hotops's, and the experts do their routers' work.
_SEEN_TO = (linear.LinearBase, VocabParallelEmbedding, Attention, FusedMoERouter)
# Their forward is down_proj(act_fn(gate_up_proj(x))), so the product can apply the activation.
_GATED_MLPS = ("LlamaMLP", "Qwen3MLP", "Qwen3MoeMLP", "Gemma2MLP", "Gemma3MLP")


def adopt(model: Any, model_config: Any) -> list[str]:
    """Gives the names of the kinds of layer that stay on torch."""
    _pack_vocabularies(model, model_config)
    for layer in model.modules():
        if type(getattr(layer, "quant_method", None)) is linear.UnquantizedLinearMethod:
            Product([Rows(layer.weight.data)]).install(layer)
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
        if model_config.quantization and layers[0].org_vocab_size >= model_config.get_vocab_size():
            rows = rows.quantized("q8_0", "the vocabulary")  # every logit carries its error
        product = Product([rows], torch.float32)
        for layer in layers:
            product.install(layer)


def _fuse_gate(mlp: Any) -> None:
    product, gate = mlp.gate_up_proj.quant_method, _gate_of(mlp.act_fn)
    if gate and isinstance(product, Product) and len(product.parts) == 1:
        product.activation, mlp.act_fn = gate, nn.Identity()


def _gate_of(layer: Any) -> Activation | None:
    if _computes_as(layer, activation.GeluAndMul):
        return "gelu_tanh_and_mul" if layer.approximate == "tanh" else "gelu_and_mul"
    return "silu_and_mul" if _computes_as(layer, activation.SiluAndMul) else None


def _reroute(layer: Any) -> Iterator[str]:
    if forward := _forward_for(layer):
        _private.set_forward(layer, forward)
    elif isinstance(layer, RoutedExperts):
        if not routes_on_hotops(layer):
            yield "the experts' router"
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
    if _computes_as(layer, RotaryEmbedding):
        return partial(_rotate, layer)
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


def _rms_norm(
    weight: torch.Tensor, eps: float, x: torch.Tensor, residual: torch.Tensor | None = None
) -> Any:
    if residual is None:
        return hotops.rms_norm(x, weight, eps)
    hotops.fused_add_rms_norm(x, residual, weight, eps)
    return x, residual


def _rotate(
    layer: Any, positions: torch.Tensor, query: torch.Tensor, key: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor | None]:
    table, size = layer.cos_sin_cache, layer.head_size
    hotops.rotary_embedding(positions, query, key, table, size, layer.is_neox_style)
    return query, key
