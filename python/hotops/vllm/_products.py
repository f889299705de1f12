"""Linear layers, vocabularies and experts on packed weights, which take the place of vLLM's."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from vllm.model_executor.layers.quantization.base_config import QuantizeMethodBase

import hotops
from hotops._formats import BlockFormat, QuantizeFormat

# Those that a product can apply itself.
_GATES: dict[str, Callable[..., Any]] = {
    "silu_and_mul": hotops.silu_and_mul,
    "gelu_and_mul": hotops.gelu_and_mul,
    "gelu_tanh_and_mul": partial(hotops.gelu_and_mul, approximate="tanh"),
}


class Rows(NamedTuple):
    """A weight, or some of its rows, before it is packed."""

    values: torch.Tensor
    format: BlockFormat | None = None  # None for floats
    order: torch.Tensor | None = None  # the input that each column meets; a row for each expert

    def quantized(self, format: QuantizeFormat | None, name: str) -> "Rows":
        if format is None:
            return self
        if self.format is not None:
            raise ValueError(f"cannot quantize {name}: it is {self.format.upper()} already")
        try:
            return Rows(hotops.quantize(self.values, format), format)
        except ValueError as error:
            raise ValueError(f"cannot make {format} of {name}: {error}") from error

    def floats(self) -> torch.Tensor:
        values = hotops.dequantize(self.values, self.format) if self.format else self.values
        if self.order is None:
            return values
        return values.take_along_dim(self.order.argsort()[..., None, :], -1)

    def packed(self) -> hotops.PackedWeight:
        return hotops.pack(self.values, self.format) if self.format else hotops.pack(self.values)


def joined(stack: Sequence[Rows]) -> list[Rows]:
    """Makes as few parts of a stack as its formats and orders allow."""

    def kind(rows: Rows) -> object:
        return rows.format, rows.values.dtype, None if rows.order is None else rows.order.tolist()

    runs = [list(run) for _, run in itertools.groupby(stack, kind)]
    return [
        first._replace(values=torch.cat([r.values for r in (first, *rest)], -2)) if rest else first
        for first, *rest in runs
    ]


def release(layer: torch.nn.Module, name: str) -> None:
    """Leaves an empty parameter, since models ask a weight for its dtype and device."""
    old = getattr(layer, name)
    device = torch.get_default_device() if old.is_meta else old.device
    empty = torch.empty(0, dtype=old.dtype, device=device)
    setattr(layer, name, torch.nn.Parameter(empty, requires_grad=False))


class Product(QuantizeMethodBase):
    """A layer's method once it is loaded. Files mix formats, so a weight may have parts."""

    def __init__(self, stack: Sequence[Rows], out_dtype: torch.dtype | None = None) -> None:
        self.parts = [(rows.packed(), rows.order) for rows in joined(stack)]
        self.activation = "none"
        self._outputs = sum(weight.shape[-2] for weight, _ in self.parts)
        self._out_dtype = out_dtype

    def install(self, layer: Any) -> None:
        layer.quant_method = self
        release(layer, "weight")

    def create_weights(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("a packed weight cannot be loaded again")

    def apply(self, layer: object, x: torch.Tensor, bias: Any = None, offsets: Any = None) -> Any:
        """With `offsets`, the weight is a stack of experts."""
        if len(self.parts) == 1:
            outputs = self._outputs if self.activation == "none" else self._outputs // 2
            out = x.new_empty((*x.shape[:-1], outputs), dtype=self._out_dtype)
            _multiply(x, *self.parts[0], bias, offsets, out, self.activation)
            return out
        out, end = x.new_empty((*x.shape[:-1], self._outputs), dtype=self._out_dtype), 0
        for weight, order in self.parts:
            columns = slice(end, end := end + weight.shape[-2])
            own_bias = None if bias is None else bias[..., columns]
            _multiply(x, weight, order, own_bias, offsets, out[..., columns], "none")
        return out if self.activation == "none" else _GATES[self.activation](out)

    def embedding(self, layer: Any, tokens: torch.Tensor) -> torch.Tensor:
        ((table, _),) = self.parts
        out = tokens.new_empty((*tokens.shape, layer.embedding_dim), dtype=layer.params_dtype)
        rows = hotops.unpack_rows(tokens, table)
        if table.format:
            hotops.dequantize(rows, table.format, out)
        else:
            hotops.cast(rows, out)
        return out


def _multiply(
    x: torch.Tensor,
    weight: hotops.PackedWeight,
    order: torch.Tensor | None,
    bias: Any,
    offsets: Any,
    out: torch.Tensor,
    activation: Any,
) -> None:
    if order is not None:
        x = _reordered(x, order, offsets)
    if offsets is not None:
        format = weight.format or "float"
        hotops.grouped_linear(x, weight, offsets, format, out, bias=bias, activation=activation)
    elif weight.format:
        hotops.quantized_linear(x, weight, weight.format, bias, out, activation=activation)
    else:
        hotops.linear(x, weight, bias, out, activation=activation)


def _reordered(x: torch.Tensor, order: torch.Tensor, offsets: Any) -> torch.Tensor:
    if offsets is not None:
        rows = torch.arange(len(x), dtype=offsets.dtype, device=x.device)
        return x.gather(1, order[torch.searchsorted(offsets[1:-1], rows, right=True)])
    out = x.new_empty(x.shape)
    hotops.embedding(order, x.flatten(0, -2).T, out=out.flatten(0, -2).T)
    return out
