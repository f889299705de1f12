"""`bench patch`: transformers' `generate`, with and without `hotops.torch.patch`."""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import describe_machine
from hotops._bench.harness.report import Report, Row, Target, announce
from hotops._bench.harness.selection import lack_of, matching, missing
from hotops._bench.harness.timing import there_and_back
from hotops._bench.harness.worker import KEEP_FREED_MEMORY, Worker, thread_environment
from hotops._bench.model import patch_runner
from hotops._bench.model.race import check_logits, open_folder


class _Case(NamedTuple):
    dtype: str
    batch: int


_CASES = {
    "float32/one-prompt": _Case("float32", 1),
    "float32/padded-batch": _Case("float32", 4),
    "bfloat16/one-prompt": _Case("bfloat16", 1),
}
_PHASES = {"prefill": Target(">=", 1.0), "decode": Target(">=", 1.5)}
ROWS = [f"{phase}/{case}" for case in _CASES for phase in _PHASES]
_PEERS = ("torch", "transformers")
_TRIAL_STEPS = 8

Run = Callable[[str, int], dict[str, Any]]
"""Generates with an attention implementation, for so many steps."""


def measure(model: str, patterns: list[str], threads: int, quick: bool) -> Report:
    names = matching(ROWS, patterns)
    if absent := missing(_PEERS):
        raise lack_of(absent)
    report = Report("patch", describe_machine(threads, _PEERS), quick)
    _, work = open_folder(model, quick)
    # A user who patches a model changes no setting, so there torch keeps its threads too.
    settings = thread_environment("torch", threads) | KEEP_FREED_MEMORY
    with (
        Worker("hotops", settings | {"HOTOPS_NUM_THREADS": str(threads)}) as patched,
        Worker("transformers", settings) as plain,
    ):
        logits = {}
        for library, worker in ("hotops", patched), ("transformers", plain):
            for dtype in "float32", "bfloat16":
                announce(f"loading {library}, {dtype}")
                logits[library, dtype] = worker.call(
                    patch_runner.load, work.path, dtype, worker is patched, work.prompt
                )
        check_logits(logits)
        for case in dict.fromkeys(name.partition("/")[2] for name in names):
            announce(case)
            dtype, batch = _CASES[case]
            length = len(work.prompt)
            prompts = [work.prompt[row * length // batch :] for row in range(batch)]
            request = patch_runner.generate, dtype, prompts
            ours, theirs = partial(patched.call, *request), partial(plain.call, *request)
            rows = _race(case, ours, theirs, work.steps, quick)
            report.rows += [row for row in rows if row.name in names]
    report.notes += [
        f"{model}. {work}",
        "A padded batch has four prompts, and its times are for a token of each.",
        "The logits were checked against the unpatched model's, and in float32 the tokens too.",
    ]
    return report


def _race(case: str, ours: Run, theirs: Run, steps: int, quick: bool) -> list[Row]:
    """A trial warms both up, and finds the attention with which transformers decodes fastest."""
    trial = min(steps, _TRIAL_STEPS)
    ours("sdpa", trial)
    theirs("sdpa", trial)
    best = min(("sdpa", "eager"), key=lambda attention: theirs(attention, trial)["decode"])
    runs: dict[str, list[dict[str, Any]]] = {"hotops": [], best: []}
    for _ in range(1 if quick else 3):
        for side in there_and_back(list(runs)):
            runs[side].append(ours("sdpa", steps) if side == "hotops" else theirs(side, steps))
    tokens = [run["tokens"] for each in runs.values() for run in each]
    if _CASES[case].dtype == "float32" and any(each != tokens[0] for each in tokens):
        raise BenchError(f"in {case}, the patched model's tokens differ from transformers'")

    def median(side: str, phase: str) -> float:
        return float(statistics.median(run[phase] for run in runs[side]))

    against = f"unpatched, {best}"
    return [
        Row(f"{phase}/{case}", median("hotops", phase), against, median(best, phase), target)
        for phase, target in _PHASES.items()
    ]
