"""Fills one of vLLM's models from a GGUF file. The matrices stay in the file's formats."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
from vllm.distributed import get_tensor_model_parallel_rank, get_tensor_model_parallel_world_size
from vllm.model_executor.layers.vocab_parallel_embedding import VocabParallelEmbedding
from vllm.model_executor.model_loader.base_loader import BaseModelLoader

import hotops
from hotops._formats import BLOCKS, QUANTIZE_FORMATS, BlockFormat, QuantizeFormat, block_length
from hotops.llama._gguf_config import read_gguf_config
from hotops.llama._gguf_file import GgufFile
from hotops.llama._names import ROTARY_FACTORS
from hotops.vllm._products import Product, Rows, joined

_WHOLE = slice(None)


class GgufLoader(BaseModelLoader):
    def download_model(self, model_config: Any) -> None:
        pass

    def load_weights(self, model: Any, model_config: Any) -> None:
        options = self.load_config.model_loader_extra_config
        if options["quantize"] not in (None, *QUANTIZE_FORMATS):
            raise ValueError(f"hotops cannot make {options['quantize']} of a GGUF file")
        _Filler(GgufFile(Path(options["path"])), model, model_config, options["quantize"]).fill()


class _Filler:
    def __init__(
        self, file: GgufFile, model: Any, model_config: Any, quantize: QuantizeFormat | None
    ) -> None:
        self._file, self._config, self._model = file, read_gguf_config(file), model
        self._dtype, self._quantize = model_config.dtype, quantize
        self._device = next(model.parameters()).device
        self._longest = model_config.max_model_len
        self._rank = get_tensor_model_parallel_rank()
        self._ranks = get_tensor_model_parallel_world_size()
        self._used = {ROTARY_FACTORS, "token_embd.weight", "output.weight", "output_norm.weight"}

    def fill(self) -> None:
        body = self._model.model
        self._vocabularies(body.embed_tokens, self._model.lm_head)
        if hasattr(body.norm, "weight"):
            self._vector(body.norm.weight, "output_norm.weight")
        for index in range(body.start_layer, body.end_layer):
            self._block(body.layers[index], f"blk.{index}.")
        table = torch.from_numpy(self._config.rotaries[0].table(self._longest)).to(self._device)
        for layer in body.layers[body.start_layer : body.end_layer]:
            layer.self_attn.rotary_emb.cos_sin_cache = table
        others = set(range(self._config.layers)) - set(range(body.start_layer, body.end_layer))
        elsewhere = tuple(f"blk.{index}." for index in others)
        if left := [n for n in self._file.names - self._used if not n.startswith(elsewhere)]:
            raise ValueError(f"{self._file.path}: the model has no place for tensor '{min(left)}'")

    def _vocabularies(self, embedding: Any, head: Any) -> None:
        head_name = "token_embd.weight" if self._config.tied_embeddings else "output.weight"
        products: dict[str, Product] = {}
        for layer, name in (embedding, "token_embd.weight"), (head, head_name):
            if not isinstance(layer, VocabParallelEmbedding):  # another rank has it
                continue
            if name not in products:
                shard, shape = layer.shard_indices, (layer.org_vocab_size, layer.embedding_dim)
                own = slice(shard.org_vocab_start_index, shard.org_vocab_end_index)
                values, format = self._matrix(name, shape, (own, _WHOLE), self._quantize and "q8_0")
                if padding := layer.num_embeddings_per_partition - len(values):
                    values = torch.nn.functional.pad(values, (0, 0, 0, padding))
                products[name] = Product([Rows(values, format)], torch.float32)
            products[name].install(layer)

    def _block(self, block: Any, prefix: str) -> None:
        config, attention = self._config, block.self_attn
        self._vector(block.input_layernorm.weight, f"{prefix}attn_norm.weight")
        self._vector(block.post_attention_layernorm.weight, f"{prefix}ffn_norm.weight")
        for role in "q_norm", "k_norm":
            if hasattr(attention, role):
                self._vector(getattr(attention, role).weight, f"{prefix}attn_{role}.weight")
        hidden, inner = (config.hidden_size, _WHOLE), self._share(config.intermediate_size)
        queries = self._share(config.heads * config.head_size)
        keys = self._share(config.kv_heads * config.head_size, most=config.kv_heads)
        inputs = {"attn_q": queries, "attn_k": keys, "attn_v": keys}
        self._linear(attention.qkv_proj, prefix, inputs, hidden)
        self._linear(attention.o_proj, prefix, {"attn_output": hidden}, queries)
        if not config.experts:
            self._linear(
                block.mlp.gate_up_proj, prefix, {"ffn_gate": inner, "ffn_up": inner}, hidden
            )
            self._linear(block.mlp.down_proj, prefix, {"ffn_down": hidden}, inner)
            return
        moe = block.block_sparse_moe
        self._vector(moe.gate.weight, f"{prefix}ffn_gate_inp.weight")
        layer = moe.experts.routed_experts
        if layer.expert_map is not None:
            raise ValueError("hotops cannot serve a GGUF file with expert parallelism")
        first = joined([self._experts(prefix, role, inner, hidden) for role in ("gate", "up")])
        if len(first) > 1:
            raise ValueError(f"{self._file.path}: {prefix}ffn_gate and ffn_up differ in type")
        layer.quant_method.install(layer, first[0], self._experts(prefix, "down", hidden, inner))

    def _share(self, size: int, most: int | None = None) -> tuple[int, slice]:
        """Gives an axis and this rank's part of it. With `most` parts, ranks may share one."""
        parts = min(self._ranks, most or self._ranks)
        own = self._rank * parts // self._ranks
        return size, slice(size * own // parts, size * (own + 1) // parts)

    def _linear(
        self, layer: Any, prefix: str, outputs: dict[str, Any], inputs: tuple[int, slice]
    ) -> None:
        stack, biases = [], []
        for role, (size, own) in outputs.items():
            name, shape = prefix + role, (size, inputs[0])
            values, format = self._matrix(f"{name}.weight", shape, (own, inputs[1]), self._quantize)
            stack.append(Rows(self._in_halves(values, role), format))
            if layer.bias is not None:
                biases.append(self._in_halves(self._floats(f"{name}.bias", (size,))[own], role))
        if biases:
            layer.bias.data.copy_(torch.cat(biases))
        Product(stack).install(layer)

    def _in_halves(self, rows: torch.Tensor, role: str) -> torch.Tensor:
        """Undoes the converter's reordering of queries and keys, which pairs neighbours."""
        if role not in ("attn_q", "attn_k") or not self._config.rotary_interleaved:
            return rows
        pairs = torch.unflatten(rows, 0, (-1, self._config.head_size // 2, 2))
        return pairs.transpose(1, 2).flatten(0, 2)

    def _experts(self, prefix: str, role: str, *axes: tuple[int, slice]) -> Rows:
        (shape, window), count = zip(*axes, strict=True), self._config.experts
        if (name := f"{prefix}ffn_{role}_exps.weight") in self._file.names:
            return self._matrix(name, (count, *shape), (_WHOLE, *window), self._quantize)
        names = [f"{prefix}ffn_{role}.{expert}.weight" for expert in range(count)]
        each = joined([self._matrix(name, shape, window, self._quantize) for name in names])
        if len(each) > 1:
            raise ValueError(f"tensor '{names[0]}' and its fellow experts differ in type")
        return Rows(torch.unflatten(each[0].values, 0, (count, -1)), each[0].format)

    def _vector(self, parameter: torch.Tensor, name: str) -> None:
        parameter.data.copy_(self._floats(name, parameter.shape))

    def _floats(self, name: str, shape: Sequence[int]) -> torch.Tensor:
        values, format = self._read(name, shape, [_WHOLE] * len(shape))
        return hotops.dequantize(values, format) if format else values

    def _matrix(
        self,
        name: str,
        shape: Sequence[int],
        window: Sequence[slice],
        quantize: QuantizeFormat | None,
    ) -> Rows:
        rows = self._read(name, shape, window).quantized(quantize, f"tensor '{name}'")
        # Float32 activations can meet a matrix of any float type, so it stays as small as it is.
        is_ready = rows.format or self._dtype == torch.float32
        return rows if is_ready else Rows(rows.values.to(self._dtype))

    def _read(self, name: str, shape: Sequence[int], window: Sequence[slice]) -> Rows:
        file = self._file
        format, stored = file.describe(name)
        if stored != (implied := tuple(shape)):
            raise ValueError(f"{file.path}: tensor '{name}' has shape {stored}, expected {implied}")
        bounds = tuple(slice(*w.indices(size)[:2]) for w, size in zip(window, shape, strict=True))
        if (bounds[-1].stop - bounds[-1].start) % block_length(format):
            raise ValueError(f"{self._ranks} ranks cannot share the {format} blocks of '{name}'")
        self._used.add(name)
        values = torch.from_numpy(file.read(name, bounds).view("uint8")).to(self._device)
        if format in BLOCKS:
            return Rows(values, cast(BlockFormat, format))
        return Rows(values.view(getattr(torch, format)))
