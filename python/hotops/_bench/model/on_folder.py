"""`bench model` on a Hugging Face folder, beside transformers and llama.cpp."""

import math
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from hotops._bench.harness.arrays import ITEM_SIZES
from hotops._bench.harness.machine import describe_machine
from hotops._bench.harness.report import Report, Row, Target, announce
from hotops._bench.harness.selection import matching, missing
from hotops._bench.harness.timing import interleave
from hotops._bench.harness.worker import Worker
from hotops._bench.model import llama_cpp, runners
from hotops._bench.model.gguf_copies import write_gguf
from hotops._bench.model.options import Options
from hotops._bench.model.race import (
    BANDWIDTH_ROW,
    Field,
    check_logits,
    open_folder,
    runnable,
    start_worker,
)
from hotops._bench.model.runners import Work
from hotops.llama import Config
from hotops.llama._checkpoint import Checkpoint

_BUSY_ROW = "decode/2-threads-beside-a-busy-process"
ROWS = {  # each with its target
    "prefill/transformers": 1.2,
    "prefill/llama.cpp": 1.2,
    "decode/transformers": 2.5,
    "decode/llama.cpp": 1.1,
    BANDWIDTH_ROW: 0.8,
    _BUSY_ROW: 0.8,
}
_SPIN = "import os; parent = os.getppid()\nwhile os.getppid() == parent: sum(range(100000))"


def measure(model: str, patterns: list[str], threads: int, quick: bool, options: Options) -> Report:
    report = Report("model", describe_machine(threads, ["torch", "transformers"]), quick)
    names = runnable(matching(list(ROWS), patterns), _obstacles(options), report.notes)
    config, work = open_folder(model, quick)
    weights = _count_weights(Checkpoint(Path(work.path)), config)
    report.notes.append(f"{model}, {' and '.join(weights)} weights. {work}")
    if raced := [name for name in names if name != _BUSY_ROW]:
        _add_races(report, raced, work, weights, options)
    if _BUSY_ROW in names:
        report.rows.append(_busy_row(work, quick))
    return report


def _obstacles(options: Options) -> dict[str, str | None]:
    absent = missing(["torch", "transformers"])
    return {
        "transformers": f"{absent[0]} is not installed" if absent else None,
        "llama.cpp": llama_cpp.why_absent(llama_cpp.find_peers(options.peers)),
        "busy-process": None if _two_cores() else "this process cannot be held to two cores",
    }


def _count_weights(checkpoint: Checkpoint, config: Config) -> Counter[str]:
    """The elements of each dtype in the matrices that decoding reads whole."""
    names = [name for name in checkpoint.names if name.endswith("_proj.weight")]
    tied = config.tied_embeddings and "lm_head.weight" not in checkpoint.names
    counts: Counter[str] = Counter()
    for name in [*names, "model.embed_tokens.weight" if tied else "lm_head.weight"]:
        dtype, shape = checkpoint.describe(name)
        counts[dtype] += math.prod(shape)
    return counts


def _add_races(
    report: Report, names: list[str], work: Work, weights: Counter[str], options: Options
) -> None:
    def sizes(dtypes: Iterable[str]) -> dict[str, int]:
        return {dtype: weights.total() * ITEM_SIZES[dtype] for dtype in dtypes}

    stored = weights.most_common(1)[0][0]
    as_stored = sum(count * ITEM_SIZES[dtype] for dtype, count in weights.items())
    rivals = {name.split("/")[1] for name in names}
    with Field({"prefill": work, "decode": work}, options.rounds, report) as field:
        # With float32 activations, hotops leaves the weights as they are.
        field.add_python("hotops", sizes(["float32", stored]) | {"float32": as_stored}, work)
        if "transformers" in rivals:
            field.add_python("transformers", sizes(["float32", "bfloat16"]), work)
            check_logits(field.logits)
            report.notes.append("hotops' logits were checked against transformers'.")
        if "llama.cpp" in rivals:
            announce("writing GGUF files for llama.cpp")
            scratch = Path(field.enter_context(tempfile.TemporaryDirectory(prefix="hotops-")))
            dtypes = [stored] if stored == "float32" else ["float16", "bfloat16"]
            files = {dtype: scratch / f"{dtype}.gguf" for dtype in dtypes}
            for dtype, path in files.items():
                write_gguf(Path(work.path), dtype, path)
            field.add_builds(llama_cpp.find_peers(options.peers), files, sizes(dtypes))
        field.add_rows({name: ROWS[name] for name in names})


def _busy_row(work: Work, quick: bool) -> Row:
    announce("decode beside a busy process")
    with (
        _held_to_two_cores(),
        start_worker("hotops", 1) as alone,
        start_worker("hotops", 2) as pair,
    ):
        for worker in (alone, pair):
            worker.call(runners.load, "hotops", "float32", work, {})

        def turn(worker: Worker) -> list[float]:
            with ExitStack() as stack:
                if worker is pair:
                    spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN]))
                    stack.callback(spinner.kill)
                return [worker.call(runners.time_phase, "float32", "decode", work) / work.steps]

        times = interleave({w: partial(turn, w) for w in (alone, pair)}, 1 if quick else 3)
    against, target = "itself on one quiet thread", Target(">=", ROWS[_BUSY_ROW])
    return Row(_BUSY_ROW, times[pair], against, times[alone], target)


def _two_cores() -> list[int]:
    allowed = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    return allowed[:2] if len(allowed) >= 2 else []


@contextmanager
def _held_to_two_cores() -> Iterator[None]:
    """Children inherit this. With a core to spare, the busy process would disturb nothing."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, _two_cores())
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
