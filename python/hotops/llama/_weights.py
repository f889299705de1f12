"""The weights that a rank needs, with the projections that share an input stacked."""

import math
from typing import NamedTuple, cast

from hotops import Tensor
from hotops._formats import BLOCKS, BlockFormat, block_length
from hotops.llama._config import Config
from hotops.llama._files import CheckpointError
from hotops.llama._gguf_file import GgufFile
from hotops.llama._loading import Part, Piece, Source, Stack, are_same_matrix, load_stacks
from hotops.llama._names import Names
from hotops.llama._projection import Matrix, Projection
from hotops.llama._ranks import OneRank
from hotops.llama._sharding import Shard, choose_shard

# Every logit carries the rounding error of the vocabulary's matrices, so they keep 8 bits.
_VOCABULARY_FORMAT = "q8_0"


class Layer(NamedTuple):
    attention_norm: Tensor
    kqv: Projection  # in this order because GGUF files often give the values another format
    qk_norms: tuple[Tensor, Tensor] | None
    output: Projection
    mlp_norm: Tensor
    router: Projection  # empty without experts
    gate_up: Projection
    down: Projection


class Weights(NamedTuple):
    shard: Shard
    embedding: Matrix
    layers: list[Layer]
    final_norm: Tensor
    head: Projection  # the shard's rows


def load_weights(
    source: Source, config: Config, dtype: str, quantize: str | None, ranks: OneRank
) -> Weights:
    """Loads a rank's weights for activations of `dtype`."""
    names = Names(source.names, isinstance(source, GgufFile), config.experts)

    def input_block(role: str) -> int:
        stored = (source.describe(names.of(role, layer)[0])[0] for layer in range(config.layers))
        return math.lcm(*(block_length(quantize or format) for format in stored))

    down = "experts_down" if config.experts else "down"
    shard = choose_shard(config, ranks.rank, ranks.count, input_block("output"), input_block(down))
    # A tied matrix may be stored under either name, or both. If they differ, both count.
    stored = [names.of(role)[0] for role in ("embedding", "head") if names.has(role)]
    is_tied = config.tied_embeddings and (len(stored) < 2 or are_same_matrix(source, *stored))
    stacks = _Layout(names, config, shard, dtype, quantize).stacks(is_tied)
    used = [name for stack in stacks.values() for part in stack.parts for name in part.names]
    # An extra bias or norm means another architecture, which would run and give nonsense.
    if set(used) <= source.names and (left_over := names.left_over(used + stored)):
        raise CheckpointError(f"{source.path}: tensor '{left_over[0]}' has no place in the model")
    return _assemble(load_stacks(source, stacks, ranks.device), config, shard)


def _assemble(pieces: dict[str, list[Piece]], config: Config, shard: Shard) -> Weights:
    def vector(key: str) -> Tensor:
        return pieces[key][0].tensor

    def projection(key: str, *, with_bias: bool = True) -> Projection:
        matrices, row = [], 0
        for tensor, format, rows in pieces.get(key, []):
            columns = slice(row, row + rows)
            bias = vector(f"{key}.bias")[columns] if with_bias and f"{key}.bias" in pieces else None
            blocks = cast(BlockFormat, format) if format in BLOCKS else None
            matrices.append(Matrix(tensor, blocks, bias, columns))
            row += rows
        return matrices

    layers = [
        Layer(
            attention_norm=vector(f"{i}.attention_norm"),
            kqv=projection(f"{i}.kqv"),
            qk_norms=(vector(f"{i}.q_norm"), vector(f"{i}.k_norm")) if config.qk_norm else None,
            output=projection(f"{i}.output", with_bias=shard.is_first),
            mlp_norm=vector(f"{i}.mlp_norm"),
            router=projection(f"{i}.router"),
            gate_up=projection(f"{i}.gate_up"),
            down=projection(f"{i}.down", with_bias=shard.is_first),
        )
        for i in range(config.layers)
    ]
    (embedding,) = projection("embedding")
    tied_rows = embedding.weight[shard.vocab.start : shard.vocab.stop]
    tied = embedding._replace(weight=tied_rows, columns=slice(0, len(shard.vocab)))
    return Weights(shard, embedding, layers, vector("final_norm"), projection("head") or [tied])


class _Layout:
    """Lists the windows on the file's tensors, in the order that the forward pass reads them."""

    def __init__(
        self, names: Names, config: Config, shard: Shard, dtype: str, quantize: str | None
    ) -> None:
        self._names, self._config, self._shard = names, config, shard
        self._dtype, self._quantize = dtype, quantize
        self._hidden = range(config.hidden_size)
        self._stacks: dict[str, Stack] = {}

    def stacks(self, is_tied: bool) -> dict[str, Stack]:
        config, names = self._config, self._names
        table = "head" if is_tied and names.has("head") else "embedding"
        self._add_vocabulary("embedding", table, range(config.vocab_size))
        for layer in range(config.layers):
            self._add_attention(layer)
            self._add_norm("mlp_norm", layer, config.hidden_size)
            (self._add_experts if config.experts else self._add_mlp)(layer)
        self._add_norm("final_norm", None, config.hidden_size)
        if not is_tied:
            self._add_vocabulary("head", "head", self._shard.vocab)
        return self._stacks

    def _add_attention(self, layer: int) -> None:
        config, shard, hidden = self._config, self._shard, self._hidden
        size = config.head_size
        q, kv = (range(h.start * size, h.stop * size) for h in (shard.heads, shard.kv_heads))
        all_q, all_kv = config.heads * size, config.kv_heads * size
        self._add_norm("attention_norm", layer, len(hidden))
        rows = {"k": (all_kv, kv), "q": (all_q, q), "v": (all_kv, kv)}
        self._add_projection("kqv", layer, rows, (len(hidden), hidden), config.qkv_bias)
        for role in ("q_norm", "k_norm") if config.qk_norm else ():
            self._add_norm(role, layer, size)
        rows = {"output": (len(hidden), hidden)}
        self._add_projection("output", layer, rows, (all_q, q), config.output_bias)

    def _add_mlp(self, layer: int) -> None:
        hidden = len(self._hidden), self._hidden
        inner, biased = (self._config.intermediate_size, self._shard.inner), self._config.mlp_bias
        self._add_projection("gate_up", layer, {"gate": inner, "up": inner}, hidden, biased)
        self._add_projection("down", layer, {"down": hidden}, inner, biased)

    def _add_experts(self, layer: int) -> None:
        names, hidden, inner = self._names, self._hidden, self._shard.inner
        experts, width = self._config.experts, self._config.intermediate_size

        def part(role: str, shape: tuple[int, int], rows: range, columns: range) -> Part:
            leading = () if names.has_experts_apart(role, layer) else (experts,)
            return Part(names.of(role, layer), (*leading, *shape), rows, columns)

        # The router stays as it is stored: a rounding there can send a token to another expert.
        router = Part(names.of("router", layer), (experts, len(hidden)), range(experts), hidden)
        self._stacks[f"{layer}.router"] = Stack([router], "float32")
        if names.has("experts_gate_up", layer):
            halves = inner, range(width + inner.start, width + inner.stop)
            gate_up = [part("experts_gate_up", (2 * width, len(hidden)), h, hidden) for h in halves]
        else:
            roles = "experts_gate", "experts_up"
            gate_up = [part(role, (width, len(hidden)), inner, hidden) for role in roles]
        down = [part("experts_down", (len(hidden), width), hidden, inner)]
        for key, parts in ("gate_up", gate_up), ("down", down):
            self._stacks[f"{layer}.{key}"] = Stack(parts, self._dtype, self._quantize, experts)

    def _add_projection(
        self,
        key: str,
        layer: int,
        outputs: dict[str, tuple[int, range]],
        inputs: tuple[int, range],
        biased: bool,
    ) -> None:
        """Each axis is given as its whole length and the shard's share of it."""
        (width, columns), of = inputs, self._names.of
        parts = [Part(of(r, layer), (n, width), rows, columns) for r, (n, rows) in outputs.items()]
        self._stacks[f"{layer}.{key}"] = Stack(parts, self._dtype, self._quantize)
        if biased:
            parts = [Part(of(r, layer, "bias"), (n,), rows) for r, (n, rows) in outputs.items()]
            self._stacks[f"{layer}.{key}.bias"] = Stack(parts, self._dtype)

    def _add_norm(self, role: str, layer: int | None, size: int) -> None:
        part = Part(self._names.of(role, layer or 0), (size,), range(size))
        self._stacks[role if layer is None else f"{layer}.{role}"] = Stack([part], "float32")

    def _add_vocabulary(self, key: str, role: str, rows: range) -> None:
        shape = (self._config.vocab_size, len(self._hidden))
        part = Part(self._names.of(role), shape, rows, self._hidden)
        self._stacks[key] = Stack([part], self._dtype, self._quantize and _VOCABULARY_FORMAT)
