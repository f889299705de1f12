"""Emits what describes the outputs: for the checks in C++, and for torch's symbolic sizes."""

from __future__ import annotations

from codegen.cpp_text import BANNER, braced, identifier
from codegen.emit_python import PYTHON_BANNER
from codegen.model import Operator
from codegen.results import Result

PYTHON_HEAD = """\
from collections.abc import Callable
from typing import Any

import torch

RESULTS: dict[str, Callable[[Any, Any], dict[str, Any]]] = {
"""


def cpp_definitions(operator: Operator) -> str:
    head, shapes, steps = "([[maybe_unused]] const Spec& spec)", "", ""
    for result in operator.results:
        out, function = f"spec.{identifier(operator, result.name)}", f"shape_of_{result.name}"
        shapes += (
            f"Shape {operator.class_name}::{function}{head} {{ return {result.shape.cpp}; }}\n"
        )
        arguments = f"{out}, {result.dtype.cpp}, {function}(spec)"
        steps += f"  if ({out} || is_given({result.only_if.cpp}))" if result.only_if else ""
        if result.indices_below:
            steps += f"  produce_indices({arguments}, {result.indices_below.cpp});\n"
        else:
            steps += f"  produce({arguments});\n"
    return f"{shapes}void {operator.class_name}::describe_outputs{head} {{\n{steps}}}\n\n"


def python_item(result: Result) -> str:
    dtype = result.dtype.python
    if result.indices_below:
        dtype = f"f.index_dtype({dtype}, {result.indices_below.python})"
    item = f"{result.name!r}: ({result.shape.python}, {dtype})"
    return (
        f"**({{{item}}} if f.is_given({result.only_if.python}) else {{}})"
        if result.only_if
        else item
    )


def emit_results(operators: list[Operator]) -> dict[str, str]:
    includes = "".join(f'#include "schemas/{operator.name}.h"\n' for operator in operators)
    rows = [
        f"    {op.name!r}: lambda f, a: {braced(map(python_item, op.results))},\n"
        for op in operators
    ]
    return {
        "results.cc": f'{BANNER}#include "ops/results.h"\n{includes}\nnamespace hotops::ops {{\n\n'
        f"{''.join(map(cpp_definitions, operators))}}}\n",
        "python/hotops/_results.py": f"{PYTHON_BANNER}{PYTHON_HEAD}{''.join(rows)}}}\n",
    }
