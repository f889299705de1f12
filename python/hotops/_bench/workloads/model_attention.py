"""DeepSeek's latent attention and gpt-oss's sinks, against transformers' code for each."""

import importlib
from types import SimpleNamespace
from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import float64_of, repeating
from hotops._bench.workloads import references
from hotops._bench.workloads.base import Forms, Tensors, Workload, close_to

# DeepSeek-V3's: of a latent, of the rotated part beside it, and of a head's own key and value.
_LATENT, _ROTATED, _HEAD = 512, 64, 128
_LATENT_SCALE = (_HEAD + _ROTATED) ** -0.5
# gpt-oss's.
_HEADS, _KV_HEADS, _SIZE = 64, 8, 64


def latent_decode(tensors: Tensors, library: str, dtype: str, heads: int, keys: int) -> Workload:
    """From one token's queries and the cached latents to the values of each head.

    transformers expands the latents into keys and values. hotops multiplies the queries and the
    results by the same weight instead.
    """
    values = (
        repeating(1, heads, 1, _HEAD + _ROTATED),
        repeating(2, keys, _LATENT + _ROTATED),
        repeating(3, heads, 2 * _HEAD, _LATENT) / 16,
    )
    given = (tensors.holding(each, dtype) for each in values)
    build = _absorbing if library == "hotops" else _expanding
    query, cache, weight = map(float64_of, values)
    absorbed = np.concatenate([query[..., :_HEAD] @ weight[:, :_HEAD], query[..., _HEAD:]], -1)
    mixed = references.softmax(absorbed[:, 0] @ cache.T * _LATENT_SCALE) @ cache[:, :_LATENT]
    expected = np.einsum("hl,hvl->hv", mixed, weight[:, _HEAD:])
    check = close_to(expected, dtype, lambda result: result.reshape(heads, _HEAD))
    return Workload(build(tensors.torch, *given), check)


def _absorbing(torch: Any, query: Any, cache: Any, weight: Any) -> Forms:
    absorbed, mixed, out = (
        torch.empty(len(query), 1, size, dtype=query.dtype)
        for size in (_LATENT + _ROTATED, _LATENT, _HEAD)
    )
    keys = cache[None, :, None]

    def attend() -> Any:
        hotops.matmul(query[..., :_HEAD], weight[:, :_HEAD], absorbed[..., :_LATENT])
        hotops.copy(query[..., _HEAD:], out=absorbed[..., _LATENT:])
        hotops.flash_attn_with_kvcache(
            absorbed.transpose(0, 1)[None],
            keys,
            keys[..., :_LATENT],
            softmax_scale=_LATENT_SCALE,
            out=mixed.transpose(0, 1)[None],
        )
        return hotops.matmul(mixed, weight[:, _HEAD:].mT, out)

    return {"latent": attend}


def _expanding(torch: Any, query: Any, cache: Any, weight: Any) -> Forms:
    deepseek = importlib.import_module("transformers.models.deepseek_v3.modeling_deepseek_v3")
    heads = len(query)
    config = deepseek.DeepseekV3Config(num_attention_heads=heads, num_key_value_heads=heads)
    with torch.device("meta"):
        layer = deepseek.DeepseekV3Attention(config, 0).eval()
    layer.kv_b_proj.weight = torch.nn.Parameter(weight.flatten(0, 1), requires_grad=False)
    latents = [part.contiguous() for part in cache[None, None].split(_LATENT, -1)]

    def form(function: Any) -> Any:
        return lambda: function(
            layer, query[None], *layer.expand_kv(*latents), None, scaling=_LATENT_SCALE
        )[0]

    return {
        "transformers/eager": form(deepseek.eager_attention_forward),
        "transformers/sdpa": form(deepseek.ALL_ATTENTION_FUNCTIONS["sdpa"]),
    }


def sinks(tensors: Tensors, library: str, dtype: str, queries: int, keys: int) -> Workload:
    """Causal. The last query is checked."""
    values = (
        repeating(1, 1, _HEADS, queries, _SIZE),
        *(repeating(seed, 1, _KV_HEADS, keys, _SIZE) for seed in (2, 3)),
        repeating(4, _HEADS) * 4,
    )
    q, k, v, logits = (tensors.holding(each, dtype) for each in values)
    forms: Forms
    if library == "hotops":
        by_token = [x.transpose(1, 2) for x in (q, k, v)]
        forms = {
            "sinks": lambda: hotops.flash_attn_with_kvcache(*by_token, causal=True, sinks=logits)
        }
    else:
        gpt_oss = importlib.import_module("transformers.models.gpt_oss.modeling_gpt_oss")
        layer = SimpleNamespace(
            sinks=logits, num_key_value_groups=_HEADS // _KV_HEADS, training=False
        )
        mask = q.new_full((queries, keys), -np.inf).triu(keys - queries + 1)
        arguments = layer, q, k, v, mask if queries > 1 else None, _SIZE**-0.5
        forms = {"transformers/eager": lambda: gpt_oss.eager_attention_forward(*arguments)[0]}
    last = float64_of(values[0][0, :, -1]).reshape(_KV_HEADS, -1, _SIZE)
    scores = (last @ values[1][0].swapaxes(1, 2)).reshape(_HEADS, keys) * _SIZE**-0.5
    weights = references.softmax(np.concatenate([scores, values[3][:, None]], 1))[:, :-1]
    expected = (weights.reshape(_KV_HEADS, -1, keys) @ values[2][0]).reshape(_HEADS, _SIZE)
    return Workload(forms, close_to(expected, dtype, lambda result: result[0, -1]))
