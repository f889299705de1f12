"""What vLLM asks of a platform: the device, the defaults, and what is refused.

vLLM imports this file while it is itself being imported, so most imports wait until they are used.
"""

import argparse
import math
import os
import socket
from collections.abc import Iterator
from typing import Any

import psutil
import torch
from vllm.platforms.interface import Platform, PlatformEnum

import hotops
from hotops._formats import QUANTIZE_FORMATS
from hotops._native import MAX_HEAD_SIZE

_LOOPBACK = "127.0.0.1"
_BLOCK_SIZE = 32
_QUANTIZED_LOAD_FORMATS = ("auto", "hf", "safetensors", "pt", "mistral", "hotops_gguf")
# What the runner's tables hold, as float32, int64 and, with the prompt's length, int32.
_RANGES = {
    "repetition_penalty": (1e-37, 1e38),
    "seed": (-(2**63), 2**63 - 1),
    "max_tokens": (1, 2**30),
}


class HotopsPlatform(Platform):
    _enum = PlatformEnum.OOT
    device_name = device_type = os.environ.get("HOTOPS_VLLM_DEVICE", "cpu")
    dispatch_key = "CompositeExplicitAutograd"  # vLLM's operators in Python, on any device
    simple_compile_backend = "eager"

    @property
    def dist_backend(self) -> str:
        return torch.distributed.get_default_backend_for_device(self.device_type)

    @classmethod
    def uses_standalone_cpu_model_runner(cls) -> bool:
        """It is vLLM's only runner without Triton. Its bookkeeping stays on the host."""
        return True

    @classmethod
    def support_hybrid_kv_cache(cls) -> bool:
        return True

    @classmethod
    def check_runner_kv_caches_multi_layer(cls) -> None:
        pass

    @classmethod
    def import_kernels(cls) -> None:
        pass

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False

    @classmethod
    def get_device_name(cls, device_id: int = 0) -> str:
        return cls.device_name

    @classmethod
    def set_device(cls, device: torch.device) -> None:
        torch.get_device_module(device).set_device(device)

    @classmethod
    def manual_seed_all(cls, seed: int) -> None:
        torch.manual_seed(seed)

    @classmethod
    def get_device_total_memory(cls, device_id: int = 0) -> int:
        return free_and_total_memory()[1]

    @classmethod
    def get_current_memory_usage(cls, device: object = None) -> float:
        free, total = free_and_total_memory()
        return total - free

    @classmethod
    def pre_register_and_update(cls, parser: argparse.ArgumentParser | None = None) -> None:
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        if parser is not None:
            parser.set_defaults(host=_LOOPBACK)

    @classmethod
    def apply_config_platform_defaults(cls, vllm_config: Any) -> None:
        from vllm.config import CompilationMode

        vllm_config.compilation_config.mode = CompilationMode.NONE

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        parallel, model = vllm_config.parallel_config, vllm_config.model_config
        if model is not None:
            _refuse(_refused_models(model))
            _refuse(_refused_features(vllm_config))
            if model.hf_text_config.model_type == "deepseek_v3":  # transformers has no such choice
                for name, value in ("topk_method", "noaux_tc"), ("scoring_func", "sigmoid"):
                    vars(model.hf_text_config).setdefault(name, value)
            if model.original_max_model_len is None and model.runner_type == "generate":
                model.original_max_model_len = -1  # shortens the context to what the cache holds
        if parallel.worker_cls == "auto":
            parallel.worker_cls = "hotops.vllm._worker.HotopsWorker"
        parallel.disable_custom_all_reduce = True
        vllm_config.scheduler_config.async_scheduling = False
        # Settled in the first process, before vLLM changes OMP_NUM_THREADS for the others.
        threads = max(1, hotops.get_num_threads() // parallel.local_world_size)
        vllm_config.additional_config.setdefault("hotops_threads", threads)
        os.environ["VLLM_DISABLE_SHARED_EXPERTS_STREAM"] = "1"
        _choose_interface(parallel)

    @classmethod
    def update_block_size_for_backend(cls, vllm_config: Any) -> None:
        if not vllm_config.cache_config.user_specified_block_size:
            vllm_config.cache_config.block_size = _BLOCK_SIZE
        if vllm_config.model_config.is_hybrid:
            from hotops.vllm._private import fit_blocks_to_states

            fit_blocks_to_states(cls, vllm_config)

    @classmethod
    def verify_quantization(cls, quant: str) -> None:
        from hotops.vllm._quantization import AS_STORED

        if quant not in (*QUANTIZE_FORMATS, AS_STORED):
            raise ValueError(
                f"hotops cannot serve {quant} weights: it reads AWQ, GPTQ, compressed-tensors, "
                f"FP8, MXFP4 and GGUF checkpoints, and makes {' and '.join(QUANTIZE_FORMATS)}"
            )

    @classmethod
    def get_attn_backend_cls(
        cls, selected_backend: Any, attn_selector_config: Any, num_heads: int | None = None
    ) -> str:
        _refuse(_refused_attention(selected_backend, attn_selector_config))
        if attn_selector_config.use_mla:
            return "hotops.vllm._latent.LatentBackend"
        return "hotops.vllm._attention.Backend"

    @classmethod
    def get_mla_prefill_backend_cls(cls, selector_config: Any) -> type[Any]:
        from hotops.vllm._latent import NoPrefill

        return NoPrefill

    @classmethod
    def validate_request(cls, processed_inputs: object, params: object) -> None:
        """The sampler raises for these too, but there it ends the engine."""
        from vllm.exceptions import VLLMValidationError
        from vllm.v1.worker.cpu import logits_processors as limits

        most = {
            "logit_bias": limits.MAX_NUM_LOGIT_BIAS_TOKENS,
            "allowed_token_ids": limits.MAX_NUM_ALLOWED_TOKEN_IDS,
        }
        if getattr(params, "min_tokens", 0):
            most["all_stop_token_ids"] = limits.MAX_NUM_STOP_TOKEN_IDS
        for name, limit in most.items():
            if (count := len(getattr(params, name, None) or ())) > limit:
                raise VLLMValidationError(f"{name} has {count} tokens, expected at most {limit}")
        for name, (low, high) in _RANGES.items():
            if (value := getattr(params, name, None)) is not None and not low <= value <= high:
                raise VLLMValidationError(f"{name} is {value}, expected {low} to {high}")


def register_extensions() -> None:
    from vllm import ModelRegistry

    from hotops.vllm import _private, _quantization

    # vLLM would run these on transformers' code, whose steps cannot be replayed.
    ModelRegistry.register_model(
        "LlamaForCausalLM", "vllm.model_executor.models.llama:LlamaForCausalLM"
    )
    ModelRegistry.register_model("Qwen2ForCausalLM", "hotops.vllm._qwen2:Qwen2ForCausalLM")
    _quantization.register()
    _private.patch_engine()


def free_and_total_memory() -> tuple[int, int]:
    if HotopsPlatform.device_type != "cpu":
        free, total = torch.get_device_module(HotopsPlatform.device_type).mem_get_info()
        return free, total
    from vllm.utils.cpu_resource_utils import get_cgroup_memory_limit, get_cgroup_memory_usage

    machine, limit = psutil.virtual_memory(), get_cgroup_memory_limit()
    if limit is None or limit >= machine.total:
        return machine.available, machine.total
    return min(machine.available, max(0, limit - (get_cgroup_memory_usage() or 0))), limit


def _refuse(features: Iterator[tuple[str, object]]) -> None:
    if refused := [name for name, is_asked_for in features if is_asked_for]:
        raise ValueError(f"hotops cannot serve {', or '.join(refused)}")


def _refused_models(model: Any) -> Iterator[tuple[str, object]]:
    text = model.hf_text_config
    has_states = model.is_hybrid or model.is_attention_free
    is_qwens = text.model_type.startswith("qwen3")
    yield "state-space layers or linear attention other than Qwen's", has_states and not is_qwens
    yield "encoder-decoder models", model.is_encoder_decoder
    yield "sparse attention", hasattr(text, "index_topk")
    images = "images whose tokens look ahead (--language-model-only serves the model's text)"
    yield images, model.is_mm_prefix_lm
    # vLLM's models would pass over these settings.
    if text.model_type == "qwen3":
        yield "Qwen3 with a window on only some layers", len(set(text.layer_types)) > 1
    if text.model_type == "deepseek_v3":
        yield "DeepSeek without rope_interleave", not getattr(text, "rope_interleave", True)
    if text.model_type == "gpt_oss":
        windows = [kind == "sliding_attention" for kind in text.layer_types]
        yield "gpt-oss with other layer_types", not all(windows[::2]) or any(windows[1::2])
        for name, value in ("rms_norm_eps", 1e-5), ("swiglu_limit", 7), ("swiglu_alpha", 1.702):
            is_same = math.isclose(getattr(text, name, value), value, rel_tol=1e-6)
            yield f"gpt-oss with a {name} other than {value}", not is_same


def _refused_features(config: Any) -> Iterator[tuple[str, object]]:
    model, parallel, offload = config.model_config, config.parallel_config, config.offload_config
    yield "speculative decoding", config.speculative_config
    yield "LoRA adapters", config.lora_config
    format = config.load_config.load_format
    is_read_otherwise = model.quantization and format not in _QUANTIZED_LOAD_FORMATS
    yield f"quantized weights with --load-format {format}", is_read_otherwise
    yield "watermarking", config.watermark_config
    offloads_cache = config.cache_config.kv_offloading_size
    yield "KV transfer or offloading", config.kv_transfer_config or offloads_cache
    yield "offloaded weights", offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size
    yield "weight transfer", config.weight_transfer_config
    yield "sleep mode", model.enable_sleep_mode
    shares = parallel.decode_context_parallel_size, parallel.prefill_context_parallel_size
    yield "context parallelism", max(shares) > 1
    # These two listen on every interface.
    yield "data parallelism", parallel.data_parallel_size > 1
    yield "on Ray", parallel.use_ray
    cache = config.cache_config
    yield (
        "a KV cache of several dtypes",
        (cache.kv_cache_dtype_skip_layers or cache.sliding_window_cache_dtype),
    )
    yield "ReplaySSM", cache.use_replayssm
    asked, own = cache.cache_dtype, str(model.dtype).removeprefix("torch.")
    narrower: tuple[str, ...] = ("float16", "bfloat16") if own == "float32" else ()
    narrower += ("fp8", "fp8_e4m3", "fp8_e5m2")
    yield f"a {asked} KV cache under {own}", asked not in ("auto", own, *narrower)


def _refused_attention(backend: Any, layer: Any) -> Iterator[tuple[str, object]]:
    yield f"with the attention back end {backend and backend.name}", backend
    yield "sparse attention", layer.use_sparse or layer.use_rswa
    yield "attention that looks ahead within a prompt", layer.use_non_causal
    yield f"attention heads of {layer.head_size} elements", layer.head_size > MAX_HEAD_SIZE


def _choose_interface(parallel: Any) -> None:
    """Keeps the ranks' sockets on loopback, or on the interface that reaches the first machine."""
    address = os.environ.get("VLLM_HOST_IP") or _LOOPBACK
    if parallel.nnodes > 1 and not os.environ.get("VLLM_HOST_IP"):
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((parallel.master_addr, parallel.master_port))  # sends nothing
            address = probe.getsockname()[0]
    os.environ["VLLM_HOST_IP"] = address
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
