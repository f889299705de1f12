"""A gradient through a hotops result is an error, and autograd sees every write."""

import weakref

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import hotops
from hotops import _native
from support import assert_same_bits, class_of, random_values
from support.examples import Use, example_of, map_uses
from support.torch_routes import asked_through  # noqa: F401

no_derivatives = pytest.raises(RuntimeError, match="hotops has no derivatives")
every_operator = pytest.mark.parametrize("operator", _native.operator_names())


class Subclass(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return super().__torch_function__(function, types, args, kwargs or {})


def relu_by_replay(x):
    with torch.no_grad(), hotops.record() as graph:
        y = hotops.relu(x)
    graph.replay()
    return y


def relu_into_a_view(x):
    buffer = torch.zeros(2, *x.shape)
    hotops.relu(x, buffer[1])
    return buffer.sum(0)


def relu_in_a_hooked_module(x):
    module = torch.nn.Identity()
    module.register_full_backward_hook(lambda *_: None)
    return hotops.relu(y := module(x * 1), y)


RELUS = {
    "function": hotops.relu,
    "out": lambda x: hotops.relu(x, torch.empty(x.shape)),
    "view": relu_into_a_view,
    "hooked": relu_in_a_hooked_module,
    "in-place": lambda x: hotops.relu(y := x * 1, y),
    "class": lambda x: hotops.Relu(x)(x),
    "subclass": lambda x: hotops.relu(x.as_subclass(Subclass)),
    "replay": relu_by_replay,
    "registered": lambda x: torch.ops.hotops.relu(x),
    "pytorch": lambda x: hotops.relu(x, implementation_index=hotops.TORCH_IMPLEMENTATION),
    "checkpoint": lambda x: checkpoint(hotops.relu, x, use_reentrant=False),
}


@pytest.mark.parametrize("relu", RELUS.values(), ids=RELUS)
def test_the_forward_pass_works_and_the_backward_pass_raises(relu):
    x = random_values((2, 3)).requires_grad_()
    y = relu(x)
    assert_same_bits(y.detach().as_subclass(torch.Tensor), x.detach().relu())
    with no_derivatives:
        torch.autograd.grad((x + y).sum(), x)


def test_compiled_too():
    torch.compiler.reset()

    @torch.compile(backend="aot_eager", fullgraph=True, dynamic=True)
    def block(x, weight):
        hidden, residual = x * 2, x.clone()
        hotops.fused_add_rms_norm(hidden, residual, weight)
        return hotops.mul(hidden, weight) + weight

    x, weight = random_values((2, 4)), torch.ones(4, requires_grad=True)
    y = block(x, weight)
    torch.testing.assert_close(y.detach(), torch.nn.functional.rms_norm(3 * x, (4,), eps=1e-6) + 1)
    with no_derivatives:
        y.sum().backward()


def tensors_of(operator):
    """The example's arguments, and each tensor with its role."""
    found = []

    def take(use: Use):
        found.append((use.role, use.values.clone()))
        return found[-1][1]

    return map_uses(example_of(operator), take), found


@every_operator
def test_every_float_that_is_written_depends_on_every_input(operator):
    arguments, tensors = tensors_of(operator)
    floats = [(role, tensor) for role, tensor in tensors if tensor.is_floating_point()]
    leaves = [tensor.requires_grad_() for role, tensor in floats if role == "input"]
    getattr(hotops, operator)(**arguments)
    for written in (tensor for role, tensor in floats if role != "input"):
        assert written.requires_grad == bool(leaves)
        for leaf in leaves:
            with no_derivatives:
                torch.autograd.grad(written.sum(), leaf)


@every_operator
@pytest.mark.parametrize("form", ["function", "class", "wrapped", "replay"])
def test_what_is_written_gets_a_new_version_and_nothing_else_does(operator, form):
    arguments, tensors = tensors_of(operator)
    if form == "wrapped":
        arguments = {
            name: hotops.from_dlpack(value) if isinstance(value, torch.Tensor) else value
            for name, value in arguments.items()
        }
    function = class_of(operator)(**arguments) if form == "class" else getattr(hotops, operator)
    if form == "replay":
        with hotops.record() as graph:
            function(**arguments)
    before = [tensor._version for _, tensor in tensors]
    graph.replay() if form == "replay" else function(**arguments)
    changed = [tensor._version != old for (_, tensor), old in zip(tensors, before, strict=True)]
    assert changed == [role != "input" for role, _ in tensors]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("index", [None, hotops.TORCH_IMPLEMENTATION])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1:], hotops.from_dlpack])
def test_a_saved_tensor_that_was_overwritten_is_torchs_own_error(mode, index, view):
    weight, x = torch.ones(3, requires_grad=True), torch.full((3,), 2.0)
    loss = (weight * x).sum()
    with mode():
        hotops.mul(part := view(x), part, part, implementation_index=index)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_grad_mode_a_result_is_a_constant(mode):
    x = torch.ones(3, requires_grad=True)
    with mode():
        y = hotops.relu(x)
    (x + y).sum().backward()
    assert x.grad.tolist() == [1, 1, 1]


def test_a_gradient_that_does_not_pass_through_a_call_is_found():
    frozen, head = torch.ones(3, requires_grad=True), torch.ones(3, requires_grad=True)
    (gradient,) = torch.autograd.grad((hotops.add(frozen, frozen) * head).sum(), head)
    assert gradient.tolist() == [2, 2, 2]


def test_a_layer_on_parameters_may_write_its_own_results_and_their_parts():
    weight, norm = torch.nn.Parameter(random_values((8, 4))), torch.nn.Parameter(torch.ones(4))
    with torch.no_grad():
        residual = torch.zeros(3, 4)[1:]

    def layer(x):
        first, second = hotops.linear(x, weight).split(4, dim=-1)
        hotops.fused_add_rms_norm(first, residual, norm)
        return hotops.mul(first, second, second)

    x = random_values((2, 4), seed=1)
    with torch.no_grad():
        expected = layer(x)
        residual.zero_()
    assert_same_bits(layer(x).detach(), expected)


@pytest.mark.parametrize("shape", [(2, 8), (2, 1, 8)])
def test_rotary_embedding_of_the_parts_of_one_product(shape):
    weight, cache = torch.nn.Parameter(random_values((24, 4))), random_values((2, 8), seed=1)

    def layer(x):
        q, k, v = (part.view(shape) for part in hotops.linear(x, weight).split(8, dim=-1))
        hotops.rotary_embedding(torch.arange(2), q, k, cache, 8, True)
        return hotops.add(hotops.mul(q, k.flip(0)), v)

    with torch.no_grad():
        expected = layer(x := random_values((2, 4), seed=2))
    assert_same_bits(layer(x).detach(), expected)


def test_the_history_of_an_output_buffer_does_not_grow():
    weight, out = torch.ones(3, requires_grad=True), torch.empty(3)
    for _ in range(3):
        hotops.relu(weight, out)
    earlier = [node for node, _ in out.grad_fn.next_functions if node is not None]
    assert [node.name() for node in earlier] == ["torch::autograd::AccumulateGrad"]


def test_nor_does_a_caches_and_it_still_reaches_every_leaf():
    first, later = (torch.ones(3, requires_grad=True) for _ in range(2))
    cache, activation = torch.zeros(40, 3), torch.ones(3)
    hotops.copy(first * activation, cache[0])
    saved = weakref.ref(activation)
    del activation
    for row in range(1, 40):
        hotops.copy(later * 2, cache[row])
    assert saved() is None
    with no_derivatives:
        torch.autograd.grad(cache.sum() + first.sum(), first)


def test_a_view_of_a_buffer_whose_history_was_dropped_may_be_written():
    buffer = hotops.relu(torch.ones(2, 3, requires_grad=True))
    row = buffer[1]
    hotops.fill(torch.empty(2, 3), 2, buffer)
    hotops.fill(torch.empty(3), 3, row)
    assert buffer.tolist() == [[2, 2, 2], [3, 3, 3]]
    assert not buffer.requires_grad
    assert hotops.relu(torch.ones(3, requires_grad=True), row)._base.requires_grad


def test_a_replay_follows_its_inputs_new_history():
    x, old, new = torch.ones(3), *(torch.ones(3, requires_grad=True) for _ in range(2))
    with hotops.record() as graph:
        y = hotops.relu(x)
    for source in (old, new):
        x.copy_(source)
        graph.replay()
    history = y.grad_fn
    graph.replay()
    assert y.grad_fn is history
    with no_derivatives:
        torch.autograd.grad(y.sum() + new.sum(), new)


def test_a_graph_of_inference_tensors_replays_in_grad_mode():
    weight = torch.ones(3, requires_grad=True)
    with torch.inference_mode(), hotops.record() as graph:
        y = hotops.relu(weight)
    graph.replay()
    assert y.numpy().tolist() == [1, 1, 1]


def test_at_a_graph_break_the_rules_are_not_compiled():
    torch.compiler.reset()
    weight, x = torch.ones(2, 3, requires_grad=True), torch.ones(3)
    double = hotops.Add(x, x, x)

    def function():
        y = hotops.relu(weight).clone()
        return double(x, x, y[0])

    assert torch.compile(function, backend="aot_eager")().tolist() == [2, 2, 2]


def test_an_overwritten_intermediate_passes_no_stale_gradient():
    x = torch.ones(3, requires_grad=True)
    y = x * 2
    hotops.fill(torch.empty(3), 5, y)
    (x + y).sum().backward()
    assert x.grad.tolist() == [1, 1, 1]
    hotops.fill(torch.empty(1), 5, (y := x * 2)[:1])
    with no_derivatives:
        y.sum().backward()


@pytest.mark.parametrize("name", ["function", "out", "class", "registered", "pytorch"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_a_tangent_is_refused(name, mode):
    x = torch.ones(3)
    with mode(), forward_ad.dual_level():
        assert RELUS[name](x).tolist() == [1, 1, 1]
        with no_derivatives:
            RELUS[name](forward_ad.make_dual(x, x))


@pytest.mark.parametrize("name", ["function", "registered"])
@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x: torch.func.grad(lambda x: f(x).sum())(x),
        lambda f, x: torch.func.jvp(f, (x,), (x,)),
        lambda f, x: torch.func.jacrev(f)(x),
        lambda f, x: torch.func.jacfwd(f)(x),
        lambda f, x: torch.autograd.functional.jacobian(f, x),
    ],
    ids=["grad", "jvp", "jacrev", "jacfwd", "jacobian"],
)
def test_so_is_every_transform_that_differentiates(name, transform):
    with no_derivatives:
        transform(lambda x: RELUS[name](x) + x, torch.ones(3))
