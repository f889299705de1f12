"""One tensor as each kind of producer presents it, and the way back to torch."""

import ml_dtypes
import numpy as np
import torch

import hotops
from support.devices import DeviceTensor, torch_has
from support.dtypes import dtype_name
from support.placed import Placed


class Duck:
    """A torch tensor's memory behind nothing but the duck-typed protocol."""

    def __init__(self, tensor, **overrides):
        self._owner = tensor
        self.address, self.shape = tensor.data_ptr(), tuple(tensor.shape)
        self.strides = tensor.stride()
        self.dtype, self.device = dtype_name(tensor.dtype), str(tensor.device)
        vars(self).update(overrides)

    def data_ptr(self):
        return self.address

    def stride(self):
        return self.strides


class ExportOnly:
    """A tensor behind nothing but `__dlpack__`."""

    def __init__(self, tensor):
        self._owner = tensor

    def __dlpack__(self, **kwargs):
        on_card = isinstance(self._owner, torch.Tensor) and self._owner.is_cuda
        with torch.cuda.device(self._owner.device if on_card else -1):
            return self._owner.__dlpack__(**kwargs)

    def __dlpack_device__(self):
        return self._owner.__dlpack_device__()


def to_numpy(tensor):
    """A NumPy view of a CPU torch tensor, bfloat16 included."""
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def to_torch(tensor):
    """The values of any result as a CPU torch tensor, which may be a copy."""
    if isinstance(tensor, Placed):
        return tensor.read()
    if isinstance(tensor, DeviceTensor):
        return tensor.cpu()
    if isinstance(tensor, torch.Tensor):
        return tensor.detach().cpu()
    if isinstance(tensor, np.ndarray | np.generic):
        array = np.array(tensor, order="C")
        if array.dtype == ml_dtypes.bfloat16:
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)
    if isinstance(tensor, hotops.Tensor) and any(stride < 0 for stride in tensor.strides):
        # torch has no negative strides.
        steps = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in tensor.strides)
        flipped = [axis for axis, stride in enumerate(tensor.strides) if stride < 0]
        return to_torch(tensor[steps]).flip(flipped)
    if isinstance(tensor, hotops.Tensor) and not torch_has(tensor.device):
        return DeviceTensor.viewing(tensor).cpu()
    return torch.from_dlpack(tensor).cpu()
