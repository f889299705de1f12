"""Tensors placed in guarded memory."""

import torch

import hotops
from support.devices import to_device
from support.dtypes import as_bits
from support.layouts import CONTIGUOUS

GUARD_BYTES = 256  # 0 under a sanitizer, which sees only an access outside the allocation
# A NaN in every float type, so that a stray read spoils the result; unlike any computed NaN.
_GUARD_BITS = {1: 0x5A, 2: 0x7FA5, 4: 0x7FA5A5A5, 8: 0x7FF5A5A5A5A5A5A5}


class Placed:
    """A tensor of any layout on any device, with guard values around and between its elements.

    `tensor` is what to pass to hotops: a torch tensor, a `DeviceTensor` where torch lacks the
    device, or a `hotops.Tensor` if a stride is negative. Without `values`, its elements are guard
    values too.
    """

    def __init__(self, shape, dtype, layout=CONTIGUOUS, device="cpu", *, written=True, values=None):
        self.shape, self.dtype, self.written = tuple(shape), dtype, written
        axes = range(-len(self.shape), 0)
        self._flipped = [axis for axis in axes if axis in layout.flipped]
        self._strides = layout.unsigned_strides(self.shape)
        guard = GUARD_BYTES // dtype.itemsize
        self._start = guard + layout.offset
        span = sum(max(n - 1, 0) * s for n, s in zip(self.shape, self._strides, strict=True)) + 1
        storage = torch.empty(self._start + span + guard, dtype=dtype)
        self._bits_before = as_bits(storage).fill_(_GUARD_BITS[dtype.itemsize])
        if values is not None and values.numel():
            source, elements = as_bits(values).flip(self._flipped), self._elements(as_bits(storage))
            for axis in set(axes) & set(layout.broadcast):
                source, elements = source.narrow(axis, 0, 1), elements.narrow(axis, 0, 1)
            elements.copy_(source)
        self._bits = to_device(self._bits_before, device)
        self.tensor = self._elements(self._bits.view(dtype))
        if self._flipped:
            steps = tuple(slice(None, None, -1 if a in self._flipped else 1) for a in axes)
            self.tensor = hotops.from_dlpack(self.tensor)[steps]

    @classmethod
    def holding(cls, values, layout=CONTIGUOUS, device="cpu", *, written=False):
        """A copy of `values`. A broadcast axis repeats one slice, so references use `exact`."""
        return cls(values.shape, values.dtype, layout, device, written=written, values=values)

    @property
    def initial(self):
        """The values it was built with, as a contiguous CPU tensor."""
        return self._values(self._bits_before)

    @property
    def exact(self):
        """`initial` in float64, for references."""
        return self.initial.double()

    def read(self):
        """The values now, as a contiguous CPU tensor."""
        return self._values(self._bits.cpu())

    def assert_unchanged(self):
        unchanged = torch.equal(self._bits.cpu(), self._bits_before)
        assert unchanged, "a tensor was written that must not be"

    def assert_guards_intact(self):
        changed = self._bits.cpu() != self._bits_before
        self._elements(changed).fill_(False)
        strays = (changed.nonzero().flatten() - self._start).tolist()
        assert not strays, f"written outside the tensor, at element offsets {strays[:8]}"

    def _elements(self, storage):
        return storage.as_strided(self.shape, self._strides, self._start)

    def _values(self, bits):
        return self._elements(bits).flip(self._flipped).contiguous().view(self.dtype)

    def __repr__(self):
        return f"Placed({self.shape}, {self.dtype}, strides={self._strides}, flip={self._flipped})"
