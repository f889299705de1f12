"""Calls the emulated Ascend SDK as a C program would."""

import ctypes
from ctypes import byref, c_char_p, c_double, c_float, c_int64, c_uint64, c_void_p

import torch

TYPES = {torch.float32: 0, torch.float16: 1, torch.int32: 3, torch.int64: 9, torch.float64: 11}
FORMAT_ND = 2


class AclError(RuntimeError):
    """A call failed, with the SDK's text."""


class Acl:
    """Objects last until `close`, unless they are destroyed through `destroy`."""

    def __init__(self, emulator):
        self.library = ctypes.CDLL(str(emulator.path))
        self.library.aclGetRecentErrMsg.restype = c_char_p
        self._live = {}

    def call(self, name, *arguments):
        words = [_word(each) for each in arguments]
        if getattr(self.library, name)(*words):
            raise AclError(self.library.aclGetRecentErrMsg().decode())

    def create(self, kind, *arguments):
        function = getattr(self.library, f"aclCreate{kind}")
        function.restype = c_void_p
        handle = function(*map(_word, arguments))
        self._live[handle] = kind
        return handle

    def destroy(self, handle):
        self.call(f"aclDestroy{self._live.pop(handle)}", handle)

    def close(self):
        for handle in list(self._live):
            self.destroy(handle)

    def tensor(self, view, *, storage=None, strides=None):
        """Of a tensor on the device. Its storage is its span, unless a length is given."""
        shape, strides = list(view.shape), strides or list(view.stride())
        span = 1 + sum((length - 1) * step for length, step in zip(shape, strides, strict=True))
        described = (shape, len(shape), TYPES[view.dtype], strides, 0, FORMAT_ND)
        return self.create("Tensor", *described, [storage or span], 1, view.data_ptr())

    def scalar(self, value):
        return self.create("Scalar", byref(c_float(value)), TYPES[torch.float32])

    def prepare(self, name, *arguments):
        """Phase one: gives the executor, and the bytes of workspace that it wants."""
        size, executor = c_uint64(), c_void_p()
        self.call(f"aclnn{name}GetWorkspaceSize", *arguments, byref(size), byref(executor))
        self._live[executor.value] = "AclOpExecutor"
        return executor.value, size.value

    def launch(self, name, executor, workspace=None, size=0, *, repeatable=False):
        """Phase two, on the default stream."""
        if not repeatable:
            self._live.pop(executor, None)
        address = None if workspace is None else workspace.data_ptr()
        self.call(f"aclnn{name}", address, size, executor, None)


def _word(value):
    if isinstance(value, list):
        return (c_int64 * len(value))(*value)
    if isinstance(value, float):
        return c_double(value)
    return c_int64(value) if isinstance(value, int) else value
