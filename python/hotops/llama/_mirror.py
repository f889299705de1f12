"""Small arrays that both Python and the operators use."""

import numpy as np

import hotops


class Mirror:
    """An array on the host and its twin on the device. On the CPU they are the same memory."""

    def __init__(self, shape: tuple[int, ...], dtype: str, device: str) -> None:
        self.tensor = hotops.empty(shape, dtype, device)
        self._is_shared = self.tensor.device == "cpu"
        self.array = np.asarray(self.tensor) if self._is_shared else np.empty(shape, dtype)
        self.array.fill(0)

    def upload(self) -> None:
        if not self._is_shared:
            hotops.copy(self.array, self.tensor)

    def download(self) -> None:
        if not self._is_shared:
            hotops.copy(self.tensor, self.array)
