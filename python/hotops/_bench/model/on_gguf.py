"""`bench model` on a GGUF file, beside builds of llama.cpp and its forks on the same file."""

import math
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import describe_machine
from hotops._bench.harness.report import Report, Row, Target, announce
from hotops._bench.harness.selection import matching
from hotops._bench.harness.worker import Worker, thread_environment
from hotops._bench.model import llama_cpp, runners
from hotops._bench.model.gguf_copies import write_dequantized
from hotops._bench.model.llama_cpp import RIVAL
from hotops._bench.model.options import Options
from hotops._bench.model.race import (
    BANDWIDTH_ROW,
    DEEP_PHASE,
    Entrant,
    Field,
    make_work,
    phase_of,
    runnable,
    why_too_long,
)
from hotops._bench.model.runners import Work
from hotops._formats import BLOCKS
from hotops.llama import Config
from hotops.llama._gguf_config import read_gguf_config
from hotops.llama._gguf_file import GgufFile
from hotops.llama._paging import PAGE_SIZE, pages_for

_BATCH_PHASE, _MEMORY_ROW = "decode-8-sequences", "peak-memory"
ROWS: dict[str, float | None] = {  # each with its target
    f"prefill/{RIVAL}": 1.5,
    f"decode/{RIVAL}": 1.05,
    BANDWIDTH_ROW: 0.85,
    f"{_BATCH_PHASE}/{RIVAL}": 1.25,
    f"{DEEP_PHASE}/{RIVAL}": 1.2,
    f"load/{RIVAL}": 1.0,
    _MEMORY_ROW: 1.0,
}
# Each phase's prompt, decoded steps and sequences; and the same for a quick run.
_PHASES = {
    "prefill": ((512, 0, 1), (12, 0, 1)),
    "decode": ((16, 32, 1), (8, 4, 1)),
    _BATCH_PHASE: ((16, 32, 8), (8, 4, 8)),
    DEEP_PHASE: ((4096, 32, 1), (24, 4, 1)),
    "load": ((16, 4, 1), (8, 4, 1)),
}
_CACHE_DTYPE = "float16"  # the peers' default
# Of the logits' spread. Rounding the activations to 8 bits stays well within it.
_LOGITS_TOLERANCE = 0.15


def measure(model: str, patterns: list[str], threads: int, quick: bool, options: Options) -> Report:
    report = Report("model", describe_machine(threads, []), quick)
    names, peers = matching(list(ROWS), patterns), llama_cpp.find_peers(options.peers)
    file = GgufFile(Path(model).expanduser())
    config = read_gguf_config(file)
    works = {phase: make_work(file.path, config, *size[quick]) for phase, size in _PHASES.items()}
    for obstacles in (
        {RIVAL: llama_cpp.why_absent(peers)},
        {f"{_BATCH_PHASE}/{RIVAL}": llama_cpp.why_no_batches(peers)},
        {name: why_too_long(works.get(phase_of(name), works["load"]), config) for name in ROWS},
    ):
        names = runnable(names, obstacles, report.notes)
    weights = _count_bytes(file, config)
    stored, size = weights.most_common(1)[0][0], weights.total()
    report.notes.append(
        f"{file.path.name}, {' and '.join(weights)} weights, with a {_CACHE_DTYPE} KV cache. Times "
        "are per token, but for loading."
    )
    peaks: list[int] = []

    def load_anew() -> float:
        with Worker("hotops", thread_environment("hotops", threads)) as worker:
            seconds, peak = worker.call(runners.time_loading, works["load"], _CACHE_DTYPE)
        peaks.append(peak)
        return float(seconds)

    phases = {phase: work for phase, work in works.items() if phase in map(phase_of, names)}
    with Field(phases, options.rounds, report) as field:
        if running := [work for phase, work in phases.items() if phase != "load"]:
            checked = works["load"]
            field.add_python("hotops", {"float32": size}, checked, **_room_for([checked, *running]))
            if weights.keys() & BLOCKS.keys():
                check_logits(field.logits["hotops", "float32"], _dequantized_logits(file, checked))
                report.notes.append("hotops' logits were checked against the dequantized weights'.")
        if "load" in phases:
            field.entrants["load"].append(Entrant("hotops", "hotops", "float32", size, load_anew))
        if any(name.endswith(RIVAL) for name in names):
            field.add_builds(peers, {stored: file.path}, {stored: size})
        targets = _targets(file, config, stored)
        field.add_rows({name: targets[name] for name in names})
    if _MEMORY_ROW in names:
        if not peaks:
            announce("peak memory, in a new process")
            load_anew()
        report.add(_memory_row(file, config, works["load"], max(peaks)))
    return report


def _targets(file: GgufFile, config: Config, stored: str) -> dict[str, float | None]:
    targets = dict(ROWS)
    is_large = sum(math.prod(file.describe(name)[1]) for name in file.names) >= 10**9
    if stored not in BLOCKS:  # every library is near the limit of the arithmetic
        targets[f"prefill/{RIVAL}"] = 1.25
    if config.experts:
        targets |= {f"{phase}/{RIVAL}": 1.1 for phase in ("prefill", "decode", _BATCH_PHASE)}
    if not is_large:  # much of it may stay in the caches
        targets[BANDWIDTH_ROW] = None
    if not (is_large and stored == "q4_k"):  # llama.cpp only maps what it does not repack
        targets[f"load/{RIVAL}"] = None
    return targets


def _room_for(works: list[Work]) -> dict[str, object]:
    return {
        "max_batch": max(work.sequences for work in works),
        "cache_tokens": max(map(_cache_tokens, works)),
        "cache_dtype": _CACHE_DTYPE,
    }


def _cache_tokens(work: Work) -> int:
    return work.sequences * pages_for(work.length) * PAGE_SIZE


def _count_bytes(file: GgufFile, config: Config) -> Counter[str]:
    """The bytes of each format in the matrices that decoding a token reads."""
    counts: Counter[str] = Counter()
    for name in (name for name in file.names if name.endswith(".weight")):
        format, shape = file.describe(name)
        if len(shape) == 3:
            counts[format] += file.size_of(name) // shape[0] * config.experts_per_token
        elif len(shape) == 2 and not (
            name == "token_embd.weight" and "output.weight" in file.names
        ):
            counts[format] += file.size_of(name)
    return counts


def _dequantized_logits(file: GgufFile, work: Work) -> list[float]:
    announce("running a dequantized copy")
    with tempfile.TemporaryDirectory(prefix="hotops-") as scratch:
        write_dequantized(file, path := Path(scratch) / "dequantized.gguf")
        runner = runners.HotopsRunner(work._replace(path=str(path)), "float32")
        return runner.logits_after(work.prompt[0])


def check_logits(quantized: list[float], exact: list[float]) -> None:
    error = np.std(np.subtract(quantized, exact))  # a shift of them all changes no probability
    if not error <= _LOGITS_TOLERANCE * np.std(exact):
        raise BenchError("the logits of hotops differ from those of the dequantized weights")


def _memory_row(file: GgufFile, config: Config, work: Work, peak: int) -> Row:
    cache = _cache_tokens(work) * config.layers * 2 * config.kv_heads * config.head_size * 2
    allowed = 1.15 * sum(map(file.size_of, file.names)) + cache + (150 << 20)
    against = "1.15x the weights, the KV cache and 150 MiB"
    return Row(_MEMORY_ROW, peak, against, allowed, Target("<=", 1.0), "share", "B")
