"""Emits the bindings, the module that exports them, and its typed stub."""

import textwrap
from collections.abc import Sequence

from codegen.cpp_text import BANNER, braced, schema_includes, string
from codegen.emit_docs import class_docstring, docstring, signature
from codegen.model import Kind, Operator, Parameter

PYTHON_BANNER = BANNER.replace("//", "#")

ANNOTATIONS = {
    Kind.TENSOR: "TensorLike",
    Kind.TENSOR_LIST: "Sequence[TensorLike]",
    Kind.TENSOR_OR_INT: "TensorLike | int",
    Kind.TENSOR_OR_FLOAT: "TensorLike | float",
    Kind.TENSOR_OR_NUMBER: "TensorLike | float",
    Kind.BOOL: "bool",
    Kind.INT: "int",
    Kind.FLOAT: "float",
    Kind.NUMBER: "float",
    Kind.DTYPE: "object",
    Kind.INTS: "int | Sequence[int]",
}
KEYWORDS = "stream: int | None = None, implementation_index: int | None = None"

STUB_HEAD = """\
from collections.abc import Sequence
from typing import Any, Literal, overload

from hotops._typing import TensorLike

"""


def annotated(p: Parameter) -> str:
    choices = f"Literal[{', '.join(map(repr, p.choices))}]"
    kinds = [ANNOTATIONS.get(p.kind, choices), *[choices] * p.is_ints_or_choice]
    return f"{p.name}: {' | '.join(kinds + ['None'] * p.takes_none)}"


def parameter_list(
    parameters: Sequence[Parameter], least: int = 0, attributes_kept: bool = False
) -> list[str]:
    """Python allows no required parameter after an optional one, so there `...` stands in."""
    texts: list[str] = []
    has_default = False
    for index, p in enumerate(parameters):
        kept = attributes_kept and p.is_attribute
        has_default |= index >= least and (kept or not p.required)
        default = "..." if p.required or kept else repr(p.default)
        texts.append(annotated(p) + (f" = {default}" if has_default else ""))
    return texts


def forms(operator: Operator, attributes_kept: bool) -> list[str]:
    texts = parameter_list(operator.parameters, 0, attributes_kept)
    texts.insert(len(operator.positional), "*")
    long_form = ", ".join([*texts, KEYWORDS])
    if not operator.short_form:
        return [long_form]
    positional = [operator.parameter(name) for name in operator.short_form]
    by_name = "".join(f", {annotated(p)} = ..." for p in operator.parameters if p not in positional)
    short = ", ".join(parameter_list(positional, operator.short_form_least))
    return [long_form, f"{short}, *, {KEYWORDS}{by_name}"]


def definitions(operator: Operator, name: str, result: str, doc: str = "") -> str:
    receiver = f"{operator.unused_name('self')}, " if name.startswith("__") else ""
    all_forms = forms(operator, attributes_kept=name == "__call__")
    decorator = "@overload\n" if len(all_forms) > 1 else ""
    body = f"\n{quoted(doc)}" if doc else " ...\n"
    return "".join(f"{decorator}def {name}({receiver}{f}) -> {result}:{body}" for f in all_forms)


def quoted(doc: str) -> str:
    escaped = doc.replace("\\", "\\\\").replace('"""', r"\"\"\"")
    return textwrap.indent(f'"""{escaped}\n"""\n', "    ")


def stub(operator: Operator) -> str:
    result = "Any" if operator.outputs else "None"
    methods = (
        definitions(operator, "__init__", "None")
        + definitions(operator, "__call__", result)
        + "@staticmethod\ndef clear_cache() -> None: ...\n"
        + "@staticmethod\ndef active_implementation_indices(name: str) -> list[int]: ...\n"
    )
    return (
        f"{definitions(operator, operator.name, result, docstring(operator))}\n"
        f"class {operator.class_name}:\n{quoted(class_docstring(operator))}"
        f"{textwrap.indent(methods, '    ')}\n"
    )


def exported(operators: list[Operator]) -> list[str]:
    return sorted(name for operator in operators for name in (operator.name, operator.class_name))


def emit_stub(operators: list[Operator]) -> str:
    exports = f"__all__ = {exported(operators)!r}\n\n"
    return PYTHON_BANNER + STUB_HEAD + exports + "".join(map(stub, operators))


def emit_module(operators: list[Operator]) -> str:
    names = exported(operators)
    return f"{PYTHON_BANNER}from hotops._native import {', '.join(names)}\n\n__all__ = {names!r}\n"


def text_signature(operator: Operator) -> str:
    """What `inspect.signature` reads. It too needs a default after the first default."""
    arguments = []
    has_default = False
    for p in operator.parameters:
        has_default |= not p.required
        default = "..." if p.required else repr(p.default)
        arguments.append(f"{p.name}={default}" if has_default else p.name)
    arguments.insert(len(operator.positional), "*")
    return f"({', '.join(arguments)}, stream=None, implementation_index=None)\n--\n\n"


def emit_binding(operator: Operator) -> str:
    head = text_signature(operator)
    texts = [
        f"hotops.{operator.class_name}",
        f"{operator.name}{head}{docstring(operator)}",
        f"{operator.class_name}{head}{class_docstring(operator)}\n\n{signature(operator)}",
    ]
    arguments = "".join(f",\n      {string(text)}" for text in texts)
    return f"  bind_operator<ops::{operator.class_name}>(\n      module{arguments});\n"


def emit_bindings(operators: list[Operator]) -> str:
    includes = schema_includes(operators)
    facts = "".join(
        f"template <>\nconstexpr uint64_t kMistakable<ops::{op.class_name}> = "
        f"{sum(2 << op.index_of(name) for name in op.mistakable)};\n"
        for op in operators
    )
    unread = (sum(1 << i for i, p in enumerate(op.parameters) if not p.is_read) for op in operators)
    return (
        f'{BANNER}#include "bindings/operator.h"\n{includes}\nnamespace hotops::python {{\n\n'
        f"{facts}extern const uint32_t kUnreadParameters[] = {braced(unread)};\n\n"
        f"void bind_operators(nb::module_& module) {{\n{''.join(map(emit_binding, operators))}}}\n"
        "\n}  // namespace hotops::python\n"
    )
