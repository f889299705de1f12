"""Weights that are laid out once, as their back end's kernels read them."""

from __future__ import annotations

import os
import string
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, cast, final

import numpy as np

from hotops import _native, _operators
from hotops._formats import BlockFormat
from hotops._typing import TensorLike

# A traced graph holds only tensors, so there a random number stands for a packed weight.
BY_TOKEN: weakref.WeakValueDictionary[int, PackedWeight] = weakref.WeakValueDictionary()
# What hotops.torch has done to each new one, once it is imported.
PREPARATIONS: list[Callable[[PackedWeight], None]] = []


@final
class PackedWeight(_native.Packed):
    """What `pack` gives. It owns its memory, which is opaque and never changes."""

    def __init__(
        self, weight: TensorLike, format: str | None = None, *, stream: int | None = None
    ) -> None:
        # Dynamo drops `self` from a call of an inherited native method, so these name the class.
        _native.Packed.__init__(self, weight, format, stream)
        facts = _native.Packed._describe(self)
        # Plain attributes, since Dynamo cannot read native ones.
        self._shape, self._dtype, self._device, self._format, self._nbytes = facts
        self._form = " ".join(map(str, (self._device, self._dtype, *self._shape)))
        token = int.from_bytes(os.urandom(8), "little", signed=True)
        self._token: Any = np.array([token], np.int64)
        self._token_for_dynamo: Any = None
        BY_TOKEN[token] = self
        for prepare in PREPARATIONS:
            prepare(self)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> str:
        return self._dtype

    @property
    def device(self) -> str:
        return self._device

    @property
    def format(self) -> BlockFormat | None:
        return cast(BlockFormat, self._format) if self._format else None

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def unpack(self) -> _native.Tensor:
        """Gives the source's elements, as a new Tensor on its device."""
        return _native.Packed.unpack(self)

    def __repr__(self) -> str:
        fields = (f"{name}={getattr(self, name)!r}" for name in ("shape", "dtype", "format"))
        return f"hotops.PackedWeight({', '.join(fields)}, device={self.device!r})"

    def __copy__(self) -> PackedWeight:
        return self

    def __deepcopy__(self, memo: object) -> PackedWeight:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        bits = np.empty(self.shape, _unsigned_like(self.dtype))
        _operators.copy(self.unpack(), out=_Bits(bits, self.dtype))
        return _pack_again, (bits, self.dtype, self.format, self.device)


PackedWeight.__module__ = "hotops"


def pack(
    weight: TensorLike, format: str | None = None, *, stream: int | None = None
) -> PackedWeight:
    """Lays a weight out for `linear`, `quantized_linear`, `grouped_linear` and `unpack_rows`.

    Args:
        weight: `[outputs, inputs]` or `[experts, outputs, inputs]`, as floats or uint8 blocks.
        format: That of the blocks, or None for floats.
        stream: A raw stream handle, or None for the producer's current one. It is waited for.
    """
    return PackedWeight(weight, format, stream=stream)


class _Bits(NamedTuple):
    """A duck-typed tensor over unsigned integers, since NumPy has no bfloat16."""

    array: Any
    dtype: str
    device: str = "cpu"

    @property
    def shape(self) -> Any:
        return self.array.shape

    def stride(self) -> list[int]:
        return [step // self.array.itemsize for step in self.array.strides]

    def data_ptr(self) -> Any:
        return self.array.ctypes.data


def _unsigned_like(dtype: str) -> str:
    return "uint" + dtype.lstrip(string.ascii_letters)


def _pack_again(bits: Any, dtype: str, format: str | None, device: str) -> PackedWeight:
    plain: TensorLike = _Bits(np.ascontiguousarray(bits, _unsigned_like(dtype)), dtype)
    if device != "cpu":
        plain = _operators.copy(plain, out=_native.empty(plain.shape, dtype, device))
    return pack(plain, format)
