"""Reads and validates a schema file. docs/adding-an-operator.md describes the format."""

import keyword
import math
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from codegen import block_formats
from codegen.cpp_text import known_names
from codegen.expressions import Expression, translate
from codegen.families import FAMILIES, REDUCING, Family, Member
from codegen.formula import Formula
from codegen.model import (
    EITHER_KINDS,
    EXPECTATIONS,
    MAX_RANK,
    Default,
    Kind,
    Operator,
    Parameter,
    Result,
    Role,
)

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

CALL_KEYWORDS = ("stream", "implementation_index")
CHOICE_SETS = block_formats.CHOICE_SETS | {
    "*activations": ["none", "silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul"]
}
MAX_PARAMETERS = 32  # sets of tensors are bit masks
ALWAYS_PLANNED = (Kind.CHOICE, Kind.DTYPE, Kind.INTS)
PLANNED_BY_CHOICE = (Kind.BOOL, Kind.INT, Kind.FLOAT)
IMPLIED_KINDS: dict[type, str] = {bool: "bool", int: "int", float: "float", list: "ints"}
DEFAULT_TYPES: dict[Kind, tuple[type, ...]] = {
    Kind.BOOL: (bool,),
    Kind.INT: (int,),
    Kind.FLOAT: (int, float),
    Kind.NUMBER: (int, float),
    Kind.CHOICE: (str,),
    Kind.INTS: (list,),
}


class SchemaError(Exception):
    pass


class Table:
    """A TOML table that knows where it stands, and which of its fields nobody asked for."""

    def __init__(self, path: Path, prefix: str, fields: dict[str, Any]) -> None:
        self.path, self.prefix, self.fields = path, prefix, dict(fields)

    def fail(self, field: str, problem: str) -> NoReturn:
        raise SchemaError(f"{self.path}: {self.prefix}{field}: {problem}")

    def take(self, field: str, kind: type, fallback: Any = ...) -> Any:
        if field not in self.fields:
            if fallback is ...:
                self.fail(field, "is missing")
            return fallback
        value = self.fields.pop(field)
        if type(value) is not kind:
            self.fail(field, f"is {value!r}, expected a value of type {kind.__name__}")
        return value

    def take_names(self, field: str) -> tuple[str, ...]:
        names = self.take(field, list, [])
        if not all(isinstance(name, str) for name in names) or len(set(names)) != len(names):
            self.fail(field, f"is {names!r}, expected distinct strings")
        return tuple(names)

    def take_member(self, field: str, members: type[Kind | Role], fallback: str) -> Any:
        value = self.take(field, str, fallback)
        known = [member.value for member in members]
        if value not in known:
            self.fail(field, f"is {value!r}, expected one of {', '.join(known)}")
        return members(value)

    def take_expression(self, field: str, operator: Operator, fallback: Any = ...) -> Expression:
        try:
            return translate(self.take(field, str, fallback), known_names(operator))
        except (ValueError, SyntaxError) as error:
            self.fail(field, str(error))

    def expect_no_more(self) -> None:
        for field in self.fields:
            self.fail(field, "is not a field that applies here")


def parse_default(table: Table, kind: Kind, choices: tuple[str, ...]) -> Default:
    if kind not in DEFAULT_TYPES or "default" not in table.fields:
        return None
    value = table.fields.pop("default")
    if (
        type(value) not in DEFAULT_TYPES[kind]
        or (kind is Kind.CHOICE and value not in choices)
        or (kind is Kind.INTS and (len(value) > MAX_RANK or any(type(n) is not int for n in value)))
        or (isinstance(value, float) and not math.isfinite(value))
    ):
        table.fail("default", f"is {value!r}, which does not suit the kind {kind.value}")
    if kind is Kind.FLOAT:
        return float(value)
    default: Default = tuple(value) if kind is Kind.INTS else value
    return default


def listed(choices: tuple[str, ...]) -> str:
    return " or ".join(", ".join(f'`"{choice}"`' for choice in choices).rsplit(", ", 1))


def parse_parameter(parameters: Table, name: str) -> Parameter:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or keyword.iskeyword(name):
        parameters.fail(name, "is not a name that Python can pass by keyword")
    if name in CALL_KEYWORDS:
        parameters.fail(name, "is an argument of every operator already")
    table = Table(parameters.path, f"parameters.{name}.", parameters.take(name, dict))
    implied = IMPLIED_KINDS.get(type(table.fields.get("default")), "tensor")
    kind = table.take_member("kind", Kind, "choice" if "choices" in table.fields else implied)
    role = Role.INPUT
    if kind is Kind.TENSOR:
        role = table.take_member("role", Role, "output" if name == "out" else "input")
    choices = table.take_names("choices") if kind in (Kind.CHOICE, Kind.INTS) else ()
    choices = tuple(each for choice in choices for each in CHOICE_SETS.get(choice, [choice]))
    if kind is Kind.CHOICE and not choices:
        table.fail("choices", "is missing")
    default = parse_default(table, kind, choices)
    optional = kind is not Kind.TENSOR_LIST and table.take("optional", bool, False)
    if optional and default is None and kind in (Kind.BOOL, Kind.CHOICE):
        table.fail("default", "is missing, and None must stand for some value")
    planned = kind in ALWAYS_PLANNED
    if kind in PLANNED_BY_CHOICE:
        planned = table.take("planned", bool, kind is not Kind.FLOAT)
    if planned and optional and default is None and kind is Kind.FLOAT:
        table.fail("default", "is missing, and a planned float always has a value")
    is_output = role is Role.OUTPUT
    parameter = Parameter(
        name=name,
        kind=kind,
        doc=table.take("doc", str).strip().replace("{choices}", listed(choices)),
        role=role,
        optional=optional,
        required=table.take("required", bool, False)
        if is_output
        else not optional and default is None,
        default=default,
        planned=planned,
        choices=choices,
        needs=table.take("needs", str, None),
        written_with=table.take("written_with", str, None) if role is Role.UPDATED else None,
        in_place=table.take_names("in_place") if is_output else (),
        may_be_on_host=(kind is Kind.TENSOR or kind in EITHER_KINDS)
        and table.take("may_be_on_host", bool, kind in EITHER_KINDS),
        may_be_packed=kind is Kind.TENSOR
        and role is Role.INPUT
        and table.take("may_be_packed", bool, False),
        is_read=not is_output and (kind is not Kind.TENSOR or table.take("is_read", bool, True)),
        keyword_only=table.take("keyword_only", bool, False),
        not_negative=kind in (Kind.INT, Kind.FLOAT)
        and not planned
        and table.take("not_negative", bool, False),
        absent=table.take("absent", float, None) if kind is Kind.NUMBER and optional else None,
        expects={
            field: table.take(field, expected)
            for field, expected in EXPECTATIONS.items()
            if field in table.fields and kind in (Kind.TENSOR, *EITHER_KINDS)
        },
    )
    if parameter.expects.get("takes", "float") not in ("float", "float_or_integer", "index"):
        table.fail("takes", "is unknown, expected float, float_or_integer or index")
    if parameter.keyword_only and parameter.required:
        table.fail("keyword_only", "is for a parameter that may be left out")
    table.expect_no_more()
    return parameter


def check_references(table: Table, operator: Operator) -> None:
    known = {p.name for p in operator.parameters}
    tensors = {p.name for p in operator.parameters if p.has_slot}
    references = [("short_form", name, known) for name in operator.short_form]
    for p in operator.parameters:
        prefix = f"parameters.{p.name}."
        references += [(prefix + "in_place", name, tensors) for name in p.in_place]
        for field in p.expects.keys() - {"takes", "rank", "least_rank"}:
            Table(table.path, prefix, p.expects).take_expression(field, operator)
        if p.needs is not None:
            references.append((prefix + "needs", p.needs, known))
        if p.written_with is not None:
            references.append((prefix + "written_with", p.written_with, tensors))
    for field, name, allowed in references:
        if name not in allowed:
            table.fail(field, f"names {name!r}, expected one of {', '.join(sorted(allowed))}")


def check_shape(table: Table, operator: Operator) -> None:
    parameters = operator.parameters
    tensors = [p for p in parameters if not p.is_attribute]
    if len(parameters) > MAX_PARAMETERS:
        table.fail("parameters", f"has {len(parameters)}, expected at most {MAX_PARAMETERS}")
    if not tensors or not tensors[0].required:
        table.fail("parameters", "must have a first tensor that is required")
    if sum(p.kind is Kind.TENSOR_LIST for p in parameters) > 1:
        table.fail("parameters", "may have only one list of tensors")
    if sum(p.may_be_packed for p in parameters) > 1:
        table.fail("parameters", "may have only one that is packed")
    if all(p.role is Role.INPUT for p in parameters):
        table.fail("parameters", "must have an output or an updated tensor")
    order = [2 if p.keyword_only else int(p.role is Role.OUTPUT) for p in parameters]
    if order != sorted(order):
        table.fail("parameters", "must have its inputs, then its outputs, then the keyword-only")
    if any(operator.parameter(name).keyword_only for name in operator.short_form):
        table.fail("short_form", "may not hold a keyword-only parameter")
    moved = (name for i, name in enumerate(operator.short_form) if operator.index_of(name) != i)
    if any(operator.parameter(name).kind in EITHER_KINDS for name in moved):
        table.fail("short_form", "may not move a parameter that is a tensor or a number")
    if operator.short_form and not 0 < operator.short_form_least <= len(operator.short_form):
        table.fail("short_form_least", "must be between 1 and the length of the short form")


def parse_member(table: Table, operator: Operator, family: Family, integers: bool) -> Member:
    own = [p for p in operator.parameters if p.name not in (*family.inputs, "out")]
    choice = next((p for p in own if p.kind is Kind.CHOICE), None)
    numbers = {
        p.name: p.absent
        for p in own
        if p.kind is Kind.NUMBER and p.may_be_absent == (p.absent is not None)
    }
    if len(own) != bool(choice) + len(numbers) or len(numbers) > family.most_numbers:
        most = f"one choice and {family.most_numbers} numbers, each with a value"
        table.fail("parameters", f"of this family's member may be {most}")
    if family is REDUCING and integers:
        table.fail("family", "takes no integers")
    names = {name: name for name in family.variables}
    names |= zip(numbers, ("first", "second"), strict=False)
    texts = table
    if choice:
        texts = Table(table.path, "formula.", table.take("formula", dict))
    formulas = []
    for field in choice.choices if choice else ["formula"]:
        try:
            formulas.append(Formula(texts.take(field, str), names, integers, family is REDUCING))
        except (ValueError, SyntaxError) as error:
            texts.fail(field, str(error))
    if choice:
        texts.expect_no_more()
    if any(formula.negated != formulas[0].negated for formula in formulas):
        table.fail("formula", "must negate a number for every choice, or for none")
    return Member(family, integers, numbers, choice.name if choice else None, tuple(formulas))


def parse_result(results: Table, operator: Operator, output: Parameter) -> Result:
    table = Table(results.path, f"results.{output.name}.", results.take(output.name, dict))
    take = partial(table.take_expression, operator=operator)
    like = table.take("like", str, None)
    shape, dtype = (
        take(part, fallback=f"({like}).{part}" if like else ...) for part in ("shape", "dtype")
    )
    limit = take("indices_below") if "indices_below" in table.fields else None
    result = Result(output.name, shape, dtype, limit, take("only_if") if output.optional else None)
    table.expect_no_more()
    return result


def parse_schema(path: Path) -> Operator:
    try:
        table = Table(path, "", tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise SchemaError(f"{path}: {error}") from None
    if not re.fullmatch(r"[a-z][a-z0-9_]*", path.stem) or keyword.iskeyword(path.stem):
        raise SchemaError(f"{path}: the file's name is the operator's, expected snake_case")
    family, integers = None, False
    if "family" in table.fields:
        if (family := FAMILIES.get(table.take("family", str))) is None:
            table.fail("family", f"is unknown, expected one of {', '.join(FAMILIES)}")
        integers = table.take("integers", bool, False)
        table.fields["parameters"] = family.parameters(table.take("parameters", dict, {}), integers)
        table.fields["results"] = {"out": {"like": "input", "shape": family.shape}}
    parameters = Table(path, "parameters.", table.take("parameters", dict))
    short_form = table.take_names("short_form")
    operator = Operator(
        name=path.stem,
        summary=table.take("summary", str).strip(),
        description=table.take("description", str, "").strip(),
        parameters=tuple(parse_parameter(parameters, name) for name in list(parameters.fields)),
        short_form=short_form,
        short_form_least=table.take("short_form_least", int, len(short_form)),
        checks_layouts=not family and table.take("checks_layouts", bool, True),
        checks_numbers=table.take("checks_numbers", bool, False),
        reduces_to=table.take("reduces_to", str, None),
    )
    if operator.reduces_to not in (None, "product", "attention"):
        table.fail("reduces_to", "is unknown, expected product or attention")
    if family:
        operator = replace(operator, member=parse_member(table, operator, family, integers))
    results = Table(path, "results.", table.take("results", dict, {}))
    table.expect_no_more()
    check_references(table, operator)
    check_shape(table, operator)
    made = tuple(parse_result(results, operator, p) for p in operator.outputs if not p.required)
    results.expect_no_more()
    return replace(operator, results=made)
