"""The arguments of `bench model`."""

from __future__ import annotations

import argparse

import hotops
from hotops._bench import commands
from hotops._generate import DEFAULT_MODEL


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands.add_arguments("model", parser)
    parser.add_argument(
        "--model",
        default=DEFAULT_MODEL,
        help="a GGUF file, or a Hugging Face folder or name (default: %(default)s)",
    )
    parser.add_argument(
        "--threads",
        type=commands.thread_count,
        help="for each library (default: hotops' own count)",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.device != "cpu":
        return _run_on_device(arguments)
    from hotops._bench import model_folder, model_gguf
    from hotops.llama._files import find_file

    benchmark = model_gguf if find_file(arguments.model) else model_folder
    if arguments.list:
        commands.print_names(list(benchmark.ROWS), arguments)
    else:
        threads = arguments.threads or hotops.get_num_threads()
        report = benchmark.measure(arguments.model, arguments.only, threads, arguments.quick)
        commands.print_report(report, arguments)
    return 0


def _run_on_device(arguments: argparse.Namespace) -> int:
    from hotops._bench.device.model import ROWS, measure
    from hotops._bench.device.site import Site

    if arguments.list:
        commands.print_names(ROWS, arguments)
    else:
        report = measure(Site(arguments.device), arguments.model, arguments.only, arguments.quick)
        commands.print_report(report, arguments)
    return 0
