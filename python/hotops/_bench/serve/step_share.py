"""How much of a decode step of vLLM's engine is spent inside hotops's kernels."""

import os
import random
import time
from typing import NamedTuple

import hotops

_WARM_STEPS = 11  # they make the plans, and one of them is recorded


class StepShare(NamedTuple):
    step_seconds: float
    share: float


def step_share(
    model: str,
    quantization: str | None,
    threads: int,
    *,
    requests: int = 16,
    prompt_tokens: int = 256,
    steps: int = 16,
) -> StepShare:
    """A step includes the scheduler, sampling and detokenizing. Call it in a process of its own."""
    os.environ.update(HOTOPS_VLLM="1", VLLM_ENABLE_V1_MULTIPROCESSING="0")
    hotops.set_num_threads(threads)
    import vllm

    engine = vllm.LLM(model, quantization=quantization).llm_engine
    choose, vocabulary = random.Random(0), range(engine.model_config.get_vocab_size())
    room = engine.model_config.max_model_len - prompt_tokens
    settings = vllm.SamplingParams(temperature=0, max_tokens=room, ignore_eos=True)
    for request in range(requests):
        prompt = {"prompt_token_ids": choose.choices(vocabulary, k=prompt_tokens)}
        engine.add_request(str(request), prompt, settings)
    while len(engine.step()) < requests:
        pass
    for _ in range(_WARM_STEPS):
        engine.step()
    with hotops.profile() as ranges:
        start = time.perf_counter()
        for _ in range(steps):
            engine.step()
        seconds = time.perf_counter() - start
    engine.engine_core.shutdown()
    return StepShare(seconds / steps, ranges["kernel"].seconds / seconds)
