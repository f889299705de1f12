"""A rank: it loads its share of the model, sizes its KV cache and tries a step."""

from typing import Any

import torch
from vllm.logger import init_logger
from vllm.model_executor.model_loader import get_model_loader
from vllm.platforms import current_platform
from vllm.utils.torch_utils import set_random_seed
from vllm.v1.worker.cpu.standalone_model_runner import StandaloneCPUModelRunner
from vllm.v1.worker.gpu_worker import Worker, init_worker_distributed_environment
from vllm.v1.worker.worker_base import CompilationTimes

import hotops
from hotops.vllm import _caches, _private
from hotops.vllm._folder_loader import FolderLoader
from hotops.vllm._gguf_folder import LOAD_FORMAT
from hotops.vllm._gguf_loader import GgufLoader
from hotops.vllm._layers import adopt
from hotops.vllm._platform import free_and_total_memory
from hotops.vllm._steps import Steps

_CACHE_SHARE = 0.25  # of the free memory, at most
_HOST = torch.device("cpu")

logger = init_logger("vllm.hotops")


class HotopsWorker(Worker):
    def init_device(self) -> None:
        config = self.vllm_config
        self.device = config.device_config.device
        current_platform.set_device(torch.device(self.device.type, self.local_rank))
        _private.patch_worker(self, self._loader)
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

    def _loader(self, load_config: Any) -> Any:
        if load_config.load_format == LOAD_FORMAT:
            return GgufLoader(self.vllm_config)
        is_quantized = self.vllm_config.quant_config is not None
        return FolderLoader(self.vllm_config) if is_quantized else get_model_loader(load_config)

    def determine_available_memory(self) -> int:
        """Gives the bytes of this rank's KV cache."""
        cache, (free, total) = self.cache_config, free_and_total_memory()
        sharers = self.parallel_config.local_world_size if self.device == _HOST else 1
        copies = _caches.copies(self.vllm_config)
        if asked := cache.kv_cache_memory_bytes:
            if asked * sharers > free:
                raise ValueError(f"--kv-cache-memory-bytes is {asked}, and {free} bytes are free")
            return int(asked) // copies
        if cache.gpu_memory_utilization is not None:
            share = max(0, int(free - total * (1 - cache.gpu_memory_utilization))) // sharers
            return share // copies
        most = free * _CACHE_SHARE / sharers / copies
        return int(min(_caches.wanted_bytes(self.vllm_config), most))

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
        device = torch.empty(0, device=self.vllm_config.device_config.device).device
        self._caches = _caches.Caches(self.vllm_config, device)

    def update_requests(self, scheduler_output: Any) -> None:
        super().update_requests(scheduler_output)
        self._caches.copy_blocks(scheduler_output.kv_cache_block_copies or ())
