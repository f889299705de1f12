"""Loads a folder of published quantized weights, or of floats that are to be quantized."""

import re
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray
from vllm.model_executor.layers.attention import Attention, MLAAttention
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader
from vllm.model_executor.models.utils import extract_layer_index

from hotops.checkpoints import Scheme
from hotops.vllm._placing import Placing
from hotops.vllm._products import Rows

# hotops rounds activations in its own way.
_OF_ACTIVATIONS = re.compile(r"\.(input|output|prob_output|q|k|v|kv)_(scale|zero_point)$")
_OF_CACHE = re.compile(r"\.(kv|k|v)_scale$")
_CODES = (torch.uint8, torch.int8, torch.int32, torch.float8_e4m3fn, torch.float8_e5m2)


class FolderLoader(DefaultModelLoader):
    def __init__(self, config: Any) -> None:
        super().__init__(config.load_config)
        self._config, self._scheme = config, config.quant_config.scheme
        self._cache_scales: dict[tuple[int, str], torch.Tensor] = {}
        self.enable_weights_track = True  # vLLM would not miss a tensor of a quantized model

    def load_weights(self, model: Any, model_config: Any) -> None:
        vars(model_config.hf_config).pop("quantization_config", None)  # the model is to see floats
        self._placing = Placing(model, self._config)
        with self._placing:
            super().load_weights(model, model_config)
        self._placing.check_all_filled()
        for layer in model.modules() if self._cache_scales else ():
            if isinstance(layer, Attention | MLAAttention):
                index = extract_layer_index(layer.layer_name)
                layer.impl.set_scales(*(self._cache_scales.get((index, role)) for role in "kv"))

    def get_all_weights(self, model_config: Any, model: Any) -> Iterator[tuple[str, torch.Tensor]]:
        weights: Iterator[tuple[str, torch.Tensor]] = super().get_all_weights(model_config, model)
        # A module's tensors may be in two files. Those are mapped, so holding them reads nothing.
        return self._converted(self._scheme, dict(weights)) if self._scheme else weights

    def _converted(
        self, scheme: Scheme, tensors: dict[str, torch.Tensor]
    ) -> Iterator[tuple[str, torch.Tensor]]:
        for name in list(tensors):
            module = name.rpartition(scheme.separator)[0]
            own = {suffix: module + scheme.separator + suffix for suffix in scheme.suffixes}
            own = {suffix: each for suffix, each in own.items() if each in tensors}
            if scheme.is_quantized(own):
                arrays = {suffix: _as_array(tensors.pop(each)) for suffix, each in own.items()}
                stand_in = self._placing.stand_in(_rows(scheme, module, arrays))
                # Only gpt-oss's experts have no dot, and as floats they would be transposed.
                is_dotted = scheme.separator == "."
                yield (f"{module}.weight", stand_in) if is_dotted else (module, stand_in.mT)
            if (tensor := tensors.pop(name, None)) is None:
                continue
            if of_cache := _OF_CACHE.search(name):
                scale = tensor.max().to(self._config.device_config.device, torch.float32)
                for role in of_cache[1]:
                    self._cache_scales[extract_layer_index(name), role] = scale.reshape(1)
            elif not _OF_ACTIVATIONS.search(name):
                if tensor.dtype in _CODES:
                    raise ValueError(f"hotops finds no scales for the {tensor.dtype} of '{name}'")
                yield name, tensor


def _rows(scheme: Scheme, module: str, arrays: dict[str, NDArray[Any]]) -> Rows:
    try:
        weight = scheme.convert(arrays)
    except ValueError as error:
        raise ValueError(f"{module}: {error}") from error
    order = None if weight.input_order is None else torch.from_numpy(weight.input_order)
    return Rows(torch.from_numpy(weight.blocks), weight.format, order)


def _as_array(tensor: torch.Tensor) -> NDArray[Any]:
    name = str(tensor.dtype).removeprefix("torch.")
    flat = tensor.reshape(-1).view(torch.uint8).numpy()
    return flat.view(np.dtype(getattr(ml_dtypes, name, name))).reshape(tensor.shape)
