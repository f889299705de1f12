"""`python -m hotops generate`: streams a language model's reply."""

import argparse
import contextlib
import io
import json
import os
import sys
import time
from collections.abc import Collection, Iterator
from typing import Any

from hotops._formats import QUANTIZE_FORMATS

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    prompt = "the message to answer, or with --raw the text to go on; - reads standard input"
    model = "GGUF file, or Hugging Face folder or name (default: %(default)s)"
    temperature = "0 takes the likeliest token (default: 1 with --top-k, --top-p or --seed, else 0)"
    add("prompt", metavar="PROMPT", help=prompt)
    add("--model", type=_name, default=DEFAULT_MODEL, help=model)
    add("--tokenizer", type=_name, help="as --model, or a tokenizer.json (default: the model's)")
    add("--quantize", choices=QUANTIZE_FORMATS, help="convert float weights as they are loaded")
    add("--max-tokens", type=int, default=256, metavar="N", help="-1 for no limit (default: 256)")
    add("--temperature", type=float, metavar="T", help=temperature)
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens; 0 or -1 for all")
    add("--top-p", type=float, metavar="P", help="draw from the likeliest tokens that add up to P")
    add("--seed", type=int, metavar="N", help="repeat the same draws on every run; -1 for new ones")
    add("--device", default="cpu", help="default: %(default)s")
    dtypes = ["float32", "bfloat16", "float16"]
    cache = "of the KV cache (default: --dtype, or float16 for a quantized model on the CPU)"
    add("--dtype", default="float32", choices=dtypes, help="of the activations (default: float32)")
    add("--cache-dtype", choices=dtypes, help=cache)
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--raw", action="store_true", help="do not apply the model's chat template")
    add_exclusive(
        "--chat-template-kwargs",
        type=_json_object,
        default={},
        metavar="JSON",
        help="""variables for the chat template, such as '{"enable_thinking": false}'""",
    )


def run(arguments: argparse.Namespace) -> int:
    # Other launchers set WORLD_SIZE too, for jobs whose processes know nothing of each other.
    parallel = "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"
    if arguments.prompt == "-":
        if parallel:
            raise ValueError("under torchrun the ranks share standard input: give PROMPT itself")
        arguments.prompt = _read_standard_input()
    with contextlib.ExitStack() as stack:
        if not parallel:
            stack.enter_context(_without_torch())
        elif os.environ.get("RANK") != "0":
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
            stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        _generate(arguments, parallel)
    return 0


def _name(text: str) -> str:
    if not text:  # an unset shell variable, which as a path would be the current folder
        raise argparse.ArgumentTypeError("it is empty")
    return text


def _json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(json.JSONDecodeError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError(f"{text!r:.200} is not a JSON object")


def _read_standard_input() -> str:
    """The last line's end belongs to the file, and not to the prompt."""
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig") if sys.stdin else ""
    except UnicodeDecodeError as error:
        raise ValueError(f"standard input is not UTF-8 text: {error}") from error
    if "\0" in text:
        raise ValueError("standard input is not UTF-8 text: it has null bytes")
    if not (text := io.StringIO(text, newline=None).read().removesuffix("\n")):
        raise ValueError("standard input is empty, expected the prompt")
    return text


@contextlib.contextmanager
def _without_torch() -> Iterator[None]:
    """transformers imports torch wherever it finds it, which takes longer than a short reply."""
    if "torch" in sys.modules:
        yield
        return
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["torch"]


def _generate(arguments: argparse.Namespace, tensor_parallel: bool) -> None:
    from hotops.llama import CheckpointError, Model, Tokenizer
    from hotops.llama._model import read_family
    from hotops.llama._tokenizer import borrow_tokenizer, describe_mismatch

    name, borrowed = arguments.model, arguments.tokenizer
    try:
        tokenizer = borrow_tokenizer(borrowed, name) if borrowed else Tokenizer(name)
    except CheckpointError:
        read_family(name)  # if that fails, another tokenizer would not help
        raise
    variables = arguments.chat_template_kwargs
    chat = bool(variables) or (tokenizer.has_chat_template and not arguments.raw)
    if chat:
        prompt = tokenizer.encode_chat([{"role": "user", "content": arguments.prompt}], **variables)
    else:
        if not arguments.raw:
            print("This model has no chat template, so it continues the prompt.", file=sys.stderr)
        prompt = tokenizer.encode(arguments.prompt)

    max_tokens = sys.maxsize if arguments.max_tokens == -1 else arguments.max_tokens
    model = Model(
        name,
        device=arguments.device,
        dtype=arguments.dtype,
        cache_dtype=arguments.cache_dtype,
        quantize=arguments.quantize,
        tensor_parallel=tensor_parallel,
        max_batch=1,
        cache_tokens=len(prompt) + max(max_tokens, 1),
    )
    vocab_size = model.config.vocab_size
    if borrowed and (mismatch := describe_mismatch(tokenizer, vocab_size)):
        print(mismatch, file=sys.stderr)
    ends = {t for t in (*model.config.eos_tokens, *tokenizer.eos_tokens) if 0 <= t < vocab_size}
    steps = model.generate(
        [prompt],
        max_tokens,
        temperature=arguments.temperature,
        top_k=arguments.top_k,
        top_p=arguments.top_p,
        seed=arguments.seed,
        stop_tokens=ends,
    )

    seconds: list[float] = []
    _print_reply(
        tokenizer.stream(_timed_tokens(steps, ends, seconds), after=() if chat else prompt)
    )
    prefill, *decode = seconds
    print(_rate("prefill", len(prompt), prefill), file=sys.stderr)
    print(_rate("decode", len(decode), sum(decode)), file=sys.stderr)


def _print_reply(texts: Iterator[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the terminal may lack some of the characters
    print(next(texts, ""), end="", flush=True)
    try:
        for text in texts:
            print(text, end="", flush=True)
    finally:  # a reply that is cut short ends its line too
        print(flush=True)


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
