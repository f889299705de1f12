"""Drives the emulated SDK in tests/emulator: its devices, streams, graphs and failures."""

import contextlib
import ctypes
import functools
import gc
import os
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import NamedTuple

import hotops

DEVICES = (0, 1)
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
CAPTURE_MODES = ("global", "thread_local", "relaxed")
FAILURES = ("allocation", "launch", "blas")


class EmulatorError(RuntimeError):
    """A call of the emulated runtime failed, or the work that it waited for."""


class Counters(NamedTuple):
    """The last two go down again. A wait is also what freeing memory does."""

    allocations: int
    releases: int
    waits: int
    launches: int
    copies: int
    live_bytes: int
    live_events: int


class Objects(NamedTuple):
    """The handles, descriptors and executors of an operator library."""

    created: int
    live: int


class Traits(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("warp_size", "multiprocessors", "max_blocks")),
        *((name, c_size_t) for name in ("shared_bytes", "shared_bytes_on_request")),
    )


class Graph:
    """What `Emulator.capture` recorded."""

    def __init__(self, emulator):
        self._emulator, self.handle = emulator, None

    def launch(self, stream=0):
        self._emulator.call("launch_graph", self.handle, stream)

    def destroy(self):
        if self.handle is not None:
            self._emulator.call("destroy_graph", self.handle)
        self.handle = None


class Emulator:
    """The emulator inside one library. Streams are integers, as hotops takes them."""

    def __init__(self, path):
        self.path = Path(path)
        self.library = ctypes.CDLL(str(path))
        self.library.emulator_describe.restype = self.library.emulator_settle.restype = c_char_p
        self.library.emulator_traits.restype = ctypes.POINTER(Traits)
        self.traits = self.library.emulator_traits().contents
        self._made = contextlib.ExitStack()
        self._handles = set()
        self._private_stream = self.create("create_stream", False)

    def call(self, name, *arguments):
        """Calls a function of src/control.cc that returns a status."""
        words = [c_size_t(each) if isinstance(each, int) else each for each in arguments]
        if status := getattr(self.library, f"emulator_{name}")(*words):
            self.library.emulator_take_last_error()
            raise EmulatorError(self.library.emulator_describe(status).decode())

    def create(self, name, *arguments):
        """Calls a function whose first parameter receives a handle or an address."""
        made = c_void_p()
        self.call(name, byref(made), *arguments)
        return made.value

    @property
    def current_device(self):
        return self.library.emulator_current_device()

    @contextlib.contextmanager
    def on_device(self, index):
        previous = self.current_device
        self.call("set_device", index)
        try:
            yield
        finally:
            self.call("set_device", previous)

    def stream(self, device=0, *, blocking=False):
        """A new stream, until the test ends. A blocking one takes turns with the default stream."""
        with self.on_device(device):
            stream = self.create("create_stream", blocking)
        self._made.callback(self.library.emulator_destroy_stream, c_void_p(stream))
        self._handles.add(stream)
        return stream

    def unseen_stream(self):
        """Without stream ids, one with an old handle would inherit that one's workspace."""
        seen = self._handles.copy()
        return next(stream for stream in iter(self.stream, None) if stream not in seen)

    def destroy_stream(self, stream):
        """The next new stream gets its handle."""
        self.call("destroy_stream", stream)

    def synchronize(self, stream=None):
        """Runs a stream's work and what that waits for, or all work of the current device."""
        if stream is None:
            self.call("synchronize_device")
        else:
            self.call("synchronize_stream", stream)

    def order_after(self, waiting, working):
        """Makes a stream wait for what another, on the current device, has been given so far."""
        event = self.create("create_event")
        try:
            self.call("record_event", event, working)
            self.call("wait_for_event", waiting, event)
        finally:
            self.call("destroy_event", event)

    def copy(self, to, source, size, stream=None):
        """Copies between addresses, and waits. Without a stream, no queued work runs first."""
        stream = self._private_stream if stream is None else stream
        self.call("copy", to, source, size, stream)
        self.synchronize(stream)

    @contextlib.contextmanager
    def capture(self, stream, mode="global"):
        """Captures the block's work on `stream` as a `Graph`, which lasts until the test ends."""
        graph = Graph(self)
        # Freeing an earlier test's tensors would wait for the device.
        self._hold_back_garbage()
        self.call("begin_capture", stream, CAPTURE_MODES.index(mode))
        try:
            yield graph
        except BaseException:
            with contextlib.suppress(EmulatorError):
                self.call("destroy_graph", self.create("end_capture", stream))
            raise
        graph.handle = self.create("end_capture", stream)
        self._made.callback(graph.destroy)

    def fail(self, kind, after=0):
        """Fails one operation of a kind in `FAILURES`, once `after` others have succeeded."""
        self.library.emulator_fail(FAILURES.index(kind), c_int(after + 1))

    def counters(self, device=0):
        values = (c_int64 * len(Counters._fields))()
        self.library.emulator_counters(values, device)
        return Counters(*values)

    def counted(self, action, device=0):
        """The counters that `action()` changes, and by how much."""
        self._hold_back_garbage()
        before = self.counters(device)
        action()
        changes = zip(Counters._fields, before, self.counters(device), strict=True)
        return {name: new - old for name, old, new in changes if new != old}

    def _hold_back_garbage(self):
        """Collecting an earlier test's tensors would free memory and wait, at any moment."""
        gc.disable()
        self._made.callback(gc.enable)

    def objects(self):
        created, live = c_int64(), c_int64()
        self.library.emulator_objects(byref(created), byref(live))
        return Objects(created.value, live.value)

    def launches(self, stream):
        """How many kernels and products a stream has been given."""
        return self.create("stream_launches", stream) or 0

    def take_faults(self):
        """Runs all queued work, and returns the messages of all work that has failed."""
        return self.library.emulator_settle().decode()

    def end_test(self):
        faults = self.take_faults()
        self._made.close()
        assert not faults, f"work failed on an emulated device:\n{faults}"


@functools.cache
def loaded_emulator():
    """That of the emulated back end, or None if none is loaded."""
    names = [
        name for name, status in hotops.backends().items() if status.emulated and status.loaded
    ]
    for path in os.environ.get("HOTOPS_BACKEND_PATH", "").split(os.pathsep):
        if Path(path).stem.removeprefix("libhotops_") in names:
            return Emulator(Path(path).absolute())
    return None
