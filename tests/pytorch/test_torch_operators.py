"""torch.ops.hotops, and plain calls under torch's tracers."""

import itertools

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounter
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

import hotops
from hotops import _native
from support import assert_close, assert_same_bits, random_values, run_python
from support.blocks import FORMATS, block_bytes
from support.examples import example_of, map_uses, names_with_role

each_operator = pytest.mark.parametrize("operator", _native.operator_names())


@pytest.fixture(autouse=True)
def forget_compilations():
    yield
    torch.compiler.reset()


def floats(*shape, seed=0):
    return random_values(shape, torch.float32, seed)


def forms_of(operator, **sizes):
    """The example's arguments, and the same without the outputs that can be allocated."""
    from hotops._signatures import SIGNATURES

    example = example_of(operator, **sizes)
    whole = map_uses(example, lambda use: use.values.clone())
    for name in names_with_role(example, "output"):
        whole[name].zero_()
    left_out = [
        p.name for p in SIGNATURES[operator].parameters if p.role == "output" and not p.required
    ]
    return [whole] + [{n: v for n, v in whole.items() if n not in left_out}] * bool(left_out)


def cloned(arguments):
    return tree_map_only(torch.Tensor, torch.clone, arguments)


def tensors_of(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def assert_same_effect(function, reference, arguments):
    ours, theirs = cloned(arguments), cloned(arguments)
    found, expected = tensors_of(function(ours), ours), tensors_of(reference(theirs), theirs)
    for each, other in zip(found, expected, strict=True):
        assert_same_bits(each, other)


def overload_for(operator, arguments):
    packet = getattr(torch.ops.hotops, operator)
    return getattr(packet, torch._C._jit_resolve_packet(f"hotops::{operator}", **arguments))


@each_operator
def test_opcheck(operator):
    for arguments in forms_of(operator):
        results = torch.library.opcheck(overload_for(operator, arguments), (), arguments)
        assert set(results.values()) == {"SUCCESS"}


@each_operator
def test_a_graph_with_symbolic_sizes_serves_other_sizes(operator):
    def calling_with(numbers):
        return lambda tensors: getattr(hotops, operator)(**tensors, **numbers)

    others = forms_of(operator, tokens=7, seed=1)
    for traced, other in zip(forms_of(operator, tokens=5), others, strict=True):
        numbers = {name: value for name, value in other.items() if not tensors_of(value)}
        traced, other = ({n: each[n] for n in each if n not in numbers} for each in (traced, other))

        with_numbers = calling_with(numbers)
        graph = make_fx(with_numbers, tracing_mode="symbolic")(traced)
        assert f"hotops.{operator}" in graph.code
        assert not [g for g in graph.shape_env.guards if str(g.expr).endswith(", 5)")]
        assert_same_effect(graph, with_numbers, other)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_an_output_may_be_strided(backend):
    def call(x, out):
        hotops.relu(x, out[:, :3])
        return hotops.add(x, x, out=out[:, 3::2])

    compiled = torch.compile(call, fullgraph=True, backend=backend)
    assert_same_effect(lambda a: compiled(*a), lambda a: call(*a), [floats(4, 3), floats(4, 9)])


def test_every_operator_compiles_without_a_graph_break():
    names = _native.operator_names()
    calls = [(getattr(hotops, name), form) for name in names for form in forms_of(name)]
    functions = [function for function, _ in calls]

    def call_all(forms):
        return [function(**form) for function, form in zip(functions, forms, strict=True)]

    compiled = torch.compile(call_all, fullgraph=True, backend="eager")
    assert_same_effect(compiled, call_all, [form for _, form in calls])


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_named_padding_in_a_graph_a_class_and_pytorchs_implementation():
    x, weight = floats(2, 9), floats(3, 2, 4, seed=1)

    def call(x, **options):
        return hotops.conv1d(x, weight, padding="same", **options)

    plan = hotops.Conv1d(x, weight, padding="same")
    with pytest.raises(ValueError, match="'padding' is 'valid', expected 'same'"):
        plan(x, weight, padding="valid")
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    by_torch = call(x, implementation_index=hotops.TORCH_IMPLEMENTATION)
    for result in plan(x, weight), compiled(x), by_torch:
        torch.testing.assert_close(result, torch.conv1d(x, weight, padding="same"))


def meta(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def shape_cases():
    x, ints = meta(2, 3, 4), meta(3, dtype=torch.int32)
    for left, right in itertools.product([(4,), (3, 4), (2, 1, 3, 4)], [(4,), (4, 5), (6, 4, 5)]):
        yield "matmul", (meta(*left), meta(*right)), {}
    for dim, keepdim in itertools.product([None, 0, -1, -2], [False, True]):
        yield "argmax", (x, dim, keepdim), {}
    yield "argmax", (meta(), 0, True), {}
    for arguments in (x, 2, 0), (x, 0, -2), (x, 3), (meta(), 1):
        yield "topk", arguments, {}
    for dim, keepdim in itertools.product([None, (), 0, (-1, 0)], [False, True]):
        yield "sum", (x, dim, keepdim), {}
    yield "mean", (meta(), -1), {}
    for padding in "same", "valid", (2, 0):
        yield "conv2d", (x, meta(6, 1, 2, 2)), {"padding": padding, "dilation": 2, "groups": 2}
    yield "convolution", (x, meta(3, 2, 5), None, 3, 1, 2, True, 2, 3), {}
    yield "gemm", (meta(2, 1, 4, 3), meta(6, 4, 5)), {"trans_a": True}
    yield "add", (meta(3, 1), meta(2, 1, 0)), {}
    yield "linear", (meta(4), meta(5, 4, dtype=torch.float16)), {}
    yield "cat", ([meta(0), x, x], -2), {}
    yield "cat", ([meta(0), meta(0)], 3), {}
    yield "softmax", (ints, 0, "bfloat16"), {}
    yield "layer_norm", (x, 4), {}
    yield "fill", (ints, True), {}
    yield "scaled_dot_product_attention", (meta(3, 4), meta(2, 5, 4), meta(6, 1, 5, 7)), {}
    keys = meta(6, 1, 5, 4)
    yield "scaled_dot_product_attention", (x, keys, keys), {"enable_gqa": True}
    yield "flash_attn_varlen_func", (x, x, x, ints, ints, 2, 2), {"return_attn_probs": True}
    yield "flash_attn_with_kvcache", (x[None], keys, keys), {"return_softmax_lse": True}
    yield "top_k_top_p_sampling_from_logits", (meta(2, 9), 3, 0.5, ints), {"seed": 1}
    for name in ("q8_0", "q4_0"):
        yield "quantize", (meta(2, 3, 64), name), {}
    for name in FORMATS:
        yield "dequantize", (meta(2, 3 * block_bytes(name), dtype=torch.uint8), name), {}


def test_the_shape_rules_agree_with_the_kernels():
    def described(results):
        return [(each.shape, each.dtype) for each in tensors_of(results)]

    for operator, arguments, keywords in shape_cases():
        if operator == "flash_attn_with_kvcache":
            arguments = (meta(2, 3, 5, 4), *arguments[1:])
        real = tree_map_only(torch.Tensor, lambda x: torch.zeros_like(x, device="cpu"), arguments)
        function = getattr(hotops, operator)
        expected = described(function(*real, **keywords))
        assert described(function(*arguments, **keywords)) == expected, operator


@pytest.mark.parametrize("operator", ["gelu_and_mul", "tanh", "argmax", "mean"])
def test_one_compilation_serves_every_size(operator):
    function, counter = getattr(hotops, operator), CompileCounter()
    compiled = torch.compile(lambda x: function(x), backend=counter, dynamic=True, fullgraph=True)
    for x in (floats(3, 8), floats(5, 12), floats(9, 4)):
        assert_same_bits(compiled(x), function(x))
    assert counter.frame_count == 1


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.Parameter(floats(16, seed=1))
        self.up = torch.nn.Parameter(floats(48, 16, seed=2))
        self.down = torch.nn.Parameter(floats(16, 24, seed=3))

    def forward(self, x, residual, cache):
        hidden = hotops.add(x, x)
        hotops.fused_add_rms_norm(hidden, residual, self.norm, 1e-5)
        gated = hotops.silu_and_mul(hotops.linear(hidden, self.up))
        hotops.linear(gated, self.down, out=hidden)
        heads = hidden.view(1, -1, 2, 8)
        attended = hotops.flash_attn_with_kvcache(
            heads, cache[0], cache[1], heads, heads, cache_seqlens=2, causal=True
        )
        return hotops.rms_norm(attended.view(-1, 16), self.norm, hidden)


def block_arguments(tokens):
    return floats(tokens, 16), floats(tokens, 16, seed=4), floats(2, 1, 12, 2, 8, seed=5)


def test_inductor_compiles_a_block_whole():
    block = Block()
    # No kernel of its own is needed, so spare it the minute that it spends on probing the compiler.
    options = {"cpp.vec_isa_ok": False, "fx_graph_cache": False}
    compiled = torch.compile(block, fullgraph=True, dynamic=True, options=options)
    assert_same_effect(lambda a: compiled(*a), lambda a: block(*a), block_arguments(3))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_effect(lambda a: compiled(*a), lambda a: block(*a), block_arguments(5))


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    block, tokens = Block(), {0: torch.export.Dim("tokens", max=10)}
    program = torch.export.export(
        block, block_arguments(3), dynamic_shapes=(tokens, tokens, None), strict=strict
    )
    exported = program.run_decompositions({}).module()
    assert_same_effect(lambda a: exported(*a), lambda a: block(*a), block_arguments(7))


def test_make_fx_with_real_tensors_sees_a_write():
    def double(x):
        out = torch.zeros_like(x)
        torch.ops.hotops.add(x, x, out=out)
        return out

    x = floats(4, seed=1)
    assert_same_bits(make_fx(double)(floats(4))(x), 2 * x)


def test_positional_arguments_are_never_the_short_form():
    a, c = floats(3, 3), floats(3, 3, seed=1)
    kept = c.clone()
    assert_close(torch.ops.hotops.gemm(a, a, c), a.double() @ a.double() + c, magnitude=10)
    assert_same_bits(c, kept)


def test_a_number_or_a_tensor_chooses_the_overload():
    x = floats(3)
    for value in (2.5, torch.tensor(2.5)):
        assert torch.ops.hotops.fill(x, value).tolist() == [2.5] * 3
    logits, top_k = floats(2, 9), torch.tensor([1, 1])
    for k, p in itertools.product((1, top_k), (0.5, torch.tensor(0.5))):
        drawn = torch.ops.hotops.top_k_top_p_sampling_from_logits(logits, k, p)
        assert drawn.tolist() == logits.argmax(-1).tolist()


def test_a_keyword_only_setting_has_a_twin_for_numbers():
    logits, draw = floats(2, 9), torch.ops.hotops.top_k_top_p_sampling_from_logits
    plain = make_fx(lambda x: hotops.top_k_top_p_sampling_from_logits(x, 0, 1.0, temperature=0))
    for drawn in (draw(logits, 0, 1.0, min_p_number=1.0), plain(logits)(logits)):
        assert drawn.tolist() == logits.argmax(-1).tolist()
    with pytest.raises(TypeError, match="'min_p' and 'min_p_number' are both given"):
        draw(logits, 0, 1.0, min_p=torch.ones(2), min_p_number=1.0)


def test_autograd_sees_a_write():
    weight, x = floats(4).requires_grad_(), floats(4)
    product = (weight * x).sum()
    torch.ops.hotops.relu(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


@pytest.mark.parametrize("way", [{"device": "meta"}, {}], ids=["traced", "pytorch"])
def test_an_output_is_not_taken_for_a_bias_here_either(way):
    x, weight, out = (torch.ones(shape, **way) for shape in [(2, 4), (3, 4), (2, 3)])
    with pytest.raises(TypeError, match=r"^linear: .*Write bias= or out="):
        hotops.linear(x, weight, out, implementation_index=hotops.TORCH_IMPLEMENTATION)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_nor_is_an_output_of_another_dtype_than_a_new_one(device):
    x, weight, narrow = (
        torch.ones(n, k, device=device).half() for n, k in [(2, 32), (3, 32), (2, 3)]
    )
    blocks = torch.zeros(3, 34, dtype=torch.uint8, device=device)
    with pytest.raises(TypeError, match="Write bias= or out="):
        hotops.quantized_linear(x, blocks, "q8_0", narrow.float())
    with pytest.raises(TypeError, match="Write bias= or out="):
        hotops.linear(x, weight, narrow, residual=narrow.float())
    assert hotops.linear(x.float(), weight, narrow).dtype == torch.float32


def test_a_tracer_gets_hotops_own_errors():
    with FakeTensorMode():
        x = torch.empty(3, 4)
        with pytest.raises(ValueError, match=r"rms_norm: 'weight' has shape \(5,\), expected \(4"):
            hotops.rms_norm(x, torch.empty(5))
        with pytest.raises(ValueError, match="add: 'other' is on meta, expected cpu like 'input'"):
            hotops.add(x, meta(3, 4))
        with pytest.raises(ValueError, match="'stream' cannot be traced"):
            hotops.relu(x, stream=7)
        with pytest.raises(TypeError, match="'other' cannot be traced"):
            hotops.add(x, np.ones((3, 4), np.float32))
        with pytest.raises(TypeError, match="'beta' is given without 'c'"):
            hotops.gemm(x, x.T, x[:, :3], beta=1.0)


def test_what_cannot_be_traced_still_runs_in_a_compiled_function():
    def call(x, array):
        return hotops.relu(x, stream=0) + 1, hotops.relu(array)

    x = floats(4)
    ours, array = torch.compile(call, backend="eager")(x, x.numpy())
    assert_same_bits(ours, x.relu() + 1)
    assert_same_bits(array, x.relu())


def test_hotops_alone_imports_no_torch_and_links_to_none():
    run_python("""
        import sys, numpy, hotops
        hotops.relu(numpy.ones(2))
        assert "torch" not in sys.modules and "libtorch" not in open("/proc/self/maps").read()
    """)
