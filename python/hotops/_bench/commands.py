"""The benchmarks' arguments. A benchmark is imported only when it is asked for."""

import argparse
import importlib
import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import hotops
from hotops._bench.harness.selection import matching
from hotops._bench.model import options
from hotops._replies import DEFAULT_MODEL

SUMMARIES = {
    "calls": "the cost of one small call, beside each framework's own",
    "cache": "the plan cache's four scenarios, from Python and in C++, and its memory",
    "replay": "the cost of a call in a recorded graph, on the CPU",
    "kernels": "the operators against torch, NumPy and memory bandwidth (minutes)",
    "packed": "products with packed weights, against the machine's limits (minutes)",
    "all": "calls, cache and kernels on an accelerator, in one table (minutes)",
    "compare": "whether other builds' calls are slower than the first one's",
    "model": "prefill and decode, beside transformers and llama.cpp",
    "patch": "transformers' generate, with and without hotops.torch",
    "serve": "vLLM on hotops, beside llama-server, through one client",
}
_MODELS = {
    "model": "a GGUF file, or a Hugging Face folder or name",
    "patch": "Hugging Face folder or name",
    "serve": "a GGUF file or, to race no llama-server, a Hugging Face folder or name",
}

_Benchmark = tuple[Iterable[str], Callable[[], Any]]
"""The names of its rows, and what measures the chosen ones."""


def add_arguments(name: str, parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.set_defaults(run=_run, device="cpu", threads=None)
    add("--json", action="store_true", help="print only JSON on stdout")
    add("--quick", action="store_true", help="a few seconds on small sizes, without verdicts")
    add(
        "--only",
        action="append",
        default=[],
        metavar="PATTERN",
        help="only rows whose name contains this; * is a wildcard; may be repeated",
    )
    add("--list", action="store_true", help="name the rows, and measure nothing")
    if name == "all":
        add("--device", required=True, help="an accelerator, such as cuda")
    if name in ("calls", "cache", "kernels", "model"):
        add("--device", help="such as cuda (default: %(default)s)")
    if name in _MODELS:
        add("--model", default=DEFAULT_MODEL, help=f"{_MODELS[name]} (default: %(default)s)")
    if name in ("kernels", "packed", *_MODELS):
        add("--threads", type=_thread_count, help="for each library (default: hotops' own count)")
    if name in ("model", "serve"):
        options.add_arguments(parser)
    if name == "compare":
        add(
            "builds",
            nargs="*",
            metavar="BUILD",
            help="two or three, the baseline first: a Python interpreter, a virtual environment, "
            "or a folder that hotops was installed into",
        )
        add(
            "--framework",
            choices=["torch", "numpy"],
            help="whose tensors to pass (default: torch if every build has it)",
        )


def _thread_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 1024):
        raise argparse.ArgumentTypeError(f"got '{text}', expected 1 to 1024")
    return int(text)


def _run(arguments: argparse.Namespace) -> int:
    is_on_device = arguments.device != "cpu" or arguments.benchmark == "all"
    names, measure = _on_device(arguments) if is_on_device else _on_cpu(arguments)
    if arguments.list:
        chosen = matching(list(names), arguments.only)
        print(json.dumps(chosen) if arguments.json else "\n".join(chosen))
        return 0
    report = measure()
    print(json.dumps(report.as_json(), indent=2) if arguments.json else report)
    return int(arguments.benchmark == "compare" and report.failed)


def _on_cpu(arguments: argparse.Namespace) -> _Benchmark:
    name, only, quick = arguments.benchmark, arguments.only, arguments.quick
    threads = arguments.threads or hotops.get_num_threads()
    if name == "compare":
        from hotops._bench.compare.guardrails import GUARDRAILS, compare

        return GUARDRAILS, partial(compare, arguments.builds, only, arguments.framework, quick)
    if name == "model":
        from hotops.llama._files import find_file

        name = "on_gguf" if find_file(arguments.model) else "on_folder"
    if arguments.benchmark in _MODELS:
        path = "serve.suite" if name == "serve" else f"model.{name}"
        module = importlib.import_module(f"hotops._bench.{path}")
        own = [] if name == "patch" else [options.Options(arguments.peer, arguments.rounds)]
        return module.ROWS, partial(module.measure, arguments.model, only, threads, quick, *own)
    module = importlib.import_module(f"hotops._bench.cpu.{name}")
    return module.row_needs(threads, quick), partial(module.measure, only, threads, quick)


def _on_device(arguments: argparse.Namespace) -> _Benchmark:
    from hotops._bench.device.site import Site

    name, only, quick = arguments.benchmark, arguments.only, arguments.quick
    if name == "model":
        from hotops._bench.device import model

        return model.ROWS, lambda: model.measure(
            Site(arguments.device), arguments.model, only, quick
        )
    from hotops._bench.device.suite import measure, row_names

    site = Site(arguments.device)
    return row_names(site, name, quick), partial(measure, site, name, only, quick)
