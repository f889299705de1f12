"""A patched model does what the original does under torch's hooks, modes and tools."""

import copy
import functools
import pickle
import types

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.nn.utils import parametrizations, parametrize, prune
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS
from transformers.models.llama import modeling_llama

from support.llama_models import load_reference, write_model
from support.patching import CALLS, SIZES, TOKENS, attributes, hotops_calls

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)

X, Y = torch.randn(2, 1, 6, SIZES["hidden_size"], generator=torch.Generator().manual_seed(0))
MASK = torch.ones(1, 1, 6, 6, dtype=torch.bool).tril()
USES, CHANGES = [], []


def collect(into):
    return lambda function: into.append(pytest.param(function, id=function.__name__)) or function


use, change = collect(USES), collect(CHANGES)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return load_reference(
        write_model(tmp_path_factory.mktemp("llama"), attention_bias=True, **SIZES)
    )


@pytest.fixture(autouse=True)
def no_grad():
    with torch.no_grad():
        yield


def assert_same(found, expected):
    if isinstance(expected, torch.Tensor):
        assert type(found) is type(expected)
        tolerance = 5e-5 * expected.abs().max().item()
        torch.testing.assert_close(found, expected, rtol=0, atol=tolerance)
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == expected


def logits(model, **options):
    return model(TOKENS, **options).logits


def from_embeddings(model):
    return lambda x: model(inputs_embeds=x, attention_mask=MASK, use_cache=False).logits


def first_layer(model):
    return model.model.layers[0]


class Whole(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return from_embeddings(self.model)(x)


# Ways to use a model. Each returns what it saw.


@use
def function_mode(model):
    class Listing(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return func(*args, **kwargs or {})

    seen = []
    with torch.device("cpu"), Listing():
        return logits(model), seen


@use
def dispatch_mode(model):
    class Listing(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(str(func))
            return func(*args, **kwargs or {})

    seen = []
    with Listing():
        return logits(model), seen


@use
def flop_counter(model):
    with FlopCounterMode(display=False) as counter:
        logits(model)
    return counter.get_flop_counts()


@use
def autocast(model):
    with torch.autocast("cpu", torch.bfloat16):
        return logits(model)


@use
def global_hooks(model):
    def before(module, _):
        seen.append(type(module).__name__)

    def after(module, _, made):
        return made * 0.9 if isinstance(made, torch.Tensor) else None

    seen, hooks = [], nn.modules.module
    with hooks.register_module_forward_pre_hook(before), hooks.register_module_forward_hook(after):
        return logits(model), seen


@use
def hooks_that_keep_tensors(model):
    def keep(name, _, given, made):
        seen.append([name, *(x for x in (*given, made) if isinstance(x, torch.Tensor))])

    seen = []
    for name, module in model.named_modules():
        module.register_forward_hook(functools.partial(keep, name))
    return logits(model), seen


@use
@torch.enable_grad()
def backward_hooks(model):
    def halve(_, inputs, outputs):
        seen.append(outputs[0])
        return (inputs[0] / 2,)

    seen, layer = [], first_layer(model)
    for module in layer.mlp.act_fn, layer.mlp.up_proj, layer.input_layernorm:
        module.register_full_backward_hook(halve)
    model(TOKENS, labels=TOKENS).loss.backward()
    return seen, [parameter.grad for parameter in model.parameters()]


@use
@torch.enable_grad()
def gradient_of_each_parameter_alone(model):
    def gradient(parameter):
        model.requires_grad_(False)
        parameter.requires_grad_()
        return torch.autograd.grad(logits(model).square().sum(), parameter)

    return [gradient(parameter) for parameter in first_layer(model).parameters()]


@use
@torch.enable_grad()
def gradients_of_mask_and_rotation(model):
    def gradient(leaf, **options):
        leaf.requires_grad_()
        return torch.autograd.grad(logits(model, **options).square().sum(), leaf)

    mask = torch.zeros(1, 1, 6, 6)
    model.requires_grad_(False)
    cos, sin = model.model.rotary_emb(X, torch.arange(6)[None])
    model.model.rotary_emb.register_forward_hook(lambda *_: (cos, sin))
    return gradient(mask, attention_mask=mask), gradient(sin), gradient(cos)


@use
@torch.enable_grad()
def checkpointing_with_dropout(model):
    first_layer(model).self_attn.attention_dropout = 0.5
    model.train().gradient_checkpointing_enable({"use_reentrant": True})
    model(TOKENS, labels=TOKENS, use_cache=False).loss.backward()
    return first_layer(model).self_attn.v_proj.weight.grad


@use
def forward_mode(model):
    model.set_attn_implementation("eager")  # torch's fused attention has no forward derivative
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(from_embeddings(model)(forward_ad.make_dual(X, Y))).tangent


@use
def transforms(model):
    run, mlp = from_embeddings(model), first_layer(model).mlp
    return (
        torch.func.grad(lambda x: run(x).square().sum())(X),
        torch.func.jvp(mlp, (X,), (Y,)),
        torch.vmap(mlp)(X),
        torch.func.functionalize(mlp)(X),
    )


@use
def functional_call(model):
    halved = {name: parameter / 2 for name, parameter in model.named_parameters()}
    return torch.func.functional_call(model, halved, (TOKENS,)).logits, logits(model)


@use
def jit(model):
    mlp = first_layer(model).mlp
    scripted = torch.jit.script(nn.Sequential(model.model.norm, mlp.up_proj, mlp.act_fn))
    return torch.jit.trace(Whole(model), X, check_trace=False)(Y), scripted(Y)


@use
def fx(model):
    layer = first_layer(model)
    graphs = (
        make_fx(Whole(model))(X),
        torch.fx.symbolic_trace(nn.Sequential(layer.input_layernorm, layer.mlp)),
    )
    return [(graph(Y), graph.code) for graph in graphs]


@use
def export(model):
    layer = first_layer(model)
    programs = [
        torch.export.export(Whole(model), (X,)),
        torch.export.export(nn.Sequential(layer.input_layernorm, layer.mlp), (X,), strict=True),
    ]
    return [
        (each.module()(Y), [str(node.target) for node in each.graph.nodes], list(each.state_dict))
        for each in programs
    ]


@use
def compile_whole(model):
    torch.compiler.reset()
    return logits(torch.compile(model, fullgraph=True, backend="eager"), use_cache=False)


@use
def compile_parts(model):
    def backend(graph, _):
        graphs.append([node.target for node in graph.graph.nodes if node.op == "call_function"])
        return graph

    torch.compiler.reset()
    graphs = []
    for layer in model.model.layers:
        layer.compile(fullgraph=True, backend=backend)
    model.model.norm.forward = torch.compile(model.model.norm.forward, backend=backend)
    model.lm_head = torch.compile(model.lm_head, fullgraph=True, backend=backend)
    return logits(model, use_cache=False), graphs


@use
def attention_weights(model):
    none = model(TOKENS, output_attentions=True).attentions
    model.set_attn_implementation("eager")
    asked = model(TOKENS, output_attentions=True, output_hidden_states=True)
    model.config.output_attentions = True
    return none, asked.attentions, asked.hidden_states, model(TOKENS).attentions


@use
def masks_and_their_errors(model):
    with pytest.raises(RuntimeError) as error:
        logits(model, attention_mask=torch.zeros(1, 1, 6, 5))
    masks = X[None, :, :, :6], X[None, :, :, :6] > 0
    return str(error.value), [logits(model, attention_mask=mask) for mask in masks]


@use
def the_meta_device(model):
    made = first_layer(model).mlp.to("meta")(X.to("meta"))
    return made.device, made.shape


@use
def a_subclass_as_input(model):
    return from_embeddings(model)(X.as_subclass(Doubling))


@pytest.mark.parametrize("look", USES)
def test_use(integration, llama, look):
    def seen(model):
        torch.manual_seed(0)
        return look(model)

    assert_same(seen(integration.patch(copy.deepcopy(llama))), seen(copy.deepcopy(llama)))


# Ways to change a model, before or after `patch`.


class Doubling(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        return result * 2 if func is functional.linear else result


class Adapted(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base_layer = base
        self.down = nn.Linear(base.in_features, 2, bias=False)
        self.up = nn.Linear(2, base.out_features, bias=False)

    def forward(self, x):
        return self.base_layer(x).add_(self.up(self.down(x)))


def scaled(module, *args, **kwargs):
    made = module._old_forward(*args, **kwargs)
    return made * 0.9 if isinstance(made, torch.Tensor) else made


def halved(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        made = function(*args, **kwargs)
        return made / 2 if isinstance(made, torch.Tensor) else (made[0] / 2, *made[1:])

    return wrapper


@change
def hooks(model, _):
    def edit_rotation(_, args, kwargs):
        cos, sin = kwargs["position_embeddings"]
        cos.data[..., 1] = 0
        sin[..., -1].neg_()

    first_layer(model).mlp.act_fn.register_forward_pre_hook(lambda _, given: given[0] + 1)
    model.model.layers[1].register_forward_pre_hook(edit_rotation, with_kwargs=True)


@change
def quantize_dynamic(model, _):
    torch.ao.quantization.quantize_dynamic(model, {nn.Linear}, torch.float16, inplace=True)
    assert not any(type(module) is nn.Linear for module in model.modules())


@change
def parametrized(model, _):
    layer = first_layer(model)
    parametrize.register_parametrization(layer.input_layernorm, "weight", nn.Tanh())
    parametrizations.spectral_norm(layer.mlp.up_proj).train()  # each read of the weight changes it
    parametrizations.weight_norm(layer.mlp.down_proj)
    parametrize.register_parametrization(model.lm_head, "weight", nn.Tanh())
    parametrize.remove_parametrizations(model.lm_head, "weight")


@change
def pruned_and_normed(model, _):
    layer = first_layer(model)
    prune.l1_unstructured(layer.mlp.up_proj, "weight", 0.5)
    prune.l1_unstructured(layer.self_attn.q_proj, "bias", 0.5)
    nn.utils.weight_norm(layer.mlp.down_proj).weight_g.mul_(2)


@change
def unusual_weights(model, _):
    layer = first_layer(model)
    for module, convert in [
        (model.lm_head, lambda weight: weight.as_subclass(Doubling)),
        (layer.mlp.up_proj, torch.Tensor.to_sparse),
        (layer.mlp.gate_proj, torch.Tensor.to_sparse_csr),
        (layer.mlp.down_proj, torch._neg_view),
        (layer.input_layernorm, torch.Tensor.bfloat16),
        (layer.post_attention_layernorm, lambda weight: weight[:1]),
    ]:
        module.weight = nn.Parameter(convert(module.weight.data))


@change
def adapters(model, _):
    attention = first_layer(model).self_attn
    attention.q_proj, attention.v_proj = Adapted(attention.q_proj), Adapted(attention.v_proj)


@change
def another_activation(model, _):
    first, second = (layer.mlp for layer in model.model.layers)
    first.act_fn, second.act_fn = nn.GELU(), nn.SiLU(inplace=True)
    second.act_fn.register_forward_hook(lambda _, given, made: given[0] + made)


@change
def forward_kept_in_an_attribute(model, _=None):
    for module in first_layer(model).modules():
        module._old_forward = module.forward
        wrapper = functools.partial(scaled, module)
        module.forward = functools.update_wrapper(wrapper, module._old_forward)


@change
def forward_kept_in_a_closure(model, _):
    layer = first_layer(model)
    for module in layer.self_attn, layer.input_layernorm, model.lm_head:
        module.forward = halved(module.forward)


@change
def forward_bound_again(model, _):
    module = first_layer(model).mlp.up_proj
    module.forward = types.MethodType(halved(module.forward.__func__), module)


@change
def another_class(model, _):
    model.lm_head.__class__ = type("Halved", (nn.Linear,), {"forward": halved(nn.Linear.forward)})


@change
def another_rotation_kernel(model, _):
    for function in vars(first_layer(model).self_attn).get("_kernel_funcs", {}).values():
        function.forward = types.MethodType(lambda _, q, k, cos, sin: (q, k), function)


@change
def another_attention(model, monkeypatch):
    monkeypatch.setitem(
        ALL_ATTENTION_FUNCTIONS._global_mapping, "sdpa", halved(ALL_ATTENTION_FUNCTIONS["sdpa"])
    )


for owner, name in [
    (nn.Linear, "forward"),
    (modeling_llama.LlamaRMSNorm, "forward"),
    (modeling_llama.LlamaAttention, "forward"),
    (modeling_llama, "apply_rotary_pos_emb"),
    (modeling_llama, "rotate_half"),
    (functional, "linear"),
    (functional, "silu"),
    (functional, "scaled_dot_product_attention"),
]:

    def replace(_, monkeypatch, owner=owner, name=name):
        monkeypatch.setattr(owner, name, halved(getattr(owner, name)))

    CHANGES.append(pytest.param(replace, id=f"replaced_{owner.__name__.split('.')[-1]}.{name}"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("alter", CHANGES)
def test_change_before_or_after(integration, llama, alter):
    def seen(before, after):
        torch.manual_seed(0)
        with pytest.MonkeyPatch.context() as monkeypatch:
            model = before(copy.deepcopy(llama))
            alter(model, monkeypatch)
            patched = logits(after(model))
            integration.unpatch(model)
            assert hotops_calls(lambda: logits(model)) == 0
            return patched, logits(model), attributes(model)[-1][1]

    def leave(model):
        return model

    expected = seen(leave, leave)
    assert_same(seen(integration.patch, leave), expected)
    assert_same(seen(leave, integration.patch), expected)


@pytest.mark.parametrize("is_patched_first", [False, True])
def test_a_wrapped_forward_stays_fast_through_copies(integration, llama, is_patched_first):
    model, steps = copy.deepcopy(llama), [forward_kept_in_an_attribute, integration.patch]
    for step in reversed(steps) if is_patched_first else steps:
        step(model)
    for each in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert hotops_calls(functools.partial(logits, each)) == CALLS
        assert_same(logits(each), logits(model))
    integration.unpatch(model)
    assert all(module._old_forward.__self__ is module for module in first_layer(model).modules())


def test_a_deep_copy_of_a_parametrized_module_uses_its_own_weights(integration, llama):
    head = integration.patch(copy.deepcopy(llama)).lm_head
    parametrize.register_parametrization(head, "weight", nn.Tanh())
    twin, expected = copy.deepcopy(head), head(X)
    head.parametrizations.weight.original.zero_()
    assert torch.equal(twin(X), expected)


def test_nested_tensors(integration, llama):
    nested = torch.nested.nested_tensor([X[0], Y[0, :2]])
    found, expected = (m.lm_head(nested) for m in (integration.patch(copy.deepcopy(llama)), llama))
    assert_same(found.unbind(), expected.unbind())
