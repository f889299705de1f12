"""Gives one module a faster `forward`, and takes it away again.

It is an attribute of the instance, since tools such as `quantize_dynamic` go by the exact class.
And it is a true method: Dynamo would compile each layer anew for any other callable.
"""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from torch import Tensor, nn

from hotops import _native
from hotops.torch import _guards
from hotops.torch._modules import fast_forward


class _Owner:
    """The `self` of a module's added methods. It is weak, so that `del model` frees the weights."""

    def __init__(self, module: nn.Module) -> None:
        self.reference = weakref.ref(module)

    def module(self) -> Any:
        module = self.reference()
        if module is None:
            raise ReferenceError("patch: this method's module is gone, expected it to be kept")
        return module

    def __reduce__(self) -> tuple[Any, ...]:
        return _Owner, (self.module(),)

    @property
    def forward(self) -> MethodType:
        cls: Any = type(self.module())
        return MethodType(_choosing_forward(cls, cls.forward), self)

    def reduce(self, protocol: int) -> tuple[Any, ...]:
        module = self.module()
        cls: Any = type(module)
        make, arguments, state, *rest = cls.__reduce_ex__(module, protocol)
        names = _forwards_of(module)
        unbound = {name: x for name, x in state.items() if name not in (*names, *_WAYS_TO_COPY)}
        return _rebuild, (make, arguments, names), unbound, *rest

    def replicate(self) -> nn.Module:
        module = self.module()
        return _bind(type(module)._replicate_for_data_parallel(module), _forwards_of(module))


# Without these, a shallow copy would run the `forward` and the weights of its source.
_WAYS_TO_COPY = {"__reduce_ex__": "reduce", "_replicate_for_data_parallel": "replicate"}


@functools.lru_cache(maxsize=64)
def _choosing_forward(cls: type[nn.Module], original: Any) -> Callable[..., Any]:
    fast, is_watched, weak = fast_forward(cls) or original, _guards.is_watched, _Owner
    tensor, on_torchs_threads = Tensor, _on_torchs_threads

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        # Some libraries bind `forward.__func__` to the module itself.
        module = self.reference() if type(self) is weak else self
        if (
            is_watched()
            or type(module) is not cls
            or cls.forward is not original
            or "_hotops_is_patched" not in module.__dict__  # a wrapper's closure outlives `unpatch`
        ):
            module = self.module() if module is None else module
            return type(module).forward(module, *args, **kwargs)
        input = args[0] if args else kwargs.get("hidden_states")
        if type(input) is tensor and input.numel() > 32768:  # from where torch uses its threads
            return on_torchs_threads(fast, module, *args, **kwargs)
        if len(args) == 1 and not kwargs:  # CPython makes this call far more cheaply
            return fast(module, input)
        return fast(module, *args, **kwargs)

    # TorchScript compiles the source of the wrapped function with the globals of this one.
    names = getattr(inspect.unwrap(original), "__globals__", {})
    moved = FunctionType(forward.__code__, names, closure=forward.__closure__)
    functools.update_wrapper(moved, original).__name__ = "forward"  # pickle looks that up
    return moved


def _on_torchs_threads(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """They still spin after torch's last operator, and would keep hotops' own from the cores."""
    borrowed = _native.borrow_openmp_threads(True)
    try:
        return function(*args, **kwargs)
    finally:
        _native.borrow_openmp_threads(borrowed)


def install(module: nn.Module) -> None:
    """A `forward` that another library has set stays in front."""
    if fast_forward(type(module)) is None:
        return
    state, own = vars(module), _own_forward(module)
    # accelerate, for one, keeps the method that it wraps in an attribute.
    names = [name for name, x in state.items() if type(x) is MethodType and x == own]
    _bind(module, names if "forward" in state else ["forward"])


def remove(module: nn.Module) -> None:
    state = vars(module)
    for name in _forwards_of(module):
        if name == "forward":
            del state[name]
        else:
            state[name] = _own_forward(module)
    if state.pop("_hotops_is_patched", False):
        for name in _WAYS_TO_COPY:
            del state[name]


def _own_forward(module: nn.Module) -> MethodType:
    return MethodType(type(module).forward, module)


def _forwards_of(module: nn.Module) -> list[str]:
    """The attributes that hold its patched `forward`."""
    return [
        name
        for name, x in vars(module).items()
        if type(x) is MethodType and type(x.__self__) is _Owner
        if x.__self__.reference() is module and name not in _WAYS_TO_COPY
    ]


def _bind(module: nn.Module, names: list[str]) -> nn.Module:
    owner, methods = _Owner(module), dict.fromkeys(names, "forward") | _WAYS_TO_COPY
    vars(module).update({name: getattr(owner, method) for name, method in methods.items()})
    vars(module)["_hotops_is_patched"] = True
    return module


def _rebuild(make: Callable[..., nn.Module], arguments: Any, names: list[str]) -> nn.Module:
    return _bind(make(*arguments), names)
