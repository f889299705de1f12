"""Takes quantized weights through a model's own loading code, which knows only floats.

That code renames, splits, stacks and shards, and ends by copying a view of a tensor into a view of
a parameter. Given a stand-in with no memory, those views say which blocks belong where. A layer is
packed as soon as it has all of its rows, so its floats never exist.
"""

import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from vllm.model_executor.layers import linear
from vllm.model_executor.layers.vocab_parallel_embedding import VocabParallelEmbedding

from hotops._formats import BLOCKS, QuantizeFormat, block_length, elements_for
from hotops.vllm._experts import WEIGHTS, Experts
from hotops.vllm._products import Product, Rows, joined


@linear.register_weight_loader_v2_supported_method
class Deferred(linear.UnquantizedLinearMethod):
    def create_weights(self, layer: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        with torch.device("meta"):
            super().create_weights(layer, *args, **kwargs)


@dataclass
class _Weight:
    name: str
    shape: torch.Size
    install: Callable[[Sequence[Rows]], None]
    pieces: dict[int, Rows] = field(default_factory=dict)  # by first row, through all experts
    filled: int = 0


class Placing(TorchDispatchMode):
    lets_hotops_pass = True

    def __init__(self, model: Any, config: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._dtype, self._device = config.model_config.dtype, config.device_config.device
        self._quantize: QuantizeFormat | None = config.quant_config.format
        # These go by storage, which a tensor's views share.
        self._copied: weakref.WeakSet[Any] = weakref.WeakSet()
        self._stored: weakref.WeakKeyDictionary[Any, Rows] = weakref.WeakKeyDictionary()
        self._unfilled = dict(_deferred_weights(model))
        self._vocabularies: dict[Any, list[Any]] = {}
        for layer in model.modules():
            if isinstance(layer, VocabParallelEmbedding):
                self._vocabularies.setdefault(layer.weight.untyped_storage(), []).append(layer)

    def stand_in(self, rows: Rows) -> Tensor:
        *outer, width = rows.values.shape
        length, size = BLOCKS[rows.format] if rows.format else (1, 1)
        tensor = torch.empty(*outer, width // size * length, dtype=self._dtype, device="meta")
        self._stored[tensor.untyped_storage()] = rows._replace(values=rows.values.contiguous())
        return tensor

    def was_copied(self, tensor: Tensor) -> bool:
        """From or to."""
        return tensor.untyped_storage() in self._copied

    def check_all_filled(self) -> None:
        for weight in self._unfilled.values():
            raise ValueError(f"the checkpoint lacks some or all of {weight.name}")

    def __torch_dispatch__(
        self, function: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function is torch.ops.aten.clone.default and self._rows_of(args[0]):
            return args[0].view_as(args[0])
        if function is not torch.ops.aten.copy_.default:
            return function(*args, **kwargs or {})
        target, source = args[:2]
        storage, rows = target.untyped_storage(), self._rows_of(source)
        self._copied.update(t.untyped_storage() for t in args[:2] if isinstance(t, Tensor))
        if storage in self._unfilled:
            self._add(self._unfilled[storage], target, source)
        elif rows and rows.order is None and storage in self._vocabularies:
            self._add_vocabulary(self._vocabularies[storage], source)
        elif rows:  # a router, or a weight that its layer reads as floats
            floats = rows.floats().contiguous()
            target.copy_(floats.as_strided(source.shape, source.stride(), source.storage_offset()))
        elif target.is_meta:
            raise ValueError("the checkpoint has one of its weights twice")
        else:
            function(*args, **kwargs or {})
        return target

    def _rows_of(self, tensor: Any) -> Rows | None:
        return self._stored.get(tensor.untyped_storage()) if isinstance(tensor, Tensor) else None

    def _add(self, weight: _Weight, target: Tensor, source: Tensor) -> None:
        width = weight.shape[-1]
        if target.shape != source.shape:
            raise ValueError(f"{weight.name} has shape {(*source.shape,)}, expected {target.shape}")
        if target.stride()[-2:] != (width, 1) or target.shape[-1] != width:
            raise ValueError(f"hotops cannot serve {weight.name} quantized: it is not set by rows")
        pairs = zip(target, source, strict=True) if target.ndim == 3 else [(target, source)]
        for place, part in pairs:
            piece = self._piece(part, weight.name, self._quantize)
            weight.pieces[int(place.storage_offset()) // width] = piece
            weight.filled += len(place)
        if weight.filled >= math.prod(weight.shape[:-1]):
            del self._unfilled[target.untyped_storage()]
            with self._device:
                weight.install(_assembled(weight))

    def _add_vocabulary(self, layers: list[Any], source: Tensor) -> None:
        values, format, _ = self._piece(source, "the vocabulary", self._quantize and "q8_0")
        if padding := layers[0].num_embeddings_per_partition - len(values):
            values = torch.nn.functional.pad(values, (0, 0, 0, padding))
        product = Product([Rows(values, format)], torch.float32)
        for layer in layers:
            product.install(layer)

    def _piece(self, view: Tensor, name: str, quantize: QuantizeFormat | None) -> Rows:
        stored = self._rows_of(view)
        if stored is None and view.is_meta:
            raise ValueError(f"hotops cannot serve {name} quantized: the model computes with it")
        values, format, order = _cut(stored, view, name) if stored else Rows(view)
        order = None if order is None else order.to(self._device)
        rows = Rows(values.to(self._device), format, order).quantized(quantize, name)
        # Float32 activations can meet a matrix of any float type, so it stays as small as it is.
        is_ready = rows.format or self._dtype == torch.float32
        return rows if is_ready else Rows(rows.values.to(self._dtype))


def _deferred_weights(model: Any) -> Iterator[tuple[Any, _Weight]]:
    for prefix, layer in model.named_modules():
        method = getattr(layer, "quant_method", None)
        for name in WEIGHTS if isinstance(method, Experts) else ("weight",) if method else ():
            if (parameter := getattr(layer, name, None)) is not None and parameter.is_meta:
                install = partial(_install, layer, name)
                yield parameter.untyped_storage(), _Weight(prefix, parameter.shape, install)


def _install(layer: Any, name: str, stack: Sequence[Rows]) -> None:
    if name in WEIGHTS:
        layer.quant_method.install(layer, name, stack)
    else:
        Product(stack).install(layer)


def _cut(rows: Rows, view: Tensor, name: str) -> Rows:
    """Gives the part of `rows` for which `view`, a matrix, stands in."""
    format, (count, width) = rows.format or "", view.shape
    numbers = width, view.stride(0), int(view.storage_offset())
    if view.stride(1) != 1:
        raise ValueError(f"hotops cannot serve {name} quantized: it is stored by columns")
    if any(number % block_length(format) for number in numbers):
        raise ValueError(f"hotops cannot share the {format} blocks of {name} among these ranks")
    if (order := rows.order) is not None and order.shape[-1] != width:
        raise ValueError(f"hotops cannot serve the activation order of {name} on several ranks")
    if order is not None:
        order = order.reshape(-1, width)[numbers[2] // (rows.values.shape[-2] * width)]
    size, stride, start = (elements_for(number, format) for number in numbers)
    start += int(rows.values.storage_offset())
    return Rows(rows.values.as_strided((count, size), (stride, 1), start), rows.format, order)


def _assembled(weight: _Weight) -> list[Rows]:
    starts = sorted(weight.pieces)
    if sum(len(piece.values) for piece in weight.pieces.values()) != math.prod(weight.shape[:-1]):
        raise ValueError(f"the checkpoint has some of {weight.name} twice")
    by_expert = itertools.groupby(starts, lambda start: start // weight.shape[-2])
    experts = [joined([weight.pieces.pop(start) for start in own]) for _, own in by_expert]
    if len(weight.shape) == 2:
        return experts[0]
    kinds = {tuple((r.format, r.values.dtype, len(r.values)) for r in parts) for parts in experts}
    if len(kinds) > 1:
        raise ValueError(f"hotops cannot serve {weight.name}, whose experts differ in format")
    return [_stacked(parts, weight.shape[-1]) for parts in zip(*experts, strict=True)]


def _stacked(experts: Sequence[Rows], width: int) -> Rows:
    values, order = torch.stack([rows.values for rows in experts]), None
    if any(rows.order is not None for rows in experts):
        plain = torch.arange(width, device=values.device)
        order = torch.stack([plain if rows.order is None else rows.order for rows in experts])
    return Rows(values, experts[0].format, order)
