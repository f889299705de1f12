"""A stand-in for torch_npu, torch_mlu or torch_musa: real torch tensors on a plugin's device.

Torch takes one plugin in its life, so a process that makes a `Fork` can do nothing else.
"""

import contextlib
import ctypes
import sys
import types
from functools import partial

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

import hotops
from support.dlpack import Crafted, address_of

EXT_DEV, UINT8 = 12, (1, 8, 1)
ND, FRACTAL_NZ = 2, 29
_EXTENSIONS = {"npu": "_C", "mlu": "_MLUC", "musa": "_MUSAC"}
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
aten = torch.ops.aten


class Fork:
    """Its memory is the emulator's, or without one the host's. It computes on copies, and waits."""

    def __init__(self, name, emulator=None):
        self.name, self.device, self._emulator = name, f"{name}:0", emulator
        self.stream = 0
        self.queued = []  # launches that are still on the host
        self.computed = []  # the operator and stream of all that ATen has run here
        self.blocked = set()  # addresses in the format FRACTAL_NZ
        self._kept = []
        _setup_privateuseone_for_python_backend(name, self._device_module())
        getter = {f"_{name}_getCurrentRawStream": self._raw_stream}
        package = sys.modules[f"torch_{name}"] = types.ModuleType(f"torch_{name}")
        setattr(package, _EXTENSIONS[name], types.SimpleNamespace(**getter))
        package.get_npu_format = lambda x: FRACTAL_NZ if x.data_ptr() in self.blocked else ND
        self._register_kernels()

    def _raw_stream(self, index):
        assert index == 0
        while self.queued:
            self.queued.pop(0)()
        return self.stream

    def _device_module(self):
        def wrapped(handle):
            return types.SimpleNamespace(**{f"{self.name}_stream": handle}, handle=handle)

        @contextlib.contextmanager
        def on_stream(stream):
            previous, self.stream = self.stream, stream.handle
            try:
                yield
            finally:
                self.stream = previous

        module = types.ModuleType(self.name)
        vars(module).update(
            is_available=lambda: True,
            current_device=lambda: 0,
            device_count=lambda: 1,
            current_stream=lambda device: wrapped(self.stream),
            default_stream=lambda device: wrapped(0),
            ExternalStream=lambda handle, device: wrapped(handle),
            stream=on_stream,
        )
        return module

    def _register_kernels(self):
        def empty(size, dtype=None, **_):
            return self._empty_like(torch.empty(size, dtype=dtype, device="meta"))

        def empty_strided(size, stride, dtype=None, **_):
            return self._empty_like(torch.empty_strided(size, stride, dtype=dtype, device="meta"))

        def view(operator):
            return lambda *args: operator.redispatch(_CPU, *args)

        kernels = {
            aten.empty.memory_format: empty,
            aten.empty_strided.default: empty_strided,
            aten._copy_from.default: lambda x, to, *_: self._run(aten.copy_.default, to, x),
            aten.convolution_overrideable.default: partial(self._run, aten.convolution.default),
            **{each: view(each) for each in (aten.as_strided.default, aten.view.default)},
        }
        own, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
        for operator, kernel in kernels.items():
            own.impl(operator, kernel, "PrivateUse1")
        others.fallback(self._run, "PrivateUse1")
        self._kept += own, others

    def _empty_like(self, model):
        size = model.untyped_storage().nbytes() + 8
        if self._emulator:
            memory = hotops.empty(size, "uint8", self.device)
            address = address_of(memory)
        else:
            memory = np.empty(size, np.uint8)
            address = memory.ctypes.data
        export = Crafted(None, (size // 8 * 8,), dtype=UINT8, device=(EXT_DEV, 0), data=address)
        self._kept += memory, export
        elements = torch.from_dlpack(export.__dlpack__()).view(model.dtype)
        return elements.as_strided(model.shape, model.stride()).detach()

    def _move(self, to, source, size):
        if self._emulator:
            self._emulator.copy(to, source, size, self._raw_stream(0))
        else:
            ctypes.memmove(to, source, size)

    def _run(self, operator, *args, **kwargs):
        storages, originals = {}, {}

        def to_host(x):
            if isinstance(x, torch.device):
                return torch.device("cpu")
            if not isinstance(x, torch.Tensor) or x.is_cpu:
                return x
            address, size = x.untyped_storage().data_ptr(), x.untyped_storage().nbytes()
            if address not in storages:
                storages[address] = torch.UntypedStorage(size)
                self._move(storages[address].data_ptr(), address, size)
            twin = torch.empty(0, dtype=x.dtype)
            twin.set_(storages[address], x.storage_offset(), x.shape, x.stride())
            originals[id(twin)] = x
            return twin

        def to_device(x):
            if not isinstance(x, torch.Tensor) or any(x is each for each in tree_leaves(args)):
                return x
            if id(x) in originals:
                return originals[id(x)]
            made = self._empty_like(dense := x.contiguous())
            self._move(made.data_ptr(), dense.data_ptr(), dense.nbytes)
            return made

        self.computed.append((operator.overloadpacket.__name__, self.stream))
        twins, named_twins = tree_map(to_host, (args, kwargs))
        results = operator(*twins, **named_twins)
        for address, storage in storages.items():
            self._move(address, storage.data_ptr(), storage.nbytes())
        return tree_map(to_device, results)
