"""Emits the table from which `hotops.torch` registers and calls the operators."""

import itertools
import json
import re
from collections.abc import Iterator

from codegen.emit_python import PYTHON_BANNER
from codegen.model import EITHER_KINDS, Kind, Operator, Parameter, Role

# For a parameter that is a tensor or a number, this is the number.
TYPES = {
    Kind.TENSOR: "Tensor",
    Kind.TENSOR_LIST: "Tensor[]",
    Kind.TENSOR_OR_INT: "SymInt",
    Kind.TENSOR_OR_FLOAT: "float",
    Kind.TENSOR_OR_NUMBER: "Scalar",
    Kind.BOOL: "bool",
    Kind.INT: "SymInt",
    Kind.FLOAT: "float",
    Kind.NUMBER: "Scalar",
    Kind.CHOICE: "str",
    Kind.DTYPE: "ScalarType",
    Kind.INTS: "SymInt[]",
}


def typed(operator: Operator, p: Parameter, as_number: bool, optional: bool) -> str:
    name = "Tensor" if p.has_slot and not as_number else TYPES[p.kind]
    name = "str" if p.is_ints_or_choice and as_number else name
    mutation = "" if p.role is Role.INPUT else f"(a{operator.index_of(p.name)}!)"
    return f"{name}{mutation}{'?' if optional else ''} {p.name}"


def literal(p: Parameter, as_number: bool) -> str:
    if p.is_ints_or_choice and as_number:
        return json.dumps(p.choices[0])
    return json.dumps(p.default) if isinstance(p.default, str | tuple) else repr(p.default)


def has_twin(p: Parameter) -> bool:
    """Its number is an argument of its own, since doubling the overloads slows every import."""
    return p.kind in EITHER_KINDS and p.keyword_only


def schema(operator: Operator, numbers: list[str], takes_outputs: bool) -> str:
    inputs = [p for p in operator.parameters if p.role is not Role.OUTPUT]
    # As in Python, no parameter with a default may stand before one without.
    last_required = max(i for i, p in enumerate(inputs) if p.required)
    arguments = [
        typed(operator, p, p.name in numbers, p.optional)
        + (f"={literal(p, p.name in numbers)}" if i > last_required else "")
        for i, p in enumerate(inputs)
    ]
    arguments.insert(sum(not p.keyword_only for p in inputs), "*")
    results = len(operator.outputs)
    if takes_outputs:
        for p in operator.outputs:
            optional = len(operator.outputs) > 1 and not p.required
            arguments.append(typed(operator, p, False, optional) + ("=None" if optional else ""))
        # torch cannot functionalize a custom operator that returns one of its arguments.
        results = results if results > 1 else 0
    arguments += [f"{TYPES[p.kind]}? {p.name}_number=None" for p in inputs if has_twin(p)]
    if any(p.may_be_packed for p in inputs):
        arguments.append("str? packed=None")  # see hotops/torch/_packed.py
    arguments.append("int? implementation_index=None")
    returns = "Tensor" if results == 1 else f"({', '.join(['Tensor'] * results)})"
    return f"({', '.join(arguments)}) -> {returns}"


def overloads(operator: Operator) -> Iterator[tuple[str, str]]:
    """Tensors come before numbers, since torch would take a 0-d tensor for a number."""
    either = [p.name for p in operator.parameters if p.kind in EITHER_KINDS and not has_twin(p)]
    either += [p.name for p in operator.parameters if p.is_ints_or_choice]
    forms = [] if any(p.required for p in operator.outputs) else [False]
    for takes_outputs in forms + [True] * bool(operator.outputs):
        for chosen in itertools.product([False, True], repeat=len(either)):
            numbers = list(itertools.compress(either, chosen))
            name = "_".join(numbers + ["out"] * takes_outputs) or "default"
            text = schema(operator, numbers, takes_outputs)
            yield name, text
            # Dynamo refuses a strided tensor under the keyword `out`, and under no other.
            if (renamed := re.sub(r" out\b", " into", text)) != text:
                yield "_".join([*numbers, "into"]), renamed


def row(operator: Operator, p: Parameter) -> str:
    kind = "either" if p.kind in EITHER_KINDS else p.kind.value
    kind += "_or_choice" * p.is_ints_or_choice
    fields = (p.name, kind, p.role.value, p.required, p.default, p.may_be_on_host)
    may_be_out = any(p.name in output.in_place for output in operator.outputs)
    return f"Parameter{(*fields, p.written_with, p.may_be_packed, has_twin(p), may_be_out)!r}"


def entry(operator: Operator) -> str:
    parameters = "".join(f"            {row(operator, p)},\n" for p in operator.parameters)
    schemas = "".join(f"            {name!r}: {text!r},\n" for name, text in overloads(operator))
    return (
        f"    {operator.name!r}: Signature(\n        {operator.name!r},\n"
        f"        {operator.class_name!r},\n        (\n{parameters}        ),\n"
        f"        {{\n{schemas}        }},\n        {operator.mistakable!r},\n    ),\n"
    )


def emit_signatures(operators: list[Operator]) -> str:
    return (
        f"{PYTHON_BANNER}from hotops.torch._signature import Parameter, Signature\n\n"
        f"SIGNATURES: dict[str, Signature] = {{\n{''.join(map(entry, operators))}}}\n"
    )
