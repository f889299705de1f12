"""With real frameworks on a real card."""

import pytest
import torch

import hotops
from support import assert_close, random_values
from support.devices import torch_has


@pytest.fixture
def card(accelerator):
    if not (accelerator.device.startswith("cuda") and torch_has("cuda")):
        pytest.skip("needs a card that torch drives as cuda")


def mlp(x, norm, weight):
    return hotops.silu_and_mul(hotops.linear(hotops.rms_norm(x, norm), weight))


def exact_mlp(x, norm, weight):
    x, norm, weight = (each.cpu().double() for each in (x, norm, weight))
    gate, up = (torch.rms_norm(x, norm.shape, norm, 1e-6) @ weight.T).chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


def mlp_inputs(device="cuda"):
    shapes = (3, 64), (64,), (128, 64)
    return [(random_values(shape, seed=i) / 4).to(device) for i, shape in enumerate(shapes)]


def assert_is_mlp(result, inputs):
    torch.testing.assert_close(result.cpu().double(), exact_mlp(*inputs), rtol=1e-4, atol=1e-5)


def test_work_follows_torchs_current_stream(card):
    x = torch.zeros(1024, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # so that work on any other stream would come first
        x.fill_(2)
        assert_close(hotops.add(x, x).cpu(), torch.full((1024,), 4.0).double())


def test_torch_captures_warm_plans(card):
    inputs, graph = mlp_inputs(), torch.cuda.CUDAGraph()
    mlp(*inputs)
    with torch.cuda.graph(graph):
        result = mlp(*inputs)
    inputs[0].neg_()
    graph.replay()
    assert_is_mlp(result, inputs)


def test_parallel_branches_of_a_graph_have_their_own_workspace(card):
    """An output that overlaps its input sends the input through workspace."""
    weight = (random_values((256, 256)) / 16).cuda()
    values = [random_values((512, 256), seed=seed) for seed in (1, 2)]
    first, second = (each.cuda() for each in values)
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    hotops.linear(first, weight, out=first)
    with torch.cuda.graph(graph):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            hotops.linear(second, weight, out=second)
        hotops.linear(first, weight, out=first)
        torch.cuda.current_stream().wait_stream(side)
    first.copy_(values[0])
    graph.replay()
    for result, x in zip((first, second), values, strict=True):
        exact = x.double() @ weight.cpu().double().T
        torch.testing.assert_close(result.cpu().double(), exact, rtol=1e-4, atol=1e-4)


def test_a_graphs_workspace_outlives_the_cache_and_its_neighbours(card):
    inputs, graphs = mlp_inputs(), []
    for _ in range(20):
        mlp(*inputs)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = mlp(*inputs)
        graphs = [*graphs[-1:], (graph, result)]
        hotops.clear_cache()
        inputs[0].neg_()
        for graph, result in graphs:
            graph.replay()
            assert_is_mlp(result, inputs)


def test_a_second_card(card):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two cards")
    inputs = mlp_inputs("cuda:1")
    assert_is_mlp(mlp(*inputs), inputs)
    assert torch.cuda.current_device() == 0


def test_cupy_arrays_on_their_own_stream(accelerator):
    cupy = pytest.importorskip("cupy")
    if accelerator.is_emulated:
        pytest.skip("needs a card")
    inputs = mlp_inputs("cpu")
    with cupy.cuda.Stream(non_blocking=True):
        result = mlp(*(cupy.asarray(each.numpy()) for each in inputs))
        assert isinstance(result, cupy.ndarray)
        assert_is_mlp(torch.from_numpy(result.get()), inputs)
