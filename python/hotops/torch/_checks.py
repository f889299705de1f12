"""hotops' own checks, for torch tensors that no kernel of ours will read."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from hotops import _native
from hotops._torch_rules import is_protected
from hotops.torch._signature import Arguments, Parameter, Signature, written_names

Description = tuple[Sequence[Any], torch.dtype]

_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_FAR_APART = 1 << 48


class _StandIn:
    """A duck-typed tensor that says it is on the CPU, whose back end plans every operator."""

    device = "cpu"

    def __init__(
        self, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int], address: int
    ) -> None:
        self.dtype, self.shape, self._strides, self._address = dtype, shape, strides, address

    def stride(self) -> Sequence[int]:
        return self._strides

    def data_ptr(self) -> int:
        return self._address


class _NoExample(Exception):
    """A symbol that depends on data has no value to check."""


def tensors_in(signature: Signature, arguments: Arguments) -> Iterator[tuple[Parameter, str, Any]]:
    """Each tensor of any framework, with its parameter and its name in messages."""
    for p in signature.parameters:
        value = arguments.get(p.name)
        if p.kind == "tensor_list" and isinstance(value, list | tuple):
            yield from ((p, f"{p.name}[{index}]", item) for index, item in enumerate(value))
        elif p.kind in ("tensor", "either") and _native.is_tensor(value):
            yield p, p.name, value


def device_of(
    signature: Signature, arguments: Arguments, views: Mapping[str, Any] | None = None
) -> torch.device:
    """Where the call runs. Raises if a tensor, or the view that stands for it, is elsewhere."""
    places: list[tuple[Parameter, str, torch.device]] = [
        (p, name, (views[name] if views else tensor).device)
        for p, name, tensor in tensors_in(signature, arguments)
    ]
    if not places:
        return torch.device("cpu")
    first = places[0]
    if first[0].may_be_on_host:
        first = next((place for place in places if place[2].type != "cpu"), first)
    _, leader, device = first
    for p, name, own in places:
        if own != device and not (p.may_be_on_host and own.type == "cpu"):
            raise ValueError(
                f"{signature.name}: '{name}' is on {own}, expected {device} like '{leader}'"
            )
    return device


def expect_writable(signature: Signature, name: str, tensor: object) -> None:
    if isinstance(tensor, torch.Tensor) and is_protected(tensor):
        raise ValueError(
            f"{signature.name}: '{name}' requires grad, expected a tensor that may be written"
        )


def check_call(
    signature: Signature, arguments: Arguments, dry_run: _native.DryRun | None = None
) -> dict[str, Description]:
    """Describes the outputs. `arguments` has every parameter, in order."""
    for name in written_names(signature, arguments):
        expect_writable(signature, name, arguments[name])

    def stand_in(tensor: torch.Tensor) -> _StandIn:
        address = tensor.data_ptr()
        if tensor.device.type != "cpu":  # its addresses say nothing about the host's
            address += _FAR_APART
        return _StandIn(tensor.dtype, tensor.shape, tensor.stride(), address)

    return _run(dry_run or _native.DryRun(signature.name), arguments, stand_in)


def check_traced(signature: Signature, arguments: Arguments) -> None:
    """Checks the example that is being traced, if there is one, and adds no guard."""
    addresses = itertools.count(_FAR_APART, _FAR_APART)

    def stand_in(tensor: torch.Tensor) -> _StandIn:
        shape, strides = ([_example(n) for n in each] for each in (tensor.shape, tensor.stride()))
        return _StandIn(tensor.dtype, shape, strides, next(addresses))

    with contextlib.suppress(_NoExample):
        _run(_native.DryRun(signature.name), arguments, stand_in)


def _run(
    dry_run: _native.DryRun, arguments: Arguments, stand_in: Callable[[torch.Tensor], _StandIn]
) -> dict[str, Description]:
    def convert(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        return stand_in(value) if isinstance(value, torch.Tensor) else _example(value)

    outputs = dry_run([convert(value) for value in arguments.values()])
    return {name: (shape, getattr(torch, dtype)) for name, (shape, dtype) in outputs.items()}


def _example(value: Any) -> Any:
    if not isinstance(value, _SYMBOLS):
        return value
    if value.node.hint is None:
        raise _NoExample
    return value.node.hint
