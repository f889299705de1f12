"""Choosing the next token."""

from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import float64_of, normal, tensor_of
from hotops._bench.harness.errors import BenchError
from hotops._bench.workloads import references
from hotops._bench.workloads.base import Forms, Workload, import_torch

_TOP_P = 0.9


def sample(library: str, dtype: str, rows: int, vocabulary: int, *, top_k: int) -> Workload:
    torch, _ = import_torch()
    logits = _logits(dtype, rows, vocabulary)
    out = torch.full((rows,), -1)

    def expression() -> Any:
        # With a small k only those candidates are sorted, filtered and drawn from.
        small = top_k < vocabulary
        best, tokens = logits.topk(top_k) if small else logits.sort(descending=True)
        chances = best.softmax(-1, dtype=torch.float32)
        chances.masked_fill_(chances.cumsum(-1).sub_(chances) >= _TOP_P, 0)
        return tokens.gather(-1, torch.multinomial(chances, 1))

    def check(what: str, result: Any) -> None:
        for values, token in zip(float64_of(logits), result.flatten().tolist(), strict=True):
            best = np.sort(values)[::-1][:top_k]
            chances = references.softmax(best)
            kept = best[np.cumsum(chances) - chances < _TOP_P + 1e-4]
            if not 0 <= token < vocabulary or values[token] < kept[-1]:
                raise BenchError(f"{what} drew the token {token}, which is filtered out")

    draw = hotops.top_k_top_p_sampling_from_logits
    forms: Forms = {"sampling": lambda: draw(logits, top_k, _TOP_P, out=out)}
    if library == "torch":
        forms = {f"{'topk' if top_k < vocabulary else 'sort'}, multinomial": expression}
    return Workload(forms, check)


def argmax(library: str, dtype: str, rows: int, vocabulary: int) -> Workload:
    torch, _ = import_torch()
    logits = _logits(dtype, rows, vocabulary)
    out = torch.full((rows,), -1)

    def check(what: str, result: Any) -> None:
        if result.tolist() != float64_of(logits).argmax(axis=-1).tolist():
            raise BenchError(f"{what} did not find the first largest value")

    forms: Forms = {"argmax": lambda: hotops.argmax(logits, -1, False, out)}
    if library == "torch":
        forms = {
            "argmax(out=)": lambda: torch.argmax(logits, -1, out=out),
            "max": lambda: logits.max(-1)[1],
        }
    return Workload(forms, check)


def _logits(dtype: str, rows: int, vocabulary: int) -> Any:
    return tensor_of(3 * normal(1, rows, vocabulary), "torch", dtype)
