"""`torch.ops.hotops.*`, and the way from a plain call to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from types import SimpleNamespace
from typing import Any

import torch

import hotops
from hotops import _torch_rules
from hotops._results import RESULTS
from hotops._signatures import SIGNATURES
from hotops.torch import _autograd, _packed, _shapes
from hotops.torch._checks import check_traced, device_of
from hotops.torch._inductor import keep_symbolic_offsets
from hotops.torch._signature import (
    Arguments,
    Signature,
    as_returned,
    bind,
    expect_not_meant_as_output,
    mistakable_input,
    output_names,
    with_defaults,
    written_names,
)

_LIBRARY: Any = torch.library.Library("hotops", "DEF")  # type: ignore[no-untyped-call]
_NUMBERS = (Real, torch.SymInt, torch.SymFloat)


def register() -> None:
    _autograd.register(_LIBRARY)
    _packed.register()
    for signature in SIGNATURES.values():
        run, describe = _kernel(signature), _fake_kernel(signature)
        is_random = any(p.name == "seed" for p in signature.parameters)
        tags = [torch.Tag.pt2_compliant_tag] + [torch.Tag.nondeterministic_seeded] * is_random
        for overload, schema in signature.overloads.items():
            name = signature.name if overload == "default" else f"{signature.name}.{overload}"
            _LIBRARY.define(name + schema, tags=tags)
            _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
            _LIBRARY.impl(name, _autograd_kernel(signature, overload), "Autograd", with_keyset=True)
            torch.library.register_fake(f"hotops::{name}", describe, lib=_LIBRARY)
        if hasattr(torch.compiler, "substitute_in_graph"):  # some forks are older
            substitute = torch.compiler.substitute_in_graph(getattr(hotops, signature.name))
            substitute(_traceable(signature))


def call_registered(signature: Signature, positional: Sequence[Any], keywords: Arguments) -> Any:
    """Makes a plain call through torch's dispatcher. Dynamo traces this."""
    given = bind(signature, positional, keywords, _is_traceable)
    if given.get("stream") is not None:
        raise ValueError(f"{signature.name}: 'stream' cannot be traced, expected None")
    arguments = with_defaults(signature, given)
    overload = []  # the words of its name
    for p in signature.parameters:
        value = arguments[p.name]
        if value is None or isinstance(value, torch.Tensor):
            continue
        if isinstance(value, hotops.PackedWeight):
            if not p.may_be_packed:
                raise TypeError(
                    f"{signature.name}: '{p.name}' is a packed weight, expected a tensor"
                )
            arguments.update(_packed.as_token(p.name, value))
        elif p.has_twin and isinstance(value, _NUMBERS):
            arguments.update({p.name: None, f"{p.name}_number": value})
        elif (p.kind == "either" and isinstance(value, _NUMBERS)) or (
            p.kind == "ints_or_choice" and isinstance(value, str)
        ):
            overload.append(p.name)
        elif p.kind == "dtype" and isinstance(value, str):
            arguments[p.name] = getattr(torch, value, value)
        elif p.kind in ("tensor", "either") or (
            p.kind == "tensor_list" and not all(isinstance(item, torch.Tensor) for item in value)
        ):
            raise TypeError(f"{signature.name}: '{p.name}' cannot be traced, expected torch's")
    outputs = {name: arguments.pop(name) for name in output_names(signature)}
    function = getattr(torch.ops.hotops, signature.name)
    arguments["implementation_index"] = given.get("implementation_index")
    if any(tensor is not None for tensor in outputs.values()):
        overload.append("into" if "out" in outputs else "out")
        arguments.update({"into" if name == "out" else name: x for name, x in outputs.items()})
    made = getattr(function, "_".join(overload) or "default")(**arguments)
    made = made if len(outputs) > 1 else [made]
    if mistakable := mistakable_input(signature, positional, given):
        expect_not_meant_as_output(signature, mistakable, given, made[0])
    results = [made[i] if own is None else own for i, own in enumerate(outputs.values())]
    return as_returned([result for result in results if result is not None])


def _is_traceable(value: object) -> bool:
    return isinstance(value, (torch.Tensor, hotops.PackedWeight))


def _traceable(signature: Signature) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return call_registered(signature, args, kwargs)

    return call


def _by_name(names: Sequence[str], positional: Sequence[Any], keywords: Arguments) -> Arguments:
    arguments = dict(zip(names, positional, strict=False), **keywords)
    if "into" in arguments:
        arguments["out"] = arguments.pop("into")
    for twin in [name for name in keywords if name.endswith("_number")]:
        name, number = twin.removesuffix("_number"), arguments.pop(twin)
        if number is None:
            continue
        if arguments.get(name) is not None:
            raise TypeError(f"'{name}' and '{twin}' are both given, expected at most one")
        arguments[name] = number
    return arguments


def _kernel(signature: Signature) -> Callable[..., Any]:
    function, outputs = getattr(hotops, signature.name), output_names(signature)
    names = [p.name for p in signature.parameters]

    def run(*args: Any, **arguments: Any) -> Any:
        arguments = _by_name(names, args, arguments)  # so, never the short form
        arguments = _packed.with_packed_weight(signature, arguments)
        with _torch_rules.already_seen:
            result = function(**arguments)
        if len(outputs) <= 1:
            return None if outputs and outputs[0] in arguments else result
        given = [arguments.get(name) for name in outputs]
        results = result if isinstance(result, tuple) else (result,)
        made = (each for each in results if not any(each is own for own in given))
        return tuple(next(made, None) if own is None else None for own in given)

    return run


def _autograd_kernel(signature: Signature, overload: str) -> Callable[..., Any]:
    names = [p.name for p in signature.parameters]
    function = getattr(getattr(torch.ops.hotops, signature.name), overload)

    def run(keys: Any, *args: Any, **keywords: Any) -> Any:
        def compute() -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return function.redispatch(
                    keys & torch._C._after_autograd_keyset, *args, **keywords
                )

        if not _autograd.may_be_differentiated(args, keywords):
            return compute()
        return _autograd.compute_refusing_gradients(
            signature, _by_name(names, args, keywords), compute
        )

    return run


def _fake_kernel(signature: Signature) -> Callable[..., Any]:
    names = [p.name for p in signature.parameters]

    def describe(*args: Any, **keywords: Any) -> Any:
        given = _packed.with_stand_in(signature, _by_name(names, args, keywords))
        arguments = with_defaults(signature, given)
        device = device_of(signature, arguments)
        check_traced(signature, arguments)
        written = (arguments[name] for name in written_names(signature, arguments))
        if any(isinstance(tensor.storage_offset(), torch.SymInt) for tensor in written):
            keep_symbolic_offsets()
        outputs = output_names(signature)
        wanted = [name for name in outputs if arguments[name] is None]
        described = RESULTS[signature.name](_shapes, SimpleNamespace(**arguments)) if wanted else {}
        made = {
            name: torch.empty(shape, dtype=dtype, device=device)
            for name, (shape, dtype) in described.items()
            if name in wanted
        }
        return as_returned([made.get(name) for name in outputs])

    return describe
