"""Tells a recording what torch and JAX compute in its block. The bindings watch NumPy."""

import enum
import importlib
import sys
from collections.abc import Callable, Sequence


class Contents(enum.IntEnum):
    """In the order of cpp/bindings/framework_work.h."""

    BLANK = 0
    CONSTANT = 1
    COMPUTED = 2


# Takes a tensor's address, the bytes of an element, its shape and strides, and what it now holds.
Listener = Callable[[int, int, Sequence[int], Sequence[int], int], None]


class Watchers:
    def __init__(self, listener: Listener) -> None:
        self._old_arrays = {id(array): array for array in _jax_arrays()}
        self._torch = None
        if sys.modules.get("torch") is not None:
            self._torch = importlib.import_module("hotops._torch_watcher").Watcher(listener)

    def start(self) -> None:
        if self._torch is not None:
            self._torch.start()

    def is_new(self, jax_array: object) -> bool:
        return id(jax_array) not in self._old_arrays

    def close(self) -> None:
        self._old_arrays.clear()
        if self._torch is not None:
            self._torch.close()


def _jax_arrays() -> Sequence[object]:
    # `jax.live_arrays` would start a JAX that has not started, and take most of a GPU's memory.
    started = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", {})
    return [array for client in list(started.values()) for array in client.live_arrays()]
