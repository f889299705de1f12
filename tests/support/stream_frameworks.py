"""Stand-ins for frameworks that have a current stream, on emulated devices."""

import contextlib
import ctypes
import types
from ctypes import POINTER, PYFUNCTYPE, c_char_p, c_int, c_int32, c_void_p, py_object

import hotops
from support.dlpack import address_of, capsule_pointer, new_capsule


def protocol_framework(emulator, name, device):
    """A package whose tensors have only `__dlpack__`, with the parts of CuPy's that we use."""
    package = types.ModuleType(name)
    package.__path__, package.stream, package.asked = [], 0, []

    class ndarray:
        __module__ = name
        device = contextlib.nullcontext()

        def __init__(self, tensor):
            self.memory = hotops.from_dlpack(tensor)
            self.data = types.SimpleNamespace(ptr=address_of(self.memory))

        def __dlpack_device__(self):
            return self.memory.__dlpack_device__()

        def __dlpack__(self, *, stream=None):
            package.asked.append(stream)
            emulator.order_after(stream or 0, package.stream)
            return self.memory.__dlpack__(stream=-1)

    def empty(shape, dtype):
        package.pool.append(ndarray(hotops.empty(shape, dtype, device)))
        return package.pool[-1]

    package.ndarray, package.empty, package.pool = ndarray, empty, []
    package.from_dlpack = lambda x: ndarray(x.__dlpack__(stream=package.stream or None))
    package.cuda = types.SimpleNamespace(
        Device=lambda index: contextlib.nullcontext(),
        get_current_stream=lambda: types.SimpleNamespace(ptr=package.stream),
    )
    return package


class _Table(ctypes.Structure):
    _fields_ = (
        ("header", c_void_p * 2),
        ("allocate", PYFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)),
        ("export", PYFUNCTYPE(c_int, py_object, c_void_p)),
        ("adopt", PYFUNCTYPE(c_int, c_void_p, POINTER(py_object))),
        ("borrow", PYFUNCTYPE(c_int, py_object, c_void_p)),
        ("current_stream", PYFUNCTYPE(c_int, c_int, c_int32, POINTER(c_void_p))),
    )


def exchange_framework():
    """A tensor class with DLPack's C exchange table, as torch has."""
    label = c_char_p(b"dlpack_exchange_api")
    own = _Table.from_address(capsule_pointer(hotops.Tensor.__dlpack_c_exchange_api__, label))

    class Exchanged:
        stream = 0

        def __init__(self, tensor):
            self.memory = hotops.from_dlpack(tensor)

    def adopt(managed, result):
        status = own.adopt(managed, result)
        made = Exchanged(result[0])
        ctypes.pythonapi.Py_DecRef(py_object(result[0]))
        ctypes.pythonapi.Py_IncRef(py_object(made))
        ctypes.cast(result, POINTER(c_void_p))[0] = id(made)
        return status

    def current_stream(device_type, index, result):
        result[0] = Exchanged.stream
        return 0

    functions = [
        own.allocate,
        lambda tensor, result: own.export(tensor.memory, result),
        adopt,
        lambda tensor, result: own.borrow(tensor.memory, result),
        current_stream,
    ]
    kinds = [kind for _, kind in _Table._fields_[1:]]
    table = _Table(own.header, *(kind(f) for kind, f in zip(kinds, functions, strict=True)))
    Exchanged.kept = table, label
    Exchanged.__dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(table), label, None)
    return Exchanged
