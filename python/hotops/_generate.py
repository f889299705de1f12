"""`python -m hotops generate`: streams a language model's reply."""

import argparse
import contextlib
import io
import os
import sys

from hotops import _replies


def add_arguments(parser: argparse.ArgumentParser) -> None:
    prompt = "the message to answer, or with --raw the text to go on; - reads standard input"
    parser.add_argument("prompt", metavar="PROMPT", help=prompt)
    _replies.add_arguments(parser, max_tokens=256)
    parser.add_argument("--raw", action="store_true", help="do not apply the chat template")


def run(arguments: argparse.Namespace) -> int:
    if arguments.raw and (option := _option_for_template(arguments)):
        raise ValueError(f"argument {option}: not allowed with argument --raw")
    parallel = _replies.is_under_torchrun()
    if arguments.prompt == "-":
        if parallel:
            raise ValueError("under torchrun the ranks share standard input: give PROMPT itself")
        arguments.prompt = _replies.decode_input(sys.stdin.buffer.read() if sys.stdin else b"")
        if not arguments.prompt:
            raise ValueError("standard input is empty, expected the prompt")
    with contextlib.ExitStack() as stack:
        if not parallel:
            stack.enter_context(_replies.without_torch())
        elif os.environ.get("RANK") != "0":
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
            stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        _generate(arguments)
    return 0


def _option_for_template(arguments: argparse.Namespace) -> str | None:
    if arguments.system is not None:
        return "--system"
    return "--chat-template-kwargs" if arguments.chat_template_kwargs else None


def _generate(arguments: argparse.Namespace) -> None:
    replier = _replies.Replier(arguments)
    has_template = replier.tokenizer.has_chat_template
    if is_chat := bool(_option_for_template(arguments)) or (has_template and not arguments.raw):
        prompt = replier.encode_chat([arguments.prompt])
    else:
        if not arguments.raw:
            print("This model has no chat template, so it continues the prompt.", file=sys.stderr)
        prompt = replier.tokenizer.encode(arguments.prompt)

    max_tokens = sys.maxsize if arguments.max_tokens == -1 else arguments.max_tokens
    replier.load(cache_tokens=len(prompt) + max(max_tokens, 1))
    replier.print_reply(prompt, max_tokens, is_chat)
    prefill, *decode = replier.seconds
    print(_rate("prefill", len(prompt), prefill), file=sys.stderr)
    print(_rate("decode", len(decode), sum(decode)), file=sys.stderr)


def _rate(phase: str, tokens: int, seconds: float) -> str:
    count = f"{phase}: {tokens} token{'' if tokens == 1 else 's'}"
    return f"{count}, {tokens / seconds:.1f} tokens/s" if tokens else count
