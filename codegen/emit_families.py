"""Emits what back ends plan by kind: the families' members with their formulas, and attentions."""

import re

from codegen.cpp_text import BANNER, boolean, braced, identifier, schema_includes, string
from codegen.emit_python import PYTHON_BANNER
from codegen.families import BINARY, REDUCING, Member
from codegen.formula import Formula
from codegen.model import Operator

PYTHON_HEAD = """\
from collections.abc import Callable
from typing import Any, NamedTuple


class Member(NamedTuple):
    family: str
    takes_integers: bool
    steps: int
    numbers: tuple[str, ...]
    choice: str | None
    formulas: dict[str | None, Callable[..., Any]]  # of the functions, x, y and the numbers

"""


def number_for_formula(operator: Operator, member: Member, name: str) -> str:
    number = identifier(operator, name)
    if (absent := member.numbers[name]) is not None:
        literal = repr(absent).replace("inf", "__builtin_inf()")
        number = f"({number} ? {number} : Number::of_real({literal}))"
    return f"negated({number})" if name in member.formulas[0].negated else number


def member_parts(operator: Operator, member: Member) -> tuple[str, str]:
    """What its struct adds to Spec and to Args."""
    index = f"k{operator.class_name}Formula"
    if member.choice:
        chosen, choices = identifier(operator, member.choice), operator.parameter(member.choice)
        index += "".join(
            f" + {i} * ({chosen} == {string(c)})" for i, c in enumerate(choices.choices)
        )
    if member.family is REDUCING:
        spec = f"kFormulas[{index}], input, dim, keepdim, out"
        return f"    operator ReductionSpec() const {{ return {{{spec}}}; }}\n", ""
    numbers = [number_for_formula(operator, member, name) for name in member.numbers]
    numbers += ["Number::of_integer(1)"] * (2 - len(numbers))
    y = address = "input"
    if member.family is BINARY:
        y, address, numbers[1] = "other", "other.data", "other.number"
    are_bounds = member.takes_integers and any(formula.compares for formula in member.formulas)
    arguments = ["input", address, "out", *numbers, boolean(are_bounds), "stream"]
    return (
        f"    operator FormulaSpec() const {{ return {{kFormulas[{index}], input, {y}, out}}; }}\n",
        f"    operator FormulaArgs() const {{ return {braced(arguments)}; }}\n",
    )


def facts(index: int, member: Member, formula: Formula) -> str:
    integers = "Compared" if formula.compares else "Wrapped"
    family = f"Family::k{member.family.name.capitalize()}"
    integers = f"Integers::k{integers if member.takes_integers else 'Refused'}"
    flags = map(boolean, (formula.is_cheap, formula.averages, len(member.numbers) == 2))
    return braced([index, family, integers, *flags, string(formula.text)])


def python_row(operator: Operator, member: Member) -> str:
    keys = operator.parameter(member.choice).choices if member.choice else (None,)
    texts = [re.sub(r"\w+\(", r"_f.\g<0>", formula.text) for formula in member.formulas]
    numbers = tuple(member.numbers)
    head = f"lambda {', '.join(('_f', 'x', 'y', *numbers))}"
    lambdas = [f"{key!r}: {head}: {text}" for key, text in zip(keys, texts, strict=True)]
    steps = max(formula.steps for formula in member.formulas)
    fields = (member.family.name, member.takes_integers, steps, numbers, member.choice)
    return f"    {operator.name!r}: Member({repr(fields)[1:-1]}, {braced(lambdas)}),\n"


def emit_families(operators: list[Operator]) -> dict[str, str]:
    members = [(operator, operator.member) for operator in operators if operator.member]
    members.sort(key=lambda each: each[1].family is REDUCING)
    rows: list[str] = []
    firsts = branches = ""
    known: dict[tuple[object, ...], int] = {}  # members that compute the same share their kernels
    elementwise = 0
    for operator, member in members:
        terms = ((formula.cpp, formula.averages) for formula in member.formulas)
        first = known.setdefault((member.family.name, member.takes_integers, *terms), len(rows))
        firsts += f"constexpr int k{operator.class_name}Formula = {first};\n"
        for formula in member.formulas if first == len(rows) else ():
            elementwise += member.family is not REDUCING
            branches += f"if constexpr (kFormula == {len(rows)}) return {formula.cpp};\n  else "
            rows.append("\n    " + facts(len(rows), member, formula))
    includes = schema_includes(operator for operator, _ in members)
    fields = "".join(
        f"  Each<{op.class_name}, {'Reducing' if m.family is REDUCING else 'Rest'}> {op.name}_;\n"
        for op, m in members
    )
    return {
        "formulas.h": f'{BANNER}#pragma once\n\n#include "ops/formula.h"\n\n'
        f"namespace hotops::ops {{\n\n{firsts}constexpr int kFormulaCount = {len(rows)};\n"
        f"constexpr int kFirstReduction = {elementwise};\n"
        f"inline constexpr Formula kFormulas[{len(rows) or 1}] = {braced(rows)};\n\n}}\n",
        "formulas.inc": f"{BANNER}template <int kFormula, class V>\n"
        "HOTOPS_FORMULA V compute(V x, [[maybe_unused]] V y, [[maybe_unused]] V first,\n"
        "                         [[maybe_unused]] V second) {\n"
        f"  {branches}{{\n    static_assert(kFormula < 0);\n    return x;\n  }}\n}}\n",
        "members.h": f'{BANNER}#pragma once\n\n#include "ops/families.h"\n{includes}\n'
        "namespace hotops::ops {\n\n"
        "template <template <class, class> class Each, class Rest, class Reducing>\n"
        f"struct EachMember {{\n{fields}}};\n\n}}\n",
        "python/hotops/_formulas.py": f"{PYTHON_BANNER}{PYTHON_HEAD}\n"
        f"MEMBERS = {{\n{''.join(python_row(*each) for each in members)}}}\n",
    }


def emit_attentions(operators: list[Operator]) -> str:
    chosen = [operator for operator in operators if operator.reduces_to == "attention"]
    fields = "".join(f"  Each<{op.class_name}> {op.name}_;\n" for op in chosen)
    return (
        f"{BANNER}#pragma once\n\n{schema_includes(chosen)}\nnamespace hotops::ops {{\n\n"
        f"template <template <class> class Each>\nstruct EachAttention {{\n{fields}}};\n\n}}\n"
    )
