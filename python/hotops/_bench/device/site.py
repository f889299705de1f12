"""An accelerator, each library's tensors on it, and stopwatches that know it runs behind."""

import ctypes
import importlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hotops
from hotops import _native
from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import describe_machine, is_installed
from hotops._bench.harness.report import Report
from hotops._bench.harness.timing import Stopwatch
from hotops._bench.workloads.base import Tensors


class Site:
    """`ours` makes the tensors that hotops gets, and `peer` torch's, if torch has the device."""

    def __init__(self, device: str) -> None:
        kind = device.partition(":")[0]
        if kind == "cpu":
            raise BenchError("--device is 'cpu', expected an accelerator such as 'cuda'")
        # First, so that torch gets the vendor's libraries that it was built with.
        torch = torch_with(kind)
        self.device = hotops.empty(1, "uint8", device).device
        kind, _, index = self.device.partition(":")
        self.backend, status = next(
            (name, status)
            for name, status in hotops.backends().items()
            if status.loaded and _native.device_name(name) == kind
        )
        self.is_emulated = status.emulated
        self._index = int(index)
        self._library = _open_library(self.backend)
        torch = None if self.is_emulated else torch
        self.ours = Tensors(self.device, torch)
        self.peer = self.ours if torch else None
        self.title = f"{self.device}, {'emulated ' * self.is_emulated}{self.backend} back end"
        if torch:
            getattr(torch, kind).set_device(self._index)
            self.title += f", {getattr(torch, kind).get_device_name(self._index)}"

    def start_report(self, benchmark: str, peers: list[str], quick: bool) -> Report:
        machine = describe_machine(1, peers)._replace(device=self.title)
        report = Report(benchmark, machine, quick or self.is_emulated)
        if self.is_emulated:
            report.notes.append("The device is emulated on the CPU: these figures are meaningless.")
        if self.peer is None:
            report.notes.append(f"No torch has {self.device} here, so hotops is timed without it.")
        return report

    def has_operator(self, name: str) -> bool:
        plan = getattr(hotops, "".join(word.capitalize() for word in name.split("_")))
        return 0 in plan.active_implementation_indices(self.backend)

    def wait(self) -> None:
        """Until the device has done every library's work."""
        self._call_hook("wait")

    def launch_bare(self, count: int) -> None:
        """Launches an empty kernel from a C loop, through the runtime that hotops uses."""
        self._call_hook("launch", count)

    def host_time(self, stopwatch: Stopwatch) -> Stopwatch:
        """Each sample starts on an idle device, so that a full queue does not hold it up."""

        def timed(calls: int) -> float:
            self.wait()
            return stopwatch(calls)

        return timed

    def device_time(self, call: Callable[[], object]) -> Stopwatch:
        def timed(calls: int) -> float:
            self.wait()
            start = time.perf_counter()
            for _ in range(calls):
                call()
            self.wait()
            return time.perf_counter() - start

        return timed

    def _call_hook(self, name: str, *numbers: int) -> None:
        hook = getattr(self._library, f"hotops_bench_{name}")
        hook.restype = ctypes.c_char_p
        if failure := hook(self._index, *numbers):
            raise BenchError(failure.decode(errors="replace"))


def torch_with(kind: str) -> Any:
    """The module torch, if it can use this kind of device."""
    if not is_installed("torch"):
        return None
    torch = importlib.import_module("torch")
    if kind.isidentifier() and is_installed(f"torch_{kind}"):  # a vendor's plug-in
        importlib.import_module(f"torch_{kind}")
    is_available = getattr(getattr(torch, kind, None), "is_available", None)
    return torch if is_available and is_available() else None


def _open_library(backend: str) -> ctypes.CDLL:
    """The one that hotops has loaded, which it looks for in this order."""
    listed = map(Path, filter(None, os.environ.get("HOTOPS_BACKEND_PATH", "").split(os.pathsep)))
    installed = Path(_native.__file__).with_name(f"libhotops_{backend}.so")
    path = next((each for each in listed if each.stem == installed.stem), installed)
    return ctypes.CDLL(str(path.absolute()), os.RTLD_NOLOAD)
