"""Fills one of vLLM's models from a GGUF file. The matrices stay in the file's formats."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import torch
from vllm.model_executor.model_loader.base_loader import BaseModelLoader

from hotops._formats import BLOCKS, BlockFormat
from hotops.llama._gguf_config import read_gguf_config
from hotops.llama._gguf_file import GgufFile
from hotops.llama._names import Names
from hotops.llama._rotary import Rotary
from hotops.vllm._placing import Placing
from hotops.vllm._products import Rows
from hotops.vllm._rotary import Table

Tensors = Iterator[tuple[str, torch.Tensor]]

_OUTSIDE_LAYERS = ("embedding", "final_norm", "head")
_EXPERTS = ("experts_gate", "experts_up", "experts_down")


class GgufLoader(BaseModelLoader):
    """Gives the model the file's tensors by the names that they have in a folder."""

    def __init__(self, config: Any) -> None:
        super().__init__(config.load_config)
        self._config = config
        self._file = GgufFile(Path(config.load_config.model_loader_extra_config["path"]))
        self._family = read_gguf_config(self._file)
        self._names = Names(self._family.names, self._file.names, is_gguf=True)
        self._in_folder = Names(self._family.names, (), is_gguf=False)
        self._used: set[str] = set()
        self._vectors: dict[str, torch.Tensor] = {}

    def download_model(self, model_config: Any) -> None:
        pass

    def load_weights(self, model: Any, model_config: Any) -> None:
        layers = range(*model_config.get_layers_start_end_indices(self._config.parallel_config))
        self._placing = Placing(model, self._config)
        with self._placing:
            model.load_weights(self._tensors(layers))
        self._placing.check_all_filled()
        self._check_places(model, layers)
        self._set_rotary(model.model, layers, model_config.max_model_len)

    def _tensors(self, layers: range) -> Tensors:
        for role in _OUTSIDE_LAYERS:
            if self._names.has(role):
                yield self._in_folder.of(role), self._tensor(self._names.of(role))
        roles = [role for role in self._family.names if role not in _OUTSIDE_LAYERS]
        for layer in layers:
            # Of two roles that a file names alike, the later is the family's own.
            present = {
                self._names.of(role, layer): self._in_folder.of(role, layer)
                for role in roles
                if "experts" not in role and self._names.has(role, layer)
            }
            for stored, name in present.items():
                yield name, self._tensor(stored)
                if (bias := _bias_of(stored)) != stored and bias in self._file.names:
                    yield _bias_of(name), self._tensor(bias)
            if self._family.model_type == "gpt_oss":
                yield from self._paired_experts(layer)
            else:
                yield from self._experts(layer)

    def _experts(self, layer: int) -> Tensors:
        stacks: dict[str, Any] = {}
        if self._names.has(both := "experts_gate+experts_up", layer):
            halves = self._tensor(self._names.of(both, layer)).chunk(2, 1)
            stacks = dict(zip(_EXPERTS, halves, strict=False))
        for role in filter(lambda role: self._names.has(role, layer), _EXPERTS):
            stored, count = self._names.of(role, layer), self._family.experts
            each = (self._tensor(stored.format(expert=expert)) for expert in range(count))
            stacks[role] = each if "{" in stored else self._tensor(stored)
        for role, stack in stacks.items():
            for expert, matrix in enumerate(stack):
                yield self._in_folder.of(role, layer).format(expert=expert), matrix

    def _paired_experts(self, layer: int) -> Tensors:
        """gpt-oss has each row of a gate beside its row of up, and its matrices transposed."""
        for role, parts in ("experts_pairs", _EXPERTS[:2]), ("experts_down", _EXPERTS[2:]):
            name, stored = (
                self._in_folder.of(role, layer),
                [self._names.of(p, layer) for p in parts],
            )
            weights, biases = ([self._read(n) for n in s] for s in (stored, map(_bias_of, stored)))
            if len({(rows.format, rows.values.dtype) for rows in weights}) > 1:
                raise ValueError(f"{self._file.path}: '{stored[0]}' and its up differ in type")
            weight, bias = (
                torch.stack([rows.values for rows in each], 2).flatten(1, 2)
                for each in (weights, biases)
            )
            yield name, self._placing.stand_in(Rows(weight, weights[0].format)).mT
            yield f"{name}_bias", bias

    def _tensor(self, name: str) -> torch.Tensor:
        if (rows := self._read(name)).values.ndim > 1:
            return self._placing.stand_in(rows)
        vector = rows.floats()
        if self._family.model_type.startswith("gemma") and name.endswith("norm.weight"):
            vector = vector - 1  # which the converter has added, and vLLM adds again
        return self._vectors.setdefault(name, vector)

    def _read(self, name: str) -> Rows:
        format, _ = self._file.describe(name)
        self._used.add(name)
        values = torch.from_numpy(self._file.read(name).view("uint8"))
        if format in BLOCKS:
            return Rows(values, cast(BlockFormat, format))
        return Rows(values.view(getattr(torch, format)))

    def _check_places(self, model: Any, layers: range) -> None:
        """vLLM says nothing of a bias that the model lacks, or that the file does."""
        family, was_copied = self._family, self._placing.was_copied
        elsewhere = [n for n in range(family.layers + family.spare_layers) if n not in layers]
        dropped = {n for n, t in self._vectors.items() if n.endswith("bias") and not was_copied(t)}
        for name in self._names.left_over(self._used - dropped, range(0)):
            if not name.startswith(tuple(f"blk.{layer}." for layer in elsewhere)):
                raise ValueError(f"{self._file.path}: the model has no place for tensor '{name}'")
        for name, parameter in model.named_parameters():
            if parameter.numel() and not was_copied(parameter):
                raise ValueError(f"{self._file.path} has no tensor for {name}")

    def _set_rotary(self, body: Any, layers: range, longest: int) -> None:
        family, device = self._family, self._config.device_config.device

        @functools.cache
        def turning_by(rotary: Rotary) -> Table:
            table = rotary.table(longest, is_long=longest > family.short_context)
            is_neox = not family.rotary_interleaved
            return Table(torch.from_numpy(table).to(device), family.head_size, is_neox)

        if hasattr(body, "rotary_emb"):  # on transformers' code, which has one for all layers
            body.rotary_emb.cos_sin_cache = turning_by(family.rotaries[0]).cos_sin_cache
            return
        for index in layers:
            layer, rotates = body.layers[index], getattr(family, "rotates", None)
            rotary = family.rotaries[index] if not rotates or rotates[index] else Rotary((0.0,))
            (getattr(layer, "self_attn", None) or layer.attn).rotary_emb = turning_by(rotary)


def _bias_of(weight: str) -> str:
    return weight.replace(".weight", ".bias")
