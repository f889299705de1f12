"""Recognises transformers' code in any family: its modeling files repeat each other's functions."""

from __future__ import annotations

import functools
import importlib
import inspect
import operator
from typing import Any

from torch import nn

from hotops.torch._guards import is_stock


def is_copy_of(function: Any, family: str, name: str) -> bool:
    """Whether this is stock code with the instructions of `name` in that family's modeling file."""
    return inspect.isfunction(function) and _is_copy_of(function, family, name)


@functools.lru_cache(maxsize=1024)
def _is_copy_of(function: Any, family: str, name: str) -> bool:
    try:
        file = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
    except ModuleNotFoundError:  # a transformers older than the family
        return False
    known = operator.attrgetter(name)(file)
    if isinstance(known, nn.Module):  # the `kernels` package makes some functions modules
        known = type(known).forward
    return is_stock(function) and is_stock(known) and _work_of(function) == _work_of(known)


def _work_of(function: Any) -> tuple[Any, ...]:
    function = inspect.unwrap(function)
    code = function.__code__
    constants = [None if each is function.__doc__ else each for each in code.co_consts]
    inner = [cell.cell_contents for cell in function.__closure__ or ()]
    called = [_work_of(each) for each in inner if inspect.isfunction(each)]
    parameters = code.co_varnames[: code.co_argcount]  # callers may name them
    return code.co_code, code.co_names, parameters, constants, function.__defaults__, called
