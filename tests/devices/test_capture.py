"""Every operator in a graph, in each float type. The types take different kernels and workspace."""

import contextlib

import pytest
import torch

import hotops
from hotops import _native
from support import assert_same_bits, class_of, dtype_name, random_values, to_torch
from support.devices import torch_has
from support.emulator import loaded_emulator
from support.examples import example_of, map_uses, names_with_role


@contextlib.contextmanager
def framework_graph(device, function, arguments):
    """The caller's own capture: torch's on a card."""
    if emulator := loaded_emulator():
        stream = emulator.stream()
        emulator.synchronize()
        with emulator.capture(stream) as graph:
            function(**arguments, stream=stream)
        yield
        graph.launch(stream)
        emulator.synchronize()
        return
    api = getattr(torch, device) if torch_has(device) else None
    if not hasattr(api, f"{device.upper()}Graph"):
        pytest.skip(f"torch has no graphs on {device} here")
    graph = getattr(api, f"{device.upper()}Graph")()
    with api.graph(graph):
        function(**arguments)
    yield
    graph.replay()
    api.synchronize()


@contextlib.contextmanager
def recorded_graph(device, function, arguments):
    with hotops.record() as graph:
        function(**arguments)
    yield
    graph.replay()


@pytest.mark.parametrize("graph_of", [framework_graph, recorded_graph])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=dtype_name)
@pytest.mark.parametrize("operator", _native.operator_names())
def test_a_replay_on_new_values_has_the_bits_of_a_call(accelerator, operator, dtype, graph_of):
    tokens, head_size = accelerator.sized((600, 128), (3, 16))
    first, second = (
        example_of(operator, tokens=tokens, head_size=head_size, dtype=dtype, seed=seed)
        for seed in (0, 1)
    )
    indices = class_of(operator).active_implementation_indices(accelerator.backend)
    assert 0 in indices
    for implementation in indices:
        eager, captured = (
            map_uses(example, lambda use: accelerator.tensor(use.values))
            | {"implementation_index": implementation}
            for example in (second, first)
        )
        function = getattr(hotops, operator)
        function(**eager)
        with graph_of(accelerator.device, function, captured):
            for name, values in map_uses(second, lambda use: use.values).items():
                refill(captured[name], values)
        for name in names_with_role(second, "updated", "output"):
            assert_same_bits(to_torch(captured[name]), to_torch(eager[name]))


@pytest.mark.parametrize("graph_of", [framework_graph, recorded_graph])
def test_a_packed_weight_and_an_epilogue(accelerator, graph_of):
    x, weight = (accelerator.tensor(random_values((n, 64), torch.bfloat16, n)) for n in (20, 48))
    arguments = {"input": x, "weight": hotops.pack(weight), "activation": "silu_and_mul"}
    values, residual = random_values((20, 24)), accelerator.tensor(torch.zeros(20, 24))
    expected = hotops.linear(**arguments, residual=accelerator.tensor(values))
    arguments |= {"out": residual, "residual": residual}
    with graph_of(accelerator.device, hotops.linear, arguments):
        refill(residual, values)
    assert_same_bits(to_torch(residual), to_torch(expected))


def refill(argument, values):
    if isinstance(values, list):
        for pair in zip(argument, values, strict=True):
            refill(*pair)
    elif isinstance(values, torch.Tensor):
        argument.copy_(values)
