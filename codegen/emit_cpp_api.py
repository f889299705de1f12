"""Emits the public C++ functions."""

from codegen.cpp_text import BANNER, boolean, braced, comment, identifier, schema_includes, string
from codegen.families import BINARY
from codegen.model import EITHER_KINDS, Kind, Operator, Parameter, Role

TYPES = {
    Kind.TENSOR: "const DLTensor&",
    Kind.TENSOR_LIST: "std::span<const DLTensor>",
    Kind.BOOL: "bool",
    Kind.INT: "int64_t",
    Kind.FLOAT: "double",
    Kind.NUMBER: "Scalar",
    Kind.CHOICE: "std::string_view",
    Kind.DTYPE: "DLDataType",
    Kind.INTS: "std::vector<int64_t>",
} | dict.fromkeys(EITHER_KINDS, "TensorOrScalar")


def type_of(p: Parameter) -> str:
    if p.is_ints_or_choice:
        return f"std::variant<{TYPES[p.kind]}, {TYPES[Kind.CHOICE]}>"
    return TYPES[p.kind]


def is_positional(p: Parameter) -> bool:
    """C++ allocates nothing, so an output that Python would allocate must be given."""
    return p.required or (p.role is Role.OUTPUT and not p.optional)


def overloads(operator: Operator) -> list[list[tuple[str, Parameter]]]:
    """The positional parameters of each, with their types."""
    positional = [p for p in operator.parameters if is_positional(p)]
    plain = [(type_of(p), p) for p in positional]
    if operator.member and operator.member.family is BINARY:
        return [
            [(TYPES[each] if p.name == "other" else kind, p) for kind, p in plain]
            for each in (Kind.TENSOR, Kind.NUMBER)
        ]
    packed = [("const PackedWeight&" if p.may_be_packed else kind, p) for kind, p in plain]
    return [plain] if packed == plain else [plain, packed]


def option(operator: Operator, p: Parameter) -> str:
    kind, value = type_of(p), "{}"
    if p.kind is Kind.TENSOR:
        kind, value = "const DLTensor*", "nullptr"
    elif p.default is None:
        kind = kind if p.kind in EITHER_KINDS else f"std::optional<{kind}>"
    elif isinstance(p.default, bool):
        value = boolean(p.default)
    elif isinstance(p.default, int):
        value = f"int64_t{{{p.default}}}"
    elif isinstance(p.default, float):
        value = repr(p.default)
    else:
        value = string(p.default) if isinstance(p.default, str) else braced(p.default)
        value = TYPES[p.kind] * p.is_ints_or_choice + value
    return f"{comment(p.doc, '  ')}  {kind} {identifier(operator, p.name)} = {value};\n"


def declaration(operator: Operator) -> str:
    options = "".join(option(operator, p) for p in operator.parameters if not is_positional(p))
    struct = f"{operator.class_name}Options"
    functions = "".join(
        f"void {operator.name}("
        + "".join(f"{kind} {identifier(operator, p.name)}, " for kind, p in positional)
        + f"const {struct}& {operator.unused_name('options')} = {{}});\n"
        for positional in overloads(operator)
    )
    return (
        f"struct {struct} {{\n{options}  void* stream = nullptr;\n"
        "  std::optional<int> implementation_index = {};\n};\n"
        f"{comment(operator.summary)}{functions}\n"
    )


def definition(operator: Operator) -> str:
    # Positions stand in for the names, so that none can hide anything used here.
    numbered = list(enumerate(operator.parameters))
    arguments = braced(
        f"p{i}" if is_positional(p) else f"options.{identifier(operator, p.name)}"
        for i, p in numbered
    )
    return "".join(
        f"void {operator.name}("
        + "".join(f"{kind} p{operator.index_of(p.name)}, " for kind, p in positional)
        + f"const {operator.class_name}Options& options) {{\n"
        f"  call_from_cpp(ops::{operator.class_name}::schema, {arguments}, options.stream,\n"
        "                options.implementation_index);\n}\n\n"
        for positional in overloads(operator)
    )


def emit_cpp_header(operators: list[Operator]) -> str:
    includes = "".join(f"#include <{h}>\n" for h in ("optional", "span", "string_view", "vector"))
    own = "".join(
        f'#include "hotops/{h}.h"\n' for h in ("cache", "packed_weight", "threads", "types")
    )
    return (
        f"{BANNER}#pragma once\n\n{includes}\n{own}\nnamespace hotops {{\n\n"
        f"{''.join(map(declaration, operators))}}}  // namespace hotops\n"
    )


def emit_cpp_source(operators: list[Operator]) -> str:
    includes = schema_includes(operators)
    return (
        f'{BANNER}#include "core/cpp_call.h"\n#include "hotops/hotops.h"\n{includes}\n'
        f"namespace hotops {{\n\n{''.join(map(definition, operators))}}}  // namespace hotops\n"
    )
