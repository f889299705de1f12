"""What a call owes to torch. The bindings ask here unless libtorch shows a call to be ordinary."""

import importlib
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext

from hotops._torch_gradients import ReplayHistory, is_protected, refuse_gradients

__all__ = ["ReplayHistory", "is_protected", "refuse_gradients"]

_C: Any = torch._C
_BYTES = (torch.bool, torch.int8, torch.uint8, torch.float8_e4m3fn, torch.float8_e5m2)


class LibraryFacts(NamedTuple):
    """What cpp/bindings/torch_library.cc needs to find its way in libtorch."""

    path: bytes
    inference_keys: int
    forward_ad: dict[str, Any]
    sample: torch.Tensor
    pointer: int


def library_facts() -> LibraryFacts | None:
    if not hasattr(_C.DispatchKeySet, "raw_repr"):  # some forks are older
        return None
    keys = _C.DispatchKeySet(_C.DispatchKey.ADInplaceOrView).raw_repr()
    with _C.DisableTorchFunction():
        sample = _C._TensorBase.__new__(torch.Tensor)  # no operator, so nothing for a tracer
        return LibraryFacts(os.fsencode(_C.__file__), keys, vars(forward_ad), sample, sample._cdata)


def fault_of(tensor: torch.Tensor) -> tuple[type[Exception], str] | None:
    """Why the memory that the tensor exports does not hold its values."""
    if _C._get_tracing_state():
        return None  # it would trace these sizes, and the call is about to be turned away
    with _C.DisableTorchFunction():
        size = tensor.element_size()
        if size == 1 and tensor.dtype not in _BYTES:
            return TypeError, f"has dtype {tensor.dtype}, expected one that fills its bytes"
        if tensor.is_neg():
            return ValueError, "is a lazily negated view, expected the result of resolve_neg()"
        if tensor.numel() == 0:
            return None
        if tensor.data_ptr() in (0, tensor.storage_offset() * size):
            return ValueError, "has elements but no memory, expected a real tensor"
        reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        needed = (int(tensor.storage_offset()) + reach + 1) * size
        if needed > (held := tensor.untyped_storage().nbytes()):
            return ValueError, f"has a storage of {held} bytes, expected at least {needed}"
    return None


def place_of(tensor: torch.Tensor) -> tuple[int, int]:
    with _C.DisableTorchFunction():
        return tensor.data_ptr(), tensor.untyped_storage().nbytes()


def new_on_host(shape: tuple[int, ...], dtype: str) -> tuple[torch.Tensor, int]:
    try:
        made = torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")
    except RuntimeError as error:
        raise MemoryError(str(error)) from None
    return made, made.data_ptr()


def pin(tensor: torch.Tensor) -> None:
    """Forbids `resize_` to move the memory, as `numpy()` does, since an export cannot follow."""
    if tensor.device.type == "cpu":
        with _C.DisableTorchFunction(), _C._DisableTorchDispatch():
            torch.empty(0, dtype=torch.uint8, device="cpu").set_(tensor.untyped_storage()).numpy()


def note_write(tensor: torch.Tensor) -> None:
    if not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)


class _AlreadySeen(threading.local):
    """Inside it, a call has come through torch's dispatcher, and so past all that watch."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1


already_seen = _AlreadySeen()


def is_watched() -> bool:
    """Whether a tracer, a transform or a mode expects to see this thread's operators."""
    if already_seen.depth:
        return False
    if _C._get_tracing_state() or _C._functorch.peek_interpreter_stack() is not None:
        return True
    for index in range(_C._len_torch_dispatch_stack()):
        if not getattr(_C._get_dispatch_stack_at(index), "lets_hotops_pass", False):
            return True
    return bool(_C._is_torch_function_mode_enabled()) and any(
        type(_C._get_function_stack_at(index)) is not DeviceContext
        for index in range(_C._len_torch_function_stack())
    )


def is_differentiated(tensors: Sequence[torch.Tensor]) -> bool | str:
    """Whether autograd follows one of the tensors, or why a call on them is refused."""
    if forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]
        for tensor in tensors
    ):
        return "a tensor has a tangent, and hotops has no derivatives"
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def begin_call(tensors: Sequence[object]) -> bool | str:
    """Whether autograd follows one of the tensors, or why the call cannot be made directly."""
    if already_seen.depth:
        return False
    if is_watched():
        # It takes over the calls that can go through the dispatcher.
        with _C.DisableTorchFunction(), _C._DisableTorchDispatch():
            importlib.import_module("hotops.torch")
        return (
            "torch's tracer, transform or mode cannot see this. It sees the operators' functions, "
            "on its own tensors"
        )
    with _C.DisableTorchFunction():
        return is_differentiated([each for each in tensors if isinstance(each, torch.Tensor)])


def hide_from_dynamo(*functions: Callable[..., object]) -> None:
    """At a graph break, Dynamo compiles any function that C calls. `disable` would import it."""
    frames = getattr(getattr(_C, "_dynamo", None), "eval_frame", None)
    if frames is not None and hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        for function in functions:
            frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


hide_from_dynamo(library_facts, fault_of, is_protected, place_of, new_on_host, pin)
hide_from_dynamo(begin_call, note_write, refuse_gradients, ReplayHistory.__call__)
