"""Where an operator test runs: a device, an implementation and a CPU instruction set."""

import functools
from dataclasses import dataclass

import torch

import hotops
import support_table
from hotops import _native
from support.devices import to_device
from support.dtypes import FLOATS
from support.layouts import CONTIGUOUS
from support.placed import Placed

# The torch device that each back end serves.
_DEVICES = {
    "cpu": "cpu",
    "nvidia": "cuda",
    "iluvatar": "cuda",
    "metax": "cuda",
    "moore": "musa",
    "cambricon": "mlu",
    "ascend": "npu",
}
COMPOSED = ("cambricon", "ascend")
_documented = functools.cache(support_table.documented)


@dataclass(frozen=True)
class Target:
    backend: str
    device: str
    implementation: int
    isa: str | None
    is_emulated: bool = False

    def __str__(self):
        return "-".join(filter(None, [self.backend, self.isa, f"impl{self.implementation}"]))

    @property
    def is_cpu(self):
        """Only the CPU computes in float64, and raises for a bad index."""
        return self.device == "cpu"

    @property
    def is_composed(self):
        """Whether its operators are made of a vendor library's calls, not of hotops' kernels."""
        return self.backend in COMPOSED

    def has(self, operator):
        """By the manual's table, which a test holds to the registry."""
        return not self.is_composed or _documented(self.backend)[operator] != "no"

    def casts(self, source, result):
        """False for the pairs that the manual's table lists as missing."""
        if not self.is_composed or torch.bool in (source, result):
            return True
        if source.is_floating_point:
            return source != torch.float64 or result.is_floating_point
        if source.itemsize < 4 or not result.is_floating_point:
            return True
        return source != torch.uint64 and result in (torch.float32, torch.float16)

    @property
    def floats(self):
        """The float types that it computes in."""
        return tuple(dtype for dtype in FLOATS if self.narrowed(dtype) == dtype)

    def narrowed(self, dtype):
        """`dtype`, or float32 for a float64 that it cannot compute in."""
        return torch.float32 if dtype == torch.float64 and not self.is_cpu else dtype

    def sized(self, real, emulated):
        """The second under emulation, which is about a hundred times slower than the CPU."""
        return emulated if self.is_emulated else real

    def tensor(self, values):
        """A plain copy on the device, with no guards; `to_torch` reads it back."""
        return to_device(values, self.device)

    def input(self, values, layout=CONTIGUOUS):
        """A tensor that the call must leave as it is."""
        return Placed.holding(values, layout, self.device)

    def inout(self, values, layout=CONTIGUOUS):
        """A tensor that the call reads and writes."""
        return Placed.holding(values, layout, self.device, written=True)

    def output(self, shape, dtype, layout=CONTIGUOUS):
        """A tensor that the call writes. Floats start as NaN, so a missed element shows."""
        return Placed(shape, dtype, layout, self.device)

    def call(self, function, *args, **kwargs):
        """Calls an operator on this implementation, then checks the `Placed` arguments.

        Inputs must be unchanged and guards intact; if the call raises, nothing may have changed.
        """
        placed = []

        def unwrap(value):
            if isinstance(value, Placed):
                placed.append(value)
                return value.tensor
            if type(value) in (list, tuple):
                return type(value)(map(unwrap, value))
            return value

        args, kwargs = unwrap(args), {name: unwrap(value) for name, value in kwargs.items()}
        try:
            result = function(*args, implementation_index=self.implementation, **kwargs)
        except Exception:
            for tensor in placed:
                tensor.assert_unchanged()
            raise
        for tensor in placed:
            if tensor.written:
                tensor.assert_guards_intact()
            else:
                tensor.assert_unchanged()
        return result


def class_of(operator):
    """`hotops.RmsNorm` for "rms_norm"."""
    return getattr(hotops, "".join(word.capitalize() for word in operator.split("_")))


def targets_of(operator=None):
    """Everywhere that this machine can run `operator`; without one, each implementation 0."""
    return [
        Target(backend, _DEVICES[backend], implementation, isa, status.emulated)
        for backend, status in hotops.backends().items()
        if status.loaded
        for implementation in (
            class_of(operator).active_implementation_indices(backend) if operator else [0]
        )
        for isa in (_native.supported_cpu_isas() if backend == "cpu" else [None])
    ]
