"""The shape of a workload."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from hotops._bench.harness.arrays import Array, check_close

Forms = dict[str, Callable[[], Any]]


class Workload(NamedTuple):
    """One library's ways to compute one thing. The fastest form stands for the library."""

    forms: Forms
    check: Callable[[str, Any], None]  # given a name and a form's result; raises if it is wrong
    restore: Callable[[], object] = lambda: None  # undoes updates in place, between samples


def close_to(
    expected: Array, dtype: str, part: Callable[[Any], Any] = lambda result: result
) -> Callable[[str, Any], None]:
    return lambda what, result: check_close(what, part(result), expected, dtype)


def import_torch() -> tuple[Any, Any]:
    """torch and torch.nn.functional."""
    torch = importlib.import_module("torch")
    return torch, torch.nn.functional
