"""DLPack capsules written field by field, for what no installed producer exports."""

import ctypes

READ_ONLY, IS_COPIED = 1, 2
CPU, PINNED, MANAGED = 1, 3, 13
FLOAT32 = (2, 32, 1)

new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule_name(capsule):
    return _capsule_name(capsule).decode()


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def address_of(tensor):
    """Of the first element of a `hotops.Tensor`. Nothing waits for its device."""
    on_device = {} if tensor.device == "cpu" else {"stream": -1}
    capsule = tensor.__dlpack__(max_version=(1, 0), **on_device)
    export = _Versioned.from_address(capsule_pointer(capsule, b"dltensor_versioned"))
    return (export.data or 0) + export.byte_offset


class Crafted:
    """Exports a NumPy array's memory, or a null pointer for None, described as told.

    It has no deleter, so it must outlive whatever is made from it.
    """

    def __init__(self, memory, shape, strides=None, *, dtype=FLOAT32, device=(CPU, 0), **fields):
        self._memory = memory
        self._export = export = _Versioned(version=(1, 0), device=device, ndim=len(shape))
        export.code, export.bits, export.lanes = dtype
        export.data = None if memory is None else memory.ctypes.data
        if shape:
            export.shape = (ctypes.c_int64 * len(shape))(*shape)
        if strides is not None:
            export.strides = (ctypes.c_int64 * len(strides))(*strides)
        for name, value in fields.items():
            setattr(export, name, value)

    def __dlpack__(self, **_):
        return new_capsule(ctypes.addressof(self._export), b"dltensor_versioned", None)

    def __dlpack_device__(self):
        return tuple(self._export.device)
