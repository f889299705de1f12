"""Loads a checkpoint onto the device, stacking the projections that share an input."""

import math
from collections import Counter
from typing import NamedTuple

import hotops
from hotops import Tensor
from hotops.llama._checkpoint import Checkpoint
from hotops.llama._config import Config
from hotops.llama._files import CheckpointError

_ALIGNMENT = 128  # elements


class Projection(NamedTuple):
    weight: Tensor
    bias: Tensor | None


class Layer(NamedTuple):
    attention_norm: Tensor
    qkv: Projection
    output: Projection
    mlp_norm: Tensor
    gate_up: Projection
    down: Projection


class Weights(NamedTuple):
    embedding: Tensor
    layers: list[Layer]
    final_norm: Tensor
    head: Tensor


class _Stack(NamedTuple):
    """One device tensor, made of the rows of one or more of the checkpoint's."""

    rows: dict[str, int]  # by name in the checkpoint
    columns: tuple[int, ...]  # empty for a vector

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(self.rows.values()), *self.columns)


def load_weights(checkpoint: Checkpoint, config: Config, dtype: str, device: str) -> Weights:
    """Loads the weights for activations of `dtype`."""
    tensors = _load(checkpoint, _list_stacks(config, checkpoint), dtype, device)

    def projection(name: str) -> Projection:
        return Projection(tensors[f"{name}.weight"], tensors.get(f"{name}.bias"))

    layers = [
        Layer(
            attention_norm=tensors[f"{index}.attention_norm"],
            qkv=projection(f"{index}.qkv"),
            output=projection(f"{index}.output"),
            mlp_norm=tensors[f"{index}.mlp_norm"],
            gate_up=projection(f"{index}.gate_up"),
            down=projection(f"{index}.down"),
        )
        for index in range(config.layers)
    ]
    head = tensors["head"]
    return Weights(tensors.get("embedding", head), layers, tensors["final_norm"], head)


def _list_stacks(config: Config, checkpoint: Checkpoint) -> dict[str, _Stack]:
    """Lists the device tensors in the order that the forward pass reads them."""
    hidden, inner = config.hidden_size, config.intermediate_size
    q, kv = config.heads * config.head_size, config.kv_heads * config.head_size
    projections = [
        ("qkv", "self_attn", {"q": q, "k": kv, "v": kv}, hidden, config.qkv_bias),
        ("output", "self_attn", {"o": hidden}, q, config.output_bias),
        ("gate_up", "mlp", {"gate": inner, "up": inner}, hidden, config.mlp_bias),
        ("down", "mlp", {"down": hidden}, inner, config.mlp_bias),
    ]
    embedding, head = "model.embed_tokens.weight", "lm_head.weight"
    stacks = {}
    if config.tied_embeddings and head not in checkpoint.names:
        head = embedding
    elif embedding in checkpoint.names or not config.tied_embeddings:
        stacks["embedding"] = _Stack({embedding: config.vocab_size}, (hidden,))
    for index in range(config.layers):
        layer = f"model.layers.{index}"
        for name, norm in ("attention_norm", "input"), ("mlp_norm", "post_attention"):
            stacks[f"{index}.{name}"] = _Stack({f"{layer}.{norm}_layernorm.weight": hidden}, ())
        for name, block, parts, inputs, biased in projections:
            for kind in ("weight", "bias") if biased else ("weight",):
                rows = {f"{layer}.{block}.{part}_proj.{kind}": n for part, n in parts.items()}
                stacks[f"{index}.{name}.{kind}"] = _Stack(rows, () if kind == "bias" else (inputs,))
    stacks["final_norm"] = _Stack({"model.norm.weight": hidden}, ())
    stacks["head"] = _Stack({head: config.vocab_size}, (hidden,))
    return stacks


def _load(
    checkpoint: Checkpoint, stacks: dict[str, _Stack], activation_dtype: str, device: str
) -> dict[str, Tensor]:
    places = {}
    used: Counter[str] = Counter()
    for key, stack in stacks.items():
        stored = {checkpoint.check(name, (n, *stack.columns)) for name, n in stack.rows.items()}
        # Float32 activations can meet a matrix of any float type, so it stays as small as it is.
        keep = activation_dtype == "float32" and stack.columns and len(stored) == 1
        dtype = stored.pop() if keep else activation_dtype
        size = math.prod(stack.shape)
        places[key] = dtype, slice(used[dtype], used[dtype] + size)
        used[dtype] += size + -size % _ALIGNMENT
    _refuse_unread(checkpoint, stacks)

    # One allocation for each dtype, since only large ones get huge pages.
    arenas = {dtype: hotops.empty((size,), dtype, device) for dtype, size in used.items()}
    tensors = {}
    for key, (dtype, span) in places.items():
        tensors[key] = arenas[dtype][span].reshape(stacks[key].shape)
        row = 0
        for name, rows in stacks[key].rows.items():
            hotops.copy(checkpoint.read(name), tensors[key][row : row + rows])
            row += rows
    return tensors


def _refuse_unread(checkpoint: Checkpoint, stacks: dict[str, _Stack]) -> None:
    """An extra bias or norm means another architecture, which would run and give nonsense."""
    read = {name for stack in stacks.values() for name in stack.rows}
    for name in sorted(checkpoint.names - read):
        if name.startswith("model.") and not name.endswith("rotary_emb.inv_freq"):
            raise CheckpointError(f"tensor '{name}' has no place in the model of config.json")
