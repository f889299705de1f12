"""Every use of vLLM's private names, and every patch of vLLM, where it has no hook.

This is the file to go through when adding a version to `TESTED_VERSIONS`.
"""

import collections
import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch

# A long step keeps the first of its prompts waiting for the last, and is little faster.
_STEP_TOKENS, _MOST_REQUESTS = 256, 64
_SPIN_SECONDS = 0.001
_NO_TOKEN = (
    "There is no token to draw: the request rules out all of them, or its logits are not finite. "
    "If float16 has overflowed, serve with --dtype bfloat16 or float32."
)
_BOOKKEEPING = (
    "prepare_prefill_inputs",
    "prepare_pos_seq_lens",
    "prepare_mrope_positions",
    "combine_sampled_and_draft_tokens",
    "post_update",
    "gather_block_table",
    "compute_slot_mapping",
    "get_prompt_logprobs_token_ids",
)


@functools.cache
def patch_engine() -> None:
    """For every process."""
    from vllm.config import VllmConfig
    from vllm.distributed.device_communicators.shm_broadcast import SpinCondition
    from vllm.engine.arg_utils import EngineArgs
    from vllm.platforms import current_platform
    from vllm.usage.usage_lib import UsageContext

    from hotops.vllm._gguf_folder import redirect_gguf

    create_engine_config = EngineArgs.create_engine_config

    @functools.wraps(create_engine_config)
    def reading_gguf(arguments: Any, *args: Any, **kwargs: Any) -> Any:
        redirect_gguf(arguments)
        return create_engine_config(arguments, *args, **kwargs)

    EngineArgs.create_engine_config = reading_gguf
    EngineArgs.get_batch_defaults = staticmethod(
        lambda world_size: tuple(
            dict.fromkeys([*UsageContext, None], limit) for limit in (_STEP_TOKENS, _MOST_REQUESTS)
        )
    )
    # A process that waits for a rank would spin for a second, on a core that the rank needs.
    SpinCondition.__init__.__defaults__ = (_SPIN_SECONDS,)
    # hotops takes a 16-bit cache under float32, and the platform refuses the other mixtures.
    VllmConfig._reject_mismatched_float_kv_cache = lambda config: None
    _fail_requests_without_a_token()
    if current_platform.device_type == "cpu":
        torch.accelerator.empty_cache = torch.accelerator.empty_host_cache = lambda: None


def _fail_requests_without_a_token() -> None:
    """vLLM only counts those that the sampler reports, and would send their stand-in tokens."""
    from vllm.logger import init_logger
    from vllm.outputs import RequestError
    from vllm.v1.core.sched.scheduler import Scheduler

    update, error = Scheduler.update_from_output, RequestError("no_token", _NO_TOKEN)

    @functools.wraps(update)
    def failing(scheduler: Any, scheduled: Any, output: Any) -> Any:
        for request, count in (output.num_nans_in_logits or {}).items():
            if count:
                init_logger("vllm.hotops").error("%s: %s", request, _NO_TOKEN)
                output.sampled_token_ids[output.req_ids.index(request)] = []
                output.prompt_logprobs_dict.pop(request, None)
                output.prompt_token_id_logprobs_dict.pop(request, None)
                scheduler.grammar_compile_error_reqs[request] = error  # ends it in this step
        return update(scheduler, scheduled, output)

    Scheduler.update_from_output = failing


def patch_worker(worker: Any, loader_for: Callable[[Any], Any]) -> None:
    from vllm import _cpu_ops
    from vllm.v1.worker import utils
    from vllm.v1.worker.cpu import attn_utils, logits_processors, logprob, sampler
    from vllm.v1.worker.cpu import standalone_model_runner as runner
    from vllm.v1.worker.cpu.model_states.mamba_hybrid import MambaHybridModelState

    from hotops.vllm import _bookkeeping, _sampling

    for name in _BOOKKEEPING:
        setattr(_cpu_ops, f"{name}_cpu", getattr(_bookkeeping, name))
    _cpu_ops.apply_logit_bias_cpu = _sampling.apply_logit_bias
    logits_processors.CPUPenalties.apply = _sampling.apply_penalties
    logprob.compute_topk_scores = sampler.compute_topk_scores = _sampling.top_logprobs
    runner.CPUSampler, runner.get_model_loader = _sampling.Sampler, loader_for
    # vLLM only lays the cache out, and `Caches` gives it memory.
    attn_utils.allocate_kv_cache = lambda config, _, *others: utils.allocate_kv_cache(
        config, torch.device("meta"), *others
    )
    MambaHybridModelState.preprocess_state = lambda *_: None  # our builder moves the states
    worker._maybe_get_memory_pool_context = lambda tag: contextlib.nullcontext()
    if worker.device.type == "cpu":
        importlib.import_module("vllm.v1.worker.cpu.shm")  # stands in for torch's streams


def fit_blocks_to_states(platform: Any, config: Any) -> None:
    """Lengthens the blocks of keys until one is as large as a state of linear attention."""
    from hotops.vllm._attention import Backend

    platform._align_hybrid_block_size(config, Backend)


def try_step(runner: Any) -> None:
    """Runs a step that writes no cache, so that a layer that needs Triton fails now."""
    _, hidden = runner._dummy_run(min(2, runner.max_num_tokens))
    if runner.sampler is not None:
        with torch.inference_mode():
            runner.model.compute_logits(hidden)
    if runner.pp_handler is not None and not runner.is_last_pp_rank:
        # Tokens arrive within their step, and a request can be scheduled in the very next.
        runner.pp_handler.queue = collections.deque([None])


def set_forward(layer: Any, forward: Callable[..., Any]) -> None:
    """A subclass of a CustomOp may wrap its `forward`, which then still applies."""
    setattr(layer, "_forward_method" if hasattr(layer, "_forward_method") else "forward", forward)


def call_experts_directly(layer: Any) -> None:
    """Takes torch's dispatcher from around a layer of experts: it would hide the calls' results
    from a recording."""
    from vllm.model_executor.layers.fused_moe.runner import moe_runner

    if isinstance(layer, moe_runner.MoERunner):
        is_shared = layer.shared_experts is not None
        entry = moe_runner._moe_forward_shared if is_shared else moe_runner._moe_forward
        layer._forward_entry = entry
