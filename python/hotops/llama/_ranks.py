"""The processes that share a model. All that passes between them goes through torch.distributed."""

import atexit
import importlib
import os
from collections.abc import Callable
from typing import Any

import hotops
from hotops import Tensor, _native

AddUp = Callable[[Tensor], None]  # replaces each rank's tensor with the sum of them all

# Importing one registers its kind of device, and its collective library, with torch.
_TORCH_PLUGINS = {"musa": "torch_musa", "mlu": "torch_mlu", "npu": "torch_npu"}


class OneRank:
    rank, count = 0, 1

    def __init__(self, device: str) -> None:
        self.device = device

    def add_up(self, tensor: Tensor) -> None:
        """Replaces each rank's tensor, which must be dense, with the sum of them all."""

    def share_first(self, tensor: Tensor) -> None:
        """Replaces each rank's tensor with that of rank 0."""


class TorchRanks(OneRank):
    """torch's default process group, which is started here unless the program has done so."""

    def __init__(self, device: str) -> None:
        try:
            self._torch: Any = importlib.import_module("torch")
        except ImportError as error:
            raise ImportError("tensor parallelism needs torch", name="torch") from error
        self._distributed = distributed = self._torch.distributed
        if not distributed.is_available():
            raise RuntimeError("tensor parallelism needs a torch that was built with 'distributed'")
        if not distributed.is_initialized() and "RANK" not in os.environ:
            raise ValueError(
                "'tensor_parallel' needs torchrun, or a process group that is already started"
            )

        kind, _, index = device.partition(":")
        if kind != "cpu" and not index and "LOCAL_RANK" in os.environ:
            device = f"{kind}:{os.environ['LOCAL_RANK']}"
        self.device = hotops.empty((0,), "uint8", device).device
        self._device_module = None if kind == "cpu" else self._select_device(kind)
        if not distributed.is_initialized():
            self._start_group(kind)
        self.rank, self.count = distributed.get_rank(), distributed.get_world_size()

    def add_up(self, tensor: Tensor) -> None:
        self._distributed.all_reduce(self._torch.from_dlpack(tensor))
        self._order_streams()

    def share_first(self, tensor: Tensor) -> None:
        self._distributed.broadcast(self._torch.from_dlpack(tensor), 0)
        self._order_streams()

    def _select_device(self, kind: str) -> Any:
        if kind in _TORCH_PLUGINS:
            importlib.import_module(_TORCH_PLUGINS[kind])
        module = getattr(self._torch, kind, None)
        if module is None or not module.is_available():
            raise RuntimeError(f"tensor parallelism needs a torch that can use '{self.device}'")
        module.set_device(self.device)
        return module

    def _start_group(self, kind: str) -> None:
        # Imported later, as transformers would, its default arguments keep the group alive. The
        # group's threads then outlast the interpreter, and one that takes the GIL aborts the exit.
        importlib.import_module("torch.distributed.nn")
        backend = self._distributed.Backend.default_device_backend_map.get(kind)
        self._distributed.init_process_group(backend)
        atexit.register(self._end_group)
        _share_cores()

    def _end_group(self) -> None:
        if self._distributed.is_initialized():
            self._distributed.destroy_process_group()

    def _order_streams(self) -> None:
        """The runner is on the default stream, and DLPack only makes torch's wait for that."""
        if self._device_module:
            stream = self._device_module.current_stream(self.device)
            if getattr(stream, "cuda_stream", None) != 0:
                stream.synchronize()


def _share_cores() -> None:
    """torchrun sets OMP_NUM_THREADS to 1 where it finds none, which would leave cores idle."""
    environment = os.environ
    if environment.get("OMP_NUM_THREADS") == "1" and not environment.get("HOTOPS_NUM_THREADS"):
        neighbours = environment.get("LOCAL_WORLD_SIZE", "1")
        if neighbours != "1" and hotops.get_num_threads() == 1:
            hotops.set_num_threads(max(1, _native.usable_cores() // int(neighbours)))
