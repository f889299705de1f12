"""Packed weights and the products' epilogue, under torch's tracers and in its implementation."""

import pytest
import torch
from torch._dynamo.testing import CompileCounter
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import hotops
from support import assert_same_bits, random_values
from support.blocks import random_blocks


@pytest.fixture(autouse=True)
def forget_compilations():
    yield
    torch.compiler.reset()


class Layer(torch.nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.tied = hotops.pack(random_values((10, 32), torch.bfloat16, seed))
        self.up = hotops.pack(random_blocks((64, 32), "q4_0", seed), "q4_0")
        self.down = hotops.pack(random_values((2, 32, 32), torch.bfloat16, seed))

    def forward(self, tokens, offsets):
        x = hotops.unpack_rows(tokens, self.tied)
        x = hotops.quantized_linear(x, self.up, self.up.format, activation="silu_and_mul")
        x = hotops.grouped_linear(x, self.down, offsets)
        out = torch.ones(x.shape[0], self.tied.shape[0])
        return hotops.linear(x, self.tied, out=out, residual=out)


def inputs(rows=5):
    return torch.arange(rows), torch.tensor([0, 2, rows])


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_module_compiles_whole(mode):
    layer = Layer(0)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager", dynamic=True)
    with mode():
        for rows in (5, 7):
            assert_same_bits(compiled(*inputs(rows)), layer(*inputs(rows)))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_packing_and_unpacking_break_the_graph(mode):
    @torch.compile(backend="eager")
    def pack_on_first_use(x, weight):
        packed = hotops.pack(weight)
        return hotops.linear(x, packed), packed.unpack(), packed

    x = random_values((3, 8))
    with mode():
        for seed in range(2):
            weight = random_values((4, 8), seed=seed)
            result, plain, packed = pack_on_first_use(x, weight)
            assert_same_bits(result, hotops.linear(x, packed))
            assert_same_bits(plain, weight)


def test_weights_of_one_form_share_a_graph():
    counter, x = CompileCounter(), random_values((3, 8))
    compiled = torch.compile(lambda: hotops.linear(x, weight), fullgraph=True, backend=counter)
    for seed, (rows, graphs) in enumerate([(4, 1), (4, 1), (6, 2)]):
        weight = hotops.pack(random_values((rows, 8), seed=seed))
        assert_same_bits(compiled(), hotops.linear(x, weight))
        assert counter.frame_count == graphs


@pytest.mark.parametrize(
    "trace",
    [
        lambda layer: make_fx(layer)(*inputs()),
        lambda layer: torch.export.export(layer, inputs()).module(),
    ],
    ids=["make_fx", "export"],
)
def test_other_tracers(trace):
    layer = Layer(0)
    graph = trace(layer)
    assert_same_bits(graph(*inputs()), layer(*inputs()))


def test_no_tensor_is_taken_for_a_packed_weight():
    packed, x = hotops.pack(torch.ones(4, 8)), torch.ones(3, 8)
    graph = make_fx(lambda x: hotops.linear(x, packed))(x)
    for tensor in (torch.ones(4, 8), torch.tensor([1])):
        with pytest.raises(RuntimeError, match="'weight' stands for a packed weight that is gone"):
            torch.ops.hotops.linear(x, tensor, packed="cpu float32 4 8")
    packed = None
    with pytest.raises(RuntimeError, match="is gone"):
        graph(x)


def test_fake_tensors():
    packed = hotops.pack(torch.ones(6, 8))
    with FakeTensorMode():
        assert hotops.linear(torch.ones(2, 8), packed, activation="gelu_and_mul").shape == (2, 3)
        with pytest.raises(TypeError, match="'weight' is a packed weight"):
            hotops.embedding(torch.arange(2), packed)


@pytest.mark.parametrize("activation", ["none", "silu_and_mul", "gelu_tanh_and_mul"])
def test_pytorchs_implementation(activation):
    x, weight = (random_values((n, 24), torch.bfloat16, n) for n in (3, 10))
    residual = random_values((3, 10 if activation == "none" else 5))
    packed, index = hotops.pack(weight), hotops.TORCH_IMPLEMENTATION
    expected = hotops.linear(x, weight, activation=activation, residual=residual)
    for own in (weight, packed):
        found = hotops.linear(
            x, own, activation=activation, residual=residual, implementation_index=index
        )
        torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-4)
    rows = hotops.unpack_rows(torch.arange(10), packed, implementation_index=index)
    assert isinstance(rows, torch.Tensor)
    assert_same_bits(rows, weight)
    with pytest.raises(TypeError, match="'weight' is a packed weight"):
        hotops.embedding(torch.arange(2), packed, implementation_index=index)
