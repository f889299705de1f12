"""hotops.torch.patch, against the same transformers model without it."""

import copy
import gc
import inspect
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import transformers
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

import hotops
from support.llama_models import assert_within_rounding, load_reference, random_tokens, write_model
from support.patching import CALLS, SIZES, TOKENS, attributes, hotops_calls

FAMILIES = {
    "llama": {"attention_bias": True, "mlp_bias": True},
    "mistral": {"sliding_window": 5},
    "qwen2": {},
    "qwen3": {},
}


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


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_same_logits(integration, tmp_path, family):
    plain = load_reference(write_model(tmp_path, family, **SIZES | FAMILIES[family]))
    patched = integration.patch(copy.deepcopy(plain))
    with torch.no_grad():
        assert hotops_calls(lambda: patched(TOKENS)) == CALLS + 4 * (family == "qwen3")
    for prompts in [random_tokens(9)], [random_tokens(9), random_tokens(3, seed=1)]:
        for cache in "dynamic", "static":
            options = {"cache_implementation": cache, "disable_compile": True}
            found, expected = (greedy(model, prompts, **options) for model in (patched, plain))
            assert_within_rounding(torch.stack(found.logits), torch.stack(expected.logits))


ROUTED = {"moe_intermediate_size": 20, "num_experts_per_tok": 2}
GROUPED = ROUTED | {
    "n_routed_experts": 4,
    "first_k_dense_replace": 1,
    "n_group": 1,
    "topk_group": 1,
}
LATENT = {"q_lora_rank": 16, "kv_lora_rank": 16, "qk_rope_head_dim": 12, "num_key_value_heads": 6}
ALL = {"linear", "rms_norm", "mul", "scaled_dot_product_attention"}
OTHER_FAMILIES = {
    "mixtral": ({"num_local_experts": 4}, ALL | {"grouped_linear"}),
    "qwen3_moe": (ROUTED | {"num_experts": 4}, ALL | {"grouped_linear"}),
    "gemma2": ({}, ALL - {"scaled_dot_product_attention"}),
    "gemma3_text": ({"sliding_window": 5}, ALL),
    "phi3": ({"pad_token_id": 0, "partial_rotary_factor": 0.5}, ALL),
    "granite": ({"attention_multiplier": 0.2}, ALL),
    "smollm3": ({"pad_token_id": 0, "no_rope_layer_interval": 2}, ALL),
    "olmo2": ({}, ALL),
    "glm4_moe": (GROUPED, ALL | {"grouped_linear"}),
    "gpt_oss": ({"num_local_experts": 5}, {"linear", "rms_norm", "grouped_linear"}),
    "deepseek_v3": (GROUPED | LATENT, ALL - {"mul"} | {"grouped_linear"}),
    "afmoe": (ROUTED | {"num_experts": 4}, ALL | {"grouped_linear"}),  # it names attention's mask
    "cohere": ({}, ALL - {"mul", "rms_norm"}),
}


@pytest.mark.parametrize("family", OTHER_FAMILIES)
def test_other_families_are_known_by_their_code(integration, monkeypatch, tmp_path, family):
    settings, expected_operators = OTHER_FAMILIES[family]
    plain = load_reference(write_model(tmp_path, family, **SIZES | settings))
    patched, ran = integration.patch(copy.deepcopy(plain)), set()

    def noted(name, operator, *args, **kwargs):
        result = operator(*args, **kwargs)
        ran.add(name)
        return result

    for name in ALL | {"grouped_linear"}:
        monkeypatch.setattr(hotops, name, partial(noted, name, getattr(hotops, name)))
    prompts = [random_tokens(9), random_tokens(3, seed=1)]
    found, expected = (greedy(model, prompts, 3) for model in (patched, plain))
    assert_within_rounding(torch.stack(found.logits), torch.stack(expected.logits))
    assert ran == expected_operators


@torch.no_grad()
def test_experts_run_on_hotops_unless_their_implementation_is_replaced(integration, monkeypatch):
    config = transformers.MixtralConfig(
        vocab_size=9, hidden_size=32, intermediate_size=16, num_hidden_layers=1
    )
    config.num_attention_heads = config.num_key_value_heads = 2
    experts = transformers.MixtralModel(config).eval().layers[0].mlp.experts
    arguments = torch.randn(3, 32), torch.tensor([[0, 1], [7, 0], [2, 3]]), torch.rand(3, 2)
    expected = experts(*arguments)
    integration._forward.install(experts)
    assert hotops_calls(lambda: experts(*arguments)) == 4
    torch.testing.assert_close(experts(*arguments), expected)
    registry = transformers.integrations.moe.ALL_EXPERTS_FUNCTIONS
    monkeypatch.setitem(registry._local_mapping, config._experts_implementation, lambda *_: "own")
    assert experts(*arguments) == "own"


@torch.no_grad()
@pytest.mark.parametrize(
    "make",
    [
        lambda: transformers.models.llama.modeling_llama.LlamaRMSNorm(8),
        lambda: transformers.models.gemma2.modeling_gemma2.Gemma2RMSNorm(8),
        torch.nn.SiLU,
    ],
)
def test_results_have_the_originals_strides(integration, make):
    plain, patched, x = make(), make(), torch.randn(2, 8, 3, 8)
    integration._forward.install(patched)
    for view in x, x.transpose(1, 2), x.transpose(1, 3), x.transpose(1, 2)[:, :2]:
        assert hotops_calls(partial(patched, view)) > 0
        torch.testing.assert_close(patched(view), plain(view), check_stride=True)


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
def test_nothing_but_the_modules_changes_and_unpatching_restores_them(integration, llama):
    def surroundings():
        names = vars(transformers.models.llama.modeling_llama)
        rotate = names["apply_rotary_pos_emb"]
        classes = [dict(vars(type(module))) for module in model.modules()]
        registries = ALL_ATTENTION_FUNCTIONS, transformers.AttentionMaskInterface()
        return (
            copy.deepcopy(vars(model.config)),
            classes,
            *map(dict, (names, vars(rotate), *registries)),
        )

    model = copy.deepcopy(llama)
    expected, outside, inside = model(TOKENS).logits, surroundings(), attributes(model)
    assert integration.patch(integration.patch(model)) is model
    assert hotops_calls(lambda: model(TOKENS)) == CALLS
    assert surroundings() == outside
    assert repr(model) == repr(llama)
    for ours, theirs in zip(model.modules(), llama.modules(), strict=True):
        assert inspect.signature(ours.forward) == inspect.signature(theirs.forward)
    assert integration.unpatch(integration.unpatch(model)) is model
    assert attributes(model) == inside
    assert b"hotops" not in pickle.dumps(model).replace(model.name_or_path.encode(), b"")
    assert torch.equal(model(TOKENS).logits, expected)


@torch.no_grad()
def test_models_that_share_a_config_are_patched_apart(integration, llama):
    config = copy.deepcopy(llama.config)
    first, second = (transformers.LlamaForCausalLM(config).eval() for _ in range(2))
    assert first.config is second.config
    integration.patch(first)
    assert hotops_calls(lambda: second(TOKENS)) == 0
    integration.unpatch(integration.patch(second))
    assert hotops_calls(lambda: first(TOKENS)) == CALLS


@torch.no_grad()
def test_any_part_can_be_unpatched(integration, llama):
    model = integration.patch(copy.deepcopy(llama))
    integration.unpatch(model.model)
    assert hotops_calls(lambda: model(TOKENS)) == 1


@torch.no_grad()
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_patched_and_stands_alone(integration, llama, clone):
    source = integration.patch(copy.deepcopy(llama))
    model = clone(source)
    for parameter in source.parameters():
        parameter.zero_()
    integration.unpatch(source)
    assert hotops_calls(lambda: model(TOKENS)) == CALLS
    assert_within_rounding(model(TOKENS).logits, llama(TOKENS).logits)
    assert attributes(integration.unpatch(model)) == attributes(source)


@torch.no_grad()
@pytest.mark.parametrize("clone", [copy.copy, lambda module: module._replicate_for_data_parallel()])
def test_a_shallow_copy_uses_its_own_weights(integration, llama, clone):
    model, x = integration.patch(copy.deepcopy(llama)), torch.ones(SIZES["hidden_size"])
    head = clone(model.lm_head)
    head._parameters = {"weight": -model.lm_head.weight, "bias": None}
    assert hotops_calls(lambda: head(x)) == 1
    assert_within_rounding(head(x), -llama.lm_head(x))


def test_the_weights_are_freed_with_the_model(integration, llama):
    gc.disable()
    try:
        model = integration.patch(copy.deepcopy(llama))
        weights, forward = list(map(weakref.ref, model.parameters())), model.lm_head.forward
        del model
        assert all(weight() is None for weight in weights)
    finally:
        gc.enable()
    with pytest.raises(ReferenceError, match="module is gone"):
        forward(torch.ones(SIZES["hidden_size"]))


@torch.no_grad()
def test_it_saves_what_the_original_saves(integration, llama, tmp_path):
    def files(model, folder):
        model.save_pretrained(folder)
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    model = integration.patch(copy.deepcopy(llama))
    assert files(model, tmp_path / "patched") == files(copy.deepcopy(llama), tmp_path / "plain")
    halved = {name: tensor / 2 for name, tensor in model.state_dict().items()}
    plain = copy.deepcopy(llama)
    for each in model, plain:
        each.load_state_dict(halved, assign=True)
    assert_within_rounding(model(TOKENS).logits, plain(TOKENS).logits)


def test_each_thread_has_its_own_modes(integration, llama):
    def run(model, is_training):
        with torch.set_grad_enabled(is_training):
            logits = model(TOKENS).logits
        return torch.autograd.grad(logits.sum(), model.lm_head.weight)[0] if is_training else logits

    model, modes = integration.patch(copy.deepcopy(llama)), [False, True] * 8
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(run, [model] * len(modes), modes))
    for found, mode in zip(results, modes, strict=True):
        assert_within_rounding(found, run(llama, mode))


@torch.no_grad()
def test_a_default_device_costs_nothing(integration, llama):
    model = integration.patch(copy.deepcopy(llama))
    with torch.device("cpu"):
        assert hotops_calls(lambda: model(TOKENS)) == CALLS


def test_another_kind_of_model_is_refused_unchanged(integration):
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=9)
    for model, found in (transformers.GPT2Model(config), "gpt2"), (torch.nn.Linear(2, 2), "Linear"):
        before = attributes(model)
        with pytest.raises(TypeError, match=f"^patch: 'model' is .*{found}.*expected"):
            integration.patch(model)
        assert attributes(model) == before


def test_a_pickle_of_a_model_that_the_first_release_patched_opens(llama):
    stored = copy.deepcopy(llama)
    stored.config._attn_implementation = "hotops"
    data = pickle.dumps(stored, protocol=2)
    swapped = [torch.nn.Linear, type(llama.model.norm), type(llama.model.rotary_emb)]
    for cls in [*swapped, type(llama.model.layers[0].mlp)]:
        name = f"{cls.__module__}\n{cls.__name__}\n".encode()
        assert name in data
        data = data.replace(name, f"hotops.torch._modules\nHotops{cls.__name__}\n".encode())
    opened = pickle.loads(data)
    assert list(map(type, opened.modules())) == list(map(type, llama.modules()))
    with torch.no_grad():
        assert hotops_calls(lambda: opened(TOKENS)) > 0
        assert_within_rounding(opened(TOKENS).logits, llama(TOKENS).logits)


def test_a_patched_layer_can_be_recorded(integration, llama):
    head, x = integration.patch(copy.deepcopy(llama)).lm_head, torch.ones(1, SIZES["hidden_size"])
    with torch.no_grad():
        with hotops.record() as graph:
            y = head(x)
        x.neg_()
        graph.replay()
        assert_within_rounding(y, llama.lm_head(x))
