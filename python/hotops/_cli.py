"""The command line, `python -m hotops`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import hotops
from hotops import _chat, _demo, _generate, _native
from hotops._bench import commands

# 1 is kept for a guardrail that fails. The last two are what a shell reports for those signals.
_ERROR, _INTERRUPTED, _BROKEN_PIPE = 2, 130, 141

# What hotops, the system and missing packages raise. Anything else is a bug, with a traceback.
_EXPECTED_ERRORS = (ImportError, MemoryError, OSError, RuntimeError, ValueError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(_complain(f"error: {message} (see {self.prog} --help)", _ERROR))


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else list(words)
    # All that follows "serve" is for vLLM's parser.
    own, passed_on = (words[:1], words[1:]) if words[:1] == ["serve"] else (words, [])
    try:
        try:
            arguments = _build_parser().parse_args(own, argparse.Namespace(passed_on=passed_on))
            # These read the HOTOPS_* variables, so a bad one stops us before any work.
            hotops.get_num_threads()
            _native.cpu_isa()
            return int(arguments.run(arguments))
        finally:
            _flush_output()
    except KeyboardInterrupt:
        return _complain("interrupted", _INTERRUPTED)
    except BrokenPipeError:
        return _complain("the output was closed early", _BROKEN_PIPE)
    except _EXPECTED_ERRORS as error:
        return _complain(f"error: {str(error) or type(error).__name__}", _ERROR)


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="python -m hotops",
        description="With no command, checks and times hotops on each installed framework.",
    )
    parser.add_argument("--version", action="version", version=f"hotops {hotops.__version__}")
    parser.set_defaults(run=lambda _: _demo.run())
    top = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(group: argparse._SubParsersAction[_Parser], name: str, summary: str) -> _Parser:
        return group.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )

    generate = add(top, "generate", "stream text from a language model")
    _generate.add_arguments(generate)
    generate.set_defaults(run=_generate.run)

    chat = add(top, "chat", "talk with a language model, a line at a time")
    _chat.add_arguments(chat)
    chat.set_defaults(run=_chat.run)

    server = add(top, "serve", "serve a model with vLLM: serve MODEL [vLLM's flags]")
    server.set_defaults(run=_serve)

    benchmarks = add(top, "bench", "measure hotops against its peers").add_subparsers(
        title="benchmarks", dest="benchmark", required=True
    )
    for name, summary in commands.SUMMARIES.items():
        commands.add_arguments(name, add(benchmarks, name, summary))

    package = add(top, "cmake-dir", "print the folder that CMake's find_package(hotops) needs")
    package.set_defaults(run=_print_cmake_folder)
    return parser


def _serve(arguments: argparse.Namespace) -> int:
    from hotops.vllm._serve import serve

    return serve(arguments.passed_on)


def _print_cmake_folder(_: argparse.Namespace) -> int:
    print(Path(_native.__file__).with_name("cmake"))
    return 0


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        _silence(sys.stdout.fileno())
        raise


def _complain(message: str, status: int) -> int:
    try:
        print("hotops:", *message.split(), file=sys.stderr, flush=True)
    except BrokenPipeError:
        _silence(sys.stderr.fileno())
    return status


def _silence(descriptor: int) -> None:
    """Python flushes again as it exits, and would report the same failure at length."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
