"""Small random models give transformers' logprobs, on one rank and on two."""

import pytest
import vllm

from support.gguf_models import write_gguf
from support.llama_models import (
    BLOCK_SIZES,
    load_reference,
    random_tokens,
    reference_logits,
    write_model,
)
from support.serving import all_logprobs, generate, in_engine, logprob_error

WINDOW = {"sliding_window": 20}
FAMILIES = {
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {},
    "qwen3_moe": {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 38},
    "mixtral": {"num_local_experts": 5, "num_experts_per_tok": 2} | WINDOW,
    "gemma2": {"attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 20} | WINDOW,
}
RANKS = {
    "one": {},
    "tensor": {"tensor_parallel_size": 2},
    "pipeline": {"pipeline_parallel_size": 2},
}
# With steps of 32 tokens, prompts are cut, share steps with decodes, and span blocks.
PROMPTS = [random_tokens(length, seed=length) for length in (3, 70, 33)]
STEPS = {"max_num_batched_tokens": 32, "max_num_seqs": 4}
NEW_TOKENS = 6
LAYER_CALLS = ["rotary_embedding", "reshape_and_cache_flash", "flash_attn_varlen_func"]


def run(model, **options):
    return in_engine(model, lambda e: all_logprobs(e, PROMPTS, NEW_TOKENS), **STEPS | options)


def reference_of(folder):
    reference = load_reference(folder)
    reference.set_attn_implementation("eager")  # the others drop Gemma's soft cap
    return reference


@pytest.mark.parametrize("ranks", RANKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_logprobs_and_calls(tmp_path, family, ranks):
    folder = write_model(tmp_path, family, **FAMILIES[family])
    results, calls_by_rank = run(folder, **RANKS[ranks])
    assert logprob_error(results, reference_of(folder)) < 2e-5

    assert len(calls_by_rank) == (1 if ranks == "one" else 2)
    has_experts = family in ("qwen3_moe", "mixtral")
    for calls in calls_by_rank:
        layers = calls["flash_attn_varlen_func"]  # over all steps
        assert layers >= NEW_TOKENS
        assert [calls[name] for name in LAYER_CALLS] == [layers] * 3
        norms = 4 if family in ("qwen3", "qwen3_moe", "gemma2") else 2
        assert calls.get("rms_norm", 0) + calls["fused_add_rms_norm"] >= norms * layers
        assert calls["linear"] >= (3 if has_experts else 4) * layers
        if has_experts:
            assert (calls["topk_softmax"], calls["grouped_linear"]) == (layers, 2 * layers)
    assert calls_by_rank[0]["unpack_rows"] >= NEW_TOKENS
    for name in "top_k_top_p_sampling_from_logits", "log_softmax", "topk":
        assert calls_by_rank[-1][name] >= NEW_TOKENS


def test_experts_spread_over_ranks(tmp_path):
    folder = write_model(tmp_path, "qwen3_moe", **FAMILIES["qwen3_moe"])
    results, _ = run(folder, tensor_parallel_size=2, enable_expert_parallel=True)
    assert logprob_error(results, reference_of(folder)) < 2e-5


GROUPED_EXPERTS = {
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "n_group": 2,
    "moe_intermediate_size": 38,
    "routed_scaling_factor": 1.5,
}


@pytest.mark.parametrize(
    ("family", "settings", "left"),
    [
        ("phi3", {"pad_token_id": None}, "Phi3RotaryEmbedding"),  # runs on transformers' code
        ("bloom", {}, "none"),  # has ALiBi and layer norms
        ("glm4_moe", GROUPED_EXPERTS, "the experts' router"),  # has shared experts too
    ],
)
def test_layers_that_stay_on_torch_are_listed(tmp_path, monkeypatch, family, settings, left):
    log = tmp_path / "log"
    monkeypatch.setattr("hotops.vllm._worker.logger.info", lambda *p: log.write_text(p[0] % p[1:]))
    folder = write_model(tmp_path, family, **settings)
    # Enough steps to try a recording, which must not drop torch's part of them.
    results, (calls,) = in_engine(folder, lambda engine: all_logprobs(engine, PROMPTS, 16))
    # vLLM's BLOOM has the exact GELU, and transformers' the approximate one.
    assert logprob_error(results, reference_of(folder)) < (1e-4 if family == "bloom" else 2e-5)
    assert calls["linear"] > 4 * calls["flash_attn_varlen_func"] > 0
    assert log.read_text() == f"Layers that run on torch and not on hotops: {left}"


def test_a_softmax_router_heeds_its_bias(tmp_path):
    experts = {"moe_num_experts": 6, "moe_k": 2, "moe_intermediate_size": 38}
    folder = write_model(tmp_path, "ernie4_5_moe", **experts)
    results, _ = run(folder)
    assert logprob_error(results, reference_of(folder)) < 2e-5


def test_processed_logprobs_show_the_cuts(tmp_path):
    folder, prompt = write_model(tmp_path), PROMPTS[0]
    settings = vllm.SamplingParams(temperature=0.5, top_k=3, max_tokens=1, logprobs=3)
    (reply,), _ = in_engine(
        folder, lambda e: generate(e, [prompt], settings), logprobs_mode="processed_logprobs"
    )
    logits, tokens = reference_logits(reference_of(folder), prompt, 1)[0].topk(3)
    expected = dict(zip(tokens.tolist(), (logits / 0.5).log_softmax(0).tolist(), strict=True))
    found = {token: each.logprob for token, each in reply.outputs[0].logprobs[0].items()}
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("family", "dtype"), [("llama", "bfloat16"), ("mixtral", "float16")])
def test_a_replayed_step_gives_the_same_bits(tmp_path, family, dtype):
    folder = write_model(tmp_path, family)

    def work(engine):
        results, _ = all_logprobs(engine, PROMPTS, 40)
        return results, engine.apply_model(lambda model: sorted(model.forward._graphs))

    (replayed, sizes), (eager, no_sizes) = (
        in_engine(folder, work, dtype=dtype, enforce_eager=flag) for flag in (False, True)
    )
    assert (3 in sizes[0], no_sizes) == (True, [[]])
    assert replayed == eager


@pytest.mark.parametrize(
    ("family", "format", "ranks"), [("qwen2", "q8_0", "one"), ("mixtral", "q4_0", "tensor")]
)
def test_quantizing_on_loading(tmp_path, family, format, ranks):
    # Every expert is chosen, since rounding could change a choice.
    experts = {"num_local_experts": 3, "num_experts_per_tok": 3} if family == "mixtral" else {}
    folder = write_model(tmp_path, family, **BLOCK_SIZES | experts)
    results, (calls, *_) = run(folder, quantization=format, **RANKS[ranks])
    is_vocabulary = ("token_embd.weight", "output.weight").__contains__
    types = lambda name: "Q8_0" if is_vocabulary(name) else format.upper()  # noqa: E731
    assert logprob_error(results, write_gguf(folder, tmp_path / "rounded.gguf", types)) < 0.02
    layers = calls["flash_attn_varlen_func"]
    assert calls["quantized_linear"] > (2 if experts else 4) * layers
    assert calls.get("linear", 0) == (layers if experts else 0)  # routers


def mixed_types(name):
    return "Q6_K" if "attn_v" in name else "F16" if "ffn_up." in name else "Q8_0"


@pytest.mark.parametrize(
    ("family", "settings", "types", "options"),
    [
        ("llama", {"attention_bias": True, "rope_theta": 500.0}, "F16", RANKS["tensor"]),
        ("qwen2", {"tie_word_embeddings": True}, "BF16", RANKS["pipeline"]),
        ("qwen3", {"hidden_size": 256}, mixed_types, RANKS["tensor"]),
        ("mixtral", {"num_local_experts": 3, "num_experts_per_tok": 3}, "Q4_0", {}),
    ],
)
def test_gguf(tmp_path, family, settings, types, options):
    folder = write_model(tmp_path, family, **BLOCK_SIZES | settings)
    path = tmp_path / "model.gguf"
    reference = write_gguf(folder, path, types, {"tokenizer.ggml.merges": ["a b"]})
    results, calls = run(path, dtype="auto", **options)
    is_float = types in ("F16", "BF16")
    assert logprob_error(results, reference) < (1e-3 if is_float else 0.03)
    assert calls[0]["linear" if is_float else "quantized_linear"] > NEW_TOKENS


def test_a_gguf_tensor_without_a_place_is_refused(tmp_path):
    path = tmp_path / "model.gguf"

    def add(tensors):
        tensors["blk.1.attn_gate.weight"] = tensors["blk.1.attn_norm.weight"]

    write_gguf(write_model(tmp_path), path, edit=add)
    with pytest.raises(RuntimeError, match=r"no place for tensor 'blk\.1\.attn_gate\.weight'"):
        run(path)


def test_packed_weights_replace_the_floats(tmp_path):
    folder = write_model(tmp_path, "mixtral", tie_word_embeddings=True)

    def inspect(model):
        is_shared = model.lm_head.quant_method is model.model.embed_tokens.quant_method
        return is_shared, max(parameter.numel() for parameter in model.parameters())

    norm_size = 42
    assert in_engine(folder, lambda engine: engine.apply_model(inspect)) == [(True, norm_size)]
