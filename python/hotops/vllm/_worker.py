"""A rank: it loads its share of the model, sizes its KV cache and tries a step."""

from typing import Any

import torch
from vllm.config import get_layers_from_vllm_config
from vllm.logger import init_logger
from vllm.model_executor.layers.attention import Attention
from vllm.model_executor.model_loader import register_model_loader
from vllm.platforms import current_platform
from vllm.utils.torch_utils import set_random_seed
from vllm.v1.worker.cpu.standalone_model_runner import StandaloneCPUModelRunner
from vllm.v1.worker.gpu_worker import Worker, init_worker_distributed_environment
from vllm.v1.worker.worker_base import CompilationTimes

import hotops
from hotops.vllm import _private
from hotops.vllm._attention import allocate_caches
from hotops.vllm._gguf_folder import LOAD_FORMAT
from hotops.vllm._gguf_loader import GgufLoader
from hotops.vllm._layers import adopt
from hotops.vllm._platform import free_and_total_memory
from hotops.vllm._steps import Steps

_CACHE_TOKENS = 16384
_CACHE_SHARE = 0.25  # of the free memory, at most
_HOST = torch.device("cpu")

logger = init_logger("vllm.hotops")
register_model_loader(LOAD_FORMAT)(GgufLoader)


class HotopsWorker(Worker):
    def init_device(self) -> None:
        config = self.vllm_config
        self.device = config.device_config.device
        current_platform.set_device(torch.device(self.device.type, self.local_rank))
        _private.patch_worker(self)
        # torch's idle OpenMP workers would spin on the cores that hotops's need.
        torch.set_num_threads(1)
        hotops.set_num_threads(config.additional_config["hotops_threads"])
        torch.compiler.set_stance("force_eager")
        init_worker_distributed_environment(
            config,
            self.rank,
            self.distributed_init_method,
            self.local_rank,
            current_platform.dist_backend,
        )
        set_random_seed(self.model_config.seed)
        self.model_runner = Runner(config, _HOST)

    def determine_available_memory(self) -> int:
        """Gives the bytes of this rank's KV cache."""
        cache, (free, total) = self.cache_config, free_and_total_memory()
        sharers = self.parallel_config.local_world_size if self.device == _HOST else 1
        if asked := cache.kv_cache_memory_bytes:
            if asked * sharers > free:
                raise ValueError(f"--kv-cache-memory-bytes is {asked}, and {free} bytes are free")
            return int(asked)
        if cache.gpu_memory_utilization is not None:
            return max(0, int(free - total * (1 - cache.gpu_memory_utilization))) // sharers
        layers = get_layers_from_vllm_config(self.vllm_config, Attention).values()
        token_bytes = sum(
            2 * layer.num_kv_heads * layer.head_size * layer.kv_cache_torch_dtype.itemsize
            for layer in layers
        )
        # The margin is for the block that vLLM keeps empty, and for rounding to blocks.
        tokens = max(_CACHE_TOKENS, self.model_config.max_model_len) + 4 * cache.block_size
        return int(min(tokens * token_bytes, free * _CACHE_SHARE / sharers))

    def compile_or_warm_up_model(self) -> Any:
        try:
            _private.try_step(self.model_runner)
        except Exception as error:
            name = self.model_config.architecture
            raise RuntimeError(f"hotops cannot serve {name}, whose step fails: {error}") from error
        set_random_seed(self.model_config.seed)
        return CompilationTimes(language_model=0.0, encoder=0.0)


class Runner(StandaloneCPUModelRunner):
    """Its own device is the host, for bookkeeping and sampling. The model may be on another."""

    def load_model(self, *args: Any, **kwargs: Any) -> None:
        super().load_model(*args, **kwargs)
        model = self.model
        left = ", ".join(adopt(model, self.model_config)) or "none"
        logger.info("Layers that run on torch and not on hotops: %s", left)
        model.forward = Steps(model.forward, self.vllm_config)
        if self.sampler is not None:
            compute_logits = model.compute_logits
            model.compute_logits = lambda hidden: compute_logits(hidden).to(_HOST, torch.float32)

    def initialize_kv_cache(self, *args: Any, **kwargs: Any) -> None:
        super().initialize_kv_cache(*args, **kwargs)
        layers = get_layers_from_vllm_config(self.vllm_config, Attention).values()
        if cached := [layer for layer in layers if layer.kv_cache.is_meta]:
            device = torch.empty(0, device=self.vllm_config.device_config.device).device
            allocate_caches(cached, device)
