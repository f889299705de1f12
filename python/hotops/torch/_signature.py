"""What the schemas say of an operator. The generator fills these in. Dynamo traces `bind`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from hotops import _native

Arguments = dict[str, Any]

# Binding asks of a value only whether it is None or a tensor.
_STAND_INS = {None: None, False: 0.0, True: _native.empty(0, "bool")}


class Parameter(NamedTuple):
    name: str
    kind: str  # the schema's, "ints_or_choice", or "either" for a tensor or a number
    role: str
    required: bool
    default: object
    may_be_on_host: bool
    written_with: str | None
    may_be_packed: bool
    has_twin: bool  # torch takes its number as `{name}_number`
    may_be_out: bool


class Signature(NamedTuple):
    name: str
    class_name: str
    parameters: tuple[Parameter, ...]
    overloads: dict[str, str]  # torch's schemas, without their names
    mistakable: tuple[str, ...]


def output_names(signature: Signature) -> list[str]:
    return [p.name for p in signature.parameters if p.role == "output"]


def written_names(signature: Signature, arguments: Arguments) -> list[str]:
    """Of the tensors among `arguments`, those that the call writes."""
    return [
        p.name
        for p in signature.parameters
        if p.role != "input"
        and arguments.get(p.name) is not None
        and (p.written_with is None or arguments.get(p.written_with) is not None)
    ]


def as_returned(results: Sequence[Any]) -> Any:
    return tuple(results) if len(results) > 1 else results[0] if results else None


def bind(
    signature: Signature,
    positional: Sequence[Any],
    keywords: Arguments,
    is_tensor: Callable[[Any], bool],
) -> Arguments:
    """Names the arguments, as the bindings would."""
    values = [*positional, *keywords.values()]
    kinds = tuple(None if value is None else is_tensor(value) for value in values)
    names = _parameter_names(signature.name, kinds, tuple(keywords))
    if isinstance(names, str):
        raise TypeError(names)
    return dict(zip(names, values, strict=True))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _parameter_names(
    operator: str, are_tensors: tuple[bool | None, ...], keywords: tuple[str, ...]
) -> tuple[str, ...] | str:
    """Dynamo runs this while it traces, and so an error is returned, as text."""
    values = tuple(_STAND_INS[each] for each in are_tensors)
    try:
        return tuple(_native.parameter_names(operator, values, keywords))
    except TypeError as error:
        return str(error)


def mistakable_input(
    signature: Signature, positional: Sequence[Any], given: Arguments
) -> str | None:
    """The optional input that took the last positional argument, if the call has no output."""
    name = signature.parameters[len(positional) - 1].name
    if not positional or name not in signature.mistakable or given.get(name) is None:
        return None
    return name if given.get(output_names(signature)[0]) is None else None


def expect_not_meant_as_output(
    signature: Signature, name: str, tensors: Arguments, result: Any
) -> None:
    """`result` has a shape and a dtype."""
    tensor, dtypes = tensors[name], [result.dtype]
    if any(p.name == name and p.may_be_out for p in signature.parameters):  # a product's addend
        dtypes += [tensors[signature.parameters[0].name].dtype, torch.float32]
    if len(tensor.shape) >= 2 and tensor.dtype in dtypes and tensor.shape == result.shape:
        raise TypeError(
            f"{signature.name}: the last positional argument has the result's shape, and would "
            f"be read as '{name}'. Write {name}= or {output_names(signature)[0]}="
        )


def with_defaults(signature: Signature, arguments: Arguments) -> Arguments:
    """A value for each parameter, in order, with lists for integers."""
    complete = {}
    for p in signature.parameters:
        if p.required and p.name not in arguments:
            raise TypeError(f"{signature.name}: '{p.name}' is missing, and has no default")
        value = arguments.get(p.name)
        value = p.default if value is None else value
        if p.kind.startswith("ints") and value is not None and not isinstance(value, str):
            value = list(value) if isinstance(value, (list, tuple)) else [value]
        complete[p.name] = value
    return complete
