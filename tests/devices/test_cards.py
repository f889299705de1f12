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
