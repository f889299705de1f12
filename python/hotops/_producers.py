"""Decides, once per Python type, how its objects are read as tensors, and on which stream."""

import contextlib
import datetime
import enum
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hotops import _native
from hotops._forks import expect_stored_whole, plugin_device_type

EXCHANGE = "__dlpack_c_exchange_api__"
Capsule = type(datetime.datetime_CAPI)
NEVER_TENSORS = (type(None), type, int, float, complex, str, bytes, list, dict, np.generic)
_JAX = ("jax", "jaxlib")
# NCHW, NHWC, ND and NCDHW. In any other, such as FRACTAL_NZ, strides do not describe the memory.
_STRIDED_NPU_FORMATS = (0, 1, 2, 30)


class Route(enum.IntEnum):
    """In the order of cpp/bindings/producer.h."""

    NOT_A_TENSOR = 0
    REFUSED = 1
    OWN = 2
    NUMPY = 3
    EXCHANGE = 4
    PROTOCOL = 5
    CAPSULE = 6
    BY_INSTANCE = 7
    PACKED = 8


class Producer(NamedTuple):
    route: Route
    exchange: object = None
    is_torch: bool = False
    is_immutable: bool = False
    has_torchs_exchange: bool = False


def _derives_from(cls: type, module: str, name: str) -> bool:
    """Imports nothing: a module that is not loaded has made no objects."""
    base = getattr(sys.modules.get(module), name, None)
    return isinstance(base, type) and base in cls.__mro__


def _definer(cls: type, name: str) -> type:
    return next((base for base in cls.__mro__ if name in vars(base)), object)


def _overrides_torch(cls: type, hook: str) -> bool:
    """Parameter, like other plain subclasses, overrides a hook only to turn it off."""
    torch = sys.modules["torch"]
    definer = _definer(cls, hook)
    turned_off = getattr(torch._C, f"_disabled_{hook.strip('_')}_impl", None)
    return definer not in torch.Tensor.__mro__ and vars(definer)[hook] is not turned_off


def refusal(cls: type) -> str | None:
    """Why a tensor type's memory does not hold its values."""
    if _derives_from(cls, "numpy.ma", "MaskedArray"):
        return "a masked array whose mask would be lost; expected its filled() or data"
    if _derives_from(cls, "torch", "Tensor") and _overrides_torch(cls, "__torch_dispatch__"):
        return "which overrides __torch_dispatch__; expected a tensor whose memory holds its values"
    return None


def classify(cls: type) -> Producer:
    # This lookup also makes CPython give the type the version tag by which it is cached.
    exchange = getattr(cls, EXCHANGE, None)
    if cls is Capsule:
        return Producer(Route.CAPSULE)
    if issubclass(cls, NEVER_TENSORS):
        return Producer(Route.NOT_A_TENSOR)
    if refusal(cls):
        return Producer(Route.REFUSED)
    exporter = _definer(cls, "__dlpack__")
    if exporter is np.ndarray:
        return Producer(Route.NUMPY)

    is_torch = _derives_from(cls, "torch", "Tensor")
    # An inherited table would bypass what a subclass does on export.
    bypasses = exporter not in _definer(cls, EXCHANGE).__mro__ or (
        is_torch and _overrides_torch(cls, "__torch_function__")
    )
    if exchange is not None and not bypasses:
        route = Route.EXCHANGE
    else:
        route = Route.BY_INSTANCE if exporter is object else Route.PROTOCOL
    return Producer(
        route,
        exchange,
        is_torch,
        is_immutable=any(_package(base) in _JAX for base in cls.__mro__),
        has_torchs_exchange=is_torch and _definer(cls, EXCHANGE) is sys.modules["torch"].Tensor,
    )


def _package(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def adopt(result: Any, model: Any) -> object:
    """Gives a hotops.Tensor to the framework of `model`, or returns it if there is none."""
    if _derives_from(type(model), "torch", "Tensor"):
        return sys.modules["torch"].from_dlpack(result)
    if hasattr(model, "__array_namespace__"):
        namespace = model.__array_namespace__()
    else:
        # Frameworks without the array API, such as CuPy, still have `from_dlpack` at the top.
        package = sys.modules.get(_package(type(model)))
        namespace = package if hasattr(package, "__path__") else None
    importer = getattr(namespace, "from_dlpack", None)
    if importer is None:
        return result
    if not result.dtype.endswith("64"):
        return importer(result)
    # JAX without x64 would lose a float64's digits at its first use, but nothing of an index.
    with _keeping_64_bits(model) if result.dtype != "float64" else contextlib.nullcontext():
        adopted = importer(result)
    if (dtype := _native.from_dlpack(adopted).dtype) != result.dtype:
        raise TypeError(
            f"{_package(type(model))} would narrow a {result.dtype} result to {dtype}, "
            "expected the output as an argument, or 64-bit types to be enabled"
        )
    return adopted


def _keeping_64_bits(model: Any) -> contextlib.AbstractContextManager[object]:
    if _package(type(model)) not in _JAX:
        return contextlib.nullcontext()
    jax = sys.modules["jax"]
    scope: contextlib.AbstractContextManager[object] = (
        jax if hasattr(jax, "enable_x64") else jax.experimental  # before 0.8
    ).enable_x64(True)
    return scope


def stream_getter(tensor: Any) -> Callable[[int, int], int] | None:
    """Gives a function from a DLPack device to the current stream of the tensor's framework."""
    if _derives_from(type(tensor), "cupy", "ndarray"):
        return _current_cupy_stream
    if _derives_from(type(tensor), "tvm_ffi", "Tensor"):
        return _current_tvm_stream
    # A duck-typed wrapper of a torch tensor shows itself by its device.
    device: Any = getattr(tensor, "device", None)
    if _derives_from(type(device), "torch", "device"):
        return _TORCH_STREAM_GETTERS.get(device.type)
    return None


def _current_cupy_stream(_: int, index: int) -> int:
    cuda = sys.modules["cupy"].cuda
    with cuda.Device(index):
        return int(cuda.get_current_stream().ptr)


def _current_tvm_stream(device_type: int, index: int) -> int:
    tvm = sys.modules["tvm_ffi"]
    return int(tvm.get_raw_stream(tvm.device(device_type, index)))


_FORK_STREAM_GETTERS: dict[str, Callable[[int, int], int]] = {
    "mlu": lambda _, index: sys.modules["torch_mlu"]._MLUC._mlu_getCurrentRawStream(index),
    "musa": lambda _, index: sys.modules["torch_musa"]._MUSAC._musa_getCurrentRawStream(index),
    # Not its `NoWait` twin, which would let our launch overtake those that it has queued.
    "npu": lambda _, index: sys.modules["torch_npu"]._C._npu_getCurrentRawStream(index),
}
_TORCH_STREAM_GETTERS: dict[str, Callable[[int, int], int]] = {
    "cuda": lambda _, index: sys.modules["torch"]._C._cuda_getCurrentRawStream(index),
    **_FORK_STREAM_GETTERS,
}


def is_plugin_device(device_type: str) -> bool:
    """Whether a vendor adds this type of device to torch."""
    return device_type in _FORK_STREAM_GETTERS or device_type == plugin_device_type()


def plugin_of(tensor: Any) -> str | None:
    """The type of a torch tensor's device, if it is a plugin's."""
    device_type: str = tensor.device.type
    expect_stored_whole(tensor.device, tensor.dtype)
    if device_type == "npu" and (fork := sys.modules.get("torch_npu")):
        layout = int(fork.get_npu_format(tensor))
        if layout not in _STRIDED_NPU_FORMATS:
            raise TypeError(
                f"it has the blocked format {layout}, expected the result of "
                "torch_npu.npu_format_cast(tensor, 2)"
            )
    return device_type if is_plugin_device(device_type) else None


def export_for_stream(tensor: Any, stream: int | None) -> object:
    """Gives a capsule whose memory is ready for work on `stream`, in DLPack's spelling."""
    scope: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if _derives_from(type(tensor), "torch", "Tensor"):
        scope = sys.modules["torch"].cuda.device_of(tensor)  # it exports only from there
    with scope:
        try:
            return tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            return tensor.__dlpack__(stream=stream)


def allocate_beside(model: Any, shape: tuple[int, ...], dtype: str) -> tuple[object, int] | None:
    """Gives a new tensor and its address from the device allocator of `model`'s framework."""
    if _derives_from(type(model), "torch", "Tensor"):
        torch = sys.modules["torch"]
        expect_stored_whole(model.device, dtype)
        try:
            # Not through DLPack, on whose tensors `record_stream` silently does nothing.
            made = torch.empty(shape, dtype=getattr(torch, dtype), device=model.device)
        except torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return made, made.data_ptr()
    if _derives_from(type(model), "cupy", "ndarray") and not dtype.startswith(("bfloat", "float8")):
        with model.device:
            made = sys.modules["cupy"].empty(shape, dtype)
        return made, made.data.ptr
    return None
