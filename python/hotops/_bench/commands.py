"""The arguments of every benchmark but `model`, and what runs them."""

from __future__ import annotations

import argparse
import importlib
import json
from typing import Any

import hotops

SUMMARIES = {
    "calls": "the cost of one small call, beside each framework's own",
    "cache": "the plan cache's four scenarios, from Python and in C++, and its memory",
    "replay": "the cost of a call in a recorded graph, on the CPU",
    "kernels": "the operators against torch, NumPy and memory bandwidth (minutes)",
    "all": "calls, cache and kernels on an accelerator, in one table (minutes)",
    "compare": "whether other builds' calls are slower than the first one's",
}


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only JSON on stdout")
    parser.add_argument(
        "--quick", action="store_true", help="a few seconds on small sizes, without verdicts"
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="PATTERN",
        help="only rows whose name contains this; * is a wildcard; may be repeated",
    )
    parser.add_argument("--list", action="store_true", help="name the rows, and measure nothing")


def add_arguments(name: str, parser: argparse.ArgumentParser) -> None:
    add_report_arguments(parser)
    if name == "compare":
        parser.add_argument(
            "builds",
            nargs="*",
            metavar="BUILD",
            help="two or three, the baseline first: a Python interpreter, a virtual environment, "
            "or a folder that hotops was installed into",
        )
        parser.add_argument(
            "--framework",
            choices=["torch", "numpy"],
            help="whose tensors to pass (default: torch if every build has it)",
        )
        parser.set_defaults(run=_run_compare)
        return
    if name == "all":
        parser.add_argument("--device", required=True, help="an accelerator, such as cuda")
    elif name == "replay":
        parser.set_defaults(device="cpu")
    else:
        parser.add_argument("--device", default="cpu", help="such as cuda (default: %(default)s)")
    if name == "kernels":
        parser.add_argument(
            "--threads", type=thread_count, help="for each library (default: hotops' own count)"
        )
    parser.set_defaults(run=_run_benchmark, threads=None)


def thread_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 1024):
        raise argparse.ArgumentTypeError(f"got '{text}', expected 1 to 1024")
    return int(text)


def _run_benchmark(arguments: argparse.Namespace) -> int:
    if arguments.device != "cpu" or arguments.benchmark == "all":
        return _run_on_device(arguments)
    benchmark = importlib.import_module(f"hotops._bench.{arguments.benchmark}")
    threads = arguments.threads or hotops.get_num_threads()
    if arguments.list:
        print_names(list(benchmark.row_needs(threads, arguments.quick)), arguments)
    else:
        print_report(benchmark.measure(arguments.only, threads, arguments.quick), arguments)
    return 0


def _run_on_device(arguments: argparse.Namespace) -> int:
    from hotops._bench.device.site import Site
    from hotops._bench.device.suite import measure, row_names

    site = Site(arguments.device)
    if arguments.list:
        print_names(row_names(site, arguments.benchmark, arguments.quick), arguments)
    else:
        print_report(measure(site, arguments.benchmark, arguments.only, arguments.quick), arguments)
    return 0


def _run_compare(arguments: argparse.Namespace) -> int:
    from hotops._bench.compare import GUARDRAILS, compare

    if arguments.list:
        print_names(list(GUARDRAILS), arguments)
        return 0
    comparison = compare(arguments.builds, arguments.only, arguments.framework, arguments.quick)
    print_report(comparison, arguments)
    return 1 if comparison.failed else 0


def print_names(names: list[str], arguments: argparse.Namespace) -> None:
    from hotops._bench.selection import matching

    chosen = matching(names, arguments.only)
    print(json.dumps(chosen) if arguments.json else "\n".join(chosen))


def print_report(report: Any, arguments: argparse.Namespace) -> None:
    print(json.dumps(report.as_json(), indent=2) if arguments.json else report)
