"""hotops.torch.patch, against the same transformers model without it."""

import copy
import pickle

import pytest
import torch
import transformers
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import hotops
from support.llama_models import assert_within_rounding, load_reference, random_tokens, write_model

FAMILIES = {
    "llama": {"attention_bias": True, "mlp_bias": True},
    "mistral": {"sliding_window": 5},
    "qwen2": {},
    "qwen3": {},
}
SIZES = {"hidden_size": 48}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return load_reference(write_model(tmp_path_factory.mktemp("llama"), **SIZES))


def padded(prompts):
    width = max(map(len, prompts))
    return {
        "input_ids": torch.tensor([[0] * (width - len(each)) + each for each in prompts]),
        "attention_mask": torch.tensor(
            [[0] * (width - len(each)) + [1] * len(each) for each in prompts]
        ),
    }


def greedy(model, prompts, tokens=8, **options):
    return model.generate(
        **padded(prompts),
        max_new_tokens=tokens,
        min_new_tokens=tokens,
        do_sample=False,
        pad_token_id=0,
        output_logits=True,
        return_dict_in_generate=True,
        **options,
    )


def hotops_calls(action):
    def total():
        info = hotops.cache_info()
        return info.hot_hits + info.table_hits + info.misses

    before = total()
    action()
    return total() - before


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_same_logits(integration, tmp_path, family):
    plain = load_reference(write_model(tmp_path, family, **SIZES | FAMILIES[family]))
    patched = integration.patch(copy.deepcopy(plain))
    for prompts in [random_tokens(9)], [random_tokens(9), random_tokens(3, seed=1)]:
        for cache in "dynamic", "static":
            options = {"cache_implementation": cache, "disable_compile": True}
            found, expected = (greedy(model, prompts, **options) for model in (patched, plain))
            assert_within_rounding(torch.stack(found.logits), torch.stack(expected.logits))


def test_a_real_model_gives_the_same_greedy_tokens(integration, checkpoint):
    model, tokenizer = (
        load_reference(checkpoint),
        transformers.AutoTokenizer.from_pretrained(checkpoint),
    )
    texts = ["The capital of France is", "Once upon a time, in a small village by the sea,", "Hi"]
    prompts = [tokenizer(text).input_ids for text in texts]
    expected = [greedy(model, batch, 16).sequences.tolist() for batch in (prompts[:1], prompts)]
    integration.patch(model)
    assert [greedy(model, b, 16).sequences.tolist() for b in (prompts[:1], prompts)] == expected


@torch.no_grad()
def test_unpatching_restores_the_classes_and_the_bits(integration, llama):
    model, tokens = copy.deepcopy(llama), torch.tensor([random_tokens(6)])
    assert integration.patch(integration.patch(model)) is model
    # A layer has two norms, seven products, two calls to activate, a rotation and attention.
    assert hotops_calls(lambda: model(tokens)) == 2 * 13 + 2
    assert hotops_calls(lambda: llama(tokens)) == 0
    assert integration.unpatch(model) is model
    assert list(map(type, model.modules())) == list(map(type, llama.modules()))
    assert model.config._attn_implementation == llama.config._attn_implementation
    assert torch.equal(model(tokens).logits, llama(tokens).logits)


def test_gradients_still_flow(integration, llama):
    tokens, gradients = torch.tensor([random_tokens(6)]), []
    for model in copy.deepcopy(llama), integration.patch(copy.deepcopy(llama)):
        model(tokens, labels=tokens).loss.backward()
        gradients.append([parameter.grad for parameter in model.parameters()])
    torch.testing.assert_close(*gradients)


@torch.no_grad()
def test_it_pickles_saves_and_compiles_whole(integration, llama, tmp_path):
    model, tokens = integration.patch(copy.deepcopy(llama)), torch.tensor([random_tokens(6)])
    expected = llama(tokens).logits
    model.save_pretrained(tmp_path)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    for each in pickle.loads(pickle.dumps(model)), load_reference(tmp_path), compiled:
        assert_within_rounding(each(tokens, use_cache=False).logits, expected)


@torch.no_grad()
@pytest.mark.parametrize("lengths", [[6], [6, 3]])
def test_attention_weights_can_be_asked_for(integration, llama, lengths):
    plain, inputs = copy.deepcopy(llama), padded([random_tokens(n) for n in lengths])
    plain.set_attn_implementation("eager")
    patched = integration.patch(copy.deepcopy(plain))
    found, expected = (m(**inputs, output_attentions=True).attentions for m in (patched, plain))
    assert_within_rounding(torch.stack(found), torch.stack(expected))
    plain.config.output_attentions = True
    assert len(integration.patch(plain)(**inputs).attentions) == len(expected)


@torch.no_grad()
def test_hooks_still_have_their_effect(integration, llama):
    model, tokens = copy.deepcopy(llama), torch.tensor([random_tokens(6)])
    model.model.layers[0].mlp.act_fn.register_forward_pre_hook(lambda _, given: given[0] + 1)
    model.model.rotary_emb.register_forward_hook(lambda _, __, made: (made[0].neg_(), made[1]))
    expected = model(tokens).logits
    assert_within_rounding(integration.patch(model)(tokens).logits, expected)


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchs_transforms_see_the_original(integration, llama):
    plain, patched = (
        m.model.layers[0].mlp for m in (llama, integration.patch(copy.deepcopy(llama)))
    )
    x, y = torch.randn(2, 3, SIZES["hidden_size"], generator=torch.Generator().manual_seed(0))
    for traced in make_fx(patched)(x), torch.jit.trace(patched, x), torch.vmap(patched):
        assert_within_rounding(traced(y), plain(y))
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, y)
        assert_within_rounding(*(forward_ad.unpack_dual(m(dual)).tangent for m in (patched, plain)))


def test_another_kind_of_model_is_refused_unchanged(integration):
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=9)
    for model, found in (transformers.GPT2Model(config), "gpt2"), (torch.nn.Linear(2, 2), "Linear"):
        classes = list(map(type, model.modules()))
        with pytest.raises(TypeError, match=f"^patch: 'model' is .*{found}.*expected"):
            integration.patch(model)
        assert list(map(type, model.modules())) == classes
