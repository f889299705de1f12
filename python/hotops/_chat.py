"""`python -m hotops chat`: a conversation, whose KV cache lasts from turn to turn."""

import argparse
import contextlib
import importlib
import sys
from collections.abc import Iterator

from hotops import _replies


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _replies.add_arguments(parser, max_tokens=2048)  # a small model may repeat itself for ever
    size = "the longest conversation, if the model's context allows it (default: %(default)s)"
    parser.add_argument("--cache-tokens", type=int, default=8192, metavar="N", help=size)


def run(arguments: argparse.Namespace) -> int:
    if _replies.is_under_torchrun():
        raise ValueError("under torchrun the ranks share standard input, so they cannot chat")
    with _replies.without_torch():
        replier = _replies.Replier(arguments)
        replier.encode_chat(["Hi"])  # the template may be missing, or refuse the options
        replier.load(arguments.cache_tokens)
        replier.check_options(arguments.max_tokens)
        context = min(arguments.cache_tokens, replier.model.config.context_length)
        conversation = _Conversation(replier, context, arguments.max_tokens)
        for message in _messages():
            conversation.answer(message)
    return 0


class _Conversation:
    def __init__(self, replier: _replies.Replier, context: int, max_tokens: int) -> None:
        self._replier, self._context = replier, context
        self._max_tokens = context if max_tokens == -1 else max_tokens
        self._turns: list[str] = []

    def answer(self, message: str) -> None:
        replier = self._replier
        turns, prompt = self._fitted([*self._turns, message])
        if (room := self._context - len(prompt)) < 1:
            _note(f"That comes to {len(prompt)} tokens, and the context holds {self._context}.")
            return
        if dropped := len(self._turns) + 1 - len(turns):
            _note(f"The context is full, so the model forgets the first {dropped} messages.")
        try:
            replier.print_reply(prompt, min(self._max_tokens, room))
        except KeyboardInterrupt:
            if not sys.stdin.isatty():  # nobody is there to go on
                raise
            _note("Interrupted.")
        else:
            if not replier.has_ended:
                limit = "the context's end" if room < self._max_tokens else "--max-tokens"
                _note(f"The reply was cut short by {limit}.")
        # A message that got no reply at all counts as taken back.
        self._turns = [*turns, replier.answer] if replier.seconds else turns[:-1]

    def _fitted(self, turns: list[str]) -> tuple[list[str], list[int]]:
        """Leaves room for a reply. Forgetting a turn costs the cache, so it frees half at once."""
        prompt = self._replier.encode_chat(turns)
        if len(prompt) + min(self._max_tokens, self._context // 4) > self._context:
            while len(turns) > 1 and len(prompt) > self._context // 2:
                prompt = self._replier.encode_chat(turns := turns[2:])
        return turns, prompt


def _messages() -> Iterator[str]:
    """Gives each line of standard input that is not blank."""
    if not sys.stdin:
        return
    lines = _typed_lines() if sys.stdin.isatty() else map(_replies.decode_input, sys.stdin.buffer)
    yield from filter(str.strip, lines)


def _typed_lines() -> Iterator[str]:
    if is_shown := sys.stdout.isatty():
        with contextlib.suppress(ImportError):
            importlib.import_module("readline")  # which lets `input` edit the line
    _note("Ctrl-C stops a reply, and Ctrl-D ends the chat.")
    try:
        while True:
            if not is_shown:
                print("> ", end="", file=sys.stderr, flush=True)
            yield input("> " * is_shown)
    except (EOFError, KeyboardInterrupt) as ending:
        _note("")
        if isinstance(ending, KeyboardInterrupt):
            raise


def _note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
