"""The arguments of `bench patch`."""

from __future__ import annotations

import argparse

import hotops
from hotops._bench import commands
from hotops._generate import DEFAULT_MODEL


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands.add_report_arguments(parser)
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="Hugging Face folder or name (default: %(default)s)"
    )
    parser.add_argument(
        "--threads",
        type=commands.thread_count,
        help="for each library (default: hotops' own count)",
    )


def run(arguments: argparse.Namespace) -> int:
    from hotops._bench.patch_race import ROWS, measure

    if arguments.list:
        commands.print_names(ROWS, arguments)
    else:
        threads = arguments.threads or hotops.get_num_threads()
        report = measure(arguments.model, arguments.only, threads, arguments.quick)
        commands.print_report(report, arguments)
    return 0
