"""How much of a decode step of vLLM's engine is spent inside hotops's kernels."""

import os
import random
import time

import hotops

_WARM_STEPS = 11  # they make the plans, and one of them is recorded


def step_share(model: str, requests: int, prompt_tokens: int, steps: int) -> tuple[float, float]:
    """For a process of its own: a step's seconds, and the kernels' share of them."""
    os.environ.update(HOTOPS_VLLM="1", VLLM_ENABLE_V1_MULTIPROCESSING="0")
    import vllm

    engine = vllm.LLM(model).llm_engine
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
    return seconds / steps, ranges["kernel"].seconds / seconds
