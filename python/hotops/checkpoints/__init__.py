"""Converts the quantized weights of published checkpoints to blocks, with no second rounding."""

from collections.abc import Callable, Mapping
from typing import Any

from hotops.checkpoints._compressed import CompressedTensors
from hotops.checkpoints._floats import Fp8, Mxfp4
from hotops.checkpoints._integers import Awq, Gptq
from hotops.checkpoints._scheme import Scheme, Weight, setting

__all__ = ["Scheme", "Weight", "scheme_of"]

_SCHEMES: dict[str, Callable[[Mapping[str, Any]], Scheme]] = {
    "awq": Awq,
    "gptq": Gptq,
    "compressed-tensors": CompressedTensors,
    "fp8": Fp8,
    "mxfp4": Mxfp4,
}


def scheme_of(config: Mapping[str, Any]) -> Scheme:
    """The scheme that a `quantization_config` describes. Any that hotops lacks is a ValueError."""
    return _SCHEMES[setting(config, "quant_method", list(_SCHEMES))](config)
