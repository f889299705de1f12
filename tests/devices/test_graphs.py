"""What `hotops.record` and `hotops.trace` do on a device, beyond what they do everywhere."""

import ctypes
import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import hotops
from support import to_torch
from support.stream_frameworks import exchange_framework, protocol_framework


class Doubler:
    """A graph that doubles a device tensor three times."""

    def __init__(self, accelerator, present=lambda tensor: tensor, stream=None):
        self.tensor = accelerator.tensor(torch.ones(40))
        x = present(self.tensor)
        with hotops.record() as self.graph:
            for _ in range(3):
                hotops.add(x, x, x, stream=stream)

    def value(self, stream=None):
        """Without a stream, as it is before any queued work."""
        (value,) = set(self.tensor.cpu(stream).tolist())
        return value


def test_a_replay_is_one_graph_on_its_stream_and_does_not_wait(emulator, accelerator):
    recorded_on, stream = emulator.stream(), emulator.stream()
    doubler = Doubler(accelerator, stream=recorded_on)
    emulator.synchronize()
    assert doubler.value() == 8
    assert emulator.counted(lambda: doubler.graph.replay(stream=stream)) == {"live_events": 1}
    emulator.synchronize(recorded_on)
    assert (doubler.value(), doubler.value(stream)) == (8, 64)


def test_a_replay_follows_the_last_one_from_any_stream(emulator, accelerator):
    doubler, first, second = Doubler(accelerator), emulator.stream(), emulator.stream()
    emulator.synchronize()
    doubler.graph.replay(stream=first)
    doubler.graph.replay(stream=second)
    assert doubler.value(second) == 8**3


@pytest.mark.parametrize("kind", ["exchange", "protocol"])
def test_it_takes_the_frameworks_current_stream(emulator, accelerator, kind, monkeypatch):
    if kind == "exchange":
        framework = present = exchange_framework()
    else:
        framework = protocol_framework(emulator, "cupy", accelerator.device)
        present = framework.ndarray
        monkeypatch.setitem(sys.modules, "cupy", framework)
    doubler = Doubler(accelerator, present)
    emulator.synchronize()
    framework.stream = emulator.stream()
    doubler.graph.replay()
    assert (doubler.value(0), doubler.value(framework.stream)) == (8, 64)


def test_the_host_and_calls_that_wait_may_take_part(accelerator):
    source, factor = np.ones((2, 5), np.float32), np.array(2, np.float32)
    x, scale = (hotops.empty((2, 5), "float32", accelerator.device) for _ in range(2))
    logits, token = np.empty((2, 5), np.float32), np.empty(2, np.int32)
    with hotops.record() as graph:
        hotops.copy(hotops.relu(source), x)
        hotops.fill(scale, factor, scale)
        hotops.mul(x, scale, x)
        hotops.copy(hotops.top_k_top_p_sampling_from_logits(x, 1, 1.0, check_nan=True), token)
        hotops.copy(x, logits)
        total = hotops.add(logits, logits)
    source[:], factor[...] = [[-1, 0, 1, 3, 2], [4, 0, 0, 0, 0]], 5
    graph.replay()
    assert (token.tolist(), total[0].tolist()) == ([3, 0], [0, 0, 10, 30, 20])
    factor[...] = np.nan
    with pytest.raises(ValueError, match=r"replay: call 5 of 8, top_k\w*: 'logits' holds NaN"):
        graph.replay()


def test_one_device_of_any_number(emulator, accelerator):
    second = replace(accelerator, device=accelerator.device.partition(":")[0] + ":1")
    doubler = Doubler(second)
    doubler.graph.replay()
    assert (doubler.value(0), emulator.current_device) == (64, 0)
    with (
        pytest.raises(ValueError, match=r"record: call 4 of 4, relu: .*:0, expected \w+:1 like"),
        hotops.record(),
    ):
        doubler.graph.replay()
        hotops.relu(accelerator.tensor(torch.ones(3)))


def test_a_frameworks_own_graph_can_capture_a_replay(emulator, accelerator):
    doubler, stream = Doubler(accelerator), emulator.stream()
    emulator.synchronize()
    with emulator.capture(stream) as outer:
        doubler.graph.replay(stream=stream)
    assert doubler.value(stream) == 8
    outer.launch(stream)
    assert doubler.value(stream) == 64


def test_a_dropped_graph_finishes_its_work_and_frees_all_that_it_had(emulator, accelerator):
    """The overlap needs workspace."""
    tensor = accelerator.tensor(torch.arange(100.0))

    def record_and_drop():
        with hotops.record() as graph:
            hotops.copy(tensor[1:], tensor[:-1])
        graph.replay()
        del graph
        hotops.clear_cache()

    hotops.copy(tensor[1:], tensor[:-1])
    for _ in range(2):
        hotops.clear_cache()
    record_and_drop()
    assert not {"live_bytes", "live_events"} & set(emulator.counted(hotops.clear_cache))
    assert not {"live_bytes", "live_events"} & set(emulator.counted(record_and_drop))
    assert to_torch(tensor)[0] == 5


def test_the_calls_of_a_graph_share_workspace(emulator, accelerator):
    tensor, graphs = accelerator.tensor(torch.arange(100.0)), []

    def record(calls):
        with hotops.record() as graph:
            for _ in range(calls):
                hotops.copy(tensor[1:], tensor[:-1])
        graphs.append(graph)

    hotops.clear_cache()
    record(1)
    one, many = (emulator.counted(lambda n=n: record(n))["allocations"] for n in (1, 8))
    assert one == many
    graphs[-1].replay()
    assert to_torch(tensor)[0] == 18


def test_the_host_waits_for_a_copy_only_if_it_needs_it(emulator, accelerator):
    x, host = accelerator.tensor(torch.ones(4)), np.zeros(4, np.float32)
    graphs = []
    for source in np.ones(4, np.float32), host:
        with hotops.record() as graph:
            hotops.copy(hotops.add(x, x, x), True, host)
            emulator.synchronize()
            doubled = hotops.add(source, source)
        graphs.append(graph)
    apart, dependent = (emulator.counted(graph.replay).get("waits", 0) for graph in graphs)
    assert dependent == apart + 1  # Ascend's copy waits by itself
    assert doubled.tolist() == [32] * 4


def test_a_failed_capture_is_an_error_and_the_next_works(emulator, accelerator):
    x = accelerator.tensor(torch.ones(40))
    with pytest.raises(RuntimeError, match="record: call 1 of 1, add: "), hotops.record():
        hotops.add(x, x, x)
        emulator.fail("launch")
    doubler = Doubler(accelerator)
    doubler.graph.replay()
    assert doubler.value(0) == 64


def test_a_trace_lists_the_calls_of_a_graph_and_then_its_launch(accelerator, tmp_path):
    x = accelerator.tensor(torch.ones(40))
    with hotops.record() as graph:
        y = hotops.add(x, x)
    x.copy_(torch.full((40,), 3.0))
    with hotops.trace(tmp_path / "run.json"):
        graph.replay()
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    timed = sorted((event for event in events if "ts" in event), key=lambda event: event["ts"])
    assert [event["name"] for event in timed] == ["graph.replay", "add", "graph.launch", "kernel"]
    assert timed[1]["args"]["out"] == f"float32(40,) on {x.device}"
    assert to_torch(y).eq(6).all()


def test_nvidia_shows_the_ranges_to_nvtx_while_observed(emulator, accelerator):
    if accelerator.backend != "nvidia":
        pytest.skip("only NVIDIA has NVTX")
    take_ranges = emulator.library.emulator_take_ranges
    take_ranges.restype = ctypes.c_char_p
    x = accelerator.tensor(torch.ones(40))
    take_ranges()
    hotops.relu(x, x)
    with hotops.profile():
        hotops.relu(x, x)
        with pytest.raises(TypeError):
            hotops.silu("x")
    assert take_ranges() == (
        b"relu(tensor.convert()tensor.convert()cache.lookup()kernel())silu(tensor.convert())"
    )
