"""Streams, devices, graphs and failures, for every operator, on the emulated SDK."""

from dataclasses import replace

import pytest

import hotops
from hotops import _native
from support import CONTIGUOUS, Layout, Placed, assert_same_bits, class_of
from support.examples import example_of, map_uses, names_with_role

# Between them these reach the paths that launch several kernels or need workspace.
CASES = {
    "small": ({}, CONTIGUOUS),
    "flipped": ({}, Layout(flipped=(-1,))),
    "long": ({"tokens": 70, "head_size": 32}, CONTIGUOUS),
}


class Call:
    """An operator's example on a device."""

    def __init__(self, target, operator, case):
        sizes, layout = CASES[case]
        self.target, self.operator = target, operator
        example = example_of(operator, **sizes)
        self.placed = map_uses(example, lambda use: use.place(target, layout))
        self.written = [self.placed[name] for name in names_with_role(example, "updated", "output")]

    def __call__(self, stream=None):
        arguments = {name: _unwrap(value) for name, value in self.placed.items()}
        function = getattr(hotops, self.operator)
        function(**arguments, stream=stream, implementation_index=self.target.implementation)

    def assert_wrote(self, expected):
        for tensor, values in zip(self.written, expected, strict=True):
            assert_same_bits(tensor.read(), values)

    def assert_wrote_nothing(self):
        for tensor in self.written:
            tensor.assert_unchanged()


def _unwrap(value):
    if isinstance(value, list):
        return [item.tensor for item in value]
    return value.tensor if isinstance(value, Placed) else value


def each_implementation(operator):
    names = [name for name, status in hotops.backends().items() if status.emulated]
    found = class_of(operator).active_implementation_indices(names[0]) if names else [0]
    return [(operator, index) for index in found]


@pytest.fixture(
    params=[pair for name in _native.operator_names() for pair in each_implementation(name)],
    ids=lambda pair: f"{pair[0]}-impl{pair[1]}",
)
def implementation(request):
    return request.param


@pytest.fixture(params=CASES)
def new_call(request, emulator, accelerator, implementation):
    """Makes the same call again and again, each on new tensors."""
    operator, index = implementation
    kind = accelerator.device.partition(":")[0]

    def make(device=0):
        target = replace(accelerator, device=f"{kind}:{device}", implementation=index)
        return Call(target, operator, request.param)

    return make


@pytest.fixture
def expected(new_call):
    """What the call writes on the default stream. Its plan is warm after this."""
    call = new_call()
    call()
    return [tensor.read() for tensor in call.written]


def test_all_work_goes_to_the_given_stream(emulator, new_call, expected):
    call, stream = new_call(), emulator.stream()
    call(stream)
    emulator.synchronize(0)
    call.assert_wrote_nothing()
    emulator.synchronize(stream)
    call.assert_wrote(expected)


def test_a_warm_call_neither_allocates_nor_waits(emulator, new_call):
    call, stream = new_call(), emulator.stream()
    call(stream)
    changed = set(emulator.counted(lambda: call(stream)))
    assert changed
    assert changed <= {"launches", "copies"}


def test_a_warm_plan_is_captured_on_a_new_stream(emulator, new_call, expected):
    call, stream = new_call(), emulator.stream()
    with emulator.capture(stream) as graph:
        call(stream)
    emulator.synchronize()
    call.assert_wrote_nothing()
    hotops.clear_cache()
    graph.launch()
    call.assert_wrote(expected)


def test_it_switches_to_the_tensors_device_and_back(emulator, new_call, expected):
    call = new_call(device=1)
    assert emulator.counted(call, device=0) == {}
    assert emulator.current_device == 0
    call.assert_wrote(expected)


def test_a_failed_launch_raises_and_the_next_call_works(emulator, new_call, expected):
    call = new_call()
    if "launches" not in emulator.counted(new_call()):
        assert call.operator in ("copy", "cast")  # a plain copy of memory
        return
    emulator.fail("launch")
    with pytest.raises(RuntimeError, match=f"^{call.operator}: the {call.target.backend} .*: ."):
        call()
    call.assert_wrote_nothing()
    call()
    call.assert_wrote(expected)


def test_a_failed_allocation_writes_nothing_and_the_next_call_works(emulator, new_call, expected):
    probe = new_call()
    counts = emulator.counted(lambda: probe(emulator.unseen_stream()))
    for succeeding in range(counts.get("allocations", 0)):
        call, stream = new_call(), emulator.unseen_stream()
        emulator.fail("allocation", after=succeeding)
        with pytest.raises(MemoryError, match=f"^{call.operator}: .*out of memory"):
            call(stream)
        emulator.synchronize()
        call.assert_wrote_nothing()
        call(stream)
        emulator.synchronize()
        call.assert_wrote(expected)
    emulator.synchronize()
    probe.assert_wrote(expected)
