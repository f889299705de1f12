"""Tensors on any device, whether or not torch has it."""

import functools
import math

import torch

import hotops
from hotops._bench.device.site import torch_with
from support.dlpack import address_of
from support.dtypes import as_bits, dtype_name
from support.emulator import LEGACY_STREAM, loaded_emulator

# The methods of torch tensors that a DeviceTensor has, and the attributes.
_VIEWS = {
    *("as_strided", "chunk", "expand", "narrow", "permute", "select", "split", "squeeze", "t"),
    *("transpose", "unbind", "unflatten", "unfold", "unsqueeze", "view"),
}
_FACTS = {"dim", "dtype", "is_contiguous", "ndim", "numel", "shape", "storage_offset", "stride"}


@functools.cache
def torch_has(device):
    kind = device.partition(":")[0]
    return kind == "cpu" or (loaded_emulator() is None and torch_with(kind) is not None)


@functools.cache
def devices_of(kind):
    """The first two devices of a kind such as "cuda", or the only one."""
    if kind == "cpu":
        return ("cpu",)
    try:
        hotops.empty(1, "uint8", f"{kind}:1")
    except (ValueError, RuntimeError):
        return (f"{kind}:0",)
    return (f"{kind}:0", f"{kind}:1")


def empty_on(device, shape, dtype):
    """A torch tensor, or a `DeviceTensor` where torch lacks the device."""
    if torch_has(device):
        return torch.empty(shape, dtype=dtype, device=device)
    memory = hotops.empty(math.prod(shape) * dtype.itemsize, "uint8", device)
    return DeviceTensor(torch.empty(shape, dtype=dtype, device="meta"), memory)


def to_device(values, device):
    """A copy of a CPU tensor, laid out as by `values.to(device, copy=True)`."""
    if torch_has(device):
        return values.to(device, copy=True)
    dense = values if values.is_contiguous() else values.clone()
    tensor = empty_on(device, (dense.numel(),), dense.dtype).as_strided(dense.shape, dense.stride())
    tensor._move(dense, to_host=False, stream=None)
    return tensor


class DeviceTensor:
    """Memory on a device, with torch's views and no arithmetic. hotops reads it by duck typing.

    Copies go by the emulator where there is one, so that they do not depend on what is tested.
    """

    def __init__(self, layout, memory, address=None):
        self._layout, self._memory = layout, memory
        self._address = address_of(memory) if address is None else address
        self.device = memory.device

    @classmethod
    def viewing(cls, tensor):
        """Of a `hotops.Tensor` with no negative stride."""
        dtype = getattr(torch, tensor.dtype)
        layout = torch.empty_strided(tensor.shape, tensor.strides, dtype=dtype, device="meta")
        return cls(layout, tensor)

    def data_ptr(self):
        return self._address + self._layout.storage_offset() * self.dtype.itemsize

    def cpu(self, stream=LEGACY_STREAM):
        """The values once `stream` has run. With None, an emulator runs no queued work first."""
        values = self._host_twin()
        self._move(values, to_host=True, stream=stream)
        return values

    def copy_(self, source):
        """From a CPU tensor, in the order of the default stream."""
        values = self.cpu()
        as_bits(values).copy_(as_bits(source.to(self.dtype)))
        self._move(values, to_host=False, stream=LEGACY_STREAM)
        return self

    def _span(self):
        if 0 in self.shape:
            return 0
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.stride(), strict=True))

    def _host_twin(self):
        return torch.empty(self._span(), dtype=self.dtype).as_strided(self.shape, self.stride())

    def _move(self, twin, *, to_host, stream):
        """Copies all bytes from the first element to the last, to or from a like CPU tensor."""
        span = self._span()
        if emulator := loaded_emulator():
            ends = (twin.data_ptr(), self.data_ptr())[:: 1 if to_host else -1]
            with emulator.on_device(int(self.device.partition(":")[2])):
                emulator.copy(*ends, span * self.dtype.itemsize, stream)
        elif span:
            ends = [each.as_strided((span,), (1,)) for each in (self, twin)]
            hotops.copy(*ends[:: 1 if to_host else -1])

    def _viewed(self, view):
        if isinstance(view, tuple):
            return tuple(map(self._viewed, view))
        assert torch._C._is_alias_of(view, self._layout), "a DeviceTensor has only views"
        return DeviceTensor(view, self._memory, self._address)

    def __getitem__(self, key):
        return self._viewed(self._layout[key])

    def __setitem__(self, key, values):
        self[key].copy_(torch.as_tensor(values, dtype=self.dtype))

    def __len__(self):
        return len(self._layout)

    def __getattr__(self, name):
        if name in _FACTS:
            return getattr(self._layout, name)
        if name in ("T", "mT"):
            return self._viewed(getattr(self._layout, name))
        if name in _VIEWS:
            return lambda *args, **named: self._viewed(getattr(self._layout, name)(*args, **named))
        raise AttributeError(f"a DeviceTensor has no {name!r}; use a view, or cpu()")

    def __repr__(self):
        return f"DeviceTensor({tuple(self.shape)}, {dtype_name(self.dtype)}, {self.device})"
