"""The step that measures each row, and saves the results after every one."""

import functools
import json
import multiprocessing
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from card_check.layout import Check, write_whole
from hotops._bench.device.site import Site
from hotops._bench.device.suite import Suite, row_names
from hotops._bench.harness.machine import is_installed

_MODEL, _LARGE_MODEL = "model", "llama-3-8b"
_SIZES_OF_SMOLLM2_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "head_dim": 64,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
    "spread": 0.02,
}


@functools.cache
def _suite(device):
    return Suite(Site(device), "all", quick=False)


def begin(device):
    """An empty report, and the names that `measure` takes."""
    suite = _suite(device)
    return suite.report, [*row_names(suite.site, "all", quick=False), _MODEL, _LARGE_MODEL]


def measure(device, name):
    """Its rows and its notes."""
    suite = _suite(device)
    if name not in (_MODEL, _LARGE_MODEL):
        return [suite.row(name)], suite.report.notes
    if not is_installed("transformers"):
        return [], ["transformers is not installed, which leaves out the whole models."]
    if name == _MODEL:
        return _measure_model(suite.site)
    from hotops._bench.device import large_model

    return large_model.rows(suite), suite.report.notes


def _measure_model(site):
    import torch

    from hotops._bench.device import model
    from support.llama_models import write_model

    sizes = {} if site.is_emulated else _SIZES_OF_SMOLLM2_135M
    title = "A tiny model" if site.is_emulated else "SmolLM2-135M's shape"
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), dtype=torch.bfloat16, **sizes)
        report = model.measure(site, folder, [], quick=False)
    return report.rows, [n.replace(folder, f"{title}, with random weights") for n in report.notes]


def run(check, begin=begin, measure=measure):
    """Whether every row was measured."""
    start_worker = functools.partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    worker, failures = start_worker(), {}
    report, names = worker.submit(begin, check.device).result()
    for number, name in enumerate(names, start=1):
        print(f"[{number}/{len(names)}] {name}", flush=True)
        try:
            rows, notes = worker.submit(measure, check.device, name).result()
        except Exception as error:
            traceback.print_exc()
            failures[name] = " ".join(f"{type(error).__name__}: {error}".split())
            rows, notes = [], [f"FAILED {name}: {failures[name]}"]
            # A kernel's fault spoils the device for its whole process.
            worker.shutdown()
            worker = start_worker()
        for row in rows:
            report.add(row)
        report.notes += [note for note in notes if note not in report.notes]
        saved = report.as_json() | {"failures": failures, "waiting": names[number:]}
        write_whole(check.results / "benchmarks.json", json.dumps(saved, indent=2))
        write_whole(check.folder / "benchmarks.txt", str(report))
    worker.shutdown()
    print(report)
    return not failures


if __name__ == "__main__":
    try:
        sys.exit(0 if run(Check.from_words(*sys.argv[1:])) else 1)
    except RuntimeError as error:
        sys.exit(str(error))
