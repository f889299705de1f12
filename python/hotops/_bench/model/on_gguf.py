"""`bench model` on a GGUF file, beside llama.cpp on the same file."""

import importlib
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
from hotops._bench.model.race import BANDWIDTH_ROW, Field, make_work, runnable
from hotops._bench.model.runners import Work
from hotops.llama import Config
from hotops.llama._gguf_config import read_gguf_config
from hotops.llama._gguf_file import GgufFile

_MEMORY_ROW = "peak-memory"
ROWS = {"prefill/llama.cpp": 1.1, "decode/llama.cpp": 1.1, BANDWIDTH_ROW: 0.7, _MEMORY_ROW: 1.0}
# Of the logits' spread. Rounding the activations to 8 bits stays well within it.
_LOGITS_TOLERANCE = 0.15


def measure(model: str, patterns: list[str], threads: int, quick: bool) -> Report:
    report = Report("model", describe_machine(threads, []), quick)
    obstacles = {"llama.cpp": llama_cpp.why_absent()}
    names = runnable(matching(list(ROWS), patterns), obstacles, report.notes)
    file = GgufFile(Path(model).expanduser())
    config = read_gguf_config(file)
    weights = _count_bytes(file, config)
    work = make_work(file.path, config, quick)
    report.notes.append(f"{file.path.name}, {' and '.join(weights)} weights. {work}")
    if raced := [name for name in names if name != _MEMORY_ROW]:
        with Field(work, report) as field:
            field.add_python("hotops", {"float32": weights.total()})
            check_logits(field.logits["hotops", "float32"], _dequantized_logits(file, work))
            report.notes.append("hotops' logits were checked against the dequantized weights'.")
            if any(name.endswith("llama.cpp") for name in raced):
                stored = weights.most_common(1)[0][0]
                field.add_llama_cpp({stored: file.path}, {stored: weights.total()})
            field.add_rows({name: ROWS[name] for name in raced})
    if _MEMORY_ROW in names:
        report.rows.append(_memory_row(file, config, work, threads))
    return report


def _count_bytes(file: GgufFile, config: Config) -> Counter[str]:
    """The bytes of each format in the matrices that decoding a token reads."""
    counts: Counter[str] = Counter()
    for name in file.names:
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
    gguf = importlib.import_module("gguf")
    architecture = file.settings.get("general.architecture")
    with tempfile.TemporaryDirectory(prefix="hotops-") as scratch:
        path = Path(scratch) / "dequantized.gguf"
        writer = gguf.GGUFWriter(path, architecture)
        for name, value in file.settings.values.items():
            if name.startswith(f"{architecture}."):
                writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
        for name in file.names:
            format, shape = file.describe(name)
            values = file.read(name)
            if values.dtype == np.uint8:
                values = gguf.dequantize(values, gguf.GGMLQuantizationType[format.upper()])
            writer.add_tensor(name, values.astype(np.float16 if len(shape) > 1 else np.float32))
        llama_cpp.finish_writing(writer)
        runner = runners.HotopsRunner(work._replace(path=str(path)), "float32")
        return runner.logits_after(work.prompt[0])


def check_logits(quantized: list[float], exact: list[float]) -> None:
    error = math.dist(quantized, exact) / math.sqrt(len(exact))
    if not error <= _LOGITS_TOLERANCE * np.std(exact):
        raise BenchError("the logits of hotops differ from those of the dequantized weights")


def _memory_row(file: GgufFile, config: Config, work: Work, threads: int) -> Row:
    announce("peak memory, in a new process")
    with Worker("hotops", thread_environment("hotops", threads)) as worker:
        peak = worker.call(runners.peak_while_generating, work)
    tokens = len(work.prompt) + work.steps
    cache = tokens * config.layers * 2 * config.kv_heads * config.head_size * 4
    allowed = 1.2 * sum(map(file.size_of, file.names)) + cache + (150 << 20)
    against = "1.2x the weights, the KV cache and 150 MiB"
    return Row(_MEMORY_ROW, peak, against, allowed, Target("<=", ROWS[_MEMORY_ROW]), "share", "B")
