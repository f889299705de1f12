"""Emits the checks that a schema states, and its results, for C++ and for symbolic sizes."""

import itertools
from collections.abc import Iterator

from codegen.cpp_text import BANNER, braced, identifier, known_names, schema_includes, string
from codegen.emit_python import PYTHON_BANNER
from codegen.expressions import translate
from codegen.model import EXPECTATIONS, Kind, Operator, Result

PYTHON_HEAD = """\
from collections.abc import Callable
from typing import Any

import torch

RESULTS: dict[str, Callable[[Any, Any], dict[str, Any]]] = {
"""


def layout_checks(operator: Operator) -> Iterator[str]:
    for field, p in itertools.product(EXPECTATIONS, operator.parameters):
        tensor, value = f"spec.{identifier(operator, p.name)}", p.expects.get(field)
        if field == "takes" and value:
            yield f"expect_{value}({tensor})"
        elif value is not None:
            yield f"expect_{field}({tensor}, {translate(str(value), known_names(operator)).cpp})"
    yield from ["check(spec)"] * operator.checks_layouts
    for result in operator.results:
        out, limit = f"spec.{identifier(operator, result.name)}", result.indices_below
        arguments = f"{out}, {result.dtype.cpp}, shape_of_{result.name}(spec)"
        call = f"produce_indices({arguments}, {limit.cpp})" if limit else f"produce({arguments})"
        yield f"if ({out} || is_given({result.only_if.cpp})) {call}" if result.only_if else call


def number_checks(operator: Operator) -> list[str]:
    checks = []
    for p in operator.parameters:
        arguments = f"{string(p.name)}, numbers_of(values).{identifier(operator, p.name)}"
        checks += [f"expect_not_negative({arguments})"] * p.not_negative
        if operator.member and p.kind in (Kind.NUMBER, Kind.TENSOR_OR_NUMBER):
            checks.append(f"expect_number_for({arguments}, spec_of(request).input)")
    return checks + ["check(spec_of(request), numbers_of(values))"] * operator.checks_numbers


def cpp_definitions(operator: Operator) -> str:
    def function(kind: str, head: str, *statements: str) -> str:
        body = "".join(f"  {statement};\n" for statement in statements)
        return f"{kind} {operator.class_name}::{head} {{\n{body}}}\n\n"

    request, spec = (
        "[[maybe_unused]] const PlanRequest& request",
        "[[maybe_unused]] const Spec& spec",
    )
    checks = [f"{spec} = spec_of(request)", *layout_checks(operator)]
    text = function("void", f"check_request({request})", *checks)
    if checks := number_checks(operator):
        text += function("void", f"check_numbers({request}, const Number* values)", *checks)
    for result in operator.results:
        text += function("Shape", f"shape_of_{result.name}({spec})", f"return {result.shape.cpp}")
    return text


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


def emit_checks(operators: list[Operator]) -> dict[str, str]:
    includes = schema_includes(operators)
    rows = [
        f"    {op.name!r}: lambda f, a: {braced(map(python_item, op.results))},\n"
        for op in operators
    ]
    return {
        "checks.cc": f'{BANNER}#include "ops/results.h"\n{includes}\nnamespace hotops::ops {{\n\n'
        f"{''.join(map(cpp_definitions, operators))}}}\n",
        "python/hotops/_results.py": f"{PYTHON_BANNER}{PYTHON_HEAD}{''.join(rows)}}}\n",
    }
