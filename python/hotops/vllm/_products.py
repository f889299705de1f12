"""Linear layers and vocabularies on packed weights, which take the place of vLLM's."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from vllm.model_executor.layers.linear import (
    UnquantizedLinearMethod,
    register_weight_loader_v2_supported_method,
)
from vllm.model_executor.layers.quantization.base_config import QuantizeMethodBase
from vllm.model_executor.model_loader.reload.layerwise import initialize_online_processing

import hotops
from hotops._formats import BlockFormat, QuantizeFormat

Activation = Literal["none", "silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul"]


class Rows(NamedTuple):
    """A weight, or some of its rows, before it is packed."""

    values: torch.Tensor
    format: BlockFormat | None = None  # None for floats

    def quantized(self, format: QuantizeFormat | None, name: str) -> "Rows":
        if format is None:
            return self
        if self.format is not None:
            raise ValueError(f"cannot quantize {name}: it is {self.format.upper()} already")
        try:
            return Rows(hotops.quantize(self.values, format), format)
        except ValueError as error:
            raise ValueError(f"cannot make {format} of {name}: {error}") from error

    def packed(self) -> hotops.PackedWeight:
        return hotops.pack(self.values, self.format) if self.format else hotops.pack(self.values)


def joined(stack: Sequence[Rows]) -> list[Rows]:
    """Makes as few parts of a stack as its formats allow."""
    runs = itertools.groupby(stack, lambda rows: (rows.format, rows.values.dtype))
    parts = [(format, [rows.values for rows in run]) for (format, _), run in runs]
    return [Rows(torch.cat(run, -2) if len(run) > 1 else run[0], format) for format, run in parts]


def release(layer: torch.nn.Module, name: str) -> None:
    """Leaves an empty parameter, since models ask a weight for its dtype and device."""
    old = getattr(layer, name)
    device = torch.get_default_device() if old.is_meta else old.device
    empty = torch.empty(0, dtype=old.dtype, device=device)
    setattr(layer, name, torch.nn.Parameter(empty, requires_grad=False))


class Product(QuantizeMethodBase):
    """A layer's method once it is loaded. GGUF files mix formats, so a weight may have parts."""

    def __init__(self, stack: Sequence[Rows], out_dtype: torch.dtype | None = None) -> None:
        self.parts = [rows.packed() for rows in joined(stack)]
        self.activation: Activation = "none"
        self._outputs = sum(part.shape[0] for part in self.parts)
        self._out_dtype = out_dtype

    def install(self, layer: Any) -> None:
        layer.quant_method = self
        release(layer, "weight")

    def create_weights(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("a packed weight cannot be loaded again")

    def apply(self, layer: object, x: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
        outputs = self._outputs if self.activation == "none" else self._outputs // 2
        out = x.new_empty((*x.shape[:-1], outputs), dtype=self._out_dtype)
        if len(self.parts) == 1:
            self._multiply(x, self.parts[0], bias, out)
            return out
        end = 0
        for part in self.parts:
            columns = slice(end, end := end + part.shape[0])
            self._multiply(x, part, None if bias is None else bias[columns], out[..., columns])
        return out

    def embedding(self, layer: Any, tokens: torch.Tensor) -> torch.Tensor:
        (table,) = self.parts
        out = tokens.new_empty((*tokens.shape, layer.embedding_dim), dtype=layer.params_dtype)
        rows = hotops.unpack_rows(tokens, table)
        if table.format:
            hotops.dequantize(rows, table.format, out)
        else:
            hotops.cast(rows, out)
        return out

    def _multiply(
        self, x: torch.Tensor, weight: hotops.PackedWeight, bias: Any, out: torch.Tensor
    ) -> None:
        if weight.format:
            hotops.quantized_linear(x, weight, weight.format, bias, out, activation=self.activation)
        else:
            hotops.linear(x, weight, bias, out, activation=self.activation)


@register_weight_loader_v2_supported_method
class QuantizeWhenLoaded(UnquantizedLinearMethod):
    """Gives a layer's floats memory only from the arrival of its last shard until its packing."""

    uses_meta_device = True

    def __init__(self, format: QuantizeFormat) -> None:
        super().__init__()
        self._format = format

    def create_weights(self, layer: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        with torch.device("meta"):
            super().create_weights(layer, *args, **kwargs)
        initialize_online_processing(layer)

    def process_weights_after_loading(self, layer: Any) -> None:
        Product([Rows(layer.weight.data).quantized(self._format, layer.prefix)]).install(layer)
