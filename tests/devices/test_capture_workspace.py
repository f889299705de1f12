"""The workspace of the graphs that a framework captures."""

import pytest
import torch

import hotops
from support import assert_close, random_values
from support.emulator import EmulatorError


class Layer:
    """In place, so that it needs workspace on every back end."""

    def __init__(self, accelerator):
        self.values, self.weights = random_values((4, 136), seed=1), torch.eye(136).flip(0) * 2
        self.x, self.weight = map(accelerator.tensor, (self.values, self.weights))

    def __call__(self, stream, times=1):
        for _ in range(times):
            hotops.linear(self.x, self.weight, out=self.x, stream=stream)

    def assert_done(self, times):
        expected = self.values.double() @ self.weights.double().matrix_power(times)
        assert_close(self.x.cpu(), expected)


@pytest.fixture
def layer(emulator, accelerator):
    """It is warm, has run once, and nothing of earlier tests is left to reuse."""
    if accelerator.backend in ("iluvatar", "metax"):
        pytest.skip("its captures have no name, so each call has allocation nodes")
    hotops.clear_cache()
    made = Layer(accelerator)
    made(0)
    emulator.synchronize()
    return made


def capture(emulator, layer, times=1):
    stream = emulator.stream()
    with emulator.capture(stream) as graph:
        layer(stream, times)
    return graph


def test_the_calls_of_a_capture_share_one_workspace(emulator, layer):
    graphs = []
    one, many = (
        emulator.counted(lambda n=n: graphs.append(capture(emulator, layer, n))) for n in (1, 9)
    )
    assert (many["allocations"], many["live_bytes"]) == (one["allocations"], one["live_bytes"])
    graphs[0].destroy()
    hotops.clear_cache()
    graphs[1].launch()
    layer.assert_done(10)


def test_branches_of_a_capture_do_not_share(emulator, accelerator, layer):
    other, first, second = Layer(accelerator), emulator.stream(), emulator.stream()
    with emulator.capture(first) as graph:
        emulator.order_after(second, first)
        counts = [emulator.counted(c) for c in (lambda: layer(first), lambda: other(second))]
        emulator.order_after(first, second)
    assert counts[1]["live_bytes"] == counts[0]["live_bytes"] > 0
    graph.launch()
    emulator.synchronize()
    layer.assert_done(2)
    other.assert_done(1)


def test_a_graph_that_is_gone_leaves_its_workspace_to_the_next(emulator, layer):
    def use_once():
        graph = capture(emulator, layer)
        graph.launch()
        emulator.synchronize()
        graph.destroy()

    assert emulator.counted(use_once)["live_bytes"] > 0
    for _ in range(3):
        assert "allocations" not in emulator.counted(use_once)
    layer.assert_done(5)


def test_clearing_the_cache_frees_it_once_its_launches_are_done(emulator, layer):
    before = emulator.counters().live_bytes
    graph = capture(emulator, layer)
    graph.launch()
    graph.destroy()
    hotops.clear_cache()
    layer.assert_done(2)
    hotops.clear_cache()
    assert emulator.counters().live_bytes == before


def test_a_capture_that_fails_leaves_nothing(emulator, layer):
    before, stream = emulator.counters().live_bytes, emulator.stream()
    with pytest.raises(EmulatorError, match="previous error"), emulator.capture(stream):
        layer(stream)
        with pytest.raises(EmulatorError):
            emulator.synchronize(stream)
        with pytest.raises(RuntimeError, match="capture has already failed"):
            layer(stream)
    hotops.clear_cache()
    assert emulator.counters().live_bytes == before
