"""Half a decoder layer of a real model, on its real activations, against transformers."""

import copy

import pytest
import torch

import hotops
from support import dtype_name, to_numpy, to_torch
from support.devices import torch_has

TEXT = "The plan cache remembers what it has seen, so the second call costs almost nothing."


@pytest.fixture(scope="module")
def layers_and_inputs(checkpoint):
    """The first, a middle and the last layer, each with the hidden state after its attention."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    layers = [model.model.layers[index] for index in (0, 11, -1)]
    inputs = []
    hooks = [
        layer.post_attention_layernorm.register_forward_pre_hook(
            lambda _, arguments: inputs.append(arguments[0])
        )
        for layer in layers
    ]
    with torch.no_grad():
        model(**AutoTokenizer.from_pretrained(checkpoint)(TEXT, return_tensors="pt"))
    for hook in hooks:
        hook.remove()
    return list(zip(layers, inputs, strict=True))


def by_transformers(layer, hidden, dtype):
    norm, mlp = (copy.deepcopy(m).to(dtype) for m in (layer.post_attention_layernorm, layer.mlp))
    with torch.no_grad():
        normed = norm(hidden.to(dtype))
        update = mlp(normed)
        return normed, update, hidden.to(dtype) + update


def by_hotops(layer, hidden, convert):
    norm, mlp = layer.post_attention_layernorm, layer.mlp
    hidden = convert(hidden)
    gate_and_up = hotops.cat([convert(mlp.gate_proj.weight), convert(mlp.up_proj.weight)])
    normed = hotops.rms_norm(hidden, convert(norm.weight), norm.variance_epsilon)
    activated = hotops.silu_and_mul(hotops.linear(normed, gate_and_up))
    update = hotops.linear(activated, convert(mlp.down_proj.weight))
    return normed, update, hotops.add(hidden, update)


def worst_row_error(actual, exact):
    return ((to_torch(actual).double() - exact).norm(dim=-1) / exact.norm(dim=-1)).max().item()


@pytest.mark.not_emulated("too slow")
@pytest.mark.parametrize("framework", ["torch", "numpy"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_name)
def test_norm_mlp_and_residual_match_transformers(target, layers_and_inputs, dtype, framework):
    def convert(tensor):
        if framework == "numpy":
            return to_numpy(tensor.detach().to(dtype))
        return target.tensor(tensor.detach().to(dtype))

    for layer, prompt in layers_and_inputs:
        for hidden in (prompt.to(dtype), prompt[:, -1:].to(dtype)):
            results = by_hotops(layer, hidden, convert)
            # The checkpoint is in bfloat16, so every dtype here holds the same weights.
            for result, exact in zip(
                results, by_transformers(layer, hidden, torch.float64), strict=True
            ):
                assert type(result) is type(convert(hidden)) or not torch_has(target.device)
                assert to_torch(result).dtype == dtype
                assert worst_row_error(result, exact) < (2e-6 if dtype == torch.float32 else 1e-2)
