"""Choosing the next token."""

from typing import Any

import numpy as np

import hotops
from hotops._bench.harness.arrays import float64_of, normal
from hotops._bench.harness.errors import BenchError
from hotops._bench.workloads import references
from hotops._bench.workloads.base import Forms, Tensors, Workload, close_to

_TOP_P = 0.9
_PROMPT = 256  # and as many tokens of output
_PENALTIES = 1.1, 0.2, 0.3


def sample(
    tensors: Tensors, library: str, dtype: str, rows: int, vocabulary: int, *, top_k: int
) -> Workload:
    torch, logits = tensors.torch, _logits(tensors, dtype, rows, vocabulary)
    out = tensors.holding(np.full(rows, -1), "int64")

    def expression() -> Any:
        # With a small k only those candidates are sorted, filtered and drawn from.
        small = top_k < vocabulary
        best, tokens = logits.topk(top_k) if small else logits.sort(descending=True)
        chances = best.softmax(-1, dtype=torch.float32)
        chances.masked_fill_(chances.cumsum(-1).sub_(chances) >= _TOP_P, 0)
        return tokens.gather(-1, torch.multinomial(chances, 1))

    def check(what: str, result: Any) -> None:
        tokens = float64_of(result).astype(int).flatten().tolist()
        for values, token in zip(float64_of(logits), tokens, strict=True):
            best = np.sort(values)[::-1][:top_k]
            chances = references.softmax(best)
            kept = best[np.cumsum(chances) - chances < _TOP_P + 1e-4]
            if not 0 <= token < vocabulary or values[token] < kept[-1]:
                raise BenchError(f"{what} gave a wrong result: the token {token} is filtered out")

    draw = hotops.top_k_top_p_sampling_from_logits
    forms: Forms = {"sampling": lambda: draw(logits, top_k, _TOP_P, out=out)}
    if library == "torch":
        forms = {f"{'topk' if top_k < vocabulary else 'sort'}, multinomial": expression}
    return Workload(forms, check)


def argmax(tensors: Tensors, library: str, dtype: str, rows: int, vocabulary: int) -> Workload:
    torch, logits = tensors.torch, _logits(tensors, dtype, rows, vocabulary)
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


def topk(
    tensors: Tensors, library: str, dtype: str, rows: int, vocabulary: int, *, k: int
) -> Workload:
    torch, logits = tensors.torch, _logits(tensors, dtype, rows, vocabulary)
    values, indices = logits.new_empty(rows, k), torch.full((rows, k), -1)

    def check(what: str, result: Any) -> None:
        exact = float64_of(logits)
        best = np.sort(exact)[:, ::-1][:, :k]
        named = np.take_along_axis(exact, result[1].numpy(), -1)
        if not (np.array_equal(float64_of(result[0]), best) and np.array_equal(named, best)):
            raise BenchError(f"{what} did not find the {k} largest values")

    forms: Forms = {"topk": lambda: hotops.topk(logits, k, values=values, indices=indices)}
    if library == "torch":
        forms = {"topk(out=)": lambda: torch.topk(logits, k, out=(values, indices))}
    return Workload(forms, check)


def log_softmax(tensors: Tensors, library: str, dtype: str, rows: int, vocabulary: int) -> Workload:
    torch, logits = tensors.torch, _logits(tensors, dtype, rows, vocabulary)
    out = torch.empty_like(logits)
    forms: Forms = {"log_softmax": lambda: hotops.log_softmax(logits, out=out)}
    if library == "torch":
        forms = {
            "log_softmax": lambda: torch.log_softmax(logits, -1),
            "log_softmax(out=)": lambda: torch.log_softmax(logits, -1, out=out),
        }
    return Workload(forms, close_to(np.log(references.softmax(float64_of(logits))), dtype))


def penalties(tensors: Tensors, library: str, dtype: str, rows: int, vocabulary: int) -> Workload:
    """Each call starts from a copy of the logits, as an engine's does."""
    torch, source = tensors.torch, _logits(tensors, dtype, rows, vocabulary)
    logits = torch.empty_like(source)
    tokens = torch.from_numpy(np.random.default_rng(1).zipf(1.2, (rows, 2 * _PROMPT)) % vocabulary)
    prompt_lengths, output = torch.full((rows,), _PROMPT), tokens[:, _PROMPT:]
    ones = torch.ones(output.shape)

    def ours() -> Any:
        logits.copy_(source)
        hotops.apply_penalties(logits, tokens, prompt_lengths, None, *_PENALTIES)
        return logits

    def by_counts(x: Any) -> Any:
        repetition, frequency, presence = _PENALTIES
        counts = torch.zeros(x.shape).scatter_add_(1, output, ones).gather(1, tokens)
        held = x.gather(1, tokens).to(torch.promote_types(x.dtype, torch.float32))
        held = torch.where(held > 0, held / repetition, held * repetition)
        held -= counts * frequency + (counts > 0) * presence
        return x.scatter_(1, tokens, held.to(x.dtype))

    forms: Forms = {"apply_penalties": ours}
    if library == "torch":
        forms = {"gather, scatter": lambda: by_counts(logits.copy_(source))}
    return Workload(forms, close_to(by_counts(source.double()).numpy(), dtype))


def _logits(tensors: Tensors, dtype: str, rows: int, vocabulary: int) -> Any:
    return tensors.holding(3 * normal(1, rows, vocabulary), dtype)
