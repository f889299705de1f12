"""Tells vLLM of quantized models, whose matrices get no memory until `_placing.py` packs them."""

from typing import Any

import torch
from vllm.model_executor.layers.quantization import register_quantization_config
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig

from hotops import checkpoints
from hotops._formats import QuantizeFormat

AS_STORED = "as_stored"
_PUBLISHED = ("awq", "gptq", "compressed-tensors", "fp8", "mxfp4", "gpt_oss_mxfp4")


class _Deferring(QuantizationConfig):
    format: QuantizeFormat | None = None  # that floats are to take
    scheme: checkpoints.Scheme | None = None

    def get_name(self) -> str:
        return self.format or AS_STORED

    def get_supported_act_dtypes(self) -> list[torch.dtype]:
        return [torch.float32, torch.float16, torch.bfloat16]

    @classmethod
    def get_min_capability(cls) -> int:
        return 0

    @staticmethod
    def get_config_filenames() -> list[str]:
        return []

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "_Deferring":
        made, method = cls(), config["quant_method"].removeprefix("gpt_oss_")  # vLLM's renaming
        try:
            made.scheme = checkpoints.scheme_of(config | {"quant_method": method})
        except ValueError as error:
            raise ValueError(f"hotops cannot serve these {method} weights: {error}") from error
        return made

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        from vllm.model_executor.layers import fused_moe, linear
        from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear

        from hotops.vllm._experts import Experts
        from hotops.vllm._placing import Deferred

        if isinstance(layer, fused_moe.RoutedExperts):
            return Experts(layer.moe_config, is_deferred=True)
        # Rounding a router changes its choices, and latent attention transposes this projection.
        is_router = isinstance(layer, linear.ReplicatedLinear if self.format else GateLinear)
        if is_router or prefix.endswith("kv_b_proj"):
            return linear.UnquantizedLinearMethod()
        return Deferred() if isinstance(layer, linear.LinearBase) else None


class AsStored(_Deferring):
    """For GGUF files, and in place of vLLM's own methods for published checkpoints."""

    @classmethod
    def override_quantization_method(
        cls, hf_quant_cfg: dict[str, Any], user_quant: str | None, hf_config: Any = None
    ) -> str | None:
        method = hf_quant_cfg["quant_method"]
        is_meant = user_quant in (None, AS_STORED, method, method.removeprefix("gpt_oss_"))
        return AS_STORED if method in _PUBLISHED and is_meant else None


class Q8(_Deferring):
    format = "q8_0"


class Q4(_Deferring):
    format = "q4_0"


def register() -> None:
    for config in Q8, Q4, AsStored:
        register_quantization_config(config.format or AS_STORED)(config)
