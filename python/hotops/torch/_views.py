"""Tensors of any framework as torch's, and back."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

import hotops
from hotops import _forks, _native, _producers, _torch_rules


class View:
    """One argument. Torch has no negative strides, so it sees those axes reversed."""

    def __init__(self, source: Any, name: str, is_written: bool) -> None:
        self._name = name
        self.reversed_axes: list[int] = []
        self.is_torch = isinstance(source, torch.Tensor)
        if self.is_torch:
            if fault := _torch_rules.fault_of(source):
                kind, text = fault
                raise kind(f"'{name}' {text}")
            self._memory: Any = source
            self.device: torch.device = source.device
            return
        own = _native.view_for_call(source, name, is_written)
        self.reversed_axes = [axis for axis, stride in enumerate(own.strides) if stride < 0]
        self._memory = own[tuple(slice(None, None, -1 if s < 0 else 1) for s in own.strides)]
        try:
            # ROCm's torch calls its devices "cuda".
            self.device = torch.device(own.device.replace("rocm", "cuda").replace("oneapi", "xpu"))
        except RuntimeError as error:
            raise self._refusal(error) from None
        _forks.expect_stored_whole(self.device, own.dtype)

    def current_stream(self) -> int | None:
        """Of its framework, where that has one."""
        if isinstance(self._memory, hotops.Tensor):
            return _native.current_stream_of(self._memory)
        stream = _device_module(self.device).current_stream(self.device)
        return int(getattr(stream, f"{self.device.type}_stream"))

    def in_torch(self) -> torch.Tensor:
        """It is ready for torch's current stream."""
        if isinstance(self._memory, torch.Tensor):
            return self._memory
        try:
            return from_dlpack(self._memory)
        except (AssertionError, BufferError, RuntimeError) as error:
            raise self._refusal(error) from None

    def _refusal(self, error: Exception) -> NotImplementedError:
        cause = str(error).partition("\n")[0]
        return NotImplementedError(
            f"'{self._name}' is on {self._memory.device}, where torch cannot view it ({cause})"
        )


def hand_over(result: torch.Tensor, model: Any) -> Any:
    """Gives `result` to the framework of `model`."""
    if isinstance(model, torch.Tensor):
        return result
    own = hotops.from_dlpack(result)
    if isinstance(model, np.ndarray):
        return np.asarray(own)
    return _producers.adopt(own, model) if hasattr(model, "__dlpack__") else own


def on_stream(
    stream: int | None, device: torch.device, views: Sequence[View]
) -> contextlib.AbstractContextManager[None]:
    """Makes torch work on the stream that a kernel of ours would."""
    if device.type == "cpu" and stream not in (None, 0):
        raise ValueError(f"'stream' is {stream}, expected None or 0 on the cpu back end")
    views = [view for view in views if view.device == device]
    if device.type == "cpu" or (stream is None and views[0].is_torch):
        return contextlib.nullcontext()
    module = _device_module(device)
    if stream is None:
        asked = (view.current_stream() for view in views)
        stream = next((each for each in asked if each is not None), 0)
    chosen = module.ExternalStream(stream, device) if stream else module.default_stream(device)
    scope: contextlib.AbstractContextManager[None] = module.stream(chosen)
    return scope


def _device_module(device: torch.device) -> Any:
    module: Any = getattr(torch, device.type, None)
    if not (hasattr(module, "ExternalStream") and module.is_available()):
        raise NotImplementedError(f"this torch cannot work on another's stream of {device}")
    return module
