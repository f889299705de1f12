"""Emits docstrings and the reference page."""

import textwrap

from codegen.model import Operator, Parameter, Role

INTRODUCTION = """\
# Operators

<!-- Generated from codegen/schemas by `python -m codegen --reference docs/operators.md`. -->

Every operator is a function and a class, and also takes the keywords `stream` and
`implementation_index`: see [calls](calls.md). "Float" is float32, float16 and bfloat16, and on the
CPU float64, but no float8. Tensors share one dtype unless it says otherwise. Index tensors are
int32 or int64.
"""


def signature(operator: Operator) -> str:
    arguments = [p.name if p.required else f"{p.name}={p.default!r}" for p in operator.parameters]
    if operator.positional != operator.parameters:
        arguments.insert(len(operator.positional), "*")
    return f"{operator.name}({', '.join(arguments)})"


def short_signature(operator: Operator) -> str:
    needed = ", ".join(operator.short_form[: operator.short_form_least])
    rest = "".join(f"[, {name}]" for name in operator.short_form[operator.short_form_least :])
    return f"{operator.name}({needed}{rest})"


def meaning(p: Parameter) -> str:
    updated = " Updated in place." if p.role is Role.UPDATED and not p.written_with else ""
    return " ".join(p.doc.split()) + updated


def docstring(operator: Operator) -> str:
    arguments = [
        textwrap.fill(
            f"{p.name}: {meaning(p)}", 88, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
        for p in operator.parameters
    ]
    arguments.append("    stream: A raw stream handle, or None for the producer's current one.")
    arguments.append("    implementation_index: Which implementation, or None for the default.")
    paragraphs = [
        operator.summary,
        operator.description,
        f"Short form: `{short_signature(operator)}`." if operator.short_form else "",
        "Args:\n" + "\n".join(arguments),
    ]
    return "\n\n".join(filter(None, paragraphs))


def class_docstring(operator: Operator) -> str:
    return (
        f"A plan of `{operator.name}`, checked once and held outside the cache.\n\n"
        f"It is built from the arguments of `{operator.name}`, which it does not run, and called "
        "with\nthose again, in the same layouts. Attributes left out keep their constructed values."
    )


def section(operator: Operator) -> str:
    forms = [signature(operator), *([short_signature(operator)] if operator.short_form else [])]
    code = "\n".join(textwrap.fill(form, 96, subsequent_indent=" " * 4) for form in forms)
    rows = "".join(f"\n| `{p.name}` | {meaning(p)} |" for p in operator.parameters)
    paragraphs = [
        f"## {operator.name}",
        f"{operator.summary} Class: `{operator.class_name}`.",
        f"```text\n{code}\n```",
        operator.description,
        f"| Argument | Meaning |\n|---|---|{rows}",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def emit_reference(operators: list[Operator]) -> str:
    index = ",\n".join(f"[`{operator.name}`](#{operator.name})" for operator in operators)
    return "\n".join([INTRODUCTION, index + "\n", *map(section, operators)])
