"""hotops' and transformers' sides of `bench model`. Each runs in its library's own process."""

import copy
import importlib
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from hotops._bench.harness.arrays import float64_of
from hotops._bench.harness.memory import peak_resident_bytes
from hotops._bench.harness.timing import wait_until_idle
from hotops.llama import Model, Tokenizer


class Work(NamedTuple):
    path: str
    prompt: list[int]
    steps: int
    sequences: int = 1

    @property
    def length(self) -> int:
        """Of each sequence at the end. A step that is not timed follows the prompt."""
        return len(self.prompt) + 1 + self.steps

    def __str__(self) -> str:
        return (
            f"Times are per token, for a prompt of {len(self.prompt)} tokens and the "
            f"{self.steps} decoded after it."
        )


class HotopsRunner:
    def __init__(self, work: Work, dtype: str, device: str = "cpu", **options: Any) -> None:
        """`options` go to `Model`, and may make room for other work."""
        options = {"max_batch": 1, "cache_tokens": work.length} | options
        self._model = Model(work.path, dtype=dtype, device=device, **options)
        self.work = work

    def logits_after(self, token: int) -> list[float]:
        self.prefill()
        return list(float64_of(self._model.decode([token]))[0].tolist())

    def prefill(self) -> object:
        return self._model.prefill([self.work.prompt])

    def prepare_decode(self) -> Callable[[], object]:
        _, prompt, count, sequences = self.work
        prompts = [prompt[turn:] + prompt[:turn] for turn in range(sequences)]
        steps = self._model.generate(prompts, count + 2, stop_tokens=())
        next(steps), next(steps)
        return lambda: list(steps)


class TransformersRunner:
    """Calls the model directly, which spares it the overhead of `generate`."""

    def __init__(self, work: Work, dtype: str, device: str = "cpu") -> None:
        path, prompt, steps, _ = work
        self._torch = torch = importlib.import_module("torch")
        loader = importlib.import_module("transformers").AutoModelForCausalLM
        self._model = loader.from_pretrained(path, dtype=getattr(torch, dtype)).to(device).eval()
        self._prompt, self._steps = torch.tensor([prompt], device=device), steps
        self._prefilled = self.prefill()

    def logits_after(self, token: int) -> list[float]:
        cache = copy.deepcopy(self._prefilled.past_key_values)
        return list(self._forward(self._prompt.new_tensor([[token]]), cache).logits[0, 0].tolist())

    def prefill(self) -> Any:
        return self._forward(self._prompt, None)

    def prepare_decode(self) -> Callable[[], object]:
        cache = copy.deepcopy(self._prefilled.past_key_values)

        def decode() -> None:
            logits = self._prefilled.logits
            for _ in range(self._steps):
                logits = self._forward(logits.argmax(-1), cache).logits

        return decode

    def _forward(self, tokens: Any, cache: Any) -> Any:
        with self._torch.inference_mode():
            return self._model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)


Runner = HotopsRunner | TransformersRunner
_runners: dict[str, Runner] = {}


def load(library: str, dtype: str, work: Work, options: dict[str, Any]) -> list[float]:
    """Loads and warms up the model. Gives its logits after one decoded token, for checking."""
    work = Work(*work)  # it crossed to this process as a list
    runner = HotopsRunner if library == "hotops" else TransformersRunner
    _runners[dtype] = runner(work, dtype, **options)
    logits = _runners[dtype].logits_after(work.prompt[0])
    wait_until_idle()
    return logits


def time_phase(dtype: str, phase: str, work: Work) -> float:
    runner = _runners[dtype]
    if isinstance(runner, HotopsRunner):  # transformers only races on the work that it loaded for
        runner.work = Work(*work)
    run = runner.prefill if phase == "prefill" else runner.prepare_decode()
    start = time.perf_counter()
    run()
    seconds = time.perf_counter() - start
    wait_until_idle()
    return seconds


def time_loading(work: Work, cache_dtype: str) -> tuple[float, int]:
    """For a new process: the seconds to a first token, and its peak bytes after the work."""
    work = Work(*work)
    importlib.import_module("gguf")
    start = time.perf_counter()
    runner = HotopsRunner(work._replace(prompt=work.prompt[:1]), "float32", cache_dtype=cache_dtype)
    runner.prefill()
    seconds = time.perf_counter() - start
    tokenizer = Tokenizer(work.path)
    tokenizer.decode(tokenizer.encode("A few words, so that its tables are built."))
    runner.work = work  # which fits in the same page of the cache
    runner.prepare_decode()()
    return seconds, peak_resident_bytes()
