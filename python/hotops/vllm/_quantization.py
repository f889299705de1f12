"""`--quantization q8_0` and `q4_0`, which convert a float model as it loads."""

from typing import Any

import torch
from vllm.model_executor.layers.quantization import register_quantization_config
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig

from hotops._formats import QuantizeFormat


class _OnLoading(QuantizationConfig):
    format: QuantizeFormat

    def get_name(self) -> str:
        return self.format

    def get_supported_act_dtypes(self) -> list[torch.dtype]:
        return [torch.float32, torch.float16, torch.bfloat16]

    @classmethod
    def get_min_capability(cls) -> int:
        return 0

    @staticmethod
    def get_config_filenames() -> list[str]:
        return []

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "_OnLoading":
        return cls()

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        from vllm.model_executor.layers import fused_moe, linear

        from hotops.vllm._experts import Experts
        from hotops.vllm._products import QuantizeWhenLoaded

        if isinstance(layer, fused_moe.RoutedExperts):
            return Experts(layer.moe_config, self.format)
        if isinstance(layer, linear.ReplicatedLinear):  # routers, where rounding changes a choice
            return linear.UnquantizedLinearMethod()
        return QuantizeWhenLoaded(self.format) if isinstance(layer, linear.LinearBase) else None


class Q8(_OnLoading):
    format = "q8_0"


class Q4(_OnLoading):
    format = "q4_0"


def register() -> None:
    for config in Q8, Q4:
        register_quantization_config(config.format)(config)
