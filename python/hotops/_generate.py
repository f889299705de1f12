"""`python -m hotops generate`: streams a language model's reply."""

import argparse
import contextlib
import io
import os
import sys
import time
from collections.abc import Collection, Iterator

from hotops._formats import QUANTIZE_FORMATS

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("prompt", metavar="PROMPT", help="the message to answer, or with --raw the text to go on")
    add(
        "--model",
        default=DEFAULT_MODEL,
        help="GGUF file, or Hugging Face folder or name (default: %(default)s)",
    )
    add("--tokenizer", help="as --model, or a tokenizer.json (default: the model's own)")
    add("--quantize", choices=QUANTIZE_FORMATS, help="convert float weights as they are loaded")
    add("--max-tokens", type=int, default=256, metavar="N", help="default: %(default)s")
    add(
        "--temperature",
        type=float,
        metavar="T",
        help="0 takes the likeliest token (default: 1 with --top-k, --top-p or --seed, else 0)",
    )
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="draw from the likeliest tokens that add up to P")
    add("--seed", type=int, metavar="N", help="repeat the same draws on every run")
    add("--device", default="cpu", help="default: %(default)s")
    add(
        "--dtype",
        default="float32",
        choices=["float32", "bfloat16", "float16"],
        help="of the activations and the KV cache (default: %(default)s)",
    )
    add("--raw", action="store_true", help="do not apply the model's chat template")


def run(arguments: argparse.Namespace) -> int:
    # Other launchers set WORLD_SIZE too, for jobs whose processes know nothing of each other.
    parallel = "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"
    if not parallel or os.environ.get("RANK") == "0":
        return _generate(arguments, parallel)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return _generate(arguments, parallel)


def _generate(arguments: argparse.Namespace, tensor_parallel: bool) -> int:
    from hotops.llama import CheckpointError, Model, Tokenizer
    from hotops.llama._model import check_supported
    from hotops.llama._tokenizer import borrow_tokenizer, describe_mismatch

    borrowed = arguments.tokenizer
    try:
        tokenizer = (
            borrow_tokenizer(borrowed, arguments.model) if borrowed else Tokenizer(arguments.model)
        )
    except CheckpointError:
        check_supported(arguments.model)  # or else another tokenizer would not help
        raise
    chat = tokenizer.has_chat_template and not arguments.raw
    if chat:
        prompt = tokenizer.encode_chat([{"role": "user", "content": arguments.prompt}])
    else:
        if not arguments.raw:
            print("This model has no chat template, so it continues the prompt.", file=sys.stderr)
        prompt = tokenizer.encode(arguments.prompt)

    model = Model(
        arguments.model,
        device=arguments.device,
        dtype=arguments.dtype,
        quantize=arguments.quantize,
        tensor_parallel=tensor_parallel,
        max_batch=1,
        cache_tokens=len(prompt) + max(arguments.max_tokens, 1),
    )
    if borrowed and (mismatch := describe_mismatch(tokenizer, model.config.vocab_size)):
        print(mismatch, file=sys.stderr)
    temperature = arguments.temperature
    if temperature is None:
        sampling = (arguments.top_k, arguments.top_p, arguments.seed) != (None, None, None)
        temperature = 1.0 if sampling else 0.0
    steps = model.generate(
        [prompt],
        arguments.max_tokens,
        temperature=temperature,
        top_k=arguments.top_k,
        top_p=1.0 if arguments.top_p is None else arguments.top_p,
        seed=arguments.seed,
    )

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the terminal may lack some of the characters
    seconds: list[float] = []
    tokens = _timed_tokens(steps, model.config.eos_tokens, seconds)
    for text in tokenizer.stream(tokens, after=() if chat else prompt):
        print(text, end="", flush=True)
    print(flush=True)
    prefill, *decode = seconds
    print(_rate("prefill", len(prompt), prefill), file=sys.stderr)
    print(_rate("decode", len(decode), sum(decode)), file=sys.stderr)
    return 0


def _timed_tokens(
    steps: Iterator[list[int | None]], hidden: Collection[int], seconds: list[float]
) -> Iterator[int | None]:
    """Adds each step's time to `seconds`, without the time spent printing in between."""
    start = time.perf_counter()
    for (token,) in steps:
        seconds.append(time.perf_counter() - start)
        if token not in hidden:
            yield token
        start = time.perf_counter()


def _rate(phase: str, tokens: int, seconds: float) -> str:
    count = f"{phase}: {tokens} token{'' if tokens == 1 else 's'}"
    return f"{count}, {tokens / seconds:.1f} tokens/s" if tokens else count
