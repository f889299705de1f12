"""One side of `bench patch`, in a process of its own: a transformers model, patched or not."""

import importlib
import time
from typing import Any

from hotops._bench.harness.timing import wait_until_idle

_models: dict[str, Any] = {}


class _Clock:
    """A streamer: `generate` gives it the prompt, and then each step's tokens."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def load(folder: str, dtype: str, is_patched: bool, prompt: list[int]) -> list[float]:
    """Gives the logits after the prompt, whose last token is decoded, for checking."""
    torch = importlib.import_module("torch")
    loader = importlib.import_module("transformers").AutoModelForCausalLM
    model = _models[dtype] = loader.from_pretrained(folder, dtype=getattr(torch, dtype)).eval()
    model.generation_config.eos_token_id = None
    if is_patched:
        importlib.import_module("hotops.torch").patch(model)
    with torch.inference_mode():
        tokens = torch.tensor([prompt])
        cache = model(tokens[:, :-1], use_cache=True, logits_to_keep=1).past_key_values
        logits = model(tokens[:, -1:], past_key_values=cache).logits
    wait_until_idle()
    return list(logits[0, 0].tolist())


def generate(dtype: str, prompts: list[list[int]], attention: str, steps: int) -> dict[str, Any]:
    """Gives the seconds to the first token and for each later one, and the new tokens."""
    torch, model, clock = importlib.import_module("torch"), _models[dtype], _Clock()
    model.set_attn_implementation(attention)
    width = max(map(len, prompts))
    tokens = torch.tensor([[0] * (width - len(each)) + each for each in prompts])
    mask = torch.tensor([[0] * (width - len(each)) + [1] * len(each) for each in prompts])
    with torch.inference_mode():
        whole = model.generate(
            tokens, attention_mask=mask, max_new_tokens=steps + 1, do_sample=False, streamer=clock
        )
    wait_until_idle()
    start, first, *_, last = clock.times
    return {
        "prefill": (first - start) / width,
        "decode": (last - first) / steps,
        "tokens": whole[:, width:].tolist(),
    }
