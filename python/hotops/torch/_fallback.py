"""Takes over calls that the bindings could not make. cpp/bindings/fallback.cc calls this."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake

import hotops
from hotops import _native, _producers, _torch_rules
from hotops._signatures import SIGNATURES
from hotops.torch._checks import tensors_in
from hotops.torch._equivalents import EQUIVALENTS
from hotops.torch._implementation import Call
from hotops.torch._library import call_registered
from hotops.torch._signature import Arguments, Signature, bind, mistakable_input, with_defaults

_BY_CLASS = {getattr(hotops, each.class_name): each for each in SIGNATURES.values()}

_announced: set[tuple[str, str]] = set()


def serves(operator: str, backend_or_device: str) -> bool:
    device = _native.device_name(backend_or_device) or backend_or_device
    is_available = getattr(getattr(torch, device, None), "is_available", None)
    return operator in EQUIVALENTS and is_available is not None and bool(is_available())


def retry_call(
    operator: str, error: Exception, positional: Sequence[Any], keywords: Arguments
) -> Any:
    signature = SIGNATURES[operator]
    given = _bound(signature, positional, keywords)
    if given is None:
        return NotImplemented
    tensors = [tensor for _, _, tensor in tensors_in(signature, given)]
    torchs = [tensor for tensor in tensors if isinstance(tensor, torch.Tensor)]
    if torchs and (_torch_rules.is_watched() or any(t.is_meta or is_fake(t) for t in torchs)):
        return call_registered(signature, positional, keywords)
    call = _prepare(signature, error, given)
    if call is None:
        return NotImplemented
    call.expect_output_not_mistaken(mistakable_input(signature, positional, given))
    if _native.is_recording():
        raise NotImplementedError(f"{operator}: PyTorch's implementation cannot be recorded")
    return call.run()


def retry_class(cls: type, error: Exception, positional: Sequence[Any], keywords: Arguments) -> Any:
    signature = _BY_CLASS[cls]
    given = _bound(signature, positional, keywords)
    dry_run = _native.DryRun(signature.name)
    call = None if given is None else _prepare(signature, error, given, dry_run)
    if given is None or call is None:
        return NotImplemented
    call.expect_output_not_mistaken(mistakable_input(signature, positional, given))
    tensors = {p.name for p, _, _ in tensors_in(signature, given)}
    kept = {p.name for p in signature.parameters if not p.kind.startswith("tensor")} - tensors
    return _Plan(signature, {name: given[name] for name in kept & set(given)}, call.device, dry_run)


@dataclass(eq=False)
class _Plan:
    """What an operator's class holds when PyTorch runs it."""

    signature: Signature
    attributes: Arguments
    device: torch.device
    dry_run: _native.DryRun

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        signature, index = self.signature, hotops.TORCH_IMPLEMENTATION
        given = self.attributes | bind(signature, positional, keywords, _native.is_tensor)
        if (asked := given.pop("implementation_index", None)) not in (None, index):
            raise ValueError(
                f"{signature.name}: 'implementation_index' is {asked}, "
                f"expected {index} as when the plan was built"
            )
        # The function refuses what is no tensor, so only layouts remain to be compared.
        if _is_readable(signature, given):
            device = _checked(signature, given, self.dry_run).device
            if device != self.device:
                raise ValueError(
                    f"{signature.name}: the tensors are on {device}, "
                    f"expected {self.device} as when the plan was built"
                )
        return getattr(hotops, signature.name)(**given, implementation_index=index)


def _bound(signature: Signature, positional: Sequence[Any], keywords: Arguments) -> Any:
    try:
        return bind(signature, positional, keywords, _native.is_tensor)
    except TypeError:
        return None


def _prepare(
    signature: Signature,
    error: Exception,
    given: Arguments,
    dry_run: _native.DryRun | None = None,
) -> Call | None:
    """The call, checked for PyTorch's implementation. None if `error` stands."""
    index = given.get("implementation_index")
    is_default = index is None
    if signature.name not in EQUIVALENTS or not (
        is_default or index == hotops.TORCH_IMPLEMENTATION
    ):
        return None
    if not (
        isinstance(error, NotImplementedError | _native.UnknownImplementationError)
        or any(_lacks_back_end(tensor) for _, _, tensor in tensors_in(signature, given))
    ):
        return None
    if not _is_readable(signature, given):
        return None
    try:
        call = _checked(signature, given, dry_run)
    except NotImplementedError:
        if is_default and isinstance(error, NotImplementedError):
            return None
        raise
    if is_default and (signature.name, call.device.type) not in _announced:
        _announced.add((signature.name, call.device.type))
        reason = str(error).partition(": ")[2]
        message = f"hotops.{signature.name} runs through PyTorch on {call.device.type}: {reason}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return call


def _is_readable(signature: Signature, given: Arguments) -> bool:
    """False if an argument is one that the bindings are right to refuse."""
    for _, _, x in tensors_in(signature, given):
        if not _native.is_tensor(x) or _producers.refusal(type(x)):
            return False
        if isinstance(x, torch.Tensor) and (
            x.layout != torch.strided or x.is_nested or x.is_quantized or x.is_meta
        ):
            return False
    return True


def _checked(signature: Signature, given: Arguments, dry_run: _native.DryRun | None) -> Call:
    return Call(signature, with_defaults(signature, given), given.get("stream"), dry_run)


def _lacks_back_end(tensor: Any) -> bool:
    """DLPack cannot describe all of torch's devices, so the error need not say that."""
    return isinstance(tensor, torch.Tensor) and _native.device_name(tensor.device.type) is None
