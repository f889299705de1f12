"""What `generate` and `chat` share: their options, loading a model, and printing its replies."""

import argparse
import contextlib
import io
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hotops._formats import QUANTIZE_FORMATS

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def add_arguments(parser: argparse.ArgumentParser, max_tokens: int) -> None:
    add = parser.add_argument
    model = "GGUF file, or Hugging Face folder or name (default: %(default)s)"
    limit = "of a reply; -1 for no limit (default: %(default)s)"
    sample = "draw tokens with the model's own settings; each of the next four implies it"
    add("--model", type=_name, default=DEFAULT_MODEL, help=model)
    add("--tokenizer", type=_name, help="as --model, or a tokenizer.json (default: the model's)")
    add("--quantize", choices=QUANTIZE_FORMATS, help="convert float weights as they are loaded")
    add("--system", metavar="TEXT", help="the system message (default: the chat template's)")
    add("--max-tokens", type=int, default=max_tokens, metavar="N", help=limit)
    add("--sample", action="store_true", help=sample)
    add("--temperature", type=float, metavar="T", help="0 takes the likeliest token")
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens; 0 or -1 for all")
    add("--top-p", type=float, metavar="P", help="draw from the likeliest tokens that add up to P")
    add("--seed", type=int, metavar="N", help="repeat the same draws on every run; -1 for new ones")
    add("--device", default="cpu", help="default: %(default)s")
    dtypes = ["float32", "bfloat16", "float16"]
    dtype = "of the activations (default: float32 on the CPU, the checkpoint's on a device)"
    cache = "of the KV cache (default: --dtype, or float16 for a quantized model on the CPU)"
    add("--dtype", choices=dtypes, help=dtype)
    add("--cache-dtype", choices=dtypes, help=cache)
    variables = """variables for the chat template, such as '{"enable_thinking": false}'"""
    add("--chat-template-kwargs", type=_json_object, default={}, metavar="JSON", help=variables)


def _name(text: str) -> str:
    if not text:  # an unset shell variable, which as a path would be the current folder
        raise argparse.ArgumentTypeError("it is empty")
    return text


def _json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(json.JSONDecodeError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError(f"{text!r:.200} is not a JSON object")


def is_under_torchrun() -> bool:
    # Other launchers set WORLD_SIZE too, for jobs whose processes know nothing of each other.
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def decode_input(data: bytes) -> str:
    """The last line's end belongs to the file, and not to the text."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"standard input is not UTF-8 text: {error}") from error
    if "\0" in text:
        raise ValueError("standard input is not UTF-8 text: it has null bytes")
    return io.StringIO(text, newline=None).read().removesuffix("\n")


@contextlib.contextmanager
def without_torch() -> Iterator[None]:
    """transformers imports torch wherever it finds it, which takes longer than a short reply."""
    if "torch" in sys.modules:
        yield
        return
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["torch"]


class Replier:
    """The tokenizer comes first, so that a bad prompt is refused before the model loads."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        from hotops.llama import CheckpointError, Tokenizer
        from hotops.llama._model import read_family
        from hotops.llama._tokenizer import borrow_tokenizer

        self._arguments, name, borrowed = arguments, arguments.model, arguments.tokenizer
        try:
            self.tokenizer = borrow_tokenizer(borrowed, name) if borrowed else Tokenizer(name)
        except CheckpointError:
            read_family(name)  # if that fails, another tokenizer would not help
            raise
        # Of the latest reply:
        self.seconds: list[float] = []  # of each step, without the time spent printing
        self.answer = ""  # its text so far, less any reasoning that is a part of its own
        self.has_ended = False  # by itself

    def encode_chat(self, turns: list[str]) -> list[int]:
        """`turns` are the user's and the model's, one after the other."""
        system, roles = self._arguments.system, ("user", "assistant")
        messages = [] if system is None else [{"role": "system", "content": system}]
        messages += [{"role": roles[n % 2], "content": text} for n, text in enumerate(turns)]
        try:
            return self.tokenizer.encode_chat(messages, **self._arguments.chat_template_kwargs)
        except TypeError as error:  # the messages are ours, and so it is the variables
            raise ValueError(f"argument --chat-template-kwargs: {error}") from error

    def load(self, cache_tokens: int) -> None:
        from hotops.llama import Model
        from hotops.llama._tokenizer import describe_mismatch

        arguments = self._arguments
        self._sampling = _sampling_options(arguments)
        with _progress_line() as progress:
            self.model = Model(
                arguments.model,
                device=arguments.device,
                dtype=arguments.dtype,
                cache_dtype=arguments.cache_dtype,
                quantize=arguments.quantize,
                tensor_parallel=is_under_torchrun(),
                max_batch=1,
                cache_tokens=cache_tokens,
                progress=progress,
            )
        config = self.model.config
        if arguments.tokenizer and (note := describe_mismatch(self.tokenizer, config.vocab_size)):
            print(note, file=sys.stderr)
        ends = (*config.eos_tokens, *self.tokenizer.eos_tokens)
        self._ends = {token for token in ends if 0 <= token < config.vocab_size}

    def check_options(self, max_tokens: int) -> None:
        """`generate` refuses bad options at once, and computes nothing until it is iterated."""
        self.model.generate([[0]], max_tokens, **self._sampling)

    def print_reply(self, prompt: list[int], max_tokens: int, is_chat: bool = True) -> None:
        self.seconds, self.answer, self.has_ended = [], "", False
        steps = self.model.generate(
            [prompt], max_tokens, stop_tokens=self._ends, reuse_cache=True, **self._sampling
        )
        tokens = self._timed_tokens(steps)
        stream = self.tokenizer.stream
        texts = self._chat_texts(tokens) if is_chat else stream(tokens, after=prompt)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # the terminal may lack some of the characters
        print(next(texts, ""), end="", flush=True)
        try:
            for text in texts:
                print(text, end="", flush=True)
        finally:  # a reply that is cut short ends its line too
            print(flush=True)

    def _timed_tokens(self, steps: Iterator[list[int | None]]) -> Iterator[int | None]:
        start = time.perf_counter()
        for (token,) in steps:
            self.seconds.append(time.perf_counter() - start)
            self.has_ended = token in self._ends
            if not self.has_ended:
                yield token
            start = time.perf_counter()

    def _chat_texts(self, tokens: Iterator[int | None]) -> Iterator[str]:
        for number, part in enumerate(self._parts(tokens)):
            self.answer = ""
            if number:
                yield "\n\n"
            for text in self.tokenizer.stream(part):
                self.answer += text
                yield text

    def _parts(self, tokens: Iterator[int | None]) -> Iterator[Iterable[int | None]]:
        """gpt-oss replies in parts, such as its reasoning and its answer, each with a header."""
        added = self.tokenizer.encode("")
        markers = [
            [token for token in self.tokenizer.encode(f"<|{name}|>") if token not in added]
            for name in ("channel", "message", "end")
        ]
        if any(len(marker) != 1 for marker in markers):
            yield tokens
            return
        _, (start,), (end,) = markers
        while start in tokens:  # which skips the header
            yield itertools.takewhile(lambda token: token != end, tokens)


def _sampling_options(arguments: argparse.Namespace) -> dict[str, Any]:
    from hotops.llama._sampling_defaults import read_sampling_defaults

    given = {name: getattr(arguments, name) for name in ("temperature", "top_k", "top_p", "seed")}
    given = {name: value for name, value in given.items() if value is not None}
    is_sampling = (arguments.sample or given) and given.get("temperature") != 0
    return read_sampling_defaults(arguments.model) | given if is_sampling else given


@contextlib.contextmanager
def _progress_line() -> Iterator[Callable[[float], None]]:
    """Shows how much has loaded on a terminal, and clears the line at the end."""
    shown = ""

    def show(share: float) -> None:
        nonlocal shown
        if (line := f"Loading the model: {int(100 * share)}%") != shown and sys.stderr.isatty():
            print(f"\r{(shown := line)}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=sys.stderr, flush=True)
